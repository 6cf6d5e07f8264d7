"""Every interface prints the same troubles, and a new kind of trouble is one row."""

import msgspec
import pytest

from tests.support.conditions import Tired
from watchbill.api.monitoring import _team_metrics
from watchbill.fold.alerts.conditions import CONDITIONS
from watchbill.fold.alerts.health import TeamSnapshot, check
from watchbill.fold.alerts.heartbeat import Source
from watchbill.fold.roles.status import RoleStatus
from watchbill.operations.catalog import RELEASE, ROWS, STATUS, WATCH
from watchbill.sinks.content import facts


def gauge(rig, name):
    """Each series of the gauge, by its labels after the team."""
    (family,) = (each for each in _team_metrics(rig.service, "acme") if each.name == name)
    return {tuple(each.labels.values())[1:]: each.value for each in family.samples}


def troubles_scraped(rig):
    return [kind for (_, kind), value in gauge(rig, "watchbill_role_trouble").items() if value]


def problems(rig):
    rig.sweep(source=Source.SCHEDULE, every_seconds=60)
    return rig.run("check acme --json").json["problems"]


def fail_once(rig):
    rig.claim()
    rig.ok("roles release acme pager --agent ada --failed")


def test_a_new_row_is_paged_shown_everywhere_and_recovers(rig, monkeypatch):
    monkeypatch.setitem(CONDITIONS, "tired", Tired("tired"))
    rig.sink("hook")
    rig.define("pager", sla_hours=24)
    rig.claim()
    rig.wait("479m")
    assert (problems(rig), rig.kinds("hook"), troubles_scraped(rig)) == ([], [], [])

    rig.wait("1m")
    words = "ada has worked a whole shift"
    (problem,) = problems(rig)
    assert (problem["kind"], problem["detail"]) == ("tired", f"role pager is tired: {words}")
    (page,) = map(facts, rig.got("hook"))
    assert (page["kind"], page["severity"]) == ("tired", "warning")
    assert page["text"] == f"Role pager in team/acme is tired: {words}"
    assert f"TIRED: {words}" in rig.ok("roles status acme pager").out
    assert f"TIRED: {words}" in rig.ok("roles list acme").out
    assert troubles_scraped(rig) == ["tired"]
    (row,) = rig.call(ROWS)
    assert (row.word, row.look) == ("tired", "alarm")
    assert "".join(row.trouble[0].says) == f"is tired: {words}."
    assert row.trouble[0].paging.incident == page["incident"]

    rig.ok("alerts ack acme pager --agent maya")
    assert "acknowledged by maya" in problems(rig)[0]["detail"]
    rig.call(RELEASE, role="pager", agent="ada")
    assert problems(rig) == []
    assert rig.kinds("hook") == ["tired", "acknowledged", "recovered"]


def test_both_of_two_troubles_are_shown(rig):
    rig.define("pager", alert_after_failures=1)
    fail_once(rig)
    rig.wait("61m")
    assert [each["kind"] for each in problems(rig)] == ["overdue", "failing"]
    assert troubles_scraped(rig) == ["vacant", "failing"]
    (row,) = rig.call(ROWS)
    assert [(each.word, each.paging.kind) for each in row.trouble] == [
        ("overdue", "vacant"),
        ("failing", "failing"),
    ]


def test_metrics_count_no_contender_or_lapsed_lease_as_a_holder(rig):
    rig.define("pager", policy="exclusive")
    rig.claim("ada")
    rig.contend("bo")
    assert gauge(rig, "watchbill_role_holders") == {("pager",): 1}
    rig.wait("61m")
    assert gauge(rig, "watchbill_role_holders") == {("pager",): 0}


@pytest.mark.parametrize(
    ("terms", "story", "word"),
    [
        ({}, lambda rig: rig.claim(), None),
        ({}, lambda rig: rig.wait("61m"), "overdue"),
        ({"policy": "exclusive"}, lambda rig: (rig.claim(), rig.contend("bo")), "contested"),
        ({"min_holders": 2}, lambda rig: (rig.wait("61m"), rig.claim()), "understaffed"),
        ({"alert_after_failures": 1}, fail_once, "failing"),
    ],
)
def test_check_finds_the_same_in_a_reply_that_lacks_troubles(rig, terms, story, word):
    rig.define("pager", **terms)
    story(rig)
    rig.sweep(source=Source.SCHEDULE, every_seconds=60)
    reply = msgspec.to_builtins(rig.call(STATUS, role="pager"))
    del reply["troubles"]
    roles = (msgspec.convert(reply, RoleStatus),)
    health = check(TeamSnapshot(team="acme", watch=rig.call(WATCH), roles=roles, backlogs=()))
    assert [each.kind for each in health.problems] == ([word] if word else [])
