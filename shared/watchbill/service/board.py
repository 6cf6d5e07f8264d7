"""The reads that only the board needs."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import Any

from msgspec.structs import asdict

from watchbill.fold import access
from watchbill.fold.access import AccessKey
from watchbill.fold.alerts.chain import first_told
from watchbill.fold.alerts.conditions import CONDITIONS, Condition, condition
from watchbill.fold.alerts.health import Finding, Level, TeamSnapshot, check, secret_findings
from watchbill.fold.alerts.heartbeat import Source
from watchbill.fold.alerts.incident import IncidentState, IncidentStatus
from watchbill.fold.errors import BadInput, Forbidden, Unreadable
from watchbill.fold.names import arguments, identity
from watchbill.fold.presence import ActivityState
from watchbill.fold.roles.change import RoleChange
from watchbill.fold.roles.question import Question, describe_question
from watchbill.fold.roles.role import Role, Status
from watchbill.fold.roles.status import RoleStatus, unreadable
from watchbill.fold.roles.wanted import unparked_at
from watchbill.fold.text import printable
from watchbill.fold.times import apart
from watchbill.operations.base import (
    Operation,
    OwnTeamRequest,
    Page,
    TeamAtRequest,
    TeamPageRequest,
    TeamRequest,
    all_rows,
)
from watchbill.operations.board import (
    STATUS_WORDS,
    Alerting,
    Claimant,
    OpenQuestion,
    Paging,
    RoleRow,
    Trouble,
    Viewer,
)
from watchbill.operations.catalog import (
    ACK,
    ANSWER,
    BACKLOGS,
    BOARD_ACTIONS,
    ROLES,
    TEAM_PARK,
    TEAM_UNPARK,
)
from watchbill.repository.context import Context
from watchbill.repository.records import reading_once
from watchbill.repository.undelivered import Incidents, undelivered_in
from watchbill.service.alerts.health import watch
from watchbill.service.alerts.incidents import incidents_of
from watchbill.service.dispatch import Service
from watchbill.service.status import role_page
from watchbill.service.teams import team_park

# The words for a role with no trouble, the most urgent first, with their style sheet classes.
CALM_LOOKS = {
    "not taken up": "vacant",
    "stopping": "idle",
    "vacant": "vacant",
    "held": "held",
    "scheduled": "dormant",
    "on demand": "dormant",
    "off hours": "dormant",
    "parked": "dormant",
}
LOOKS = {Level.WARNING: "notice", Level.UNHEALTHY: "alarm", Level.UNKNOWN: "unknown"}


def viewer(ctx: Context, request: OwnTeamRequest) -> Viewer:
    if ctx.key is None:
        raise BadInput("a caller that opens the database itself has no key to describe")
    team, allowed = ctx.key.team, (each for each in BOARD_ACTIONS if _allows(ctx.key, each))
    return Viewer(
        team=team,
        scope=ctx.key.scope,
        name=ctx.key.name,
        role_patterns=ctx.key.role_patterns,
        actions=tuple(each.path.removeprefix("/v1/") for each in allowed),
        first_role=f"watchbill roles define {arguments(team, 'on-call')}",
        first_agent=f"watchbill presence beat --agent ada {arguments(team)}",
    )


def _allows(key: AccessKey | None, operation: Operation[Any, Any]) -> bool:
    try:
        access.require_scope(key, operation.scope, operation.name)
        if key and operation in (TEAM_PARK, TEAM_UNPARK):
            access.require_every_role(key, operation.name)
    except Forbidden:
        return False
    return True


def rows(ctx: Context, request: TeamPageRequest) -> Page[RoleRow]:
    row = partial(_row, ctx, undelivered_in(ctx, request.team))
    return role_page(ctx, request.team, request.cursor, ctx.clock(), row)


def _row(
    ctx: Context,
    add_undelivered: Callable[[Incidents], Incidents],
    status: RoleStatus,
    change: RoleChange | None,
) -> RoleRow:
    incidents: Incidents = ()
    # A role that a newer release wrote is already shown as unknown, with that as its cause.
    with suppress(Unreadable):
        incidents = add_undelivered(incidents_of(ctx, status))
    paging = tuple(_paging(ctx.key, each) for each in incidents if not each.question)
    cause = "; ".join(status.warnings)
    role = change.role if change else unreadable(status.team, status.role, cause, status.at)
    trouble = tuple(
        _role_trouble(condition(each.kind), role, status.at, paging) for each in status.all_troubles
    )
    if change is None:
        return RoleRow(**asdict(status), trouble=trouble, paging=paging)
    acting = [lease for lease in role.mail_recipients if lease.token is not None]
    claimants = (
        Claimant(agent=lease.agent, identity=identity(lease.agent), holds=lease in acting)
        for lease in role.fresh_leases
    )
    word, looks = _word(status), {row.word: row.look for row in CONDITIONS.values()} | CALM_LOOKS
    return RoleRow(
        **asdict(status),
        word=word,
        look=looks[word],
        rank=list(looks).index(word),
        time_left=_time_left(status, role),
        claimants=tuple(sorted(claimants, key=lambda each: (not each.holds, each.identity))),
        seats=_seats(role),
        trouble=trouble,
        requests=(*_questions(ctx, role, status.at, incidents), *_held_up(role, status)),
        paging=paging,
        parked=_park(status) is not None,
        parked_until=unparked_at(role, status.at) if _park(status) else None,
        quiet=_park(status) or ("Outside its active hours" if status.quiet_until else None),
        last_holder=role.last_holder.agent if role.last_holder else None,
        ended=role.last_holder.how if role.last_holder and role.last_holder.cause else None,
        events=role.events,
        unstored_events=len(change.events),
    )


def _paging(key: AccessKey | None, incident: IncidentStatus) -> Paging:
    # The empty name stands for anyone who was not paged.
    names = [name for name in ("", *incident.told) if _may_ack(key, name, incident)]
    return Paging(
        incident=incident.id,
        seen=incident.seen,
        kind=incident.kind,
        says=paging_words(incident),
        acknowledged_by=incident.ack.by if incident.ack else None,
        may_ack=bool(names) and incident.state is not IncidentState.RECOVERING,
        ack_as=next(iter(names), None) or None,
    )


def paging_words(incident: IncidentStatus) -> tuple[str, ...]:
    """Who was paged, who acknowledged and who is next: our words and users' text by turns."""
    now, ack, pairs = incident.at, incident.ack, []
    if incident.paged:
        last = "; the last page was" if incident.paged[1:] else ""
        ago = f"{last} {apart(incident.paged_at, now)} ago" if incident.paged_at else ""
        pairs += [("Paged ", ", ".join(_first_paged_first(incident))), (f"{ago}.\n", "")]
    for each in incident.undelivered:
        pairs.append((f"The page {each}.\n", ""))
    if incident.unreached:
        pairs += [("No sink for ", ", ".join(incident.unreached)), (".\n", "")]
    if ack:
        how = " through a link" if ack.by_link else ""
        lasts = f"{how}, for {apart(ack.until, now)} more{': ' if ack.note else ''}"
        pairs += [("Acknowledged by ", ack.by), (lasts, ack.note.rstrip(".")), (".\n", "")]
    if incident.flapping:
        pairs.append(("It is flapping.\n", ""))
    if incident.state is IncidentState.RECOVERING:
        pairs.append(("It is over, and they have yet to be told.", ""))
    elif incident.next_at is None:
        pairs.append(("Nobody is paged next.", ""))
    else:
        due = f" in {apart(incident.next_at, now)}." if incident.next_at > now else ", due now."
        pairs += [("Next: ", incident.next or "the fallback maintainer"), (due, "")]
    return tuple(text for pair in pairs for text in pair)


def _first_paged_first(incident: IncidentStatus) -> list[str]:
    """`paged` has the latest name first, and the log lacks the middle of a long incident."""
    logged = (name for page in incident.page_log for name in page.to)
    names = dict.fromkeys((*logged, *reversed(incident.paged)))
    return [name for name in names if name in incident.paged]


def _may_ack(key: AccessKey | None, name: str, incident: IncidentStatus) -> bool:
    try:
        access.require_paged(key, name, incident.told)
        if name:
            access.require_agent(key, name)
    except Forbidden:
        return False
    return _allows(key, ACK)


def _questions(ctx: Context, role: Role, now: datetime, incidents: Incidents) -> Iterator[Trouble]:
    for question in role.open_questions:
        incident = next((each for each in incidents if each.question == question.id), None)
        yield Trouble(
            word="question",
            look="request",
            role=role.name,
            says=(
                "has a question from ",
                question.agent,
                f", asked {apart(question.at, now)} ago.",
            ),
            paging=_paging(None, incident) if incident else None,
            question=_open_question(ctx, role, question),
        )


def _open_question(ctx: Context, role: Role, question: Question) -> OpenQuestion:
    fields = asdict(describe_question(role.team, role.name, question))
    fields["text"] = printable(question.text.replace("\r\n", "\n"), keep="\n\t")
    chain, refusal = (*first_told(role, ctx.fallback), *role.config.escalate_to), None
    # The empty name stands for anyone outside the chain.
    for name in ("", *chain):
        try:
            access.require_scope(ctx.key, ANSWER.scope, "answering")
            access.require_answerer(ctx.key, name, question, chain)
            access.require_agent(ctx.key, name)
        except Forbidden as error:
            refusal = refusal or str(error)
        else:
            return OpenQuestion(**fields, answer_as=name or None)
    return OpenQuestion(**fields, refusal=refusal)


def _held_up(role: Role, status: RoleStatus) -> Iterator[Trouble]:
    """Holders that wait on a person, and mail that is set aside, until an alert says as much."""
    if any(each.kind == "unserved" for each in status.all_troubles):
        return
    request = partial(Trouble, look="request", role=role.name)
    askers = {identity(each.agent) for each in role.open_questions}
    for holder in role.holders:
        doing = holder.activity
        if doing and doing.state is ActivityState.BLOCKED and identity(holder.agent) not in askers:
            lasted = f" has been blocked for {apart(doing.since, status.at)}"
            why = (f"{lasted}: ", doing.reason) if doing.reason else (f"{lasted}.",)
            yield request(word="blocked", says=("is held up. ", holder.agent, *why))
    if count := role.mailbox.set_aside:
        messages = f"{count} messages" if count > 1 else "a message"
        yield request(word="set aside", says=(f"has {messages} that failed too often.",))


def _park(status: RoleStatus) -> str | None:
    if (status.dormant_until or status.at) > status.at:
        return "Parked"
    return "Parked with its team" if (status.team_parked_until or status.at) > status.at else None


def _word(status: RoleStatus) -> str:
    if status.all_troubles:
        return status.all_troubles[0].word
    if status.status is Status.DORMANT:
        if not status.quiet_until:
            return "scheduled" if status.schedule else "on demand"
        return "parked" if _park(status) else "off hours"
    if status.status is Status.HELD and not status.taken_up:
        return "not taken up"
    if status.stopping and not status.holding:
        return "stopping"
    return STATUS_WORDS[status.status]


def _seats(role: Role) -> str | None:
    most, least = role.config.max_holders, role.config.min_holders
    words = [f"{len(role.granted)} of {most} seats"] if most and not role.exclusive else []
    return ", ".join(words + ([f"needs {least}"] if least > 1 else [])) or None


def _time_left(status: RoleStatus, role: Role) -> str:
    if status.status is Status.UNKNOWN:
        return ""
    if status.status is Status.DORMANT:
        if _park(status):
            return f"park ends in {_until(unparked_at(role, status.at), status)}"
        if status.next_runs:
            return f"next run in {_until(status.next_runs[0], status)}"
        return (
            f"resumes in {_until(status.quiet_until, status)}" if status.quiet_until else "no mail"
        )
    if role.fresh_leases:
        return f"{_until(max(map(role.expiry, role.fresh_leases)), status)} left"
    if status.overdue_at is None:
        return "never escalates"
    past = status.overdue or status.late
    return f"overdue {'by' if past else 'in'} {_until(status.overdue_at, status)}"


def _until(time: datetime | None, status: RoleStatus) -> str:
    """How far `time` is from now, either way."""
    return apart(time or status.at, status.at)


def _role_trouble(row: Condition, role: Role, now: datetime, paging: tuple[Paging, ...]) -> Trouble:
    paged = next((each for each in paging if each.kind == row.kind), None)
    return Trouble(
        word=row.word,
        look=row.look,
        role=role.name,
        says=row.board_words(role, now),
        hint=() if paged else row.board_hint(role, now),
        paging=paged,
    )


def _trouble(finding: Finding) -> Trouble:
    """Any finding, in the words that `check` uses."""
    return Trouble(
        word="sweeper" if finding.kind == "schedule" else finding.kind,
        look=LOOKS[finding.level],
        role=finding.role,
        says=("", f"{finding.detail[0].upper()}{finding.detail[1:]}."),
        hint=(f" To fix: {finding.fix}",),
    )


def alerting(ctx: Context, request: TeamRequest) -> Alerting:
    """A first look leaves out the roles and the other sweepers, which seldom change the answer.

    They do if no schedule has run, or if alerts are late, since a parked role's alerts are not.
    """
    ctx, team = reading_once(ctx), request.team
    service, own = Service(ctx), OwnTeamRequest(team=team)
    backlogs = tuple(all_rows(service, BACKLOGS, TeamPageRequest(team=team)))
    seen = watch(ctx, own, (Source.SCHEDULE,))
    findings = _team_findings(TeamSnapshot(team=team, watch=seen, roles=(), backlogs=backlogs))
    if not seen.sweeps or any(each.kind == "undelivered" for each in findings):
        seen = seen if seen.sweeps else watch(ctx, own)
        roles = tuple(all_rows(service, ROLES, TeamAtRequest(team=team)))
        whole = TeamSnapshot(team=team, watch=seen, roles=roles, backlogs=backlogs)
        findings = _team_findings(whole)
    parked_until, park_seen = team_park(ctx, team)
    return Alerting(
        findings=findings,
        trouble=tuple(map(_trouble, findings)),
        parked_until=parked_until,
        park_seen=park_seen,
        secrets_unchecked=seen.secrets_unchecked,
    )


def _team_findings(snapshot: TeamSnapshot) -> tuple[Finding, ...]:
    health = check(snapshot)
    found = (*health.problems, *health.warnings)
    return tuple(each for each in found if each.role is None and each.kind != "no_roles")


def secrets(ctx: Context, request: TeamRequest) -> Alerting:
    findings = tuple(secret_findings(watch(ctx, OwnTeamRequest(team=request.team), sources=())))
    return Alerting(findings=findings, trouble=tuple(map(_trouble, findings)))
