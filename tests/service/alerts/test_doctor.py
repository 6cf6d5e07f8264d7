"""What `doctor` finds beyond `check`."""

import shlex
from datetime import UTC, datetime, timedelta

import pytest
from msgspec.structs import replace

from tests.service.alerts.health import over_http, verdict, watched
from tests.service.alerts.rig import Rig
from watchbill.fold.alerts.heartbeat import Source
from watchbill.fold.errors import ClockSkew
from watchbill.fold.roles.role import Role
from watchbill.operations.catalog import DEFINE
from watchbill.repository import layout
from watchbill.repository.records import encode, load


def test_doctor_passes_a_fresh_store_and_says_what_it_lacks(rig):
    assert verdict(rig, "doctor acme") == (0, [], ["no_roles", "schedule", "no_sinks"])
    assert rig.ok("doctor acme").out.endswith("\ndoctor: healthy\n")
    rig.define("pager")
    assert verdict(rig, "doctor acme") == (3, ["schedule"], ["no_sinks"])
    out = rig.run("doctor acme").out
    assert all(way in out for way in ("watchbill serve", "the stack", "escalate --every"))


def test_doctor_names_each_unsound_role_with_a_fix_that_works(rig):
    watched(rig)
    rig.sink("hook")
    rig.claim(role="-no $(document)")
    rig.define("pager", maintainer="@Pager")
    rig.define("orphan", maintainer=None)
    assert verdict(rig, "doctor acme") == (3, ["no_document", "self_addressed"], ["no_maintainer"])
    found = rig.run("doctor acme --json").json
    for finding in found["problems"] + found["warnings"]:
        rig.ok(shlex.split(finding["fix"].split("`")[1])[1:])
    assert verdict(rig, "doctor acme") == (0, [], [])


def test_doctor_finds_a_maintainer_without_a_sink_and_a_flawed_document(rig):
    watched(rig)
    rig.sink("hook", options="--maintainer omar")
    document = b"---\ntype: Role\nmaintainer: maya\ndormant_until: soon\n---\n"
    rig.ok("roles define acme pager --file -", document)
    assert verdict(rig, "doctor acme") == (3, ["unheard"], ["document"])


def test_doctor_shows_the_last_sweep_of_each_source(rig):
    rig.ok("escalate --source github")
    rig.wait("2d")
    rig.ok("escalate --every 5m")
    rig.wait("90s")
    out = rig.ok("doctor acme").out
    for line in (
        "schedule: 1m 30s ago, every 5m",
        "github: 2d ago",
        "manual: never",
        "gh workflow",
    ):
        assert line in out


@pytest.mark.parametrize(("hours", "warned"), [(0, []), (2, ["clock"])])
def test_doctor_shows_the_key_and_compares_clocks(
    sqlite_store, tmp_path, monkeypatch, hours, warned
):
    rig = Rig(sqlite_store, tmp_path)
    rig.alter(clock=lambda: datetime.now(UTC) + timedelta(hours=hours))
    rig.define("pager")
    rig.sink("hook")
    watched(rig)
    over_http(rig, monkeypatch, lifetime_seconds=3_600)
    assert "scope read, expires" in rig.ok("doctor acme").out
    assert verdict(rig, "doctor acme") == (0, [], ["key", *warned])
    assert verdict(rig, "doctor other") == (1, ["key"], [])


def test_doctor_names_a_clock_that_the_store_refuses(rig):
    def refuse(*_):
        raise ClockSkew("this machine's clock is 300s behind DynamoDB's")

    rig.store.before = refuse
    assert verdict(rig, "doctor acme") == (1, ["clock"], [])


def test_doctor_names_a_key_that_a_stored_document_predates(rig):
    rig.sink("hook")
    watched(rig)
    text = "---\ntype: Role\nmaintainer: maya\nalert_after_failures: never\n---\n"
    rig.call(DEFINE, role="pager", document=text)
    rig.define("plain")
    rig.store.calls.clear()
    assert verdict(rig, "doctor acme") == (0, [], [])
    usual = len(rig.store.calls)

    for name in ("pager", "plain"):
        key = layout.role_key("acme", name)
        role = load(rig.store, key, Role)
        earlier = replace(role.defined, format=1, alert_after_failures=3)
        rig.damage(key, encode(replace(role, defined=earlier)))
    rig.store.calls.clear()
    (warning,) = rig.ok("doctor acme --json").json["warnings"]
    assert warning["role"] == "pager" and "alert_after_failures" in warning["detail"]
    assert len(rig.store.calls) > usual

    rig.call(DEFINE, role="pager", document=text)
    assert verdict(rig, "doctor acme") == (0, [], [])


def test_doctor_says_when_alerts_have_no_link(rig):
    rig.sink("hook")
    rig.define("pager")
    rig.sweep(source=Source.SCHEDULE, every_seconds=60)
    assert verdict(rig, "doctor acme") == (0, [], ["no_links"])
    assert "serve --public-url" in rig.ok("doctor acme").out
    watched(rig)
    assert verdict(rig, "doctor acme") == (0, [], [])
