"""The HTTP backend against the real app, on a wire that a test can break."""

import httpx
import pytest

from tests.support.serving import eventually
from watchbill import BadInput, Client, Forbidden, KeyRefused, Unreachable
from watchbill.api.app import App
from watchbill.api.exchange import HttpRequest
from watchbill.client.endpoints import Endpoints
from watchbill.client.remote import Remote
from watchbill.fold.access import Scope
from watchbill.operations.base import Function
from watchbill.service.keys import create_key

URL = "http://127.0.0.1:9"


class Wire:
    """Each of `faults` meets one request: a response in its place, or an error after it."""

    def __init__(self, world):
        self.app, self.faults, self.requests = App(world.service), [], []
        self.key = create_key(world.ctx, "acme", Scope.ADMIN)[1]

    def client(self, key=None, retry_seconds=60):
        transport = httpx.MockTransport(self.carry)
        remote = Remote(URL, key or self.key, retry_seconds=retry_seconds, transport=transport)
        return Client(agent="ada", backend=remote)

    def carry(self, request):
        path = request.url.path
        self.requests.append(path)
        fault = self.faults.pop(0) if self.faults and path != "/v1/endpoints" else None
        if isinstance(fault, httpx.Response):
            return fault
        key, query = request.headers.get("authorization", ""), request.url.query.decode()
        reply = self.app.handle(HttpRequest(request.method, path, query, key, request.content, URL))
        if fault:
            raise fault
        return httpx.Response(reply.status, headers=reply.headers, content=reply.body)


@pytest.fixture
def wire(world):
    return Wire(world)


def test_each_write_whose_reply_is_lost_happens_once(wire, operator):
    ada = wire.client()

    def cut_off(method, *arguments, **options):
        wire.faults = [httpx.ReadError("reset")]
        reply = method("acme", *arguments, **options)
        assert wire.faults == []
        return reply

    assert cut_off(ada.claim, "deployer", if_free=True).messages == ()
    assert cut_off(ada.release, "deployer").released
    ada.claim("acme", "deployer")
    assert cut_off(ada.handoff, "deployer", "bo").to == "bo"
    cut_off(ada.inbox_send, "bo", "hello", "Once.")
    cut_off(ada.evict, "deployer", "bo")
    assert len(operator.inbox("acme", "bo")) == 2
    assert [event.kind for event in operator.history("acme", "deployer")][1:] == [
        *("claimed", "released", "claimed", "handed_off", "claimed", "evicted")
    ]


def test_throttling_and_gateway_errors_are_retried(wire, operator):
    wire.faults = [httpx.Response(status) for status in (429, 502, 503, 504)]
    assert wire.client().status("acme", "deployer").status == "VACANT"


def test_a_holds_retries_end_with_its_wait_and_leave_no_lease(wire, operator):
    carry = wire.carry

    def losing_replies(request):
        # The outage outlasts the wait by far, and the usual retries would outlast the outage.
        response = carry(request)
        lost = request.url.path == "/v1/claim" and wire.requests.count("/v1/claim") < 15
        return httpx.Response(503) if lost else response

    wire.carry = losing_replies
    with pytest.raises(Unreachable), wire.client().hold("acme", "deployer", wait=0.1):
        pytest.fail("it ran")
    eventually(lambda: operator.status("acme", "deployer").reason == "released")


def test_a_refusal_is_not_retried(wire):
    with pytest.raises(Forbidden):
        wire.client().status("other", "deployer")
    assert wire.requests == ["/v1/status"]


@pytest.mark.parametrize(
    ("fault", "said"),
    [
        (httpx.ReadTimeout(""), "cannot reach .*ReadTimeout"),
        (httpx.Response(503), "answered 503"),
        (httpx.Response(200, html="<h1>Sign in to the wifi</h1>"), "check the URL"),
        (httpx.Response(404, json={"code": "not_found"}), "not as Watchbill"),
        (httpx.Response(302, headers={"location": "/elsewhere"}), "answered 302"),
    ],
)
def test_anything_but_the_services_own_answer_is_unreachable(wire, fault, said):
    wire.faults = [fault]
    with pytest.raises(Unreachable, match=said):
        wire.client(retry_seconds=0).roles("acme")


def test_a_secret_that_is_no_key_is_never_sent(wire):
    with pytest.raises(KeyRefused):
        wire.client(key="some-other-secret").roles("acme")
    assert wire.requests == []


def test_pages_are_followed(wire, operator):
    for number in range(20):
        operator.inbox_send("acme", "ada", f"part {number}", "x" * 250_000)
    assert len(wire.client().inbox("acme")) == 20
    assert wire.requests.count("/v1/inbox") > 2


def test_a_broken_proxy_setting_is_named_without_its_password(monkeypatch):
    monkeypatch.setenv("no_proxy", "")
    monkeypatch.setenv("https_proxy", "ftp://user:hunter2@127.0.0.1:9")
    with pytest.raises(BadInput, match="HTTPS_PROXY") as raised:
        Client("https://wb.example", "key")
    assert "hunter2" not in str(raised.value)


def test_an_https_service_never_leads_to_a_plain_url():
    listed = {"status": "http://127.0.0.1:9", "claim": "http://127.0.0.1:10/claim"}
    endpoints = Endpoints("https://127.0.0.1:9/wb")
    endpoints.learn(listed)
    assert endpoints.known[Function.CLAIM] == "https://127.0.0.1:10/claim"
    assert endpoints.known[Function.BEAT] == "https://127.0.0.1:9/wb"


def test_kinds_of_sink_and_sweep_from_a_later_service_are_kept_as_text(wire):
    at = "2031-03-01T00:00:00Z"
    watch = {
        "at": at,
        "key": None,
        "sweeps": [{"source": "gitlab", "at": at}],
        "sinks": [{"name": "ops", "kind": "pigeon", "maintainer": None, "secret": "ringed"}],
        "unreadable_sweeps": ["gitea"],
        "unreadable_sinks": 0,
    }
    wire.faults = [httpx.Response(200, json=watch)]
    seen = wire.client().watch("acme")
    assert (seen.sweeps[0].source, seen.sinks[0].kind) == ("gitlab", "pigeon")
