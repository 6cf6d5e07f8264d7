"""The files of a backup: copying a SQLite store, zipping it, and putting it in another's place."""

import os
import shutil
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from datetime import datetime
from pathlib import Path
from typing import BinaryIO
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile

import msgspec

from watchbill.fold.errors import BadInput
from watchbill.private_file import sync_folder
from watchbill.store.protocol import Corrupt, Store
from watchbill.store.sqlite import SqliteStore
from watchbill.store.sqlite_file import SqliteFile

MANIFEST = "watchbill-backup.json"


class Manifest(msgspec.Struct):
    taken_at: datetime
    # A zip whose directory is damaged can lose a name without failing any checksum.
    files: list[str]


def copy_store(path: Path, copy: Path) -> None:
    """The store may be in use meanwhile."""
    SqliteStore(path).copy_to(copy)


@contextmanager
def open_checked(path: Path, if_damaged: Callable[[str], Exception]) -> Iterator[Store]:
    """Open a copy of a store, once the whole file has been found sound."""
    with closing(SqliteStore(path)) as store:
        if damage := store.damage() if path.exists() else "it is missing":
            raise if_damaged(damage)
        yield store


def lock_for_replacing(path: Path, held: ExitStack) -> Store | None:
    """Keep writers out until `held` ends. It is None if the store is missing or cannot be read."""
    if not path.exists():
        return None
    store = held.enter_context(closing(SqliteStore(path)))
    try:
        held.enter_context(store.writers_held())
        store.partitions()
    except Corrupt:
        return None
    return store


def is_damaged(path: Path) -> bool:
    with closing(SqliteStore(path)) as store:
        return path.exists() and store.damage() is not None


def replace_store(path: Path, incoming: Path, aside: Path, companions: Sequence[str]) -> None:
    SqliteFile(path).swap(incoming, aside, companions)


def is_backup(path: Path) -> bool:
    try:
        with ZipFile(path) as archive:
            return MANIFEST in archive.namelist()
    except BadZipFile:
        return False


def pack(folder: Path, files: list[Path], taken_at: datetime, destination: Path) -> None:
    """The file is made in `folder`, so that must be on the same disk as `destination`."""
    names = [file.relative_to(folder).as_posix() for file in files]
    packed = folder / "backup.zip"
    with _private(packed) as output:
        with ZipFile(output, "w", ZIP_DEFLATED, compresslevel=1) as archive:
            archive.writestr(MANIFEST, msgspec.json.encode(Manifest(taken_at, names)))
            for name in names:
                archive.write(folder / name, name)
        output.flush()
        os.fsync(output.fileno())
    packed.replace(destination)
    sync_folder(destination.parent)


def unpack(source: Path, folder: Path) -> datetime:
    """Checks each file against its checksum, and returns when the backup was taken."""
    with source.open("rb") as file:
        try:
            with ZipFile(file) as archive:
                manifest = msgspec.json.decode(archive.read(MANIFEST), type=Manifest)
                for name in manifest.files:
                    _extract(archive, name, folder)
        except (BadZipFile, KeyError, ValueError, EOFError, RuntimeError, zlib.error):
            raise BadInput(
                f"{source} is damaged, or `watchbill backup` did not make it; nothing was changed"
            ) from None
    return manifest.taken_at


def _extract(archive: ZipFile, name: str, folder: Path) -> None:
    path = (folder / name).resolve()
    if folder.resolve() not in path.parents:
        raise BadZipFile(name)
    path.parent.mkdir(mode=0o700, exist_ok=True)
    with archive.open(name) as member, _private(path) as output:
        shutil.copyfileobj(member, output)
        output.flush()
        os.fsync(output.fileno())


def _private(path: Path) -> BinaryIO:
    path.touch(mode=0o600)
    return path.open("wb")
