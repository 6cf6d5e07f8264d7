"""The verbs about a whole team: `teams`, `prune` and `audit`."""

import click

from watchbill.cli.client import CommandClient
from watchbill.cli.options import (
    Duration,
    park_options,
    require_one_end,
    seen_option,
    team_argument,
    verb,
)
from watchbill.cli.terminal.output import TROUBLE, answer, finish, say_json, warn
from watchbill.cli.terminal.tables import table
from watchbill.fold.audit import UNREADABLE, AuditEntry
from watchbill.fold.errors import BadInput
from watchbill.fold.names import arguments
from watchbill.fold.times import stamp
from watchbill.operations.roles import TeamParkReply

teams = click.Group("teams", help="List, park and delete whole teams.")
_park_seen = seen_option("`park_seen` of `teams list --json`, which is `none` with no park")


@verb(of=teams)
def list_(as_json: bool) -> None:
    """List every team or, with $WATCHBILL_URL, the key's own."""
    rows = CommandClient().teams()
    if as_json or not rows:
        answer(as_json, rows, "there are no teams; `watchbill roles define` makes one")
    else:
        cells = (
            (each.team, each.roles, each.agents, each.parked_until and stamp(each.parked_until))
            for each in rows
        )
        click.echo(table(("TEAM", "ROLES", "AGENTS", "PARKED UNTIL"), cells))


@verb(team_argument, of=teams)
@click.option("--yes", is_flag=True, help="Confirm it. It cannot be undone.")
def delete(team: str, yes: bool, as_json: bool) -> None:
    """Delete a team and all of its records. Exits 3 if a role was used again meanwhile."""
    if not yes:
        raise BadInput(
            f"this deletes all roles, history and mail of team/{team} for good; keep a copy with "
            "`watchbill export`, and add --yes"
        )
    reply = CommandClient().teams_delete(team)
    left = {
        "keys still work: {}; revoke each with `watchbill keys revoke`": reply.keys_left,
        "sinks stay, to hear that the team's incidents are over: {}; after the next sweep, remove "
        "each with `watchbill sinks remove`": reply.sinks_left,
        "roles were used again meanwhile: {}; stop their agents, and try again": reply.roles_left,
    }
    warn("these " + text.format(", ".join(names)) for text, names in left.items() if names)
    done = f"deleted team/{team} ({reply.roles} role(s) and {reply.records} other record(s))"
    answer(as_json, reply, done, *(f"  revoked key {each}" for each in reply.keys_revoked))
    finish(TROUBLE if reply.roles_left else 0)


@verb(team_argument, park_options, _park_seen, of=teams)
def park(team: str, until: str | None, for_: float | None, seen: str | None, as_json: bool) -> None:
    """Leave every role unattended, without alerts. Exits 3 if a role cannot be read."""
    require_one_end(until, for_)
    _report(as_json, CommandClient().teams_park(team, until, for_=for_, seen=seen))


@verb(team_argument, _park_seen, of=teams)
def unpark(team: str, seen: str | None, as_json: bool) -> None:
    """End a team's park early. A role's own park goes on. Exits 3 if a role cannot be read."""
    _report(as_json, CommandClient().teams_unpark(team, seen=seen))


def _report(as_json: bool, reply: TeamParkReply) -> None:
    warn(
        f"role {role} cannot be read, so it was left as it is; `watchbill roles status "
        f"{arguments(reply.team, role)}` says why. Mend it, and run this again"
        for role in reply.unreadable
    )
    done = f"parked team/{reply.team}"
    done = f"{done} until {stamp(reply.until)}" if reply.until else f"un{done}"
    answer(as_json, reply, f"{done} ({reply.roles} role(s))")
    finish(TROUBLE if reply.unreadable else 0)


@verb(team_argument)
@click.option("--older-than", required=True, type=Duration(), help="How old, such as 90d.")
@click.option("--dry-run", is_flag=True, help="Count what would go, and remove nothing.")
def prune(team: str, older_than: float, dry_run: bool, as_json: bool) -> None:
    """Remove a team's old records.

    These are history, markers (the notes of the days on which a role was overdue), archived mail,
    checkpoints but the latest, and agents that have gone silent. Exits 3 if a record is unreadable.
    """
    reply = CommandClient().prune(team, older_than, dry_run=dry_run)
    if reply.unreadable:
        warn([f"{reply.unreadable} record(s) cannot be read; `watchbill export` names them"])
    saved = f"{reply.checkpoints} checkpoint(s), " if reply.checkpoints else ""
    counts = (
        f"{reply.events} event(s), {reply.markers} marker(s), {saved}{reply.messages} archived "
        f"message(s) and {reply.agents} agent(s)"
    )
    done = "would remove" if dry_run else "removed"
    answer(as_json, reply, f"{done} {counts} of team/{team} from before {stamp(reply.before)}")
    finish(TROUBLE if reply.unreadable else 0)


@verb(team_argument)
@click.option("--since", metavar="DURATION|TIME", help="Such as 30d or 2031-08-05. Default: all.")
def audit(team: str, since: str | None, as_json: bool) -> None:
    """List who changed a team's roles, keys and sinks, oldest first."""
    entries = CommandClient().audit(team, since=since)
    if as_json:
        say_json(entries)
    else:
        click.echo(table(("AT", "WHO", "ACTION", "SUBJECT", "CHANGES"), map(_audit_row, entries)))
    finish(1 if any(entry.action == UNREADABLE for entry in entries) else 0)


def _audit_row(entry: AuditEntry) -> tuple[object, ...]:
    changes = "; ".join(map(str, entry.changes))
    return stamp(entry.at), entry.actor, entry.action, entry.subject, changes
