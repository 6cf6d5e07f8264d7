"""Writing a file that only this user can read, and that no reader sees half of."""

import os
import sys
from pathlib import Path


def write_private(path: Path, text: str, *, replace: bool = True, durable: bool = False) -> None:
    """Without `replace`, it raises `FileExistsError` for all but the first of racing writers."""
    missing = [folder for folder in path.parents if not folder.exists()]
    for folder in reversed(missing):
        folder.mkdir(mode=0o700, exist_ok=True)
    draft = path.with_name(f".{os.urandom(8).hex()}")
    draft.touch(mode=0o600, exist_ok=False)
    try:
        with draft.open("wb") as file:
            file.write(text.encode())
            if durable:
                file.flush()
                os.fsync(file.fileno())
        if replace:
            draft.replace(path)
        else:
            path.hardlink_to(draft)
    finally:
        draft.unlink(missing_ok=True)
    for each in (path, *missing) if durable else ():
        sync_folder(each.parent)


def sync_folder(folder: Path) -> None:
    """Make a rename in it outlast a power failure. Windows cannot open a folder."""
    if sys.platform != "win32":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
