"""A team's records, written as an OKF folder."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from typing import BinaryIO, NamedTuple
from urllib.parse import quote

import msgspec

from watchbill.documents.markdown import as_text
from watchbill.documents.paths import Kind, Place, agent_files, record_name
from watchbill.documents.task_document import write_task
from watchbill.fold.alerts.markers import Marker
from watchbill.fold.names import identity
from watchbill.fold.presence import Presence
from watchbill.fold.roles.events import Event, EventKind
from watchbill.fold.times import spell_hours
from watchbill.operations.transfer import ExportedRole, ExportRow, RolePast, TransferRecord
from watchbill.transfer import file_formats
from watchbill.transfer.folders.manifest import (
    AS_WRITTEN,
    RECORD,
    FileHash,
    Manifest,
    RecordLine,
    Written,
)
from watchbill.transfer.folders.safe_names import SafePaths, safe_name
from watchbill.transfer.folders.staging import Staging
from watchbill.transfer.strict_yaml import strict_role, strict_task

_FOLDERS = {
    "roles": "Each role's document, leases, escalation markers and history",
    "presence": "The last beat of each agent",
    "member": "Inboxes and archives",
    "task": "Tasks, as last synced",
}
_MILESTONES = (
    EventKind.DEFINED,
    EventKind.IMPORTED,
    EventKind.HANDED_OFF,
    EventKind.PARKED,
    EventKind.UNPARKED,
    EventKind.DELETED,
)


def _log_line(role: str, event: Event) -> str:
    what = ", ".join(filter(None, (role, event.agent, event.detail)))
    return f"* **{event.kind.replace('_', ' ').capitalize()}**: {as_text(what)}\n"


class _RoleRecord(NamedTuple):
    """A role's `RECORD`, which grows as its past is read, and the last numbers that it may hold."""

    role: str
    path: str
    file_hash: FileHash
    last_event: int
    last_revision: int
    last_checkpoint: int


class Writer:
    """With no staging it writes nothing, and only works out the manifest.

    The list of files goes to `spool`, since a large team's would take most of the memory.
    """

    def __init__(self, team: str, staging: Staging | None, spool: BinaryIO) -> None:
        self.team, self.staging, self.spool = team, staging, spool
        self.paths = SafePaths()
        self.count = 0
        self.top_folders: set[str] = set()
        # The records that exist and could not be written.
        self.unread: set[str] = set()
        self.roles: dict[str, _RoleRecord] = {}
        self.roster: dict[str, Presence] = {}
        self.role_lines: list[str] = []
        self.milestones: list[tuple[datetime, int, str]] = []

    def files(self) -> Iterator[tuple[str, Written]]:
        self.spool.seek(0)
        return map(msgspec.json.Decoder(tuple[str, Written]).decode, self.spool)

    def write(
        self, rows: Iterable[ExportRow], rescue: Callable[[str], Iterable[RolePast]]
    ) -> Manifest:
        """Returns the manifest, apart from its `files`."""
        unreadable = []
        for row in rows:
            if row.unreadable:
                unreadable.append(row.unreadable)
                if row.record:
                    self.unread.add(row.record)
                    for past in rescue(row.record):
                        self._add_past(past)
            elif row.piece:
                self._add(row.piece)
        for name, agent in agent_files(self.roster).items():
            text = file_formats.write_presence(self.roster[agent])
            self._put(Place(Kind.PRESENCE, name=name), record_name(Kind.PRESENCE, agent), text)
        for each in self.roles.values():
            self._list(each.path, each.file_hash, record_name(Kind.ROLE, each.role))
        # The index and the log need the memory.
        self.roles.clear()
        self._write("index.md", self._index())
        self._write("log.md", self._log())
        folder, names = safe_name(self.team), self.paths.true_names
        return Manifest(team=self.team, folder=folder, names=names, unreadable=unreadable)

    def _add(self, record: TransferRecord) -> None:
        if record.role and record.role.saved:
            self._add_role(record.role.saved)
        elif record.past:
            self._add_past(record.past)
        elif record.marker:
            self._add_marker(record.marker)
        elif record.presence:
            self.roster[record.presence.agent] = record.presence
        elif message := record.inbox or record.archive:
            place = Place(
                Kind.INBOX if record.inbox else Kind.ARCHIVE, message.member, message.name
            )
            self._put(place, record_name(*place), file_formats.write_message(message))
        elif record.task:
            place, text = Place(Kind.TASK, name=record.task.name), write_task(record.task)
            self._put(place, record_name(*place), strict_task(text), text)

    def _add_marker(self, marker: Marker) -> None:
        role = self.roles.get(identity(marker.role))
        place = Place(Kind.MARKER, role.role if role else marker.role, f"{marker.day}.md")
        if role:
            self._put(place, record_name(*place), file_formats.write_marker(marker))
        else:
            self.unread.add(record_name(*place))

    def _add_role(self, exported: ExportedRole) -> None:
        role, record = exported.role.to_role(), record_name(Kind.ROLE, exported.role.name)
        self.roles[identity(role.name)] = kept = _RoleRecord(
            role=role.name,
            path=self.paths.new_file(("roles", role.name), RECORD),
            file_hash=FileHash(),
            last_event=role.events,
            # The revision in force is on the record's first line.
            last_revision=role.revision - bool(role.defined),
            last_checkpoint=role.checkpoint.number if role.checkpoint else 0,
        )
        self._record(kept, RecordLine(exported=exported))
        if role.defined and exported.revision:
            text = exported.revision.text
            path = self._put(
                Place(Kind.ROLE, name=f"{role.name}.md"), record, strict_role(text), text
            )
            summary = f"{role.defined.policy}, with an SLA of {spell_hours(role.defined.sla_hours)}"
            self.role_lines.append(f"* [{as_text(role.name)}]({quote(path)}) - {summary}\n")
        for name, lease in file_formats.lease_files(role).items():
            text = file_formats.write_lease(role.name, lease)
            self._put(Place(Kind.LEASE, role.name, name), record, text)

    def _add_past(self, past: RolePast) -> None:
        """Leaves out what was written after the role itself was read."""
        role = self.roles.get(identity(past.role))
        events = past.events.events if past.events else ()
        if role is None or (events and events[-1].number > role.last_event):
            return
        if past.revision and past.revision.number > role.last_revision:
            return
        if past.checkpoint and past.checkpoint.number > role.last_checkpoint:
            return
        line = RecordLine(revision=past.revision, events=past.events, checkpoint=past.checkpoint)
        self._record(role, line)
        noted = (event for event in events if event.kind in _MILESTONES)
        self.milestones += [(each.at, each.number, _log_line(role.role, each)) for each in noted]

    def _record(self, role: _RoleRecord, line: RecordLine) -> None:
        data = msgspec.json.encode(line) + b"\n"
        role.file_hash.add(data)
        if self.staging:
            self.staging.append(role.path, data)

    def _put(self, place: Place, record: str, text: str, as_written: str | None = None) -> str:
        path = self.paths.new_file(place.folder, place.name)
        self._write(path, text, record)
        if as_written is not None and as_written != text:
            beside = self.paths.new_file(place.folder, place.name + AS_WRITTEN)
            self._write(beside, as_written, record)
        return path

    def _write(self, path: str, text: str, record: str = "") -> None:
        data = text.encode()
        self._list(path, FileHash(data), record)
        if self.staging:
            self.staging.append(path, data)

    def _list(self, path: str, file_hash: FileHash, record: str) -> None:
        self.count += 1
        self.top_folders.add(path.partition("/")[0])
        entry = (path, Written(hash=str(file_hash), record=record))
        self.spool.write(msgspec.json.encode(entry) + b"\n")

    def _index(self) -> str:
        used = self.top_folders
        folders = [
            f"* [{name}]({name}/) - {what}\n" for name, what in _FOLDERS.items() if name in used
        ]
        roles = ["\n# Roles\n\n", *self.role_lines] if self.role_lines else []
        return "".join([f"# Team {as_text(self.team)}\n\n", *folders, *roles])

    def _log(self) -> str:
        days: dict[str, list[str]] = defaultdict(list)
        for at, _, line in sorted(self.milestones, key=lambda each: each[:2])[::-1]:
            days[at.date().isoformat()].append(line)
        groups = [f"\n## {day}\n{''.join(lines)}" for day, lines in days.items()]
        return "".join([f"# Log of team {as_text(self.team)}\n", *groups])
