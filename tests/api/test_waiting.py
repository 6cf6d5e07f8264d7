"""Requests that a real `serve` keeps."""

import json
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from tests.support.serving import eventually, serving
from watchbill.operations.catalog import BY_PATH
from watchbill.service.deployment import Deployment
from watchbill.service.keys import list_keys, revoke_key

# Far less than the 25 seconds after which a kept request is answered anyway.
SOON = 5


class Team:
    def __init__(self, served, name, pool, client):
        self.served, self.name, self.pool, self.client = served, name, pool, client
        self.key = served.key(team=name)
        self.store = Deployment(served.home).service
        self.call("define", role="lead", policy="exclusive")

    def call(self, verb, extensions=None, **fields):
        operation, fields = BY_PATH[f"/v1/{verb}"], {"team": self.name} | fields
        where = {"params" if operation.method == "GET" else "json": fields}
        headers = {"authorization": f"Bearer {self.key}"}
        return self.client.request(
            operation.method, operation.path, headers=headers, extensions=extensions, **where
        ).json()

    def direct(self, verb, **fields):
        operation = BY_PATH[f"/v1/{verb}"]
        return self.store.call(operation, operation.request(team=self.name, **fields))

    def line(self):
        return [each["agent"] for each in self.call("status", role="lead")["waiting"]]

    def queue(self, agent, **fields):
        claim = {"role": "lead", "agent": agent, "session": agent, "wait_seconds": 25} | fields
        kept = self.pool.submit(self.call, "claim", **claim)
        eventually(lambda: agent in self.line())
        return kept

    def wait(self, until, **fields):
        sent = threading.Event()
        trace = {
            "trace": lambda step, _: step.endswith("send_request_body.complete") and sent.set()
        }
        kept = self.pool.submit(self.call, "wait", trace, until=until, wait_seconds=25, **fields)
        assert sent.wait(30)
        # The server has come to this request by the time that it answers a later one.
        self.line()
        with pytest.raises(TimeoutError):
            kept.result(0.15)
        return kept


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("waiting") / "home") as served:
        yield served


def team_on(served, name):
    pool = ThreadPoolExecutor(8)
    with httpx.Client(base_url=served.url, timeout=30) as client:
        yield Team(served, name, pool, client)
    pool.shutdown(wait=False)


@pytest.fixture
def team(server, tmp_path):
    yield from team_on(server, tmp_path.name)


@pytest.fixture(params=["call", "direct"])
def write(request, team):
    """Through the server, and straight to its store."""
    return getattr(team, request.param)


def test_a_release_hands_the_role_to_each_waiter_in_turn(team, write):
    team.call("claim", role="lead", agent="ana")
    kept = {agent: team.queue(agent) for agent in ("bo", "cy")}
    write("release", role="lead", agent="ana")
    first = kept["bo"].result(SOON)
    assert first["granted"] and first["waited_seconds"] > 0
    assert team.line() == ["cy"] and not kept["cy"].done()
    write("finish", role="lead", agent="bo", session="bo", token=first["token"])
    assert kept["cy"].result(SOON)["token"] > first["token"]


def test_a_lapse_is_answered_and_a_late_grant_is_short(team):
    token = team.call("claim", role="lead", agent="ana", ttl_seconds=2)["token"]
    kept, lost = team.queue("bo"), team.wait("lost", role="lead", token=token)
    assert kept.result(SOON)["expires_in_seconds"] == 14
    assert lost.result(SOON)["ending"]["cause"] == "lapsed"


def test_held_lost_and_vacant(team, write):
    held = team.wait("held", role="lead")
    write("claim", role="lead", agent="ana")
    assert held.result(SOON)["met"]
    token = team.call("claim", role="lead", agent="ana")["token"]
    kept = team.wait("lost", role="lead", token=token), team.wait("vacant", role="lead")
    write("evict", role="lead", agent="ana")
    assert [each.result(SOON)["met"] for each in kept] == [True, True]


@pytest.mark.parametrize("order", ["own", "role", "role before the claim"])
def test_mail(team, write, order):
    steps = [
        lambda: write("claim", role="lead", agent="Zoë"),
        lambda: write(
            "inbox/send",
            sender="bo",
            to="zoë" if order == "own" else "@lead",
            topic="t",
            body="hello",
        ),
    ]
    first, last = reversed(steps) if "before" in order else steps
    first()
    kept = team.wait("mail", member="Zoë")
    last()
    assert [each["body"] for each in kept.result(SOON)["messages"]] == ["hello"]


def test_a_wait_for_own_mail_lasts_through_the_mail_of_a_role(team):
    team.call("claim", role="lead", agent="bo")
    kept = team.wait("own_mail", member="bo")
    for to in ("@lead", "bo"):
        team.call("inbox/send", sender="ana", to=to, topic="t", body=to)
    assert [each["body"] for each in kept.result(SOON)["messages"]] == ["bo"]


def test_a_handoff_reaches_a_waiter_that_is_not_first(team):
    team.call("claim", role="lead", agent="ana")
    team.queue("bo")
    kept = team.queue("cy")
    team.call("handoff", role="lead", agent="ana", to="cy")
    assert kept.result(SOON)["outcome"] == "adopted"


def test_when_the_time_is_up_the_caller_is_told_to_ask_at_once(team):
    token = team.call("claim", role="lead", agent="ana")["token"]
    refusal = team.call("claim", role="lead", agent="bo", session="s", wait_seconds=0.05)
    assert (refusal["position"], refusal["retry_after_seconds"]) == (1, 0)
    reply = team.call("wait", until="lost", role="lead", token=token, wait_seconds=0.05)
    assert (reply["met"], reply["retry_after_seconds"]) == (False, 0)


def test_a_withdrawn_claim_does_not_join_again(team, write):
    team.call("claim", role="lead", agent="ana")
    kept = team.queue("bo")
    write("release", role="lead", agent="bo", session="bo")
    assert kept.result(SOON)["position"] is None
    assert team.line() == []


def test_a_caller_that_has_hung_up_is_not_granted_the_role(team):
    team.call("claim", role="lead", agent="ana")
    claim = {"team": team.name, "role": "lead", "agent": "bo", "session": "s", "wait_seconds": 25}
    body, url = json.dumps(claim), team.client.base_url
    with socket.create_connection((url.host, url.port)) as connection:
        connection.sendall(
            f"POST /v1/claim HTTP/1.1\r\nhost: here\r\nauthorization: Bearer {team.key}\r\n"
            f"content-length: {len(body)}\r\n\r\n{body}".encode()
        )
        eventually(team.line)
    team.wait("vacant", role="lead")
    assert team.call("release", role="lead", agent="ana")["released"]
    assert team.call("status", role="lead")["status"] == "VACANT"
    assert "Traceback" not in team.served.log.read_text()


def test_a_revoked_key_is_served_no_longer(team):
    team.call("claim", role="lead", agent="ana")
    kept = team.queue("bo")
    [key] = list_keys(team.store.context, team.name)
    revoke_key(team.store.context, key.id)
    team.direct("release", role="lead", agent="ana")
    assert kept.result(SOON)["code"] == "key_refused"
    assert team.direct("status", role="lead").status == "VACANT"


def test_waiters_are_answered_at_shutdown(tmp_path):
    with serving(tmp_path / "home") as served:
        for team in team_on(served, "acme"):
            team.call("claim", role="lead", agent="ana")
            kept = team.queue("bo"), team.wait("mail", member="bo")
            served.process.terminate()
            assert [each.result(SOON)["retry_after_seconds"] for each in kept] == [0, 0]
            assert served.process.wait(SOON) == 0


def test_a_process_with_no_server_waits_in_the_same_way(team):
    team.store = team.store.waiting()
    team.call("claim", role="lead", agent="ana")
    kept = {}
    for agent in ("bo", "cy"):
        claim = {"role": "lead", "agent": agent, "session": agent, "wait_seconds": 25}
        kept[agent] = team.pool.submit(team.direct, "claim", **claim, ttl_seconds=1)
        eventually(lambda: len(team.line()) == len(kept))
    mail = team.pool.submit(team.direct, "wait", until="mail", member="di", wait_seconds=25)
    team.call("release", role="lead", agent="cy", session="cy")
    assert kept["cy"].exception(SOON).facts["position"] is None
    team.call("release", role="lead", agent="ana")
    token = kept["bo"].result(SOON).token
    assert team.direct("wait", until="lost", role="lead", token=token, wait_seconds=SOON).met
    team.call("inbox/send", sender="bo", to="di", topic="t", body="hello")
    assert mail.result(SOON).met
    assert (
        team.direct("wait", until="held", role="lead", wait_seconds=0.05).retry_after_seconds == 0
    )
