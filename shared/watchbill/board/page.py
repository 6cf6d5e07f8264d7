"""The board, served as one document: each further file would be one more Lambda invocation."""

import json
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from urllib.parse import quote

from watchbill.fold.roles.coverage import CREDIT
from watchbill.operations.base import Function
from watchbill.operations.batches import BATCH_ITEMS
from watchbill.operations.board import MOST_EVENTS, STATUS_WORDS
from watchbill.operations.catalog import BOARD_ACTIONS, BOARD_ELSEWHERE
from watchbill.operations.reports import MOST_ROLES

FOLDER = Path(__file__).parent
POLICY = (
    "default-src 'none'; script-src 'nonce-{0}'; style-src 'nonce-{0}'; connect-src {1}; "
    "img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    # No string can become markup, even by a mistake in a script.
    "require-trusted-types-for 'script'; trusted-types 'none'"
)
# Escaped text compresses far better than base64. None of these can end a URL or a script element.
UNESCAPED = " !$&'()*+,/:;=>[]`|"
# The scripts import these from "board/constants.js".
CONSTANTS = {
    "STATUS_WORDS": STATUS_WORDS,
    "CREDIT": {STATUS_WORDS[status]: credit for status, credit in CREDIT.items()},
    "FUNCTION_OF": {op.path.removeprefix("/v1/"): op.function for op in BOARD_ACTIONS},
    "MOST_ALERTS": BATCH_ITEMS,
    "MOST_EVENTS": MOST_EVENTS,
    "MOST_ROLES": MOST_ROLES,
}


def page(urls: Mapping[Function, str], nonce: str) -> tuple[bytes, dict[str, str]]:
    """The document, and the headers that confine it. Imports inherit their script's nonce."""
    others = (
        urls[op.function].rstrip("/") + op.path for op in BOARD_ELSEWHERE if op.function in urls
    )
    return _document().replace("{nonce}", nonce).encode(), {
        "content-security-policy": POLICY.format(nonce, " ".join(("'self'", *others))),
        "cross-origin-opener-policy": "same-origin",
        "referrer-policy": "no-referrer",
    }


def link(url: str, key: str) -> str:
    """A browser sends no fragment, so the key reaches no server's log."""
    return f"{url}/#key={key}"


@cache
def _document() -> str:
    """An import map carries each module inside the document, as a data URL."""
    modules = {path.name: path.read_bytes() for path in sorted(FOLDER.glob("*.js"))}
    constants = (f"export const {name} = {json.dumps(each)};" for name, each in CONSTANTS.items())
    modules["constants.js"] = "".join(constants).encode()
    imports = {
        f"board/{name}": f"data:text/javascript,{quote(source, safe=UNESCAPED)}"
        for name, source in modules.items()
    }
    html, style = ((FOLDER / name).read_text("utf-8") for name in ("index.html", "board.css"))
    return html.replace("{style}", style).replace("{imports}", json.dumps({"imports": imports}))
