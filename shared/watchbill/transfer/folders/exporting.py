"""Putting an export in its folder, once all of the team has been read."""

import os
import tempfile
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from watchbill.documents.disk import shown
from watchbill.fold.errors import BadInput
from watchbill.operations.transfer import ExportRow
from watchbill.transfer.folders.manifest import (
    FileHash,
    read_manifest,
)
from watchbill.transfer.folders.replacing import Replacement, earlier_past, hash_of, require_inside
from watchbill.transfer.folders.safe_names import safe_name
from watchbill.transfer.folders.staging import Staging, make_private, open_private
from watchbill.transfer.folders.writer import Writer

_ROOT_INDEX = b'---\nokf_version: "0.2"\n---\n# Teams\n\n* [Teams](team/) - One folder for each\n'


class Exported(NamedTuple):
    folder: Path
    files: int
    unreadable: list[str]


def export(team: str, rows: Iterable[ExportRow], directory: Path, *, dry_run: bool) -> Exported:
    """Write `team/TEAM/` in the folder. An earlier export there stays until all has been read."""
    target = directory / "team" / safe_name(team)
    require_inside(directory, target)
    try:
        earlier = read_manifest(target)
        if earlier is None and target.exists() and any(target.iterdir()):
            raise BadInput(
                f"{shown(target)} holds files that no export wrote; export to another folder"
            )

        with ExitStack() as cleanup:
            staging, is_new = None, not os.path.lexists(target)
            if not dry_run:
                make_private(directory)
                scratch = tempfile.TemporaryDirectory(prefix=".export-", dir=directory)
                staging = Staging(Path(cleanup.enter_context(scratch), "team"), as_tree=is_new)
                make_private(staging.folder)
            spool = cleanup.enter_context(
                tempfile.TemporaryFile(dir=None if dry_run else directory)
            )
            writer = Writer(team, staging, spool)
            new = writer.write(
                rows, lambda name: earlier_past(target, earlier, name) if earlier else ()
            )
            if not is_new:
                new = replace(new, files=dict(writer.files()))
                replacement = Replacement(target, new, earlier or new, writer.unread)
                if staging:
                    replacement.apply(staging)
            elif staging:
                staging.add_manifest(new, writer.files())
                make_private(target.parent)
                staging.folder.rename(target)
        if not dry_run:
            _write_root_index(directory / "index.md")
    except OSError as error:
        where = shown(error.filename or directory)
        raise BadInput(f"{where} cannot be written: {error.strerror}") from None
    return Exported(target, writer.count, new.unreadable)


def _write_root_index(path: Path) -> None:
    """One that a user wrote stays as it is."""
    with suppress(FileExistsError), open(path, "xb", opener=open_private) as index:
        index.write(_ROOT_INDEX)
    # An earlier release left it open to all, and it may be another user's.
    with suppress(PermissionError):
        if hash_of(path) == str(FileHash(_ROOT_INDEX)):
            path.chmod(0o600)
