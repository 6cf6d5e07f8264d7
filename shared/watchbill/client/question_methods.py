"""The client's methods for questions to people."""

from collections.abc import Sequence

from watchbill.client import settings
from watchbill.client.base import BaseClient, method, time_limit
from watchbill.client.requests import Duration, patience, request_for
from watchbill.client.steps import Steps
from watchbill.client.waiting import until_met
from watchbill.fold.errors import NoAnswer, Unreadable
from watchbill.fold.roles.question import QuestionStatus
from watchbill.fold.roles.role import Status
from watchbill.fold.times import DAY
from watchbill.operations import catalog

LONGEST_AWAITED_SECONDS = 365.0 * DAY


class QuestionMethods(BaseClient):
    @method
    def ask(
        self,
        team: str,
        role: str,
        text: str,
        *,
        options: Sequence[str] = (),
        wait: Duration | bool = False,
        awaited: Duration = 0,
        token: int | None = None,
    ) -> Steps[QuestionStatus]:
        """Page the chain of a role that this agent holds. `wait` goes on as `questions_wait`.

        A caller that will call that itself gives how long as `awaited`, to keep the answer from
        the role's other holders.
        """
        waits = patience(wait)
        kept_for = min(waits or patience(awaited), LONGEST_AWAITED_SECONDS) or None
        asked = yield from self._as_holder(
            catalog.ASK, team, role, token, text=text, options=options, awaited_seconds=kept_for
        )
        if not waits:
            return asked
        self._asked(asked)
        return (yield from self._collect(team, role, asked.id, waits, token))

    @method
    def questions_wait(
        self,
        team: str,
        role: str,
        question: str,
        *,
        timeout: Duration | None = None,
        token: int | None = None,
    ) -> Steps[QuestionStatus]:
        """Wait for the answer, and take it out of the role's mail.

        It raises `NoAnswer` after `timeout` or a withdrawal. If the tenure is over it raises
        `LeaseLost`, and leaves the answer for a successor.
        """
        return self._collect(team, role, question, time_limit(timeout), token)

    @method
    def questions_collect(
        self, team: str, role: str, question: str, *, token: int | None = None
    ) -> Steps[QuestionStatus]:
        """As `questions_wait`, but it does not wait."""
        return self._collect(team, role, question, 0, token)

    def _collect(
        self, team: str, role: str, question: str, waits: float, token: int | None
    ) -> Steps[QuestionStatus]:
        # It is signed now, so that a later tenure of this client does not pass for this one.
        collect = self._signed(catalog.COLLECT, team, role, token, question=question)
        # A caller that does not hold the role hears so now, and not when the wait is over.
        try:
            return (yield from self._send(catalog.COLLECT, collect))
        except NoAnswer:
            if not waits:
                raise
        closing = request_for(catalog.WAIT, team=team, role=role, until="answer", question=question)
        yield from until_met(closing, waits)
        return (yield from self._send(catalog.COLLECT, collect))

    @method
    def answer(
        self, team: str, role: str, text: str, *, question: str | None = None
    ) -> Steps[QuestionStatus]:
        """Answer as a person. A second answer raises `AlreadyExists`, which gives the first."""
        who = settings.acknowledger(self.agent)
        return self._call(
            catalog.ANSWER, team=team, role=role, agent=who, text=text, question=question
        )

    @method
    def questions(
        self, team: str, role: str | None = None, *, closed: bool = False
    ) -> Steps[list[QuestionStatus]]:
        """The open questions or, with `closed`, the last few that were answered or withdrawn."""
        if role is None:
            roles = yield from self._rows(catalog.ROLES, team=team)
        else:
            roles = [(yield from self._call(catalog.STATUS, team=team, role=role))]
        if unknown := next((each for each in roles if each.status is Status.UNKNOWN), None):
            raise Unreadable(f"the questions of role {unknown.role} cannot be read; see its status")
        lists = (each.closed_questions if closed else each.questions for each in roles)
        return [question for found in lists for question in found or ()]

    @method
    def questions_withdraw(
        self, team: str, role: str, question: str | None = None, *, token: int | None = None
    ) -> Steps[QuestionStatus]:
        """Take back an open question, as a holder of its role or with an admin key."""
        return self._as_holder(catalog.WITHDRAW, team, role, token, question=question)
