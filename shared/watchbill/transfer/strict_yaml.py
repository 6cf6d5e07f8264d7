"""Strict OKF from a document that only a forgiving reader could read."""

from watchbill.documents.fields import Fields
from watchbill.documents.frontmatter import Document, parse
from watchbill.documents.yaml_values import Value, is_strict
from watchbill.documents.yaml_writing import PLAIN_TEXT, PLAIN_WORD, inline
from watchbill.fold.errors import BadInput


def strict_role(text: str) -> str:
    if is_okf(text):
        return text
    document = parse(text, "document")
    return _rewritten(document, {key: entry.value() for key, entry in document.entries.items()})


def strict_task(text: str) -> str:
    if is_okf(text):
        return text
    fields = Fields(text, "document")
    return _rewritten(fields.document, {key: fields.loose(key) for key in fields.document.entries})


def is_okf(text: str) -> bool:
    if not text.startswith(("---\n", "---\r\n")):
        return False
    try:
        document = parse(text, "document")
    except BadInput:
        return False
    *block, closing = document.lines[1 : document.closing + 1]
    return closing.rstrip("\r\n") == "---" and is_strict("".join(block))


def _rewritten(document: Document, values: dict[str, Value]) -> str:
    # Anything but one word is quoted, so that `maintainer: "Roe, Oona"` stays one name.
    lines = [f"{inline(key, PLAIN_TEXT)}: {inline(values[key], PLAIN_WORD)}\n" for key in values]
    return "".join(["---\n", *lines, "---\n", document.body])
