"""The reads that only the board needs."""

from contextlib import suppress
from datetime import datetime
from functools import partial
from itertools import chain, islice
from typing import Any

from msgspec.structs import asdict, replace

from watchbill.fold import access
from watchbill.fold.access import AccessKey
from watchbill.fold.alerts.health import (
    Finding,
    Level,
    TeamSnapshot,
    check,
    role_finding,
    secret_findings,
)
from watchbill.fold.alerts.heartbeat import Source
from watchbill.fold.alerts.incident import IncidentState, IncidentStatus
from watchbill.fold.errors import BadInput, Forbidden, NotFound, Unreadable
from watchbill.fold.names import arguments, identity
from watchbill.fold.roles.change import RoleChange
from watchbill.fold.roles.ending import failure_words
from watchbill.fold.roles.role import Role, Status
from watchbill.fold.roles.status import RoleStatus
from watchbill.fold.times import HOUR, spell_duration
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
    FIRST_KINDS,
    STATUS_WORDS,
    Alerting,
    Claimant,
    DetailRequest,
    Paging,
    RoleDetail,
    RoleRow,
    Trouble,
    Viewer,
)
from watchbill.operations.catalog import ACK, BACKLOGS, BOARD_ACTIONS, ROLES
from watchbill.repository.context import Context
from watchbill.repository.history import newest_first
from watchbill.repository.layout import role_key
from watchbill.repository.records import load, reading_once
from watchbill.repository.roles import duties_of
from watchbill.service.alerts.health import watch
from watchbill.service.alerts.incidents import incidents_of
from watchbill.service.board_words import apart, paging_words
from watchbill.service.dispatch import Service
from watchbill.service.status import role_page

# Each word for a role, the most urgent first, with its class in the style sheet.
ROLE_LOOKS = {
    "unknown": "unknown",
    "overdue": "overdue",
    "contested": "contested",
    "understaffed": "alarm",
    "failing": "alarm",
    "not taken up": "vacant",
    "stopping": "idle",
    "vacant": "vacant",
    "held": "held",
    "off hours": "dormant",
    "parked": "dormant",
}
# The kind of incident that pages for each kind of finding, where their names differ.
INCIDENT_KINDS = {"overdue": "vacant"}
LOOKS = {Level.WARNING: "notice", Level.UNHEALTHY: "alarm", Level.UNKNOWN: "unknown"}
NAMES_SHOWN = 3


def viewer(ctx: Context, request: OwnTeamRequest) -> Viewer:
    if ctx.key is None:
        raise BadInput("a caller that opens the database itself has no key to describe")
    team, allowed = ctx.key.team, (each for each in BOARD_ACTIONS if _allows(ctx.key, each))
    return Viewer(
        team=team,
        scope=ctx.key.scope,
        actions=tuple(each.path.removeprefix("/v1/") for each in allowed),
        first_role=f"watchbill roles define {arguments(team, 'on-call')}",
        first_agent=f"watchbill presence beat --agent ada {arguments(team)}",
    )


def _allows(key: AccessKey | None, operation: Operation[Any, Any]) -> bool:
    try:
        access.require_scope(key, operation.scope, operation.name)
    except Forbidden:
        return False
    return True


def rows(ctx: Context, request: TeamPageRequest) -> Page[RoleRow]:
    return role_page(ctx, request.team, request.cursor, ctx.clock(), partial(_row, ctx))


def _row(ctx: Context, status: RoleStatus, change: RoleChange | None) -> RoleRow:
    paging: tuple[Paging, ...] = ()
    # A role that a newer release wrote is already shown as unknown, with that as its cause.
    with suppress(Unreadable):
        paging = tuple(_paging(ctx.key, each) for each in incidents_of(ctx, status))
    trouble: tuple[Trouble, ...] = ()
    if finding := role_finding(status):
        kind = INCIDENT_KINDS.get(finding.kind, finding.kind)
        found = _role_trouble(finding, status)
        paged = next((each for each in paging if each.kind == kind), None)
        trouble = (replace(found, hint=(), paging=paged) if paged else found,)
    if change is None:
        return RoleRow(**asdict(status), trouble=trouble, paging=paging)
    role = change.role
    acting = [lease for lease in role.mail_recipients if lease.token is not None]
    claimants = (
        Claimant(agent=lease.agent, identity=identity(lease.agent), holds=lease in acting)
        for lease in role.fresh_leases
    )
    word = _word(status)
    return RoleRow(
        **asdict(status),
        word=word,
        look=ROLE_LOOKS[word],
        rank=list(ROLE_LOOKS).index(word),
        time_left=_time_left(status, role),
        claimants=tuple(sorted(claimants, key=lambda each: (not each.holds, each.identity))),
        seats=_seats(role),
        trouble=trouble,
        paging=paging,
        parked=_park(status) is not None,
        quiet=_park(status) or ("Outside its active hours" if status.quiet_until else None),
        last_holder=role.last_holder.agent if role.last_holder else None,
        ended=role.last_holder.how if role.last_holder and role.last_holder.cause else None,
        events=role.events,
        unstored_events=len(change.events),
    )


def _paging(key: AccessKey | None, incident: IncidentStatus) -> Paging:
    # The empty name stands for anyone who was not paged.
    names = [name for name in ("", *incident.paged) if _may_ack(key, name, incident)]
    return Paging(
        incident=incident.id,
        kind=incident.kind,
        says=paging_words(incident),
        acknowledged=incident.ack is not None,
        may_ack=bool(names) and incident.state is not IncidentState.RECOVERING,
        ack_as=next(iter(names), None) or None,
    )


def _may_ack(key: AccessKey | None, name: str, incident: IncidentStatus) -> bool:
    try:
        access.require_paged(key, name, incident.paged)
        if name:
            access.require_agent(key, name)
    except Forbidden:
        return False
    return _allows(key, ACK)


def _park(status: RoleStatus) -> str | None:
    if (status.dormant_until or status.at) > status.at:
        return "Parked"
    return "Parked with its team" if (status.team_parked_until or status.at) > status.at else None


def _word(status: RoleStatus) -> str:
    if status.status is Status.DORMANT:
        return "parked" if _park(status) else "off hours"
    if status.overdue:
        return "overdue"
    if status.status in (Status.HELD, Status.VACANT):
        if status.understaffed:
            return "understaffed"
        if status.failing:
            return "failing"
        if status.status is Status.HELD and not status.taken_up:
            return "not taken up"
        at_work = any(
            each.fresh and each.granted and not each.offered for each in status.leases or ()
        )
        if status.stopping and not at_work:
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
        return f"resumes in {_until(status.quiet_until, status)}"
    if role.fresh_leases:
        return f"{_until(max(map(role.expiry, role.fresh_leases)), status)} left"
    if status.overdue_at is None:
        return "never escalates"
    return f"overdue {'by' if status.overdue else 'in'} {_until(status.overdue_at, status)}"


def _until(time: datetime | None, status: RoleStatus) -> str:
    """How far `time` is from now, either way."""
    return apart(time or status.at, status.at)


def _role_trouble(finding: Finding, status: RoleStatus) -> Trouble:
    says: tuple[str, ...]
    hint: tuple[str, ...] = ()
    if finding.kind == "unknown":
        says = ("cannot be judged: ", "; ".join(status.warnings))
    elif finding.kind == "overdue":
        sla = spell_duration((status.sla_hours or 0) * HOUR)
        unattended = _until(status.unattended_since, status)
        says = (f"has been unattended for {unattended}, past its SLA of {sla}.",)
        told = " Nobody has been paged yet" if status.escalation_due else " Escalated today"
        maintainer = status.maintainer
        hint = (f"{told}; its maintainer is ", maintainer, ".") if maintainer else (f"{told}.",)
    elif finding.kind == "contested":
        fresh = [lease for lease in status.leases or () if lease.fresh]
        holder = next((lease.agent for lease in fresh if lease.granted), "")
        others = [lease.agent for lease in fresh if not lease.granted]
        more = f" +{len(others) - NAMES_SHOWN} more." if others[NAMES_SHOWN:] else "."
        lead, joint = ("held by ", " and also") if holder else ("has no holder", ", and is")
        named = ", ".join(others[:NAMES_SHOWN])
        says = (f"is exclusive, {lead}", holder, f"{joint} claimed by ", named, more)
    elif finding.kind == "understaffed":
        holders = sum(lease.fresh and lease.granted for lease in status.leases or ())
        says = (f"has {holders} of the {status.min_holders} holders that it needs.",)
        return Trouble(word="understaffed", look="alarm", role=status.role, says=says)
    elif finding.kind == "failing" and status.last_failure:
        says = ("is failing: ", failure_words(status.failures or 0, status.last_failure), ".")
        return Trouble(word="failing", look="alarm", role=status.role, says=says)
    else:
        return _trouble(finding)
    return Trouble(word=finding.kind, look=finding.kind, role=status.role, says=says, hint=hint)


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
    return Alerting(
        findings=findings,
        trouble=tuple(map(_trouble, findings)),
        secrets_unchecked=seen.secrets_unchecked,
    )


def _team_findings(snapshot: TeamSnapshot) -> tuple[Finding, ...]:
    health = check(snapshot)
    found = (*health.problems, *health.warnings)
    return tuple(each for each in found if each.role is None and each.kind != "no_roles")


def secrets(ctx: Context, request: TeamRequest) -> Alerting:
    findings = tuple(secret_findings(watch(ctx, OwnTeamRequest(team=request.team), sources=())))
    return Alerting(findings=findings, trouble=tuple(map(_trouble, findings)))


def detail(ctx: Context, request: DetailRequest) -> RoleDetail:
    role = load(ctx.store, role_key(request.team, request.role), Role)
    if role is None or not role.exists:
        raise NotFound(f"no role {request.role} in team/{request.team}")
    change = RoleChange(role, ctx.clock())
    warnings: list[str] = []
    try:
        duties, checkpoint_ref = duties_of(ctx, role)
    except Unreadable as error:
        duties = checkpoint_ref = None
        warnings.append(str(error))
    history = chain(reversed(change.events), newest_first(ctx, role, warnings))
    events = list(islice(history, request.events))
    return RoleDetail(
        role=role.name,
        duties=duties,
        checkpoint_ref=checkpoint_ref,
        events=[event for event in events if event.kind in FIRST_KINDS],
        other_events=tuple(event for event in events if event.kind not in FIRST_KINDS),
        warnings=tuple(warnings),
        at=change.now,
    )
