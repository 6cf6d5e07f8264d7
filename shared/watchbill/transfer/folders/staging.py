"""Where an export's files wait until all of the team has been read."""

# Making a `Path` takes about as long as writing a small file, so paths here are text.
# ruff: noqa: PTH102, PTH105, PTH112, PTH120

import hashlib
import io
import os
from collections.abc import Iterable
from pathlib import Path

from watchbill.transfer.folders.manifest import MANIFEST, Manifest, Written, write_manifest


def open_private(path: str | Path, flags: int) -> int:
    """Only its owner can read what an export makes, as it holds sessions, secrets and mail."""
    return os.open(path, flags, 0o600)


def make_private(folder: str | Path) -> None:
    """`os.makedirs` would give the mode to the last folder alone."""
    try:
        os.mkdir(folder, 0o700)
    except FileNotFoundError:
        make_private(os.path.dirname(folder))
        make_private(folder)
    except FileExistsError:
        if not os.path.isdir(folder):
            raise


def _content(file: str) -> bytes:
    with io.FileIO(file) as stream:
        return stream.readall()


class Staging:
    """A tree can be moved in whole. Files that move one by one lie flat, as folders are slow."""

    def __init__(self, folder: Path, *, as_tree: bool) -> None:
        self.folder, self._as_tree = folder, as_tree

    def place(self, path: str) -> str:
        name = path if self._as_tree else hashlib.sha256(path.encode()).hexdigest()
        return f"{self.folder}/{name}"

    def append(self, path: str, data: bytes) -> None:
        place, flags = self.place(path), os.O_WRONLY | os.O_CREAT | os.O_APPEND
        try:
            file = open_private(place, flags)
        except FileNotFoundError:
            make_private(os.path.dirname(place))
            file = open_private(place, flags)
        try:
            while data:
                data = data[os.write(file, data) :]
        finally:
            os.close(file)

    def move_in(self, path: str, target: Path) -> None:
        """A file that is the same already stays, since replacing one makes the disk flush it."""
        place, file = self.place(path), f"{target}/{path}"
        try:
            same_mode = os.lstat(file).st_mode == os.lstat(place).st_mode
            if same_mode and _content(place) == _content(file):
                return
        except FileNotFoundError:
            make_private(os.path.dirname(file))
        os.replace(place, file)

    def add_manifest(self, head: Manifest, files: Iterable[tuple[str, Written]]) -> None:
        with open(self.place(MANIFEST), "wb", opener=open_private) as stream:
            write_manifest(stream, head, files)
