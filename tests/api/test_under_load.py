"""Slow callers and slow requests, which must hold up neither others nor a stop."""

import asyncio
import json
import socket
import threading
import time
from contextlib import closing, contextmanager
from http.client import HTTPConnection

import httpx
import pytest

from tests.support.http import Door, answered
from tests.support.serving import hurried, serving
from watchbill.api import asgi, scheduler, server
from watchbill.api.exchange import HttpRequest
from watchbill.fold.access import Scope
from watchbill.repository import bulk
from watchbill.service.alerts import sweep
from watchbill.service.keys import create_key

UPLOAD = b"POST /v1/import HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer KEY\r\n"
STALLED = {
    "body": UPLOAD + b"Content-Length: 100\r\n\r\n{",
    "chunks": UPLOAD + b"Transfer-Encoding: chunked\r\n\r\n1\r\n{\r\n",
    "headers": UPLOAD,
    "silent": b"",
    "reader": b"GET /openapi.json HTTP/1.1\r\nHost: x\r\n\r\n" * 300,
}


@contextmanager
def stalled(served, kind):
    url = httpx.URL(served.url)
    with socket.create_connection((url.host, url.port), timeout=30) as connection:
        connection.sendall(STALLED[kind].replace(b"KEY", served.key().encode()))
        httpx.get(f"{served.url}/v1/endpoints").raise_for_status()
        yield connection


def test_no_stalled_caller_blocks_a_stop(tmp_path):
    with (
        serving(tmp_path / "server", command=hurried("server.STOP_SECONDS = 0.5")) as served,
        stalled(served, "body") as body,
        stalled(served, "chunks"),
        stalled(served, "headers"),
        stalled(served, "reader"),
    ):
        served.process.terminate()
        assert served.process.wait(20) == 0
        assert body.recv(100).startswith(b"HTTP/1.1 408")
    assert "Traceback" not in served.log.read_text()


def test_a_stalled_upload_is_refused_and_its_connection_closed(tmp_path):
    with (
        serving(tmp_path / "server", command=hurried("asgi.BODY_SECONDS = 0.5")) as served,
        stalled(served, "body") as body,
        stalled(served, "chunks") as chunks,
    ):
        for connection in (body, chunks):
            with connection.makefile("rb") as reply:
                assert reply.read().startswith(b"HTTP/1.1 408")


def test_a_connection_that_stalls_is_closed_and_one_in_use_is_not(tmp_path):
    with (
        serving(tmp_path / "server", command=hurried("server.IDLE_SECONDS = 2")) as served,
        stalled(served, "silent") as silent,
        stalled(served, "headers") as headers,
        closing(HTTPConnection(served.url.removeprefix("http://"))) as busy,
    ):
        for _ in range(13):
            busy.request("GET", "/v1/endpoints")
            assert busy.getresponse().read()
            time.sleep(0.2)
        assert silent.recv(1) == headers.recv(1) == b""


def test_an_idle_connection_outlasts_a_load_balancers_and_any_request():
    assert max(60, asgi.BODY_SECONDS + scheduler.ANSWER_SECONDS) < server.IDLE_SECONDS


def test_head_gives_the_length_and_no_body(served):
    with httpx.Client(base_url=served.url) as http:
        head, got = http.head("/openapi.json"), http.get("/openapi.json")
    assert head.content == b"" and head.headers["content-length"] == got.headers["content-length"]


@pytest.fixture
def hanging_sweeps(monkeypatch):
    freed, started = threading.Event(), []

    def deliver(ctx, *_):
        started.append(ctx)
        freed.wait(30)
        return sweep.Delivered()

    monkeypatch.setattr(sweep, "deliver", deliver)
    yield freed, started
    freed.set()


def ask(requests, key, path, query=""):
    request = HttpRequest("GET" if query else "POST", path, query, f"Bearer {key}", b"{}")
    return answered(requests, request)


def test_hanging_sweeps_hold_up_only_that_teams_sweeps(world, hanging_sweeps):
    (freed, started), door = hanging_sweeps, Door(world)
    _, other = create_key(world.ctx, "other", Scope.AGENT)
    for key in (door.key, other):
        door.app.authenticator.admit(key)

    async def run():
        requests = scheduler.Scheduler(door.app, 10)
        sweeps = [ask(requests, door.key, "/v1/sweep") for _ in range(50)]
        sweeps.append(ask(requests, other, "/v1/sweep"))
        while sorted(ctx.key.team for ctx in started) != ["acme", "acme", "other"]:
            await asyncio.sleep(0.01)
        for key, team in ((other, "other"), (door.key, "acme")):
            assert (await ask(requests, key, "/v1/status", f"team={team}&role=a")).status == 200
        assert not any(each.done() for each in sweeps) and not started[0].out_of_time()
        requests.close()
        assert started[0].out_of_time()
        freed.set()
        assert {each.status for each in await asyncio.gather(*sweeps)} == {200}

    asyncio.run(asyncio.wait_for(run(), 20))


def test_a_request_past_its_deadline_gets_a_503(world, hanging_sweeps, monkeypatch):
    monkeypatch.setattr(scheduler, "ANSWER_SECONDS", 0.2)
    door = Door(world)

    async def run():
        with closing(scheduler.Scheduler(door.app, 10)) as requests:
            return await asyncio.gather(*(ask(requests, door.key, "/v1/sweep") for _ in range(5)))

    assert {json.loads(each.body)["code"] for each in asyncio.run(run())} == {"unreachable"}


def test_another_writer_gets_in_during_a_long_run_of_writes(sqlite_store, world):
    world.alter(store=sqlite_store)
    order = []

    def refresh():
        with sqlite_store.transaction():
            order.append("refresh")

    def work(number):
        if number == 0:
            other.start()
        if "refresh" not in order:
            time.sleep(bulk.TURN_SECONDS)
        order.append(number)
        return number

    other = threading.Thread(target=refresh)
    assert bulk.write_each(world.ctx, work, range(50)) == list(range(50))
    other.join()
    assert order[-1] != "refresh"
