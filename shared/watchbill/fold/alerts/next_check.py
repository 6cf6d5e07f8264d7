"""When a sweep must next look at a role."""

from datetime import datetime, timedelta

from watchbill.fold.alerts import trouble
from watchbill.fold.alerts.alert import AlertKind
from watchbill.fold.alerts.incident import Incident
from watchbill.fold.roles.change import RoleChange
from watchbill.fold.roles.failures import recovers_at
from watchbill.fold.roles.role import Role
from watchbill.fold.roles.status import marked_today
from watchbill.fold.roles.wanted import active_hours, wanted
from watchbill.fold.times import (
    NEVER,
    next_midnight,
)

# An unheld role's hours add events, and this keeps few of them unstored.
HOURS_STORED = timedelta(days=7)


def next_check(change: RoleChange, grace_until: datetime | None = None) -> datetime | None:
    """No later than the first moment at which `review` could find something, if nobody acts.

    A page or notice that is due already waits for `grace_until`.
    """
    role, now = change.role, change.now
    if role.unread_import or role.hand_notices is not None:
        return grace_until or now
    times = [_news_at(role, incident, now) for incident in role.incidents]
    if role.defined is None:
        return min(times, default=None)
    for kind in trouble.KINDS[1:]:
        at = trouble.next_trouble(role, kind, now)
        incident = role.incident(kind)
        if at < NEVER and incident and not incident.ended_at:
            due = trouble.next_page(role, incident)[1]
            if kind is AlertKind.VACANT:
                due = min(due, next_midnight(now) if marked_today(change) else now)
            at = max(at, due)
        if at < NEVER:
            at = grace_until if grace_until and at <= now else at
            soonest = max(at, now)
            times.append(until if (until := wanted(role, soonest).starts_at) > soonest else at)
    if active_hours(role):
        times.append(now + HOURS_STORED)
    return min(times, default=NEVER)


def _news_at(role: Role, incident: Incident, now: datetime) -> datetime:
    """When there could next be something to do for an incident, other than a page."""
    if incident.ack and not incident.ack.told:
        return now
    if incident.ended_at:
        return now if incident.parked else trouble.recovery_due(role, incident)
    if incident.parked == wanted(role, now).now:
        return now
    ends = {
        AlertKind.CONTESTED: min(map(role.expiry, role.fresh_leases), default=NEVER),
        AlertKind.FAILING: recovers_at(role),
    }
    return min(wanted(role, now).changes_at, ends.get(incident.kind, NEVER))
