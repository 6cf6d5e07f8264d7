"""Moving a team in and out, a batch of records at a time."""

from datetime import datetime
from enum import StrEnum

import msgspec

from watchbill.fold.alerts.markers import Marker
from watchbill.fold.inbox import Message
from watchbill.fold.presence import Presence
from watchbill.fold.record import Record
from watchbill.fold.roles.events import Events, Revision
from watchbill.fold.roles.mailbox import Checkpoint
from watchbill.fold.roles.role import UnreadFile
from watchbill.fold.tasks import Task
from watchbill.operations.base import Reply, Request
from watchbill.operations.batches import require_batch
from watchbill.operations.flat_role import FlatLease, FlatRole


class ExportedRole(Record, frozen=True, kw_only=True):
    """What an export knows of a role beyond its documents."""

    role: FlatRole
    revision: Revision | None = None
    # While a role reads UNKNOWN, its incidents are kept in this record beside its own.
    stand_in: FlatRole | None = None


class RoleImport(Record, frozen=True, kw_only=True):
    """One role's files. A role with very many leases arrives in parts, the newest first."""

    role: str
    # Left out if it is the text of the exported revision.
    document: str | None = None
    leases: tuple[FlatLease, ...] = ()
    # Its newest marker that is not in the future.
    marker: Marker | None = None
    unread_file: UnreadFile | None = msgspec.field(default=None, name="doubt")
    saved: ExportedRole | None = None
    # What its document's `checkpoint_ref` leads to.
    checkpoint: Checkpoint | None = None
    # Seats wait this long for holds on the store that it was exported from. With `saved`, the
    # default is a hold's default TTL. 0 says that none is running.
    longest_ttl_seconds: int | None = None
    # The longest lease in its exported history, which lengthens that wait for this role alone.
    recent_ttl_seconds: int = 0

    @property
    def times(self) -> set[datetime]:
        """The times that an import compares with what is stored, to tell which is newer."""
        revision = [self.saved.revision.at] if self.saved and self.saved.revision else []
        saved_at = [self.checkpoint.at] if self.checkpoint else []
        return {*revision, *saved_at, *(lease.refreshed_at for lease in self.leases)}


class RolePast(Record, frozen=True, kw_only=True):
    """An earlier revision of an exported role, some of its history, or a checkpoint."""

    role: str
    # When the exported role was last written, which tells one export of it from another.
    as_of: datetime | None = None
    revision: Revision | None = None
    events: Events | None = None
    checkpoint: Checkpoint | None = None


class TransferRecord(Record, frozen=True, kw_only=True):
    """One of the fields after `path` is set."""

    # The file that it came from, for messages. Alone, it names a record that an export lacks.
    path: str = ""
    role: RoleImport | None = None
    past: RolePast | None = None
    marker: Marker | None = None
    presence: Presence | None = None
    # One that says how it was `handled` is set aside.
    inbox: Message | None = None
    archive: Message | None = None
    task: Task | None = None


class ImportRequest(Request, kw_only=True):
    """Send a role in an earlier request than its markers and its past."""

    team: str
    pieces: tuple[TransferRecord, ...] = ()
    dry_run: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        require_batch("pieces", self.pieces)


class ImportOutcome(StrEnum):
    ADDED = "added"
    UPDATED = "updated"
    UNCHANGED = "unchanged"
    # What is stored is newer, so it stays.
    KEPT = "kept"
    UNUSABLE = "unusable"


class Imported(Reply, frozen=True, kw_only=True):
    fate: ImportOutcome
    notes: tuple[str, ...] = ()
    # Set if the role grants no seat before then, as holds on another store may be running.
    seats_wait_until: datetime | None = None


class ImportReply(Reply, frozen=True, kw_only=True):
    # One for each record of the request, in order.
    results: tuple[Imported, ...]
    at: datetime


class ExportRow(Reply, frozen=True, kw_only=True):
    """A record, or the name of one that could not be read and why. Roles come first."""

    piece: TransferRecord | None = None
    unreadable: str | None = None
    record: str | None = None
