"""Replacing an earlier export without losing any file that a user added or edited."""

import hashlib
import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

import msgspec
from msgspec.structs import replace

from watchbill.documents.disk import shown, some
from watchbill.documents.paths import Kind, past_name, record_name
from watchbill.fold.errors import BadInput
from watchbill.operations.transfer import RolePast
from watchbill.transfer.folders.manifest import MANIFEST, RECORD, FileHash, Manifest, RecordLine
from watchbill.transfer.folders.safe_names import folded


class Replacement:
    """The constructor checks every file that would be replaced, and changes nothing."""

    def __init__(self, target: Path, new: Manifest, earlier: Manifest, unread: set[str]) -> None:
        self.target, self.written = target, list(new.files)
        taken = set(map(folded, new.files))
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
        for folder in {(target / path).parent for path in touched}:
            require_inside(target, folder)
        found = {path: file_hash for path in touched if (file_hash := hash_of(target / path))}
        ours = {
            (folded(path), file_hash)
            for each in (earlier, new)
            for path, file_hash in each.hashes()
        }
        if edited := [
            path for path, file_hash in found.items() if (folded(path), file_hash) not in ours
        ]:
            raise BadInput(
                f"the export would replace or remove what was added or edited in {shown(target)}"
                f" ({some(edited)}); move or delete those files, or export to another folder",
                files=edited,
            )
        self.interim = replace(self.final, names=every_name, replacing=found)

    def apply(self, staging: Path) -> None:
        """Wherever this stops, the manifest knows each file, so the export can be run again."""
        self.target.mkdir(mode=0o700, parents=True, exist_ok=True)
        # An earlier export's files may stay in the folder. Some file systems have no modes.
        with suppress(PermissionError):
            self.target.chmod(0o700)
        self._write_manifest(staging, self.interim)
        for path in self.stale:
            (self.target / path).unlink(missing_ok=True)
            with suppress(OSError):
                os.removedirs((self.target / path).parent)
        for path in self.written:
            self._move_in(staging, path)
        self._write_manifest(staging, self.final)

    def _write_manifest(self, staging: Path, manifest: Manifest) -> None:
        text = msgspec.json.format(msgspec.json.encode(manifest)) + b"\n"
        stage(staging, MANIFEST, text)
        self._move_in(staging, MANIFEST)

    def _move_in(self, staging: Path, path: str) -> None:
        file = self.target / path
        file.parent.mkdir(parents=True, exist_ok=True)
        staged(staging, path).replace(file)


def stage(staging: Path, path: str, data: bytes) -> None:
    """Add to a file that only its owner can read, as an export holds sessions, secrets and mail."""
    with open(staged(staging, path), "ab", opener=partial(os.open, mode=0o600)) as stream:
        stream.write(data)


def staged(staging: Path, path: str) -> Path:
    """Where a file waits to be moved in. The place is flat, since folders are slow to make."""
    return staging / hashlib.sha256(path.encode()).hexdigest()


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


def require_inside(directory: Path, path: Path) -> None:
    if not Path(os.path.realpath(path)).is_relative_to(os.path.realpath(directory)):
        raise BadInput(f"{shown(path)} leads out of {shown(directory)}; export to another folder")


def hash_of(path: Path) -> str | None:
    """A file's hash, or None if nothing is there. A link or a folder matches no exported file."""
    try:
        if not stat.S_ISREG(path.lstat().st_mode):
            return "not a file"
    except FileNotFoundError:
        return None
    file_hash = FileHash()
    with path.open("rb") as stream:
        while chunk := stream.read(64 * 1024):
            file_hash.add(chunk)
    return str(file_hash)
