"""Storing one record of an import. Importing it again changes nothing."""

from msgspec.structs import replace

from watchbill.fold.alerts import markers
from watchbill.fold.alerts.markers import Marker
from watchbill.fold.errors import BadInput
from watchbill.fold.inbox import Message, addressed_role, archived_name, unverified
from watchbill.fold.presence import Presence
from watchbill.fold.record import Record
from watchbill.fold.roles import mail
from watchbill.fold.roles.role import Role
from watchbill.fold.tasks import Task, status_warning
from watchbill.operations.transfer import (
    Imported,
    ImportOutcome,
    TransferRecord,
)
from watchbill.repository import layout
from watchbill.repository.bodies import share_body
from watchbill.repository.context import Context
from watchbill.repository.import_receipts import (
    import_receipt_key,
    keep_receipt,
    marker_receipt_key,
    message_receipt_key,
    put_import_receipt,
    removal_receipt_key,
)
from watchbill.repository.layout import Partition
from watchbill.repository.mailboxes import as_stored, load_message
from watchbill.repository.records import decode, encode, load, version_of
from watchbill.repository.role_queue import commit_mail, open_mailbox
from watchbill.repository.roles import OpenRole
from watchbill.store.protocol import ABSENT, Item, Key, Put
from watchbill.transfer.merging import future_warning
from watchbill.transfer.role_import import import_past, import_role

_UNCHANGED = Imported(fate=ImportOutcome.UNCHANGED)
_KEPT = Imported(fate=ImportOutcome.KEPT)


def store_record(ctx: Context, team: str, record: TransferRecord, dry_run: bool) -> Imported:
    if record.role:
        return import_role(ctx, team, record.role)
    if record.past:
        return import_past(ctx, team, record.past, dry_run)
    if record.marker:
        return _marker(ctx, team, record.marker, dry_run)
    if record.presence:
        return _presence(ctx, team, record.presence)
    if record.task:
        return _task(ctx, team, record.task)
    message = record.inbox or record.archive
    assert message
    return _message(ctx, team, Partition.INBOX if record.inbox else Partition.ARCHIVE, message)


def _marker(ctx: Context, team: str, marker: Marker, dry_run: bool) -> Imported:
    now, barred = ctx.clock(), marker_receipt_key(team, marker.role, marker.day)
    if marker.day > now.date():
        keep_receipt(ctx, barred)
        raise BadInput("a marker for a day to come would mute that day's alert; remove it")
    key = layout.marker_key(team, marker.role, marker.day)
    if ctx.store.get(key):
        return _UNCHANGED
    if ctx.store.get(barred):
        return _KEPT
    role = load(ctx.store, layout.role_key(team, marker.role), Role)
    if not dry_run and not markers.has_place(role, marker.day, now.date()):
        raise BadInput("its role was not imported; mend that, and import again")
    ctx.store.commit([Put(key, encode(replace(marker, at=min(marker.at, now))), ABSENT)])
    notes = (future_warning("it", marker.at),) if marker.at > now else ()
    return Imported(fate=ImportOutcome.ADDED, notes=notes)


def _presence(ctx: Context, team: str, beat: Presence) -> Imported:
    key, now = layout.presence_key(team, beat.agent), ctx.clock()
    item = ctx.store.get(key)
    stored = decode(item, Presence) if item else None
    if stored == beat:
        return _UNCHANGED
    receipt = import_receipt_key(team, Partition.PRESENCE, beat)
    if stored and not stored.last_seen < beat.last_seen <= now:
        keep_receipt(ctx, receipt)
        return _KEPT
    new = replace(beat, agent=(stored or beat).agent, last_seen=min(beat.last_seen, now))
    warning = future_warning("it", beat.last_seen) if beat.last_seen > now else None
    return _store_once(ctx, key, item, new, receipt, warning)


def _task(ctx: Context, team: str, task: Task) -> Imported:
    key = layout.task_key(team, task.name)
    item = ctx.store.get(key)
    stored = decode(item, Task) if item else None
    if stored == task:
        return _UNCHANGED
    receipt = import_receipt_key(team, Partition.TASK, task)
    if stored and not _task_is_newer(ctx, team, task, stored):
        keep_receipt(ctx, receipt)
        return _KEPT
    note = status_warning(task)
    return _store_once(ctx, key, item, task, receipt, note.text() if note else None)


def _task_is_newer(ctx: Context, team: str, task: Task, stored: Task) -> bool:
    """The later task wins. If the times do not tell, an import replaces only an earlier import."""
    new, old = task.updated_at, stored.updated_at
    if new and old and new != old and new <= ctx.clock():
        return new > old
    return ctx.store.get(import_receipt_key(team, Partition.TASK, stored)) is not None


def _message(ctx: Context, team: str, partition: Partition, message: Message) -> Imported:
    now, queued = ctx.clock(), partition is Partition.INBOX
    key = layout.message_key(partition, team, message.member, message.name)
    keys, incoming = [key], unverified(message) if ctx.key else message
    if queued and addressed_role(message.member):
        keys.append(layout.message_key(Partition.SET_ASIDE, team, message.member, message.name))
        key = keys[bool(message.handled)]
    if stored := next(filter(None, (load_message(ctx, each) for each in keys)), None):
        return _UNCHANGED if stored.body in (message.body, incoming.body) else _KEPT
    if ctx.store.get(removal_receipt_key(team, message)):
        return _KEPT
    if queued and _was_archived_here(ctx, team, message):
        return _KEPT
    warning = future_warning("it", message.at) if message.at > now else None
    body_id = share_body(ctx, team, incoming.body)
    clamped = as_stored(replace(incoming, at=min(message.at, now)), body_id)
    opened = open_mailbox(ctx, team, message.member) if queued and message.counted else None
    if opened:
        mail.arrive_by_import(opened.change, clamped)
    receipt = message_receipt_key(team, partition, message)
    return _store_once(ctx, key, None, clamped, receipt, warning, opened)


def _was_archived_here(ctx: Context, team: str, message: Message) -> bool:
    key = layout.message_key(Partition.ARCHIVE, team, message.member, archived_name(message))
    copy = load_message(ctx, key)
    if copy is None or copy.body != message.body:
        return False
    return ctx.store.get(message_receipt_key(team, Partition.ARCHIVE, copy)) is None


def _store_once(
    ctx: Context,
    key: Key,
    item: Item | None,
    new: Record,
    receipt: Key,
    warning: str | None,
    opened: OpenRole | None = None,
) -> Imported:
    """Store a record unless it was imported before, and so has since been changed here."""
    if ctx.store.get(receipt):
        return _KEPT
    commit_mail(ctx, opened, [Put(key, encode(new), version_of(item)), put_import_receipt(receipt)])
    outcome = ImportOutcome.UPDATED if item else ImportOutcome.ADDED
    return Imported(fate=outcome, notes=(warning,) if warning else ())
