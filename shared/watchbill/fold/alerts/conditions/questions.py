"""A question that waits for a person."""

from collections.abc import Iterable
from datetime import datetime

from watchbill.fold.alerts.conditions.row import Condition, Facts
from watchbill.fold.inbox import role_address
from watchbill.fold.names import same
from watchbill.fold.record import recast
from watchbill.fold.roles.question import EXCERPT_CHARACTERS, Asking
from watchbill.fold.roles.role import Role
from watchbill.fold.text import excerpt
from watchbill.fold.times import NEVER


class Asked(Condition):
    """A holder has a question for a person. Each question has its own row and incident."""

    severity = "warning"
    is_trouble = False
    # A park or the role's hours excuse an absence, and whoever asks is at work and waiting.
    suppressible = False
    acknowledgeable = False
    predicate = "has a question"

    def rows_for(self, role: Role) -> Iterable[Condition]:
        ids = [each.subject for each in role.incidents] + [each.id for each in role.open_questions]
        return [Asked(self.kind, each) for each in dict.fromkeys(ids) if each]

    def keeps_out(self, role: Role, name: str) -> bool:
        """A page has the link that answers, so it must not reach the asker or its role."""
        question = role.question(self.subject)
        own = (role.name, role_address(role.name), *([question.agent] if question else ()))
        return any(same(name, each) for each in own)

    def applies_to(self, role: Role) -> bool:
        return not role.unread_import

    def condition_since(self, role: Role, now: datetime) -> datetime | None:
        question = role.question(self.subject)
        return question.at if question and not question.closed else None

    def could_begin_at(self, role: Role, now: datetime) -> datetime:
        return self.condition_since(role, now) or NEVER

    def facts(self, role: Role) -> Facts:
        if (question := role.question(self.subject)) is None:
            return Facts()
        brief = excerpt(question.text, EXCERPT_CHARACTERS)
        return Facts(brief, (question.agent,), question=recast(question, Asking))

    def headline(self, lasted: str, agents: str, detail: str) -> str:
        return f'{self.predicate} from {agents}: "{detail}"'

    def recovery_detail(self, role: Role) -> str:
        question = role.question(self.subject)
        if not (question and (closed := question.closed)):
            return f"question {self.subject} is gone"
        said = f": {excerpt(closed.answer, EXCERPT_CHARACTERS)}" if closed.answer else ""
        return f"{closed.by} has {question.state} question {question.id}{said}"

    def recovery_headline(self, lasted: str, holder: str, detail: str) -> str:
        return f"needs no answer any more, after {lasted}; {detail}"
