"""Working through a role's mail, and its checkpoints."""

from datetime import datetime

from watchbill.fold.errors import BadInput
from watchbill.fold.limits import REASON_BYTES, bounded
from watchbill.fold.notes import Noted
from watchbill.fold.roles.mailbox import Checkpoint as Checkpoint
from watchbill.operations.base import PagedRequest, Reply, Request
from watchbill.operations.inbox import InboxMessage, MessageState
from watchbill.operations.leases import LeaseRequest


class Finished(Request, kw_only=True):
    name: str
    reply: str | None = None


class TakeRequest(LeaseRequest, kw_only=True):
    # For a worker that does one message at a time: if its tenure has one, it gets that one again.
    one_at_a_time: bool = False
    # `serve` may keep the request this long, until there is a message.
    wait_seconds: float | None = None
    # This message is done first, in the same write. That stands even if there is none to take.
    done: Finished | None = None


class TakeReply(InboxMessage, frozen=True, kw_only=True):
    team: str
    role: str
    # The latest one that was saved while this message was taken.
    checkpoint: Checkpoint | None = None
    # The number of the role's latest document, so a worker knows when to reread it.
    revision: int = 0
    # The number of the role's latest checkpoint.
    checkpoint_number: int = 0


class DoneRequest(LeaseRequest, kw_only=True):
    name: str
    # Text for the message's sender.
    reply: str | None = None


class DoneReply(Noted, frozen=True, kw_only=True):
    name: str
    done: bool
    # The name of the reply, if one was sent.
    reply: str | None = None


class ReturnRequest(LeaseRequest, kw_only=True):
    name: str
    # Count the attempt against the message, and back off. If false, it is first in line at once.
    failed: bool = False
    reason: str = ""

    def __post_init__(self) -> None:
        super().__post_init__()
        if bounded("reason", self.reason, REASON_BYTES) and not self.failed:
            raise BadInput("reason is kept only with a failure; say that it failed, or give none")


class RetryRequest(Request, kw_only=True):
    team: str
    role: str
    name: str
    # Refuse if the message is no longer set aside, and do not cut its backoff short.
    if_set_aside: bool = False
    request_id: str | None = None


class QueuedReply(Reply, frozen=True, kw_only=True):
    """Where a message stands after it was returned or retried."""

    name: str
    state: MessageState
    failures: int = 0
    retry_at: datetime | None = None


class SaveCheckpointRequest(LeaseRequest, kw_only=True):
    text: str
    # An agent host's own summary, which replaces only the last such one.
    automatic: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.text.strip():
            raise BadInput("the checkpoint is empty, and would hide the last one; give some text")


class SaveCheckpointReply(Reply, frozen=True, kw_only=True):
    team: str
    role: str
    number: int
    at: datetime
    # The taken messages that it also goes with.
    messages: tuple[str, ...]


class CheckpointsRequest(PagedRequest, kw_only=True):
    team: str
    role: str
    # Only this many of the newest.
    limit: int | None = None
    # Give the agent host's last summary instead.
    automatic: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.limit is not None and self.limit < 1:
            raise BadInput("limit is less than 1; give a positive number")
