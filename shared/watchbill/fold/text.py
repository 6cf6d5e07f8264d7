"""Users' text, made safe to show to a person."""

import re

# Control characters, and the marks that reorder the text around them.
UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_WEB_ADDRESS = re.compile(r"https?://[^\s<>|\[\]]+")


def printable(text: str, keep: str = "") -> str:
    """The text with its control characters spelled out, except those in `keep`."""
    return UNSAFE.sub(lambda found: found[0] if found[0] in keep else ascii(found[0])[1:-1], text)


def excerpt(text: str, characters: int) -> str:
    """The start of the text on one line. An ellipsis shows that there is more."""
    line = printable(" ".join(text.split()))
    return line if len(line) <= characters else line[: characters - 1] + "…"


def is_web_address(text: str) -> bool:
    """Whether it is safe to show as a link."""
    return bool(_WEB_ADDRESS.fullmatch(text))
