"""Messages between agents, and vacancy notices."""

from datetime import datetime

from watchbill.fold.errors import BadInput
from watchbill.fold.inbox import NO_TOPIC, SENDER, address
from watchbill.fold.names import EVERYONE, same
from watchbill.fold.notes import Noted
from watchbill.fold.record import OpenEnum
from watchbill.operations.base import PagedRequest, Reply, Request


class MessageState(OpenEnum):
    WAITING = "waiting"
    TAKEN = "taken"
    # An attempt has failed, and the next must wait until `retry_at`.
    RETRYING = "retrying"
    SET_ASIDE = "set_aside"
    DONE = "done"
    ARCHIVED = "archived"


class InboxMessage(Reply, frozen=True, kw_only=True):
    """If `unreadable` says why the record cannot be read, only `name` and `to` are known."""

    name: str
    to: str
    sender: str | None = None
    topic: str | None = None
    at: datetime | None = None
    body: str | None = None
    unreadable: str | None = None
    state: MessageState = MessageState.WAITING
    # The name of the message that this one answers.
    reply_to: str | None = None
    # Set only on a person's real answer: the id of its question.
    answers: str | None = None
    # The holder that has this message to a role, or that did it.
    taken_by: str | None = None
    attempt: int = 0
    last_failure: str | None = None
    retry_at: datetime | None = None


class InboxRequest(PagedRequest, kw_only=True):
    team: str
    member: str
    archived: bool = False


class MessageRequest(Request, kw_only=True):
    team: str
    member: str
    name: str


class ArchiveRequest(MessageRequest, kw_only=True):
    request_id: str | None = None


class ArchiveReply(Reply, frozen=True, kw_only=True):
    name: str
    to: str
    archived: bool


class SendRequest(Request, kw_only=True):
    """`to` is an agent, `@ROLE` or `*`."""

    team: str
    sender: str
    to: str
    topic: str = NO_TOPIC
    body: str
    request_id: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if same(self.sender, SENDER):
            raise BadInput(f"sender {SENDER} is for the service's own notices; use another id")
        self.to = EVERYONE if self.to.strip() == EVERYONE else address("to", self.to)


class SendReply(Noted, frozen=True, kw_only=True):
    name: str
    to: str
    at: datetime
    # How many agents can see it now. It is stored even if that is none.
    reached: int


class Sent(SendReply, frozen=True, kw_only=True):
    """What a client gives for a message that it sent. It fills these in if it waited."""

    state: MessageState = MessageState.WAITING
    taken_by: str | None = None
    last_failure: str | None = None
    reply: str | None = None
