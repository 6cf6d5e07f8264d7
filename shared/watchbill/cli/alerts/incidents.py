"""`alerts list`, `alerts ack` and `alerts unack`."""

from collections.abc import Iterable, Iterator

import click

from watchbill.cli.client import CommandClient
from watchbill.cli.options import (
    Duration,
    role_argument,
    seen_option,
    team_argument,
    verb,
)
from watchbill.cli.terminal.output import TROUBLE, answer, finish, printable, warn
from watchbill.cli.terminal.tables import relative, table
from watchbill.cli.terminal.watch import show, watch_option
from watchbill.fold.alerts.chain import who_was_paged
from watchbill.fold.alerts.incident import Acknowledgement, IncidentState, IncidentStatus
from watchbill.fold.errors import BadInput, NotFound
from watchbill.fold.names import distinct, same
from watchbill.fold.times import age, spell_duration, stamp

alerts = click.Group("alerts", help="List alerts, and acknowledge them.")
_agent = click.option(
    "--agent", metavar="ID", help="Who acts. Default: $WATCHBILL_AGENT, or your login name."
)
_seen = seen_option("the incident's `seen` in `alerts list --json`")


@verb(team_argument, watch_option, of=alerts)
@click.option("--since", metavar="DURATION|TIME", help="Add those that ended since, such as 7d.")
def list_(team: str, since: str | None, watch: bool, as_json: bool) -> None:
    """List open alerts: who was paged, who acknowledged and who is next."""
    client = CommandClient()

    def render(found: list[IncidentStatus]) -> str:
        if not found:
            return printable(
                f"team/{team} has no {'alerts in that time' if since else 'open alerts'}"
            )
        if since is None:
            header = ("ROLE", "KIND", "STATE", "FOR", "PAGED", "NEXT", "ACKNOWLEDGED")
            return table(header, map(_row, found), colour=2)
        past = ("ROLE", "KIND", "STATE", "BEGAN", "PAGES", "TAKEN BY", "TO ACKNOWLEDGE")
        rows = map(_past_row, sorted(found, key=lambda each: each.since))
        return table((*past, "LASTED", "OUTCOME"), rows, colour=2)

    show(lambda: _listed(client, team, since), render, as_json, watch)


def _listed(client: CommandClient, team: str, since: str | None = None) -> list[IncidentStatus]:
    found = client.alerts(team, since=since)
    # A mistyped team must not read as one with no trouble.
    if not found and not client.has_roles(team):
        raise NotFound(f"team/{team} has no roles; check the name")
    return found


@verb(team_argument, of=alerts)
@click.argument("roles", metavar="[ROLE]...", nargs=-1)
@click.option(
    "--all", "all_", is_flag=True, help="Every role that pages and that nobody has taken."
)
@click.option("--for", "for_", type=Duration(), help="How long the pages stop. Default: 4h.")
@click.option("-m", "--note", default="", metavar="NOTE", help="For everyone who was paged.")
@_agent
@click.option("--incident", metavar="ID", help="Refuse if this incident is over.")
@_seen
def ack(
    team: str,
    roles: tuple[str, ...],
    all_: bool,
    for_: float | None,
    note: str,
    agent: str | None,
    incident: str | None,
    seen: str | None,
    as_json: bool,
) -> None:
    """Take on a role's trouble. Its pages stop until it is well, or the time is up.

    With several roles, it exits 3 if any of them was refused.
    """
    if all_ == bool(roles):
        raise BadInput("name the roles to acknowledge, or give --all, but not both")
    client = CommandClient(agent)
    if len(roles) == 1:
        one = client.alerts_ack(team, roles[0], for_=for_, note=note, incident=incident, seen=seen)
        answer(as_json, one, *_acknowledged(one.incidents))
        return
    if (incident, seen) != (None, None):
        raise BadInput("--incident and --seen are about one role; name only that role")
    wanted: dict[str, str | None] = dict.fromkeys(roles)
    if all_:
        paging = (each for each in _listed(client, team) if each.state is IncidentState.OPEN)
        wanted = {each.role: each.seen for each in paging if not each.question}
    reply = client.alerts_ack_many(team, wanted, for_=for_, note=note)
    warn(f"{each.role} was not acknowledged: {each.detail}" for each in reply.refused)
    nothing = [] if wanted else [f"team/{team} has no alert that waits for an acknowledgement"]
    answer(as_json, reply, *_acknowledged(reply.incidents), *nothing)
    finish(TROUBLE if reply.refused else 0)


def _acknowledged(incidents: Iterable[IncidentStatus]) -> Iterator[str]:
    for each in incidents:
        if ack := each.ack:
            yield f"acknowledged {each.role} ({each.kind}) as {ack.by} until {stamp(ack.until)}"


@verb(team_argument, role_argument, _agent, _seen, of=alerts)
def unack(team: str, role: str, agent: str | None, seen: str | None, as_json: bool) -> None:
    """Take back a role's acknowledgement, so that its pages go on."""
    reply = CommandClient(agent).alerts_unack(team, role, seen=seen)
    coming = (
        f"  {each.kind}: next page to {_next(each)}" for each in reply.incidents if each.next_at
    )
    answer(as_json, reply, f"took back the acknowledgement of {reply.role}", *coming)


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


def _past_row(incident: IncidentStatus) -> tuple[object, ...]:
    takers = distinct(*(ack.by for ack in (incident.first_ack, incident.last_ack) if ack))
    times = (incident.seconds_to_acknowledge, incident.seconds_to_recover)
    told = ", ".join(reversed(incident.told))
    return (
        incident.role,
        _kind(incident),
        _state(incident),
        stamp(incident.since),
        f"{incident.pages} to {told}" if incident.pages else None,
        ", then ".join(takers),
        *(None if each is None else spell_duration(round(each)) for each in times),
        incident.outcome,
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
