"""A role that cannot be read."""

from datetime import datetime

from watchbill.fold.alerts.conditions.row import Condition, Facts, Phrase
from watchbill.fold.roles.role import Role


class Unknown(Condition):
    """The role's record cannot be read, so neither can a park be trusted."""

    suppressible = False
    command = "status"
    needs_remark = False
    look = "unknown"
    predicate = "cannot be judged"

    def applies_to(self, role: Role) -> bool:
        return True

    def condition_since(self, role: Role, now: datetime) -> datetime | None:
        return now if role.unread_import else None

    def facts(self, role: Role) -> Facts:
        return Facts(role.unread_import.cause if role.unread_import else "")

    def check_words(self, role: Role, now: datetime) -> str:
        return f"UNKNOWN: {self.facts(role).detail}"

    def board_words(self, role: Role, now: datetime) -> Phrase:
        return (f"{self.predicate}: ", self.facts(role).detail)
