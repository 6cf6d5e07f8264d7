"""The role record, which holds all that a decision needs."""

from datetime import date, datetime
from enum import StrEnum

import msgspec

from watchbill.fold.alerts.alert import AlertKind
from watchbill.fold.alerts.incident import Incident, Recovery
from watchbill.fold.names import arguments, same
from watchbill.fold.record import OpenEnum, Record
from watchbill.fold.roles.config import DEFAULT_CONFIG, Policy, RoleConfig
from watchbill.fold.roles.ending import Ending, Failures, Stopping
from watchbill.fold.times import HOUR, after


class Status(StrEnum):
    UNKNOWN = "UNKNOWN"
    CONTESTED = "CONTESTED"
    HELD = "HELD"
    DORMANT = "DORMANT"
    VACANT = "VACANT"


class Reason(OpenEnum):
    """How the role's last fresh lease ended."""

    NEVER_CLAIMED = "never_claimed"
    LAPSED = "lapsed"
    RELEASED = "released"
    EVICTED = "evicted"


class LeaseRecord(Record, frozen=True, kw_only=True):
    """One agent's tenure, or its contention if there is no token."""

    agent: str
    since: datetime
    refreshed_at: datetime
    session: str = ""
    token: int | None = None
    refreshes: int = 0
    ttl_seconds: float | None = None
    summary: str = ""
    displaced: tuple[str, ...] = ()
    # Handed to this agent, whose first claim will adopt it.
    offered: bool = False
    # The request that began the tenure, so that its retry is briefed too.
    claim_id: str | None = None
    # Stored, not derived: an ended tenure stays ended if the SLA is raised.
    lapsed_at: datetime | None = None
    # The latest requests that refreshed it without its token. A late copy could begin a tenure.
    refresh_ids: tuple[str, ...] = ()
    # Set if a hold supervises the work: the latest expiry that the hold was told.
    promised_until: datetime | None = None
    # Set on a contender that the holder has left behind, and on a grant to a waiter that may have
    # died. Its next claim lifts this.
    ends_by: datetime | None = None

    @property
    def supervised(self) -> bool:
        return self.promised_until is not None

    def open_to(self, session: str) -> bool:
        """Whether that session may refresh it without its token. A handoff names no session."""
        return self.session == session or (self.offered and not self.session)

    @property
    def fresh(self) -> bool:
        """This is up to date only once `RoleChange` has settled the role."""
        return self.lapsed_at is None

    @property
    def valid(self) -> bool:
        return self.lapsed_at is None and self.token is not None


class Waiter(Record, frozen=True, kw_only=True):
    """A place in the role's queue. It is no lease, and lasts while its session keeps asking."""

    agent: str
    session: str
    since: datetime
    until: datetime
    # The request that took the place. A late copy must not bring back a waiter that has left.
    claim_id: str | None = None


class UnreadFile(Record, frozen=True, kw_only=True):
    """An imported file of the role could not be read, so its status is unknown."""

    cause: str
    # A claim mends an unread lease. An unread document hides the policy, so it needs a new one.
    document: bool = False


class Role(Record, frozen=True, kw_only=True):
    team: str
    name: str
    written_at: datetime
    unattended_since: datetime
    # False for a name that nobody has used, and after a deletion, which keeps the counters.
    exists: bool = True
    # What its document says, or None if it has none.
    defined: RoleConfig | None = msgspec.field(default=None, name="charter")
    revision: int = 0
    parked_by_command: bool = False
    leases: tuple[LeaseRecord, ...] = ()
    last_token: int = 0
    last_holder: Ending | None = None
    reason: Reason = Reason.NEVER_CLAIMED
    marker: date | None = None
    # Set while today's marker is one that was uploaded: who has had their notice by hand.
    hand_notices: tuple[str, ...] | None = None
    # At most one of each kind.
    incidents: tuple[Incident, ...] = ()
    recoveries: tuple[Recovery, ...] = ()
    # The end of a park of its whole team.
    team_parked_until: datetime | None = None
    contested_since: datetime | None = None
    stopping: tuple[Stopping, ...] = ()
    failures: Failures | None = None
    # The first to come is first.
    waiting: tuple[Waiter, ...] = ()
    # Since when it has had fewer holders than `min_holders`.
    short_since: datetime | None = None
    doubt: UnreadFile | None = None
    events: int = 0
    # Only format 1 stored these two. `upgraded` turns them into incidents.
    format_1_vacancy: Incident | None = msgspec.field(default=None, name="incident")
    format_1_contest: date | None = msgspec.field(default=None, name="contest_alerted")

    @property
    def config(self) -> RoleConfig:
        return self.defined or DEFAULT_CONFIG

    @property
    def exclusive(self) -> bool:
        return self.config.policy is Policy.EXCLUSIVE

    @property
    def sla_seconds(self) -> float:
        return self.config.sla_hours * HOUR

    @property
    def fresh_leases(self) -> list[LeaseRecord]:
        return [lease for lease in self.leases if lease.fresh]

    @property
    def holders(self) -> list[LeaseRecord]:
        """The leases with a valid token."""
        return [lease for lease in self.leases if lease.valid]

    @property
    def taken_up(self) -> bool:
        """Whether it has any holders."""
        for lease in self.leases:  # noqa: SIM110 - every request asks, and a generator is slower
            if lease.valid:
                return True
        return False

    @property
    def acting(self) -> list[LeaseRecord]:
        """Who gets the role's mail. A contender does only once the holder has left."""
        return self.holders or self.fresh_leases

    @property
    def failing(self) -> bool:
        if self.defined is None or self.failures is None:
            return False
        limit = self.defined.alert_after_failures
        return limit != "never" and self.failures.count >= limit

    def incident(self, kind: AlertKind) -> Incident | None:
        return next((each for each in self.incidents if each.kind is kind), None)

    def awaited(self, agent: str) -> list[Stopping]:
        """The earlier tenures whose work must stop before this agent may act. Each has a seat."""
        stopping = [each for each in self.stopping if each.awaited]
        if stopping and (seats := self.config.seats):
            others = sum(not same(each.agent, agent) for each in self.holders)
            if others + len(stopping) >= seats:
                return stopping
        return [each for each in stopping if each.exclusive or same(each.ending.agent, agent)]

    def lease_of(self, agent: str) -> LeaseRecord | None:
        for lease in self.leases:
            if same(lease.agent, agent):
                return lease
        return None

    def leases_with(self, lease: LeaseRecord) -> tuple[LeaseRecord, ...]:
        """With this one last, in place of any that its agent has."""
        # Every claim comes here, and a comprehension is slower in Python 3.11.
        others = []
        for each in self.leases:
            if not same(each.agent, lease.agent):
                others.append(each)
        return (*others, lease)

    def expiry(self, lease: LeaseRecord) -> datetime:
        """The last instant at which the lease is fresh, if nobody acts."""
        own = self.own_expiry(lease)
        if lease.token is None and lease.fresh and self.holders:
            # A contender never delays an alert: it ends when the last holder lapses.
            return min(own, max(map(self.own_expiry, self.holders)))
        return own

    def own_expiry(self, lease: LeaseRecord) -> datetime:
        if lease.lapsed_at:
            return lease.lapsed_at
        sla, ttl = self.sla_seconds, lease.ttl_seconds
        expiry = after(lease.refreshed_at, ttl if ttl and ttl < sla else sla)
        return min(expiry, lease.ends_by) if lease.ends_by else expiry


def unused(team: str, name: str, now: datetime) -> Role:
    return Role(team=team, name=name, written_at=now, unattended_since=now, exists=False)


def named(role: Role) -> dict[str, str]:
    """The facts by which a note names a role, in a sentence and in a command."""
    return {"team": role.team, "role": role.name, "arguments": arguments(role.team, role.name)}
