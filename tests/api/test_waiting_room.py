"""What keeping requests costs, counted in handlers and flushes, on a stepped clock."""

import asyncio
import json
from collections import Counter
from contextlib import closing
from datetime import timedelta
from urllib.parse import urlencode

import pytest

from tests.support.http import Door, answered
from tests.support.world import World
from watchbill.api.exchange import HttpRequest
from watchbill.api.group_commit import GroupCommit
from watchbill.fold.inbox import SENDER, Message
from watchbill.fold.limits import DOCUMENT_BYTES
from watchbill.fold.roles.queue import PLACE
from watchbill.operations.catalog import BEAT, CLAIM, SEND
from watchbill.repository.mailboxes import new_message
from watchbill.service.dispatch import Service
from watchbill.store.sqlite import SqliteStore


class Server:
    def __init__(self, folder, monkeypatch):
        self.store = SqliteStore(folder / "watchbill.db")
        self.world = World(self.store, folder)
        self.world.alter(store=self.store)
        self.door = Door(self.world)
        self.door.ok("define", role="lead", policy="exclusive")
        self.door.ok("claim", role="lead", agent="ana")
        self.handled, call = Counter(), Service.call

        def counted(service, operation, request):
            self.handled[operation.path] += 1
            return call(service, operation, request)

        monkeypatch.setattr(Service, "call", counted)

    def run(self, scene):
        async def served():
            with closing(GroupCommit(self.door.app, most_long_polls=30)) as self.requests:
                return await asyncio.wait_for(scene(), 20)

        return asyncio.run(served())

    async def send(self, verb, **fields):
        fields, bearer = {"team": "acme"} | fields, f"Bearer {self.door.key}"
        request = HttpRequest("POST", f"/v1/{verb}", "", bearer, json.dumps(fields).encode())
        if verb == "wait":
            request = HttpRequest("GET", "/v1/wait", urlencode(fields), bearer)
        return json.loads((await answered(self.requests, request)).body)

    async def fill(self):
        """Ten claims, in the order of their numbers, and twenty waits."""
        asked = [("claim", {"role": "lead", "agent": f"bo-{n}", "session": "s"}) for n in range(10)]
        asked += [("wait", {"until": "mail", "member": f"cy-{n}"}) for n in range(10)]
        asked += [("wait", {"until": "vacant", "role": "lead"})] * 10
        kept = [asyncio.create_task(self.send(v, wait_seconds=25, **each)) for v, each in asked]
        await self.send("beat", agent="ana")
        self.handled.clear()
        return kept


@pytest.fixture
def server(tmp_path, monkeypatch):
    made = Server(tmp_path, monkeypatch)
    yield made
    made.store.close()


async def quiet():
    """It is many short sleeps, since a pause could use up one long one before the loop turned."""
    for _ in range(20):
        await asyncio.sleep(0.003)


def test_a_message_runs_one_take_however_many_wait(server):
    async def scene():
        desk = [{"role": "desk", "agent": f"bo-{n}"} for n in range(4)]
        for each in desk:
            await server.send("claim", **each)
        takes = [asyncio.create_task(server.send("inbox/take", wait_seconds=25, **e)) for e in desk]
        await quiet()
        server.handled.clear()
        await server.send("inbox/send", sender="ana", to="@desk", body="job")
        await server.send("inbox/done", **desk[0], name=(await takes[0])["name"])
        await quiet()
        assert server.handled == {"/v1/inbox/send": 1, "/v1/inbox/take": 1, "/v1/inbox/done": 1}

    server.run(scene)


def test_a_take_that_was_sent_twice_gives_both_copies_its_message(server):
    async def scene():
        asked = {"role": "lead", "agent": "ana", "wait_seconds": 25, "request_id": "1"}
        copies = [asyncio.create_task(server.send("inbox/take", **asked)) for _ in range(2)]
        await quiet()
        await server.send("inbox/send", sender="bo", to="@lead", body="job")
        assert [(await each)["body"] for each in copies] == ["job", "job"]

    server.run(scene)


def test_a_taker_is_woken_when_messages_to_set_aside_leave_no_room(server, monkeypatch):
    async def scene():
        server.door.ok("define", role="desk", max_attempts=1)
        for agent in "ab":
            await server.send("claim", role="desk", agent=agent)
            await server.send("inbox/send", sender="zed", to="@desk", body=agent)
        await server.send("inbox/take", role="desk", agent="a")
        asked = {"role": "desk", "agent": "b", "wait_seconds": 25}
        poll = asyncio.create_task(server.send("inbox/take", **asked))
        await quiet()
        assert not poll.done()
        server.door.ok("evict", role="desk", agent="a")
        assert (await poll)["body"] == "b"

    monkeypatch.setattr("watchbill.fold.roles.mail.MESSAGES_BEGUN", 1)
    server.run(scene)


def test_a_taker_hears_that_its_session_has_begun_another_tenure(server):
    async def scene():
        own = {"role": "desk", "agent": "bo", "session": "s"}
        old = own | {"token": (await server.send("claim", **own))["token"]}
        poll = asyncio.create_task(server.send("inbox/take", **old, wait_seconds=25))
        await quiet()
        await asyncio.gather(server.send("release", **old), server.send("claim", **own))
        assert (await poll)["code"] == "lease_lost"

    server.run(scene)


def test_a_change_runs_only_the_handlers_that_it_concerns(server):
    async def scene():
        kept = await server.fill()
        await server.send("claim", role="lead", agent="ana")
        await server.send("claim", role="other", agent="cy-1")
        outside = SqliteStore(server.store.path)
        World(outside, server.store.path.parent).call(CLAIM, role="lead", agent="ana")
        outside.close()
        await quiet()
        assert server.handled == {"/v1/claim": 3}
        assert not any(each.done() for each in kept)

    server.run(scene)


def notice(world, role):
    facts = {"name": "notice.md", "sender": SENDER, "topic": "t", "at": world.now, "body": "b"}
    return new_message("acme", Message(member=f"@{role}", **facts))


def test_an_outside_write_costs_the_same_however_many_roles_have_mail(server):
    outside, statements = SqliteStore(server.store.path), []

    async def cost():
        await quiet()
        statements.clear()
        World(outside, server.store.path.parent).call(BEAT, agent="elsewhere")
        while not any("COMMIT" in each for each in statements):
            await quiet()
        return sum("data_version" not in each for each in statements)

    async def scene():
        kept = asyncio.create_task(server.send("wait", until="mail", member="ana", wait_seconds=25))
        with server.store.transaction() as db:
            db.set_trace_callback(statements.append)
        few = await cost()
        with outside.transaction():
            for number in range(5_000):
                outside.commit([notice(server.world, f"role-{number}")])
        await cost()
        server.handled.clear()
        assert await cost() == few < 20
        assert server.handled == {BEAT.path: 1}
        assert not kept.done()
        outside.commit([notice(server.world, "lead")])
        assert (await kept)["met"]

    with closing(outside):
        server.run(scene)


def test_a_taker_wakes_for_a_notice_that_another_process_stores(server):
    async def scene():
        asked = {"role": "lead", "agent": "ana", "wait_seconds": 25}
        kept = asyncio.create_task(server.send("inbox/take", **asked))
        await quiet()
        with closing(SqliteStore(server.store.path)) as outside:
            outside.commit([notice(server.world, "lead")])
        assert (await kept)["name"] == "notice.md"

    server.run(scene)


@pytest.mark.parametrize("character", ["x", "\x01", '"', "é"])
def test_a_wait_for_ten_large_messages_fits_a_lambda_reply(server, character):
    body = character * (DOCUMENT_BYTES // len(character.encode()))
    for _ in range(10):
        server.world.call(SEND, sender="bo", to="ana", body=body)
    reply = server.door.raw("GET", "/v1/wait", "team=acme&until=mail&member=ana")
    text = reply.body.decode()
    assert json.loads(text)["messages"][0]["body"] == body
    # Lambda's runtime puts the body in JSON once more.
    assert len(json.dumps({"body": text})) < 6_000_000


def test_a_release_and_the_next_grant_are_one_flush(server):
    async def scene():
        kept, statements = await server.fill(), []
        with server.store.transaction() as db:
            pass
        db.set_trace_callback(statements.append)
        await server.send("release", role="lead", agent="ana")
        assert (await kept[0])["granted"]
        assert statements.count("COMMIT") == 1
        assert server.handled["/v1/claim"] == 1

    server.run(scene)


def test_places_are_kept_for_those_who_still_wait(server):
    async def scene():
        kept = await server.fill()
        kept[0].cancel()
        await quiet()
        for _ in range(2):
            server.world.now += PLACE - timedelta(seconds=1)
            # The timers run on real time, so a write stands in for them.
            await server.send("beat", agent="ana", roles=["lead"])
        assert server.handled == {"/v1/beat": 2}
        waiting = server.door.ok("status", role="lead")["waiting"]
        assert [each["agent"] for each in waiting] == [f"bo-{n}" for n in range(1, 10)]

    server.run(scene)


def test_a_request_that_fails_does_not_silence_the_rest_of_its_group(server, monkeypatch):
    call = Service.call
    monkeypatch.setattr(Service, "call", lambda *args: 1 / 0 if args[1] is BEAT else call(*args))

    async def scene():
        sent = server.send("beat", agent="ana"), server.send("claim", role="lead", agent="ana")
        return await asyncio.gather(*sent, return_exceptions=True)

    failed, claimed = server.run(scene)
    assert isinstance(failed, ZeroDivisionError) and claimed["granted"]


def test_a_request_past_the_limit_is_told_to_poll(server):
    async def scene():
        await server.fill()
        reply = await server.send("wait", until="mail", member="di", wait_seconds=25)
        assert (reply["met"], reply["retry_after_seconds"]) == (False, 2)

    server.run(scene)


def test_a_store_that_fails_is_reported_to_those_who_wait(server):
    async def scene():
        kept = await server.fill()
        server.store.path.unlink()
        replies = await asyncio.wait_for(asyncio.gather(*kept), 5)
        assert {each["code"] for each in replies} == {"unreachable"}

    server.run(scene)
