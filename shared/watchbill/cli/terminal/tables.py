"""Tables, long lists and relative times. Colour is for a terminal only."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime
from itertools import islice
from typing import TypeVar

import click

from watchbill.cli.terminal.output import printable, safe_json
from watchbill.fold.times import age

BATCH_ROWS = 2_000
SPOOL_BYTES = 1024 * 1024

Row = TypeVar("Row")

COLOURS = {
    "HELD": "green",
    "live": "green",
    "idle": "yellow",
    "VACANT": "yellow",
    "DORMANT": "blue",
    "OVERDUE": "red",
    "CONTESTED": "red",
    "open": "red",
    "acknowledged": "yellow",
    "quiet": "blue",
    "recovering": "green",
    "recovered": "green",
    "UNKNOWN": "magenta",
    "unknown": "magenta",
}


def coloured(word: str, text: str | None = None) -> str:
    """`text`, by default the word itself, in the colour of that status or liveness."""
    text = word if text is None else text
    wanted = sys.stdout.isatty() and not os.environ.get("NO_COLOR") and word in COLOURS
    return click.style(text, fg=COLOURS[word]) if wanted else text


def table(
    header: Sequence[str], rows: Iterable[Sequence[object]], colour: int | None = None
) -> str:
    """No row is cut or wrapped, so that a name can be copied and a row found with grep."""
    # rich is slow to load, and `roles status` shares a module with verbs that print tables.
    from rich.cells import cell_len, set_cell_size

    cells = [[printable("-" if cell in (None, "") else str(cell)) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(header, *cells, strict=True)]
    lines = []
    for row in (header, *cells):
        padded = [set_cell_size(cell, width) for cell, width in zip(row, widths, strict=True)]
        padded[-1] = row[-1]
        if colour is not None and row is not header:
            padded[colour] = coloured(row[colour].partition(" ")[0].rstrip(","), padded[colour])
        lines.append("  ".join(padded))
    return "\n".join(lines)


def relative(instant: datetime | None, now: datetime) -> str:
    if instant is None:
        return ""
    return f"{age(instant, now)} ago" if instant <= now else f"in {age(now, instant)}"


def stream(rows: Iterator[Row], render: Callable[[list[Row]], str], as_json: bool) -> None:
    """Print a list too long for memory. `render` makes each batch a table with one header line."""
    batches = iter(lambda: list(islice(rows, BATCH_ROWS)), [])
    if as_json:
        _say_array(batches)
        return
    click.echo(render(next(batches, [])))
    for batch in batches:
        click.echo(render(batch).partition("\n")[2])


def _say_array(batches: Iterator[list[Row]]) -> None:
    """The array waits in a file, so that a read which fails leaves no half of one on stdout."""
    from tempfile import SpooledTemporaryFile

    with SpooledTemporaryFile(SPOOL_BYTES) as spool:
        spool.write(b"[")
        for index, batch in enumerate(batches):
            spool.write((b"," if index else b"") + safe_json(batch)[1:-1])
        spool.write(b"]\n")
        spool.seek(0)
        while chunk := spool.read(SPOOL_BYTES):
            click.echo(chunk, nl=False)
