"""Storing one role of an import, and the past that its export holds."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import takewhile

from msgspec.structs import replace

from watchbill.documents.role_document import outdated_keys, read_config
from watchbill.fold.errors import Unreadable
from watchbill.fold.limits import DOCUMENT_BYTES, HOLD_TTL_SECONDS, bounded
from watchbill.fold.names import identity
from watchbill.fold.roles import asking, lifecycle, mail, moving, restoring
from watchbill.fold.roles.change import RoleChange
from watchbill.fold.roles.config import RoleConfig
from watchbill.fold.roles.events import Event, Events, Revision
from watchbill.fold.roles.role import Role
from watchbill.fold.times import after
from watchbill.operations.transfer import (
    ExportedRole,
    Imported,
    ImportOutcome,
    RoleImport,
    RolePast,
)
from watchbill.repository import layout
from watchbill.repository.audit import audit_role
from watchbill.repository.checkpoints import put_checkpoint, put_checkpoints
from watchbill.repository.context import Context
from watchbill.repository.history import newest_first
from watchbill.repository.import_receipts import (
    ImportReceipt,
    import_receipt_key,
    keep_receipt,
    marker_receipt_key,
    origin_key,
    put_import_receipt,
)
from watchbill.repository.layout import Partition
from watchbill.repository.outages import note_unknown_work
from watchbill.repository.records import encode, load
from watchbill.repository.roles import OpenRole, event_writes, open_role
from watchbill.repository.teams import TeamPark, load_team_park, put_team_park
from watchbill.store.protocol import Key, Put, Write
from watchbill.transfer import merging
from watchbill.transfer.merging import Merged, document_format, future_warning


def import_role(ctx: Context, team: str, incoming: RoleImport) -> Imported:
    opened = open_role(ctx, team, incoming.role)
    exported, role, marker = incoming.saved, opened.change.role, incoming.marker
    now = opened.change.now
    if incoming.document is None and exported and exported.revision:
        incoming = replace(incoming, document=exported.revision.text)
    if marker and (
        marker.day > now.date() or ctx.store.get(marker_receipt_key(team, role.name, marker.day))
    ):
        incoming = replace(incoming, marker=None)
    config = _config(incoming, incoming.document)
    future = _future_times(ctx, incoming, opened)
    wait = _wait_seconds(ctx, incoming, role)
    if exported and _is_unused(role):
        merged = _restore(ctx, opened, incoming, exported, config, future, bool(wait))
    else:
        current = _revision(ctx, role, role.revision) if role.revision else None
        merged = merging.merge(
            opened.change, incoming, config, current, lambda: _history(ctx, role), future
        )
        if role.defined is None:
            opened.writes += _team_park(ctx, opened.change, restored=False)
    change, until = opened.change, None
    if wait:
        team_waits = (note_unknown_work(ctx, team, after(now, wait)) - now).total_seconds()
        wait = max(team_waits, incoming.recent_ttl_seconds)
        if exported:
            moving.keep_running_on(change, theirs := exported.role.to_role())
            wait = moving.longest_lease(lifecycle.running_holds(theirs), wait)
        if wait > team_waits and not change.role.is_contended:
            note_unknown_work(ctx, team, after(now, wait), role.name)
    if wait and change.role.is_contended:
        moving.wait_for_old_store(change, role, wait)
        opened.writes.append(put_import_receipt(_wait_receipt_key(role, exported)))
        until = after(change.now, wait)
    if found := incoming.checkpoint:
        saved = mail.import_checkpoint(change, found, found.at in future)
        opened.writes += put_checkpoints(change.role, saved)
    if merged.defined and config and incoming.document is not None:
        opened.add_revision(incoming.document)
        merged.warnings += config.warnings
        merged.warnings += [
            f"{key} meant nothing, or something else, when this document was stored;"
            " define the role to have it read by today's rules"
            for key in outdated_keys(incoming.document, config.format)
        ]
    audit_role(ctx, opened, "import", before=role)
    opened.commit(ctx)
    outcome = ImportOutcome.KEPT if merged.kept else ImportOutcome.UNCHANGED
    if change.changed:
        outcome = ImportOutcome.UPDATED if opened.item else ImportOutcome.ADDED
    return Imported(fate=outcome, notes=(*merged.kept, *merged.warnings), seats_wait_until=until)


def _is_unused(role: Role) -> bool:
    """A deleted team may have left a role's last token, and no history."""
    return not (role.exists or role.events)


def _config(incoming: RoleImport, text: str | None) -> RoleConfig | None:
    if text is None:
        return None
    bounded("the document", text, DOCUMENT_BYTES)
    return read_config(text, f"{incoming.role}.md", document_format(incoming.saved))


def _future_times(ctx: Context, incoming: RoleImport, opened: OpenRole) -> set[datetime]:
    """The times that are or were in the future. Their receipts may not fit in one commit."""
    future = set()
    for instant in incoming.times:
        key = import_receipt_key(opened.change.role.team, "ahead", identity(incoming.role), instant)
        if instant > opened.change.now:
            keep_receipt(ctx, key)
            future.add(instant)
        elif opened.item and ctx.store.get(key):
            future.add(instant)
    return future


def _wait_seconds(ctx: Context, incoming: RoleImport, here: Role) -> float:
    """How long holds on another store may still work in a role, or 0 if none can.

    An export counts once.
    """
    exported, seconds = incoming.saved, incoming.longest_ttl_seconds
    if exported is None or seconds == 0:
        return (seconds or 0) if _is_unused(here) else 0
    theirs, revision = exported.role.to_role(), exported.revision
    if not _is_unused(here):
        same_past = revision is None or revision == _revision(ctx, here, revision.number)
        is_own = same_past and not moving.is_ahead(theirs, here)
        if is_own or ctx.store.get(_wait_receipt_key(here, exported)):
            return 0
    return seconds or HOLD_TTL_SECONDS


def _wait_receipt_key(role: Role, exported: ExportedRole | None) -> Key:
    as_of = exported and exported.role.written_at
    return import_receipt_key(role.team, "waited", identity(role.name), as_of)


def _restore(
    ctx: Context,
    opened: OpenRole,
    incoming: RoleImport,
    exported: ExportedRole,
    config: RoleConfig | None,
    future: set[datetime],
    will_wait: bool,
) -> Merged:
    """The role is stored before its history, so a claim meanwhile takes a later number."""
    now, unused, revision = opened.change.now, opened.change.role, exported.revision
    team, name = unused.team, unused.name
    role = asking.from_import(
        exported.role.to_role(), ctx.key.lineage if ctx.key else (), ctx.new_id
    )
    role = replace(
        role,
        team=team,
        name=name,
        defined=_config(incoming, revision.text if revision else None),
        mailbox=unused.mailbox if unused.mailbox.first_counted else role.mailbox,
        last_token=max(role.last_token, unused.last_token),
        tenures=tuple(dict.fromkeys((*role.tenures, *unused.unreported))),
    )
    if unused.stopping:
        # A restored holder could act beside the hold that the team's deletion cut off.
        incoming = replace(incoming, leases=())
    then = merging.restore(incoming, role, now)
    later = RoleChange(then.finished(), now)
    if not will_wait:
        restoring.retire_tokens(later)
    merged = merging.merge(later, incoming, config, revision, tuple, future, restored=True)
    opened.writes += _team_park(ctx, later, restored=True)
    later.events[:0] = then.events
    # With no edited file and nothing at stake, it is stored exactly as it was exported.
    later.changed |= will_wait and later.role.is_contended
    opened.change = later if later.changed else then
    if role.written_at > now:
        merged.warnings.append(future_warning("its record", role.written_at))
    if revision:
        opened.writes.append(_put_revision(team, name, revision))
    if exported.stand_in:
        copy = lifecycle.set_back(exported.stand_in.to_role(), now)
        stand_in = replace(unused, defined=role.defined, incidents=copy.incidents, ack=copy.ack)
        opened.writes.append(Put(layout.incident_key(team, name), encode(stand_in), None))
    checkpoint = role.checkpoint.number if role.checkpoint else 0
    receipt = ImportReceipt(events=role.events, revision=role.revision, checkpoint=checkpoint)
    opened.writes.append(Put(_receipt_key(team, name, role.written_at), encode(receipt), None))
    return merged


def _receipt_key(team: str, role: str, as_of: datetime | None) -> Key:
    return import_receipt_key(team, Partition.ROLE, identity(role), as_of)


def _team_park(ctx: Context, change: RoleChange, *, restored: bool) -> list[Write]:
    """A new role follows its team's park. If there is none, an exported one comes back."""
    if change.role.defined is None:
        return []
    park, exported = load_team_park(ctx, change.role.team), change.role.team_parked_until
    if park.until and park.until > change.now:
        if not (restored and park.imported):
            lifecycle.park_with_team(change, park.until)
    elif restored and exported and exported > change.now:
        return [put_team_park(change.role.team, TeamPark(until=exported, imported=True))]
    return []


def _history(ctx: Context, role: Role) -> Iterator[Event]:
    """A damaged item stops the import, since it may hold an eviction or a deletion."""
    damage: list[str] = []
    yield from takewhile(lambda _: not damage, newest_first(ctx, role, damage))
    if damage:
        raise Unreadable(damage[0])
    if role.defined:
        pruned = load(ctx.store, origin_key(role.team, role.name, role.revision), Events)
        yield from reversed(pruned.events if pruned else ())


def _revision(ctx: Context, role: Role, number: int) -> Revision | None:
    return load(ctx.store, layout.revision_key(role.team, role.name, number), Revision)


def _put_revision(team: str, role: str, revision: Revision) -> Put:
    return Put(layout.revision_key(team, role, revision.number), encode(revision), None)


def import_past(ctx: Context, team: str, past: RolePast, dry_run: bool) -> Imported:
    receipt = load(ctx.store, _receipt_key(team, past.role, past.as_of), ImportReceipt)
    writes: Sequence[Write]
    if saved := past.checkpoint:
        writes = [put_checkpoint(team, past.role, saved)]
        # One that is stored here is the same, or else has been saved here since.
        same = ctx.store.get(writes[0].key) is not None
        has_place = receipt and saved.number <= receipt.checkpoint
    elif past.revision:
        writes = [_put_revision(team, past.role, past.revision)]
        same = load(ctx.store, writes[0].key, Revision) == past.revision
        has_place = receipt and past.revision.number <= receipt.revision
    else:
        events = past.events.events if past.events else ()
        writes = event_writes(team, past.role, events)
        stored = load(ctx.store, writes[0].key, Events)
        same = bool(stored and stored.events == events)
        has_place = receipt and events[-1].number <= receipt.events
    if same:
        return Imported(fate=ImportOutcome.UNCHANGED)
    if has_place or (dry_run and not ctx.store.get(layout.role_key(team, past.role))):
        ctx.store.commit(writes)
        return Imported(fate=ImportOutcome.ADDED)
    note = "the role has a history of its own here, so the exported one was not imported"
    return Imported(fate=ImportOutcome.KEPT, notes=(note,))
