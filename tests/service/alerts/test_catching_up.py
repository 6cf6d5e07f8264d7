"""Sinks agree with the incidents, though a sink comes late or a backup is restored."""

import pytest

from tests.service.alerts.rig import DOWN, GONE, Rig
from watchbill.store.sqlite import SqliteStore


def test_a_late_sink_hears_of_an_incident_and_its_end(rig):
    rig.sink("first")
    rig.overdue()
    rig.define("calm", sla_hours=24)
    rig.sweep()
    rig.sink("late", "pagerduty")
    rig.sink("other-team", options="--team beta")
    rig.sweep("1m")
    rig.claim()
    rig.sweep("1m")
    assert rig.kinds("late") == ["vacant", "recovered"]
    assert [(a.id, a.at) for a in rig.got("late")] == [(a.id, a.at) for a in rig.got("first")]
    assert rig.got("other-team") == []


def test_a_narrowed_sink_hears_only_once_its_step_was_paged(rig):
    rig.overdue(escalate_to=("lead", "boss"))
    rig.sweep()
    rig.sweep("15m")
    for name in ("maya", "lead", "boss"):
        rig.sink(name, options=f"--maintainer {name}")
    rig.sweep("1m")
    heard = [[(a.step, a.recipients) for a in rig.got(name)] for name in ("maya", "lead", "boss")]
    assert heard == [[(0, ("maya",))], [(1, ("lead",))], []]


def test_a_name_that_lacked_a_sink_reads_as_paged_once_it_has_one(rig):
    rig.sink("human", options="--maintainer human")
    rig.overdue()
    rig.sweep()
    assert "no sink for maya" in rig.ok("alerts list acme").out
    rig.sink("maya", options="--maintainer maya")
    rig.sweep("1m")
    assert rig.kinds("maya") == ["vacant"]
    assert "no sink" not in rig.ok("alerts list acme").out


def test_a_late_sink_hears_who_took_it_on_and_nothing_of_a_parked_role(rig):
    rig.overdue("pager", "resting")
    rig.sweep()
    rig.ok("alerts ack acme pager --agent maya")
    rig.ok("roles park acme resting --for 2h")
    rig.sweep()
    rig.sink("late")
    rig.sweep("1m")
    assert [(a.role, a.kind) for a in rig.got("late")] == [
        ("pager", "vacant"),
        ("pager", "acknowledged"),
    ]


@pytest.mark.parametrize("refusal", [None, DOWN, GONE])
@pytest.mark.parametrize("removed", [False, True])
def test_a_replacement_hears_once(rig, refusal, removed):
    rig.sink("ops")
    rig.refusing["ops"] = refusal
    rig.overdue()
    rig.sweep()
    rig.refusing.clear()
    rig.messages.clear()
    if removed:
        rig.ok("sinks remove ops")
    rig.sink("ops", options="--replace")
    rig.sweep("1m")
    assert rig.kinds("ops") == ["vacant"]
    assert rig.backlogs() == []


def machine(home):
    return Rig(SqliteStore(home / "watchbill.db"), home)


def still_open(*rigs):
    last = {alert.incident: alert.kind for rig in rigs for alert in rig.got("pd")}
    assert last
    return [kind for kind in last.values() if kind != "recovered"]


@pytest.fixture
def here(tmp_path):
    rig = machine(tmp_path / "here")
    rig.sink("pd", "pagerduty")
    rig.define("pager", policy="exclusive")
    return rig


@pytest.mark.parametrize("swept_first", [False, True])
@pytest.mark.parametrize("new_home", [False, True])
@pytest.mark.parametrize("held", [False, True])
def test_a_page_since_the_backup_is_resolved(here, tmp_path, held, new_home, swept_first):
    if held:
        here.claim()
    here.ok(f"backup {tmp_path}/b.zip")
    here.sweep("2h")
    there = here
    if new_home:
        there = machine(tmp_path / "there")
        there.wait("2h")
    there.ok(f"restore {tmp_path}/b.zip --replace")
    if swept_first:
        there.sweep("1m")
        assert still_open(here, there) == ["vacant"]
    there.wait("10m")
    there.claim()
    there.sweep("1m")
    assert still_open(here, there) == []


def test_a_role_that_was_held_or_not_yet_made_is_resolved_too(here, tmp_path):
    here.claim()
    here.ok(f"backup {tmp_path}/b.zip")
    here.wait("30m")
    here.claim()
    here.define("newer")
    here.sweep("3h")
    assert still_open(here) == ["vacant", "vacant"]
    here.ok(f"restore {tmp_path}/b.zip --replace")
    here.claim()
    here.sweep("1m")
    assert still_open(here) == []


def test_a_recovery_on_its_way_survives_and_a_delivered_page_is_not_repeated(here, tmp_path):
    here.refusing["pd"] = DOWN
    here.sweep("2h")
    here.ok(f"backup {tmp_path}/b.zip")
    here.refusing.clear()
    here.sweep("1m")
    here.refusing["pd"] = DOWN
    here.claim()
    here.sweep("1m")
    here.ok(f"restore {tmp_path}/b.zip --replace")
    here.refusing.clear()
    here.sweep("1m")
    assert here.kinds("pd") == ["vacant", "recovered"]
