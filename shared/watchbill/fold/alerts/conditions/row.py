"""What a row of the table must say, and what it says by default."""

from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple

from watchbill.fold.alerts.incident import SUBJECT_MARK
from watchbill.fold.roles.ending import Ending
from watchbill.fold.roles.question import Asking
from watchbill.fold.roles.role import Role, Status
from watchbill.fold.roles.wanted import (
    wanted,
)
from watchbill.fold.times import NEVER

NAMES_SHOWN = 3

# The board's sentences have our words and users' text by turns, so that it can keep them apart.
Phrase = tuple[str, ...]


class Facts(NamedTuple):
    """What a page says about the trouble."""

    detail: str = ""
    agents: tuple[str, ...] = ()
    # The tenure whose end caused the trouble, if one did.
    ending: Ending | None = None
    # The page counts from this time, or else from the start of its incident.
    since: datetime | None = None
    question: Asking | None = None


class Condition:
    """A row's defaults. Every method takes a role that is settled up to `now`."""

    severity = "error"
    # Whether its alerts are held back while the role is not wanted.
    suppressible = True
    # If False, it pages in spite of an acknowledgement, and does not keep one from ending.
    acknowledgeable = True
    # Whether a `github` sink starts an agent for it.
    starts_replacement = False
    # While the role has that worse kind of trouble, this one is neither paged nor shown.
    covered_by: "Condition | None" = None
    # The `roles` command that `check` suggests. With None, it says to start the role's agent.
    command: str | None = "history"
    # False if the usual lines of `roles status` and `roles list` show the trouble already.
    needs_remark = True
    # A class in the board's style sheet.
    look = "alarm"
    # If False, the role is well although the row pages: `check` and the report leave it out.
    is_trouble = True

    def __init__(self, kind: str, subject: str = "") -> None:
        """A kind that can hold several times at once has a row for each `subject`."""
        self.kind, self.subject = kind, subject
        # The kind under which its incident is stored.
        self.key = f"{kind}{SUBJECT_MARK}{subject}" if subject else kind

    def rows_for(self, role: Role) -> Iterable["Condition"]:
        return (self,)

    def keeps_out(self, role: Role, name: str) -> bool:
        """Whether its pages must pass over that name of the chain."""
        return False

    # When the trouble holds.

    def applies_to(self, role: Role) -> bool:
        return role.defined is not None and not role.unread_import

    def depends_on_mail(self, role: Role) -> bool:
        return False

    def condition_since(self, role: Role, now: datetime) -> datetime | None:
        """When the present trouble became worth an alert, or None if it is not."""
        return None

    def first_sign_at(self, role: Role) -> datetime | None:
        """When the trouble began, if that was before it was worth an alert."""
        return None

    def could_begin_at(self, role: Role, now: datetime) -> datetime:
        """No later than the first moment at which the condition could hold, if nobody acts."""
        return NEVER

    def is_resolved(self, role: Role, now: datetime) -> bool:
        return self.condition_since(role, now) is None

    def could_end_at(self, role: Role) -> datetime:
        """No later than the first moment at which it could be resolved, if nobody acts."""
        return NEVER

    def worsens_at(self, role: Role, paged_at: datetime) -> datetime:
        """When another run of a role with a schedule has gone wrong since that page."""
        return paged_at

    def is_covered(self, role: Role, now: datetime) -> bool:
        return bool(self.covered_by and self.covered_by.condition_since(role, now))

    def troubled_since(self, role: Role, now: datetime) -> datetime | None:
        """As `condition_since`, but None if the row does not apply or worse trouble covers it."""
        since = self.condition_since(role, now) if self.applies_to(role) else None
        return since if since and not self.is_covered(role, now) else None

    def suppressed_until(self, role: Role, at: datetime) -> datetime:
        """The first moment from `at` on when an alert may go out."""
        return wanted(role, at).quiet_until if self.suppressible else at

    def is_suppressed(self, role: Role, at: datetime) -> bool:
        return self.suppressed_until(role, at) > at

    def is_shown(self, role: Role, status: Status, now: datetime) -> bool:
        """Whether `status`, `check`, metrics and the board report it."""
        return bool(self.troubled_since(role, now)) and not self.is_suppressed(role, now)

    # What alerts say. A headline follows "Role R in team/T".

    def facts(self, role: Role) -> Facts:
        return Facts()

    @property
    def predicate(self) -> str:
        return f"is {self.kind}"

    def headline(self, lasted: str, agents: str, detail: str) -> str:
        return f"{self.predicate}: {detail}"

    def explanation(self, cause: str, detail: str) -> str | None:
        """A line that follows the headline."""
        return None

    def recovery_detail(self, role: Role) -> str:
        return ""

    def recovery_headline(self, lasted: str, holder: str, detail: str) -> str:
        return f"is no longer {self.kind}, after {lasted}"

    # What the command and the board say.

    @property
    def word(self) -> str:
        """Its name in `check`'s findings and on the board."""
        return self.kind

    def check_words(self, role: Role, now: datetime) -> str:
        """These follow "role R is"."""
        return f"{self.kind}: {self.facts(role).detail}"

    def remark(self, role: Role) -> str | None:
        """What `roles status` and `roles list` add."""
        return f"{self.kind.upper()}: {self.facts(role).detail}" if self.needs_remark else None

    def board_words(self, role: Role, now: datetime) -> Phrase:
        """These follow the role's name."""
        return (f"{self.predicate}: ", self.facts(role).detail, ".")

    def board_hint(self, role: Role, now: datetime) -> Phrase:
        """What the board adds while the trouble has no incident."""
        return ()


def first_lapse(role: Role, default: datetime) -> datetime:
    return min(map(role.expiry, role.fresh_leases), default=default)
