"""When an incident is resolved, relapses, pages and recovers. `incident.py` has its states."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from msgspec.structs import replace

from watchbill.fold.alerts.chain import includes, steps_left
from watchbill.fold.alerts.conditions import CONDITIONS, condition
from watchbill.fold.alerts.incident import (
    Acknowledged,
    Acknowledgement,
    Due,
    Incident,
    IncidentState,
    IncidentStatus,
    Paging,
    PastIncident,
    Recovering,
    Relapse,
    Resolve,
)
from watchbill.fold.roles.role import Role
from watchbill.fold.seen import incident_mark
from watchbill.fold.times import DAY, NEVER, after, age

# Trouble that returns this soon is flapping, and must then stay away this long to recover.
FLAPPING = timedelta(hours=1)
# A relapse that lasts this long starts a chain again that has run out.
RELAPSE = timedelta(minutes=15)
# An incident is part of its role's record, so its log has this many pages, of this many names.
PAGES_LOGGED, NAMES_LOGGED = 10, 3


def relapsed(role: Role, at: datetime) -> Iterator[Incident]:
    """Reopen each flapping incident whose trouble came back before its recovery was due."""
    for incident in role.incidents:
        row, state = condition(incident.kind), incident.state
        if incident.flapping and isinstance(state, Recovering) and row.applies_to(role):
            since = row.condition_since(role, at)
            if since and since < recovery_due(role, incident):
                yield incident.after(Relapse(max(since, state.at)))


def resolved_or_suppressed(role: Role, at: datetime) -> Iterator[Incident]:
    """Resolve each open incident whose trouble is over, and suppress any that must not page."""
    for incident in role.incidents:
        row = condition(incident.kind)
        if not incident.is_open:
            continue
        if row.is_resolved(role, at):
            holder = next((lease.agent for lease in role.granted), None)
            # Receivers order alerts by their times, so an end never predates its alert.
            yield incident.after(Resolve(max(at, incident.paged_at or at), holder))
        elif row.is_suppressed(role, at) and not incident.suppressed:
            yield replace(incident, suppressed=True)


def acknowledgeable(role: Role) -> list[Incident]:
    return [each for each in role.incidents if condition(each.kind).acknowledgeable]


def is_well(role: Role, at: datetime) -> bool:
    """Whether nothing is left for an acknowledgement to cover. Trouble may lack an incident yet."""
    return not any(each.is_open for each in acknowledgeable(role)) and not any(
        row.acknowledgeable and row.troubled_since(role, at) for row in CONDITIONS.values()
    )


def covering_ack(role: Role, kind: str, now: datetime) -> Acknowledgement | None:
    ack = role.ack
    return ack if ack and ack.until > now and condition(kind).acknowledgeable else None


def next_page(role: Role, incident: Incident) -> tuple[int, datetime]:
    """The step of the chain that is paged next, where 0 is the maintainer, and when."""
    config, paged_at = role.config, incident.paged_at or incident.since
    state = incident.open_state
    if isinstance(state, Acknowledged) and role.ack:
        return 0, role.ack.until
    if isinstance(state, Due) or incident.suppressed:
        return 0, paged_at
    # After an acknowledgement that ended early, it is as if the chain had run out.
    if isinstance(state, Paging) and (left := steps_left(role, state.passed)):
        return left[0], after(paged_at, config.escalate_after)
    if isinstance(state, Paging) and incident.replacing:
        # The replacement has had its time, and no later step reaches anyone.
        return 0, after(paged_at, config.escalate_after)
    repeat = NEVER if config.repeat_after == "never" else after(paged_at, config.repeat_after)
    if role.runs and repeat >= after(paged_at, DAY):
        # One bad run has one round of pages, unless the role asks for reminders within a day.
        repeat = max(repeat, condition(incident.kind).worsens_at(role, paged_at))
    return 0, min(repeat, state.returned_at + RELAPSE if state.returned_at else NEVER)


def recovery_due(role: Role, incident: Incident) -> datetime:
    if not isinstance(state := incident.state, Recovering):
        return NEVER
    return state.at + FLAPPING if incident.flapping and role.exists else state.at


def as_past(role: Role, incident: Incident, state: Recovering) -> PastIncident:
    row, holder = condition(incident.kind), (state.by or "") if role.exists else ""
    outcome = row.recovery_headline(
        age(incident.since, state.at), holder, row.recovery_detail(role)
    )
    return PastIncident(
        team=role.team, role=role.name, incident=incident, ended_at=state.at, outcome=outcome
    )


def describe_past(past: PastIncident, now: datetime) -> IncidentStatus:
    return replace(
        _recorded(past.team, past.role, past.incident, now),
        seconds_to_recover=_seconds(past.incident.since, past.ended_at),
        ended_at=past.ended_at,
        outcome=past.outcome,
    )


def describe_incident(role: Role, incident: Incident, now: datetime) -> IncidentStatus:
    ack = covering_ack(role, incident.kind, now)
    if isinstance(incident.state, Recovering):
        over = describe_past(as_past(role, incident, incident.state), now)
        return replace(over, state=IncidentState.RECOVERING, ack=ack)
    step, next_at = next_page(role, incident)
    next_at = max(next_at, now)
    row = condition(incident.kind)
    # A longer SLA or worse trouble stops the pages of an incident that is still open.
    troubled = row.troubled_since(role, now)
    if not troubled:
        could_page = row.applies_to(role) and not row.is_covered(role, now)
        next_at = max(next_at, row.could_begin_at(role, now)) if could_page else NEVER
    if next_at < NEVER and row.is_suppressed(role, next_at):
        step, next_at = 0, row.suppressed_until(role, next_at)
    state = IncidentState.OPEN
    if ack:
        state = IncidentState.ACKNOWLEDGED
    elif row.is_suppressed(role, now) or not (troubled or role.unread_import):
        state = IncidentState.QUIET
    return replace(
        _recorded(role.team, role.name, incident, now),
        state=state,
        ack=ack,
        next=(role.config.maintainer, *role.config.escalate_to)[step] if next_at < NEVER else None,
        next_at=next_at if next_at < NEVER else None,
        seen=incident_mark(incident, ack),
    )


def _recorded(team: str, role: str, incident: Incident, now: datetime) -> IncidentStatus:
    """What the incident says by itself, as if nothing more were to come."""
    row, acks, log = condition(incident.kind), incident.acks, incident.page_log
    # An earlier release kept no log, so the first of such an incident's pages is not known.
    waited = acks and log and len(log) >= min(incident.pages, PAGES_LOGGED)
    return IncidentStatus(
        id=incident.id,
        team=team,
        role=role,
        kind=row.kind,
        question=row.subject or None,
        state=IncidentState.RECOVERED,
        since=incident.since,
        flapping=incident.flapping,
        paged=tuple(each for each in incident.recipients if not includes(incident.unreached, each)),
        unreached=incident.unreached,
        paged_at=incident.paged_at,
        ack=None,
        next=None,
        next_at=None,
        pages=incident.pages,
        page_log=log,
        first_ack=acks[0] if acks else None,
        last_ack=acks[-1] if acks else None,
        seconds_to_acknowledge=_seconds(log[0].at, acks[0].at) if waited else None,
        at=now,
    )


def _seconds(start: datetime, end: datetime) -> float:
    return max((end - start).total_seconds(), 0.0)
