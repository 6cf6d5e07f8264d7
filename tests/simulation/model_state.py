"""The model's picture of one role, and what time alone does to it."""

from datetime import UTC, date, datetime, timedelta
from typing import NamedTuple

from tests.simulation.model_desk import Desk
from tests.simulation.model_hours import active, after, next_turn

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
NEVER = datetime(9000, 1, 1, tzinfo=UTC)
STEADY, WEEK = timedelta(minutes=30), timedelta(days=7)
ALONE = LEAST_TO_RESPOND = timedelta(minutes=15)
FAILURES = ("failed", "exited", "raised", "stalled", "vanished")
UNKNOWN_HOLDER, STRAYS_NAMED = "unknown-holder", 8


class Refused(Exception):
    """The request changes nothing."""

    def __init__(self, error, **facts):
        self.answer = {"error": error, **facts}


class Lease(NamedTuple):
    agent: str
    session: str
    since: datetime
    refreshed: datetime
    ttl: timedelta | None = None
    summary: str = ""
    token: int | None = None
    displaced: frozenset = frozenset()
    offered: bool = False
    fresh: bool = True
    # The ids of the request that began it, and of the last two that refreshed it with no token.
    begun_by: str | None = None
    refreshed_by: tuple = ()
    # Under a hold, the latest expiry that any answer gave.
    promised: datetime | None = None
    # When its hold last renewed with no seat limit, unless it has confirmed a later answer.
    unlimited_at: datetime | None = None
    runs_on: bool = False
    # For a contender that the holder left behind, and a waiter that may have died.
    ends_by: datetime | None = None
    # When its lapse counted as a failure.
    vanished_at: datetime | None = None

    @property
    def valid(self):
        return self.fresh and self.token is not None

    def open_to(self, session):
        return self.session == session or (self.offered and not self.session)


class Ending(NamedTuple):
    agent: str
    token: int
    cause: str
    at: datetime
    # Its lease ran out.
    silent: bool = False
    exit_code: int | None = None
    # It was given up with its token or its session.
    proven: bool = False
    began: datetime | None = None


class Stop(NamedTuple):
    """A hold has yet to say that the work of an ended tenure has stopped."""

    ending: Ending
    session: str
    until: datetime
    exclusive: bool
    own: bool
    forced: bool = False


class Stray(NamedTuple):
    """The hold of an ended tenure may keep no deadline. With no token, it is any number of them."""

    agent: str
    session: str
    token: int | None
    merged: frozenset = frozenset()


class Place(NamedTuple):
    agent: str
    session: str
    until: datetime
    taken_by: str | None


class Role(NamedTuple):
    now: datetime = EPOCH
    exists: bool = False
    deleted: bool = False
    registered: bool = False
    policy: str = "shared"
    sla: timedelta = timedelta(hours=24)
    maintainer: str | None = None
    parked_until: datetime | None = None
    alert_after_failures: int | str = 3
    escalate_to: tuple = ()
    escalate_after: timedelta = timedelta(minutes=15)
    # None stands for never.
    repeat_after: timedelta | None = timedelta(hours=24)
    active_hours: str | None = None
    team_parked_until: datetime | None = None
    max_holders: int | None = None
    min_holders: int = 1
    line: tuple = ()
    short_since: datetime | None = None
    # In the order of their last refresh.
    leases: tuple = ()
    last_token: int = 0
    unattended_since: datetime | None = None
    contested_since: datetime | None = None
    reason: str = "never_claimed"
    marked: date | None = None
    last: Ending | None = None
    stops: frozenset = frozenset()
    # The oldest first.
    strays: tuple = ()
    failures: int = 0
    failed_at: datetime | None = None
    longest_failed: timedelta = timedelta()
    # The count that a long tenure has put aside, and takes up again if it fails.
    outlasted: int = 0
    # How many runs of failures have ended.
    runs: int = 0
    # The ids of claims that have been released or put out.
    spent: frozenset = frozenset()
    # When the service was down, as pairs of times.
    outages: tuple = ()
    # When the run of failures began, and whether the last of them was a hold that vanished.
    failing_from: datetime | None = None
    last_vanished: bool = False
    desk: Desk = Desk()
    max_attempts: int = 5
    # None stands for never, and "sla" for the default.
    respond_within: timedelta | str | None = "sla"

    @property
    def fresh(self):
        return [lease for lease in self.leases if lease.fresh]

    @property
    def holders(self):
        return [lease for lease in self.leases if lease.fresh and lease.token]

    @property
    def acting(self):
        return [lease for lease in self.holders if not lease.offered]

    @property
    def exclusive(self):
        return self.policy == "exclusive"

    @property
    def seats(self):
        return 1 if self.exclusive else self.max_holders

    @property
    def contended(self):
        """Two pieces of work could clash, over a seat or over a message."""
        return bool(self.seats or self.desk.letters or self.desk.closed)

    @property
    def understaffed_at(self):
        return self.short_since and after(self.active_hours, self.short_since, self.sla)

    @property
    def short_too_long(self):
        return bool(self.short_since) and self.now > self.understaffed_at

    @property
    def understaffed(self):
        """Whether quiet or not. An overdue vacancy has an alert of its own."""
        return self.short_too_long and bool(self.fresh or self.now <= self.overdue_at)

    @property
    def parked(self):
        """By itself, with its team or by its hours."""
        now = self.now
        parked = (self.parked_until or now) > now or (self.team_parked_until or now) > now
        return parked or not active(self.active_hours, now)

    @property
    def needed_from(self):
        """A role on demand needs nobody until it has mail."""
        if self.min_holders:
            return self.unattended_since
        return self.desk.oldest_at and max(self.desk.oldest_at, self.unattended_since)

    @property
    def idle(self):
        return not (self.min_holders or self.desk.oldest_at)

    @property
    def overdue_at(self):
        return NEVER if self.idle else after(self.active_hours, self.needed_from, self.sla)

    @property
    def mail_due_at(self):
        return self.response_due(self.desk.oldest_at)

    @property
    def stuck_due_at(self):
        return self.response_due(self.desk.stuck_since(lease.token for lease in self.acting))

    def response_due(self, since):
        within = self.respond_within
        if not (since and within and self.registered):
            return NEVER
        within = max(self.sla, LEAST_TO_RESPOND) if within == "sla" else within
        return after(self.active_hours, since, within)

    @property
    def has_aside(self):
        return bool(self.registered and self.respond_within and self.desk.work("aside"))

    @property
    def mail_neglected(self):
        """Time alone does not end this."""
        return self.has_aside or self.now > self.mail_due_at

    @property
    def ill_served(self):
        """Whether quiet or not. Late mail counts once the role has been held while it was late."""
        if not (self.desk.letters or self.desk.activities):
            return False
        due = self.mail_due_at
        late = self.now > due and bool(self.holders or (self.last and self.last.at > due))
        return late or self.has_aside or self.now > self.stuck_due_at

    @property
    def unserved(self):
        """An overdue vacancy has an alert of its own."""
        return self.ill_served and bool(self.fresh or self.now <= self.overdue_at)

    @property
    def status(self):
        if fresh := self.fresh:
            return "CONTESTED" if self.exclusive and len(fresh) > 1 else "HELD"
        return "DORMANT" if self.parked or self.idle else "VACANT"

    @property
    def overdue(self):
        vacant = self.registered and self.status == "VACANT"
        return vacant and self.now > self.overdue_at

    @property
    def due(self):
        return self.overdue and self.marked != self.now.date()

    @property
    def failing(self):
        limit = self.alert_after_failures
        return self.registered and limit != "never" and self.failures >= limit

    @property
    def steady(self):
        return min(WEEK, max(STEADY, 4 * self.longest_failed))

    @property
    def waits(self):
        return [stop for stop in self.stops if not (stop.own or stop.forced)]

    @property
    def seated_strays(self):
        """Those that have a seat although their deadlines have passed."""
        in_time = [stop.ending.token for stop in self.waits if stop.ending.token]
        return [each for each in self.strays if self.seats and each.token not in in_time]

    @property
    def edges(self):
        """The instants at which time alone may change an answer."""
        found = [*map(self.end_of, self.fresh), *sorted(stop.until for stop in self.stops)]
        found += [place.until for place in self.line[:1]]
        found += [lease.since + self.steady for lease in self.holders if self.failures]
        found += [each.not_before for each in self.desk.letters if each.not_before][-2:]
        found += [each for each in (self.mail_due_at, self.stuck_due_at) if each < NEVER]
        found += [next_turn(self.active_hours, self.now)] if self.active_hours else []
        return found + [each for each in (self.parked_until, self.team_parked_until) if each]

    def waits_for(self, agent):
        """The times until which earlier work may keep this agent out. NEVER is for a stray."""
        waits, strays = self.waits, self.seated_strays
        taken = len(waits) + len(strays) + sum(lease.agent != agent for lease in self.holders)
        full = self.seats and taken >= self.seats
        times = [s.until for s in waits if full or s.exclusive or s.ending.agent == agent]
        return times + [NEVER for s in strays if full or not s.token or s.agent == agent]

    def without_strays(self, **fields):
        def stays(stray):
            return any(getattr(stray, name) != value for name, value in fields.items())

        return self._replace(strays=tuple(filter(stays, self.strays)))

    def old_strays_merged(self):
        named = [each for each in self.strays if each.token]
        if len(named) <= STRAYS_NAMED:
            return self
        tokens = {each.token for each in named[:-STRAYS_NAMED]}.union(
            *(each.merged for each in self.strays)
        )
        unknown = Stray(UNKNOWN_HOLDER, "", None, frozenset(tokens))
        return self._replace(strays=(unknown, *named[-STRAYS_NAMED:]))

    def unmerged(self, token):
        """No run has so many strays that the role loses count of them."""
        if not any(token in each.merged for each in self.strays):
            return self
        left = (each._replace(merged=each.merged - {token}) for each in self.strays)
        return self._replace(strays=tuple(each for each in left if each.token or each.merged))

    def place(self, agent, session):
        return next((p for p in self.line if (p.agent, p.session) == (agent, session)), None)

    def out_of_line(self, place):
        return self._replace(line=tuple(p for p in self.line if p != place)) if place else self

    def lease(self, agent):
        return next((lease for lease in self.leases if lease.agent == agent), None)

    def end_of(self, lease):
        end = lease.refreshed + min(self.sla, lease.ttl or self.sla)
        if lease.token:
            return min(end, lease.ends_by or end)
        last_holder = max(map(self.end_of, self.holders), default=end)
        return min(end, last_holder, lease.ends_by or end)

    def how_it_ended(self, token):
        for ending in (*(stop.ending for stop in self.stops), self.last):
            if ending and ending.token == token:
                return ending.cause
        stale = token and any(lease.token == token and not lease.fresh for lease in self.leases)
        return "lapsed" if stale else None

    def at(self, now):
        """Time in a role never runs backwards, and a lapse is for good."""
        role, now = self, max(now, self.now)
        over = [lease for lease in self.leases if lease.fresh and now > self.end_of(lease)]
        for lease in sorted(over, key=self.end_of):
            at = max(self.end_of(lease), self.now)
            role = role.recovered(at).lapsed(lease, at).shortage_noted(at)
        role = role.recovered(now)
        role = role if now == role.now else role._replace(now=now)
        if role.line:
            role = role._replace(line=tuple(place for place in role.line if place.until >= now))
        if role.stops:
            role = role._replace(stops=frozenset(s for s in role.stops if s.until >= now))
        role = role.mail_freed() if over or self.stops else role
        return role.contest_noted() if over else role

    def mail_freed(self):
        holding = [lease.token for lease in self.holders]
        stopping = [stop.ending.token for stop in self.waits]
        desk = self.desk.left_to(holding, stopping, self.max_attempts)
        return self if desk is self.desk else self._replace(desk=desk)

    def recovered(self, by):
        if not self.failing:
            return self
        lasted = any(self.lasted(lease, min(by, self.end_of(lease))) for lease in self.holders)
        if not lasted:
            return self
        return self._replace(failures=0, outlasted=self.failures, runs=self.runs + 1)

    def lasted(self, lease, until):
        """A hold shows that it is alive only by renewing."""
        until = min(until, lease.refreshed) if lease.promised else until
        later = self.failed_at and lease.since >= self.failed_at
        return later and not lease.offered and until - lease.since >= self.steady

    def lapsed(self, lease, at):
        cause = "lapsed"
        if lease.promised:
            cause = "redefined" if lease.promised > at else "vanished"
        blamed = cause == "vanished" or (cause == "lapsed" and self.desk.taken_by(lease.token))
        if blamed and self.cut_off(lease, at):
            cause = "outage"
        over = lease._replace(fresh=False, vanished_at=at if cause == "vanished" else None)
        leases = tuple(over if each is lease else each for each in self.leases)
        role = self._replace(leases=leases, reason="lapsed").ended(lease, cause, at, silent=True)
        return role._replace(last_vanished=True) if cause == "vanished" else role

    def cut_off(self, lease, end):
        """The service went down during the lease, and was not back in the first half of it."""
        start = lease.refreshed
        return any(start <= down <= end and up - start >= end - up for down, up in self.outages)

    def acquitted(self, lease):
        """A hold that comes back had not vanished. `lease` is None if it has been forgotten."""
        if not self.failures:
            return self
        counted = (
            lease.vanished_at and lease.vanished_at >= self.failing_from
            if lease
            else self.last_vanished
        )
        if not counted:
            return self
        return self._replace(failures=self.failures - 1) if self.failures > 1 else self.cleared()

    def removed(self, lease, cause, reason, **how):
        role = self.without(lease.agent)._replace(reason=reason if lease.fresh else self.reason)
        return role.ended(lease, cause, self.now, **how).mail_freed()

    def ended(self, lease, cause, at, own=False, stopped=False, **facts):
        if not lease.valid:
            return self
        role = self._replace(
            last=Ending(lease.agent, lease.token, cause, at, began=lease.since, **facts),
            desk=self.desk.tenure_ended(lease.token, cause),
        )
        if lease.promised and lease.promised > at and not stopped:
            stop = Stop(role.last, lease.session, lease.promised, role.exclusive, own)
            role = role._replace(stops=role.stops | {stop})
        if lease.unlimited_at and not (stopped or own):
            role = role._replace(
                strays=(*role.strays, Stray(lease.agent, lease.session, lease.token))
            )
        if cause in FAILURES:
            return role.failed(lease.since, at)
        return role.cleared() if role.lasted(lease, at) else role

    def failed(self, began, at):
        role, length = self, at - began
        if length >= WEEK:
            # The count begins again, but a role that this failure leaves failing has not recovered.
            role, length = role.cleared()._replace(runs=role.runs), timedelta()
        elif role.outlasted and length < role.steady:
            role = role.cleared()
        first = role.failing_from if role.failures or role.outlasted else at
        role = role._replace(failing_from=first, last_vanished=False)
        count, longest = role.failures + role.outlasted + 1, max(role.longest_failed, length)
        return role._replace(failures=count, outlasted=0, failed_at=at, longest_failed=longest)

    def cleared(self):
        role = self._replace(failures=0, outlasted=0, failed_at=None, longest_failed=timedelta())
        return role._replace(runs=self.runs + bool(self.failures))

    def spending(self, *leases):
        ids = {each for lease in leases for each in (lease.begun_by, *lease.refreshed_by) if each}
        return self._replace(spent=self.spent | ids)

    def without(self, agent):
        return self._replace(leases=tuple(each for each in self.leases if each.agent != agent))

    def holding(self, lease):
        return self._replace(
            exists=True,
            leases=(*self.without(lease.agent).leases, lease),
            last_token=max(self.last_token, lease.token or 0),
        )

    def contest_noted(self):
        contested = self.status == "CONTESTED"
        if contested == bool(self.contested_since):
            return self
        return self._replace(contested_since=self.now if contested else None)

    def shortage_noted(self, at):
        short = self.min_holders > max(1, len(self.holders))
        if short == bool(self.short_since):
            return self
        return self._replace(short_since=at if short else None)

    def tidied(self):
        """With what follows from a request that changed its leases."""
        role = self.contest_noted().shortage_noted(self.now).mail_freed()
        if self.holders or not self.fresh:
            return role
        ends_by = min(self.now + ALONE, max(self.now, self.unattended_since + self.sla))
        leases = (
            each._replace(ends_by=each.ends_by or ends_by) if each.fresh else each
            for each in self.leases
        )
        return role._replace(leases=tuple(leases))
