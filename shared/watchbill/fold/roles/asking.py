"""Asking a person, answering, and withdrawing a question."""

from collections.abc import Callable, Sequence
from datetime import timedelta

from msgspec.structs import replace

from watchbill.fold import limits
from watchbill.fold.alerts.incident import Restart
from watchbill.fold.errors import (
    AlreadyExists,
    BadInput,
    Forbidden,
    NoAnswer,
    NotFound,
    PastLimit,
    Unreadable,
)
from watchbill.fold.inbox import ANSWER_TOPIC, SENDER, Message, role_address
from watchbill.fold.limits import bounded
from watchbill.fold.names import identity, plain_name, same
from watchbill.fold.record import recast
from watchbill.fold.roles import mail
from watchbill.fold.roles.change import RoleChange
from watchbill.fold.roles.events import EventKind
from watchbill.fold.roles.question import (
    EXCERPT_CHARACTERS,
    Asking,
    Closing,
    Question,
    QuestionState,
    QuestionStatus,
    still_kept,
)
from watchbill.fold.roles.role import Role
from watchbill.fold.roles.tenure import Holding
from watchbill.fold.text import excerpt, printable
from watchbill.fold.times import after, stamp

# No other holder takes an answer for this long if its asker is waiting. On a stack the asker polls.
RESERVED_FOR = timedelta(seconds=10)
# For this long, someone may still mean a question that has been closed behind their back.
MISTAKABLE_FOR = timedelta(minutes=15)


def checked_text(field: str, text: str, limit: int) -> str:
    if not (text := bounded(field, text.removeprefix("\ufeff").strip(), limit)):
        raise BadInput(f"the {field} is empty; give some text")
    return text


def checked_options(options: Sequence[str]) -> tuple[str, ...]:
    if len(options) > limits.OPTIONS:
        raise PastLimit(f"a question takes {limits.OPTIONS} options at most; give fewer")
    checked = tuple(plain_name("an option", each, limits.OPTION_BYTES) for each in options)
    if len(set(map(identity, checked))) < len(checked):
        raise BadInput("two options differ only in letter case, or not at all; give each once")
    return checked


def ask(
    change: RoleChange,
    lease: Holding,
    asking: Asking,
    keys: tuple[str, ...],
    secret: str,
    awaited_seconds: float | None,
) -> Question:
    """An agent that repeats its own open question, as after a restart, gets that one again."""
    role, now = change.role, change.now
    if role.unread_import:
        raise Unreadable(role.unread_import.cause)
    awaited_until = after(now, awaited_seconds) if awaited_seconds else None
    for each in role.open_questions:
        repeated = (each.text, each.options) == (asking.text, asking.options)
        same_key = not keys or not set(keys).isdisjoint(each.barred_keys)
        if repeated and same(each.agent, lease.agent) and same_key:
            return _put(change, replace(each, token=lease.token, awaited_until=awaited_until))
    if len(role.open_questions) >= limits.OPEN_QUESTIONS:
        raise PastLimit(
            f"role {role.name} has {limits.OPEN_QUESTIONS} open questions, which is the limit; "
            "wait for an answer, or withdraw one"
        )
    waiter = {"token": lease.token, "awaited_until": awaited_until}
    question = recast(asking, Question, at=now, barred_keys=keys, secret=secret, **waiter)
    _put(change, question)
    change.record(EventKind.ASKED, lease, detail=_label(question))
    return question


def named(role: Role, question_id: str) -> Question:
    if question := role.question(question_id):
        return question
    raise NotFound(
        f"role {role.name} in team/{role.team} has no question {question_id}; one that was "
        "answered long ago is only in its mail and its history"
    )


def meant(change: RoleChange, question_id: str | None, by: str) -> Question:
    """The question that a caller means. It may leave out the id only if there can be no doubt."""
    role = change.role
    if question_id:
        return named(role, question_id)
    if not role.questions:
        raise NotFound(f"role {role.name} in team/{role.team} has no open question")
    if not (candidates := role.open_questions):
        return role.questions[-1]
    for each in role.questions:
        closed = each.closed
        if not closed or same(closed.by, by) or change.now >= closed.at + MISTAKABLE_FOR:
            continue
        # An asker could withdraw a harmless question, and put another in its place.
        if each.state is QuestionState.WITHDRAWN or closed.at > candidates[0].at:
            candidates.append(each)
    if len(candidates) > 1:
        choices = "; ".join(f"{_label(each, 60)} ({each.state})" for each in candidates)
        raise BadInput(f"that could mean several questions, so give the id of one: {choices}")
    return candidates[0]


def answer(
    change: RoleChange, question: Question, by: str, text: str, by_link: bool = False
) -> Question:
    """Close the question, and put the answer in the role's mail as work."""
    _require_open(question)
    if same(by, question.agent):
        raise Forbidden(f"{by} asked this question, so cannot answer it; answer in your own name")
    text = checked_text("answer", text, limits.ANSWER_BYTES)
    chosen = [each for each in question.options if same(each, text)]
    if question.options and not chosen:
        raise BadInput(f"the answer must be one of the options: {', '.join(question.options)}")
    topic, now = ANSWER_TOPIC + question.id, change.now
    name = mail.name_next(change, SENDER, topic)
    text = chosen[0] if chosen else text
    closing = Closing(by=by, at=now, answer=text, by_link=by_link, message=name)
    closed = _close(change, question, closing, EventKind.ANSWERED)
    message = Message(
        member=role_address(change.role.name),
        name=name,
        sender=SENDER,
        topic=topic,
        at=now,
        body=_answer_body(question, closing),
        counted=True,
    )
    change.messages.append(message)
    still_there = any(each.token == question.token for each in change.role.holders)
    if still_there and question.awaited_until and now <= question.awaited_until:
        mail.arrive_begun(change, message, 0, now + RESERVED_FOR)
    else:
        mail.arrive(change, message)
    return closed


def withdraw(change: RoleChange, question: Question, by: str) -> Question:
    if question.state is QuestionState.WITHDRAWN:
        return question
    _require_open(question)
    return _close(change, question, Closing(by=by, at=change.now), EventKind.WITHDRAWN)


def no_answer(question: QuestionStatus) -> NoAnswer:
    why = f"has no answer yet; it stays open, and any answer goes to the mail of {question.role}"
    if question.closed_by:
        why = f"was withdrawn by {question.closed_by}"
    return NoAnswer(
        f"question {question.id} {why}", question=question.id, withdrawn=bool(question.closed_by)
    )


def for_export(role: Role) -> Role:
    """An asker may have an admin key, and must not be able to make a link from an export."""
    return replace(role, questions=tuple(replace(each, secret="") for each in role.questions))


def from_import(role: Role, keys: tuple[str, ...], new_secret: Callable[[], str]) -> Role:
    """Open questions get new links, and page again.

    The key that imports them could have written them itself. So it cannot answer them, and the
    answers that it brings are left out.
    """
    questions = tuple(
        replace(
            each,
            secret=new_secret(),
            barred_keys=tuple(dict.fromkeys((*each.barred_keys, *keys))),
        )
        for each in (role.open_questions if keys else role.questions)
    )
    incidents = tuple(each.after(Restart()) if each.subject else each for each in role.incidents)
    return replace(role, questions=questions, incidents=incidents)


def _require_open(question: Question) -> None:
    if closed := question.closed:
        said = "" if closed.answer is None else f": {closed.answer}"
        raise AlreadyExists(
            f"question {question.id} was already {question.state} by {closed.by} at "
            f"{stamp(closed.at)}{said}",
            question=question.id,
            answer=closed.answer,
            by=closed.by,
        )


def _close(change: RoleChange, question: Question, closing: Closing, kind: EventKind) -> Question:
    """The result has its whole text, although the record keeps only the start."""
    closed = replace(question, closed=closing)
    brief = excerpt(question.text, EXCERPT_CHARACTERS)
    _put(change, replace(closed, text=brief, options=(), barred_keys=(), awaited_until=None))
    said = f" -> {excerpt(closing.answer, EXCERPT_CHARACTERS)}" if closing.answer else ""
    change.record(kind, detail=f"by {closing.by}: {_label(question)}{said}", by=closing.by)
    return closed


def _put(change: RoleChange, question: Question) -> Question:
    """Questions stand in the order of their last change."""
    others = (each for each in change.role.questions if each.id != question.id)
    change.update(questions=still_kept((*others, question), change.now))
    return question


def _label(question: Question, characters: int = EXCERPT_CHARACTERS) -> str:
    return f'{question.id} "{excerpt(question.text, characters)}"'


def _answer_body(question: Question, closing: Closing) -> str:
    """The asker wrote the question, so each of its lines is quoted and none can pass for ours."""
    quoted = "\n".join(f"> {printable(line)}" for line in question.text.splitlines())
    return (
        f"Answer from {closing.by}: {closing.answer}\n\n"
        f"It answers question {question.id}, which {question.agent} asked at "
        f"{stamp(question.at)}:\n\n{quoted}\n"
    )
