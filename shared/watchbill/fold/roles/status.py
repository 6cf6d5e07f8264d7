"""What a role reads as. `status`, `check`, metrics and the board all print this one view."""

from datetime import datetime
from itertools import islice
from typing import Literal

import msgspec
from msgspec.structs import replace

from watchbill.fold.alerts.conditions import CONDITIONS, VACANT
from watchbill.fold.alerts.incident import IncidentStatus
from watchbill.fold.alerts.trouble import describe_incident
from watchbill.fold.names import agent_key, distinct
from watchbill.fold.notes import Note, Noted, Remark, with_notes
from watchbill.fold.presence import Activity
from watchbill.fold.record import recast
from watchbill.fold.roles.change import RoleChange
from watchbill.fold.roles.config import KEYS, Policy
from watchbill.fold.roles.ending import Cause, Ending
from watchbill.fold.roles.mailbox import LastCheckpoint, Mailbox
from watchbill.fold.roles.question import QuestionStatus, describe_question
from watchbill.fold.roles.role import Reason, Role, Status, UnreadFile, named, unused
from watchbill.fold.roles.tenure import Fresh, Lease, RunningOn
from watchbill.fold.roles.wanted import overdue_at, run_due_at, wanted
from watchbill.fold.seen import role_park_mark, tenure_mark
from watchbill.fold.times import INSTANT, NEVER

NEXT_RUNS = 3


class LeaseStatus(msgspec.Struct, frozen=True, kw_only=True):
    agent: str
    key: str
    fresh: bool
    granted: bool
    offered: bool
    token: int | None
    since: datetime
    refreshed_at: datetime
    refreshes: int
    expires_at: datetime
    summary: str
    supervised: bool = False
    activity: Activity | None = None
    # Send this with an eviction, to have it refused if the agent has another tenure by then.
    seen: str | None = None


class StoppingStatus(msgspec.Struct, frozen=True, kw_only=True):
    """An earlier holder whose work may still be running, so that the next grant waits."""

    agent: str
    cause: Cause | None
    until: datetime
    seen: str | None = None


class WaiterStatus(msgspec.Struct, frozen=True, kw_only=True):
    agent: str
    since: datetime


class TakenStatus(msgspec.Struct, frozen=True, kw_only=True):
    name: str
    agent: str
    since: datetime
    attempt: int


class MailStatus(msgspec.Struct, frozen=True, kw_only=True):
    """The counts leave out Watchbill's notices, and mail from before version 0.3.0."""

    waiting: int
    taken: tuple[TakenStatus, ...]
    set_aside: int
    # When the oldest message that is not done was sent.
    oldest_at: datetime | None


class RoleTrouble(msgspec.Struct, frozen=True, kw_only=True):
    """One thing that is wrong with a role. It has its words, for a client that lacks its kind."""

    # The kind of its alerts.
    kind: str
    # Its name in `check`'s findings and on the board.
    word: str
    # This follows "role R is".
    detail: str
    # The `roles` command that deals with it. With null, the role's agent must be started.
    command: str | None = None
    # A line for `roles status` and `roles list`.
    remark: str | None = None


class RoleStatus(Noted, frozen=True, kw_only=True):
    """When a record cannot be read, all that it would have said is null."""

    team: str
    role: str
    status: Status
    reason: Reason | None = None
    registered: bool | None = None
    policy: Policy | None = None
    sla_hours: float | None = None
    maintainer: str | None = None
    holders: tuple[str, ...] | None = None
    fresh_holders: tuple[str, ...] | None = None
    leases: tuple[LeaseStatus, ...] | None = None
    unattended_since: datetime | None = None
    overdue_at: datetime | None = None
    overdue: bool = False
    escalation_due: bool = False
    dormant_until: datetime | None = None
    alert_after_failures: int | Literal["never"] | None = None
    escalate_to: tuple[str, ...] | None = None
    # In seconds, as is `repeat_after`.
    escalate_after: float | None = None
    repeat_after: float | Literal["never"] | None = None
    runbook: str | None = None
    severity: str | None = None
    active_hours: str | None = None
    timezone: str | None = None
    max_holders: int | None = None
    min_holders: int | None = None
    max_attempts: int | None = None
    # In seconds. Null stands for the default.
    respond_within: float | Literal["never"] | None = None
    schedule: str | None = None
    # In seconds.
    max_run: float | None = None
    # The schedule in words, with its time zone.
    schedule_words: str | None = None
    # The coming times that want a run.
    next_runs: tuple[datetime, ...] | None = None
    # Set while a time has passed whose run has not begun. `overdue_at` is when that is late.
    run_due_at: datetime | None = None
    # When the latest run began.
    last_run_at: datetime | None = None
    late: bool = False
    # It has had fewer holders than `min_holders` for its SLA.
    understaffed: bool = False
    waiting: tuple[WaiterStatus, ...] | None = None
    team_parked_until: datetime | None = None
    # Send this with a park or an unpark, to have it refused if the park has changed by then.
    park_seen: str | None = None
    # Set while it is parked or outside its hours: when it can next raise an alert.
    quiet_until: datetime | None = None
    incidents: tuple[IncidentStatus, ...] | None = None
    # The stored format under which its document was read.
    document_format: int | None = None
    # False if it reads HELD or CONTESTED only through claims that were refused.
    taken_up: bool | None = None
    stopping: tuple[StoppingStatus, ...] | None = None
    # The agents whose holds have a seat with no deadline, as they may not know of the seat limit.
    running_on: tuple[str, ...] | None = None
    last_ending: Ending | None = None
    # How many tenures have failed in a row. `failing` says whether that is enough for an alert.
    failures: int | None = None
    last_failure: Ending | None = None
    failing: bool = False
    mail: MailStatus | None = None
    checkpoint: LastCheckpoint | None = None
    # The open questions to people. `closed_questions` has the last few others.
    questions: tuple[QuestionStatus, ...] | None = None
    closed_questions: tuple[QuestionStatus, ...] | None = None
    # All that is wrong with it, the most urgent first.
    troubles: tuple[RoleTrouble, ...] | None = None
    # The service's clock, to measure the other times against.
    at: datetime

    @property
    def all_troubles(self) -> tuple[RoleTrouble, ...]:
        """A 0.2.0 service sends no `troubles`, so then they come from the fields that it has."""
        if self.troubles is not None:
            return self.troubles
        flags = {
            ("unknown", "unknown"): self.status is Status.UNKNOWN,
            ("vacant", "overdue"): self.overdue,
            ("contested", "contested"): self.status is Status.CONTESTED,
            ("understaffed", "understaffed"): self.understaffed,
            ("failing", "failing"): self.failing,
        }
        return tuple(
            RoleTrouble(kind=kind, word=word, detail=word, command="status")
            for (kind, word), is_set in flags.items()
            if is_set
        )

    @property
    def exists(self) -> bool:
        """False for a name that has never been defined or claimed, or that has been deleted."""
        return self.unattended_since is not None or self.status is Status.UNKNOWN

    @property
    def granted(self) -> list[LeaseStatus]:
        """The leases that take a seat, which leaves out contenders and those that have lapsed."""
        return [each for each in self.leases or () if each.fresh and each.granted]

    @property
    def holding(self) -> list[LeaseStatus]:
        """The granted leases, less the offers that nobody has adopted yet."""
        return [each for each in self.granted if not each.offered]


def is_overdue(change: RoleChange) -> bool:
    return VACANT.is_shown(change.role, change.status or Status.VACANT, change.now)


def marked_today(change: RoleChange) -> bool:
    return change.role.marker == change.now.date()


def escalation_due(change: RoleChange) -> bool:
    return is_overdue(change) and not marked_today(change)


def notes_on(role: Role) -> tuple[Note, ...]:
    if role.unread_import:
        return (Remark.UNREADABLE(cause=role.unread_import.cause),)
    if role.defined is None:
        return (Remark.NO_DOCUMENT(role=role.name),)
    flaws = role.defined.warnings
    return tuple(Remark.DOCUMENT_FLAW(flaw=flaw) for flaw in flaws) if flaws else ()


def describe(change: RoleChange) -> RoleStatus:
    role = change.role
    status = change.status or Status.VACANT
    leases = sorted(role.leases, key=lambda lease: (agent_key(lease.agent), lease.agent))
    stopping = tuple(
        StoppingStatus(
            agent=each.agent, cause=each.ending.cause, until=each.until, seen=tenure_mark(each)
        )
        for each in role.stopping
        if each.awaited
    )
    running_on = distinct(*(each.agent for each in role.unstopped if isinstance(each, RunningOn)))
    quiet_until = wanted(role, change.now).quiet_until
    troubles = _troubles(role, status, change.now)
    kinds = [each.kind for each in troubles]
    failures = role.failures if role.failures and not role.failures.outlasted else None
    schedule, due = role.schedule, run_due_at(role)
    overdue = min(overdue_at(role), overdue_at(role, due))
    questions = [describe_question(role.team, role.name, each) for each in role.questions]
    described = RoleStatus(
        team=role.team,
        role=role.name,
        status=status,
        reason=role.reason if status is Status.VACANT else None,
        registered=role.defined is not None,
        **{name: getattr(role.config, name) for name in KEYS},
        holders=tuple(lease.agent for lease in leases),
        fresh_holders=tuple(lease.agent for lease in leases if isinstance(lease, Fresh)),
        leases=tuple(_describe_lease(role, lease) for lease in leases),
        unattended_since=role.unattended_since if role.exists else None,
        overdue_at=overdue if role.defined and overdue < NEVER else None,
        schedule_words=schedule.words if schedule else None,
        next_runs=_next_runs(role, change.now),
        run_due_at=due if due <= change.now else None,
        last_run_at=role.runs.began_at if role.runs else None,
        late="late" in kinds,
        overdue=VACANT.kind in kinds,
        escalation_due=escalation_due(change),
        document_format=role.defined.format if role.defined else None,
        team_parked_until=role.team_parked_until,
        park_seen=role_park_mark(role, change.now),
        quiet_until=quiet_until if quiet_until > change.now else None,
        incidents=tuple(describe_incident(role, each, change.now) for each in role.incidents),
        understaffed="understaffed" in kinds,
        waiting=tuple(WaiterStatus(agent=each.agent, since=each.since) for each in role.waiting),
        taken_up=bool(role.granted),
        stopping=stopping,
        running_on=running_on,
        last_ending=role.last_holder,
        failures=failures.count if failures else 0,
        last_failure=failures.last if failures else None,
        failing="failing" in kinds,
        mail=_describe_mail(role.mailbox),
        checkpoint=role.checkpoint,
        questions=tuple(each for each in questions if not each.closed_at),
        closed_questions=tuple(each for each in questions if each.closed_at),
        troubles=troubles,
        at=change.now,
    )
    refused = ", ".join(
        lease.agent for lease in leases if isinstance(lease, Fresh) and not role.granted
    )
    return with_notes(
        described,
        *notes_on(role),
        Remark.NOT_TAKEN_UP(agents=refused) if refused else None,
        *(Remark.RUNNING_ON(**named(role), agent=each) for each in running_on),
    )


def unknown(team: str, role: str, cause: str, now: datetime) -> RoleStatus:
    troubles = _troubles(unreadable(team, role, cause, now), Status.UNKNOWN, now)
    status = RoleStatus(team=team, role=role, status=Status.UNKNOWN, troubles=troubles, at=now)
    return with_notes(status, Remark.UNREADABLE(cause=cause))


def unreadable(team: str, name: str, cause: str, now: datetime) -> Role:
    """What stands in for a role whose record cannot be read."""
    return replace(unused(team, name, now), exists=True, unread_import=UnreadFile(cause=cause))


def _troubles(role: Role, status: Status, now: datetime) -> tuple[RoleTrouble, ...]:
    return tuple(
        RoleTrouble(
            kind=row.kind,
            word=row.word,
            detail=row.check_words(role, now),
            command=row.command,
            remark=row.remark(role),
        )
        for row in CONDITIONS.values()
        if row.is_shown(role, status, now)
    )


def _next_runs(role: Role, now: datetime) -> tuple[datetime, ...] | None:
    if not (role.runs and (schedule := role.schedule)):
        return None
    due = role.runs.due_at
    # A run that came early has answered its time, and a park excuses those within it.
    times = schedule.times(due - INSTANT if due > now else max(now, role.runs.since))
    return tuple(islice(times, NEXT_RUNS))


def _describe_lease(role: Role, lease: Lease) -> LeaseStatus:
    fresh = isinstance(lease, Fresh)
    return recast(
        lease,
        LeaseStatus,
        key=agent_key(lease.agent),
        fresh=fresh,
        granted=lease.token is not None,
        token=lease.token if fresh else None,
        expires_at=role.expiry(lease),
        seen=tenure_mark(lease),
    )


def _describe_mail(box: Mailbox) -> MailStatus:
    taken = tuple(
        TakenStatus(name=entry.name, agent=state.agent, since=state.since, attempt=entry.attempts)
        for entry, state in box.taken
    )
    return recast(box, MailStatus, taken=taken)
