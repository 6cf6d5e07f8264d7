"""`roles status`, `list` and `history`."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime

import click

from watchbill.cli.agents.questions import question_lines
from watchbill.cli.alerts.incidents import incident_lines, incident_remark
from watchbill.cli.client import CommandClient
from watchbill.cli.options import at_option, role_argument, team_argument, verb
from watchbill.cli.terminal.output import answer, finish, printable, warn
from watchbill.cli.terminal.tables import relative, stream, table
from watchbill.cli.terminal.watch import show, watch_option
from watchbill.client.requests import request_for
from watchbill.fold.errors import BadInput, Forbidden, KeyRefused, WatchbillError
from watchbill.fold.inbox import role_address
from watchbill.fold.names import arguments
from watchbill.fold.roles.ending import FAILURES, Cause, failure_words
from watchbill.fold.roles.events import Event
from watchbill.fold.roles.role import Reason, Status
from watchbill.fold.roles.status import RoleStatus, unknown
from watchbill.fold.times import age, spell_duration, spell_hours, stamp
from watchbill.fold.zones import UnknownZone, zone_of
from watchbill.operations.base import all_rows
from watchbill.operations.catalog import HISTORY

OUTPUT_SHOWN = 200
_TEAM_PARK = "parked with its team"
# A command that SIGHUP, SIGINT or SIGTERM ends has one of these exit codes.
_STOPPED_BY_SIGNAL = (129, 130, 143)


@verb(team_argument, role_argument, at_option)
def status(team: str, role: str, at: str | None, as_json: bool) -> None:
    """Say who holds a role. Exits 1 only if that cannot be known."""
    try:
        found = CommandClient().status(team, role, at=at)
    except (BadInput, KeyRefused, Forbidden):
        raise
    except WatchbillError as error:
        found = unknown(team, role, error.for_command(), datetime.now(UTC))
    warn(found.warnings)
    answer(as_json, found, *_status_lines(found))
    finish(1 if found.status is Status.UNKNOWN else 0)


def _status_lines(found: RoleStatus) -> Iterator[str]:
    state = str(found.status)
    if found.status is Status.DORMANT and (until := found.quiet_until):
        state += f" (until {stamp(until)})"
    config = (
        f" (policy={found.policy}, sla={spell_hours(found.sla_hours)})" if found.sla_hours else ""
    )
    yield f"role {found.role} in team/{found.team}: {state}{config}"
    if found.fresh_holders:
        yield f"  fresh holders: {', '.join(found.fresh_holders)}"
    if found.status is Status.VACANT and found.registered and not found.late:
        yield f"  {_vacancy(found)}"
    if seats := _seats(found):
        yield f"  {seats}"
    if found.waiting:
        line = (f"{each.agent} ({age(each.since, found.at)})" for each in found.waiting)
        yield f"  waiting: {', '.join(line)}"
    yield from schedule_lines(found)
    yield from _work_lines(found)
    yield from _quiet_lines(found)
    yield from stopping_lines(found)
    if found.failures and found.last_failure:
        words = failure_words(found.failures, found.last_failure)
        yield f"  {'FAILING: ' if found.failing else ''}{words}"
        yield from _output_lines(found.last_failure.output)
    yield from (f"  {each.remark}" for each in found.all_troubles if each.remark)
    last, failure = found.last_ending, found.last_failure
    if last and not found.taken_up and not (failure and failure.token == last.token):
        if last.exit_code is not None and last.cause is not Cause.EXITED:
            words = _exit_words(last.cause, last.exit_code)
            yield f"  last tenure: {last.agent} ({last.how}, {words})"
        elif last.cause and last.cause.value != (found.reason or Reason.LAPSED):
            yield f"  last tenure: {last.agent} ({last.how})"
    for incident in found.incidents or ():
        yield from incident_lines(incident)


def _output_lines(output: str) -> Iterator[str]:
    return (f"    | {line}".expandtabs() for line in output.splitlines())


def schedule_lines(found: RoleStatus) -> Iterator[str]:
    if not found.schedule:
        return
    limit = f"; a run may take {spell_duration(found.max_run)}" if found.max_run else ""
    yield f"  schedule: {found.schedule}, which is {_lowered(found.schedule_words)}{limit}"
    if found.next_runs:
        times = ", ".join(_on_its_clock(found, at) for at in found.next_runs)
        yield f"  next runs: {times}; the first is in {age(found.at, found.next_runs[0])}"
    if found.last_run_at:
        yield f"  the last run began {age(found.last_run_at, found.at)} ago"


def _lowered(words: str | None) -> str:
    return words[0].lower() + words[1:] if words else ""


def _on_its_clock(found: RoleStatus, at: datetime) -> str:
    with suppress(UnknownZone):
        return f"{at.astimezone(zone_of(found.timezone)):%a %Y-%m-%d %H:%M %Z}"
    return stamp(at)


def _work_lines(found: RoleStatus) -> Iterator[str]:
    for lease in found.holding:
        if lease.activity:
            yield f"  {lease.agent} is {lease.activity.words(found.at)}"
    if words := _mail_words(found):
        yield f"  mail: {words}"
    elif found.min_holders == 0:
        yield "  on demand, and no mail waits"
    for each in found.mail.taken if found.mail else ():
        yield f"    {each.agent} has had {each.name} for {age(each.since, found.at)}"
    if found.mail and found.mail.set_aside:
        why = f"watchbill inbox list {arguments(found.team, role_address(found.role))}"
        again = f"watchbill inbox retry {arguments(found.team, found.role)}"
        yield f"    `{why}` says what failed, and `{again}` tries it again"
    for question in found.questions or ():
        yield from (f"  {line}" for line in question_lines(question, found.at))
    if saved := found.checkpoint:
        yield f"  checkpoint {saved.number} by {saved.agent}, {age(saved.at, found.at)} ago"


def _mail_words(found: RoleStatus) -> str:
    mail = found.mail
    if mail is None:
        return ""
    counts = {"waiting": mail.waiting, "taken": len(mail.taken), "set aside": mail.set_aside}
    words = ", ".join(f"{count} {state}" for state, count in counts.items() if count)
    oldest = mail.oldest_at if mail.waiting or mail.taken else None
    return f"{words}; the oldest is {age(oldest, found.at)} old" if oldest else words


def _seats(found: RoleStatus) -> str:
    holders, facts = len(found.granted), []
    if found.max_holders and found.policy != "exclusive":
        facts.append(f"{holders} of {found.max_holders} seats taken")
    if found.min_holders and found.min_holders > max(holders, 1):
        short = f"{found.min_holders - holders} short of its minimum of {found.min_holders}"
        facts.append(f"UNDERSTAFFED: {short}" if found.understaffed else short)
    return "; ".join(facts)


def _quiet_lines(found: RoleStatus) -> Iterator[str]:
    parks = _parks(found)
    # The first line has said all there is to say of a role that only its own park makes DORMANT.
    if found.status is not Status.DORMANT or found.active_hours or _TEAM_PARK in parks:
        yield from (f"  {park} until {stamp(until)}" for park, until in parks.items())
    if found.active_hours:
        outside = found.quiet_until and not parks
        yield f"  {'outside its ' if outside else ''}active hours: {found.active_hours}"
    if found.timezone and not found.schedule:
        yield f"  time zone: {found.timezone}"


def _parks(found: RoleStatus) -> dict[str, datetime]:
    ends = {"parked": found.dormant_until, _TEAM_PARK: found.team_parked_until}
    return {park: until for park, until in ends.items() if until and until > found.at}


def _why_quiet(found: RoleStatus) -> str:
    if parks := _parks(found):
        park = max(parks, key=parks.__getitem__)
        return f"{park} for another {age(found.at, parks[park])}"
    return f"outside its hours for another {age(found.at, found.quiet_until or found.at)}"


def stopping_lines(found: RoleStatus) -> Iterator[str]:
    for each in found.stopping or ():
        yield (
            f"  waiting for the work of {each.agent} to stop, for at most "
            f"{age(found.at, each.until)}; `roles evict --force` skips the wait"
        )


def _vacancy(found: RoleStatus) -> str:
    if found.run_due_at and found.overdue_at and not found.overdue:
        left = "" if found.late else f"; late in {age(found.at, found.overdue_at)}"
        return f"a run has been due for {age(found.run_due_at, found.at)}{left}"
    facts = [(found.reason or Reason.NEVER_CLAIMED).replace("_", " ")]
    if found.unattended_since and found.min_holders != 0:
        facts.append(f"unattended for {age(found.unattended_since, found.at)}")
    if found.overdue:
        facts.append(
            "overdue, " + ("escalation due" if found.escalation_due else "escalated today")
        )
    elif found.overdue_at:
        facts.append(f"overdue in {age(found.at, found.overdue_at)}")
    return "; ".join(facts)


@verb(team_argument, at_option, watch_option)
def list_(team: str, at: str | None, watch: bool, as_json: bool) -> None:
    """List a team's roles. Exits 1 if any is UNKNOWN."""
    client = CommandClient()

    def render(found: list[RoleStatus]) -> str:
        if not found:
            return printable(f"team/{team} has no roles; `watchbill roles define` makes one")
        header = ("ROLE", "STATUS", "POLICY", "SLA", "MAINTAINER", "HOLDERS", "NOTE")
        return table(header, map(_role_row, found), colour=1)

    found = show(lambda: client.roles(team, at=at), render, as_json, watch)
    finish(1 if any(each.status is Status.UNKNOWN for each in found) else 0)


def _role_row(found: RoleStatus) -> tuple[object, ...]:
    expiry = max((lease.expires_at for lease in found.leases or () if lease.fresh), default=None)
    if found.status is Status.UNKNOWN:
        remark = "; ".join(found.warnings)
    elif expiry:
        remark = f"lapses in {age(found.at, expiry)}"
    elif found.status is Status.DORMANT and found.next_runs and not found.quiet_until:
        remark = f"next run in {age(found.at, found.next_runs[0])}"
    elif found.status is Status.DORMANT:
        remark = _why_quiet(found) if found.quiet_until else "on demand"
    else:
        remark = _vacancy(found)
    remarks = [remark, *(f"waiting for {each.agent} to stop" for each in found.stopping or ())]
    remarks += [f"{agent} may be running on" for agent in found.running_on or ()]
    remarks += [f"runs {_lowered(found.schedule_words)}"] if found.schedule else []
    remarks += filter(
        None, (_seats(found), f"{len(found.waiting)} waiting" if found.waiting else "")
    )
    stuck = (each.activity for each in found.holding if each.activity and each.activity.is_stuck)
    remarks += dict.fromkeys(each.state for each in stuck)
    if words := _mail_words(found):
        remarks.append(f"mail: {words.partition(';')[0]}")
    if found.questions:
        remarks.append(f"{len(found.questions)} open question(s)")
    if found.fresh_holders and found.taken_up is False:
        remarks.append("not taken up")
    if found.failures:
        remarks.append(f"{'FAILING: ' if found.failing else ''}{found.failures} failed in a row")
    remarks += (each.remark for each in found.all_troubles if each.remark)
    remarks += dict.fromkeys(map(incident_remark, found.incidents or ()))
    if found.registered is False:
        remarks.append("no document")
    return (
        found.role,
        found.status,
        found.policy,
        found.sla_hours and spell_hours(found.sla_hours),
        found.maintainer,
        ", ".join(found.fresh_holders or ()),
        "; ".join(remarks),
    )


@verb(
    team_argument,
    role_argument,
    click.option("--limit", type=int, metavar="N", help="Only the latest N events."),
    click.option("--since", metavar="D|TIME", help="Only events in the last D, or from TIME on."),
    watch_option,
)
def history(
    team: str, role: str, limit: int | None, since: str | None, watch: bool, as_json: bool
) -> None:
    """List what happened to a role, oldest first."""
    backend = CommandClient().backend
    request = request_for(HISTORY, team=team, role=role, limit=limit, since=since)

    def render(events: list[Event]) -> str:
        now = datetime.now(UTC)
        rows = (
            (
                stamp(event.at),
                relative(min(event.at, now), now),
                event.kind,
                event.agent or event.by,
                event.token,
                event.status,
                _event_note(event),
            )
            for event in events
        )
        return table(("AT", "WHEN", "EVENT", "AGENT", "TOKEN", "STATUS", "NOTE"), rows, colour=5)

    if watch:
        show(lambda: list(all_rows(backend, HISTORY, request)), render, as_json, watch)
    else:
        stream(all_rows(backend, HISTORY, request), render, as_json)


def _exit_words(cause: Cause | None, exit_code: int) -> str:
    obeyed = exit_code in _STOPPED_BY_SIGNAL and cause not in FAILURES
    return "command stopped" if obeyed else f"exit code {exit_code}"


def _event_note(event: Event) -> str:
    facts = []
    if event.cause in FAILURES:
        facts.append("failed" if event.cause is Cause.FAILED else f"failed: {event.cause}")
    elif event.cause and event.cause.value != event.kind.value:
        facts.append(event.cause.replace("_", " "))
    if event.exit_code is not None:
        facts.append(_exit_words(event.cause, event.exit_code))
    if event.scheduled_at:
        facts.append(f"the run of {stamp(event.scheduled_at)}{', late' if event.late else ''}")
    if event.missed:
        facts.append("earlier runs were missed")
    if event.output:
        # `--json` has the whole of it.
        facts.append(f"output ended: {event.output.splitlines()[-1][-OUTPUT_SHOWN:].expandtabs()}")
    if event.actor:
        facts.append(f"changed by {event.actor}")
    # A first document would list every default, and the detail gives a revision or acknowledgement.
    if event.was and event.status and not event.by:
        facts += (str(each) for each in event.changes if each.field != "revision")
    return "; ".join(filter(None, (*facts, event.detail or event.summary)))
