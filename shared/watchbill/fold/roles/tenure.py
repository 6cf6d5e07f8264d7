"""A tenure is one agent's stay in a role, and is always in one named phase.

    Waiting -> Holding        A seat is free, and it is this waiter's turn.
    Contending -> Holding     The holder has left, and the contender claims again.
    Offered -> Holding        The successor of a handoff or takeover makes its first claim.
    any lease -> Ended        The lease ran out. It stays for `status` to show.
    Ended -> Holding          A hold with no seat at stake resumes, under the same token.
    Holding -> Stopping       A supervised tenure is over, but its work may still be running.
    Holding -> RunningOn      As well, if its hold may not know that it must keep a deadline.

A new claim begins in any of the first four phases, and a release or eviction removes the tenure.
Only `grant`, `renew` and `end` of `RoleChange` make these changes.
"""

from datetime import datetime
from typing import ClassVar

from watchbill.fold.presence import Activity
from watchbill.fold.record import Record
from watchbill.fold.roles.ending import Ending


class Waiting(Record, frozen=True, kw_only=True, tag_field="phase", tag="waiting"):
    """A place in the role's queue. It is no lease, and lasts while its session keeps asking."""

    agent: str
    session: str
    since: datetime
    until: datetime
    # The request that took the place. A late copy must not bring back a waiter that has left.
    claim_id: str | None = None


class LeaseTerms(Record, frozen=True, kw_only=True):
    """What the four phases with a lease have in common. An agent has one lease on a role."""

    agent: str
    since: datetime
    refreshed_at: datetime
    session: str = ""
    refreshes: int = 0
    ttl_seconds: float | None = None
    summary: str = ""
    # The sessions that this one took the role over from.
    displaced: tuple[str, ...] = ()
    # The request that began the tenure, so that its retry is briefed too.
    claim_id: str | None = None
    # The latest requests that refreshed it without its token. A late copy could begin a tenure.
    refresh_ids: tuple[str, ...] = ()
    # Set on a contender that the holder has left behind, and on a grant to a waiter that may have
    # died. Its next claim lifts this.
    ends_by: datetime | None = None


class Contending(LeaseTerms, frozen=True, kw_only=True, tag_field="phase", tag="contending"):
    """A refused claim on an exclusive role. It has a lease and no fencing token."""

    # It was an offer until the role turned exclusive, and its agent has yet to claim it.
    offered: bool = False

    token: ClassVar[None] = None
    supervised: ClassVar[bool] = False


class Offered(LeaseTerms, frozen=True, kw_only=True, tag_field="phase", tag="offered"):
    """A seat that is kept for an agent, whose first claim will adopt it."""

    token: int

    offered: ClassVar[bool] = True
    supervised: ClassVar[bool] = False

    def open_to(self, session: str) -> bool:
        """Whether that session may claim it without its token. A handoff names no session."""
        return self.session in (session, "")


class Holding(LeaseTerms, frozen=True, kw_only=True, tag_field="phase", tag="holding"):
    """The agent is at work in the role. Only this phase makes it a holder."""

    token: int
    # Set if a hold supervises the work: the latest expiry that the hold was told.
    promised_until: datetime | None = None
    # That hold has said that it runs on through an outage while no seat is at stake.
    runs_on: bool = False
    # When it last renewed with no seat limit, and so may have been told that it need keep no
    # deadline. It is cleared once the hold confirms a later answer.
    seatless_at: datetime | None = None
    activity: Activity | None = None

    offered: ClassVar[bool] = False

    @property
    def supervised(self) -> bool:
        return self.promised_until is not None

    def open_to(self, session: str) -> bool:
        return self.session == session


class Ended(LeaseTerms, frozen=True, kw_only=True, tag_field="phase", tag="ended"):
    """A lease that ran out. Stored, not derived: it stays ended if the SLA is raised."""

    lapsed_at: datetime
    # These three say what it had been.
    token: int | None = None
    offered: bool = False
    supervised: bool = False
    # Its lapse was counted as a failure.
    vanished: bool = False


class Stopping(Record, frozen=True, kw_only=True, tag_field="phase", tag="stopping"):
    """A supervised tenure has ended, and its hold has yet to say that the work has stopped.

    The role keeps it until then, so the hold can always learn how its tenure ended.
    """

    ending: Ending
    session: str
    # When the hold's own clock will have stopped the work anyway.
    until: datetime
    # The role may have been deleted or made shared since.
    exclusive: bool = False
    # The work gave the role up by itself, so its exit code still counts.
    own: bool = False
    # An operator has said not to wait for it.
    forced: bool = False

    @property
    def agent(self) -> str:
        return self.ending.agent

    @property
    def awaited(self) -> bool:
        return not (self.own or self.forced)


class RunningOn(Record, frozen=True, kw_only=True, tag_field="phase", tag="running_on"):
    """A supervised tenure has ended, and its hold may be cut off and keeping no deadline.

    Its work has a seat whenever the role has a limit, until the hold reports or resumes, or an
    operator says not to wait for it.
    """

    agent: str
    session: str = ""
    # With none, it stands for holds that the role no longer lists by name.
    token: int | None = None
    # Their tokens, or none if they are too many to know.
    merged: tuple[int, ...] = ()

    @property
    def exclusive(self) -> bool:
        return self.token is None


# It stands for holds that the role cannot name, such as those granted after a restored backup.
UNKNOWN_HOLDER = "unknown-holder"

# These have a valid fencing token, and so a seat.
Granted = Holding | Offered
Fresh = Granted | Contending
Lease = Fresh | Ended
Unstopped = Stopping | RunningOn
Tenure = Waiting | Lease | Unstopped


def granted_phase(lease: Lease) -> type[Granted]:
    """The phase of a lease that gets a new token without a claim. An offer stays one."""
    return Offered if lease.offered else Holding
