"""What a page says, and how an alert is put in inboxes."""

from msgspec.structs import replace

from watchbill.fold.alerts import trouble
from watchbill.fold.alerts.alert import Alert, AlertKind, alert_id
from watchbill.fold.alerts.chain import AGENTS_NAMED
from watchbill.fold.alerts.incident import Incident
from watchbill.fold.alerts.links import ack_token
from watchbill.fold.inbox import SENDER, Message, message_name
from watchbill.fold.roles.change import RoleChange
from watchbill.fold.roles.ending import failure_words
from watchbill.fold.times import (
    spell_duration,
)

SUMMARY_CHARACTERS = 300


def page(
    change: RoleChange, incident: Incident, told: tuple[str, ...], fallback: str, step: int = 0
) -> Alert:
    role, kind = change.role, incident.kind
    coming = trouble.describe_incident(role, incident, change.now)
    troubled_at = trouble.troubled_since(role, kind, change.now) or change.now
    # Trouble that has since lasted an hour is no longer coming and going.
    recent = incident.pages == 1 or change.now < troubled_at + trouble.FLAPPING
    alert = Alert(
        id=alert_id(role.team, role.name, incident.id, incident.pages),
        kind=kind,
        team=role.team,
        role=role.name,
        at=change.now,
        recipients=told,
        since=role.unattended_since if kind is AlertKind.VACANT else incident.since,
        incident=incident.id,
        step=step,
        acks_expired=incident.acks_expired,
        flapping=incident.flapping and recent,
        runbook=role.config.runbook,
        severity=role.config.severity,
        next=coming.next or fallback if coming.next_at else None,
        next_at=coming.next_at,
        ack_token=ack_token(role, incident, told[0]),
    )
    if role.unread_import:
        return replace(alert, detail=role.unread_import.cause[:SUMMARY_CHARACTERS])
    if kind is AlertKind.UNDERSTAFFED:
        detail = (
            f"it has {len(role.granted)} of the {role.config.min_holders} holders that it needs"
        )
        return replace(
            alert, detail=detail, agents=tuple(each.agent for each in role.granted[:AGENTS_NAMED])
        )
    if kind is AlertKind.CONTESTED:
        holder_first = sorted(role.fresh_leases, key=lambda lease: lease.token is None)
        return replace(alert, agents=tuple(each.agent for each in holder_first[:AGENTS_NAMED]))
    last, detail = role.last_holder, f"its SLA is {spell_duration(role.sla_seconds)}"
    if kind is AlertKind.FAILING and role.failures:
        last, detail = role.failures.last, failure_words(role.failures.count, role.failures.last)
    if last is None:
        return replace(alert, detail=detail)
    return replace(
        alert,
        detail=detail,
        agents=(last.agent,),
        cause=last.cause,
        exit_code=last.exit_code,
        summary=last.summary[:SUMMARY_CHARACTERS],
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
