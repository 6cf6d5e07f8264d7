"""When each kind of trouble begins and ends, and when an incident's next page is due.

Every kind goes through one model. Trouble opens an incident, which pages the role's chain a step
at a time, and starts again after `repeat_after`. An acknowledgement, a park or the end of active
hours stops the pages, and when it is over the chain starts from its first step. The incident ends
with a recovery to everyone who heard. If the trouble returns within an hour it is flapping, and
that incident stays open until the role has been well for an hour. If it comes back and stays
for 15 minutes, a chain that has run out starts again.
"""

from datetime import datetime, timedelta

from watchbill.fold.alerts.alert import AlertKind
from watchbill.fold.alerts.chain import steps_left
from watchbill.fold.alerts.incident import Incident, IncidentState, IncidentStatus
from watchbill.fold.roles.failures import recovers_at
from watchbill.fold.roles.role import Role
from watchbill.fold.roles.wanted import overdue_at, wanted
from watchbill.fold.times import NEVER, after

# The kinds of incident, in the order in which one sweep raises them.
KINDS = (
    AlertKind.UNKNOWN,
    AlertKind.VACANT,
    AlertKind.UNDERSTAFFED,
    AlertKind.FAILING,
    AlertKind.CONTESTED,
)
CONTEST = timedelta(minutes=15)
FLAPPING = timedelta(hours=1)
RELAPSE = timedelta(minutes=15)


def troubled_since(role: Role, kind: AlertKind, now: datetime) -> datetime | None:
    """When the role's present trouble of that kind became worth an alert. It must be settled."""
    # A role that is overdue with no holder at all has the vacancy's alert.
    if kind is AlertKind.UNDERSTAFFED and role.short_since and began(role, AlertKind.VACANT, now):
        return None
    return began(role, kind, now)


def began(role: Role, kind: AlertKind, now: datetime) -> datetime | None:
    """As `troubled_since`, even if worse trouble is paged in its place."""
    if role.unread_import or role.defined is None:
        return now if role.unread_import and kind is AlertKind.UNKNOWN else None
    match kind:
        case AlertKind.VACANT if not role.fresh_leases and now > overdue_at(role):
            return max(
                overdue_at(role), role.last_holder.until if role.last_holder else overdue_at(role)
            )
        case AlertKind.UNDERSTAFFED if role.short_since and now > overdue_at(
            role, role.short_since
        ):
            return overdue_at(role, role.short_since)
        # A new document can set a limit on failures that a holder has outlasted already.
        case AlertKind.FAILING if role.failing and role.failures and recovers_at(role) > now:
            return role.failures.last.until
        case AlertKind.CONTESTED if role.contested_since and now >= role.contested_since + CONTEST:
            return role.contested_since + CONTEST
    return None


def next_trouble(role: Role, kind: AlertKind, now: datetime) -> datetime:
    """No later than the first moment at which the role could have that trouble, if nobody acts."""
    match kind:
        case AlertKind.VACANT:
            return max(overdue_at(role), _first_lapse(role, now))
        case AlertKind.UNDERSTAFFED if role.config.min_holders > 1:
            vacant = troubled_since(role, AlertKind.VACANT, now)
            return (
                NEVER if vacant else overdue_at(role, role.short_since or _first_lapse(role, now))
            )
        case AlertKind.FAILING if role.failing:
            return now
        case AlertKind.FAILING if _lapses_could_fail(role):
            return _first_lapse(role, now)
        case AlertKind.CONTESTED if role.contested_since:
            return role.contested_since + CONTEST
    return NEVER


def _first_lapse(role: Role, now: datetime) -> datetime:
    return min(map(role.expiry, role.fresh_leases), default=now)


def _lapses_could_fail(role: Role) -> bool:
    """Whether the role would be failing if every hold on it vanished."""
    limit, holds = role.config.alert_after_failures, sum(each.supervised for each in role.granted)
    count = role.failures.count if role.failures else 0
    return limit != "never" and holds > 0 and count + holds >= limit


def mended(role: Role, kind: AlertKind) -> bool:
    """A longer SLA or a park stops a vacancy's pages, but only a holder ends it."""
    match kind:
        case AlertKind.VACANT:
            return not role.exists or bool(role.granted)
        case AlertKind.UNDERSTAFFED:
            return role.short_since is None
        case AlertKind.CONTESTED:
            return role.contested_since is None
        case AlertKind.FAILING:
            return not role.failing
        case _:
            return role.unread_import is None


def muted(role: Role, kind: AlertKind, at: datetime) -> bool:
    """The park of a role that cannot be read is not to be trusted."""
    return kind is not AlertKind.UNKNOWN and not wanted(role, at).now


def next_page(role: Role, incident: Incident) -> tuple[int, datetime]:
    """The step of the chain that is paged next, where 0 is the maintainer, and when."""
    config, paged_at = role.config, incident.paged_at or incident.since
    if incident.ack:
        return 0, incident.ack.until
    if incident.passed is None or incident.parked:
        return 0, paged_at
    if left := steps_left(role, incident.passed):
        return left[0], after(paged_at, config.escalate_after)
    repeat = NEVER if config.repeat_after == "never" else after(paged_at, config.repeat_after)
    return 0, min(repeat, incident.returned_at + RELAPSE if incident.returned_at else NEVER)


def recovery_due(role: Role, incident: Incident) -> datetime:
    if incident.ended_at is None:
        return NEVER
    return incident.ended_at + FLAPPING if incident.flapping and role.exists else incident.ended_at


def describe_incident(role: Role, incident: Incident, now: datetime) -> IncidentStatus:
    step, next_at = next_page(role, incident)
    next_at = max(next_at, now)
    ack = incident.ack if incident.ack and incident.ack.until > now else None
    state = IncidentState.ACKNOWLEDGED if ack else IncidentState.OPEN
    if muted(role, incident.kind, next_at):
        step, next_at = 0, wanted(role, next_at).starts_at
    if muted(role, incident.kind, now) and not ack:
        state = IncidentState.QUIET
    if incident.ended_at:
        state, next_at = IncidentState.RECOVERING, NEVER
    return IncidentStatus(
        id=incident.id,
        team=role.team,
        role=role.name,
        kind=incident.kind,
        state=state,
        since=incident.since,
        flapping=incident.flapping,
        paged=incident.recipients,
        paged_at=incident.paged_at,
        ack=ack,
        next=(role.config.maintainer, *role.config.escalate_to)[step] if next_at < NEVER else None,
        next_at=next_at if next_at < NEVER else None,
        at=now,
    )
