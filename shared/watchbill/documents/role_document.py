"""A role's document, `roles/ROLE.md`: reading its keys, and editing them in place."""

import re
from collections.abc import Mapping
from datetime import datetime
from functools import partial
from typing import Any, NamedTuple

from watchbill.documents.frontmatter import BOM, COMMENT, Document, Entry, indent_of, parse
from watchbill.documents.misplaced_keys import require_in_place
from watchbill.documents.typos import near_miss
from watchbill.documents.yaml_writing import PLAIN_TEXT, inline
from watchbill.fold.errors import BadInput, PastLimit
from watchbill.fold.limits import CHAIN_NAMES, RUNBOOK_BYTES
from watchbill.fold.notes import Note, Remark
from watchbill.fold.roles.config import KEYS, SCHEDULED_DEFAULTS, RoleConfig, RoleKey, spell
from watchbill.fold.roles.earlier_keys import keys_of
from watchbill.fold.roles.key_readers import Severity
from watchbill.fold.zones import zone_of
from watchbill.store.protocol import FORMAT

_QUOTES = tuple("\"'“‘„«`")
_QUOTED = r"""(?:"(?:[^"\\]|\\.)*"|'(?:[^']|'')*')"""
_QUOTED_OR_LIST = re.compile(rf"""\s*(?:{_QUOTED}|\[(?:{_QUOTED}|\w'|[^\]"'])*+\])""")
# Other tools have keys of these names, and no alert is lost when one is ignored.
_COMMON_WORDS = {
    "severity": f"is not one of {', '.join(Severity)}, so it is ignored",
    "runbook": f"is not one line of at most {RUNBOOK_BYTES} bytes, so alerts leave it out",
}


def new_document(role: str) -> str:
    return f"---\ntype: Role\ntitle: {inline(role, PLAIN_TEXT)}\n---\n"


def with_keys(text: str, values: Mapping[str, object]) -> str:
    """The document with these keys set, or removed where the value is None."""
    return edit(text, {key: _as_typed(value) for key, value in values.items()})


def _as_typed(value: object) -> str | list[str] | None:
    if isinstance(value, list | tuple):
        return [spell(item) for item in value]
    return None if value is None else spell(value)


def with_park(text: str, source: str, until: datetime | None) -> str:
    """The document with `dormant_until` set, if the role is parked until that time."""
    if until is None or read_config(text, source).dormant_until == until:
        return text
    return with_keys(text, {"dormant_until": until})


def is_other_document(name: str, text: str) -> bool:
    """Whether a file that lies among role documents is plainly not meant as one."""
    try:
        entries = parse(text, name).entries
        kind = (entries["type"].text() or "").lower() if "type" in entries else ""
    except BadInput:
        entries, kind = {}, ""
    # Later keys are words that other documents may have used already.
    if any(key in entries for key in keys_of(1)) or near_miss(kind, ["role"]):
        return False
    return bool(kind) or name.lower() == "readme.md"


class Flaw(NamedTuple):
    """A line that is accepted, and may not do what its writer meant."""

    line: int
    note: Note


def outdated_keys(text: str, format_: int) -> tuple[str, ...]:
    """The keys of a stored document that today's rules would read in another way, or refuse."""
    earlier = keys_of(format_)
    changed = [key for name, key in KEYS.items() if earlier.get(name) is not key]
    entries = parse(text, "document").entries if changed else {}

    def reads_the_same(key: RoleKey, entry: Entry) -> bool:
        try:
            return _value(key, entry, FORMAT) == _value(earlier[key.name], entry, format_)
        except BadInput:
            return False

    return tuple(
        key.name
        for key in changed
        if key.name in entries
        and not (key.name in earlier and reads_the_same(key, entries[key.name]))
    )


def read_config(text: str, source: str, format_: int = FORMAT) -> RoleConfig:
    """A stored document is read by the rules of the format under which it was defined."""
    return read_keys(parse(text, source), format_)[0]


def read_keys(document: Document, format_: int = FORMAT) -> tuple[RoleConfig, list[Flaw]]:
    """The role's settings and the lines to warn of. An ambiguous document is refused."""
    _check_type(document)
    keys = keys_of(format_)
    misplaced = require_in_place(document, keys)
    if checkpoint_ref := document.entries.get("checkpoint_ref"):
        checkpoint_ref.text()
    schedule = document.entries.get("schedule") if "schedule" in keys else None
    defaults = SCHEDULED_DEFAULTS if schedule and schedule.text() else {}
    values: dict[str, Any] = dict(defaults)
    flaws = [Flaw(each.line, Remark.DOCUMENT_FLAW(flaw=each.words)) for each in misplaced]
    # A local time is read last, once the role's zone is known.
    for key in sorted(keys.values(), key=lambda key: key.local):
        if (entry := document.entries.get(key.name)) is None:
            continue
        if key.local:
            key = key._replace(read=partial(key.read, zone=zone_of(values.get("timezone"))))
        try:
            if (value := _value(key, entry, format_)) is not None:
                values[key.name] = value
            elif key.default:
                default = spell(defaults.get(key.name, key.default))
                flaws.append(Flaw(entry.line, Remark.BLANK_KEY(key=key.name, default=default)))
        except BadInput:
            if not (problem := key.ignored or _COMMON_WORDS.get(key.name)):
                raise
            typed = repr(entry.rest.strip()[:40])
            note = Remark.IGNORED_KEY(key=key.name, typed=typed, problem=problem)
            flaws.append(Flaw(entry.line, note))
    warnings = tuple(flaw.note.text() for flaw in flaws)
    config = RoleConfig(**values, warnings=warnings, format=format_)
    if contradiction := config.contradiction():
        name, why = contradiction
        raise document.entries[name].fault(f"{name} is {KEYS[name].spell(values[name])}, but {why}")
    return config, flaws


def _value(key: RoleKey, entry: Entry, format_: int) -> object:
    lines = entry.typed_lines()
    if key.many and (items := _items(entry)) is not None:
        try:
            written = " ".join(lines)
            for item in items[:CHAIN_NAMES]:
                if not any(quote + item in written for quote in _QUOTES):
                    key.unless_quoted(item)
            # Only between brackets can a comma have split one group of hours in two.
            by_line = key.name == "active_hours" and not lines[0].startswith("[")
            return key.read("; ".join(items) if by_line else items) if items else None
        except BadInput as error:
            raise entry.fault(str(error), type(error)) from None
    if (typed := entry.text()) is None:
        return None
    if lines[0].startswith(("|", ">")):
        lines = lines[1:]
    if key.name == "escalate_to" and len(lines) > 1:
        # YAML would fold names on lines of their own into one name.
        typed = ", ".join(lines)
    if key.name == "active_hours" and len(lines) > 1 and not lines[0].startswith(_QUOTES):
        typed = "\n".join(lines)
    quoted = len(lines) == 1 and lines[0].startswith(_QUOTES) and lines[0] != typed
    try:
        if not quoted:
            key.unless_quoted("\n".join(lines) if len(lines) > 1 else typed)
        return key.read(typed)
    except BadInput as error:
        if format_ == 1 and key.name == "sla_hours" and isinstance(error, PastLimit):
            # Format 1 had no longest SLA.
            return error.facts["value"]
        raise entry.fault(str(error), type(error)) from None


def _items(entry: Entry) -> list[str] | None:
    """The items of a list, or None if the value is not a list."""
    if not isinstance(value := entry.value(), list):
        return None
    if not all(isinstance(item, str) for item in value):
        raise entry.fault(f"{entry.key} has an item that is blank or nested; give plain text")
    # YAML takes a word processor's quotes for part of the text.
    return [str(item).strip("“”‘’„«»") for item in value]


def _check_type(document: Document) -> None:
    entry = document.entries.get("type")
    if entry is None:
        raise document.fault("type is missing; add the line `type: Role`")
    if (kind := entry.text() or "").lower() != "role":
        raise entry.fault(f"type is {kind[:40]!r}; a role's document has `type: Role`")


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
