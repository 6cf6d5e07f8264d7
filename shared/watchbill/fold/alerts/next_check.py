"""When a sweep must next look at a role."""

from datetime import datetime, timedelta

from watchbill.fold.alerts import trouble
from watchbill.fold.alerts.conditions import VACANT, condition, conditions_of
from watchbill.fold.alerts.incident import Incident
from watchbill.fold.roles.change import RoleChange
from watchbill.fold.roles.role import Role
from watchbill.fold.roles.status import marked_today
from watchbill.fold.roles.wanted import active_hours, wanted
from watchbill.fold.times import NEVER, next_midnight

# An unheld role's hours add events, and this keeps few of them unstored.
HOURS_STORED = timedelta(days=7)


def next_check(
    change: RoleChange, grace_until: datetime | None = None, *, of_mail: bool = False
) -> datetime | None:
    """No later than the first moment at which `review` could find something, if nobody acts.

    A page or notice that is due already waits for `grace_until`. With `of_mail`, only the
    trouble that depends on the role's mail counts.
    """
    role, now = change.role, change.now
    if role.unread_import or role.hand_notices is not None:
        return grace_until or now
    times = [_news_at(role, incident, now) for incident in role.incidents]
    for row in conditions_of(role):
        if of_mail and not row.depends_on_mail(role):
            continue
        at = row.could_begin_at(role, now) if row.applies_to(role) else NEVER
        if at >= NEVER or row.is_covered(role, now):
            continue
        if (incident := role.incident(row.key)) and incident.is_open:
            due = trouble.next_page(role, incident)[1]
            if row is VACANT:
                due = min(due, next_midnight(now) if marked_today(change) else now)
            at = max(at, due)
        if at < NEVER:
            at = grace_until if grace_until and at <= now else at
            soonest = max(at, now)
            times.append(until if (until := row.suppressed_until(role, soonest)) > soonest else at)
    if active_hours(role):
        times.append(now + HOURS_STORED)
    return min(times, default=NEVER if role.defined else None)


def _news_at(role: Role, incident: Incident, now: datetime) -> datetime:
    """When there could next be something to do for an incident, other than a page."""
    if incident.untold_ack:
        return now
    if not incident.is_open:
        return now if incident.suppressed else trouble.recovery_due(role, incident)
    row = condition(incident.kind)
    if incident.suppressed != row.is_suppressed(role, now):
        return now
    return min(wanted(role, now).changes_at, row.could_end_at(role))
