"""Scheduled roles follow their model, and each bug that is planted in the product is caught."""

from collections import Counter
from datetime import timedelta

import pytest

from tests.simulation.scheduled_roles import Broken, play
from watchbill.fold.alerts import conditions
from watchbill.fold.roles import lifecycle, role, runs, schedule
from watchbill.fold.times import NEVER

SEEDS = range(20)
begin, first_runs, follow_schedule = runs.begin, runs.first_runs, runs.follow_schedule


def forgive_at_any_edit(change, before):
    missed = follow_schedule(change, before)
    change.update(runs=first_runs(change.role, change.now))
    return missed


BUGS = {
    "an early run does not count": (schedule, "EARLY", timedelta()),
    "a run counts from far too early": (schedule, "EARLY", timedelta(minutes=10)),
    "the zone is ignored": (
        role.Role,
        "schedule",
        property(lambda it: it.config.schedule and schedule.Schedule(cron=it.config.schedule)),
    ),
    "a park excuses nothing": (runs, "unparked_at", lambda _, at: at),
    "any edit forgives a missed run": (lifecycle, "follow_schedule", forgive_at_any_edit),
    "a hang goes unseen": (conditions.runs, "next_run_overdue_at", lambda *_: NEVER),
    "a late role is failing too": (conditions.Failing, "covered_by", None),
    "the sweep sleeps through a lapse": (conditions.runs, "_lapses_could_fail", lambda _: False),
    "a lease is shorter than max_run": (role.Role, "longest_lease_seconds", role.Role.sla_seconds),
    "missed runs are forgotten": (runs, "begin", lambda change: begin(change) | {"missed": None}),
}


def test_the_seeds_keep_every_promise_and_reach_every_state():
    seen = sum(map(play, SEEDS), Counter())
    wanted = ("HELD", "VACANT", "DORMANT", "hanging", "failing", "late", "on_time", "missed")
    assert all(seen[each] >= 10 for each in wanted), seen


@pytest.mark.parametrize("bug", BUGS)
def test_a_planted_bug_is_caught(bug, monkeypatch):
    monkeypatch.setattr(*BUGS[bug])
    with pytest.raises(Broken):
        for seed in SEEDS:
            play(seed)
