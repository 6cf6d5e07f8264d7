"""A role in the middle of a decision: brought up to now, then changed one event at a time."""

from datetime import date, datetime, timedelta
from enum import Enum, auto
from typing import Any, TypedDict, TypeVar, Unpack

from msgspec.structs import replace

from watchbill.fold.alerts import trouble
from watchbill.fold.alerts.incident import Acknowledgement, Incident, Recovery
from watchbill.fold.errors import Unreadable
from watchbill.fold.inbox import Message
from watchbill.fold.names import same
from watchbill.fold.notes import Remark
from watchbill.fold.outages import KnownOutages
from watchbill.fold.record import recast
from watchbill.fold.roles.config import RoleConfig
from watchbill.fold.roles.ending import FAILURES, Cause, Ending, Failures
from watchbill.fold.roles.events import Event, EventKind
from watchbill.fold.roles.failures import one_more, recovers_at, steady_at
from watchbill.fold.roles.mailbox import LastCheckpoint, Mailbox
from watchbill.fold.roles.question import Question, still_kept
from watchbill.fold.roles.role import Reason, Role, Status, UnreadFile, named, with_zone_checked
from watchbill.fold.roles.schedule import Runs
from watchbill.fold.roles.tenure import (
    Contending,
    Ended,
    Fresh,
    Granted,
    Holding,
    Lease,
    Offered,
    RunningOn,
    Stopping,
    Tenure,
    Waiting,
)
from watchbill.fold.roles.wanted import changes, needed_from, wanted
from watchbill.fold.times import NEVER, after, epoch_ms, stamp

FUTURE_WRITE = timedelta(minutes=5)
STALE_LEASES_KEPT = 8
CONTENDER_ALONE = timedelta(minutes=15)
_UNHELD = (Status.VACANT, Status.DORMANT)
_OUSTED = (Cause.EVICTED, Cause.TAKEN_OVER, Cause.DELETED, Cause.REDEFINED)
# What an event keeps of the lease and the ending that it is about.
_OF_A_LEASE = ("agent", "token", "since", "refreshed_at", "refreshes", "summary")
_OF_AN_ENDING = ("cause", "exit_code", "proven", "output")

Phase = TypeVar("Phase", bound=Tenure)


class Reach(Enum):
    """What a change touches, and so which troubles it could have brought nearer."""

    # At most a lease lasts longer, which brings no trouble nearer.
    NOTHING = auto()
    MAIL = auto()
    ANYTHING = auto()


class Work(Enum):
    """What is known of a hold's work when its tenure ends."""

    # It has yet to hear of the end, so its seat waits for it.
    UNAWARE = auto()
    # It gave the role up by itself, and its exit code is still to come.
    LEAVING = auto()
    STOPPED = auto()


class Facts(TypedDict, total=False):
    """What a rule may set directly. Tenures change only by `grant`, `renew` and `end`."""

    exists: bool
    defined: RoleConfig
    revision: int
    parked_by_command: bool
    team_parked_until: datetime | None
    unattended_since: datetime
    contested_since: datetime | None
    short_since: datetime | None
    last_token: int
    last_holder: Ending
    reason: Reason
    failures: Failures | None
    marker: date | None
    hand_notices: tuple[str, ...] | None
    incidents: tuple[Incident, ...]
    recoveries: tuple[Recovery, ...]
    ack: Acknowledgement | None
    unread_import: UnreadFile | None
    events: int
    mailbox: Mailbox
    checkpoint: LastCheckpoint
    runs: Runs | None
    questions: tuple[Question, ...]


def status_at(role: Role, at: datetime) -> Status | None:
    """The status of a role that is settled up to `at`, or None if it does not exist."""
    if not role.exists:
        return None
    if role.unread_import:
        return Status.UNKNOWN
    fresh = len(role.fresh_leases)
    if fresh >= 2 and role.exclusive:
        return Status.CONTESTED
    if fresh:
        return Status.HELD
    return Status.VACANT if wanted(role, at).now else Status.DORMANT


def status_without_contenders(role: Role, at: datetime) -> Status | None:
    """If only contenders have leases, the status without them. Otherwise None."""
    if role.unread_import or role.granted or not role.fresh_leases:
        return None
    return status_at(replace(role, tenures=()), at)


def _continues(new: Tenure, old: Tenure) -> bool:
    """Whether the two are one tenure at different times."""
    if isinstance(new, Lease):
        return isinstance(old, Lease) and same(new.agent, old.agent)
    if isinstance(new, Stopping):
        return isinstance(old, Stopping) and (new.session, new.ending) == (old.session, old.ending)
    if isinstance(new, RunningOn):
        return isinstance(old, RunningOn) and new.token == old.token
    return isinstance(old, Waiting) and new.session == old.session and same(new.agent, old.agent)


def _without(tenures: tuple[Tenure, ...], tenure: Tenure) -> tuple[list[Tenure], int]:
    """The other tenures, and the place that this one had among them."""
    others = list(tenures)
    for place, old in enumerate(tenures):
        if _continues(tenure, old):
            del others[place]
            return others, place
    return others, len(others)


class RoleChange:
    """A role's record, brought up to now, for a rule to change.

    Making one settles the role: leases and parks that ran out since its last write become events.
    They are the same whoever works them out and whenever, so nothing depends on a sweep having
    run. The record that it started from is never touched.
    """

    def __init__(self, role: Role, now: datetime, outages: KnownOutages = tuple) -> None:
        if role.written_at - now > FUTURE_WRITE:
            written = stamp(role.written_at)
            raise Unreadable(Remark.FUTURE_WRITE(**named(role), written=written))
        self.role = role = with_zone_checked(role)
        self._outages = outages
        self.now = now if now >= role.written_at else role.written_at
        self.events: list[Event] = []
        # Committed with the role: messages to send, and idempotency keys to retire.
        self.messages: list[Message] = []
        self.spent_keys: list[str] = []
        self.status = status_at(role, role.written_at)
        # An import, or format 1, may have stored contenders with no limit.
        self.limit_contenders(role.written_at)
        self.settle(role.written_at)
        # Only a rule's change needs a write. What settling found can be worked out again.
        self.changed = False
        self.reach = Reach.ANYTHING
        self.settled = self.role

    def settle(self, since: datetime) -> None:
        """End the leases and the park that ran out, dating none of them before `since`."""
        role = self.role
        if lapsed := [
            e for e in role.tenures if isinstance(e, Fresh) and role.expiry(e) < self.now
        ]:
            for lease in sorted(lapsed, key=lambda e: (role.expiry(e), isinstance(e, Granted))):
                # A lapse may be a failure, so it must keep its place in time beside a recovery.
                self.forgive_failures(at := max(role.expiry(lease), since))
                self._lapse(lease, at)
            self.forget_old_leases()
        self.forgive_failures(self.now)
        for each in self.role.tenures:
            if isinstance(each, (Waiting, Stopping)) and each.until < self.now:
                self.end(each)
        if self.status in _UNHELD:
            since = self.events[-1].at if self.events else since
            for turn, cause in changes(self.role, since, self.now):
                if status_at(self.role, turn.at) is not self.status:
                    kind = EventKind.UNPARKED if turn.now else EventKind.PARKED
                    kind = EventKind.DUE if turn.at == turn.run_due_at else kind
                    self.record(kind, detail=cause, at=turn.at)
        if self.role.questions:
            self.update(questions=still_kept(self.role.questions, self.now))
        if self.role.incidents:
            self._reopen_flapping(self.now)

    def _reopen_flapping(self, at: datetime) -> None:
        for incident in trouble.relapsed(self.role, at):
            self.put_incident(incident)

    def _lapse(self, lease: Fresh, at: datetime) -> None:
        cause = Cause.LAPSED
        if isinstance(lease, Holding) and lease.promised_until:
            # The hold is not to blame if a shorter SLA cut its lease.
            cause = Cause.REDEFINED if lease.promised_until > at else Cause.VANISHED
        # A plain lapse fails nothing but the messages that it had taken.
        failed = cause is Cause.VANISHED or (
            cause is Cause.LAPSED and self.role.mailbox.taken_by(lease.token)
        )
        if failed and any(each.explains(lease.refreshed_at, at) for each in self._outages()):
            cause = Cause.OUTAGE
        if cause is Cause.LAPSED and self.role.runs and isinstance(lease, Holding):
            # A run must say that it has ended, or its death would pass for success.
            cause = Cause.VANISHED
        self.record(EventKind.LAPSED, lease, at=at, ending=self.end(lease, cause, lapsed_at=at))

    def forget_old_leases(self) -> None:
        """Ended leases would make every refresh dearer, and the history has them."""
        ended = [each for each in self.role.tenures if isinstance(each, Ended)]
        for lease in sorted(ended, key=lambda each: each.refreshed_at)[:-STALE_LEASES_KEPT]:
            self.end(lease)

    def update(self, **facts: Unpack[Facts]) -> None:
        self._become(replace(self.role, **facts))

    def _become(self, role: Role) -> None:
        self.role, self.changed, self.reach = role, True, Reach.ANYTHING

    def grant(self, terms: Waiting | Lease, phase: type[Phase]) -> Phase:
        """Put a tenure with these terms in that phase, in place of any lease that its agent has.

        A seat comes with a new fencing token, unless it is an offer that is being adopted.
        """
        adopted = isinstance(terms, Offered) and phase is Holding
        token = {"token": self.issue_token()} if issubclass(phase, Granted) and not adopted else {}
        return self.renew(recast(terms, phase, **token), claimed=True)

    def renew(self, tenure: Phase, *, claimed: bool = False) -> Phase:
        """Store a tenure with new times or terms. It keeps its place unless it was `claimed`."""
        self._put(tenure, last=claimed)
        if isinstance(tenure, Stopping):
            self._free_mail_of_stopped(tenure)
        else:
            self._free_mail(self.now)
        return tenure

    def _put(self, tenure: Tenure, *, last: bool = True) -> None:
        others, place = _without(self.role.tenures, tenure)
        others.insert(len(others) if last else place, tenure)
        self._become(replace(self.role, tenures=tuple(others)))

    def end(
        self,
        tenure: Tenure,
        cause: Cause = Cause.RELEASED,
        *,
        lapsed_at: datetime | None = None,
        work: Work = Work.UNAWARE,
        output: str = "",
        **facts: Any,
    ) -> Ending | None:
        """Remove a tenure, or keep it as Ended if it lapsed. If it had a seat, say how it ended."""
        self._become(replace(self.role, tenures=tuple(_without(self.role.tenures, tenure)[0])))
        if isinstance(tenure, Stopping):
            self._free_mail_of_stopped(tenure)
        if not isinstance(tenure, Fresh):
            return None
        if lapsed_at:
            self._put(recast(tenure, Ended, lapsed_at=lapsed_at, vanished=cause in FAILURES))
        given_up = Reason.EVICTED if cause in _OUSTED else Reason.RELEASED
        self.update(reason=Reason.LAPSED if lapsed_at else given_up)
        if isinstance(tenure, Contending):
            return None
        at = lapsed_at or self.now
        ending = recast(tenure, Ending, until=at, lapsed=bool(lapsed_at), cause=cause, **facts)
        self.update(last_holder=ending)
        if isinstance(tenure, Holding) and work is not Work.STOPPED:
            self._await_report(tenure, ending, work)
        self._free_mail(at, ending)
        seen_alive = tenure.refreshed_at if tenure.supervised else at
        if cause in FAILURES:
            self.count_failure(ending := replace(ending, output=output))
        elif self.role.failures and steady_at(self.role, tenure) <= seen_alive:
            self.update(failures=None)
        return ending

    def _await_report(self, lease: Holding, ending: Ending, work: Work) -> None:
        """A hold's work may outlast its tenure: to its deadline, or for ever if it keeps none."""
        if (until := lease.promised_until) and until > ending.until:
            stopping = Stopping(ending=ending, session=lease.session, until=until)
            self._put(replace(stopping, exclusive=self.role.exclusive, own=work is Work.LEAVING))
        if lease.seatless_at and work is Work.UNAWARE:
            self._put(recast(lease, RunningOn))

    def _free_mail(self, at: datetime, ending: Ending | None = None) -> None:
        """A message stays taken while its taker holds the role, or may still be working."""
        role = self.role
        if role.mailbox.begun:
            stopping = (each.ending.token for each in role.stopping if each.awaited)
            working = {*(each.token for each in role.holders), *stopping}
            self.update(mailbox=role.mailbox.kept_by(working, ending, at, role.config.max_attempts))

    def _free_mail_of_stopped(self, work: Stopping) -> None:
        """This may set aside the last message of a role on demand, and no other event says so."""
        waited, at = self.role.mailbox.oldest_at, min(work.until, self.now)
        self._free_mail(at, work.ending)
        if waited and self.status is Status.VACANT and needed_from(self.role) == NEVER:
            at = max(at, self.events[-1].at) if self.events else at
            self.record(EventKind.MAIL, detail="no mail waits", at=at)

    def spend_claims(self, lease: Lease, but: str | None = None) -> None:
        """Keep late copies of the requests that made this lease from beginning another."""
        ids = (lease.claim_id, *lease.refresh_ids)
        self.spent_keys += [each for each in ids if each and each != but]

    def count_failure(self, ending: Ending) -> None:
        self.update(failures=one_more(self.role.failures, ending))

    def count_late_failure(self, ending: Ending) -> None:
        """Work has failed after its lease ran out. If that lapse was counted, this says why."""
        failures = self.role.failures
        if failures and ending.token and failures.last.token == ending.token:
            last = replace(ending, since=failures.last.since, until=failures.last.until)
            self.update(failures=replace(failures, last=last))
        else:
            self.count_failure(ending)

    def forgive_failures(self, by: datetime) -> None:
        if self.role.failures and self.role.failing and (at := recovers_at(self.role)) <= by:
            self.update(failures=replace(self.role.failures, outlasted=True))
            # A new document can show a recovery from long ago, when the role may have been quiet.
            followed_to = self.events[-1].at if self.events else self.role.written_at
            self.follow_incidents(max(at, followed_to))

    def limit_contenders(self, at: datetime) -> list[Fresh]:
        """With no holder they make the role read HELD, so they last only briefly. Returns them."""
        role = self.role
        if role.granted or not role.tenures:
            return []
        # Nor may one delay an alert.
        ends_by = min(at + CONTENDER_ALONE, max(at, after(role.unattended_since, role.sla_seconds)))
        unlimited = [each for each in role.fresh_leases if not each.ends_by]
        return [self.renew(replace(each, ends_by=ends_by)) for each in unlimited]

    def issue_token(self) -> int:
        """The clock keeps tokens growing when the counter is lost, as in a restore."""
        self.update(last_token=max(self.role.last_token + 1, epoch_ms(self.now)))
        return self.role.last_token

    def record(
        self,
        kind: EventKind,
        lease: Lease | None = None,
        *,
        detail: str = "",
        at: datetime | None = None,
        ending: Ending | None = None,
        **facts: Any,
    ) -> None:
        """Write down the change just made. `ending` is that of the tenure which it ended."""
        at = at or self.now
        was, self.status = self.status, status_at(self.role, at)
        role, minimum = self.role, self.role.config.min_holders
        contested, short = self.status is Status.CONTESTED, max(len(role.granted), 1) < minimum
        self.update(
            events=role.events + 1,
            contested_since=(role.contested_since or at) if contested else None,
            short_since=(role.short_since or at) if short else None,
        )
        for source, names in ((lease, _OF_A_LEASE), (ending, _OF_AN_ENDING)):
            facts |= {name: getattr(source, name) for name in names if source}
        event = Event(
            number=self.role.events,
            at=at,
            kind=kind,
            was=was,
            status=self.status,
            detail=detail,
            counts_as=status_without_contenders(role, at),
            **facts,
        )
        self.events.append(event)
        self.follow_incidents(at)

    def follow_incidents(self, at: datetime) -> None:
        """End or park each open incident as the role now stands, whichever rule changed it."""
        role = self.role
        if role.unread_import or not (role.incidents or role.ack):
            return
        self._reopen_flapping(at)
        for incident in trouble.resolved_or_suppressed(self.role, at):
            self.put_incident(incident)
        if role.ack and trouble.is_well(self.role, at):
            self.update(ack=None)

    def put_incident(self, incident: Incident) -> None:
        self.drop_incident(incident.kind)
        self.update(incidents=(*self.role.incidents, incident))

    def drop_incident(self, kind: str) -> None:
        self.update(incidents=tuple(each for each in self.role.incidents if each.kind != kind))

    def finished(self) -> Role:
        """The record to store."""
        return replace(self.role, written_at=self.now)
