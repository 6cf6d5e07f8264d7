"""Markdown with frontmatter, as people type it.

Each top-level entry is read by itself. So `description: Rule one: answer`, which is not YAML,
spoils nothing else, every fault has a line number, and an edit touches only its own lines.
"""

import re
from contextlib import suppress
from itertools import takewhile

import msgspec

from watchbill.documents.faults import fault
from watchbill.documents.yaml_values import NULLS, NotYaml, Value, load, may_pass_limits
from watchbill.fold.errors import BadInput
from watchbill.fold.limits import DOCUMENT_BYTES, bounded

BOM = "\ufeff"

_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
_KEY = re.compile(r"""(?:"([^"]+)"|'([^']+)'|([\w$@][\w$@./ -]{0,200}|<<))\s{0,80}[:：]""")
COMMENT = re.compile(r"(?:^|(?<=\s))#")
_CURLY_QUOTES = ("“”", "‘’", "„“", "«»", "``")
_YAML_SYNTAX = tuple("\"'[{|>&*!")


class Entry(msgspec.Struct):
    """A top-level key, the rest of its line, and the lines that continue it."""

    source: str
    key: str
    line: int
    rest: str
    below: list[str]

    def fault(self, problem: str, kind: type[BadInput] = BadInput) -> BadInput:
        return fault(self.source, self.line, problem, kind)

    def value(self) -> Value:
        """What YAML reads, or else the text as typed, where that can mean only one thing."""
        rest = self.rest.strip()
        if not self.below and not rest.startswith(_YAML_SYNTAX):
            text = _uncommented(rest)
            return None if text in NULLS else text
        try:
            return self._loaded()
        except NotYaml as error:
            return self._as_typed(str(error))

    def require_limits(self) -> None:
        """Refuse aliases and deep nesting in a value that nothing here will read."""
        if may_pass_limits("\n".join([self.rest, *self.below])):
            with suppress(NotYaml):
                self._loaded()

    def _loaded(self) -> Value:
        try:
            return load("\n".join([f"key: {self.rest.strip()}", *self.below, ""]))
        except BadInput as error:
            raise self.fault(f"{self.key}: {error}", type(error)) from None

    def text(self) -> str | None:
        """For a key that takes one short value. None if it is blank."""
        value = self.value()
        if value is None and re.match(r"\s*#\w", self.rest):
            raise self.fault(f"{self.key} holds only a comment; quote a value that starts with #")
        if isinstance(value, list | dict):
            raise self.not_single()
        return _unquoted((value or "").strip(), _CURLY_QUOTES) or None

    def typed_lines(self) -> list[str]:
        """The value's lines, without comments and blank lines."""
        return list(filter(None, map(_uncommented, [self.rest, *self.below])))

    def not_single(self) -> BadInput:
        return self.fault(f"{self.key} takes one value, not a list or mapping; give just one")

    def _as_typed(self, problem: str) -> Value:
        lines = self.typed_lines()
        if lines and all(line.startswith("- ") and ": " not in line for line in lines):
            # YAML refuses an item such as a bare `@duty`, but the list is plain to see.
            return [_unquoted(line[2:].strip(), ('""', "''")) for line in lines]
        for number, line in enumerate(self.below, self.line + 1):
            if _is_filler(line):
                continue
            if not line[0].isspace():
                raise fault(
                    self.source,
                    number,
                    f"{line[:40]!r} is not `key: value`; write it so, or close the frontmatter"
                    " with a --- line above it",
                )
            if found := _KEY.match(line.strip()):
                raise fault(
                    self.source,
                    number,
                    f"{_key_of(found)} is indented under {self.key}, which cannot be read"
                    f" ({problem}); line it up with the other keys, using spaces",
                )
        text = " ".join(self.typed_lines())
        if text.startswith(("'", '"')) and text.count(text[0]) == 1:
            raise self.fault(f"{self.key} opens a quote and does not close it; add the {text[0]}")
        return text


class Document(msgspec.Struct):
    source: str
    # Every line with its ending. `opening` and `closing` index the two `---` lines.
    lines: list[str]
    opening: int
    closing: int
    indent: str
    # By key in lower case.
    entries: dict[str, Entry]

    @property
    def body(self) -> str:
        return "".join(self.lines[self.closing + 1 :])

    def fault(self, problem: str, kind: type[BadInput] = BadInput) -> BadInput:
        return fault(self.source, self.opening + 1, problem, kind)


def parse(text: str, source: str, limit: int = DOCUMENT_BYTES) -> Document:
    try:
        bounded("the document", text, limit)
    except BadInput as error:
        raise fault(source, 1, str(error), type(error)) from None
    lines = _LINE.findall(text.removeprefix(BOM))
    opening = _opening(lines)
    if opening is None:
        raise fault(
            source, 1, "there is no frontmatter; start with a --- line, the keys, and another ---"
        )
    fence = indent_of(lines[opening])
    for closing in range(opening + 1, len(lines)):
        line = lines[closing]
        if (_is_fence(line) or line.strip() == "...") and len(indent_of(line)) <= len(fence) + 1:
            break
    else:
        raise fault(
            source, opening + 1, "the frontmatter is never closed; add a --- line after its keys"
        )
    block = [line.rstrip("\r\n") for line in lines[opening + 1 : closing]]
    indent = next((indent_of(line) for line in block if not _is_filler(line)), "")
    entries = _entries([line.removeprefix(indent) for line in block], opening + 2, source)
    return Document(source, lines, opening, closing, indent, entries)


def split(text: str) -> tuple[str, str]:
    """What is above the frontmatter, and the frontmatter, even if that cannot be parsed."""
    lines = _LINE.findall(text.removeprefix(BOM))
    opening = _opening(lines)
    if opening is None:
        return text, ""
    block = takewhile(lambda line: not _is_fence(line), lines[opening + 1 :])
    return "".join(lines[:opening]), "".join(block)


def _opening(lines: list[str]) -> int | None:
    """The first `---` outside a comment that has a key below it. Others are horizontal rules."""
    commented, candidate = False, None
    top = next((index for index, line in enumerate(lines) if line.strip()), None)
    for index, line in enumerate(lines):
        if commented or line.lstrip().startswith("<!--"):
            commented = "-->" not in line
        elif _is_fence(line):
            candidate = index
        elif candidate is not None and not _is_filler(line):
            if _KEY.match(line.strip()) or candidate == top:
                return candidate
            candidate = None
    return None


def _entries(block: list[str], first_line: int, source: str) -> dict[str, Entry]:
    entries: dict[str, Entry] = {}
    entry: Entry | None = None
    filler: list[str] = []
    for number, line in enumerate(block, first_line):
        if found := _KEY.match(line):
            entry, filler = Entry(source, _key_of(found), number, line[found.end() :], []), []
            first = entries.setdefault(entry.key.lower(), entry)
            if first is not entry:
                raise entry.fault(f"{entry.key} is also set on line {first.line}; keep one of them")
        elif _is_filler(line) and not (entry and _in_block_scalar(entry, line)):
            filler.append(line)
        elif entry:
            entry.below += [*filler, line]
            filler = []
        else:
            raise fault(source, number, f"{line[:40]!r} is not `key: value`; write it so")
    return entries


def _in_block_scalar(entry: Entry, line: str) -> bool:
    return line.startswith(" ") and "#" in line and entry.rest[:80].lstrip()[:1] in ("|", ">")


def _key_of(found: re.Match[str]) -> str:
    return (found[1] or found[2] or found[3]).strip()


def _is_fence(line: str) -> bool:
    mark = _uncommented(line)
    return len(mark) >= 3 and not mark.strip("-")


def _is_filler(line: str) -> bool:
    return line.lstrip()[:1] in ("", "#")


def indent_of(line: str) -> str:
    return line[: len(line) - len(line.lstrip())]


def _uncommented(text: str) -> str:
    return COMMENT.split(text, maxsplit=1)[0].strip()


def _unquoted(text: str, pairs: tuple[str, ...]) -> str:
    """Strip quotes that enclose the whole text, which those of `“a”, “b”` do not."""
    whole = len(text) > 1 and text[0] + text[-1] in pairs and text[0] not in text[1:-1]
    return text[1:-1].strip() if whole else text


def stated(line: str) -> tuple[str, str] | None:
    """The key and value on a line that looks like an entry, wherever it stands."""
    line = line.strip().lstrip("-*+ ")
    found = _KEY.match(line)
    if found is None:
        return None
    return _key_of(found), _unquoted(
        _uncommented(line[found.end() :]), ('""', "''", *_CURLY_QUOTES)
    )


def read_duties(text: str) -> tuple[str, str | None]:
    """What a claim gives from a role's document: its body, and its `checkpoint_ref`."""
    document = parse(text, "document")
    entry = document.entries.get("checkpoint_ref")
    return document.body, entry.text() if entry else None
