"""Bringing a backup up to now, with what the store that it replaces still knows."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from datetime import datetime

from watchbill.fold.access import AccessKey
from watchbill.fold.alerts.outbox import Outbox, enqueue
from watchbill.fold.alerts.restoring import (
    LOST_INCIDENTS,
    assume_incidents,
    lost_ids,
    page_again,
    recall_incidents,
    resolves,
)
from watchbill.fold.alerts.sinks import Sink, SinkKind
from watchbill.fold.audit import AuditEntry
from watchbill.fold.errors import Unreachable, Unreadable
from watchbill.fold.outages import Outage
from watchbill.fold.roles import moving
from watchbill.fold.roles.change import RoleChange
from watchbill.fold.roles.events import Events
from watchbill.fold.roles.lifecycle import wait_for_unknown_work
from watchbill.fold.roles.restoring import restored
from watchbill.fold.roles.role import Role, unused
from watchbill.fold.times import after
from watchbill.repository.context import Context
from watchbill.repository.layout import (
    RESTORED,
    Partition,
    incident_key,
    outbox_key,
    row_of,
    sink_key,
    team_of,
    under,
)
from watchbill.repository.outages import note_unknown_work, record_outage
from watchbill.repository.outboxes import FAN_OUT, outbox_or_new, outbox_write
from watchbill.repository.records import Stored, encode, if_readable, scan
from watchbill.repository.roles import OpenRole
from watchbill.repository.teams import has_records
from watchbill.sinks.secret import stored_address
from watchbill.store.protocol import Corrupt, Delete, Item, Key, Put, Store
from watchbill.store.vault import FileVault


def reconcile_roles(
    ctx: Context, old: Store | None, taken_at: datetime, longest_ttl: float
) -> datetime | None:
    """Bring the backup in `ctx.store` up to now. Returns the end of any wait for unknown holds."""
    copy = ctx.store
    saved = readable_records(copy, Partition.ROLE, Role)
    current = readable_records(old, Partition.ROLE, Role)
    is_known = old and _knows_every_hold(old, copy, len(current))
    until = None if is_known else after(ctx.clock(), longest_ttl)
    copies = readable_records(old, Partition.INCIDENT, Role)
    kept: set[str] = set()
    for key in saved.keys() | current.keys():
        item, live = copy.get(key), current.get(key)
        if item is None and live:
            # A role that was made since keeps its token counter, and waits for its holds.
            saved[key] = unused(live.team, live.name, taken_at)
        if key in saved:
            change = restored(saved[key], taken_at, live, ctx.clock())
            copied = copies.get(incident_key(team_of(key), key.sort))
            recall_incidents(change, live, copied)
            if not (is_known and (live or copied)):
                # Only the store that sent the pages knows them, and only if it still has the role.
                assume_incidents(change, saved[key], ctx.fallback)
            if until:
                page_again(change)
                _wait_for_holds(ctx, change, until)
            kept.update(each.id for each in change.role.incidents)
            first = not (item or has_records(ctx, change.role.team, [Partition.ROLE]))
            OpenRole(item, change, first_of_team=first).commit(ctx)
    _keep_alerts(copy, old, set(current))
    record_outage(ctx, Outage(taken_at, ctx.clock()))
    if until:
        # A role that is given seats later on waits too.
        copy.commit([Put(RESTORED, encode(until), None)])
        _resolve_lost_incidents(ctx, saved.values(), kept)
    return until


def _wait_for_holds(ctx: Context, change: RoleChange, until: datetime) -> None:
    role = change.role
    usual = after(change.now, _longest_lease(ctx.store, role))
    wait_for_unknown_work(change, max(until, usual))
    if usual > until and not role.is_contended:
        note_unknown_work(ctx, role.team, usual, role.name)


def _resolve_lost_incidents(ctx: Context, saved: Collection[Role], kept: set[str]) -> None:
    """Tell PagerDuty of the end of each incident that it may have open, and that no role has."""
    copy, now = ctx.store, ctx.clock()
    lost = lost_ids(saved, kept)
    sinks = readable_records(copy, Partition.SINK, Sink).values()
    for sink in (each for each in sinks if lost and each.kind is SinkKind.PAGERDUTY):
        # An outbox must be some team's, and a resolve names none.
        team = sink.team or min((role.team for role in saved), default=sink.name)
        stored = copy.get(outbox_key(team, LOST_INCIDENTS, sink.name))
        outbox = outbox_or_new(stored, team, LOST_INCIDENTS, sink.name)
        copy.commit([outbox_write(enqueue(outbox, resolves(sink, team, lost, now), now), None)])


def _keep_alerts(copy: Store, old: Store | None, roles: set[Key]) -> None:
    """These roles keep today's incidents, and so what their sinks have yet to hear of them."""
    for key in roles:
        team = team_of(key)
        stale = (item.key for item in scan(copy, Partition.OUTBOX.of(team), under(key.sort)))
        copy.commit([Delete(each, None) for each in (incident_key(team, key.sort), *stale)])
    for key, incidents in readable_records(old, Partition.INCIDENT, Role).items():
        copy.commit([Put(key, encode(incidents), None)])
    for outbox in readable_records(old, Partition.OUTBOX, Outbox).values():
        if outbox.sink == FAN_OUT or copy.get(sink_key(outbox.sink)):
            copy.commit([outbox_write(outbox, None)])


def _knows_every_hold(old: Store, copy: Store, readable_roles: int) -> bool:
    """Whether `old` is whole, and is the store that went on serving after the backup was taken.

    A store that was begun afresh shares no audit entry with it. One that was itself restored, as
    on a standby machine, has another record of its last restore.
    """
    try:
        roles = [each for each in old.partitions() if row_of(each) is Partition.ROLE]
        whole = sum(1 for each in roles for _ in scan(old, each)) == readable_roles
        restores = {item and item.body for item in (old.get(RESTORED), copy.get(RESTORED))}
        shared = any(map(old.get, readable_records(copy, Partition.AUDIT, AuditEntry)))
    except Corrupt:
        return False
    return whole and shared and len(restores) == 1


def _longest_lease(store: Store, role: Role) -> float:
    partition = Partition.HISTORY.of(role.team)
    items, _ = store.page(partition, under(role.name), limit=moving.RECENT_COMMITS, backwards=True)
    commits = filter(None, (if_readable(item, Events) for item in items))
    return moving.longest_lease((hold for each in commits for hold in each.holds), 0)


def reconcile_keys(copy: Store, old: Store | None, now: datetime) -> tuple[list[str], list[str]]:
    """A key only ever loses power, so its later record wins. Returns the unchecked and dropped."""
    saved = readable_records(copy, Partition.KEY, AccessKey)
    current = readable_records(old, Partition.KEY, AccessKey)
    copy.commit([Put(key, encode(current[key]), None) for key in saved if key in current])

    def working(keys: dict[Key, AccessKey], unless_in: dict[Key, AccessKey]) -> list[str]:
        return [
            each.id
            for key, each in keys.items()
            if key not in unless_in
            and not each.revoked_at
            and (each.expires_at is None or each.expires_at > now)
        ]

    return working(saved, current), working(current, saved)


def keep_sinks(
    copy: Store, secrets: FileVault, old: Store | None, old_secrets: FileVault, taken_at: datetime
) -> None:
    """A sink may have been replaced since, because its address had leaked or reached nobody."""
    entries = readable_records(old, Partition.AUDIT, AuditEntry).values()
    added = {e.subject.casefold() for e in entries if e.action == "sinks add" and e.at >= taken_at}
    for key, sink in readable_records(old, Partition.SINK, Sink).items():
        if sink.name.casefold() not in added:
            continue
        # A secret that is lost or damaged may be the reason for the restore.
        with suppress(Unreadable, Unreachable):
            if sink.kind is not SinkKind.SNS:
                stored_address(sink, old_secrets.get)
                secrets.put(key.sort, old_secrets.get(key.sort) or "")
            copy.commit([Put(key, encode(sink), None)])


def keep_audit_log(copy: Store, old: Store | None) -> None:
    """A restore undoes changes, and must not also hide who made them."""
    entries = readable_records(old, Partition.AUDIT, AuditEntry)
    copy.commit([Put(key, encode(entry), None) for key, entry in entries.items()])


def readable_records(store: Store | None, row: Partition, kind: type[Stored]) -> dict[Key, Stored]:
    records = ((item.key, if_readable(item, kind)) for item in readable_items(store, row))
    return {key: record for key, record in records if record}


def readable_items(store: Store | None, row: Partition) -> Iterator[Item]:
    """Every team's items that can still be read, since a store to replace is often damaged."""
    if store is None:
        return
    for partition in (each for each in store.partitions() if row_of(each) is row):
        with suppress(Corrupt):
            yield from scan(store, partition)
