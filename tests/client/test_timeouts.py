"""A timeout is tried again once, though it has used up all the time for retries."""

import asyncio
import math
from functools import partial
from http.client import HTTPConnection
from types import SimpleNamespace

import httpx
import pytest
from botocore.exceptions import ConnectTimeoutError, ReadTimeoutError

from watchbill import Unreachable
from watchbill.client.async_steps import AsyncRemote
from watchbill.client.remote import Remote
from watchbill.client.steps import NO_ANSWER, Call
from watchbill.client.waiting import take_turn
from watchbill.fold.access import Scope
from watchbill.fold.errors import NotGranted
from watchbill.operations.base import TeamAtRequest
from watchbill.operations.catalog import ROLES
from watchbill.operations.leases import ClaimRequest
from watchbill.service.keys import create_key
from watchbill.store import backoff
from watchbill.store.dynamodb import DynamoStore
from watchbill.store.protocol import Key
from watchbill.store.vault import SsmVault

URL = "http://127.0.0.1:9"


@pytest.fixture
def hang(monkeypatch):
    """Each call of `hang` takes 35 s by the clock that retries go by, and raises its argument."""

    def timing_out(error):
        timing_out.tries += 1
        raise error

    timing_out.tries = 0
    monkeypatch.setattr(backoff, "time", SimpleNamespace(monotonic=lambda: 35 * timing_out.tries))
    return timing_out


@pytest.mark.parametrize("kind", [ConnectTimeoutError, ReadTimeoutError])
def test_dynamodb_and_ssm(hang, monkeypatch, kind):
    store, vault = DynamoStore("table"), SsmVault("table")
    monkeypatch.setattr(store.client, "get_item", lambda **_: hang(kind(endpoint_url=URL)))
    monkeypatch.setattr(vault.client, "get_parameter", lambda **_: hang(kind(endpoint_url=URL)))
    with pytest.raises(Unreachable, match="timeout"):
        store.get(Key("role#acme", "pager"))
    assert hang.tries == 2
    with pytest.raises(Unreachable, match="Timeout"):
        vault.get("ops")
    assert hang.tries == 4


@pytest.mark.parametrize(
    "kind", [Remote, partial(Remote, transport=httpx.HTTPTransport()), AsyncRemote]
)
@pytest.mark.parametrize(("patience", "tries"), [(math.inf, 2), (60, 2), (20, 1)])
def test_http_unless_the_callers_wait_is_over(world, hang, monkeypatch, kind, patience, tries):
    monkeypatch.setattr(HTTPConnection, "connect", lambda _: hang(TimeoutError()))
    for client in (httpx.Client, httpx.AsyncClient):
        monkeypatch.setattr(client, "request", lambda *_, **__: hang(httpx.ReadTimeout("")))
    key = create_key(world.ctx, "acme", Scope.READ)[1]
    remote = kind(URL, key, retry_seconds=10, timeout_seconds=35).retrying_for(patience)
    with pytest.raises(Unreachable, match="Timeout"):
        asyncio.run(remote.call(ROLES, TeamAtRequest(team="acme")))
    assert hang.tries == tries


@pytest.mark.parametrize(("advised", "limits"), [(1, [4, 8, 4]), (0, [math.inf] * 3)])
def test_a_waiter_soon_asks_again_of_a_service_that_keeps_no_request(advised, limits):
    request = ClaimRequest(team="acme", role="pager", agent="ada", session="s" * 32)
    steps = take_turn(request, 600, lambda _: None)

    def limit_after(error):
        step = steps.throw(error)
        return (step if isinstance(step, Call) else next(steps)).limit

    next(steps)
    refusal = NotGranted("held", retry_after_seconds=advised)
    assert limit_after(refusal) == math.inf
    assert [limit_after(each) for each in (refusal, Unreachable(NO_ANSWER), refusal)] == limits
    steps.close()
