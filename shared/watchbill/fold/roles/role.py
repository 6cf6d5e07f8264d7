"""The role record, which holds all that a decision needs."""

from collections.abc import Sequence
from datetime import date, datetime
from enum import StrEnum

import msgspec
from msgspec.structs import replace

from watchbill.fold.alerts.incident import Acknowledgement, Incident, Recovery
from watchbill.fold.names import arguments, same
from watchbill.fold.record import OpenEnum, Record
from watchbill.fold.roles.config import DEFAULT_CONFIG, Policy, RoleConfig
from watchbill.fold.roles.ending import Ending, Failures
from watchbill.fold.roles.hours import parse_hours
from watchbill.fold.roles.mailbox import NO_MAIL, LastCheckpoint, Mailbox
from watchbill.fold.roles.question import Question
from watchbill.fold.roles.schedule import Runs, Schedule
from watchbill.fold.roles.tenure import (
    Ended,
    Fresh,
    Granted,
    Holding,
    Lease,
    LeaseTerms,
    RunningOn,
    Stopping,
    Tenure,
    Unstopped,
    Waiting,
)
from watchbill.fold.times import HOUR, NEVER, after
from watchbill.fold.zones import UnknownZone, zone_of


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


class UnreadFile(Record, frozen=True, kw_only=True):
    """An imported file of the role or its time zone could not be read, so it is UNKNOWN."""

    cause: str
    # A claim mends an unread lease. An unread document hides the policy, so it needs a new one.
    document: bool = False


class RoleFacts(Record, frozen=True, kw_only=True):
    """The fields that a role has both in the store and in an export."""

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
    last_token: int = 0
    last_holder: Ending | None = None
    reason: Reason = Reason.NEVER_CLAIMED
    marker: date | None = None
    # Set while today's marker is one that was uploaded: who has had their notice by hand.
    hand_notices: tuple[str, ...] | None = None
    recoveries: tuple[Recovery, ...] = ()
    # Someone has taken on the role's trouble. It may have run out, and goes once the role is well.
    ack: Acknowledgement | None = None
    # The end of a park of its whole team.
    team_parked_until: datetime | None = None
    contested_since: datetime | None = None
    failures: Failures | None = None
    # Since when it has had fewer holders than `min_holders`.
    short_since: datetime | None = None
    unread_import: UnreadFile | None = msgspec.field(default=None, name="doubt")
    events: int = 0
    mailbox: Mailbox = NO_MAIL
    checkpoint: LastCheckpoint | None = None
    # Set while it has a schedule.
    runs: Runs | None = None
    questions: tuple[Question, ...] = ()


class Role(RoleFacts, frozen=True, kw_only=True):
    # Each goes last when it enters a phase or is refreshed, and otherwise keeps its place.
    tenures: tuple[Tenure, ...] = ()
    # At most one of each kind.
    incidents: tuple[Incident, ...] = ()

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
    def longest_lease_seconds(self) -> float:
        """A run that cannot refresh its lease, as one that only pings, still has its `max_run`."""
        sla, max_run = self.sla_seconds, self.config.max_run
        return max(sla, max_run) if max_run else sla

    @property
    def schedule(self) -> Schedule | None:
        cron = self.config.schedule
        return Schedule(cron=cron, timezone=self.config.timezone) if cron else None

    @property
    def leases(self) -> list[Lease]:
        return [each for each in self.tenures if isinstance(each, Lease)]

    @property
    def fresh_leases(self) -> list[Fresh]:
        """This is up to date only once `RoleChange` has settled the role, as are the next two."""
        return [each for each in self.tenures if isinstance(each, Fresh)]

    @property
    def granted(self) -> list[Granted]:
        """The holders and the offers, each of which has a seat and a valid token."""
        return [each for each in self.tenures if isinstance(each, Granted)]

    @property
    def holders(self) -> list[Holding]:
        return [each for each in self.tenures if isinstance(each, Holding)]

    @property
    def waiting(self) -> list[Waiting]:
        return [each for each in self.tenures if isinstance(each, Waiting)]

    @property
    def stopping(self) -> list[Stopping]:
        return [each for each in self.tenures if isinstance(each, Stopping)]

    @property
    def unreported(self) -> list[Unstopped]:
        """The ended tenures whose holds have yet to say that their work has stopped."""
        return [each for each in self.tenures if isinstance(each, Unstopped)]

    @property
    def running_on(self) -> list[RunningOn]:
        return [each for each in self.tenures if isinstance(each, RunningOn)]

    @property
    def unstopped(self) -> list[Unstopped]:
        """The work of ended tenures that still has a seat. Each counts once."""
        stopping = [each for each in self.stopping if each.awaited]
        if not self.config.seats:
            return [*stopping]
        counted = {each.ending.token for each in stopping} - {None}
        return [*stopping, *(each for each in self.running_on if each.token not in counted)]

    @property
    def mail_recipients(self) -> Sequence[Fresh]:
        """A contender gets the role's mail only once the holder has left."""
        return self.granted or self.fresh_leases

    @property
    def is_contended(self) -> bool:
        """Whether two pieces of work could clash in it, over a seat or over a message."""
        return bool(self.config.seats or self.mailbox.last_sent or self.mailbox.begun)

    @property
    def is_listed(self) -> bool:
        """Mail to a mistyped or deleted name must show somewhere."""
        return self.exists or bool(self.mailbox.waiting)

    @property
    def failing(self) -> bool:
        if self.defined is None or self.failures is None or self.failures.outlasted:
            return False
        limit = self.defined.alert_after_failures
        return limit != "never" and self.failures.count >= limit

    @property
    def open_questions(self) -> list[Question]:
        return [each for each in self.questions if each.closed is None]

    def question(self, question_id: str) -> Question | None:
        return next((each for each in self.questions if same(each.id, question_id)), None)

    def incident(self, kind: str) -> Incident | None:
        return next((each for each in self.incidents if each.kind == kind), None)

    def awaited(self, agent: str) -> list[Unstopped]:
        """The earlier tenures whose work must stop before this agent may act."""
        stopping = self.unstopped
        if stopping and (seats := self.config.seats):
            others = sum(not same(each.agent, agent) for each in self.granted)
            if others + len(stopping) >= seats:
                return stopping
        return [each for each in stopping if each.exclusive or same(each.agent, agent)]

    def lease_of(self, agent: str) -> Lease | None:
        for each in self.tenures:
            if isinstance(each, Lease) and same(each.agent, agent):
                return each
        return None

    def expiry(self, lease: Lease) -> datetime:
        """The last instant at which the lease is fresh, if nobody acts."""
        if isinstance(lease, Granted):
            return self.own_expiry(lease)
        if isinstance(lease, Ended):
            return lease.lapsed_at
        # A contender never delays an alert: it ends when the last holder lapses.
        return min(self.own_expiry(lease), max(map(self.own_expiry, self.granted), default=NEVER))

    def own_expiry(self, lease: LeaseTerms) -> datetime:
        longest, ttl = self.longest_lease_seconds, lease.ttl_seconds
        expiry = after(lease.refreshed_at, ttl if ttl and ttl < longest else longest)
        return min(expiry, lease.ends_by) if lease.ends_by else expiry


def unused(team: str, name: str, now: datetime) -> Role:
    return Role(team=team, name=name, written_at=now, unattended_since=now, exists=False)


def with_zone_checked(role: Role) -> Role:
    """A role whose time zone only the machine that stored it knows needs a new document."""
    config = role.config
    try:
        if config.timezone:
            zone_of(config.timezone)
        if config.active_hours:
            parse_hours(config.active_hours)
    except UnknownZone as error:
        cause = f"in the document of role {role.name}, {error}; define it with another"
        return replace(role, unread_import=UnreadFile(cause=cause, document=True))
    return role


def named(role: Role) -> dict[str, str]:
    """The facts by which a note names a role, in a sentence and in a command."""
    return {"team": role.team, "role": role.name, "arguments": arguments(role.team, role.name)}
