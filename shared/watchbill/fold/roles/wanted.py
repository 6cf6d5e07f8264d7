"""When a role is wanted, and when it is quiet.

A role is quiet while it is parked or outside its active hours, and its alerts are then suppressed.
At other times it is wanted, unless it is on demand and has no mail. A role that is not wanted reads
DORMANT while nobody holds it.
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
    hours: Hours | None

    @property
    def now(self) -> bool:
        return self.quiet_until == self.at and self.needed_from < NEVER

    @property
    def changes_at(self) -> datetime:
        """When the role next becomes quiet, or stops being so."""
        if self.quiet_until > self.at:
            return self.quiet_until
        return self.hours.next_inactive(self.at) if self.hours else NEVER


def wanted(role: Role, at: datetime) -> Wanted:
    hours = active_hours(role)
    unparked = max(at, role.config.dormant_until or at, role.team_parked_until or at)
    return Wanted(at, hours.next_active(unparked) if hours else unparked, needed_from(role), hours)


def needed_from(role: Role) -> datetime:
    """Where the SLA's clock starts: at the last attendance, but on demand not before any mail."""
    if role.config.min_holders:
        return role.unattended_since
    oldest = role.mailbox.oldest
    return max(oldest.at, role.unattended_since) if oldest else NEVER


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
        if found.at in (role.config.dormant_until, role.team_parked_until):
            yield found, "the park ran out"
        else:
            yield found, "active hours began" if found.now else "active hours ended"
