"""Telling which known key or word a mistyped one was meant to be."""

import difflib
import re
from collections.abc import Iterable


def letters(key: str) -> str:
    return re.sub(r"[\W_]", "", key)


def near_miss(key: str, known: Iterable[str]) -> str | None:
    """The known key that `key` is probably a typo for."""
    typed = letters(key)
    for candidate in known:
        spelling = candidate.replace("_", "")
        if abs(len(spelling) - len(typed)) > 2 or len(set(spelling) - set(typed)) > 2:
            continue
        if difflib.SequenceMatcher(None, spelling, typed).ratio() >= 0.8:
            return candidate
    return None
