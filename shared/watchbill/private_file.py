"""Writing a file that only this user can read, and that no reader sees half of."""

import os
from pathlib import Path


def write_private(path: Path, text: str, *, replace: bool = True) -> None:
    """Without `replace`, it raises `FileExistsError` for all but the first of racing writers."""
    for folder in reversed(path.parents):
        if not folder.exists():
            folder.mkdir(mode=0o700, exist_ok=True)
    draft = path.with_name(f".{os.urandom(8).hex()}")
    draft.touch(mode=0o600)
    try:
        draft.write_text(text)
        if replace:
            draft.replace(path)
        else:
            path.hardlink_to(draft)
    finally:
        draft.unlink(missing_ok=True)
