"""`alerts list` and `alerts ack`."""

from collections.abc import Iterator

import click

from watchbill.cli.client import CommandClient
from watchbill.cli.options import Duration, role_argument, team_argument, verb
from watchbill.cli.terminal.output import answer, printable
from watchbill.cli.terminal.tables import relative, table
from watchbill.cli.terminal.watch import show, watch_option
from watchbill.fold.alerts.chain import who_was_paged
from watchbill.fold.alerts.incident import Acknowledgement, IncidentState, IncidentStatus
from watchbill.fold.errors import NotFound
from watchbill.fold.names import same
from watchbill.fold.times import age, stamp

alerts = click.Group("alerts", help="List open alerts, and acknowledge them.")


@verb(team_argument, watch_option, of=alerts)
def list_(team: str, watch: bool, as_json: bool) -> None:
    """List open alerts: who was paged, who acknowledged and who is next."""
    client = CommandClient()

    def read() -> list[IncidentStatus]:
        found = client.alerts(team)
        # A mistyped team must not read as one with no trouble.
        if not found and not client.has_roles(team):
            raise NotFound(f"team/{team} has no roles; check the name")
        return found

    def render(found: list[IncidentStatus]) -> str:
        if not found:
            return printable(f"team/{team} has no open alerts")
        header = ("ROLE", "KIND", "STATE", "FOR", "PAGED", "NEXT", "ACKNOWLEDGED")
        return table(header, map(_row, found), colour=2)

    show(read, render, as_json, watch)


@verb(team_argument, role_argument, of=alerts)
@click.option("--for", "for_", type=Duration(), help="How long the pages stop. Default: 4h.")
@click.option("-m", "--note", default="", metavar="NOTE", help="For everyone who was paged.")
@click.option(
    "--agent", metavar="ID", help="Who takes it on. Default: $WATCHBILL_AGENT, or your login name."
)
@click.option("--incident", metavar="ID", help="Refuse if this incident is over.")
def ack(
    team: str,
    role: str,
    for_: float | None,
    note: str,
    agent: str | None,
    incident: str | None,
    as_json: bool,
) -> None:
    """Take on a role's trouble. Its pages stop until it is well, or the time is up."""
    reply = CommandClient(agent).alerts_ack(team, role, for_=for_, note=note, incident=incident)
    lines = (
        f"acknowledged {each.role} ({each.kind}) as {each.ack.by} until {stamp(each.ack.until)}"
        for each in reply.incidents
        if each.ack
    )
    answer(as_json, reply, *lines)


def incident_lines(incident: IncidentStatus) -> Iterator[str]:
    """For `roles status`."""
    yield f"  alert: {_kind(incident)} since {stamp(incident.since)} ({_state(incident)})"
    if incident.paged or incident.unreached:
        last = f" (last {relative(incident.paged_at, incident.at)})" if incident.paged_at else ""
        yield f"    paged: {_paged(incident)}{last}"
    if incident.ack:
        yield f"    acknowledged by {_acknowledgement(incident.ack)}"
    if coming := _next(incident):
        yield f"    next: {coming}"


def incident_remark(incident: IncidentStatus) -> str:
    """For `roles list`."""
    if incident.state is IncidentState.RECOVERING:
        over = "question closed" if incident.question else f"no longer {incident.kind}"
        return f"{over}, alert still open{_flapping(incident)}"
    if incident.ack:
        return f"acknowledged by {incident.ack.by}{_flapping(incident)}"
    coming = f", next {coming}" if (coming := _next(incident)) else ""
    return f"paged {_paged(incident) or 'nobody'}{coming}{_flapping(incident)}"


def _row(incident: IncidentStatus) -> tuple[object, ...]:
    return (
        incident.role,
        _kind(incident),
        _state(incident),
        age(incident.since, incident.at),
        _paged(incident),
        _next(incident),
        incident.ack and f"by {_acknowledgement(incident.ack)}",
    )


def _kind(incident: IncidentStatus) -> str:
    return f"{incident.kind} {incident.question}" if incident.question else incident.kind


def _state(incident: IncidentStatus) -> str:
    return f"{incident.state}{_flapping(incident)}"


def _flapping(incident: IncidentStatus) -> str:
    return ", flapping" if incident.flapping else ""


def _paged(incident: IncidentStatus) -> str:
    missed = " and ".join(map(str, incident.undelivered))
    return who_was_paged(incident.paged, incident.unreached) + (
        f", but it {missed}" if missed else ""
    )


def _next(incident: IncidentStatus) -> str:
    if incident.next_at is None:
        return ""
    due = incident.next_at <= incident.at
    when = "at the next sweep" if due else relative(incident.next_at, incident.at)
    repeat = incident.next and any(same(incident.next, name) for name in incident.paged)
    return f"{incident.next or 'the fallback'} {'again ' if repeat else ''}{when}"


def _acknowledgement(ack: Acknowledgement) -> str:
    link, note = " (by link)" if ack.by_link else "", f": {ack.note}" if ack.note else ""
    return f"{ack.by}{link} until {stamp(ack.until)}{note}"
