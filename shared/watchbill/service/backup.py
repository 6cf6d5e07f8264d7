"""Backing up and restoring one machine's home: its store, with its keys, and its sinks' secrets."""

from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

import msgspec
from msgspec.structs import replace

from watchbill.fold.access import AccessKey
from watchbill.fold.alerts.outbox import Outbox, enqueue
from watchbill.fold.alerts.restoring import (
    LOST_INCIDENTS,
    IdSeries,
    lost_ids,
    page_again,
    recall_incidents,
    resolves,
)
from watchbill.fold.alerts.sinks import Sink, SinkKind
from watchbill.fold.audit import AuditEntry
from watchbill.fold.errors import AlreadyExists, BadInput, NotFound, Unreadable, WatchbillError
from watchbill.fold.limits import HOLD_TTL_SECONDS
from watchbill.fold.outages import Outage
from watchbill.fold.roles.events import Events
from watchbill.fold.roles.lifecycle import wait_for_unknown_work
from watchbill.fold.roles.restoring import restored
from watchbill.fold.roles.role import Role, unused
from watchbill.fold.times import after, stamp
from watchbill.repository.audit import audit_write
from watchbill.repository.context import Context
from watchbill.repository.id_series import ID_SERIES, load_series
from watchbill.repository.layout import (
    RESTORED,
    SINKS,
    SWEEPS,
    Partition,
    incident_key,
    outbox_key,
    row_of,
    sink_key,
    team_of,
    under,
)
from watchbill.repository.outages import record_outage
from watchbill.repository.outboxes import FAN_OUT, outbox_or_new, outbox_write
from watchbill.repository.records import Stored, encode, if_readable, scan
from watchbill.repository.roles import OpenRole
from watchbill.repository.teams import has_records
from watchbill.service.deployment import STORE_FILE
from watchbill.sinks.secret import stored_address
from watchbill.store import archive
from watchbill.store.protocol import FORMAT, Corrupt, Delete, Key, Put, Store
from watchbill.store.vault import FileVault

# A sink's secret is written just before its record, so a snapshot can fall between the two.
SNAPSHOT_TRIES = 3
SNAPSHOT_PAUSE_SECONDS = 0.2
# A role's latest commits show how long the leases of its holds are.
COMMITS_READ = 100


class Contents(msgspec.Struct, frozen=True, kw_only=True):
    taken_at: datetime
    roles: int
    keys: int
    sinks: int
    # These can alert nobody until they are added again.
    sinks_without_secret: list[str]


class Restored(Contents, frozen=True, kw_only=True):
    kept_aside: str | None
    # The ids of keys that work again, of which the replaced store could not say if they should.
    unchecked_keys: list[str]
    # The ids of keys that were made after the backup.
    dropped_keys: list[str]
    # Set if holds may be running that no store knows of. No seat is granted before then.
    seats_wait_until: datetime | None


def back_up(ctx: Context, home: Path, destination: Path) -> Contents:
    if not (home / STORE_FILE).exists():
        raise NotFound(f"there is no store in {home}; set WATCHBILL_HOME as `serve` has it")
    if not destination.parent.is_dir():
        raise BadInput(f"there is no folder {destination.parent}; make it first")
    if destination.exists() and not (destination.is_file() and archive.is_backup(destination)):
        raise AlreadyExists(f"{destination} exists and is no backup; name a new file")

    def damaged(cause: str) -> Unreadable:
        return Unreadable(f"the store in {home} is damaged ({cause}); restore a backup")

    for tries_left in reversed(range(SNAPSHOT_TRIES)):
        with _scratch(destination.parent) as folder:
            archive.copy_store(home / STORE_FILE, folder / STORE_FILE)
            taken_at, secrets = ctx.clock(), FileVault(folder)
            with archive.open_checked(folder / STORE_FILE, damaged) as copy:
                if not copy.partitions():
                    # The file may have been cut short, and the last backup be all that is left.
                    raise NotFound(f"the store in {home} is empty, so nothing was written")
                for item in scan(copy, SINKS):
                    if secret := FileVault(home).get(item.key.sort):
                        secrets.put(item.key.sort, secret)
                contents = _contents(copy, secrets, taken_at)
                outdated = _begin_series(ctx, copy) or contents.sinks_without_secret
            if not (outdated and tries_left):
                files = [folder / STORE_FILE, *sorted(secrets.folder.glob("*"))]
                archive.pack(folder, files, taken_at, destination)
                break
        ctx.sleep(SNAPSHOT_PAUSE_SECONDS)
    return contents


def _begin_series(ctx: Context, copy: Store) -> bool:
    """Give the store a series of ids, if it needs one. True if it now has one that `copy` lacks."""
    # A write would shut out an earlier release that still serves the store.
    upgraded = any(item.format == FORMAT for each in (SINKS, SWEEPS) for item in scan(copy, each))
    if not (upgraded and _pagerduty_sinks(copy)) or load_series(copy):
        return False
    # A store that cannot be written needs its backup all the more.
    with suppress(WatchbillError), ctx.store.transaction():
        if not load_series(ctx.store):
            ctx.store.commit([Put(ID_SERIES, encode(IdSeries(seed=ctx.new_id())), None)])
        return True
    return False


def restore(
    ctx: Context,
    home: Path,
    source: Path,
    *,
    replacing: bool = False,
    longest_ttl: float = HOLD_TTL_SECONDS,
) -> Restored:
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    with _scratch(home) as folder, ExitStack() as held:
        taken_at, secrets = archive.unpack(source, folder), FileVault(folder)
        damaged = BadInput(f"the store in {source} is damaged; nothing was changed")
        copy = held.enter_context(archive.open_checked(folder / STORE_FILE, lambda _: damaged))
        if ctx.clock() < taken_at:
            # Only the clock puts new tokens above those that were issued after the backup.
            raise BadInput(
                f"{source} was taken at {stamp(taken_at)}, which is later than this machine's "
                "time; set its clock"
            )
        contents = _contents(copy, secrets, taken_at)

        # Nothing may be granted or revoked between reading the old store and replacing it.
        old = archive.lock_for_replacing(home / STORE_FILE, held)
        has_data = (home / STORE_FILE).exists() and (old is None or old.partitions() != [])
        if has_data and not replacing:
            raise AlreadyExists(f"{home} has data; add --replace, which keeps that data aside")
        with copy.transaction():
            wait_until = reconcile_roles(replace(ctx, store=copy), old, taken_at, longest_ttl)
            unchecked, dropped = _reconcile_keys(copy, old, ctx.clock())
            _keep_audit_log(copy, old)
            copy.commit([audit_write(ctx, None, "restore", f"the backup of {stamp(taken_at)}")])
        copy.close()

        # Secrets may have outlived their store, and be newer than the backup's.
        keep = has_data or FileVault(home).folder.exists()
        aside = mkdtemp(prefix=f"replaced-{ctx.clock():%Y%m%d-}", dir=home) if keep else None
        archive.replace_store(
            home / STORE_FILE, folder, Path(aside or mkdtemp(dir=folder)), [secrets.folder.name]
        )
    return Restored(
        **msgspec.structs.asdict(contents),
        kept_aside=aside,
        unchecked_keys=unchecked,
        dropped_keys=dropped,
        seats_wait_until=wait_until,
    )


@contextmanager
def _scratch(parent: Path) -> Iterator[Path]:
    with TemporaryDirectory(prefix=".watchbill-", dir=parent) as folder:
        yield Path(folder)


def reconcile_roles(
    ctx: Context, old: Store | None, taken_at: datetime, longest_ttl: float
) -> datetime | None:
    """Bring the backup in `ctx.store` up to now. Returns the end of any wait for unknown holds."""
    copy = ctx.store
    saved, current = _readable(copy, Partition.ROLE, Role), _readable(old, Partition.ROLE, Role)
    until = (
        None
        if old and _knows_every_hold(old, copy, len(current))
        else after(ctx.clock(), longest_ttl)
    )
    kept: set[str] = set()
    for key in saved.keys() | current.keys():
        item, live = copy.get(key), current.get(key)
        if item is None and live:
            # A role that was made since keeps its token counter, and waits for its holds.
            saved[key] = unused(live.team, live.name, taken_at)
        if key in saved:
            change = restored(saved[key], taken_at, live, ctx.clock())
            recall_incidents(change, saved[key], live, ctx.fallback)
            if until:
                page_again(change)
            kept.update(each.id for each in change.role.incidents)
            if until and change.role.is_contended:
                usual = after(change.now, _longest_lease(copy, change.role))
                wait_for_unknown_work(change, max(until, usual))
            first = not (item or has_records(ctx, change.role.team, [Partition.ROLE]))
            OpenRole(item, change, first_of_team=first).commit(ctx)
    _keep_alerts(copy, old, set(current))
    record_outage(ctx, Outage(taken_at, ctx.clock()))
    if until:
        # A role that is given seats later on waits too.
        copy.commit([Put(RESTORED, encode(until), None)])
        _resolve_lost_incidents(ctx, saved.values(), kept)
    elif series := old and load_series(old):
        copy.commit([Put(ID_SERIES, encode(series), None)])
    return until


def _resolve_lost_incidents(ctx: Context, saved: Collection[Role], kept: set[str]) -> None:
    """Tell PagerDuty of the end of each incident that it may have open, and that no role has."""
    copy, now = ctx.store, ctx.clock()
    lost = lost_ids(saved, series := load_series(copy), kept)
    if series:
        # The lost store may have used any number of the old series, and no id may come twice.
        copy.commit([Put(ID_SERIES, encode(IdSeries(seed=ctx.new_id())), None)])
    for sink in _pagerduty_sinks(copy):
        # An outbox must be some team's, and a resolve names none.
        team = sink.team or min((role.team for role in saved), default=sink.name)
        stored = copy.get(outbox_key(team, LOST_INCIDENTS, sink.name))
        outbox = outbox_or_new(stored, team, LOST_INCIDENTS, sink.name)
        copy.commit([outbox_write(enqueue(outbox, resolves(sink, team, lost, now), now), None)])


def _pagerduty_sinks(store: Store) -> list[Sink]:
    sinks = _readable(store, Partition.SINK, Sink).values()
    return [each for each in sinks if each.kind is SinkKind.PAGERDUTY]


def _keep_alerts(copy: Store, old: Store | None, roles: set[Key]) -> None:
    """These roles keep today's incidents, and so what their sinks have yet to hear of them."""
    for key in roles:
        team = team_of(key)
        stale = (item.key for item in scan(copy, Partition.OUTBOX.of(team), under(key.sort)))
        copy.commit([Delete(each, None) for each in (incident_key(team, key.sort), *stale)])
    for key, incidents in _readable(old, Partition.INCIDENT, Role).items():
        copy.commit([Put(key, encode(incidents), None)])
    for outbox in _readable(old, Partition.OUTBOX, Outbox).values():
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
        shared = any(map(old.get, _readable(copy, Partition.AUDIT, AuditEntry)))
    except Corrupt:
        return False
    return whole and shared and len(restores) == 1


def _longest_lease(store: Store, role: Role) -> float:
    partition = Partition.HISTORY.of(role.team)
    items, _ = store.page(partition, under(role.name), limit=COMMITS_READ, backwards=True)
    commits = filter(None, (if_readable(item, Events) for item in items))
    return max((hold.seconds for each in commits for hold in each.holds), default=0)


def _reconcile_keys(copy: Store, old: Store | None, now: datetime) -> tuple[list[str], list[str]]:
    """A key only ever loses power, so its later record wins. Returns the unchecked and dropped."""
    saved, current = (
        _readable(copy, Partition.KEY, AccessKey),
        _readable(old, Partition.KEY, AccessKey),
    )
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


def _keep_audit_log(copy: Store, old: Store | None) -> None:
    """A restore undoes changes, and must not also hide who made them."""
    entries = _readable(old, Partition.AUDIT, AuditEntry)
    copy.commit([Put(key, encode(entry), None) for key, entry in entries.items()])


def _contents(store: Store, secrets: FileVault, taken_at: datetime) -> Contents:
    sinks, without_secret = _readable(store, Partition.SINK, Sink).values(), []
    for sink in sinks:
        try:
            if sink.kind is not SinkKind.SNS:
                stored_address(sink, secrets.get)
        except Unreadable:
            without_secret.append(sink.name)
    return Contents(
        taken_at=taken_at,
        roles=sum(role.exists for role in _readable(store, Partition.ROLE, Role).values()),
        keys=len(_readable(store, Partition.KEY, AccessKey)),
        sinks=len(sinks),
        sinks_without_secret=without_secret,
    )


def _readable(store: Store | None, row: Partition, kind: type[Stored]) -> dict[Key, Stored]:
    """Every team's records that can still be read, since a store to replace is often damaged."""
    if store is None:
        return {}
    found = {}
    for partition in (each for each in store.partitions() if row_of(each) is row):
        with suppress(Corrupt):
            for item in scan(store, partition):
                if record := if_readable(item, kind):
                    found[item.key] = record
    return found
