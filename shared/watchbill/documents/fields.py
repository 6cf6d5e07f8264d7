"""The frontmatter of files that programs write: leases, presence, markers, messages and tasks.

coord-engine writes one `key: value` a line and escapes nothing, so `summary: see PR #7` means all
of its text. Watchbill writes true YAML, and says so with `generated`. Each is read its own way.
"""

import re
from collections.abc import Mapping
from datetime import datetime

from watchbill.documents.frontmatter import Document, Entry, parse
from watchbill.documents.yaml_values import Value
from watchbill.documents.yaml_writing import PLAIN_TEXT, inline
from watchbill.fold.errors import BadInput
from watchbill.fold.times import parse_time

PRODUCER = "process:watchbill"
# An export adds frontmatter to a body that may itself be at the document limit.
FILE_BYTES = 512 * 1024


def render(fields: Mapping[str, object], at: datetime | None, body: str) -> str:
    """A file in Watchbill's own format, without the fields that are None."""
    generated = {"generated": {"by": PRODUCER, "at": at}}
    return f"---\n{_block({**fields, **generated})}---\n{body}"


def _block(fields: Mapping[str, object], indent: str = "") -> str:
    """One value a line, with what is nested indented, as in coord-engine's files."""
    lines = []
    for key, value in fields.items():
        if value is None:
            continue
        if isinstance(value, dict):
            lines.append(f"{key}:\n{_block(value, '  ')}")
        elif isinstance(value, tuple) and value:
            lines += [f"{key}:\n", *(f"  - {inline(each, PLAIN_TEXT)}\n" for each in value)]
        else:
            lines.append(f"{indent}{key}: {inline(value, PLAIN_TEXT)}\n")
    return "".join(lines)


class Fields:
    def __init__(self, text: str, source: str) -> None:
        self.document: Document = parse(text, source, FILE_BYTES)
        for entry in self.document.entries.values():
            entry.require_limits()
        generated = self.document.entries.get("generated")
        self.ours = bool(generated and PRODUCER in "".join([generated.rest, *generated.below]))

    def value(self, key: str) -> Value:
        entry = self.document.entries.get(key)
        if entry is None:
            return None
        return entry.value() if self.ours else _unescaped(entry)

    def loose(self, key: str) -> Value:
        """The value, or the first line of one that cannot be read."""
        try:
            value = self.value(key)
            return self.word(key) if isinstance(value, str) and key == "type" else value
        except BadInput:
            return self.document.entries[key].rest.strip()

    def fault(self, key: str, problem: str, kind: type[BadInput] = BadInput) -> BadInput:
        return (self.document.entries.get(key) or self.document).fault(problem, kind)

    def text(self, key: str) -> str | None:
        value = self.value(key)
        if isinstance(value, list | dict):
            raise self.document.entries[key].not_single()
        return value

    def word(self, key: str) -> str | None:
        """For a value that never holds a `#`, so that one starts a comment."""
        entry = self.document.entries.get(key)
        return entry.text() if entry else None

    def name(self, key: str) -> str | None:
        """In a file from any writer, `bot #7` is a name and `bo # lead` ends in a comment."""
        entry = self.document.entries.get(key)
        if entry and re.search(r"\s#\S", entry.rest) and not re.search(r"\s#\s", entry.rest):
            return self.text(key)
        return self.word(key)

    def required(self, key: str) -> str:
        if value := self.text(key):
            return value
        raise self.fault(key, f"{key} is missing; add it, or remove the file")

    def time(self) -> datetime | None:
        """`timestamp`, or `generated.at`, which supersedes it in OKF 0.2."""
        key, typed = "timestamp", self.word("timestamp")
        if typed is None and (entry := self.document.entries.get("generated")):
            generated = entry.value()
            at = generated.get("at") if isinstance(generated, dict) else None
            key, typed = "generated", at if isinstance(at, str) else None
        try:
            return parse_time(key, typed) if typed else None
        except BadInput as error:
            raise self.fault(key, str(error)) from None

    def required_time(self) -> datetime:
        if at := self.time():
            return at
        raise self.fault("timestamp", "timestamp is missing; add it, or remove the file")

    def is_a(self, kind: str) -> bool:
        return (self.word("type") or "").lower() == kind.lower()


def _unescaped(entry: Entry) -> Value:
    rest = entry.rest.strip()
    if rest in ("|", "|-", "|+"):
        return "\n".join(line.removeprefix("  ") for line in entry.below)
    below = [line.strip() for line in entry.below if line.strip()[:1] not in ("", "#")]
    if not below and not (rest.startswith("[") and rest.endswith("]")):
        return _scalar(rest)
    if not rest and all(line.startswith("- ") for line in below):
        return [_scalar(line[2:]) for line in below]
    return entry.value()


def _scalar(typed: str) -> str | None:
    text = typed.strip()
    if len(text) > 1 and text[0] == text[-1] and text[0] in "\"'":
        return text[1:-1]
    return None if text.lower() in ("", "~", "null") else text
