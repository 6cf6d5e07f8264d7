"""What an export adds to a team's Markdown, so that nothing is lost."""

import hashlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

import msgspec
from msgspec.structs import replace

from watchbill.documents.disk import is_file, read_text, shown
from watchbill.fold.errors import BadInput
from watchbill.fold.roles.events import Events, Revision
from watchbill.fold.roles.mailbox import Checkpoint
from watchbill.operations.transfer import ExportedRole
from watchbill.store.protocol import FORMAT

MANIFEST = "watchbill.json"
# In a role's folder: its state on the first line, then its revisions, history and checkpoints.
RECORD = "record.jsonl"
# The suffix of the original, kept beside a document that was rewritten as strict YAML.
AS_WRITTEN = ".as-written"

_MANIFEST_BYTES = 1024**3


class FileHash:
    """A hash of a file's content that ignores line endings, since git may convert them."""

    __slots__ = ("_hash",)

    def __init__(self, data: bytes = b"") -> None:
        self._hash = hashlib.sha256()
        self.add(data)

    def add(self, data: bytes) -> None:
        self._hash.update(data.replace(b"\r", b""))

    def __str__(self) -> str:
        return self._hash.hexdigest()[:32]


class Written(msgspec.Struct, kw_only=True, omit_defaults=True, gc=False):
    hash: str = msgspec.field(name="digest")
    # The stored record that the file shows; see `record_name`.
    record: str = ""


class Manifest(msgspec.Struct, kw_only=True):
    format: int = FORMAT
    team: str
    # The name that the team's folder was given.
    folder: str
    # By path, the true name of each file or folder whose own name would not be safe on disk.
    names: dict[str, str] = {}
    # What the export wrote, and so what the next one may replace or remove.
    files: dict[str, Written] = {}
    # Stored records that were left out because they are damaged.
    unreadable: list[str] = []
    # Set until the export is complete: the hashes of the files that it is replacing.
    replacing: dict[str, str] | None = None

    def hashes(self) -> Iterator[tuple[str, str]]:
        yield from ((path, file.hash) for path, file in self.files.items())
        yield from (self.replacing or {}).items()

    def warnings(self) -> Iterator[str]:
        if self.replacing is not None:
            yield "the export was interrupted, so files may be missing or out of date"
        for problem in self.unreadable:
            yield f"the export lacks a record, or holds an older copy of it: {problem}"

    def true_path(self, path: str) -> str:
        if not self.names:
            return path
        parts = path.split("/")
        return "/".join(
            self.names.get("/".join(parts[:depth]), part) for depth, part in enumerate(parts, 1)
        )


class RecordLine(msgspec.Struct, kw_only=True, omit_defaults=True):
    exported: ExportedRole | None = msgspec.field(default=None, name="saved")
    revision: Revision | None = None
    events: Events | None = None
    checkpoint: Checkpoint | None = None


def write_manifest(stream: BinaryIO, head: Manifest, files: Iterable[tuple[str, Written]]) -> None:
    """Each file gets one line, so that a long list of them need not be in memory."""
    encode = msgspec.json.encode
    before, after = msgspec.json.format(encode(replace(head, files={}))).split(b'"files": {}')
    stream.write(before + b'"files": {')
    for number, (path, file) in enumerate(files):
        stream.write(b"%s\n    %s: %s" % (b"," if number else b"", encode(path), encode(file)))
    stream.write(b"\n  }" + after + b"\n")


def read_manifest(folder: Path) -> Manifest | None:
    path = folder / MANIFEST
    if not is_file(path):
        return None
    try:
        manifest = msgspec.json.decode(read_text(path, limit=_MANIFEST_BYTES), type=Manifest)
    except msgspec.DecodeError as error:
        raise BadInput(f"{shown(path)} is damaged ({error}); export to a new folder") from None
    if manifest.format > FORMAT:
        raise BadInput(f"{shown(path)} was written by a later release; upgrade Watchbill")
    return manifest
