"""Asking a person, and answering with a key or with an alert's link."""

from watchbill.fold import access
from watchbill.fold.access import Scope
from watchbill.fold.alerts import links
from watchbill.fold.alerts.chain import first_told
from watchbill.fold.audit import Actor, Via
from watchbill.fold.errors import LeaseLost
from watchbill.fold.inbox import role_address
from watchbill.fold.names import agent_name
from watchbill.fold.roles import asking, mail
from watchbill.fold.roles.question import Asking, Question, QuestionStatus, describe_question
from watchbill.lazy import load
from watchbill.operations.catalog import ANSWER, ASK, WITHDRAW
from watchbill.operations.questions import (
    AnswerRequest,
    AskRequest,
    CollectRequest,
    WithdrawRequest,
)
from watchbill.repository import role_queue
from watchbill.repository.audit import audit_role
from watchbill.repository.bodies import StoredMessage
from watchbill.repository.context import Context
from watchbill.repository.layout import role_key
from watchbill.repository.mailboxes import OPEN_HOMES, archive_copy, find_message
from watchbill.repository.receipts import receipt
from watchbill.repository.records import decode
from watchbill.repository.roles import OpenRole, change_role, open_role
from watchbill.service.mail import holder_of

ID_CHARACTERS = 8


def ask(ctx: Context, request: AskRequest) -> QuestionStatus:
    def decide(opened: OpenRole) -> QuestionStatus:
        lease, keys = holder_of(opened, request), ctx.key.lineage if ctx.key else ()
        asked = Asking(
            id=ctx.new_id()[-ID_CHARACTERS:],
            agent=lease.agent,
            text=request.text,
            options=request.options,
        )
        seconds = request.awaited_seconds
        return _shown(opened, asking.ask(opened.change, lease, asked, keys, ctx.new_id(), seconds))

    asked = change_role(ctx, request.team, request.role, decide, receipt(ctx, ASK, request))
    # The other handlers here run in functions that cannot send, and need not load the sinks.
    load("service.alerts.sweep:page_now")(ctx, role_key(request.team, request.role))
    return asked


def answer(ctx: Context, request: AnswerRequest) -> QuestionStatus:
    def decide(opened: OpenRole) -> QuestionStatus:
        role = opened.change.role
        question = asking.meant(opened.change, request.question, request.agent)
        if not question.closed:
            chain = (*first_told(role, ctx.fallback), *role.config.escalate_to)
            access.require_answerer(ctx.key, request.agent, question, chain)
        return _answer(ctx, opened, question, request.agent, request.text)

    return change_role(ctx, request.team, request.role, decide, receipt(ctx, ANSWER, request))


def read_link(ctx: Context, link: links.Link) -> QuestionStatus:
    """It writes nothing."""
    opened = open_role(ctx, link.team, link.role)
    return _shown(opened, links.linked_question(opened.change.role, link))


def answer_by_link(ctx: Context, link: links.Link, name: str, text: str) -> QuestionStatus:
    def decide(opened: OpenRole) -> QuestionStatus:
        question = links.linked_question(opened.change.role, link)
        by = agent_name("name", name) if name.strip() else link.to
        return _answer(ctx, opened, question, by, text, Actor(via=Via.LINK, name=link.to))

    return change_role(ctx, link.team, link.role, decide)


def _answer(
    ctx: Context,
    opened: OpenRole,
    question: Question,
    by: str,
    text: str,
    link: Actor | None = None,
) -> QuestionStatus:
    answered = _shown(opened, asking.answer(opened.change, question, by, text, bool(link)))
    said = {"question": question.id, "asked": question.text, "answer": answered.answer, "by": by}
    audit_role(ctx, opened, "answer", new=said, actor=link)
    return answered


def withdraw(ctx: Context, request: WithdrawRequest) -> QuestionStatus:
    def decide(opened: OpenRole) -> QuestionStatus:
        try:
            holder_of(opened, request)
        except LeaseLost:
            # An operator needs no tenure, to clear a question whose asker has gone.
            if ctx.key and ctx.key.scope is not Scope.ADMIN:
                raise
        question = asking.meant(opened.change, request.question, request.agent)
        return _shown(opened, asking.withdraw(opened.change, question, request.agent))

    return change_role(ctx, request.team, request.role, decide, receipt(ctx, WITHDRAW, request))


def collect(ctx: Context, request: CollectRequest) -> QuestionStatus:
    """Give a holder the answer and archive its message, so that nobody acts on it a second time."""

    def decide(opened: OpenRole) -> QuestionStatus:
        change, lease = opened.change, holder_of(opened, request)
        question = asking.named(change.role, request.question)
        if not (question.closed and (name := question.closed.message)):
            raise asking.no_answer(_shown(opened, question))
        mail.require_not_anothers(change, lease.agent, name)
        if item := find_message(ctx, request.team, role_address(request.role), name, OPEN_HOMES):
            opened.writes += role_queue.remove(ctx, opened, item)
            opened.writes.append(archive_copy(ctx, change.role.team, decode(item, StoredMessage)))
        else:
            # No write will show whether the caller lost the role, and another took the answer.
            role_queue.require_unmoved(ctx, opened)
        return _shown(opened, question)

    return change_role(ctx, request.team, request.role, decide)


def _shown(opened: OpenRole, question: Question) -> QuestionStatus:
    return describe_question(opened.change.role.team, opened.change.role.name, question)
