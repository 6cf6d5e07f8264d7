"""`mcp`: Watchbill's tools for a model, over stdio."""

import os
import signal
from importlib.util import find_spec

import click

from watchbill.cli.options import Duration, Verb, agent_option
from watchbill.client.client import Client
from watchbill.client.sessions import new_session
from watchbill.client.steps import in_background, is_done_within
from watchbill.fold.errors import WatchbillError
from watchbill.fold.names import team_name
from watchbill.mcp.session import McpSession

SIGNAL_SECONDS = 0.5


@click.command(cls=Verb)
@click.option(
    "--team", envvar="WATCHBILL_TEAM", help="For calls that name none. Or $WATCHBILL_TEAM."
)
@agent_option
@click.option(
    "--ttl",
    type=Duration(),
    default="30m",
    show_default=True,
    help="How long a role stays held with no tool call.",
)
def mcp(team: str | None, agent: str | None, ttl: float) -> None:
    """Serve MCP tools on stdin and stdout. Its roles are released when it ends."""
    if find_spec("mcp") is None:
        raise WatchbillError(
            "`watchbill mcp` needs the mcp extra; in a clone of Watchbill, run "
            "`uv tool install --force '.[mcp]'`, or `pip install '.[mcp]'` in this environment"
        )
    from watchbill.mcp.server import mcp_server

    # The client is made first, so that it refuses an unexpanded $WATCHBILL_TEAM by name.
    client = Client.from_env(agent=agent, session=new_session())
    own_team = None if team is None else team_name("--team", team)
    # With one session throughout, a claim whose reply was lost can be made again.
    session = McpSession(client, ttl)

    def leave(number: int, frame: object) -> None:
        session.close()
        # An ordinary exit would wait for the thread that reads stdin.
        os._exit(128 + number)

    for name in ("SIGINT", "SIGTERM", "SIGHUP"):
        if (number := getattr(signal, name, None)) and signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, leave)
    try:
        # Signal handlers run on this thread, and an event loop here could sleep through one.
        serving = in_background(mcp_server(session, own_team, ttl).run)
        while not is_done_within(serving, SIGNAL_SECONDS):
            pass
        serving.result()
    finally:
        session.close()
