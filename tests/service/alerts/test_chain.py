"""An alert climbs its chain until someone takes it, and is quiet when it should be."""

import pytest

from tests.support.http import Door
from watchbill.fold.access import Scope
from watchbill.fold.errors import BadInput, NotFound
from watchbill.fold.outages import Outage
from watchbill.operations import catalog
from watchbill.repository import layout
from watchbill.service.alerts.incidents import ack_by_link, read_link
from watchbill.service.keys import create_key


@pytest.fixture(autouse=True)
def hook(rig):
    rig.sink("hook")


def minutes(rig, count, every=1):
    """Sweep for that long. Gives the minute, kind and recipients of each alert."""
    told = []
    for minute in range(every, count + 1, every):
        before = len(rig.got("hook"))
        rig.sweep(60 * every)
        told += [(minute, each.kind, *each.recipients) for each in rig.got("hook")[before:]]
    return told


def ack(rig, agent="maya", **fields):
    return rig.call(catalog.ACK, role="pager", agent=agent, **fields)


def topics(rig, member):
    return [each["topic"] for each in rig.inbox(member)]


def test_each_name_hears_in_turn_and_all_hear_of_the_end(rig):
    rig.sink("zoes", options="--maintainer zoe")
    rig.define("duty", "nobody", sla_hours=99)
    rig.claim("zoe", "duty")
    rig.overdue(escalate_to=("deputy", "@nobody", "@duty"))
    assert minutes(rig, 60) == [
        (1, "vacant", "maya"),
        (16, "vacant", "deputy"),
        (31, "vacant", "@duty", "zoe"),
    ]
    assert [each.next for each in rig.got("hook")] == ["deputy", "@nobody", "maya"]
    rig.claim()
    assert minutes(rig, 1) == [(1, "recovered", "@duty", "zoe", "deputy", "maya")]
    assert rig.kinds("zoes") == ["vacant", "recovered"]
    assert topics(rig, "maya") == ["role-vacant-pager"]
    assert (
        topics(rig, "zoe") == topics(rig, "deputy") == ["role-vacant-pager", "role-recovered-pager"]
    )


def test_a_maintainer_that_is_a_vacant_role_costs_no_time(rig):
    rig.overdue(maintainer="@duty", escalate_to=("lead",))
    assert minutes(rig, 30) == [(1, "vacant", "@duty", "human", "lead")]


def test_a_repeat_counts_from_the_last_page_while_notices_go_by_the_day(rig):
    rig.wait("13h56m")
    rig.overdue()
    assert minutes(rig, 25 * 60, every=2) == [(2, "vacant", "maya"), (1442, "vacant", "maya")]
    assert len(rig.markers()) == len(rig.inbox()) == 3


def test_an_acknowledgement_stops_the_climb_until_it_runs_out(rig):
    rig.overdue(escalate_to=("deputy", "lead"))
    minutes(rig, 16)
    ack(rig, "deputy", note="restarting it")
    (listed,) = rig.call(catalog.ALERTS)
    assert (listed.state, listed.ack.by, listed.next) == ("acknowledged", "deputy", "maya")
    assert minutes(rig, 260) == [
        (1, "acknowledged", "deputy", "maya"),
        (240, "vacant", "maya"),
        (255, "vacant", "deputy"),
    ]
    assert rig.got("hook")[2].headline.endswith("deputy has acknowledged it: restarting it")


def test_an_agent_key_acknowledges_only_what_paged_it(rig):
    rig.overdue(escalate_to=("bot",))
    door, (_, key) = Door(rig), create_key(rig.ctx, "acme", Scope.AGENT, agent_pattern="bot")
    rig.sweep()
    assert door.send("alerts/ack", key, role="pager", agent="bot").status == 403
    rig.sweep("15m")
    assert door.send("alerts/ack", key, role="pager", agent="bot").status == 200


def test_a_link_acknowledges_its_own_incident_and_no_later_one(rig):
    rig.overdue()
    rig.sweep()
    token = rig.got("hook")[0].ack_token
    assert read_link(rig.ctx, token)[0].state == rig.call(catalog.ALERTS)[0].state == "open"
    with pytest.raises(NotFound):
        ack_by_link(rig.ctx, token[:-8] + "AAAAAAAA")
    with pytest.raises(BadInput):
        ack_by_link(rig.ctx, token[:-8])
    assert ack_by_link(rig.ctx, token).ack.by == "maya"
    rig.claim()
    rig.sweep("3h")
    with pytest.raises(NotFound):
        ack_by_link(rig.ctx, token)


def test_a_role_that_cannot_be_read_still_climbs_and_can_be_acknowledged(rig):
    rig.overdue(escalate_to=("deputy", "lead"))
    rig.sweep()
    rig.damage(layout.role_key("acme", "pager"))
    assert minutes(rig, 30, every=15) == [(15, "unknown", "maya"), (30, "unknown", "deputy")]
    assert {each.kind for each in ack(rig).incidents} == {"vacant", "unknown"}
    assert [kind for _, kind, *_ in minutes(rig, 60, every=15)] == ["acknowledged"] * 2


def test_an_alert_says_the_cause_the_summary_the_runbook_and_who_is_next(rig):
    rig.define(
        "pager", escalate_to="deputy", runbook="https://wiki.example/pager", severity="error"
    )
    held = {"role": "pager", "agent": "ada", "session": "hold"}
    token = rig.call(catalog.CLAIM, **held, supervised=True, summary="page 7 of 9").token
    rig.call(catalog.FINISH, **held, token=token, failure="exited", exit_code=3)
    rig.sweep("61m")
    body = rig.inbox()[0]["body"]
    for fact in (
        "exit code 3",
        "page 7 of 9",
        "wiki.example",
        "deputy at 2031-03-03T10:16",
        "alerts ack",
    ):
        assert fact in body
    assert "roles claim" not in body and rig.got("hook")[0].severity == "error"


@pytest.mark.parametrize("operation", [catalog.PARK, catalog.TEAM_PARK], ids=lambda each: each.name)
def test_a_park_that_runs_out_on_an_overdue_role_pages_again(rig, operation):
    rig.overdue(escalate_to=("deputy",))
    rig.sweep()
    rig.call(operation, for_seconds=7200, **{"role": "pager"} if operation is catalog.PARK else {})
    assert minutes(rig, 140, every=5) == [(120, "vacant", "maya"), (135, "vacant", "deputy")]


def test_a_teams_park_covers_later_roles_and_leaves_a_roles_own_park_alone(rig):
    rig.define("pager", "seasonal")
    rig.park("2031-04-01", "seasonal")
    assert rig.call(catalog.TEAM_PARK, for_seconds=86_400).roles == 2
    rig.overdue("later")
    assert {each.status for each in rig.call(catalog.ROLES)} == {"DORMANT"}
    rig.call(catalog.TEAM_UNPARK)
    assert [each.role for each in rig.sweep().escalated] == ["later", "pager"]


def test_outside_its_hours_a_role_is_dormant_and_pages_again_in_the_morning(rig):
    rig.define(
        "pager", active_hours="Mon-Fri 09:00-10:30", escalate_to=("deputy",), escalate_after="1h"
    )
    assert minutes(rig, 25 * 60 + 10, every=10) == [
        (70, "vacant", "maya"),
        (1440, "vacant", "maya"),
        (1500, "vacant", "deputy"),
    ]
    rig.wait("1h")
    assert rig.call(catalog.STATUS, role="pager").status == "DORMANT"
    (report,) = rig.call(catalog.REPORT)
    assert (report.vacant_seconds, report.vacancies) == (2 * 90 * 60, 1)


def test_a_holder_that_is_always_late_is_flapping_and_every_vacancy_counts(rig):
    rig.define("pager", sla_hours=5 / 60)
    for _ in range(205):
        rig.claim()
        minutes(rig, 6, every=3)
        rig.wait("1m")
    assert rig.call(catalog.REPORT)[0].vacancies == 205
    said = [(each.kind, each.flapping) for each in rig.got("hook")]
    assert said == [("vacant", False), ("recovered", False), ("vacant", True)]
    rig.define("pager", sla_hours=9)
    rig.claim()
    assert minutes(rig, 70, every=10) == [(60, "recovered", "maya")]


def test_after_an_outage_holders_get_five_minutes_to_return(rig):
    rig.define("pager", "gone", sla_hours=0.1)
    for role in ("pager", "gone"):
        rig.claim(role=role)
    down = rig.now
    rig.wait("20m")
    rig.alter(outage=Outage(down, rig.now))
    assert not minutes(rig, 4) and not rig.inbox()
    rig.claim()
    assert minutes(rig, 2) == [(1, "vacant", "maya")] and rig.got("hook")[0].role == "gone"


@pytest.mark.parametrize(
    "typed",
    [
        '[deputy, "@duty"]',
        "[deputy, @duty]  # in turn",
        "deputy, @duty",
        '\n  - deputy\n  - "@duty"',
        "\n- deputy\n- @duty",
    ],
)
def test_a_chain_as_people_type_it(rig, typed):
    document = f"---\ntype: Role\nescalate_to: {typed}\nrepeat_after: 90 minutes\n---\n"
    status = rig.call(catalog.DEFINE, role="pager", document=document)
    assert (status.escalate_to, status.repeat_after) == (("deputy", "@duty"), 5400)
    rig.ok("roles define acme pager --escalate-to '' --escalate-after 90s")
    status = rig.call(catalog.STATUS, role="pager")
    assert (status.escalate_to, status.escalate_after) == ((), 90)
