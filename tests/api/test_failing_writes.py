"""A `serve` that cannot write says so everywhere, goes on reading, and recovers by itself."""

import resource
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from types import SimpleNamespace

import httpx
import pytest

from tests.support.receiver import receiving
from tests.support.serving import eventually, hurried, serving
from tests.support.world import run_command
from watchbill.store import sqlite_probe

ROLE = {"team": "acme", "role": "pager"}
CLAIM = ROLE | {"agent": "ann"}


@pytest.fixture
def site(tmp_path, monkeypatch):
    """The server logs to a file that is shorter than its store, so a limit can spare the log."""
    command = hurried("group_commit.LOCK_SECONDS = 4")
    with (
        receiving() as monitor,
        serving(
            tmp_path / "home", "--sweep-every", "0.2s", "--ping-url", monitor.url, command=command
        ) as served,
        httpx.Client(base_url=served.url, timeout=30) as http,
    ):
        env = served.env()
        http.headers["authorization"] = f"Bearer {env['WATCHBILL_KEY']}"
        http.post("/v1/claim", json=CLAIM).raise_for_status()

        def check(remote):
            with monkeypatch.context() as patch:
                for name, value in env.items() if remote else ():
                    patch.setenv(name, value)
                return run_command("check acme --json")

        site = SimpleNamespace(served=served, http=http, pings=monitor.requests, check=check)
        site.failing = lambda: http.get("/healthz").json().get("failing", [])
        eventually(lambda: site.pings and not site.failing())
        # At this pace, a sweep that is under half a second late is a problem until the next one.
        eventually(lambda: check(remote=True).code == 0)
        yield site


def assert_says_so(site, cause):
    eventually(lambda: "writes" in site.failing())
    eventually(lambda: cause in site.served.log.read_text())
    pings = len(site.pings)
    assert 'watchbill_healthy{part="writes"} 0' in site.http.get("/metrics").text
    checked = site.check(remote=True)
    assert checked.code == 3 and cause in checked.json["problems"][0]["detail"]
    time.sleep(0.6)
    # One ping may have been on its way.
    assert len(site.pings) <= pings + 1


def assert_recovers(site):
    pings = len(site.pings)
    eventually(lambda: not site.failing() and len(site.pings) > pings)
    eventually(lambda: "writes work again" in site.served.log.read_text())
    site.http.post("/v1/claim", json=CLAIM).raise_for_status()


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
def test_a_full_disk_is_reported_and_the_page_goes_out_once_there_is_room(site):
    with receiving() as sink:
        assert run_command(f"sinks add hook --kind webhook --url {sink.url}").code == 0
        site.http.post("/v1/define", json=ROLE | {"role": "late", "sla_hours": 1 / 3600})
        pid = site.served.process.pid
        roomy = resource.prlimit(pid, resource.RLIMIT_FSIZE)
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (20_000, roomy[1]))
        assert site.http.post("/v1/claim", json=CLAIM).status_code == 503
        assert_says_so(site, "disk is full")
        time.sleep(0.5)
        assert not sink.requests
        resource.prlimit(pid, resource.RLIMIT_FSIZE, roomy)
        assert eventually(lambda: sink.requests)[0].json["type"] == "role.vacant"
    assert_recovers(site)


@contextmanager
def locked(home):
    with closing(sqlite3.connect(home / "watchbill.db", timeout=30, isolation_level=None)) as db:
        db.execute("BEGIN IMMEDIATE")
        yield


def test_reads_go_on_while_another_process_keeps_the_write_lock(site):
    http = site.http
    with ThreadPoolExecutor() as pool:
        with locked(site.served.home):
            claim = pool.submit(http.post, "/v1/claim", json=CLAIM)
            define = pool.submit(http.post, "/v1/define", json=ROLE)
            time.sleep(0.2)
            assert http.get("/v1/status", params=ROLE).json()["status"] == "HELD"
            assert http.get("/v1/wait", params=ROLE | {"until": "held"}).json()["met"]
            assert not claim.done() and not define.done()
            assert_says_so(site, "Ctrl-Z")
            assert claim.result().status_code == 503 and "locked" in claim.result().text
        assert define.result().status_code == 200
    assert_recovers(site)


def test_a_short_wait_for_the_lock_fails_no_write(site):
    with ThreadPoolExecutor() as pool:
        with locked(site.served.home):
            claim = pool.submit(site.http.post, "/v1/claim", json=CLAIM)
            time.sleep(0.7)
        assert claim.result().json()["granted"]


def test_a_local_check_finds_a_stuck_lock_or_a_disk_with_no_room(world, monkeypatch):
    world.ok("roles claim acme pager --agent ann")
    monkeypatch.setattr(sqlite_probe, "STUCK_SECONDS", 0.05)
    with locked(world.site.place):
        assert "Ctrl-Z" in world.run("check acme --json").json["problems"][0]["detail"]
    world.ok("check acme")
    with monkeypatch.context() as patch:
        full = SimpleNamespace(total=2**30, free=4096)
        patch.setattr(sqlite_probe.shutil, "disk_usage", lambda _: full)
        for command in ("check", "doctor"):
            ran = world.run(f"{command} acme")
            assert ran.code == 3 and "disk is full" in ran.out
    world.ok("check acme")
