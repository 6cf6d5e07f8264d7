"""Strict OKF from a document that only a forgiving reader could read."""

from watchbill.documents.fields import Fields
from watchbill.documents.frontmatter import Document, parse
from watchbill.documents.yaml_values import Value, is_strict
from watchbill.documents.yaml_writing import PLAIN_TEXT, PLAIN_WORD, inline
from watchbill.fold.errors import BadInput


def strict_role(text: str) -> str:
    document = parse(text, "document")
    if _is_strict(text, document):
        return text
    return _rewritten(document, {key: entry.value() for key, entry in document.entries.items()})


def strict_task(text: str) -> str:
    fields = Fields(text, "document")
    if _is_strict(text, fields.document):
        return text
    return _rewritten(fields.document, {key: fields.loose(key) for key in fields.document.entries})


def is_okf(text: str) -> bool:
    try:
        return text.startswith("---") and _is_strict(text, parse(text, "document"))
    except BadInput:
        return False


def _is_strict(text: str, document: Document) -> bool:
    lines = document.lines
    return (
        text.startswith(("---\n", "---\r\n"))
        and lines[document.closing].rstrip("\r\n") == "---"
        and is_strict("".join(lines[1 : document.closing]))
    )


def _rewritten(document: Document, values: dict[str, Value]) -> str:
    # Anything but one word is quoted, so that `maintainer: "Roe, Oona"` stays one name.
    lines = [f"{inline(key, PLAIN_TEXT)}: {inline(values[key], PLAIN_WORD)}\n" for key in values]
    return "".join(["---\n", *lines, "---\n", document.body])
