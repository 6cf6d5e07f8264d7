"""A kind of trouble that the product does not have."""

from datetime import timedelta

from watchbill.fold.alerts.conditions.row import Condition, Facts
from watchbill.fold.times import NEVER


class Tired(Condition):
    """One agent has held the role for a whole shift."""

    severity = "warning"

    def could_begin_at(self, role, now):
        return min((each.since + timedelta(hours=8) for each in role.holders), default=NEVER)

    def condition_since(self, role, now):
        return due if now >= (due := self.could_begin_at(role, now)) else None

    def facts(self, role):
        return Facts(f"{role.holders[0].agent} has worked a whole shift")
