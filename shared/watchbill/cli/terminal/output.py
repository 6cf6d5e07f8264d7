"""Answers go to stdout and notes to stderr. Users' text never steers the terminal."""

import sys
from collections.abc import Iterable

import click
import msgspec

from watchbill.fold.errors import WatchbillError
from watchbill.fold.text import UNSAFE
from watchbill.fold.text import printable as printable

# The exit code of a verb that ran and found trouble.
TROUBLE = 3


def say(line: str) -> None:
    click.echo(printable(line))


def say_text(text: str) -> None:
    """A body of several lines."""
    click.echo(printable(text.replace("\r\n", "\n").rstrip("\n"), keep="\n\t"))


def say_exactly(text: str) -> None:
    """A program gets the text as it was stored, and a terminal gets it made safe."""
    if sys.stdout.isatty():
        say_text(text)
    else:
        click.echo(text.encode(), nl=False)


def safe_json(value: object) -> bytes:
    text = msgspec.json.encode(value).decode()
    # JSON escapes only the first 32 control characters by itself.
    return UNSAFE.sub(lambda found: f"\\u{ord(found[0]):04x}", text).encode()


def say_json(value: object) -> None:
    click.echo(safe_json(value))


def problem(error: WatchbillError) -> dict[str, object]:
    """The problem document, in the command's words."""
    return error.problem() | {"detail": printable(error.for_command())}


def note(line: str) -> None:
    click.echo(printable(line), err=True)


def warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        note(f"warning: {warning}")


def answer(as_json: bool, value: object, *lines: str) -> None:
    if as_json:
        say_json(value)
    else:
        for line in lines:
            say(line)


def finish(exit_code: int) -> None:
    """End a verb that has printed its answer. It returns if the code is 0."""
    if exit_code:
        sys.exit(exit_code)
