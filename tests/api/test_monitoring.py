"""What `serve` tells monitors and its log."""

import json
import logging
import sqlite3
import threading
from contextlib import closing

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.receiver import SECRET_PATH, receiving
from tests.support.serving import eventually, serving
from tests.support.world import run_command
from watchbill.api import request_log
from watchbill.api.app import App
from watchbill.api.exchange import HttpRequest
from watchbill.service.alerts import sweeper


def bearer(key):
    return {"authorization": f"Bearer {key}"}


def samples(served, headers=None):
    text = httpx.get(f"{served.url}/metrics", headers=headers).raise_for_status().text
    families = text_string_to_metric_families(text)
    return {(s.name, *sorted(s.labels.values())): s.value for f in families for s in f.samples}


def alter(served, statement):
    with closing(sqlite3.connect(served.home / "watchbill.db")) as db:
        db.execute(statement)


def test_metrics_show_a_teams_roles_only_to_its_key(served):
    role = 'a "pager"'
    claim = {"team": "acme", "role": role, "agent": "ann"}
    httpx.post(
        f"{served.url}/v1/claim", json=claim, headers=bearer(served.key())
    ).raise_for_status()
    httpx.get(f"{served.url}/acme")
    eventually(lambda: samples(served)["watchbill_healthy", "sweeper"])
    own = samples(served, bearer(served.key("read")))
    assert own["watchbill_role_status", "HELD", role, "acme"] == 1
    assert own["watchbill_role_status", "VACANT", role, "acme"] == 0
    assert own["watchbill_role_holders", role, "acme"] == 1
    assert own["watchbill_request_seconds_count", "/v1/claim", "200"] == 1
    for headers in (None, bearer(served.key(team="other"))):
        shown = repr(samples(served, headers))
        assert "last_sweep" in shown and "acme" not in shown and "pager" not in shown
    for key, status in (("wrong", 401), (served.key("badge", role="pager"), 403)):
        assert httpx.get(f"{served.url}/metrics", headers=bearer(key)).status_code == status


def test_health_and_pings_stop_with_the_store_or_the_sweep_and_come_back(tmp_path):
    with (
        receiving() as monitor,
        serving(tmp_path / "server", "--sweep-every", "0.1s", "--ping-url", monitor.url) as served,
    ):

        def failing():
            return httpx.get(f"{served.url}/healthz").json().get("failing", [])

        eventually(lambda: monitor.requests and not failing())
        assert httpx.head(f"{served.url}/healthz").status_code == 200
        alter(
            served, "CREATE TRIGGER full BEFORE INSERT ON item BEGIN SELECT RAISE(FAIL, 'x'); END"
        )
        eventually(lambda: served.log.read_text().count("sweep: failed") >= 3)
        assert failing() == ["sweeper"]
        pings = len(monitor.requests)
        alter(served, "ALTER TABLE item RENAME TO gone")
        eventually(lambda: served.log.read_text().count("no such table") >= 3)
        assert failing() == ["store", "sweeper"] and len(monitor.requests) == pings
        reply = httpx.get(f"{served.url}/healthz")
        assert reply.status_code == 503 and str(tmp_path) not in reply.text
        alter(served, "DROP TRIGGER full")
        alter(served, "ALTER TABLE gone RENAME TO item")
        eventually(lambda: len(monitor.requests) > pings and not failing())


def test_a_sweeper_that_is_stuck_is_not_healthy(world, monkeypatch):
    stopping, pinged, freed = threading.Event(), threading.Event(), threading.Event()
    monkeypatch.setattr(sweeper, "STUCK_SECONDS", 1.5)
    resident = sweeper.ResidentSweeper(world.ctx, stopping, 60, lambda _: freed.wait(), pinged.set)
    assert not resident.healthy
    resident.start()
    try:
        assert pinged.wait(30)
        eventually(lambda: not resident.healthy)
        freed.set()
        eventually(lambda: resident.healthy)
    finally:
        stopping.set()


def test_a_monitor_that_hangs_delays_no_sweep_and_its_url_is_never_logged(tmp_path, monkeypatch):
    freed = threading.Event()
    with receiving() as monitor:
        monitor.reply = lambda stream: freed.wait(30) and stream.write(SECRET_PATH.encode())
        monkeypatch.setenv("WATCHBILL_PING_URL", monitor.url)
        with serving(tmp_path / "server", "--sweep-every", "0.1s") as served:
            eventually(lambda: monitor.requests)
            name, times = ("watchbill_last_sweep_timestamp_seconds",), set()
            eventually(lambda: times.add(samples(served)[name]) or len(times) > 3)
            assert len(monitor.requests) == 1
            freed.set()
            eventually(lambda: len(monitor.requests) > 3)
            log = served.log.read_text()
    assert log.count("ping: failed") == 1 and "s3cret" not in log


@pytest.mark.parametrize("url", ["", "s3cret", "ftp://x/s3cret", "https://x:y/s3cret"])
def test_a_ping_url_that_cannot_work_is_refused_without_being_quoted(url):
    ran = run_command(["serve", "--ping-url", url])
    assert ran.code == 2 and "ping URL" in ran.err and "s3cret" not in ran.err


def test_the_json_log_has_writes_and_refusals_and_no_secret(tmp_path):
    with serving(tmp_path / "server", "--log-json") as served:
        key, reader = served.key(name="ops"), served.key("read")
        wrong = key[:-64] + "f" * 64
        with httpx.Client(base_url=served.url, headers=bearer(key)) as http:
            role = {"team": "acme", "role": "pager"}
            http.post("/v1/define", json=role).raise_for_status()
            http.post("/v1/claim", json=role | {"agent": "ann"}).raise_for_status()
            http.post("/v1/define", json=role, headers=bearer(reader))
            http.post("/v1/claim", json=role, headers=bearer(wrong))
            http.post("/ack", data={"token": "s3cret"})
            http.post("/v1/define", json=role | {"role": reader}).raise_for_status()
            http.get("/badge.svg?token=s3cret")
        eventually(lambda: "badge" in served.log.read_text())
        text = served.log.read_text()
    lines = [line for line in map(json.loads, text.splitlines()) if "path" in line]
    assert [(each["message"], each["status"], each.get("key_name")) for each in lines] == [
        ("write", 200, "ops"),
        ("refused", 403, None),
        ("refused", 401, None),
        ("write", 200, "ops"),
        ("refused", 401, None),
    ]
    said = {"path": "/v1/define", "key_id": key.split("_")[1], "client": "127.0.0.1", **role}
    assert lines[0].items() >= said.items()
    assert not any(secret in text for secret in (key[-64:], reader[-64:], wrong[-64:], "s3cret"))


def test_a_flood_of_refusals_is_counted_and_not_logged(world, caplog, monkeypatch):
    app, request = App(world.service), HttpRequest("GET", "/v1/roles")
    log = request_log.RequestLog(app)
    with caplog.at_level(logging.INFO), monkeypatch.context() as patch:
        for now in [0] * 100 + [60]:
            patch.setattr(request_log.time, "monotonic", lambda now=now: now)
            log.record(request, app.handle(request))
    assert len(caplog.records) == 61 and caplog.records[-1].fields["skipped"] == 40
