"""`roles claim`, `release`, `handoff`, `verify` and `wait`."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, Literal

import click

from watchbill.cli.client import CommandClient
from watchbill.cli.options import (
    Duration,
    agent_option,
    role_argument,
    team_argument,
    timeout_option,
    token_option,
    verb,
    wait_option,
)
from watchbill.cli.terminal.output import answer, finish, warn
from watchbill.fold.errors import BadInput
from watchbill.fold.roles.output import kept_output
from watchbill.fold.times import stamp
from watchbill.operations.leases import ClaimReply


@verb(team_argument, role_argument, agent_option)
@click.option("-s", "--summary", help="What you are doing in the role.")
@click.option("--ttl", type=Duration(), help="Lapse sooner than the role's SLA, such as 90s.")
@click.option(
    "--if-free",
    is_flag=True,
    help="Use the role as a lock: if it is taken, write nothing and exit 4.",
)
@token_option
@click.option("--takeover", is_flag=True, help="Take the role back from another session of yours.")
@wait_option("As --if-free, but join the queue: for this long, or for ever.")
def claim(agent: str | None, as_json: bool, **arguments: Any) -> None:
    """Take a role, or refresh your lease on it."""
    with _exiting_on_term() if arguments["wait"] else nullcontext():
        reply = CommandClient(agent).claim(**arguments)
    warn(reply.warnings)
    answer(as_json, reply, *_claim_lines(reply, bool(arguments["wait"])))


@contextmanager
def _exiting_on_term() -> Iterator[None]:
    """TERM then unwinds as Ctrl-C does, so a waiter that `timeout` ends leaves the queue."""
    earlier = signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, earlier)


def _claim_lines(reply: ClaimReply, waited: bool) -> Iterator[str]:
    how = "re-running without --wait" if waited else "re-running"
    yield f"claimed {reply.role} as {reply.agent} ({reply.key}.md; refresh by {how})"
    yield f"  token {reply.token}, fresh until {stamp(reply.expires_at)}"
    if reply.previous_holder:
        summary = f" — {reply.previous_summary}" if reply.previous_summary else ""
        yield f"  previous holder: {reply.previous_holder}{summary}"
    if reply.checkpoint_ref:
        yield f"  checkpoint_ref: {reply.checkpoint_ref}"
    for message in reply.messages or ():
        yield f"  waiting: {message.name}"
    if reply.duties and reply.duties.strip():
        yield from _section("duties", reply.duties)
    if saved := reply.checkpoint:
        yield from _section(f"checkpoint by {saved.agent} at {stamp(saved.at)}", saved.text)


def _section(heading: str, text: str) -> Iterator[str]:
    yield f"  {heading}:"
    yield from (f"    {line}".expandtabs() for line in text.strip().splitlines())


@verb(team_argument, role_argument, agent_option, token_option)
@click.option("--failed", is_flag=True, help="Record that the work failed.")
@click.option(
    "-m",
    "--message",
    default="",
    metavar="TEXT",
    help="With --failed: why, for the alert and the history. The last few KB are kept.",
)
def release(agent: str | None, message: str, as_json: bool, **arguments: Any) -> None:
    """Give up your lease, or withdraw a claim that was refused."""
    if message and not arguments["failed"]:
        raise BadInput("-m says why the work failed; add --failed, or leave it out")
    reply = CommandClient(agent).release(**arguments, output=kept_output(message))
    answer(as_json, reply, f"released {reply.role} ({reply.agent})")


@verb(team_argument, role_argument)
@click.option("--to", required=True, metavar="ID", help="The successor.")
@click.option("-m", "--note", default="", help="What the successor should know.")
@agent_option
@token_option
def handoff(agent: str | None, as_json: bool, **arguments: Any) -> None:
    """Pass a role that you hold to a successor, who has 15 minutes to claim it."""
    reply = CommandClient(agent).handoff(**arguments)
    warn(reply.warnings)
    line = f"handed {reply.role} to {reply.to}, who must claim it by {stamp(reply.expires_at)}"
    answer(as_json, reply, line)


@verb(team_argument, role_argument)
@click.option("--token", type=int, required=True, metavar="N", help="The fencing token to check.")
def verify(team: str, role: str, token: int, as_json: bool) -> None:
    """Exit 0 if a fencing token is valid now, and 4 if its tenure is over."""
    reply = CommandClient().verify(team, role, token)
    line = (
        f"token {token} is valid: {reply.agent} holds {reply.role} until {stamp(reply.expires_at)}"
    )
    answer(as_json, reply, line)


@verb(team_argument, role_argument)
@click.option(
    "--until", type=click.Choice(["held", "vacant"]), required=True, help="What to wait for."
)
@timeout_option
def wait(
    team: str, role: str, until: Literal["held", "vacant"], timeout: float | None, as_json: bool
) -> None:
    """Wait until someone is at work in a role, or nobody is. To take it, use `claim --wait`."""
    reply = CommandClient().wait(team, role, until=until, timeout=timeout)
    line = f"role {role} in team/{team} is {'' if reply.met else 'still not '}{until}"
    holders = reply.status and reply.status.fresh_holders
    answer(as_json, reply, line + (f" (fresh holders: {', '.join(holders)})" if holders else ""))
    finish(0 if reply.met else 4)
