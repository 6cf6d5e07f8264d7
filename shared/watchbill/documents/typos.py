"""Telling which known key or word a mistyped one was meant to be."""

import difflib
import re
from collections.abc import Iterable


def letters(key: str) -> str:
    return re.sub(r"[\W_]", "", key)


def near_miss(key: str, known: Iterable[str]) -> str | None:
    """The known key that `key` is probably a typo for."""
    typed = letters(key)
    scores = {}
    for candidate in known:
        spelling = candidate.replace("_", "")
        if abs(len(spelling) - len(typed)) <= 2 and len(set(spelling) - set(typed)) <= 2:
            scores[candidate] = difflib.SequenceMatcher(None, spelling, typed).ratio()
    best = max(scores, key=scores.__getitem__, default=None)
    return best if best and scores[best] >= 0.8 else None
