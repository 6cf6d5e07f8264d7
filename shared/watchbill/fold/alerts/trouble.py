"""How an incident follows its role, and when its next page is due.

Every kind goes through one model. Trouble opens an incident, which pages the role's chain a step
at a time, and starts again after `repeat_after`. An acknowledgement, a park or the end of active
hours stops the pages, and when it is over the chain starts from its first step. The incident ends
with a recovery to everyone who heard. If the trouble returns within an hour it is flapping, and
that incident stays open until the role has been well for an hour. If it comes back and stays
for 15 minutes, a chain that has run out starts again.
"""

from collections.abc import Iterator
from datetime import datetime, timedelta

from msgspec.structs import replace

from watchbill.fold.alerts.chain import steps_left
from watchbill.fold.alerts.conditions import condition
from watchbill.fold.alerts.incident import Incident, IncidentState, IncidentStatus
from watchbill.fold.roles.role import Role
from watchbill.fold.times import NEVER, after

FLAPPING = timedelta(hours=1)
RELAPSE = timedelta(minutes=15)


def relapsed(role: Role, at: datetime) -> Iterator[Incident]:
    """Each flapping incident whose trouble came back before its recovery was due, open again."""
    for incident in role.incidents:
        row = condition(incident.kind)
        if incident.flapping and incident.ended_at and row.applies_to(role):
            since = row.condition_since(role, at)
            if since and since < recovery_due(role, incident):
                since = max(since, incident.ended_at)
                yield replace(incident, ended_at=None, ended_by=None, returned_at=since)


def resolved_or_suppressed(role: Role, at: datetime) -> Iterator[Incident]:
    """Each open incident that has just ended, or whose alerts must now be held back, so changed."""
    for incident in role.incidents:
        row = condition(incident.kind)
        if incident.ended_at:
            continue
        if row.is_resolved(role, at):
            holder = next((lease.agent for lease in role.granted), None)
            # Receivers order alerts by their times, so an end never predates its alert.
            ended_at = max(at, incident.paged_at or at)
            yield replace(incident, ended_at=ended_at, ended_by=holder)
        elif row.is_suppressed(role, at) and not incident.parked:
            yield replace(incident, parked=True)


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
    row = condition(incident.kind)
    if row.is_suppressed(role, next_at):
        step, next_at = 0, row.suppressed_until(role, next_at)
    if row.is_suppressed(role, now) and not ack:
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
