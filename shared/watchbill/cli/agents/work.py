"""`work`: hold a role, and run a command for each of its messages."""

import math
from typing import Any

import click

from watchbill.cli.agents.hold import HoldOptions, hold_options
from watchbill.cli.options import Duration, Verb
from watchbill.cli.terminal.output import finish, note


@click.command(cls=Verb)
@hold_options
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
    # Windows cannot import it, and `--help` must work there.
    from watchbill.hold.work import Limits, WorkRun

    limits = Limits(timeout or math.inf, drain, math.inf if idle is None else idle)
    run = WorkRun(client, request, note, limits)
    finish(run.run(options.command, options.wait, options.progress))
