"""Questions to people, and their answers."""

from watchbill.fold import limits
from watchbill.fold.roles.asking import checked_options, checked_text
from watchbill.fold.roles.question import QuestionStatus as QuestionStatus
from watchbill.operations.base import Request
from watchbill.operations.leases import LeaseRequest


class AskRequest(LeaseRequest, kw_only=True):
    text: str
    options: tuple[str, ...] = ()
    # The caller will wait this long for the answer, which is kept from other takers if it comes.
    awaited_seconds: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self.text = checked_text("question", self.text, limits.QUESTION_BYTES)
        self.options = checked_options(self.options)


class AnswerRequest(Request, kw_only=True):
    """`question` is an id. It may be left out if only one question can be meant."""

    team: str
    role: str
    agent: str
    text: str
    question: str | None = None
    request_id: str | None = None


class WithdrawRequest(LeaseRequest, kw_only=True):
    question: str | None = None


class CollectRequest(LeaseRequest, kw_only=True):
    question: str
