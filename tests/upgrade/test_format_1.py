"""What 0.1.0 stored keeps its meaning."""

import subprocess
from datetime import UTC, datetime
from functools import partial

import pytest

from tests.support.world import World
from tests.transfer.folders import page, write
from tests.upgrade.conftest import RELEASES, run_release
from watchbill.documents.role_document import outdated_keys
from watchbill.operations.catalog import REPAIR
from watchbill.repository.layout import role_key
from watchbill.store.protocol import Put
from watchbill.store.sqlite import SqliteStore

DOCUMENTS = {
    "roles/idle.md": page("Role", alert_after_failures="never"),
    "roles/prose.md": page("Role", alert_after_failures="ask Maya"),
    "roles/near.md": page("Role", alert_after_failure=9),
    "roles/below.md": page("Role", "alert_after_failures: 9\n"),
    "roles/long.md": page("Role", sla_hours="1e308"),
}
ROLES = ("idle", "prose", "near", "below", "long")


# For 0.1.0's interpreter. A contest is alerted once it has lasted 15 minutes.
SWEEP_LATER = """
import dataclasses, datetime, pathlib, sys
from watchbill.operations.sweep import SWEEP
from watchbill.service.dispatch import Service
from watchbill.service.wiring import Site

later = datetime.datetime.now(datetime.UTC) + datetime.timedelta(minutes=16)
context = dataclasses.replace(Site(pathlib.Path(sys.argv[1])).service.context, clock=lambda: later)
Service(context).call(SWEEP, SWEEP.request())
"""


def opened(home):
    return World(SqliteStore(home / "watchbill.db"), home, datetime.now(UTC))


@pytest.fixture
def old():
    return partial(run_release, RELEASES[1])


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("WATCHBILL_HOME", str(tmp_path / "old"))
    return tmp_path / "old"


@pytest.fixture
def stored(old, home, tmp_path):
    write(tmp_path, DOCUMENTS)
    old("roles", "apply", "acme", tmp_path / "roles")
    return home


def assert_as_before(world):
    rows = {each["role"]: each for each in world.ok("roles list acme --json").json}
    assert [rows[name]["alert_after_failures"] for name in ROLES] == [3] * len(ROLES)
    assert rows["long"]["sla_hours"] == 1e308
    world.ok("escalate --every 1h")
    for command in ("roles list acme", "roles status acme long", "check acme", "report acme"):
        world.ok(command)


def test_parking_repairing_and_moving_change_no_meaning(stored, tmp_path):
    world = opened(stored)
    assert_as_before(world)
    for role in ROLES:
        world.ok(f"roles park acme {role} --until 2999-01-01")
        world.ok(f"roles unpark acme {role}")
    assert_as_before(world)
    for role in ROLES:
        world.store.commit([Put(role_key("acme", role), b"torn", None)])
        world.call(REPAIR, role=role)
    world.ok("roles claim acme long --agent ann")
    world.ok("escalate")
    assert_as_before(world)
    world.ok(["export", "acme", tmp_path / "out"])
    copy = opened(tmp_path / "copy")
    copy.ok(["import", tmp_path / "out"])
    assert_as_before(copy)


def test_an_old_export_imports_with_its_old_meaning(old, stored, tmp_path):
    # 0.1.0 cannot export an SLA of 1e308.
    old("roles", "define", "acme", "long", "--sla-hours", "100000")
    old("export", "acme", tmp_path / "out")
    # Git may convert line endings, which is no new definition.
    document = tmp_path / "out/team/acme/roles/idle.md"
    document.write_bytes(document.read_bytes().replace(b"\n", b"\r\n"))
    copy = opened(tmp_path / "copy")
    assert "alert_after_failures meant nothing" in copy.ok(["import", tmp_path / "out"]).err
    rows = copy.ok("roles list acme --json").json
    assert [each["alert_after_failures"] for each in rows] == [3] * len(ROLES)
    assert max(each["sla_hours"] for each in rows) == 100_000


@pytest.mark.parametrize(
    "command", ["roles define acme idle --file {}/idle.md", "roles apply acme {}"]
)
def test_defining_the_same_text_puts_the_key_in_force_once(stored, tmp_path, command):
    write(tmp_path / "again", {"roles/idle.md": DOCUMENTS["roles/idle.md"]})
    world = opened(stored)
    for _ in range(2):
        world.ok(command.format(tmp_path / "again/roles"))
        assert world.ok("roles status acme idle --json").json["alert_after_failures"] == "never"
    assert len(world.ok("file list team/acme/roles/idle/revisions --json").json) == 2


def test_idle_keys_are_those_that_came_later():
    text = page("Role", policy="shared", Alert_After_Failures=2)
    assert (outdated_keys(text, 1), outdated_keys(text, 2)) == (("alert_after_failures",), ())


def test_a_new_document_cannot_pass_the_longest_sla(world):
    ran = world.run("roles define acme long --sla-hours 1e308")
    assert ran.code == 2 and "past the limit" in ran.err


def test_a_contest_that_was_alerted_waits_out_a_park_and_recovers_under_the_same_id(old, home):
    old("roles", "define", "acme", "job", "--policy", "exclusive")
    old("sinks", "add", "down", "--kind", "slack", "--url", "http://127.0.0.1:9/hook")
    old("roles", "claim", "acme", "job", "--agent", "ann")
    old("roles", "claim", "acme", "job", "--agent", "bob", code=4)
    subprocess.run([RELEASES[1] / ".venv/bin/python", "-c", SWEEP_LATER, home], check=True)
    world, sent = opened(home), []
    world.alter(send=lambda sink, alerts: sent.extend(alerts))
    world.wait("20m")
    world.ok("roles park acme job --for 1h")
    world.ok("escalate")
    assert sent == []
    world.ok("roles evict acme job --agent bob")
    world.ok("escalate")
    assert [each.kind for each in sent] == ["contested", "recovered"]
    assert sent[1].incident == (sent[0].incident or sent[0].id)


def test_the_schedule_tells_the_end_of_an_old_contest_on_time(old, home):
    old("roles", "define", "acme", "job", "--policy", "exclusive")
    old("sinks", "add", "down", "--kind", "slack", "--url", "http://127.0.0.1:9/hook")
    old("roles", "claim", "acme", "job", "--agent", "ann")
    old("roles", "claim", "acme", "job", "--agent", "bob", "--ttl", "30m", code=4)
    subprocess.run([RELEASES[1] / ".venv/bin/python", "-c", SWEEP_LATER, home], check=True)
    world, sent = opened(home), []
    world.alter(send=lambda sink, alerts: sent.extend(alerts))
    world.wait("20m")
    world.ok("escalate")
    assert [each.kind for each in sent] == ["contested"]
    assert world.store.get(role_key("acme", "job")).format == 1
    world.wait("11m")
    world.ok("escalate")
    assert [each.kind for each in sent] == ["contested", "recovered"]
