"""`hold`, `work` and `run`: each runs a command only while this agent holds a role.

Each imports its runner when it runs, since Windows cannot, and `--help` must work there.
"""

import math
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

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

if TYPE_CHECKING:
    from watchbill.hold.run import HoldRun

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


def _hold_options(function: Callable[..., None]) -> Callable[..., None]:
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

    def checked(self, may_be_scheduled: bool = False) -> tuple[CommandClient, ClaimRequest]:
        """The client and its claim. A command that cannot be run here is refused first.

        Nobody reads the errors of a scheduled run, so there it goes on to fail, which pages.
        """
        if sys.platform == "win32":
            raise BadInput(
                "hold needs Linux or macOS; on Windows use WSL, or `Client.hold` in Python"
            )
        from watchbill.hold.launcher import why_unrunnable

        client = CommandClient(self.agent)
        request = supervised_claim(
            self.team, self.role, client.agent, self.ttl, self.summary, self.takeover
        )
        if (fault := why_unrunnable(self.command[0])) and not (
            may_be_scheduled and client.status(self.team, self.role).schedule
        ):
            raise BadInput(f"cannot run {self.command[0]!r}: {fault}")
        return client, request

    def carry_out(self, runner: "HoldRun") -> None:
        finish(runner.run(self.command, self.wait, self.progress))


@click.command(cls=Verb)
@_hold_options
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
    client, request = options.checked(may_be_scheduled=True)
    from watchbill.hold.run import HoldRun

    options.carry_out(HoldRun(client, request, note, tail))


@click.command(cls=Verb)
@_hold_options
@click.option("--timeout", type=Duration(), help="End CMD after this long, as a failed attempt.")
@click.option(
    "--drain",
    type=Duration(),
    default="60s",
    show_default=True,
    help="After TERM or Ctrl-C, how long CMD has to finish its message.",
)
@click.option(
    "--exit-when-idle",
    "idle",
    type=Duration(),
    is_flag=False,
    flag_value=0.0,
    metavar="[DURATION]",
    help="Exit once there is no mail, or has been none for this long.",
)
def work(timeout: float | None, drain: float, idle: float | None, **given: Any) -> None:
    """Hold a role, and run CMD once for each message to it.

    CMD reads the message on stdin. If it exits 0 the message is done, and its stdout is the reply.
    Any other exit is a failed attempt, and the message comes again later.

    CMD gets $WATCHBILL_MESSAGE (the name), $WATCHBILL_SENDER, $WATCHBILL_TOPIC, $WATCHBILL_ATTEMPT
    and two files: $WATCHBILL_BRIEFING has the duties and checkpoints, and $WATCHBILL_CHECKPOINT
    only what an earlier attempt at this message saved.

    Exits 0 when it is told to stop, and 4 if the role was not granted or was taken away.
    """
    options = HoldOptions(**given)
    client, request = options.checked()
    from watchbill.hold.work import Limits, WorkRun

    limits = Limits(timeout or math.inf, drain, math.inf if idle is None else idle)
    options.carry_out(WorkRun(client, request, note, limits))


@click.command(cls=Verb)
@_hold_options
@click.option(
    "--stay", is_flag=True, help="Keep `claude -p` or `codex exec` open after its task, for mail."
)
def run(stay: bool, **given: Any) -> None:
    """Run Claude Code or Codex in a role: brief it, wake it for mail, and stop it on a loss.

    CMD is `claude` or `codex`, with any arguments of its own. The options and exit codes are those
    of `hold`. With --progress, each hook counts as progress, and so does waiting.
    """
    from watchbill.hosts.checks import require_attendant

    options = HoldOptions(**given)
    require_attendant()
    client, request = options.checked()
    from watchbill.hosts.run import HostRun

    options.carry_out(HostRun(client, request, note, stay))
