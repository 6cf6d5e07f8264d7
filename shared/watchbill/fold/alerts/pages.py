"""What a page says, and how an alert is put in inboxes."""

from datetime import datetime

from msgspec.structs import replace

from watchbill.fold.alerts import trouble
from watchbill.fold.alerts.alert import ACKNOWLEDGED, Alert, alert_id
from watchbill.fold.alerts.chain import first_told, includes
from watchbill.fold.alerts.conditions import condition
from watchbill.fold.alerts.conditions.row import Facts
from watchbill.fold.alerts.incident import Acknowledgement, Incident
from watchbill.fold.alerts.links import link_token
from watchbill.fold.inbox import SENDER, Message, message_name
from watchbill.fold.roles.change import RoleChange
from watchbill.fold.roles.role import Role
from watchbill.fold.times import iso

SUMMARY_CHARACTERS = 300


def page(
    change: RoleChange, incident: Incident, told: tuple[str, ...], fallback: str, step: int = 0
) -> Alert:
    role, row = change.role, condition(incident.kind)
    facts = row.facts(role)
    coming = trouble.describe_incident(role, incident, change.now)
    troubled_at = row.troubled_since(role, change.now) or change.now
    # Trouble that has since lasted an hour is no longer coming and going.
    recent = incident.pages == 1 or change.now < troubled_at + trouble.FLAPPING
    return Alert(
        id=alert_id(role.team, role.name, incident.id, incident.pages),
        kind=row.kind,
        team=role.team,
        role=role.name,
        at=change.now,
        recipients=told,
        since=facts.since or incident.since,
        incident=incident.id,
        step=step,
        acks_expired=incident.acks_expired,
        flapping=incident.flapping and recent,
        unreached=tuple(each for each in told if includes(incident.unreached, each)),
        replacing=incident.replacing,
        runbook=role.config.runbook,
        severity=role.config.severity,
        next=coming.next or fallback if coming.next_at else None,
        next_at=coming.next_at,
        ack_token=link_token(role, incident, told),
        question=facts.question,
        agents=facts.agents,
        detail=facts.detail[:SUMMARY_CHARACTERS],
        cause=facts.ending.cause if facts.ending else None,
        exit_code=facts.ending.exit_code if facts.ending else None,
        summary=facts.ending.summary[:SUMMARY_CHARACTERS] if facts.ending else "",
        output=facts.ending.output if facts.ending else "",
    )


def linked_facts(role: Role, incident: Incident) -> Facts:
    """What a page would say now, with the last tenure and what it printed if it failed."""
    row = condition(incident.kind)
    facts = row.facts(role) if row.applies_to(role) else Facts()
    last = facts.ending or (None if role.granted else role.last_holder)
    failed = role.failures.last if role.failures else None
    printed = last and failed and failed.token == last.token
    return facts._replace(ending=failed if printed else last)


def acknowledgement(role: Role, incident: Incident, ack: Acknowledgement, fallback: str) -> Alert:
    alert = news(
        role, incident, ACKNOWLEDGED, ack.at, fallback, iso(ack.at), ack.by, iso(ack.until)
    )
    alert = replace(alert, agents=(ack.by,), detail=ack.note)
    if role.ack is None:
        return alert
    return replace(alert, next=role.config.maintainer or fallback, next_at=ack.until)


def news(
    role: Role, incident: Incident, kind: str, at: datetime, fallback: str, *occasion: object
) -> Alert:
    """An acknowledgement or a recovery, for everyone who heard of the incident."""
    return Alert(
        id=alert_id(role.team, role.name, incident.id, kind, *occasion),
        kind=kind,
        about=condition(incident.kind).kind,
        team=role.team,
        role=role.name,
        at=at,
        # Format 1 did not record who heard of a contest.
        recipients=incident.recipients or first_told(role, fallback),
        since=incident.since,
        incident=incident.id,
        acks_expired=incident.acks_expired,
        restored=incident.restored,
        replacing=incident.replacing,
        # The link is made out to the first who heard.
        ack_token=link_token(role, incident, incident.recipients[::-1]),
    )


def write_to(
    change: RoleChange, members: tuple[str, ...], alert: Alert, daily: bool = False
) -> None:
    topic, now = f"role-{alert.kind}-{alert.role}", change.now
    # Two messages of one second and topic must not share a name.
    name = message_name(now, SENDER, topic, "" if daily else alert.id[-6:])
    change.messages += [
        Message(
            member=member,
            name=name,
            sender=SENDER,
            topic=topic,
            at=now,
            body=alert.notice(),
            role=alert.role,
            incident=alert.incident if alert.is_page else None,
        )
        for member in members
    ]
