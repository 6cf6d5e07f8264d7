"""What a role must answer about its questions to people. It imports nothing from the product."""

from datetime import timedelta

from tests.simulation.model_desk import Letter, Question
from tests.simulation.model_mail import holder
from tests.simulation.model_state import WEEK, Refused

MOST_OPEN, CLOSED_KEPT = 5, 8
# An asker that is waiting has this long to collect its answer before another holder may take it.
RESERVED = timedelta(seconds=10)


def questions_view(role):
    return {
        "open_questions": sorted((each.id, each.agent) for each in role.desk.open_questions),
        "answers": [(each.id, each.closed_by, each.answer) for each in _closed(role)],
    }


def ask(role, asked, _):
    """`question` is the id that the service chose. An open question is not asked twice."""
    lease, still_open = holder(role, asked), role.desk.open_questions
    new = Question(asked.get("question"), lease.agent, asked["text"], asked.get("options", ()))
    question = next((each for each in still_open if each[1:4] == new[1:4]), new)
    if question is new and len(still_open) >= MOST_OPEN:
        raise Refused("past_limit")
    seconds = asked.get("awaited_seconds")
    until = seconds and role.now + timedelta(seconds=seconds)
    question = question._replace(token=lease.token, awaited_until=until)
    return _with(role, question), _shown(question)


def answer(role, asked, _):
    """`name` and `body` are those that the service gave the answer's message."""
    question = _named(role, asked)
    if question.closed_by:
        raise Refused("already_exists")
    if asked["agent"] == question.agent:
        raise Refused("forbidden")
    if question.options and asked["text"] not in question.options:
        raise Refused("bad_input")
    name, waits = asked.get("name", ""), question.awaited_until or role.now - RESERVED
    awaited = role.now <= waits and any(each.token == question.token for each in role.acting)
    letter = Letter(name, asked.get("body"), role.now, counted=True, wants_reply=False)
    letter = letter._replace(not_before=role.now + RESERVED if awaited else None)
    question = _closing(role, question, asked)._replace(answer=asked["text"], letter=name)
    return _with(role._replace(desk=role.desk.putting(letter)), question), _shown(question)


def withdraw(role, asked, _):
    question = _named(role, asked)
    if question.answer:
        raise Refused("already_exists")
    if question.closed_by:
        return role, _shown(question)
    question = _closing(role, question, asked)
    return _with(role, question), _shown(question)


def collect(role, asked, _):
    """A holder learns the answer, and so nobody need take its message."""
    lease, question = holder(role, asked), _named(role, asked)
    if not question.answer:
        raise Refused("no_answer")
    letter = role.desk.letter(question.letter)
    if letter.state == "taken" and letter.agent != lease.agent:
        raise Refused("not_granted")
    if letter in role.desk.letters:
        role = role._replace(desk=role.desk.putting(letter._replace(state="archived")))
    return role, _shown(question)


QUESTION_RULES = {
    "ask": ask,
    "answer": answer,
    "answer by link": answer,
    "questions/withdraw": withdraw,
    "questions/collect": collect,
}


def _closed(role):
    recent = (e for e in role.desk.questions if e.closed_by and role.now < e.closed_at + WEEK)
    return list(recent)[-CLOSED_KEPT:]


def _named(role, asked):
    for question in (*role.desk.open_questions, *_closed(role)):
        if question.id == asked["question"]:
            return question
    raise Refused("not_found")


def _closing(role, question, asked):
    return question._replace(closed_by=asked["agent"], closed_at=role.now)


def _with(role, question):
    others = (each for each in role.desk.questions if each.id != question.id)
    return role._replace(desk=role.desk._replace(questions=(*others, question)))


def _shown(question):
    return {"id": question.id, "answer": question.answer, "closed_by": question.closed_by}
