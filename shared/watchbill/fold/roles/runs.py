"""The runs of a role that has a schedule. A run is a tenure, and answers the times before it."""

from collections import deque
from datetime import datetime, timedelta
from typing import Any

from msgspec.structs import replace

from watchbill.fold.roles.change import RoleChange
from watchbill.fold.roles.role import Role
from watchbill.fold.roles.schedule import Missed, Runs, Schedule
from watchbill.fold.roles.wanted import overdue_at, unparked_at
from watchbill.fold.times import INSTANT


def first_runs(role: Role, now: datetime) -> Runs | None:
    """A schedule that begins now, or after the role's park, wants no run for an earlier time."""
    if (schedule := role.schedule) is None:
        return None
    began_at = role.runs.began_at if role.runs else None
    # A time at the very end of a park is not within it.
    since = max(now, unparked_at(role, now) - INSTANT)
    answered = schedule.counts_as(began_at) if began_at and began_at <= now else since
    return Runs(since=since, due_at=schedule.next_after(max(since, answered)), began_at=began_at)


def follow_schedule(change: RoleChange, before: Role) -> Missed | None:
    """After a new document or park. Returns the times that had no run, for the event to keep."""
    role, now = change.role, change.now
    same = role.schedule == before.schedule
    if same and unparked_at(role, now) == unparked_at(before, now):
        return None
    runs = first_runs(role, now)
    # A park excuses only the times within it.
    if same and runs and before.runs and before.runs.due_at <= now:
        runs = replace(runs, due_at=before.runs.due_at)
    change.update(runs=runs)
    return unanswered(before, now)


def unanswered(role: Role, until: datetime) -> Missed | None:
    """The times before `until` that have had no run, and that no event has kept yet."""
    if not (role.runs and (schedule := role.schedule)):
        return None
    since = max(role.runs.due_at - INSTANT, role.runs.since)
    if schedule.next_after(since) >= until:
        return None
    return Missed(schedule=schedule, since=since, until=until)


def begin(change: RoleChange) -> dict[str, Any]:
    """A run begins now. Returns what its event says about that."""
    role, now = change.role, change.now
    if not (role.runs and (schedule := role.schedule)):
        return {}
    counts_as, facts = schedule.counts_as(now), dict[str, Any]()
    if waiting := unanswered(role, counts_as + INSTANT):
        time = _latest(schedule, waiting.since, counts_as)
        late = now > overdue_at(role, time)
        facts = {"scheduled_at": time, "late": late, "missed": unanswered(role, time)}
    due_at = schedule.next_after(max(counts_as, role.runs.since))
    change.update(runs=replace(role.runs, due_at=due_at, began_at=now))
    return facts


def _latest(schedule: Schedule, since: datetime, until: datetime) -> datetime:
    """The last time up to `until`, given that one is after `since`. There may be years of them."""
    reach = timedelta(minutes=1)
    while schedule.next_after(start := max(since, until - reach)) > until:
        reach *= 4
    return deque(schedule.between(start, until + INSTANT), 1)[0]
