"""Listing incidents and acknowledging them, with a key or with an alert's link."""

from collections.abc import Callable

from watchbill.fold import access
from watchbill.fold.alerts import links
from watchbill.fold.alerts.escalation import acknowledge
from watchbill.fold.alerts.incident import Incident, IncidentStatus
from watchbill.fold.alerts.trouble import acknowledgeable, describe_incident
from watchbill.fold.audit import Actor, Via
from watchbill.fold.errors import NotFound
from watchbill.fold.limits import NOTE_BYTES, bounded
from watchbill.fold.names import agent_name
from watchbill.fold.roles.change import RoleChange
from watchbill.fold.roles.role import Role, Status
from watchbill.fold.roles.status import RoleStatus
from watchbill.operations.alerts import AckReply, AckRequest
from watchbill.operations.base import Page, TeamPageRequest
from watchbill.operations.catalog import ACK
from watchbill.repository.audit import audit_role
from watchbill.repository.context import Context
from watchbill.repository.incidents import AlertedRole, open_alerted
from watchbill.repository.layout import role_key
from watchbill.repository.receipts import receipt
from watchbill.repository.records import retrying
from watchbill.repository.undelivered import undelivered_in
from watchbill.service.status import role_page


def alerts(ctx: Context, request: TeamPageRequest) -> Page[IncidentStatus]:
    add_undelivered = undelivered_in(ctx, request.team)

    def of_role(status: RoleStatus, change: RoleChange | None) -> tuple[IncidentStatus, ...]:
        return add_undelivered(incidents_of(ctx, status))

    def may_have_some(role: Role) -> bool:
        return bool(role.incidents or role.unread_import)

    page = role_page(ctx, request.team, request.cursor, ctx.clock(), of_role, may_have_some)
    return Page([incident for row in page.rows for incident in row], page.cursor)


def incidents_of(ctx: Context, status: RoleStatus) -> tuple[IncidentStatus, ...]:
    """A role that reads UNKNOWN has its incidents beside its record, which takes more reads."""
    alerted = _open(ctx, status.team, status.role) if status.status is Status.UNKNOWN else None
    return _described(alerted.opened.change) if alerted else status.incidents or ()


def ack(ctx: Context, request: AckRequest) -> AckReply:
    once = receipt(ctx, ACK, request)

    def attempt() -> AckReply:
        alerted = _open(ctx, request.team, request.role)
        if earlier := once.earlier():
            return earlier
        if alerted is None:
            raise NotFound(f"no role {request.role} in team/{request.team}")
        change = alerted.opened.change
        covered = [each for each in acknowledgeable(change.role) if each.is_open]
        if not any(request.incident in (None, each.id) for each in covered):
            role = change.role
            raise NotFound(f"role {role.name} in team/{role.team} has no such open alert")
        paged = (name for each in acknowledgeable(change.role) for name in each.recipients)
        # Whoever took the trouble on may extend that, even once only unpaged kinds are left.
        taken_by = (change.role.ack.by,) if change.role.ack else ()
        access.require_paged(ctx.key, request.agent, (*paged, *taken_by))
        acknowledge(change, request.agent, request.for_seconds, request.note)
        audit_role(ctx, alerted.opened, "alerts ack")
        incidents = _described(change, lambda each: each.id in {one.id for one in covered})
        reply = AckReply(team=change.role.team, role=change.role.name, incidents=incidents)
        alerted.opened.writes += once.writes(reply)
        alerted.commit(ctx)
        return reply

    return retrying(ctx, attempt)


def read_link(ctx: Context, token: str) -> tuple[IncidentStatus, str]:
    """The incident that a link is for, and who its alert went to. It writes nothing."""
    link, alerted, incident = _linked(ctx, token)
    change = alerted.opened.change
    return describe_incident(change.role, incident, change.now), link.to


def ack_by_link(ctx: Context, token: str, name: str = "", note: str = "") -> IncidentStatus:
    bounded("note", note, NOTE_BYTES)

    def attempt() -> IncidentStatus:
        link, alerted, incident = _linked(ctx, token)
        change, by = alerted.opened.change, agent_name("name", name) if name.strip() else link.to
        acknowledge(change, by, None, note, by_link=True)
        audit_role(ctx, alerted.opened, "alerts ack", actor=Actor(via=Via.LINK, name=link.to))
        alerted.commit(ctx)
        return _described(change, lambda each: each.id == incident.id)[0]

    return retrying(ctx, attempt)


def _linked(ctx: Context, token: str) -> tuple[links.Link, AlertedRole, Incident]:
    link = links.read_token(token)
    alerted = _open(ctx, link.team, link.role)
    incident = links.linked_incident(alerted.opened.change.role if alerted else None, link)
    assert alerted
    return link, alerted, incident


def _open(ctx: Context, team: str, role: str) -> AlertedRole | None:
    item = ctx.store.get(role_key(team, role))
    return open_alerted(ctx, item) if item else None


def _described(
    change: RoleChange, wanted: Callable[[Incident], bool] = lambda incident: True
) -> tuple[IncidentStatus, ...]:
    incidents = filter(wanted, change.role.incidents)
    return tuple(describe_incident(change.role, each, change.now) for each in incidents)
