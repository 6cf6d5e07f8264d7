"""What a briefing takes from a role's document. A claim loads this without the rest."""

from watchbill.documents.frontmatter import parse


def read_duties(text: str) -> tuple[str, str | None]:
    """The body, and `checkpoint_ref`."""
    document = parse(text, "document")
    entry = document.entries.get("checkpoint_ref")
    return document.body, entry.text() if entry else None
