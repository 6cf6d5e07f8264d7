"""The reads that only the board needs."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import datetime
from functools import partial

from msgspec.structs import asdict

from watchbill.fold.alerts.conditions import CONDITIONS, Condition, condition
from watchbill.fold.alerts.health import (
    TEAM_PARKED,
    Finding,
    Level,
    TeamSnapshot,
    check,
    secret_findings,
)
from watchbill.fold.alerts.heartbeat import Source
from watchbill.fold.errors import BadInput, Unreadable
from watchbill.fold.names import arguments, identity
from watchbill.fold.presence import ActivityState
from watchbill.fold.roles.change import RoleChange
from watchbill.fold.roles.role import Role, Status
from watchbill.fold.roles.status import RoleStatus, unreadable
from watchbill.fold.roles.wanted import unparked_at
from watchbill.fold.times import apart
from watchbill.operations.base import (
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
    Paging,
    RoleRow,
    Trouble,
    Viewer,
)
from watchbill.operations.catalog import BACKLOGS, BOARD_ACTIONS, ROLES
from watchbill.repository.context import Context
from watchbill.repository.records import reading_once
from watchbill.repository.undelivered import Incidents, undelivered_in
from watchbill.service.alerts.health import watch
from watchbill.service.alerts.incidents import incidents_of
from watchbill.service.board_paging import allows, open_questions, paging_of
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
    team, allowed = ctx.key.team, (each for each in BOARD_ACTIONS if allows(ctx.key, each))
    return Viewer(
        team=team,
        scope=ctx.key.scope,
        name=ctx.key.name,
        role_patterns=ctx.key.role_patterns,
        actions=tuple(each.path.removeprefix("/v1/") for each in allowed),
        first_role=f"watchbill roles define {arguments(team, 'on-call')}",
        first_agent=f"watchbill presence beat --agent ada {arguments(team)}",
    )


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
    paging = tuple(paging_of(ctx.key, each) for each in incidents if not each.question)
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
    park = _park(status)
    return RoleRow(
        **asdict(status),
        word=word,
        look=looks[word],
        rank=list(looks).index(word),
        time_left=_time_left(status, role),
        claimants=tuple(sorted(claimants, key=lambda each: (not each.holds, each.identity))),
        seats=_seats(role),
        trouble=trouble,
        requests=(*open_questions(ctx, role, status.at, incidents), *_held_up(role, status)),
        paging=paging,
        parked=park is not None,
        parked_until=unparked_at(role, status.at) if park else None,
        quiet=park or ("Outside its active hours" if status.quiet_until else None),
        last_holder=role.last_holder.agent if role.last_holder else None,
        ended=role.last_holder.how if role.last_holder and role.last_holder.cause else None,
        events=role.events,
        unstored_events=len(change.events),
    )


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
    now = status.at
    if status.status is Status.UNKNOWN:
        return ""
    if status.status is Status.DORMANT:
        if _park(status):
            return f"park ends in {apart(unparked_at(role, now), now)}"
        if status.next_runs:
            return f"next run in {apart(status.next_runs[0], now)}"
        return f"resumes in {apart(status.quiet_until, now)}" if status.quiet_until else "no mail"
    if role.fresh_leases:
        return f"{apart(max(map(role.expiry, role.fresh_leases)), now)} left"
    if status.overdue_at is None:
        return "never escalates"
    past = status.overdue or status.late
    return f"overdue {'by' if past else 'in'} {apart(status.overdue_at, now)}"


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
    # The board shows these in its own way.
    shown = ("no_roles", TEAM_PARKED)
    return tuple(each for each in found if each.role is None and each.kind not in shown)


def secrets(ctx: Context, request: TeamRequest) -> Alerting:
    findings = tuple(secret_findings(watch(ctx, OwnTeamRequest(team=request.team), sources=())))
    return Alerting(findings=findings, trouble=tuple(map(_trouble, findings)))
