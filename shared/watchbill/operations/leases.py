"""Taking a role, proving it and giving it up."""

from datetime import datetime
from typing import Annotated, Literal

import msgspec

from watchbill.fold.errors import BadInput
from watchbill.fold.limits import LEASE_SUMMARY_BYTES, bounded
from watchbill.fold.names import agent_name
from watchbill.fold.notes import Noted
from watchbill.fold.roles.claims import Outcome
from watchbill.fold.roles.ending import Ending
from watchbill.fold.roles.mailbox import Checkpoint
from watchbill.fold.roles.output import kept_output
from watchbill.fold.roles.role import Status
from watchbill.operations.base import Reply, Request
from watchbill.operations.inbox import InboxMessage


class LeaseRequest(Request, kw_only=True):
    team: str
    role: str
    agent: str
    # A random id for this process. Callers with one agent id and no session share one lease.
    session: str | None = None
    # The fencing token of the claim. With it, the request fails once that tenure is over.
    token: int | None = None
    # An idempotency key: for seven days, the same request under it has no second effect.
    request_id: str | None = None


class ClaimRequest(LeaseRequest, kw_only=True):
    # One line on what the agent is doing in the role.
    summary: str | None = None
    # How long the lease lasts unless a claim or a beat renews it. The default, and the most, is the
    # role's SLA.
    ttl_seconds: float | None = None
    # Claim as a mutex: unless there is a free seat, it is refused and changes nothing.
    if_free: bool = False
    # End the tenure of another session of the same agent.
    takeover: bool = False
    # The caller runs the work, and will call `finish` when it has stopped.
    supervised: bool = False
    # With `supervised`: the work runs on through an outage while `seat_at_stake` is false.
    runs_on: bool = False
    # With `if_free`, take a role that has no document, although it keeps nobody else out. It is
    # still refused if its name is like that of a role with a seat limit.
    undefined_ok: bool = False
    # Join the queue if there is no seat. `serve` treats it as a long poll of this length.
    wait_seconds: float | None = None
    # With `token`: the `request_id` of the supervised claim that began the tenure. If its lease
    # has only lapsed and no seat is at stake, the tenure goes on under the same token.
    resumes: str | None = None
    # With `token`: the last reply's `staked_at`, by which a hold promises to keep its deadline.
    staked_at: Annotated[datetime, msgspec.Meta(tz=True)] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.summary:
            bounded("summary", self.summary, LEASE_SUMMARY_BYTES)
        if self.if_free + self.takeover + (self.token is not None) > 1:
            raise BadInput("if_free, takeover and token contradict each other; give one at most")
        if self.resumes is not None and not (self.token and self.session):
            raise BadInput("resumes needs the tenure's token and session; give both")
        if self.wait_seconds and not (self.session or self.request_id):
            raise BadInput("wait_seconds needs a session, by which the queue knows the caller")
        if (self.supervised or self.wait_seconds) and not (self.session or self.if_free):
            raise BadInput("supervised and wait_seconds need a session; give one")


class ClaimReply(Noted, frozen=True, kw_only=True):
    """From `duties` on, fields are set when a tenure begins and null on a plain refresh."""

    team: str
    role: str
    agent: str
    key: str
    granted: bool
    outcome: Outcome
    token: int
    session: str
    status: Status
    expires_at: datetime
    # Count it from before the request was sent, and the caller's clock need not be right.
    expires_in_seconds: float
    # How long the long poll lasted before the grant. Add it to the time of sending.
    waited_seconds: float = 0.0
    # If false, this tenure keeps nobody from a seat or a message, so its work may run on through
    # an outage.
    seat_at_stake: bool = True
    # Set if the role has been given a seat limit under a supervised tenure. Until a refresh sends
    # this back, a lapse does not free the seat.
    staked_at: datetime | None = None
    duties: str | None = None
    checkpoint_ref: str | None = None
    checkpoint: Checkpoint | None = None
    previous_holder: str | None = None
    previous_summary: str | None = None
    messages: tuple[InboxMessage, ...] | None = None


class ReleaseRequest(LeaseRequest, kw_only=True):
    failed: bool = False
    # Why it failed, such as the end of its output. Only the last few KB are kept.
    output: str = ""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.output and not self.failed:
            raise BadInput("output is kept only with a failure; say that it failed, or give none")
        self.output = kept_output(self.output)


class ReleaseReply(Reply, frozen=True, kw_only=True):
    team: str
    role: str
    agent: str
    released: bool
    status: Status


class FinishRequest(LeaseRequest, kw_only=True):
    """Leave `token` out if the work never began. `claim_id` is the claim's `request_id`."""

    session: str
    claim_id: str | None = None
    failure: Literal["exited", "raised", "stalled", "failed"] | None = None
    exit_code: Annotated[int, msgspec.Meta(ge=0, le=2**32)] | None = None
    # The end of what the work printed. Only the last few KB are kept, and only with a failure.
    output: str = ""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.output = kept_output(self.output) if self.failure or self.exit_code else ""
        if not self.session:
            raise BadInput("session is empty; give the one that claimed the role")


class FinishReply(Reply, frozen=True, kw_only=True):
    team: str
    role: str
    # False if the tenure was over before this request. `ending` then says how, if that is known.
    released: bool
    ending: Ending | None
    status: Status


class HandoffRequest(LeaseRequest, kw_only=True):
    to: str
    note: str = ""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.to = agent_name("to", self.to)


class HandoffReply(Noted, frozen=True, kw_only=True):
    team: str
    role: str
    agent: str
    to: str
    token: int | None
    status: Status
    expires_at: datetime


class VerifyRequest(Request, kw_only=True):
    team: str
    role: str
    token: int


class VerifyReply(Reply, frozen=True, kw_only=True):
    team: str
    role: str
    valid: bool
    agent: str
    token: int
    expires_at: datetime
