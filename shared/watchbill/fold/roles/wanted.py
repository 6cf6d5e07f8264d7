"""When a role is wanted, and when it is quiet.

A role is quiet while it is parked or outside its active hours, and its alerts are then suppressed.
At other times it is wanted, unless it is on demand and has no mail, or has a schedule and no run is
due. A role that is not wanted reads DORMANT while nobody holds it.
"""

from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import NamedTuple

from watchbill.fold.roles.hours import Hours, parse_hours
from watchbill.fold.roles.role import Role
from watchbill.fold.times import NEVER, after
from watchbill.fold.zones import UnknownZone

# A sweep writes a role with hours far sooner. This bounds a look into the distant future.
HOURS_REPLAYED = timedelta(days=60)


class Wanted(NamedTuple):
    """Whether a role is wanted at the moment `at`, and how that goes on if nobody acts."""

    at: datetime
    # The first moment from `at` on when the role is not quiet.
    quiet_until: datetime
    # From when it has needed a holder, or NEVER if it needs none.
    needed_from: datetime
    # The earliest time of its schedule that has had no run, or NEVER.
    run_due_at: datetime
    hours: Hours | None

    @property
    def now(self) -> bool:
        return self.quiet_until == self.at and (self.needed_from < NEVER or self.is_run_due)

    @property
    def is_run_due(self) -> bool:
        return self.run_due_at <= self.at

    @property
    def changes_at(self) -> datetime:
        """When the role next becomes quiet or stops being so, or a run falls due."""
        if self.quiet_until > self.at:
            return self.quiet_until
        quiet_at = self.hours.next_inactive(self.at) if self.hours else NEVER
        return quiet_at if self.is_run_due else min(quiet_at, self.run_due_at)


def wanted(role: Role, at: datetime) -> Wanted:
    hours = active_hours(role)
    unparked = unparked_at(role, at)
    quiet_until = hours.next_active(unparked) if hours else unparked
    return Wanted(at, quiet_until, needed_from(role), run_due_at(role), hours)


def unparked_at(role: Role, at: datetime) -> datetime:
    return max(at, role.config.dormant_until or at, role.team_parked_until or at)


def run_due_at(role: Role) -> datetime:
    return role.runs.due_at if role.runs else NEVER


def next_run_overdue_at(role: Role, at: datetime) -> datetime:
    """When the SLA runs out for the first time of the schedule that comes after `at`."""
    if not (role.runs and (schedule := role.schedule)):
        return NEVER
    return overdue_at(role, schedule.next_after(max(at, role.runs.since)))


def needed_from(role: Role) -> datetime:
    """Where the SLA's clock starts: at the last attendance, but on demand not before any mail."""
    if role.config.min_holders:
        # A role with a schedule needs runs, and no holder between them.
        return NEVER if role.runs else role.unattended_since
    oldest = role.mailbox.oldest_at
    return max(oldest, role.unattended_since) if oldest else NEVER


def active_hours(role: Role) -> Hours | None:
    text = role.config.active_hours
    try:
        return parse_hours(text, role.config.timezone) if text else None
    except UnknownZone:
        # `with_zone_checked` has made the role UNKNOWN.
        return None


def overdue_at(role: Role, since: datetime | None = None) -> datetime:
    """When the SLA runs out, counted from `since` or else from when a holder became needed."""
    return after_active(role, since or needed_from(role), role.sla_seconds)


def after_active(role: Role, since: datetime, seconds: float) -> datetime:
    """A role's clocks run only in its active hours, but a park does not stop them."""
    hours = active_hours(role)
    return hours.after(since, seconds) if hours and since < NEVER else after(since, seconds)


def changes(role: Role, since: datetime, until: datetime) -> Iterator[tuple[Wanted, str]]:
    """Each moment after `since` when the role became wanted or stopped being so, with the cause."""
    found = wanted(role, since)
    while (at := found.changes_at) <= until and at < NEVER:
        found = wanted(role, max(at, until - HOURS_REPLAYED) if found.hours else at)
        if found.at == found.run_due_at:
            yield found, "a run is due"
        elif found.at in (role.config.dormant_until, role.team_parked_until):
            yield found, "the park ran out"
        else:
            yield found, "active hours began" if found.now else "active hours ended"
