"""`run`: Claude Code or Codex in a role, under the supervision of `hold`."""

from typing import Any

import click

from watchbill.cli.agents.hold import HoldOptions, hold_options
from watchbill.cli.options import Verb
from watchbill.cli.terminal.output import finish, note
from watchbill.hosts.checks import require_attendant


@click.command(cls=Verb)
@hold_options
@click.option(
    "--stay", is_flag=True, help="Keep `claude -p` or `codex exec` open after its task, for mail."
)
def run(stay: bool, **given: Any) -> None:
    """Run Claude Code or Codex in a role: brief it, wake it for mail, and stop it on a loss.

    CMD is `claude` or `codex`, with any arguments of its own. The options and exit codes are those
    of `hold`. With --progress, each hook counts as progress, and so does waiting.
    """
    options = HoldOptions(**given)
    require_attendant()
    client, request = options.checked()
    # Windows cannot import it, and `--help` must work there.
    from watchbill.hosts.run import HostRun

    finish(
        HostRun(client, request, note, stay).run(options.command, options.wait, options.progress)
    )
