"""Changing some keys of a document's frontmatter, and nothing else in it."""

import re
from collections.abc import Mapping

from watchbill.documents.frontmatter import BOM, COMMENT, Entry, indent_of, parse
from watchbill.documents.yaml_writing import inline

_QUOTED = r"""(?:"(?:[^"\\]|\\.)*"|'(?:[^']|'')*')"""
_QUOTED_OR_LIST = re.compile(rf"""\s*(?:{_QUOTED}|\[(?:{_QUOTED}|\w'|[^\]"'])*+\])""")


def edit(text: str, changes: Mapping[str, str | list[str] | None]) -> str:
    """Set top-level keys, or remove those given as None. Every other byte stays."""
    for key, value in changes.items():
        document = parse(text, "document")
        lines, entry = document.lines, document.entries.get(key.lower())
        if entry:
            first = entry.line - 1
            edited = [] if value is None else [_with_value(lines[first], entry, inline(value))]
            lines[first : first + 1 + len(entry.below)] = edited
        elif value is not None:
            line = f"{document.indent}{key}: {inline(value)}"
            lines.insert(document.closing, line + _ending(lines[document.opening]))
        text = (BOM if text.startswith(BOM) else "") + "".join(lines)
    return text


def _with_value(line: str, entry: Entry, value: str) -> str:
    ending = _ending(line)
    key = line[: len(line) - len(ending) - len(entry.rest)]
    old = entry.rest.lstrip()
    gap = indent_of(entry.rest) if old and not old.startswith("#") else ""
    # A `#` between quotes starts no comment.
    quote = _QUOTED_OR_LIST.match(entry.rest)
    comment = COMMENT.search(entry.rest, quote.end() if quote else 0)
    tail = entry.rest[len(entry.rest[: comment.start()].rstrip()) :] if comment else ""
    if tail.startswith("#"):
        tail = " " + tail
    return f"{key}{gap or ' '}{value}{tail}{ending}"


def _ending(line: str) -> str:
    return line[len(line.rstrip("\r\n")) :]
