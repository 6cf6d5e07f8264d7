"""Telling role and task documents from other files, and finding those too deep to be read."""

import re
from collections.abc import Iterator
from pathlib import Path

from watchbill.documents.disk import is_file, is_folder, read_text, shown, some, walk
from watchbill.documents.frontmatter import parse, split
from watchbill.documents.paths import Kind, file_at, folder_at
from watchbill.fold.errors import BadInput

_TYPE = re.compile(
    r"""(?:^|\r)[ \t]*type[ \t]*[:：]\s*["'“]?(role|task)["'”]?\s*(#|$)""", re.I | re.M
)
FOLDERS = {Kind.ROLE: "roles", Kind.TASK: "task"}


def declared_type(text: str) -> str | None:
    """The type that `define` would find, in lower case. A manual's fenced example has none."""
    above, block = split(text)
    above = re.sub(r"<!--.*?(-->|\Z)", "", above, flags=re.DOTALL)
    if len(re.findall(r"^\s*(?:```|~~~)", above, re.MULTILINE)) % 2:
        return None
    try:
        entry = parse(text, "document").entries.get("type")
        return (entry.text() or "").lower() if entry else None
    except BadInput:
        found = _TYPE.search(block)
        return found[1].lower() if found else None


def is_typed_as(kind: Kind, path: Path) -> bool | None:
    """Whether the file is a document of that type. None if it cannot be read."""
    name = path.name.lower()
    if name == "readme.md" or file_at(f"task/{name}") is None:
        return False
    try:
        return declared_type(read_text(path)) == kind if is_file(path) else None
    except BadInput:
        return None


def too_deep(folder: Path, kind: Kind) -> Iterator[tuple[Path, str]]:
    """Each document in a subfolder and each unreadable subfolder, which would pass for deleted."""
    for path, problem in walk(folder):
        parent, _, name = path.rpartition("/")
        if name.startswith(".") or (parent and folder_at(f"{FOLDERS[kind]}/{parent}")):
            continue
        if problem and is_folder(folder / path):
            yield folder / path, f"it {problem}"
        elif parent and is_typed_as(kind, folder / path) is not False:
            yield folder / path, f"a {kind} in a subfolder is not read; move it to {shown(folder)}"


def home_of(kind: Kind, directory: Path) -> Path:
    """The folder to read: this one, or the `roles/` or `task/` in it. Nothing may lie deeper."""
    folder = directory / FOLDERS[kind]
    if (
        not is_folder(folder)
        or directory.resolve().name == folder.name
        or any(is_typed_as(kind, path) for path in directory.glob("*"))
    ):
        folder = directory
    if found := [shown(path) for path, _ in too_deep(folder, kind)]:
        raise BadInput(
            f"subfolders are not read, and a {kind} in one would count as deleted ({some(found)});"
            f" move the documents to {shown(folder)}, or out of it",
            files=found,
        )
    return folder
