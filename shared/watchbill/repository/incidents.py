"""A role as the alerting rules see it, even when its record cannot be read.

A role's incidents are in its record, with a copy beside it. The copy outlives damage to the record,
and stands in for it meanwhile, so the same rules run and no incident loses its recovery. The copies
also say which roles have incidents, so that a list of those need not read the team.
"""

from contextlib import suppress
from datetime import datetime
from operator import attrgetter

from msgspec.structs import replace

from watchbill.fold.alerts.incident import Acknowledge, Acknowledgement
from watchbill.fold.alerts.next_check import next_check
from watchbill.fold.errors import BadInput, Unreadable
from watchbill.fold.roles.change import RoleChange
from watchbill.fold.roles.events import Revision
from watchbill.fold.roles.lifecycle import set_back
from watchbill.fold.roles.role import Role, unused
from watchbill.fold.roles.status import unreadable
from watchbill.fold.times import NEVER, epoch_ms
from watchbill.repository import layout
from watchbill.repository.context import Context
from watchbill.repository.layout import Partition
from watchbill.repository.outages import known_outages
from watchbill.repository.records import (
    decode,
    encode,
    if_readable,
    newest,
    unless_damaged,
    version_of,
)
from watchbill.repository.roles import OpenRole, incidents_copy
from watchbill.store.protocol import Delete, Due, Item, Put, Reschedule, Write


class AlertedRole(OpenRole):
    """`change.role.unread_import` is set if this is a stand-in, and says why."""

    copy: Item | None = None

    def commit(self, ctx: Context, *, swept: bool = False) -> None:
        self.writes += self._copying()
        if self.item and self.change.role.unread_import:
            # It goes to the back of those that are due, so that every sweep reports it.
            due = Due(layout.ROLE_QUEUE, epoch_ms(self.change.now))
            again = Reschedule(self.item.key, self.item.version, due)
            ctx.store.commit([again, *self.mail(), *self.writes])
        else:
            super().commit(ctx, swept=swept)

    def _copying(self) -> list[Write]:
        change = self.change
        role, key = change.role, layout.incident_key(change.role.team, change.role.name)
        if not role.incidents:
            # An upgrade may have made the first copy since this looked for one.
            had = self.copy or change.settled.incidents
            return [Delete(key, version_of(self.copy))] if had else []
        stored, copied = _decoded(self.copy), attrgetter("defined", "incidents", "ack")
        if stored and copied(stored) == copied(role):
            return []
        return [Put(key, encode(incidents_copy(role, change.now)), version_of(self.copy))]


def open_alerted(ctx: Context, item: Item, fault: str | None = None) -> AlertedRole:
    """`fault` says that the record breaks the rules, though it decodes."""
    now, role = ctx.clock(), None
    try:
        if fault:
            raise Unreadable(fault)
        role = decode(item, Role)
        change = RoleChange(role, now, known_outages(ctx))
        if change.role.unread_import:
            raise Unreadable(change.role.unread_import.cause)
    except Unreadable as error:
        return _stand_in(ctx, item, role, str(error), now)
    indexed = item.due is not None and item.due.at <= epoch_ms(now)
    # A sweep of one team meets every role, and most have no need of the second read.
    wanted = indexed or change.role.incidents or (next_check(change) or NEVER) <= change.now
    copy = ctx.store.get(layout.incident_key(role.team, role.name)) if wanted else None
    if stored := _decoded(copy):
        _take_back(change, set_back(stored, change.now))
    return AlertedRole(item, change, copy=copy)


def _take_back(change: RoleChange, copy: Role) -> None:
    """Add what happened to the role's incidents while its record could not be read."""
    for incident in copy.incidents:
        own, taken = change.role.incident(incident.kind), incident.acknowledged
        if own is None:
            change.put_incident(incident)
        elif own.id == incident.id and taken and not own.acknowledged:
            own = own.after(Acknowledge(taken.at, taken.untold))
            change.put_incident(replace(own, acks=incident.acks))
        elif not _cut_short(change.role.ack, copy.ack):
            continue
        if taken and copy.ack:
            change.update(ack=copy.ack)


def _cut_short(own: Acknowledgement | None, copied: Acknowledgement | None) -> bool:
    return bool(own and copied and own.at == copied.at and copied.until < own.until)


def _stand_in(
    ctx: Context, item: Item, role: Role | None, cause: str, now: datetime
) -> AlertedRole:
    team = layout.team_of(item.key)
    copy = ctx.store.get(layout.incident_key(team, item.key.sort))
    stored = _decoded(copy)
    known = role or stored or _as_last_defined(ctx, unused(team, item.key.sort, now))
    stand_in = replace(unreadable(known.team, known.name, cause, now), defined=known.defined)
    if stored:
        stored = set_back(stored, now)
        stand_in = replace(stand_in, incidents=stored.incidents, ack=stored.ack)
    return AlertedRole(item, RoleChange(stand_in, now), copy=copy)


def _as_last_defined(ctx: Context, role: Role) -> Role:
    """Its last document says whom to page. If that cannot be read either, the fallback hears."""
    from watchbill.documents.role_document import read_config

    for item in newest(ctx.store, Partition.DOCUMENT.of(role.team), layout.under(role.name))[:1]:
        if revision := if_readable(item, Revision):
            with suppress(BadInput):
                config = read_config(revision.text, role.name, revision.format)
                return replace(role, defined=config)
    return role


def _decoded(copy: Item | None) -> Role | None:
    return unless_damaged(copy, Role) if copy else None
