"""Waiting for a role or an inbox to change."""

from datetime import datetime
from typing import Literal

from watchbill.fold.errors import BadInput
from watchbill.fold.roles.ending import Ending
from watchbill.fold.roles.question import QuestionStatus
from watchbill.fold.roles.status import RoleStatus
from watchbill.operations.base import Reply, Request
from watchbill.operations.inbox import InboxMessage

_NEEDED = {
    "mail": ("member",),
    "own_mail": ("member",),
    "lost": ("role", "token"),
    "reply": ("role", "name"),
    "answer": ("role", "question"),
}


class WaitRequest(Request, kw_only=True):
    """`held` and `vacant` take a role, `lost` a role and a token, and `mail` a member.

    `own_mail` is `mail` without that of the member's roles, and is asked for less often.
    `reply` takes a role and the name of a message to it, and is met once that has left the queue.
    `answer` takes a role and a question's id, and is met once that is answered or withdrawn.
    """

    team: str
    until: Literal["held", "vacant", "lost", "mail", "own_mail", "reply", "answer"]
    role: str | None = None
    token: int | None = None
    member: str | None = None
    name: str | None = None
    question: str | None = None
    # `serve` treats the request as a long poll of this length. A stack answers at once.
    wait_seconds: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        needed = _NEEDED.get(self.until, ("role",))
        fields = ("role", "token", "member", "name", "question")
        given = tuple(name for name in fields if getattr(self, name) is not None)
        if given != needed:
            raise BadInput(f"until {self.until} takes {' and '.join(needed)}, and nothing else")


class CollectRequest(Request, kw_only=True):
    """A wait for a reply by the agent that it is to, who then need not archive it."""

    team: str
    role: str
    name: str
    agent: str
    wait_seconds: float | None = None


class WaitReply(Reply, frozen=True, kw_only=True):
    met: bool
    # If it is not met: when to ask again. Null if that is not worth a request.
    retry_after_seconds: float | None = None
    status: RoleStatus | None = None
    ending: Ending | None = None
    # The first few that wait in the inbox.
    messages: tuple[InboxMessage, ...] = ()
    # The message that was asked about, without its text. Its `state` says whether it was done.
    asked: InboxMessage | None = None
    # Null if it was done with no reply, archived or set aside.
    reply: InboxMessage | None = None
    question: QuestionStatus | None = None
    # After this, time alone may have changed the answer.
    changes_at: datetime | None = None
