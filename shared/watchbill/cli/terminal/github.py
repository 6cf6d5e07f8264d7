"""What `--github` writes: annotations, the job summary and outputs. Users' text stays text."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import click
import msgspec

from watchbill.cli.terminal.output import answer, printable
from watchbill.documents.markdown import as_text
from watchbill.fold.errors import WatchbillError

# GitHub drops a step's whole summary past 1 MiB, and a summary has up to two tables.
TABLE_BYTES = 400 * 1024

github_option = click.option(
    "--github", is_flag=True, help="Also write GitHub annotations, the job summary and outputs."
)


def annotation(level: str, message: str, **properties: object) -> str:
    """The workflow command for an `error`, `warning` or `notice`, with `title`, `file`, `line`."""

    def escaped(text: object, special: str) -> str:
        plain = printable(str(text), keep="\n")
        return re.sub(f"[%\n{special}]", lambda found: f"%{ord(found[0]):02X}", plain)

    named = ",".join(f"{name}={escaped(value, ':,')}" for name, value in properties.items())
    return f"::{level}{' ' if named else ''}{named}::{escaped(message, '')}"


def inert(line: str) -> str:
    """Make a line safe for the log: the runner obeys `::` at its start and `##[` anywhere."""
    return re.sub(r"^(\s*:):", r"\1\\:", printable(line)).replace("##[", "##\\[")


def _text(value: object) -> str:
    return as_text(printable(str(value)))


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """A Markdown table, or empty text if there are no rows."""
    lines = [f"| {' | '.join(_text(cell or '') for cell in row)} |" for row in rows]
    if not lines:
        return ""
    size = 0
    kept = [line for line in lines if (size := size + len(line.encode()) + 1) <= TABLE_BYTES]
    rest = [f"\nAnd {len(lines) - len(kept)} more."] if len(kept) < len(lines) else []
    return "\n".join([f"| {' | '.join(header)} |", "|---" * len(header) + "|", *kept, *rest])


class WorkflowStep(NamedTuple):
    """Prints a verb's answer and, with `--github`, annotations, a summary and outputs."""

    github: bool
    as_json: bool

    def answer(self, value: object, *lines: str) -> None:
        if self.github:
            encoded = msgspec.json.encode(value).replace(b"##[", b"#\\u0023[")
            answer(self.as_json, msgspec.Raw(encoded), *map(inert, lines))
        else:
            answer(self.as_json, value, *lines)

    def annotate(self, level: str, message: str, **properties: object) -> None:
        # The runner reads both streams, and with --json stdout holds the one value.
        click.echo(annotation(level, message, **properties), err=self.as_json)

    def summarise(self, heading: str, *blocks: str) -> None:
        """The blocks are Markdown already."""
        text = "\n\n".join(filter(None, [f"### {_text(heading)}", *blocks]))
        _append("GITHUB_STEP_SUMMARY", text + "\n\n")

    def output(self, values: Mapping[str, object]) -> None:
        """Each is written as JSON, which has no line break that could start another output."""
        lines = (f"{name}={msgspec.json.encode(each).decode()}\n" for name, each in values.items())
        _append("GITHUB_OUTPUT", "".join(lines))

    @contextmanager
    def reporting_failure(
        self, heading: str, outputs: Callable[[WatchbillError], Mapping[str, object]]
    ) -> Iterator[None]:
        try:
            yield
        except WatchbillError as error:
            if not self.github:
                raise
            cause = error.for_command()
            self.annotate("error", cause, title=heading)
            self.summarise(heading, f"Cause: {_text(cause)}")
            self.output(outputs(error))
            raise type(error)(inert(cause), **error.facts) from None


def _append(variable: str, text: str) -> None:
    """Outside a runner there is no such file, and only the annotations show."""
    if path := os.environ.get(variable):
        try:
            with Path(path).open("a", encoding="utf-8") as file:
                file.write(text)
        except OSError as error:
            raise WatchbillError(f"cannot write ${variable}: {error.strerror}") from None
