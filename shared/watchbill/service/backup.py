"""Backing up and restoring one machine's home: its store, with its keys, and its sinks' secrets."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import datetime
from operator import attrgetter
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

import msgspec
from msgspec.structs import replace

from watchbill.fold.access import AccessKey
from watchbill.fold.alerts.sinks import Sink, SinkKind
from watchbill.fold.errors import AlreadyExists, BadInput, NotFound, Unreadable
from watchbill.fold.limits import HOLD_TTL_SECONDS
from watchbill.fold.roles.role import Role
from watchbill.fold.times import stamp
from watchbill.repository.audit import audit_write
from watchbill.repository.context import Context
from watchbill.repository.layout import SINKS, Partition, team_of
from watchbill.repository.mailboxes import HOMES, OPEN_HOMES
from watchbill.repository.records import scan
from watchbill.service.deployment import STORE_FILE
from watchbill.service.reconciling import (
    keep_audit_log,
    keep_sinks,
    readable_items,
    readable_records,
    reconcile_keys,
    reconcile_roles,
)
from watchbill.sinks.secret import stored_address
from watchbill.store import archive
from watchbill.store.protocol import Store
from watchbill.store.vault import FileVault

# A sink's secret is written just before its record, so a snapshot can fall between the two.
SNAPSHOT_TRIES = 3
SNAPSHOT_PAUSE_SECONDS = 0.2


class Contents(msgspec.Struct, frozen=True, kw_only=True):
    taken_at: datetime
    roles: int
    keys: int
    sinks: int
    # These can alert nobody until they are added again.
    sinks_without_secret: list[str]


class Undone(msgspec.Struct, frozen=True, kw_only=True):
    """What the replaced store has, and the restored one lacks or has otherwise."""

    # The roles, as TEAM/ROLE, that have been defined, deleted, parked or unparked since.
    roles: list[str]
    sinks: list[str]
    # How many of its messages that are not done the backup lacks.
    messages: int
    # Part of it is damaged, so there may be more.
    damaged: bool


class Restored(Contents, frozen=True, kw_only=True):
    kept_aside: str | None
    # The ids of keys that work again, of which the replaced store could not say if they should.
    unchecked_keys: list[str]
    # The ids of keys that were made after the backup.
    dropped_keys: list[str]
    # Set if holds may be running that no store knows of. No seat is granted before then.
    seats_wait_until: datetime | None
    # Set if a store was replaced that could be read.
    undone: Undone | None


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
            if not (contents.sinks_without_secret and tries_left):
                files = [folder / STORE_FILE, *sorted(secrets.folder.glob("*"))]
                archive.pack(folder, files, taken_at, destination)
                break
        ctx.sleep(SNAPSHOT_PAUSE_SECONDS)
    return contents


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
        # This reads the whole file, so it comes before the writers are kept out.
        old_is_damaged = replacing and archive.is_damaged(home / STORE_FILE)

        # Nothing may be granted or revoked between reading the old store and replacing it.
        old = archive.lock_for_replacing(home / STORE_FILE, held)
        has_data = (home / STORE_FILE).exists() and (old is None or old.partitions() != [])
        if has_data and not replacing:
            raise AlreadyExists(f"{home} has data; add --replace, which keeps that data aside")
        with copy.transaction():
            keep_sinks(copy, secrets, old, FileVault(home), taken_at)
            contents = _contents(copy, secrets, taken_at)
            lost = _undone(copy, old, old_is_damaged) if old and has_data else None
            wait_until = reconcile_roles(replace(ctx, store=copy), old, taken_at, longest_ttl)
            unchecked, dropped = reconcile_keys(copy, old, ctx.clock())
            keep_audit_log(copy, old)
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
        undone=lost,
    )


def _undone(copy: Store, old: Store, damaged: bool) -> Undone:
    saved = readable_records(copy, Partition.ROLE, Role)
    terms = attrgetter("defined", "team_parked_until")
    roles = [
        f"{role.team}/{role.name}"
        for key, role in readable_records(old, Partition.ROLE, Role).items()
        if (terms(saved[key]) != terms(role) if key in saved else role.defined)
    ]
    before, after = (readable_records(each, Partition.SINK, Sink) for each in (old, copy))
    sinks = sorted(key.sort for key in before | after if before.get(key) != after.get(key))
    waiting = (item.key for home in OPEN_HOMES for item in readable_items(old, home))
    messages = sum(
        not any(copy.get(home.key(team_of(key), key.sort)) for home in HOMES) for key in waiting
    )
    return Undone(roles=roles, sinks=sinks, messages=messages, damaged=damaged)


@contextmanager
def _scratch(parent: Path) -> Iterator[Path]:
    with TemporaryDirectory(prefix=".watchbill-", dir=parent) as folder:
        yield Path(folder)


def _contents(store: Store, secrets: FileVault, taken_at: datetime) -> Contents:
    sinks, without_secret = readable_records(store, Partition.SINK, Sink).values(), []
    for sink in sinks:
        try:
            if sink.kind is not SinkKind.SNS:
                stored_address(sink, secrets.get)
        except Unreadable:
            without_secret.append(sink.name)
    return Contents(
        taken_at=taken_at,
        roles=sum(role.exists for role in readable_records(store, Partition.ROLE, Role).values()),
        keys=len(readable_records(store, Partition.KEY, AccessKey)),
        sinks=len(sinks),
        sinks_without_secret=without_secret,
    )
