"""Listing incidents and acknowledging them, with a key or with an alert's link."""

from collections.abc import Callable
from typing import NamedTuple

from msgspec.structs import asdict

from watchbill.fold import access, seen
from watchbill.fold.alerts import links
from watchbill.fold.alerts.conditions.row import Facts
from watchbill.fold.alerts.escalation import acknowledge, unacknowledge
from watchbill.fold.alerts.incident import Incident, IncidentStatus, PastIncident
from watchbill.fold.alerts.pages import linked_facts
from watchbill.fold.alerts.trouble import acknowledgeable, describe_incident, describe_past
from watchbill.fold.audit import Actor, Via
from watchbill.fold.errors import Changed, Forbidden, NotFound, Unreadable
from watchbill.fold.limits import NOTE_BYTES, bounded
from watchbill.fold.names import agent_name, identity
from watchbill.fold.roles.change import RoleChange
from watchbill.fold.roles.role import Role, Status
from watchbill.fold.roles.status import RoleStatus
from watchbill.operations.alerts import (
    AckManyReply,
    AckManyRequest,
    AckReply,
    AckRequest,
    AlertSeen,
    AlertsRequest,
    Refused,
    UnackRequest,
)
from watchbill.operations.base import Page
from watchbill.operations.batches import BATCH_ITEMS
from watchbill.operations.catalog import ACK, UNACK
from watchbill.repository.audit import audit_role
from watchbill.repository.bulk import page_of, write_each
from watchbill.repository.context import Context
from watchbill.repository.holdings import load_index_state
from watchbill.repository.incidents import AlertedRole, open_alerted
from watchbill.repository.layout import SEPARATOR, Partition, role_key
from watchbill.repository.past_incidents import ended_since, latest_of
from watchbill.repository.receipts import Receipt, receipt
from watchbill.repository.records import decode, from_cursor, retrying
from watchbill.repository.undelivered import Incidents, undelivered_in

# A cursor among the past incidents starts with this, which no role's name does.
_PAST = SEPARATOR
_OVER = "this link's incident is over, so there is nothing to acknowledge"


def alerts(ctx: Context, request: AlertsRequest) -> Page[IncidentStatus]:
    """The open ones come first, so one that ends meanwhile is listed twice and is not missed."""
    team, now = request.team, ctx.clock()
    since = None
    if request.since is not None:
        # A plain list does not wait for the reports to load.
        from watchbill.service.reports import window_start

        since = window_start(request.since, now)
    place = from_cursor(request.cursor) or ""
    found: list[IncidentStatus] = []
    if not (since and place.startswith(_PAST)):
        page = _open_page(ctx, team, place or None)
        found = [incident for row in page.rows for incident in row]
        if since is None or page.cursor:
            return Page(found, page.cursor)
        place = ""
    items, after = ended_since(ctx, team, since, place.removeprefix(_PAST))
    rows = (
        (_PAST + item.key.sort, describe_past(decode(item, PastIncident), now)) for item in items
    )
    past = page_of(rows, after and _PAST + after)
    return Page(found + past.rows, past.cursor)


def _open_page(ctx: Context, team: str, after: str | None) -> Page[Incidents]:
    """Only a role with a copy has incidents, once a sweep has indexed what 0.1.0 stored."""
    partition = Partition.INCIDENT if load_index_state(ctx, team).complete else Partition.ROLE
    items, after = ctx.store.page(partition.of(team), after=after, limit=BATCH_ITEMS)
    add_undelivered = undelivered_in(ctx, team)

    def of_role(name: str) -> tuple[str, Incidents]:
        alerted = _open(ctx, team, name)
        if not (alerted and alerted.change.role.exists):
            return name, ()
        return name, add_undelivered(_described(alerted.change))

    return page_of(ctx.each(of_role, [item.key.sort for item in items]), after)


def incidents_of(ctx: Context, status: RoleStatus) -> tuple[IncidentStatus, ...]:
    """A role that reads UNKNOWN has its incidents beside its record, which takes more reads."""
    alerted = _open(ctx, status.team, status.role) if status.status is Status.UNKNOWN else None
    return _described(alerted.change) if alerted else status.incidents or ()


def ack(ctx: Context, request: AckRequest) -> AckReply:
    def rule(change: RoleChange, covered: list[Incident]) -> None:
        if not any(request.incident in (None, each.id) for each in covered):
            role = change.role
            asks = "; a question needs an answer instead" if role.open_questions else ""
            raise NotFound(f"role {role.name} in team/{role.team} has no such open alert{asks}")
        _require_paged(ctx, change.role, request.agent)
        acknowledge(change, request.agent, request.for_seconds, request.note)

    return _act(ctx, request, receipt(ctx, ACK, request), "alerts ack", rule)


def unack(ctx: Context, request: UnackRequest) -> AckReply:
    def rule(change: RoleChange, covered: list[Incident]) -> None:
        before = change.role
        unacknowledge(change, request.agent)
        _require_paged(ctx, before, request.agent)

    return _act(ctx, request, receipt(ctx, UNACK, request), "alerts unack", rule)


def ack_many(ctx: Context, request: AckManyRequest) -> AckManyReply:
    """Each role has its own receipt, so a repeated request finishes what the first began."""
    shared = asdict(request)
    del shared["alerts"]

    def one(alert: AlertSeen) -> AckReply | Refused:
        try:
            return ack(ctx, AckRequest(role=alert.role, seen=alert.seen, **shared))
        except (Changed, Forbidden, NotFound, Unreadable) as error:
            return Refused(role=alert.role, code=error.code, detail=str(error))

    each_once = {identity(each.role): each for each in request.alerts}
    replies = write_each(ctx, one, list(each_once.values()))
    done = (each for each in replies if isinstance(each, AckReply))
    return AckManyReply(
        team=request.team,
        incidents=tuple(incident for each in done for incident in each.incidents),
        refused=tuple(each for each in replies if isinstance(each, Refused)),
    )


def _act(
    ctx: Context,
    request: UnackRequest,
    once: Receipt[AckReply],
    action: str,
    rule: Callable[[RoleChange, list[Incident]], None],
) -> AckReply:
    def attempt() -> AckReply:
        alerted = _open(ctx, request.team, request.role)
        if earlier := once.earlier():
            return earlier
        if alerted is None:
            raise NotFound(f"no role {request.role} in team/{request.team}")
        change = alerted.change
        covered = [each for each in acknowledgeable(change.role) if each.is_open]
        seen.alert(change.role, covered, change.now).require(request.seen)
        rule(change, covered)
        audit_role(ctx, alerted, action)
        incidents = _described(change, lambda each: each.id in {one.id for one in covered})
        reply = AckReply(team=change.role.team, role=change.role.name, incidents=incidents)
        alerted.writes += once.writes(reply)
        alerted.commit(ctx)
        return reply

    return retrying(ctx, attempt)


def _require_paged(ctx: Context, role: Role, agent: str) -> None:
    paged = (name for each in acknowledgeable(role) for name in each.recipients)
    # Whoever took the trouble on may extend that, even once only unpaged kinds are left.
    access.require_paged(ctx.key, agent, (*paged, *([role.ack.by] if role.ack else [])))


class Linked(NamedTuple):
    """All that a link's holder may see. Once the incident is over, it has no facts."""

    incident: IncidentStatus
    # Who its alert went to.
    to: str
    facts: Facts = Facts()
    runbook: str | None = None


def read_link(ctx: Context, token: str) -> Linked:
    """It writes nothing. A forged link reads as a very old one, and so learns nothing."""
    link = links.read_token(token)
    if found := _linked(ctx, link):
        change, incident = found[0].change, found[1]
        described = describe_incident(change.role, incident, change.now)
        if not incident.is_open:
            return Linked(described, link.to)
        facts = linked_facts(change.role, incident)
        return Linked(described, link.to, facts, change.role.config.runbook)
    for past in latest_of(ctx, link.team, link.role):
        if links.linked_incident([past.incident], link):
            return Linked(describe_past(past, ctx.clock()), link.to)
    raise NotFound(_OVER)


def ack_by_link(
    ctx: Context,
    token: str,
    name: str = "",
    note: str = "",
    mark: str | None = None,
    *,
    take_back: bool = False,
) -> IncidentStatus:
    """`mark` is the incident's `seen`, as the page showed it."""
    link = links.read_token(token)
    by = signer(link.to, name)
    bounded("note", note, NOTE_BYTES)

    def attempt() -> IncidentStatus:
        if not (found := _linked(ctx, link)) or not found[1].is_open:
            raise NotFound(_OVER)
        alerted, incident = found
        change = alerted.change
        seen.alert(change.role, [incident], change.now).require(mark)
        if take_back:
            unacknowledge(change, by)
        else:
            acknowledge(change, by, None, note, by_link=True)
        action = "alerts unack" if take_back else "alerts ack"
        audit_role(ctx, alerted, action, actor=Actor(via=Via.LINK, name=link.to))
        alerted.commit(ctx)
        return _described(change, lambda each: each.id == incident.id)[0]

    return retrying(ctx, attempt)


def signer(to: str, name: str) -> str:
    """Who acts through a link: the name that was typed, or else whom its alert went to."""
    return agent_name("name", name) if name.strip() and name != to else to


def _linked(ctx: Context, link: links.Link) -> tuple[AlertedRole, Incident] | None:
    alerted = _open(ctx, link.team, link.role)
    incident = alerted and links.linked_incident(alerted.change.role.incidents, link)
    return (alerted, incident) if alerted and incident else None


def _open(ctx: Context, team: str, role: str) -> AlertedRole | None:
    item = ctx.store.get(role_key(team, role))
    return open_alerted(ctx, item) if item else None


def _described(
    change: RoleChange, wanted: Callable[[Incident], bool] = lambda incident: True
) -> tuple[IncidentStatus, ...]:
    incidents = filter(wanted, change.role.incidents)
    return tuple(describe_incident(change.role, each, change.now) for each in incidents)
