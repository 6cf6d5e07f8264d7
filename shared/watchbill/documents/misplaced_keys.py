"""Finding a role's key that is misspelled or misplaced, so that its default would apply unseen."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from watchbill.documents.faults import fault
from watchbill.documents.frontmatter import Document, Entry, stated
from watchbill.documents.typos import letters, near_miss
from watchbill.documents.yaml_values import Value
from watchbill.fold.errors import BadInput
from watchbill.fold.roles.config import KEYS, Policy

_PLAIN = ("type", "title", "description", "checkpoint_ref")
_FREE_TEXT = ("maintainer", "runbook")
_SHOWN = 80
_MEANT = {spelling: key.name for key in KEYS.values() for spelling in key.meant_by}


class Misplaced(NamedTuple):
    key: str
    line: int
    words: str


def require_in_place(document: Document, keys: Collection[str]) -> list[Misplaced]:
    """Refuse one of `keys` that is misspelled or misplaced, or return it to be warned of.

    A key that came after the first format is only warned of, and only if it is not set, since
    documents that were accepted then may use such words for other tools.
    """
    first = [key for key in keys if KEYS[key].format == 1]
    for each in _misplaced(document, (*_PLAIN, *first), keys):
        raise fault(document.source, each.line, each.words)
    later = [key for key in keys if key not in first and key not in document.entries]
    found: dict[str, Misplaced] = {}
    for each in _misplaced(document, later, (*_PLAIN, *keys)) if later else ():
        found.setdefault(each.key, each)
    return list(found.values())


def _misplaced(
    document: Document, sought: Collection[str], known: Collection[str]
) -> Iterator[Misplaced]:
    absent = [key for key in sought if key in KEYS and key not in document.entries]
    for entry in document.entries.values():
        if entry.key.lower() not in (*sought, *known):
            yield from _misspelled(entry, sought, absent)
        for number, line in enumerate(entry.below, entry.line + 1):
            if role_key := _key_on(line, absent):
                yield Misplaced(role_key, number, _nested(role_key, entry))
        for role_key in _keys_in(entry.value(), absent):
            yield Misplaced(role_key, entry.line, _nested(role_key, entry))
    commented = False
    for number, line in enumerate(document.lines[: document.opening], 1):
        key = line.partition(":")[0].strip().lower()
        if commented or "<!--" in line:
            commented = "-->" not in line
        elif role_key := key if key in absent and ":" in line else _key_on(line, absent):
            words = f"{role_key} is above the frontmatter; move it below the ---"
            yield Misplaced(role_key, number, words)
    for number, line in _just_below(document):
        if role_key := _key_on(line, absent):
            words = (
                f"{role_key} is below the frontmatter, where it has no effect;"
                f" move it above the --- on line {document.closing + 1}"
            )
            yield Misplaced(role_key, number, words)


def _misspelled(entry: Entry, sought: Collection[str], absent: list[str]) -> Iterator[Misplaced]:
    key, not_a_key = entry.key.lower(), f"{entry.key[:_SHOWN]} is not a key of a role"
    if meant := _meant(key, sought):
        yield Misplaced(meant, entry.line, f"{not_a_key}; did you mean {meant}?")
    value = entry.value()
    says_exclusive = isinstance(value, str) and value.lower() == Policy.EXCLUSIVE
    if "policy" in absent and (says_exclusive or letters(key).removeprefix("is") in tuple(Policy)):
        words = f"{not_a_key}; write `policy: exclusive` or `policy: shared`"
        yield Misplaced("policy", entry.line, words)


def _meant(key: str, known: Collection[str]) -> str | None:
    """A key that is nearer to one that is not sought is no typo for one that is."""
    meant = _MEANT.get(letters(key)) or near_miss(key, (*known, *KEYS))
    return meant if meant in known else None


def _nested(role_key: str, entry: Entry) -> str:
    return (
        f"{role_key} is indented under {entry.key[:_SHOWN]}, where it has no effect; "
        "line it up with the keys"
    )


def _key_on(line: str, absent: list[str]) -> str | None:
    pair = stated(line) if absent else None
    return _key(*pair, absent) if pair else None


def _key(key: str, value: str, absent: list[str]) -> str | None:
    """The role key that this pair would validly set. `Policy: be kind` sets none."""
    role_key = next((each for each in absent if _is_spelling(key, each)), None)
    try:
        found = role_key and KEYS[role_key].read(value)
    except BadInput:
        return None
    # A name may hold spaces, but several words here are more likely a sentence.
    is_prose = role_key in _FREE_TEXT and len(str(found).split()) != 1
    return None if is_prose else role_key


def _is_spelling(key: str, role_key: str) -> bool:
    typed = letters(key.lower())
    return typed == letters(role_key) or _MEANT.get(typed) == role_key


def _keys_in(value: Value, absent: list[str]) -> Iterator[str]:
    if isinstance(value, dict):
        for key, inner in value.items():
            if key.lower() in absent and key.lower() != "policy":
                yield key.lower()
            elif isinstance(inner, str) and (role_key := _key(key, inner, absent)):
                yield role_key
            yield from _keys_in(inner, absent)
    elif isinstance(value, list):
        for item in value:
            if isinstance(item, str) and (role_key := _key_on(item, absent)):
                yield role_key
            yield from _keys_in(item, absent)


def _just_below(document: Document) -> Iterator[tuple[int, str]]:
    """The `key: value` lines that the body starts with, before any heading, prose or code."""
    for number, line in enumerate(document.lines[document.closing + 1 :], document.closing + 2):
        if not line.strip().strip("-"):
            continue
        if line.removeprefix(document.indent).startswith(("    ", "\t")) or not stated(line):
            return
        yield number, line
