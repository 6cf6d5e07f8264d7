"""`checkpoint save`, `show` and `list`."""

from pathlib import Path
from typing import Any

import click

from watchbill.cli.client import CommandClient
from watchbill.cli.options import (
    addressed_argument,
    agent_option,
    team_argument,
    token_option,
    typed_or_stdin,
    verb,
)
from watchbill.cli.terminal.output import answer, note, say_exactly, say_json
from watchbill.documents.disk import read_text
from watchbill.fold.errors import NotFound
from watchbill.fold.times import stamp
from watchbill.operations.mail import Checkpoint

PREVIEW_CHARACTERS = 100


@click.group()
def checkpoint() -> None:
    """Save progress in a role, for whoever holds it next."""


@verb(team_argument, addressed_argument, agent_option, token_option, of=checkpoint)
@click.argument("file")
def save(file: str, agent: str | None, as_json: bool, **arguments: Any) -> None:
    """Save the text of FILE, or of stdin if FILE is -. Exits 4 if your tenure is over."""
    text = typed_or_stdin(file) if file == "-" else read_text(Path(file))
    saved = CommandClient(agent).checkpoint_save(**arguments, text=text.removeprefix("\ufeff"))
    also = (f"  it goes with {name}" for name in saved.messages)
    answer(as_json, saved, f"saved checkpoint {saved.number} of {saved.role}", *also)


@verb(team_argument, addressed_argument, of=checkpoint)
@click.option("--number", type=int, metavar="N", help="An earlier one, as `list` numbers them.")
@click.option("--automatic", is_flag=True, help="The last summary that an agent host made.")
def show(team: str, role: str, number: int | None, automatic: bool, as_json: bool) -> None:
    """Print a role's latest checkpoint."""
    kept = CommandClient().checkpoints(
        team, role, limit=1 if number is None else None, automatic=automatic
    )
    found = next((each for each in kept if number in (None, each.number)), None)
    if found is None:
        kind = "automatic checkpoint" if automatic else "checkpoint"
        raise NotFound(f"role {role} has no {kind}{'' if number is None else f' {number}'}")
    if as_json:
        say_json(found)
    else:
        note(_label(found))
        say_exactly(found.text)


@verb(team_argument, addressed_argument, of=checkpoint)
def list_(team: str, role: str, as_json: bool) -> None:
    """List a role's last 20 checkpoints, newest first."""
    kept = CommandClient().checkpoints(team, role)
    lines = [f"{_label(each)}: {_preview(each)}" for each in kept]
    answer(as_json, kept, *lines or [f"role {role} has no checkpoint"])


def _label(saved: Checkpoint) -> str:
    name = "automatic checkpoint" if saved.automatic else f"checkpoint {saved.number}"
    return f"{name}, by {saved.agent} at {stamp(saved.at)}"


def _preview(saved: Checkpoint) -> str:
    return saved.text.strip().partition("\n")[0].rstrip()[:PREVIEW_CHARACTERS]
