"""The kinds of trouble that a role can have, with one row for each.

A row says when its trouble holds and how to put it in words. Alerts, sinks, `status`, `check`,
metrics and the board all read the rows, so a new kind is a class in this folder and an entry in
`CONDITIONS`.
"""

from watchbill.fold.alerts.conditions.mail import Unserved
from watchbill.fold.alerts.conditions.questions import Asked
from watchbill.fold.alerts.conditions.row import Condition as Condition
from watchbill.fold.alerts.conditions.runs import LATE, Failing
from watchbill.fold.alerts.conditions.staffing import VACANT as VACANT
from watchbill.fold.alerts.conditions.staffing import Contested, Understaffed
from watchbill.fold.alerts.conditions.unknown import Unknown
from watchbill.fold.alerts.incident import SUBJECT_MARK
from watchbill.fold.roles.role import Role

# The most urgent is first. Sweeps raise them, and every interface lists them, in this order.
CONDITIONS: dict[str, Condition] = {
    row.kind: row
    for row in (
        Unknown("unknown"),
        VACANT,
        Contested("contested"),
        Understaffed("understaffed"),
        LATE,
        Failing("failing"),
        Unserved("unserved"),
        Asked("question"),
    )
}


def condition(kind: str) -> Condition:
    """A kind that has no row never holds, so an incident of that kind ends."""
    kind, _, subject = kind.partition(SUBJECT_MARK)
    row = CONDITIONS.get(kind) or Condition(kind)
    return type(row)(kind, subject) if subject else row


def conditions_of(role: Role) -> list[Condition]:
    """The rows that a sweep goes through for this role."""
    return [each for row in CONDITIONS.values() for each in row.rows_for(role)]
