"""The handlers of import and export."""

from collections.abc import Iterator, Sequence
from itertools import dropwhile

from msgspec.structs import replace

from watchbill.documents.paths import Kind, past_name, record_name
from watchbill.fold.alerts.markers import Marker
from watchbill.fold.errors import BadInput, Unreadable
from watchbill.fold.names import identity
from watchbill.fold.presence import Presence
from watchbill.fold.roles import asking
from watchbill.fold.roles.events import Events, Revision
from watchbill.fold.roles.mailbox import Checkpoint
from watchbill.fold.roles.role import Role
from watchbill.fold.tasks import Task
from watchbill.operations.base import Page, TeamPageRequest
from watchbill.operations.flat_role import FlatRole
from watchbill.operations.transfer import (
    ExportedRole,
    ExportRow,
    Imported,
    ImportOutcome,
    ImportReply,
    ImportRequest,
    RoleImport,
    RolePast,
    TransferRecord,
)
from watchbill.repository.bulk import page_of, write_each
from watchbill.repository.context import Context
from watchbill.repository.layout import EXPORTED, SEPARATOR, Partition, incident_key, parts
from watchbill.repository.mailboxes import message_of
from watchbill.repository.records import decode, from_cursor, load, retrying, scan
from watchbill.repository.roles import revision_of
from watchbill.store.protocol import Item, Key, StoreWrapper, Write
from watchbill.transfer.checks import checked_record
from watchbill.transfer.importer import store_record


class _DryRun(StoreWrapper):
    def commit(self, writes: Sequence[Write]) -> None:
        """A dry run decides as a real one does, and stores nothing."""


def import_(ctx: Context, request: ImportRequest) -> ImportReply:
    def import_one(record: TransferRecord) -> Imported:
        try:
            checked = checked_record(record)
            return retrying(ctx, lambda: store_record(ctx, request.team, checked, request.dry_run))
        except (BadInput, Unreadable) as error:
            return Imported(fate=ImportOutcome.UNUSABLE, notes=(str(error),))

    if request.dry_run:
        ctx = replace(ctx, store=_DryRun(ctx.store))
        results = ctx.each(import_one, request.pieces)
    else:
        # A role that is sent in several parts must be stored in their order.
        roles = [identity(record.role.role) for record in request.pieces if record.role]
        workers = 1 if len(set(roles)) < len(roles) else None
        results = write_each(ctx, import_one, request.pieces, workers)
    return ImportReply(results=tuple(results), at=ctx.clock())


def export(ctx: Context, request: TeamPageRequest) -> Page[ExportRow]:
    start = from_cursor(request.cursor, *(partition + SEPARATOR for partition in EXPORTED))
    first, _, after = (start or Partition.ROLE).partition(SEPARATOR)
    texts: dict[str, str] = {}

    def rows() -> Iterator[tuple[str, ExportRow]]:
        for partition in dropwhile(lambda each: each != first, EXPORTED):
            resume = after if after and partition == first else None
            for item in scan(ctx.store, partition.of(request.team), after=resume):
                try:
                    row = ExportRow(piece=_exported(ctx, partition, item, texts))
                except Unreadable as error:
                    row = ExportRow(unreadable=str(error), record=_record_name(partition, item.key))
                yield partition + SEPARATOR + item.key.sort, row

    return page_of(rows())


def _exported(
    ctx: Context, partition: Partition, item: Item, texts: dict[str, str]
) -> TransferRecord:
    owner = parts(item.key)[0]
    match partition:
        case Partition.ROLE:
            role = decode(item, Role)
            key = incident_key(role.team, role.name)
            stand_in = load(ctx.store, key, Role) if role.unread_import else None
            exported = ExportedRole(
                role=FlatRole.of(asking.for_export(role)),
                revision=revision_of(ctx, role),
                stand_in=FlatRole.of(stand_in) if stand_in else None,
            )
            return TransferRecord(role=RoleImport(role=role.name, saved=exported))
        case Partition.INBOX | Partition.SET_ASIDE:
            return TransferRecord(inbox=message_of(ctx, item, texts))
        case Partition.ARCHIVE:
            return TransferRecord(archive=message_of(ctx, item, texts))
        case Partition.DOCUMENT:
            return TransferRecord(past=RolePast(role=owner, revision=decode(item, Revision)))
        case Partition.HISTORY:
            return TransferRecord(past=RolePast(role=owner, events=decode(item, Events)))
        case Partition.CHECKPOINT:
            return TransferRecord(past=RolePast(role=owner, checkpoint=decode(item, Checkpoint)))
        case Partition.MARKER:
            return TransferRecord(marker=decode(item, Marker))
        case Partition.PRESENCE:
            return TransferRecord(presence=decode(item, Presence))
        case Partition.TASK:
            return TransferRecord(task=decode(item, Task))
    raise NotImplementedError(f"an export has no place for the partition {partition}")


def _record_name(partition: Partition, key: Key) -> str:
    owner, _, name = key.sort.partition(SEPARATOR)
    match partition:
        case Partition.DOCUMENT:
            return past_name(owner, revision=int(name))
        case Partition.HISTORY:
            return past_name(owner, last_event=int(name))
        case Partition.MARKER:
            return record_name(Kind.MARKER, owner, f"{name}.md")
        case Partition.CHECKPOINT:
            return "/".join((partition, *parts(key)))
        case Partition.SET_ASIDE:
            return record_name(Kind.INBOX, owner, name)
        case Partition.TASK:
            return record_name(Kind.TASK, name=key.sort)
        case _:
            return record_name(Kind(partition), owner, name)
