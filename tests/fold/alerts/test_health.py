"""What `check` and `doctor` make of a team, with no store."""

from datetime import timedelta

import pytest

from tests.fold.roles.story import Story
from watchbill.fold.alerts.diagnosis import diagnose
from watchbill.fold.alerts.health import TeamSnapshot, check
from watchbill.fold.alerts.heartbeat import Source, SweepHeartbeat
from watchbill.fold.alerts.monitoring import MonitoringState, SinkSeen
from watchbill.fold.alerts.outbox import Backlog, BacklogState
from watchbill.fold.alerts.sinks import SinkKind
from watchbill.fold.roles.status import unknown

HOOK = SinkSeen(name="hook", kind=SinkKind.WEBHOOK, maintainer=None)


@pytest.fixture
def role():
    return Story("exclusive", sla_hours=1, maintainer="maya")


def snapshot(story, *, roles=None, backlogs=(), swept_ago=0, sinks=(HOOK,)):
    sweeps = ()
    if swept_ago is not None:
        at = story.now - timedelta(seconds=swept_ago)
        sweeps = (SweepHeartbeat(source=Source.SCHEDULE, at=at, every_seconds=60),)
    watch = MonitoringState(
        at=story.now, key=None, sweeps=sweeps, sinks=sinks, unreadable_sweeps=(), unreadable_sinks=0
    )
    roles = (story.status,) if roles is None else roles
    return TeamSnapshot(team="acme", watch=watch, roles=roles, backlogs=backlogs)


def kinds(findings):
    return [each.kind for each in findings]


def test_a_vacant_role_is_a_problem_once_overdue_or_if_required(role):
    assert check(snapshot(role)).healthy
    assert kinds(check(snapshot(role), ["Reviewer", "cook"]).problems) == ["required", "required"]
    role.wait(minutes=61)
    assert kinds(check(snapshot(role)).problems) == ["overdue"]
    role.claim("ann")
    assert check(snapshot(role), ["reviewer"]).healthy


def test_a_contest_is_a_problem_at_once(role):
    role.claim("ann")
    role.claim("bob")
    assert kinds(check(snapshot(role)).problems) == ["contested"]


def test_what_cannot_be_told_is_neither_known_nor_healthy(role):
    for roles in ((), (unknown("acme", "reviewer", "damaged", role.now),)):
        health = check(snapshot(role, roles=roles))
        assert (health.known, health.healthy) == (False, False)


def test_a_schedule_fails_after_three_intervals_or_if_it_never_ran(role):
    assert check(snapshot(role, swept_ago=180)).healthy
    assert kinds(check(snapshot(role, swept_ago=181)).problems) == ["schedule"]
    assert kinds(check(snapshot(role, swept_ago=None)).problems) == ["schedule"]


def test_a_team_that_could_page_nobody_needs_no_schedule():
    undefined = Story()
    undefined.claim("ann")
    never = check(snapshot(undefined, swept_ago=None))
    assert (never.healthy, kinds(never.warnings)) == (True, ["schedule"])


@pytest.mark.parametrize(
    ("state", "minutes", "problems", "warnings"),
    [
        ("waiting", 59, 0, 0),
        ("retrying", 59, 0, 1),
        ("waiting", 60, 1, 0),
        ("failed", 0, 1, 0),
        ("damaged", 0, 1, 0),
    ],
)
def test_an_undelivered_alert(role, state, minutes, problems, warnings):
    since = role.now - timedelta(minutes=minutes)
    backlogs = tuple(
        Backlog(team="acme", role=name, sink="hook", standing=BacklogState(state), since=since)
        for name in ("one", "two")
    )
    health = check(snapshot(role, backlogs=backlogs))
    assert (len(health.problems), len(health.warnings)) == (problems, warnings)


def test_doctor_finds_set_up_that_would_let_a_vacancy_pass_unheard(role):
    assert not diagnose(snapshot(role)).warnings
    assert kinds(diagnose(snapshot(role, sinks=())).warnings) == ["no_sinks"]
    omars = SinkSeen(name="hook", kind=SinkKind.WEBHOOK, maintainer="omar")
    assert kinds(diagnose(snapshot(role, sinks=(omars,))).problems) == ["unheard"]
    role.define("exclusive", maintainer="reviewer")
    assert kinds(diagnose(snapshot(role)).problems) == ["self_addressed"]
    undefined = Story()
    undefined.claim("ann")
    assert kinds(diagnose(snapshot(undefined)).problems) == ["no_document"]
