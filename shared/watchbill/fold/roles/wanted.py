"""When a role is wanted, which is whenever it is neither parked nor outside its active hours.

A role that is not wanted reads DORMANT while nobody holds it, and its alerts are suppressed.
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
    # The first moment from `at` on when the role is wanted.
    starts_at: datetime
    hours: Hours | None

    @property
    def now(self) -> bool:
        return self.starts_at == self.at

    @property
    def changes_at(self) -> datetime:
        """When the role next becomes wanted, or stops being so."""
        if not self.now:
            return self.starts_at
        return self.hours.next_inactive(self.at) if self.hours else NEVER


def wanted(role: Role, at: datetime) -> Wanted:
    hours = active_hours(role)
    unparked = max(at, role.config.dormant_until or at, role.team_parked_until or at)
    return Wanted(at, hours.next_active(unparked) if hours else unparked, hours)


def active_hours(role: Role) -> Hours | None:
    text = role.config.active_hours
    try:
        return parse_hours(text, role.config.timezone) if text else None
    except UnknownZone:
        # `with_zone_checked` has made the role UNKNOWN.
        return None


def overdue_at(role: Role, since: datetime | None = None) -> datetime:
    """When the SLA runs out, counted from `since` or else from when the role was last attended.

    Its clock runs only in the role's active hours, but a park does not stop it.
    """
    hours, since = active_hours(role), since or role.unattended_since
    return hours.after(since, role.sla_seconds) if hours else after(since, role.sla_seconds)


def changes(role: Role, since: datetime, until: datetime) -> Iterator[tuple[Wanted, str]]:
    """Each moment after `since` when the role became wanted or stopped being so, with the cause."""
    found = wanted(role, since)
    while (at := found.changes_at) <= until and at < NEVER:
        found = wanted(role, max(at, until - HOURS_REPLAYED) if found.hours else at)
        if found.at in (role.config.dormant_until, role.team_parked_until):
            yield found, "the park ran out"
        else:
            yield found, "active hours began" if found.now else "active hours ended"
