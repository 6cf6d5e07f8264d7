"""`presence beat`, `show` and `forget`, and `agents`."""

import sys
from typing import Any

import click

from watchbill.cli.client import CommandClient
from watchbill.cli.options import agent_option, at_option, team_argument, verb
from watchbill.cli.terminal.output import answer, finish, note, printable, warn
from watchbill.cli.terminal.tables import coloured, relative, table
from watchbill.cli.terminal.watch import show, watch_option
from watchbill.fold.errors import LeaseLost
from watchbill.fold.presence import ActivityState, AgentPresence, Liveness, Mode
from watchbill.fold.times import stamp
from watchbill.fold.workload import AgentWorkload


@click.group()
def presence() -> None:
    """Say that you are alive, and see who else is."""


@verb(team_argument, agent_option, of=presence)
@click.option(
    "-w",
    "--workstream",
    "workstreams",
    multiple=True,
    metavar="NAME",
    help="A project or topic that you are working on. Repeatable; '' clears them.",
)
@click.option("-s", "--summary", help="One line on what you are doing.")
@click.option(
    "--engagement",
    type=click.Choice(Mode, case_sensitive=False),
    help="Whether you are always running, come and go, or are here until --until.",
)
@click.option(
    "--until",
    metavar="TIME",
    help="With --engagement session: when you leave. Default: in 8 hours.",
)
@click.option(
    "--role",
    "roles",
    metavar="ROLE",
    multiple=True,
    help="Also renew your lease on it. Repeatable.",
)
@click.option(
    "--activity",
    type=click.Choice(ActivityState, case_sensitive=False),
    help="What you are doing in those roles. Blocked waits on a person, and limited on a quota.",
)
@click.option("-m", "--reason", default="", help="With --activity: on what, or why.")
def beat(agent: str | None, workstreams: tuple[str, ...], as_json: bool, **arguments: Any) -> None:
    """Record a heartbeat. What you leave out is kept. Exits 4 if a lease was lost."""
    named = tuple(filter(None, workstreams)) if workstreams else None
    reply = CommandClient(agent).beat(workstreams=named, **arguments)
    renewed = (f"  renewed {each.role} until {stamp(each.expires_at)}" for each in reply.renewed)
    answer(as_json, reply, f"beat {reply.agent} ({reply.key}.md)", *renewed)
    for each in reply.lost:
        note(f"lost {each.role}: {LeaseLost(each.reason, each.note).for_command()}")
    for each in reply.unknown:
        note(f"could not renew {each.role}: {each.reason}")
    finish(LeaseLost.exit_code if reply.lost else 1 if reply.unknown else 0)


@verb(team_argument, at_option, watch_option, of=presence)
def show_(team: str, at: str | None, watch: bool, as_json: bool) -> None:
    """List a team's agents as live (1 hour), idle (24 hours) or stale."""
    client = CommandClient()

    def render(roster: list[AgentPresence]) -> str:
        if not roster:
            return printable(f"nobody in team/{team} has sent a beat")
        return "\n".join(map(_row, roster))

    roster = show(lambda: client.presence(team, at=at), render, as_json, watch)
    warn(warning for each in roster for warning in each.warnings)
    finish(1 if any(each.liveness is Liveness.UNKNOWN for each in roster) else 0)


@verb(team_argument, of=presence)
@click.option("--agent", required=True, metavar="ID", help="Whom to forget.")
def forget(team: str, agent: str, as_json: bool) -> None:
    """Stop listing an agent, until its next heartbeat. Its leases and mail stay."""
    reply = CommandClient().presence_forget(team, agent)
    if reply.stranded:
        warn([f"{reply.stranded} message(s) still wait for {reply.agent}"])
    answer(as_json, reply, f"forgot {reply.agent} in team/{reply.team}")


def _row(each: AgentPresence) -> str:
    """Scripts read these rows, so only a terminal gets the time at the end."""
    text = each.agent
    if each.workstreams:
        text += f"  ({', '.join(each.workstreams)})"
    if each.summary:
        text += f" — {each.summary}"
    if each.activity:
        text += f"  [{each.activity.words(each.at)}]"
    if each.state == "lapsed":
        text += "  [session lapsed]"
    if each.last_seen and sys.stdout.isatty():
        text += f"  · {relative(each.last_seen, each.at)}"
    return f"  [{coloured(each.liveness, f'{each.liveness:<6}')}] {printable(text)}"


@verb(team_argument, at_option, watch_option)
def agents(team: str, at: str | None, watch: bool, as_json: bool) -> None:
    """List a team's agents: who is alive, their roles and their open tasks."""
    client = CommandClient()

    def render(rows: list[AgentWorkload]) -> str:
        if not rows:
            return printable(f"nobody in team/{team} has sent a beat or has open work")
        header = ("AGENT", "LIVENESS", "ROLES", "OPEN WORK", "SUMMARY")
        return table(header, map(_cells, rows), colour=1)

    rows = show(lambda: client.agents(team, at=at), render, as_json, watch)
    warnings = dict.fromkeys(warning for row in rows for warning in row.warnings)
    warn(warnings)
    finish(1 if warnings else 0)


def _cells(row: AgentWorkload) -> tuple[str, ...]:
    work = ", ".join(f"{count} {status}" for status, count in row.open.items())
    summary = row.summary
    if doing := row.activity:
        summary = f"[{': '.join(filter(None, (doing.state, doing.reason)))}] {summary}".strip()
    return row.agent, row.liveness, ", ".join(row.roles), work, summary
