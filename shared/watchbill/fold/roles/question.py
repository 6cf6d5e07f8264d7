"""A question that a role's holder has put to a person. `asking.py` has the rules.

A question is open until it is answered or withdrawn, and then never changes. The role's record has
the open ones and the last few that were closed.
"""

from datetime import datetime, timedelta

import msgspec
from msgspec.structs import replace

from watchbill.fold.record import OpenEnum, Record, recast

CLOSED_KEPT, CLOSED_KEPT_FOR = 8, timedelta(days=7)
EXCERPT_CHARACTERS = 200


class QuestionState(OpenEnum):
    OPEN = "open"
    ANSWERED = "answered"
    WITHDRAWN = "withdrawn"


class Closing(Record, frozen=True, kw_only=True):
    by: str
    at: datetime
    # None if the question was withdrawn.
    answer: str | None = None
    # It came through an alert's link, so `by` is its holder's own word.
    by_link: bool = False
    # The name of the answer in the role's mail.
    message: str | None = None


class Asking(Record, frozen=True, kw_only=True):
    """What a question asks. Its pages carry this much of it."""

    id: str
    agent: str
    # Only its start is kept once the question is closed. The answer's message has it all.
    text: str
    # If there are any, the answer must be one of them.
    options: tuple[str, ...] = ()


class Question(Asking, frozen=True, kw_only=True):
    at: datetime
    # The asker's fencing token, and until when it said that it would wait for the answer.
    token: int
    awaited_until: datetime | None = None
    # The ids of the access keys that may not answer it.
    barred_keys: tuple[str, ...] = ()
    # It signs the question's links. No operation gives it out, not even an export.
    secret: str = ""
    closed: Closing | None = None

    @property
    def state(self) -> QuestionState:
        if self.closed is None:
            return QuestionState.OPEN
        return QuestionState.WITHDRAWN if self.closed.answer is None else QuestionState.ANSWERED


class QuestionStatus(msgspec.Struct, frozen=True, kw_only=True):
    id: str
    team: str
    role: str
    state: QuestionState
    agent: str
    text: str
    options: tuple[str, ...]
    asked_at: datetime
    # Null unless a person has answered.
    answer: str | None = None
    # Who answered or withdrew it, and when.
    closed_by: str | None = None
    closed_at: datetime | None = None
    by_link: bool = False


def describe_question(team: str, role: str, question: Question) -> QuestionStatus:
    shown = recast(question, QuestionStatus, team=team, role=role, asked_at=question.at)
    if not (closed := question.closed):
        return shown
    how = {"answer": closed.answer, "by_link": closed.by_link}
    return replace(shown, closed_by=closed.by, closed_at=closed.at, **how)


def still_kept(questions: tuple[Question, ...], now: datetime) -> tuple[Question, ...]:
    """Closed questions would make every refresh dearer, and the history has them."""
    recent = [each for each in questions if each.closed and now < each.closed.at + CLOSED_KEPT_FOR]
    return tuple(each for each in questions if not each.closed or each in recent[-CLOSED_KEPT:])
