"""When an incident is resolved, relapses, pages and recovers. `incident.py` has its states."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from msgspec.structs import replace

from watchbill.fold.alerts.chain import steps_left
from watchbill.fold.alerts.conditions import condition
from watchbill.fold.alerts.incident import (
    Acknowledged,
    Due,
    Incident,
    IncidentState,
    IncidentStatus,
    Recovering,
    Relapse,
    Resolve,
)
from watchbill.fold.roles.role import Role
from watchbill.fold.times import NEVER, after

# Trouble that returns this soon is flapping, and must then stay away this long to recover.
FLAPPING = timedelta(hours=1)
# A relapse that lasts this long starts a chain again that has run out.
RELAPSE = timedelta(minutes=15)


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


def next_page(role: Role, incident: Incident) -> tuple[int, datetime]:
    """The step of the chain that is paged next, where 0 is the maintainer, and when."""
    config, paged_at = role.config, incident.paged_at or incident.since
    state = incident.open_state
    if isinstance(state, Acknowledged):
        return 0, state.ack.until
    if isinstance(state, Due) or incident.suppressed:
        return 0, paged_at
    if left := steps_left(role, state.passed):
        return left[0], after(paged_at, config.escalate_after)
    repeat = NEVER if config.repeat_after == "never" else after(paged_at, config.repeat_after)
    return 0, min(repeat, state.returned_at + RELAPSE if state.returned_at else NEVER)


def recovery_due(role: Role, incident: Incident) -> datetime:
    if not isinstance(state := incident.state, Recovering):
        return NEVER
    return state.at + FLAPPING if incident.flapping and role.exists else state.at


def describe_incident(role: Role, incident: Incident, now: datetime) -> IncidentStatus:
    step, next_at = next_page(role, incident)
    next_at = max(next_at, now)
    ack = incident.ack if incident.ack and incident.ack.until > now else None
    state = IncidentState.ACKNOWLEDGED if ack else IncidentState.OPEN
    row = condition(incident.kind)
    if row.is_suppressed(role, next_at):
        step, next_at = 0, row.suppressed_until(role, next_at)
    if row.is_suppressed(role, now) and not ack:
        state = IncidentState.QUIET
    if not incident.is_open:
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
