"""A role in the middle of a decision: brought up to now, then changed one event at a time."""

from datetime import datetime, timedelta
from typing import Any, TypeVar

from msgspec.structs import replace

from watchbill.fold.alerts import trouble
from watchbill.fold.alerts.alert import AlertKind
from watchbill.fold.alerts.incident import Incident
from watchbill.fold.errors import Unreadable
from watchbill.fold.inbox import Message
from watchbill.fold.notes import Remark
from watchbill.fold.roles.ending import FAILURES, Cause, Ending, Stopping
from watchbill.fold.roles.events import Event, EventKind
from watchbill.fold.roles.failures import one_more, recovers_at, steady_at
from watchbill.fold.roles.role import LeaseRecord, Reason, Role, Status, Waiter, named
from watchbill.fold.roles.upgrade import upgraded
from watchbill.fold.roles.wanted import changes, wanted
from watchbill.fold.times import after, epoch_ms, stamp

FUTURE_WRITE = timedelta(minutes=5)
STALE_LEASES_KEPT = 8
CONTENDER_ALONE = timedelta(minutes=15)
_UNHELD = (Status.VACANT, Status.DORMANT)

Timed = TypeVar("Timed", Waiter, Stopping)


def status_at(role: Role, at: datetime) -> Status | None:
    """The status of a role that is settled up to `at`, or None if it does not exist."""
    if not role.exists:
        return None
    if role.doubt:
        return Status.UNKNOWN
    fresh = 0
    for lease in role.leases:
        fresh += lease.fresh
    if fresh >= 2 and role.exclusive:
        return Status.CONTESTED
    if fresh:
        return Status.HELD
    return Status.VACANT if wanted(role, at).now else Status.DORMANT


def counts_as(role: Role, at: datetime) -> Status | None:
    """If only contenders have leases, the status without them. Otherwise None."""
    if role.doubt or role.taken_up or not role.fresh_leases:
        return None
    return status_at(replace(role, leases=()), at)


def _lasting(timed: tuple[Timed, ...], at: datetime) -> tuple[Timed, ...]:
    return tuple(each for each in timed if each.until >= at)


class RoleChange:
    """A role's record, brought up to now, for a rule to change.

    Making one settles the role: leases and parks that ran out since its last write become events.
    They are the same whoever works them out and whenever, so nothing depends on a sweep having
    run. The record that it started from is never touched.
    """

    def __init__(self, role: Role, now: datetime) -> None:
        if role.written_at - now > FUTURE_WRITE:
            written = stamp(role.written_at)
            raise Unreadable(Remark.FUTURE_WRITE(**named(role), written=written))
        self.role = upgraded(role)
        self.now = now if now >= role.written_at else role.written_at
        self.events: list[Event] = []
        # These two are stored with the change: mail, and the claims that may not come again.
        self.messages: list[Message] = []
        self.spent_claims: list[str] = []
        self.status = status_at(role, role.written_at)
        # An import, or format 1, may have stored contenders with no limit.
        self.limit_contenders(role.written_at)
        self.settle(role.written_at)
        # Only a rule's change needs a write. What settling found can be worked out again.
        self.changed = False
        # The one change is that a lease lasts longer, which brings no trouble nearer.
        self.only_prolonged = False
        self.settled = self.role

    def settle(self, since: datetime) -> None:
        """End the leases and the park that ran out, dating none of them before `since`."""
        role = self.role
        ending = []
        for lease in role.leases:
            if lease.fresh and (expiry := role.expiry(lease)) < self.now:
                ending.append((expiry, lease))
        if len(ending) > 1:
            ending.sort(key=lambda each: (each[0], each[1].valid))
        for expiry, lease in ending:
            # A lapse may be a failure, so it must keep its place in time beside a recovery.
            self.forgive_failures(at := max(expiry, since))
            self._lapse(lease, at)
        self.forgive_failures(self.now)
        if ending:
            self.forget_old_leases()
        if role.waiting:
            self.update(waiting=_lasting(role.waiting, self.now))
        if self.role.stopping:
            self.update(stopping=_lasting(self.role.stopping, self.now))
        if self.status in _UNHELD:
            since = self.events[-1].at if self.events else since
            for turn, cause in changes(self.role, since, self.now):
                if status_at(self.role, turn.at) is not self.status:
                    kind = EventKind.UNPARKED if turn.now else EventKind.PARKED
                    self.record(kind, detail=cause, at=turn.at)
        if self.role.incidents:
            self._reopen_flapping(self.now)

    def _reopen_flapping(self, at: datetime) -> None:
        for incident in self.role.incidents:
            if incident.flapping and incident.ended_at:
                since = trouble.began(self.role, incident.kind, at)
                if since and since < trouble.recovery_due(self.role, incident):
                    since = max(since, incident.ended_at)
                    self.put_incident(
                        replace(incident, ended_at=None, ended_by=None, returned_at=since)
                    )

    def _lapse(self, lease: LeaseRecord, at: datetime) -> None:
        cause = Cause.LAPSED
        if lease.promised_until:
            # The hold is not to blame if a shorter SLA cut its lease.
            cause = Cause.REDEFINED if lease.promised_until > at else Cause.VANISHED
        self.put(replace(lease, lapsed_at=at))
        ending = self.end(lease, cause, at, reason=Reason.LAPSED)
        self.record(EventKind.LAPSED, lease, at=at, ending=ending)

    def forget_old_leases(self) -> None:
        """Stale leases would make every refresh dearer, and the history has them."""
        stale = [lease for lease in self.role.leases if not lease.fresh]
        stale.sort(key=lambda lease: lease.refreshed_at)
        for lease in stale[:-STALE_LEASES_KEPT]:
            self.remove(lease)

    def update(self, **fields: Any) -> None:
        self.role = replace(self.role, **fields)
        self.changed, self.only_prolonged = True, False

    def put(self, lease: LeaseRecord) -> None:
        """Make this the agent's one lease."""
        self.update(leases=self.role.leases_with(lease))

    def remove(self, lease: LeaseRecord) -> None:
        self.update(leases=tuple(each for each in self.role.leases if each.agent != lease.agent))

    def spend_claims(self, lease: LeaseRecord, but: str | None = None) -> None:
        """Keep late copies of the requests that made this lease from beginning another."""
        ids = (lease.claim_id, *lease.refresh_ids)
        self.spent_claims += [each for each in ids if each and each != but]

    def end(
        self,
        lease: LeaseRecord,
        cause: Cause,
        at: datetime,
        *,
        reason: Reason,
        own: bool = False,
        stopped: bool = False,
        **facts: Any,
    ) -> Ending | None:
        """Remember how a lease ended. Returns None unless that ended a tenure.

        `own` says that the work under a hold gave the role up, and `stopped` that the hold did.
        """
        if lease.fresh:
            self.update(reason=reason)
        if not lease.valid:
            return None
        ending = Ending(
            agent=lease.agent,
            until=at,
            summary=lease.summary,
            lapsed=reason is Reason.LAPSED,
            cause=cause,
            token=lease.token,
            **facts,
        )
        self.update(last_holder=ending)
        if lease.promised_until and lease.promised_until > at and not stopped:
            stopping = Stopping(
                ending=ending,
                session=lease.session,
                until=lease.promised_until,
                exclusive=self.role.exclusive,
                own=own,
            )
            self.update(stopping=(*self.role.stopping, stopping))
        seen_alive = lease.refreshed_at if lease.supervised else at
        if cause in FAILURES:
            self.count_failure(ending)
        elif self.role.failures and steady_at(self.role, lease) <= seen_alive:
            self.update(failures=None)
        return ending

    def count_failure(self, ending: Ending) -> None:
        self.update(failures=one_more(self.role.failures, ending))

    def forgive_failures(self, by: datetime) -> None:
        if self.role.failures and self.role.failing and (at := recovers_at(self.role)) <= by:
            self.update(failures=None)
            # A new document can show a recovery from long ago, when the role may have been quiet.
            followed_to = self.events[-1].at if self.events else self.role.written_at
            self.follow_incidents(max(at, followed_to))

    def limit_contenders(self, at: datetime) -> list[LeaseRecord]:
        """With no holder they make the role read HELD, so they last only briefly. Returns them."""
        role = self.role
        if role.taken_up or not role.leases:
            return []
        # Nor may one delay an alert.
        ends_by = min(at + CONTENDER_ALONE, max(at, after(role.unattended_since, role.sla_seconds)))
        left = [replace(each, ends_by=ends_by) for each in role.fresh_leases if not each.ends_by]
        for lease in left:
            self.put(lease)
        return left

    def issue_token(self) -> int:
        """The clock keeps tokens growing when the counter is lost, as in a restore."""
        self.update(last_token=max(self.role.last_token + 1, epoch_ms(self.now)))
        return self.role.last_token

    def record(
        self,
        kind: EventKind,
        lease: LeaseRecord | None = None,
        *,
        detail: str = "",
        at: datetime | None = None,
        ending: Ending | None = None,
        **facts: Any,
    ) -> None:
        """Write down the change just made. `ending` is that of the tenure which it ended."""
        at = at or self.now
        was, self.status = self.status, status_at(self.role, at)
        self.update(events=self.role.events + 1)
        event = Event(
            number=self.role.events,
            at=at,
            kind=kind,
            was=was,
            status=self.status,
            detail=detail,
            counts_as=counts_as(self.role, at),
            **facts,
        )
        if lease:
            event = replace(
                event,
                agent=lease.agent,
                token=lease.token,
                since=lease.since,
                refreshed_at=lease.refreshed_at,
                refreshes=lease.refreshes,
                summary=lease.summary,
            )
        if ending:
            event = replace(
                event, cause=ending.cause, exit_code=ending.exit_code, proven=ending.proven
            )
        self.events.append(event)
        contested = self.status is Status.CONTESTED
        self.update(contested_since=(self.role.contested_since or at) if contested else None)
        minimum = self.role.config.min_holders
        short = minimum > 1 and len(self.role.holders) < minimum
        self.update(short_since=(self.role.short_since or at) if short else None)
        self.follow_incidents(at)

    def follow_incidents(self, at: datetime) -> None:
        """End or park each open incident as the role now stands, whichever rule changed it."""
        role = self.role
        if role.doubt or not role.incidents:
            return
        self._reopen_flapping(at)
        for incident in self.role.incidents:
            if incident.ended_at:
                continue
            if trouble.mended(role, incident.kind):
                holder = next((lease.agent for lease in role.holders), None)
                # Receivers order alerts by their times, so an end never predates its alert.
                ended_at = max(at, incident.paged_at or at)
                self.put_incident(replace(incident, ended_at=ended_at, ended_by=holder))
            elif trouble.muted(role, incident.kind, at) and not incident.parked:
                self.put_incident(replace(incident, parked=True))

    def put_incident(self, incident: Incident) -> None:
        self.drop_incident(incident.kind)
        self.update(incidents=(*self.role.incidents, incident))

    def drop_incident(self, kind: AlertKind) -> None:
        self.update(incidents=tuple(each for each in self.role.incidents if each.kind is not kind))

    def finished(self) -> Role:
        """The record to store."""
        return replace(self.role, written_at=self.now)
