"""`hold`: run a command for as long as, and only while, this agent holds a role."""

import shutil
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import click

from watchbill.cli.client import CommandClient
from watchbill.cli.options import (
    Duration,
    Verb,
    agent_option,
    role_argument,
    team_argument,
    wait_option,
)
from watchbill.cli.terminal.output import finish, note
from watchbill.client.waiting import supervised_claim
from watchbill.fold.errors import BadInput
from watchbill.fold.limits import HOLD_TTL_SECONDS
from watchbill.operations.leases import ClaimRequest

_PARAMETERS = (
    team_argument,
    role_argument,
    click.argument("command", nargs=-1, required=True, metavar="-- CMD..."),
    agent_option,
    click.option("-s", "--summary", help="What you are doing in the role."),
    click.option(
        "--ttl",
        type=Duration(),
        default=f"{HOLD_TTL_SECONDS:g}s",
        show_default=True,
        help="The lease's length. Where seats are limited, CMD rides out an outage of about half "
        "this.",
    ),
    wait_option("If the role is taken, wait in line for it: this long, or for ever."),
    click.option(
        "--takeover",
        is_flag=True,
        help="If another session of this agent holds the role, end it and start once it has "
        "stopped.",
    ),
    click.option(
        "--progress",
        type=Duration(),
        help="End CMD unless it touches the file $WATCHBILL_PROGRESS at least this often.",
    ),
)


def hold_options(function: Callable[..., None]) -> Callable[..., None]:
    """Give a verb the arguments and options of `hold`, which are the fields of `HoldOptions`."""
    for add in reversed(_PARAMETERS):
        function = add(function)
    return function


class HoldOptions(NamedTuple):
    team: str
    role: str
    command: tuple[str, ...]
    agent: str | None
    summary: str | None
    ttl: float
    wait: float
    takeover: bool
    progress: float | None

    def checked(self) -> tuple[CommandClient, ClaimRequest]:
        """The client and its claim. A command that cannot be run here is refused first."""
        if sys.platform == "win32":
            raise BadInput(
                "hold needs Linux or macOS; on Windows use WSL, or `Client.hold` in Python"
            )
        client = CommandClient(self.agent)
        request = supervised_claim(
            self.team, self.role, client.agent, self.ttl, self.summary, self.takeover
        )
        if shutil.which(self.command[0]) is None:
            raise BadInput(
                f"cannot run {self.command[0]!r}: there is no such executable file; to run a line "
                "of shell, write -- sh -c 'LINE'"
            )
        return client, request


@click.command(cls=Verb)
@hold_options
@click.option(
    "--tail",
    is_flag=True,
    help="If CMD fails, keep the last few KB of its output for the alert and the history.",
)
def hold(tail: bool, **given: Any) -> None:
    """Run CMD while holding a role, and end it if the role is lost.

    CMD gets the fencing token in $WATCHBILL_TOKEN. Exits with CMD's code, or with 4 if the role
    was not granted or was lost, or if CMD stalled. The role must have a document.
    """
    options = HoldOptions(**given)
    client, request = options.checked()
    # Windows cannot import it, and `--help` must work there.
    from watchbill.hold.run import HoldRun

    holding = HoldRun(client, request, note, tail)
    finish(holding.run(options.command, options.wait, options.progress))
