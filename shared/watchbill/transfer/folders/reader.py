"""A team's folder, as coord-engine or an export wrote it, read into records."""

import math
import re
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import msgspec

from watchbill.documents.disk import is_file, is_folder, read_text, shown, some, walk
from watchbill.documents.faults import FileFault
from watchbill.documents.fields import FILE_BYTES
from watchbill.documents.frontmatter import read_duties
from watchbill.documents.paths import RESERVED, Kind, Place, file_at
from watchbill.documents.role_document import is_other_document, read_config
from watchbill.documents.subfolders import FOLDERS, is_typed_as
from watchbill.documents.task_document import NotATask, read_task
from watchbill.fold.alerts.markers import Marker
from watchbill.fold.errors import BadInput
from watchbill.fold.limits import HOLD_TTL_SECONDS, REQUEST_BYTES
from watchbill.fold.names import identity, role_name, team_name
from watchbill.fold.roles import moving
from watchbill.fold.roles.mailbox import Checkpoint
from watchbill.fold.roles.role import UnreadFile
from watchbill.fold.times import EPOCH
from watchbill.operations.flat_role import FlatLease
from watchbill.operations.transfer import ExportedRole, RoleImport, RolePast, TransferRecord
from watchbill.transfer import file_formats
from watchbill.transfer.checks import checked_lease
from watchbill.transfer.folders.manifest import (
    AS_WRITTEN,
    MANIFEST,
    RECORD,
    RecordLine,
    read_manifest,
)
from watchbill.transfer.folders.replacing import hash_of
from watchbill.transfer.merging import LEASES_PER_IMPORT, document_format

_CONTINUITY = re.compile(r"(?:\.?/)?team/[^/]+/(member/.+/continuity/.+\.json)")


class File(NamedTuple):
    # Within the team's folder on disk.
    path: str
    place: Place


@dataclass
class _RoleFiles:
    name: str
    document: File | None = None
    record: str | None = None
    leases: list[File] = field(default_factory=list)
    markers: list[File] = field(default_factory=list)
    unread_file: UnreadFile | None = None
    exported: ExportedRole | None = None


def team_folders(directory: Path) -> list[Path]:
    """The teams in a folder that holds `team/`. That folder itself will do, or one team's."""
    whole = directory.resolve()
    inner = directory / "team"
    # A team may itself be named `team`.
    is_team = whole.name == "team" and (is_file(inner / MANIFEST) or is_folder(inner / "roles"))
    parent = inner if is_folder(inner) and not is_team else directory
    if parent == directory and whole.parent.name == "team":
        return [whole]
    try:
        inside = sorted(parent.iterdir()) if parent.resolve().name == "team" else []
    except OSError as error:
        raise BadInput(f"{shown(parent)} cannot be read: {error.strerror}") from None
    folders = [each for each in inside if is_folder(each) and not each.name.startswith(".")]
    if not folders:
        raise BadInput(f"{shown(directory)} holds no team/TEAM folder; give the folder that does")
    return folders


class TeamFolder:
    """Names are listed at once, and files are read as their records are asked for.

    `longest_ttl` is that of a hold on the store that was exported, or 0 if none is running.
    """

    def __init__(self, folder: Path, longest_ttl: float = HOLD_TTL_SECONDS) -> None:
        self.folder, self._longest_ttl = folder, longest_ttl
        manifest = read_manifest(folder)
        # A folder that was renamed after the export names a new team.
        exported = manifest and manifest.folder == folder.name
        self.team = team_name("team", manifest.team if manifest and exported else folder.name)
        self.unusable: list[str] = []
        about_export = manifest.warnings() if manifest else ()
        self.warnings = [f"{self._shown(MANIFEST)}: {each}" for each in about_export]
        self.not_ours = 0
        self.files_read = 0
        self._roles: dict[str, _RoleFiles] = {}
        self._others: list[File] = []
        # Files under `roles/` that are no record, by the role that they seem to belong to.
        self._ignored: dict[str, list[str]] = {}
        self._as_written: dict[str, str] = {}
        self._continuity: set[str] = set()
        self._exported = manifest.files if manifest else {}
        for path, problem in walk(folder):
            true_path = manifest.true_path(path) if manifest else path
            with self._reporting(path):
                self._classify(path, true_path, problem)
        self.files = len(self._others) + sum(
            bool(role.document) + len(role.leases) + len(role.markers)
            for role in self._roles.values()
        )

    def roles(self, now: datetime) -> Iterator[TransferRecord]:
        """Roles are imported first, since markers and history need them."""
        for files in self._roles.values():
            for part in self._role_parts(files, now):
                self._ignored.pop(identity(files.name), None)
                yield part
        self.warnings += [
            f"{some([self._shown(path) for path in paths])}: not read, so no role was imported"
            " from there; a role's document is roles/NAME.md"
            for paths in self._ignored.values()
        ]

    def others(self) -> Iterator[TransferRecord]:
        for files in self._roles.values():
            yield from self._past(files)
        markers = [file for files in self._roles.values() for file in files.markers]
        for file in (*markers, *self._others):
            self.files_read += 1
            with self._reporting(file.path):
                if record := self._read(file):
                    yield record

    def _classify(self, path: str, true_path: str, problem: str | None) -> None:
        place = file_at(true_path)
        top, *below = true_path.split("/")
        if place and shown(path) != path:
            problem = "has a name that is not UTF-8; rename it"
        if problem and (place or top in ("", "roles", "presence", "member", "task")):
            error = BadInput(problem)
            if top == "roles" and below and not (place and place.kind is Kind.MARKER):
                is_document = bool(place and place.kind is Kind.ROLE)
                role = self._role(place.stem if place and is_document else below[0])
                self._mark_unread(role, path, error, document=is_document)
            raise error
        if true_path.endswith(AS_WRITTEN) and top in ("roles", "task"):
            self._as_written[true_path.removesuffix(AS_WRITTEN)] = path
        elif top == "roles" and below[1:] == [RECORD]:
            self._role(below[0]).record = path
        elif place is None or place.kind is Kind.REVISION:
            self._ignore(path, top, below, is_revision=place is not None)
        elif place.kind is Kind.ROLE:
            role = self._role(place.stem)
            if role.document:
                raise BadInput(f"names the same role as {role.document.path}; keep one of them")
            role.name, role.document = role_name("role", place.stem), File(path, place)
        elif place.kind is Kind.LEASE:
            self._role(place.owner).leases.append(File(path, place))
        elif place.kind is Kind.MARKER:
            self._role(place.owner).markers.append(File(path, place))
        else:
            self._others.append(File(path, place))

    def _ignore(self, path: str, top: str, below: list[str], *, is_revision: bool) -> None:
        self.not_ours += path != MANIFEST and path.rpartition("/")[2] not in RESERVED
        if "continuity" in below:
            self._continuity.add(path)
        for kind, name in FOLDERS.items():
            if top == name and not is_revision and is_typed_as(kind, self.folder / path):
                self.warnings.append(
                    f"{self._shown(path)}: a {kind} in a subfolder is not imported;"
                    f" move it to {name}/"
                )
                return
        if top == "roles" and below and below[-1] not in RESERVED and below[-1][0] != ".":
            owner = below[0] if below[1:] else Path(below[0]).stem
            self._ignored.setdefault(identity(owner), []).append(path)

    def _role(self, name: str) -> _RoleFiles:
        return self._roles.setdefault(identity(name), _RoleFiles(role_name("role", name)))

    def _role_parts(self, files: _RoleFiles, now: datetime) -> Iterator[TransferRecord]:
        files.exported = next((line.exported for line in self._record(files)), None)
        document, leases = self._document(files), self._leases(files)
        unreadable = files.unread_file and files.unread_file.document
        if files.exported and files.exported.revision and document is None and not unreadable:
            # As with `file delete`, removing the document removes the role.
            self.warnings.append(
                f"{self._shown(f'roles/{files.name}.md')}: the document was removed from the"
                " export, so the role is not imported; put it back to have the role"
            )
            files.exported, files.markers = None, []
            return
        marker = self._newest_marker(files, now)
        if not (document or leases or marker or files.unread_file or files.exported):
            return
        checkpoint = self._checkpoint(document) if document and not files.exported else None
        if files.exported and files.exported.revision and files.exported.revision.text == document:
            document = None
        path = self._shown(files.document.path if files.document else f"roles/{files.name}/")
        # Only an export has holds to wait for.
        longest_ttl = math.ceil(self._longest_ttl) if files.record else 0
        recent_ttl = self._recent_ttl(files) if longest_ttl else 0
        for start in range(0, max(len(leases), 1), LEASES_PER_IMPORT):
            part = RoleImport(
                role=files.name,
                document=document,
                leases=tuple(leases[start : start + LEASES_PER_IMPORT]),
                marker=marker,
                unread_file=files.unread_file,
                saved=files.exported,
                checkpoint=checkpoint,
                longest_ttl_seconds=longest_ttl,
                recent_ttl_seconds=recent_ttl,
            )
            yield TransferRecord(path=path, role=part)

    def _recent_ttl(self, files: _RoleFiles) -> int:
        commits = deque(
            (line.events for line in self._record(files) if line.events), moving.RECENT_COMMITS
        )
        holds = (hold for each in commits for hold in each.holds)
        return math.ceil(moving.longest_lease(holds, 0))

    def _document(self, files: _RoleFiles) -> str | None:
        if file := files.document:
            self.files_read += 1
            with self._reporting(file.path, role=files, document=True):
                text = self._text(file)
                if is_other_document(file.place.name, text) and not files.leases:
                    self.not_ours += 1
                    return None
                read_config(text, self._shown(file.path), document_format(files.exported))
                return text
        return None

    def _checkpoint(self, document: str) -> Checkpoint | None:
        """The continuity file that `checkpoint_ref` names. Any other reference is left alone."""
        named = _CONTINUITY.fullmatch(read_duties(document)[1] or "")
        if named is None:
            return None
        path = named[1]
        # Only a file that the walk listed is read, so a reference cannot lead out of the folder.
        if path not in self._continuity:
            self.warnings.append(
                f"{self._shown(path)}: a checkpoint_ref names it, but it is missing"
            )
            return None
        self.not_ours -= 1
        with self._reporting(path):
            return file_formats.read_continuity(read_text(self.folder / path, self._shown(path)))
        return None

    def _leases(self, files: _RoleFiles) -> list[FlatLease]:
        leases = []
        for file in files.leases:
            self.files_read += 1
            with self._reporting(file.path, role=files):
                lease = file_formats.read_lease(self._text(file), self._shown(file.path))
                leases.append(checked_lease(lease))
        return sorted(leases, key=lambda lease: lease.refreshed_at, reverse=True)

    def _newest_marker(self, files: _RoleFiles, now: datetime) -> Marker | None:
        for file in sorted(files.markers, key=lambda file: file.place.name, reverse=True):
            # `others` reports a bad file when it reads the markers.
            with suppress(BadInput):
                if (marker := self._marker(file)).day <= now.date():
                    return msgspec.structs.replace(marker, text=None)
        return None

    def _marker(self, file: File) -> Marker:
        day = file_formats.marker_day(file.place.stem)
        role = self._role(file.place.owner).name
        return file_formats.read_marker(self._text(file), self._shown(file.path), role, day)

    def _record(self, files: _RoleFiles) -> Iterator[RecordLine]:
        path, decode = files.record, msgspec.json.Decoder(RecordLine).decode
        if path is None:
            return
        with self._reporting(path):
            number = 0
            try:
                with (self.folder / path).open("rb") as stream:
                    while line := stream.readline(2 * REQUEST_BYTES):
                        number += 1
                        yield decode(line)
            except (msgspec.DecodeError, UnicodeError, RecursionError, OSError) as error:
                raise BadInput(f"line {number} is damaged ({error}); export it again") from None

    def _past(self, files: _RoleFiles) -> Iterator[TransferRecord]:
        if files.exported and files.record:
            path, as_of = self._shown(files.record), files.exported.role.written_at
            for line in self._record(files):
                if line.exported is None and line != RecordLine():
                    past = RolePast(
                        role=files.name,
                        as_of=as_of,
                        revision=line.revision,
                        events=line.events,
                        checkpoint=line.checkpoint,
                    )
                    yield TransferRecord(path=path, past=past)

    def _read(self, file: File) -> TransferRecord | None:
        path, place = self._shown(file.path), file.place
        if place.kind is Kind.MARKER:
            return TransferRecord(path=path, marker=self._marker(file))
        text = self._text(file)
        if place.kind is Kind.PRESENCE:
            return TransferRecord(path=path, presence=file_formats.read_presence(text, path))
        if place.kind is Kind.TASK:
            try:
                return TransferRecord(path=path, task=read_task(text, path, place.name))
            except NotATask:
                self.not_ours += 1
                return None
        modified = datetime.fromtimestamp((self.folder / file.path).stat().st_mtime, UTC)
        message = file_formats.read_message(
            text, path, place.owner, place.name, max(modified, EPOCH)
        )
        if place.kind is Kind.INBOX:
            return TransferRecord(path=path, inbox=message)
        return TransferRecord(path=path, archive=message)

    def _text(self, file: File) -> str:
        """The text as written, unless it or its strict copy was edited after the export."""
        path, beside = file.path, self._as_written.get(file.place.path)
        if beside and self._is_unedited(path) and self._is_unedited(beside):
            path = beside
        return read_text(self.folder / path, self._shown(path), FILE_BYTES)

    def _is_unedited(self, path: str) -> bool:
        with suppress(KeyError, OSError):
            return self._exported[path].hash == hash_of(self.folder / path)
        return False

    def _shown(self, path: str) -> str:
        return shown(f"team/{self.folder.name}/{path}")

    @contextmanager
    def _reporting(
        self, path: str, role: _RoleFiles | None = None, *, document: bool = False
    ) -> Iterator[None]:
        try:
            yield
        except BadInput as error:
            self.unusable.append(self._named(path, error))
            if role:
                self._mark_unread(role, path, error, document=document)

    def _named(self, path: str, error: BadInput) -> str:
        return str(error) if isinstance(error, FileFault) else f"{self._shown(path)}: {error}"

    def _mark_unread(
        self, files: _RoleFiles, path: str, error: BadInput, *, document: bool
    ) -> None:
        way_out = "define the role" if document else "claim or define the role"
        cause = (
            f"an imported file could not be read ({self._named(path, error)[:600]});"
            f" mend it and import again, or {way_out}"
        )
        if not (files.unread_file and files.unread_file.document):
            files.unread_file = UnreadFile(cause=cause, document=document)
