"""The `file` verbs. Writing a file does what the verb for that record would do."""

from datetime import date

from msgspec.structs import replace

from watchbill.documents.paths import Kind, Place
from watchbill.documents.task_document import read_task
from watchbill.fold import access
from watchbill.fold.access import AdminAction
from watchbill.fold.alerts import markers
from watchbill.fold.errors import AlreadyExists, BadInput, NotFound
from watchbill.fold.inbox import require_no_answer
from watchbill.fold.names import agent_key
from watchbill.fold.notes import Note, Remark, with_notes
from watchbill.fold.roles import leaving, lifecycle
from watchbill.fold.roles.status import escalation_due, notes_on
from watchbill.fold.tasks import status_warning
from watchbill.operations.catalog import REMOVE, UPLOAD
from watchbill.operations.files import FileChange, RemoveRequest, UploadRequest
from watchbill.repository import layout, role_queue
from watchbill.repository.audit import audit_role
from watchbill.repository.checkpoints import delete_checkpoints, stored_checkpoints
from watchbill.repository.context import Context
from watchbill.repository.import_receipts import bar_message, marker_receipt_key, put_import_receipt
from watchbill.repository.layout import Partition
from watchbill.repository.mailboxes import load_message
from watchbill.repository.receipts import receipt
from watchbill.repository.records import encode, newest, retrying, version_of
from watchbill.repository.roles import OpenRole, Repair, change_role
from watchbill.service.inbox import commit_message
from watchbill.service.roles import put_document
from watchbill.service.tasks import task_change
from watchbill.store.protocol import ABSENT, Delete, Item, Put, Write
from watchbill.transfer import file_formats
from watchbill.transfer.checks import checked_presence
from watchbill.transfer.file_views import (
    PARTITIONS,
    STORED_FOLDERS,
    full_path,
    key_of,
    locate,
    missing,
)

Change = tuple[Write | None, Note | None]


def upload(ctx: Context, request: UploadRequest) -> FileChange:
    place, path = locate(request), full_path(request)
    if place is None:
        raise BadInput(f"{path} is not a file that can be stored: {STORED_FOLDERS}")
    if place.kind is Kind.LEASE:
        raise BadInput(Remark.LEASE_UPLOADED(team=request.team, role=place.owner))
    if place.kind is Kind.REVISION:
        raise BadInput(f"revisions never change; upload to roles/{place.owner}.md for a new one")
    once = receipt(ctx, UPLOAD, request)
    reply = FileChange(path=path)

    def decide(opened: OpenRole) -> FileChange:
        if place.kind is Kind.MARKER:
            _mark(ctx, opened, file_formats.marker_day(place.stem), request)
            return reply
        notes = put_document(ctx, opened, request.text)
        audit_role(ctx, opened, "file upload")
        return with_notes(reply, *notes_on(opened.change.role), *notes)

    def attempt() -> FileChange:
        if earlier := once.earlier():
            return earlier
        if place.kind in (Kind.INBOX, Kind.ARCHIVE):
            _message(ctx, request, place, once.writes(reply))
            return reply
        write, note = (_task if place.kind is Kind.TASK else _beat)(ctx, request, place)
        noted = with_notes(reply, note)
        if write:
            ctx.store.commit([write, *once.writes(noted)])
        return noted

    if place.kind in (Kind.ROLE, Kind.MARKER):
        repair = Repair.DAMAGED if place.kind is Kind.ROLE else Repair.NOTHING
        return change_role(ctx, request.team, place.owner, decide, once, repair)
    return retrying(ctx, attempt)


def _mark(ctx: Context, opened: OpenRole, day: date, request: UploadRequest) -> None:
    role = opened.change.role
    if not role.exists:
        raise NotFound(f"no role {role.name} in team/{role.team}; check the name")
    key = layout.marker_key(role.team, role.name, day)
    if role.marker == day or ctx.store.get(key):
        raise AlreadyExists(
            f"{role.name} was already escalated on {day}, and the first marker wins; "
            "send no second notice"
        )
    if day == opened.change.now.date() and not escalation_due(opened.change):
        access.require_admin(ctx.key, AdminAction.MARK_EARLY)
    marker = markers.mark_by_hand(opened.change, day, request.text)
    opened.writes.append(Put(key, encode(marker), ABSENT))
    audit_role(ctx, opened, "file upload", new={"marker": day})


def _beat(ctx: Context, request: UploadRequest, place: Place) -> Change:
    """The service's clock decides, so the file's own timestamp is not read."""
    beat = checked_presence(file_formats.read_presence(request.text, place.name, ctx.clock()))
    access.require_agent(ctx.key, beat.agent)
    key = layout.presence_key(request.team, beat.agent)
    name = f"{agent_key(beat.agent)}.md"
    note = None if name == place.name else Remark.PRESENCE_RENAMED(agent=beat.agent, name=name)
    return Put(key, encode(beat), version_of(ctx.store.get(key))), note


def _task(ctx: Context, request: UploadRequest, place: Place) -> Change:
    task = read_task(request.text, place.name, place.name)
    _, write = task_change(ctx, request.team, task.name, task)
    return write, status_warning(task)


def _message(ctx: Context, request: UploadRequest, place: Place, writes: list[Write]) -> None:
    now = ctx.clock()
    message = file_formats.named_message(place.owner, place.name, request.text, now)
    access.require_agent(ctx.key, message.sender if place.kind is Kind.INBOX else message.member)
    key = layout.message_key(PARTITIONS[place.kind], request.team, place.owner, place.name)
    stored, message = load_message(ctx, key), replace(message, at=min(message.at, now))
    if stored and stored.body != message.body:
        raise AlreadyExists(f"{full_path(request)} holds another message; pick another name")
    if stored is None and place.kind is Kind.INBOX:
        opened = role_queue.open_mailbox(ctx, request.team, message.member)
        commit_message(ctx, request.team, message, writes, opened)
    elif stored is None:
        require_no_answer(message)
        ctx.store.commit([Put(key, encode(message), ABSENT), *writes])


def remove(ctx: Context, request: RemoveRequest) -> FileChange:
    place, reply = locate(request), FileChange(path=full_path(request))
    if place is None:
        raise missing(request, STORED_FOLDERS)
    if place.kind is Kind.REVISION:
        raise BadInput("revisions are the role's history, and cannot be deleted")
    once, checkpoints = receipt(ctx, REMOVE, request), list[Item]()

    def decide(opened: OpenRole) -> FileChange:
        if place.kind is Kind.ROLE:
            checkpoints[:] = stored_checkpoints(ctx, request.team, place.owner)
            _delete_role(ctx, opened, request)
        elif place.kind is Kind.MARKER:
            _unmark(ctx, opened, file_formats.marker_day(place.stem), request)
        elif lease := file_formats.lease_files(opened.change.role).get(place.name):
            access.require_agent(ctx.key, lease.agent)
            leaving.release(opened.change, lease.agent, request.session or "")
        else:
            raise missing(request)
        return reply

    def attempt() -> FileChange:
        key = key_of(ctx, request.team, place)
        item = ctx.store.get(key) if key else None
        if earlier := once.earlier():
            return earlier
        if item is None:
            raise missing(request)
        if place.kind is Kind.TASK:
            task_change(ctx, request.team, place.name, None)
        else:
            access.require_agent(ctx.key, place.owner or item.key.sort)
        is_message = place.kind in (Kind.INBOX, Kind.ARCHIVE)
        barred = bar_message(ctx, request.team, {}, item) if is_message else []
        queued = place.kind is Kind.INBOX
        opened = role_queue.open_mailbox(ctx, request.team, place.owner) if queued else None
        writes = [*role_queue.remove(ctx, opened, item), *barred, *once.writes(reply)]
        role_queue.commit_mail(ctx, opened, writes)
        return reply

    if place.kind not in (Kind.ROLE, Kind.MARKER, Kind.LEASE):
        return retrying(ctx, attempt)
    changed = change_role(ctx, request.team, place.owner, decide, once)
    delete_checkpoints(ctx, checkpoints)
    return changed


def _delete_role(ctx: Context, opened: OpenRole, request: RemoveRequest) -> None:
    access.require_admin(ctx.key, AdminAction.DELETE_ROLE)
    if opened.change.role.defined is None:
        raise missing(request)
    lifecycle.delete(opened.change)
    audit_role(ctx, opened, "file delete")


def _unmark(ctx: Context, opened: OpenRole, day: date, request: RemoveRequest) -> None:
    access.require_admin(ctx.key, AdminAction.DELETE_MARKER)
    role = opened.change.role
    item = ctx.store.get(layout.marker_key(role.team, role.name, day))
    if item is None:
        raise missing(request)

    def previous() -> date | None:
        partition, prefix = Partition.MARKER.of(role.team), layout.under(role.name)
        found = newest(ctx.store, partition, prefix, before=item.key.sort)
        return date.fromisoformat(layout.parts(found[0].key)[-1]) if found else None

    markers.unmark(opened.change, day, previous)
    barred = put_import_receipt(marker_receipt_key(role.team, role.name, day))
    opened.writes += [Delete(item.key, version_of(item)), barred]
    audit_role(ctx, opened, "file delete", old={"marker": day})
