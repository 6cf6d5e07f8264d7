"""What an import does to a role. It adds what is newer, and never undoes a local change."""

from collections.abc import Callable, Collection, Iterable
from datetime import datetime, timedelta
from itertools import chain, takewhile

import msgspec
from msgspec.structs import replace

from watchbill.fold.names import identity
from watchbill.fold.roles import lifecycle, restoring
from watchbill.fold.roles.change import RoleChange
from watchbill.fold.roles.config import RoleConfig
from watchbill.fold.roles.events import Event, EventKind, Revision
from watchbill.fold.roles.role import Role
from watchbill.fold.roles.tenure import Lease, LeaseTerms
from watchbill.fold.times import EPOCH, stamp
from watchbill.operations.flat_role import FlatLease
from watchbill.operations.transfer import ExportedRole, RoleImport
from watchbill.store.protocol import FORMAT

# This is more than a role's record holds, so an exported role is imported in one part.
LEASES_PER_IMPORT = 120

_LOCAL_EDITS = (EventKind.DEFINED, EventKind.PARKED, EventKind.UNPARKED)
_ENDINGS = (EventKind.RELEASED, EventKind.EVICTED, EventKind.HANDED_OFF)


class Merged(msgspec.Struct):
    # Whether the imported document is now the role's latest revision.
    defined: bool = False
    # Why something in the files was left out.
    kept: list[str] = []
    warnings: list[str] = []


def document_format(exported: ExportedRole | None) -> int:
    """An exported document keeps the meaning that it had. Any other is read as a new one."""
    defined = exported and exported.role.defined
    return min(defined.format, FORMAT) if defined else FORMAT


def future_warning(what: str, instant: datetime) -> str:
    return f"{what} is dated {stamp(instant)}, which is in the future, so it counts from now"


def restore(incoming: RoleImport, exported: Role, now: datetime) -> RoleChange:
    """The exported role as it was last written, less leases whose files were changed or removed."""
    files = {_file_fields(lease) for lease in incoming.leases}
    leases = [lease for lease in exported.leases if _file_fields(lease) in files]
    role = replace(
        lifecycle.set_back(replace(exported, tenures=(*leases, *exported.unreported)), now),
        unattended_since=min(exported.unattended_since, now),
        marker=incoming.marker.day if incoming.marker else None,
        last_token=max([exported.last_token, *(lease.token or 0 for lease in leases)]),
    )
    role = replace(role, tenures=(*(_clamped(each, now) for each in role.leases), *role.unreported))
    change = RoleChange(role, role.written_at)
    change.update()
    if len(leases) < len(exported.leases):
        newest = max((lease.refreshed_at for lease in incoming.leases), default=now)
        change.update(unattended_since=min(role.unattended_since, newest))
        change.record(EventKind.IMPORTED, detail="lease files were changed after the export")
    if role.exclusive and len(change.role.granted) > 1:
        lifecycle.end_tokens(change)
        lifecycle.grant_newest(change)
    return change


def merge(
    change: RoleChange,
    incoming: RoleImport,
    config: RoleConfig | None,
    current: Revision | None,
    history: Callable[[], Iterable[Event]],
    future: Collection[datetime],
    *,
    restored: bool = False,
) -> Merged:
    """`config` is read from the imported document, and `history` gives the newest event first.

    `future` has the imported times that are in the future, or were at an earlier import.
    They came from a wrong clock, so they never count as newer, even once they have passed.
    """
    before, merged = change.role, Merged()
    # Nobody can claim a role whose document was unreadable, so that role counts as new too.
    new = not restored and (
        before.events == 0 or bool(before.unread_import and before.unread_import.document)
    )

    if config and (current is None or before.defined is None or current.text != incoming.document):
        if new or restored or _document_is_newer(before, incoming, current, history, future):
            lifecycle.define(change, config, EventKind.IMPORTED)
            if config.dormant_until != before.config.dormant_until:
                change.update(parked_by_command=_parked_by_command(incoming, config))
            if before.exists:
                change.update(unattended_since=before.unattended_since)
            merged.defined = True
        else:
            verb = "changed" if before.exists else "deleted"
            merged.kept.append(f"the role was {verb} here, so its document was not imported")
    if new and not change.role.exists:
        change.update(exists=True)
        change.record(EventKind.IMPORTED, detail="without a document")

    if incoming.saved and incoming.saved.role.last_token > change.role.last_token:
        change.update(last_token=incoming.saved.role.last_token)
    if incoming.marker and (change.role.marker is None or change.role.marker < incoming.marker.day):
        change.update(marker=incoming.marker.day)
    if new and (since := _vacancy_clock(change, incoming)) != change.role.unattended_since:
        change.update(unattended_since=since)
    if new or before.unread_import or (restored and incoming.unread_file):
        _track_unread_file(change, incoming)

    for lease in incoming.leases:
        if lease.refreshed_at > change.now:
            merged.warnings.append(future_warning(f"{lease.agent}'s lease", lease.refreshed_at))
    for lease in _newer_leases(change, incoming, history, future):
        if refusal := restoring.admit(change, _clamped(lease.to_tenure(), change.now)):
            merged.kept.append(refusal)
    if change.changed:
        change.forget_old_leases()
    return merged


def _parked_by_command(incoming: RoleImport, config: RoleConfig) -> bool:
    exported = incoming.saved.role if incoming.saved else None
    return bool(
        exported
        and exported.parked_by_command
        and exported.to_role().config.dormant_until == config.dormant_until
    )


def _document_is_newer(
    role: Role,
    incoming: RoleImport,
    current: Revision | None,
    history: Callable[[], Iterable[Event]],
    future: Collection[datetime],
) -> bool:
    """Documents carry no time, so one replaces only what an earlier import put there."""
    if current is None:
        return role.exists
    if incoming.saved and incoming.saved.revision and role.exists:
        exported = incoming.saved.revision
        if exported.text == incoming.document and exported.at not in future:
            return exported.at > current.at
        # The file was edited after the export, so it wins if nothing was edited here meanwhile.
        if exported == current:
            return True
    # The event that made the revision has the revision's time. Imports record other events too,
    # so the revision is an import's only if no local edit has that time.
    imported = False
    for event in takewhile(lambda event: event.at >= current.at, history()):
        made_then = event.at == current.at
        if event.kind is EventKind.DELETED or (made_then and event.kind in _LOCAL_EDITS):
            return False
        imported |= made_then and event.kind is EventKind.IMPORTED
    return imported


def _vacancy_clock(change: RoleChange, incoming: RoleImport) -> datetime:
    """When the role became unattended, going by its files. An import does not reset that."""
    leases: list[LeaseTerms] = [*incoming.leases, *change.role.leases]
    if leases:
        return min(max(lease.refreshed_at for lease in leases), change.now)
    if incoming.marker is None:
        return change.role.unattended_since
    marked = min(incoming.marker.at, change.now - timedelta(seconds=1))
    return marked - timedelta(
        seconds=min(change.role.sla_seconds, (marked - EPOCH).total_seconds())
    )


def _track_unread_file(change: RoleChange, incoming: RoleImport) -> None:
    """Mark the role as having an unreadable file, or clear the mark once the file is mended."""
    was = change.role.unread_import
    unread = incoming.unread_file or (
        incoming.saved.role.unread_import if incoming.saved and was else None
    )
    if unread != was and (unread or change.role.defined or not (was and was.document)):
        change.update(unread_import=unread)
        change.record(EventKind.IMPORTED, detail=unread.cause if unread else "every file was read")


def _newer_leases(
    change: RoleChange,
    incoming: RoleImport,
    history: Callable[[], Iterable[Event]],
    future: Collection[datetime],
) -> list[FlatLease]:
    """The leases that are later than all that is known here of their agents, newest first."""
    # An export knows more of a lease than its file says, such as a short TTL.
    whole = {
        _file_fields(each): each for each in (incoming.saved.role.leases if incoming.saved else ())
    }
    known = {identity(lease.agent): lease.refreshed_at for lease in change.role.leases}

    def is_after(lease: FlatLease, instant: datetime) -> bool:
        return instant < lease.refreshed_at and lease.refreshed_at not in future

    def is_newer(lease: FlatLease) -> bool:
        last = known.get(identity(lease.agent))
        return last is None or is_after(lease, last)

    leases = [whole.get(_file_fields(lease), lease) for lease in incoming.leases if is_newer(lease)]
    oldest = min(
        (EPOCH if lease.refreshed_at in future else lease.refreshed_at for lease in leases),
        default=None,
    )
    earliest: Event | None = None
    for event in chain(reversed(change.events), history()) if oldest else ():
        if oldest and event.at < oldest:
            earliest = None
            break
        if earliest is None or event.number == earliest.number - 1:
            earliest = event
        if event.kind is EventKind.DELETED:
            leases = [lease for lease in leases if is_after(lease, event.at)]
        elif event.agent:
            at = event.at if event.kind in _ENDINGS else event.refreshed_at or event.at
            known[identity(event.agent)] = max(at, known.get(identity(event.agent), at))
    if earliest and earliest.number > 1:
        # The history before this was pruned, and may have held the end of an older lease.
        leases = [lease for lease in leases if is_after(lease, earliest.at)]
    newer = []
    for lease in sorted(leases, key=lambda lease: lease.refreshed_at, reverse=True):
        if is_newer(lease):
            known[identity(lease.agent)] = lease.refreshed_at
            newer.append(lease)
    return newer


def _file_fields(lease: LeaseTerms) -> tuple[str, datetime, str]:
    return lease.agent, lease.refreshed_at, lease.summary


def _clamped(lease: Lease, now: datetime) -> Lease:
    return replace(lease, since=min(lease.since, now), refreshed_at=min(lease.refreshed_at, now))
