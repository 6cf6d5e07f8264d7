"""Storing one record of an import. Importing it again changes nothing."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from itertools import takewhile

from msgspec.structs import replace

from watchbill.documents.role_document import outdated_keys, read_config
from watchbill.fold.alerts import markers
from watchbill.fold.alerts.markers import Marker
from watchbill.fold.errors import BadInput, Unreadable
from watchbill.fold.inbox import Message, addressed_role, archived_name, unverified
from watchbill.fold.limits import DOCUMENT_BYTES, bounded
from watchbill.fold.names import identity
from watchbill.fold.presence import Presence
from watchbill.fold.record import Record
from watchbill.fold.roles import asking, lifecycle, mail, restoring
from watchbill.fold.roles.change import RoleChange
from watchbill.fold.roles.config import RoleConfig
from watchbill.fold.roles.events import Event, Events, Revision
from watchbill.fold.roles.role import Role
from watchbill.fold.tasks import Task, status_warning
from watchbill.operations.transfer import (
    ExportedRole,
    Imported,
    ImportOutcome,
    RoleImport,
    RolePast,
    TransferRecord,
)
from watchbill.repository import layout
from watchbill.repository.audit import audit_role
from watchbill.repository.bodies import share_body
from watchbill.repository.checkpoints import put_checkpoint, put_checkpoints
from watchbill.repository.context import Context
from watchbill.repository.history import newest_first
from watchbill.repository.import_receipts import (
    ImportReceipt,
    import_receipt_key,
    message_receipt_key,
    origin_key,
    put_import_receipt,
    removal_receipt_key,
)
from watchbill.repository.layout import Partition
from watchbill.repository.mailboxes import as_stored, load_message
from watchbill.repository.records import decode, encode, load, version_of
from watchbill.repository.role_queue import commit_mail, open_mailbox
from watchbill.repository.roles import OpenRole, event_writes, open_role
from watchbill.repository.teams import TeamPark, load_team_park, put_team_park
from watchbill.store.protocol import ABSENT, Item, Key, Put, Write
from watchbill.transfer import merging
from watchbill.transfer.merging import Merged, document_format, future_warning

_UNCHANGED = Imported(fate=ImportOutcome.UNCHANGED)
_KEPT = Imported(fate=ImportOutcome.KEPT)


def bar_marker(team: str, role: str, day: date) -> Put:
    """The write that keeps every later import from storing that marker."""
    return put_import_receipt(import_receipt_key(team, Partition.MARKER, identity(role), day))


@dataclass(frozen=True)
class Importer:
    ctx: Context
    team: str
    dry_run: bool

    def store(self, record: TransferRecord) -> Imported:
        if record.role:
            return self._role(record.role)
        if record.past:
            return self._past(record.past)
        if record.marker:
            return self._marker(record.marker)
        if record.presence:
            return self._presence(record.presence)
        if record.task:
            return self._task(record.task)
        message = record.inbox or record.archive
        assert message
        return self._message(Partition.INBOX if record.inbox else Partition.ARCHIVE, message)

    def _role(self, incoming: RoleImport) -> Imported:
        opened = open_role(self.ctx, self.team, incoming.role)
        exported, role = incoming.saved, opened.change.role
        if incoming.document is None and exported and exported.revision:
            incoming = replace(incoming, document=exported.revision.text)
        marker, now = incoming.marker, opened.change.now
        if marker and (marker.day > now.date() or self._is_barred(role.name, marker.day)):
            incoming = replace(incoming, marker=None)
        config = _config(incoming.role, incoming.document, exported)
        future = self._future_times(incoming, opened)
        # A deleted team may have left a role's last token, and no history.
        if exported and not (role.exists or role.events):
            merged = self._restore(opened, incoming, exported, config, future)
        else:
            key = layout.revision_key(self.team, role.name, role.revision)
            current = load(self.ctx.store, key, Revision) if role.revision else None
            merged = merging.merge(
                opened.change, incoming, config, current, lambda: self._history(role), future
            )
            if role.defined is None:
                opened.writes += self._team_park(opened.change, restored=False)
        if found := incoming.checkpoint:
            saved = mail.import_checkpoint(opened.change, found, found.at in future)
            opened.writes += put_checkpoints(opened.change.role, saved)
        if merged.defined and config and incoming.document is not None:
            opened.add_revision(incoming.document)
            merged.warnings += config.warnings
            merged.warnings += [
                f"{key} meant nothing, or something else, when this document was stored;"
                " define the role to have it read by today's rules"
                for key in outdated_keys(incoming.document, config.format)
            ]
        if not self.dry_run:
            audit_role(self.ctx, opened, "import", before=role)
            opened.commit(self.ctx)
        outcome = ImportOutcome.KEPT if merged.kept else ImportOutcome.UNCHANGED
        if opened.change.changed:
            outcome = ImportOutcome.UPDATED if opened.item else ImportOutcome.ADDED
        return Imported(fate=outcome, notes=(*merged.kept, *merged.warnings))

    def _future_times(self, incoming: RoleImport, opened: OpenRole) -> set[datetime]:
        """The times that are or were in the future. Their receipts may not fit in one commit."""
        future = set()
        for instant in incoming.times:
            key = self._receipt_key("ahead", identity(incoming.role), instant)
            if instant > opened.change.now:
                self._skip(key)
                future.add(instant)
            elif opened.item and self.ctx.store.get(key):
                future.add(instant)
        return future

    def _restore(
        self,
        opened: OpenRole,
        incoming: RoleImport,
        exported: ExportedRole,
        config: RoleConfig | None,
        future: set[datetime],
    ) -> Merged:
        """The role is stored before its history, so a claim meanwhile takes a later number."""
        now, unused = opened.change.now, opened.change.role
        exported_config = _config(
            incoming.role, exported.revision.text if exported.revision else None, exported
        )
        keys = self.ctx.key.lineage if self.ctx.key else ()
        role = asking.from_import(exported.role.to_role(), keys, self.ctx.new_id)
        role = replace(
            role,
            team=unused.team,
            name=unused.name,
            defined=exported_config,
            mailbox=unused.mailbox if unused.mailbox.first_counted else role.mailbox,
            last_token=max(role.last_token, unused.last_token),
            tenures=tuple(dict.fromkeys((*role.tenures, *unused.stopping))),
        )
        if unused.stopping:
            # A restored holder could act beside the hold that the team's deletion cut off.
            incoming = replace(incoming, leases=())
        then = merging.restore(incoming, role, now)
        later = RoleChange(then.finished(), now)
        restoring.retire_tokens(later)
        merged = merging.merge(
            later, incoming, config, exported.revision, tuple, future, restored=True
        )
        opened.writes += self._team_park(later, restored=True)
        later.events[:0] = then.events
        # With no edited file and no token to retire, it is stored exactly as it was exported.
        opened.change = later if later.changed else then
        if role.written_at > now:
            merged.warnings.append(future_warning("its record", role.written_at))
        if exported.revision:
            opened.writes.append(self._revision(role.name, exported.revision))
        if exported.stand_in:
            copy = lifecycle.set_back(exported.stand_in.to_role(), now)
            stand_in = replace(
                unused, defined=exported_config, incidents=copy.incidents, ack=copy.ack
            )
            key = layout.incident_key(self.team, role.name)
            opened.writes.append(Put(key, encode(stand_in), None))
        receipt = ImportReceipt(
            events=role.events,
            revision=role.revision,
            checkpoint=role.checkpoint.number if role.checkpoint else 0,
        )
        key = self._receipt_key(Partition.ROLE, identity(role.name), role.written_at)
        opened.writes.append(Put(key, encode(receipt), None))
        return merged

    def _team_park(self, change: RoleChange, *, restored: bool) -> list[Write]:
        """A new role follows its team's park. If there is none, an exported one comes back."""
        if change.role.defined is None:
            return []
        park, exported = load_team_park(self.ctx, self.team), change.role.team_parked_until
        if park.until and park.until > change.now:
            if not (restored and park.imported):
                lifecycle.park_with_team(change, park.until)
        elif restored and exported and exported > change.now:
            return [put_team_park(self.team, TeamPark(until=exported, imported=True))]
        return []

    def _history(self, role: Role) -> Iterator[Event]:
        """A damaged item stops the import, since it may hold an eviction or a deletion."""
        damage: list[str] = []
        yield from takewhile(lambda _: not damage, newest_first(self.ctx, role, damage))
        if damage:
            raise Unreadable(damage[0])
        if role.defined:
            pruned = load(self.ctx.store, origin_key(self.team, role.name, role.revision), Events)
            yield from reversed(pruned.events if pruned else ())

    def _revision(self, role: str, revision: Revision) -> Put:
        return Put(layout.revision_key(self.team, role, revision.number), encode(revision), None)

    def _past(self, past: RolePast) -> Imported:
        store = self.ctx.store
        receipt = load(
            store, self._receipt_key(Partition.ROLE, identity(past.role), past.as_of), ImportReceipt
        )
        writes: Sequence[Write]
        if saved := past.checkpoint:
            writes = [put_checkpoint(self.team, past.role, saved)]
            # One that is stored here is the same, or else has been saved here since.
            same = store.get(writes[0].key) is not None
            has_place = receipt and saved.number <= receipt.checkpoint
        elif past.revision:
            writes = [self._revision(past.role, past.revision)]
            same = load(store, writes[0].key, Revision) == past.revision
            has_place = receipt and past.revision.number <= receipt.revision
        else:
            events = past.events.events if past.events else ()
            writes = event_writes(self.team, past.role, events)
            stored = load(store, writes[0].key, Events)
            same = bool(stored and stored.events == events)
            has_place = receipt and events[-1].number <= receipt.events
        if same:
            return _UNCHANGED
        if has_place or (self.dry_run and not store.get(layout.role_key(self.team, past.role))):
            self._commit(writes)
            return Imported(fate=ImportOutcome.ADDED)
        note = "the role has a history of its own here, so the exported one was not imported"
        return Imported(fate=ImportOutcome.KEPT, notes=(note,))

    def _marker(self, marker: Marker) -> Imported:
        now = self.ctx.clock()
        if marker.day > now.date():
            self._skip(bar_marker(self.team, marker.role, marker.day).key)
            raise BadInput("a marker for a day to come would mute that day's alert; remove it")
        key = layout.marker_key(self.team, marker.role, marker.day)
        if self.ctx.store.get(key):
            return _UNCHANGED
        if self._is_barred(marker.role, marker.day):
            return _KEPT
        role = load(self.ctx.store, layout.role_key(self.team, marker.role), Role)
        if not self.dry_run and not markers.has_place(role, marker.day, now.date()):
            raise BadInput("its role was not imported; mend that, and import again")
        self._commit([Put(key, encode(replace(marker, at=min(marker.at, now))), ABSENT)])
        notes = (future_warning("it", marker.at),) if marker.at > now else ()
        return Imported(fate=ImportOutcome.ADDED, notes=notes)

    def _is_barred(self, role: str, day: date) -> bool:
        return self.ctx.store.get(bar_marker(self.team, role, day).key) is not None

    def _presence(self, presence: Presence) -> Imported:
        key, now = layout.presence_key(self.team, presence.agent), self.ctx.clock()
        item = self.ctx.store.get(key)
        stored = decode(item, Presence) if item else None
        if stored == presence:
            return _UNCHANGED
        receipt = self._receipt_key(Partition.PRESENCE, presence)
        if stored and not merging.beat_is_newer(presence, stored, now):
            return self._skip(receipt)
        beat = replace(
            presence, agent=(stored or presence).agent, last_seen=min(presence.last_seen, now)
        )
        warning = future_warning("it", presence.last_seen) if presence.last_seen > now else None
        return self._store_once(key, item, beat, receipt, warning)

    def _message(self, partition: Partition, message: Message) -> Imported:
        now = self.ctx.clock()
        key = layout.message_key(partition, self.team, message.member, message.name)
        keys, incoming = [key], unverified(message) if self.ctx.key else message
        if partition is Partition.INBOX and addressed_role(message.member):
            keys.append(
                layout.message_key(Partition.SET_ASIDE, self.team, message.member, message.name)
            )
            key = keys[bool(message.handled)]
        if stored := next(filter(None, (load_message(self.ctx, each) for each in keys)), None):
            return _UNCHANGED if stored.body in (message.body, incoming.body) else _KEPT
        if self.ctx.store.get(removal_receipt_key(self.team, message)):
            return _KEPT
        if partition is Partition.INBOX and self._archived_here(message):
            return _KEPT
        warning = future_warning("it", message.at) if message.at > now else None
        body_id = None if self.dry_run else share_body(self.ctx, self.team, incoming.body)
        clamped = as_stored(replace(incoming, at=min(message.at, now)), body_id)
        receipt = self._message_receipt_key(partition, message)
        counted = partition is Partition.INBOX and message.counted
        opened = open_mailbox(self.ctx, self.team, message.member) if counted else None
        if opened:
            mail.arrive_by_import(opened.change, clamped)
        return self._store_once(key, None, clamped, receipt, warning, opened)

    def _archived_here(self, message: Message) -> bool:
        key = layout.message_key(
            Partition.ARCHIVE, self.team, message.member, archived_name(message)
        )
        copy = load_message(self.ctx, key)
        if copy is None or copy.body != message.body:
            return False
        return self.ctx.store.get(self._message_receipt_key(Partition.ARCHIVE, copy)) is None

    def _message_receipt_key(self, partition: Partition, message: Message) -> Key:
        return message_receipt_key(self.team, partition, message)

    def _task(self, task: Task) -> Imported:
        key = layout.task_key(self.team, task.name)
        item = self.ctx.store.get(key)
        stored = decode(item, Task) if item else None
        if stored == task:
            return _UNCHANGED
        receipt, stored_receipt = (
            self._receipt_key(Partition.TASK, task),
            self._receipt_key(Partition.TASK, stored),
        )
        if stored and not merging.task_is_newer(
            task, stored, self.ctx.clock(), lambda: self.ctx.store.get(stored_receipt) is not None
        ):
            return self._skip(receipt)
        note = status_warning(task)
        return self._store_once(key, item, task, receipt, note.text() if note else None)

    def _skip(self, receipt: Key) -> Imported:
        """Skip a record for good, so that one dated in the future does not win later."""
        if not self.ctx.store.get(receipt):
            self._commit([put_import_receipt(receipt)])
        return _KEPT

    def _store_once(
        self,
        key: Key,
        item: Item | None,
        new: Record,
        receipt: Key,
        warning: str | None,
        opened: OpenRole | None = None,
    ) -> Imported:
        """Store a record unless it was imported before, and so has since been changed here."""
        if self.ctx.store.get(receipt):
            return _KEPT
        if not self.dry_run:
            writes: list[Write] = [
                Put(key, encode(new), version_of(item)),
                put_import_receipt(receipt),
            ]
            commit_mail(self.ctx, opened, writes)
        outcome = ImportOutcome.UPDATED if item else ImportOutcome.ADDED
        return Imported(fate=outcome, notes=(warning,) if warning else ())

    def _receipt_key(self, *what: object) -> Key:
        return import_receipt_key(self.team, *what)

    def _commit(self, writes: Sequence[Write]) -> None:
        if not self.dry_run:
            self.ctx.store.commit(writes)


def _config(role: str, text: str | None, exported: ExportedRole | None) -> RoleConfig | None:
    if text is None:
        return None
    bounded("the document", text, DOCUMENT_BYTES)
    return read_config(text, f"{role}.md", document_format(exported))
