"""Checks of role and task documents that need no store."""

from collections.abc import Iterable, Iterator
from enum import StrEnum
from pathlib import Path

import msgspec

from watchbill.documents.disk import is_folder, read_text, shown, walk
from watchbill.documents.faults import FileFault
from watchbill.documents.frontmatter import parse
from watchbill.documents.paths import RESERVED, Kind
from watchbill.documents.role_document import Flaw, is_other_document, read_keys
from watchbill.documents.subfolders import FOLDERS, declared_type, is_typed_as, too_deep
from watchbill.documents.task_document import read_task
from watchbill.fold.alerts.chain import self_addressed
from watchbill.fold.errors import BadInput
from watchbill.fold.names import identity, role_name
from watchbill.fold.notes import Remark
from watchbill.fold.tasks import status_warning


class LintLevel(StrEnum):
    # The document would be refused.
    ERROR = "error"
    # It would be accepted, and probably not do what its writer meant.
    WARNING = "warning"
    NOTICE = "notice"


class LintFinding(msgspec.Struct, frozen=True, kw_only=True):
    file: str
    line: int
    level: LintLevel
    message: str

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.level}: {self.message}"


class Linted(msgspec.Struct, kw_only=True):
    checked: int = 0
    findings: list[LintFinding] = []


def lint(paths: Iterable[Path], *, as_roles: bool = False) -> Linted:
    linted = Linted()
    seen: dict[tuple[Path, str], Path] = {}
    files = {file: problem for each in paths for file, problem in _files(each).items()}
    for path, problem in files.items():
        linted.checked += 1
        try:
            if problem:
                raise BadInput(problem)
            text = read_text(path)
            if not as_roles and path.parent.name != "roles" and declared_type(text) == "task":
                linted.findings += _task_findings(path, text)
                continue
            first = seen.setdefault((path.parent, identity(path.stem)), path)
            if first != path:
                raise BadInput(f"it names the same role as {shown(first)}; keep one of them")
            linted.findings += _role_findings(path, text)
        except BadInput as error:
            line = error.facts.get("line", 1)
            message = error.reason if isinstance(error, FileFault) else str(error)
            linted.findings.append(
                LintFinding(file=shown(path), line=line, level=LintLevel.ERROR, message=message)
            )
    return linted


def role_files(folder: Path) -> list[Path]:
    """The role documents that lie directly in a folder, including those that cannot be read."""
    return [
        folder / name for name in _markdown(folder) if "/" not in name and _is_role(folder / name)
    ]


def _files(path: Path) -> dict[Path, str | None]:
    """The files to check, each with what is wrong with its location, if anything.

    For a folder, they are the documents in any `roles/` below it, or else those in the folder.
    """
    if not is_folder(path):
        try:
            path.stat()
        except OSError as error:
            raise BadInput(
                f"{shown(path)} cannot be read: {error.strerror}; give a role document or a folder"
            ) from None
        return {path: None}
    files = [path / name for name in _markdown(path)]
    homes = {file.parent for file in files if file.parent.name == "roles"} or {path}
    found: dict[Path, str | None] = {
        file: None for file in files if (file.parent in homes and _is_role(file)) or _is_typed(file)
    }
    folders = {path / above for file in files for above in file.relative_to(path).parents}
    for kind, name in FOLDERS.items():
        for folder in sorted(folders):
            if folder.absolute().name == name or (folder == path and _is_home(path, kind, found)):
                found.update(too_deep(folder, kind))
    if not found:
        raise BadInput(f"{shown(path)} holds no role documents; give the folder that does")
    return found


def _is_home(folder: Path, kind: Kind, files: Iterable[Path]) -> bool:
    return any(file.parent == folder and is_typed_as(kind, file) for file in files)


def _markdown(folder: Path) -> Iterator[str]:
    for path, problem in walk(folder):
        name = path.rpartition("/")[2].lower()
        if name.endswith(".md") and name not in RESERVED and not name.startswith("."):
            if problem:
                raise BadInput(f"{shown(folder / path)} {problem}")
            yield path


def _is_role(path: Path) -> bool:
    try:
        return not is_other_document(path.name, read_text(path))
    except BadInput:
        return True


def _is_typed(path: Path) -> bool:
    try:
        return declared_type(read_text(path)) in FOLDERS
    except BadInput:
        return False


def _role_findings(path: Path, text: str) -> Iterator[LintFinding]:
    source = shown(path)
    role = role_name("the role's name", shown(path.stem))
    document = parse(text, source)
    config, flaws = read_keys(document)
    if config.maintainer and self_addressed(role, config.maintainer):
        flaws.append(Flaw(document.entries["maintainer"].line, Remark.OWN_MAINTAINER()))
    for name in config.escalate_to:
        if self_addressed(role, name):
            flaws.append(Flaw(document.entries["escalate_to"].line, Remark.OWN_CHAIN(name=name)))
    for line, note in flaws:
        level = LintLevel.NOTICE if note.remark is Remark.BLANK_KEY else LintLevel.WARNING
        yield LintFinding(file=source, line=line, level=level, message=note.text())


def _task_findings(path: Path, text: str) -> Iterator[LintFinding]:
    source = shown(path)
    if warning := status_warning(read_task(text, source, path.name)):
        line = parse(text, source).entries["status"].line
        yield LintFinding(file=source, line=line, level=LintLevel.WARNING, message=warning.text())
