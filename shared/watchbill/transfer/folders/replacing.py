"""Replacing an earlier export without losing any file that a user added or edited."""

import io
import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace

from watchbill.documents.disk import shown, some
from watchbill.documents.paths import Kind, past_name, record_name
from watchbill.fold.errors import BadInput
from watchbill.operations.transfer import RolePast
from watchbill.transfer.folders.manifest import MANIFEST, RECORD, FileHash, Manifest, RecordLine
from watchbill.transfer.folders.safe_names import folded
from watchbill.transfer.folders.staging import Staging


class Replacement:
    """The constructor checks every file that would be replaced, and changes nothing."""

    def __init__(self, target: Path, new: Manifest, earlier: Manifest, unread: set[str]) -> None:
        self.target, self.written = target, list(new.files)
        taken = set(map(folded, new.files)) if unread else ()
        # The earlier export may hold the last good copy of a damaged record.
        kept = {
            path: file
            for path, file in earlier.files.items()
            if file.record in unread and folded(path) not in taken
        }
        every_name = earlier.names | new.names
        self.final = replace(new, files=new.files | kept, names=every_name if kept else new.names)
        # A lease that was released since would otherwise come back with the next import.
        self.stale = {*earlier.files, *(earlier.replacing or ())} - set(self.final.files)
        touched = sorted({*self.stale, *self.written})
        for folder in set(map(os.path.dirname, touched)):
            require_inside(target, f"{target}/{folder}")
        found = {path: file_hash for path in touched if (file_hash := hash_of(f"{target}/{path}"))}
        if edited := _edited(found, earlier, new):
            raise BadInput(
                f"the export would replace or remove what was added or edited in {shown(target)}"
                f" ({some(edited)}); move or delete those files, or export to another folder",
                files=edited,
            )
        self.interim = replace(self.final, names=every_name, replacing=found)

    def apply(self, staging: Staging) -> None:
        """Wherever this stops, the manifest knows each file, so the export can be run again."""
        # An earlier export's files may stay in the folder. Some file systems have no modes.
        with suppress(PermissionError):
            self.target.chmod(0o700)
        self._write_manifest(staging, self.interim)
        for path in self.stale:
            (self.target / path).unlink(missing_ok=True)
            with suppress(OSError):
                os.removedirs((self.target / path).parent)
        for path in self.written:
            staging.move_in(path, self.target)
        self._write_manifest(staging, self.final)

    def _write_manifest(self, staging: Staging, manifest: Manifest) -> None:
        staging.add_manifest(manifest, manifest.files.items())
        staging.move_in(MANIFEST, self.target)


def _edited(found: dict[str, str], earlier: Manifest, new: Manifest) -> list[str]:
    """The files whose hashes neither export gives them, under any spelling of their paths."""
    known = earlier.files
    changed = [path for path in found if path not in known or known[path].hash != found[path]]
    wanted = {found[path] for path in changed}
    ours = {
        (folded(path), file_hash)
        for each in (earlier, new)
        for path, file_hash in each.hashes()
        if file_hash in wanted
    }
    return [path for path in changed if (folded(path), found[path]) not in ours]


def earlier_past(target: Path, earlier: Manifest, name: str) -> Iterator[RolePast]:
    """The last good copy of a damaged revision or run of events, whose file is written anew."""
    kind, _, rest = name.partition("/")
    role = rest.partition("/")[0]
    for path, file in earlier.files.items() if kind == Kind.REVISION else ():
        if file.record != record_name(Kind.ROLE, role) or not path.endswith(f"/{RECORD}"):
            continue
        if hash_of(target / path) != file.hash:
            continue
        for text in (target / path).read_bytes().splitlines():
            line = msgspec.json.decode(text, type=RecordLine)
            revision = line.exported.revision if line.exported else line.revision
            if revision and name == past_name(role, revision=revision.number):
                yield RolePast(role=role, revision=revision)
            if line.events and name == past_name(role, last_event=line.events.events[-1].number):
                yield RolePast(role=role, events=line.events)


def require_inside(directory: Path, path: Path | str) -> None:
    if not Path(os.path.realpath(path)).is_relative_to(os.path.realpath(directory)):
        raise BadInput(f"{shown(path)} leads out of {shown(directory)}; export to another folder")


def hash_of(path: Path | str) -> str | None:
    """A file's hash, or None if nothing is there. A link or a folder matches no exported file."""
    try:
        if not stat.S_ISREG(os.lstat(path).st_mode):
            return "not a file"
    except FileNotFoundError:
        return None
    file_hash = FileHash()
    with io.FileIO(path) as stream:
        while chunk := stream.read(64 * 1024):
            file_hash.add(chunk)
    return str(file_hash)
