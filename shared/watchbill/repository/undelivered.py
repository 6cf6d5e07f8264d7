"""Pages that have not arrived, as a role's status and its history show them."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache

from msgspec.structs import replace

from watchbill.fold.alerts.incident import IncidentStatus, Undelivered
from watchbill.fold.alerts.outbox import Failed, Outbox, undelivered
from watchbill.fold.errors import Unreadable
from watchbill.fold.names import identity
from watchbill.fold.roles.events import EventKind
from watchbill.repository.context import Context
from watchbill.repository.layout import Partition, parts, under
from watchbill.repository.outboxes import FAN_OUT, sink_of
from watchbill.repository.records import if_readable, scan
from watchbill.repository.roles import OpenRole, change_role
from watchbill.store.protocol import Item

Incidents = tuple[IncidentStatus, ...]


def undelivered_in(
    ctx: Context, team: str, role: str | None = None
) -> Callable[[Incidents], Incidents]:
    """A function that adds to one role's incidents what its outboxes still hold of them.

    One listing, made at the first incident, serves the team's roles, or else the one that is named.
    """

    @cache
    def outboxes() -> dict[str, dict[str, Item]]:
        found: dict[str, dict[str, Item]] = {}
        for item in scan(ctx.store, Partition.OUTBOX.of(team), under(role) if role else ""):
            if (sink := sink_of(item.key)) != FAN_OUT:
                found.setdefault(parts(item.key)[0], {})[sink] = item
        return found

    def completed(incidents: Incidents) -> Incidents:
        if not (incidents and (items := outboxes().get(identity(incidents[0].role)))):
            return incidents
        return tuple(replace(each, undelivered=_missing(items, each.id)) for each in incidents)

    return completed


def _missing(items: dict[str, Item], incident: str) -> tuple[Undelivered, ...]:
    found = (
        undelivered(outbox, incident)
        if (outbox := if_readable(item, Outbox))
        else Undelivered(sink=sink, given_up=False, error="its outbox cannot be read")
        for sink, item in items.items()
    )
    return tuple(filter(None, found))


def record_given_up(ctx: Context, outbox: Outbox, lost: Sequence[Failed]) -> None:
    """Add the pages among these to the role's history, which outlasts `sinks dismiss`."""
    pages = [each for each in lost if each.alert.is_page]

    def record(opened: OpenRole) -> None:
        for each in pages if opened.item else ():
            kind, told = each.alert.kind, each.alert.recipients
            why = Undelivered(sink=outbox.sink, given_up=True, error=each.error)
            detail = f"{kind}: the page for {', '.join(told)} {why}"
            opened.change.record(EventKind.UNDELIVERED, detail=detail, about=kind)

    # A role that cannot be read has no history to add to.
    with suppress(Unreadable):
        if pages:
            change_role(ctx, outbox.team, outbox.role, record)
