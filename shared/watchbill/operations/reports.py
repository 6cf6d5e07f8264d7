"""Looking back: timelines, coverage and the audit log."""

from datetime import datetime

from watchbill.fold.audit import AuditEntry as AuditEntry
from watchbill.fold.errors import PastLimit
from watchbill.fold.names import role_name
from watchbill.fold.roles.coverage import Coverage as Coverage
from watchbill.fold.roles.role import Status
from watchbill.operations.base import PagedRequest, Reply

MOST_ROLES = 50


class WindowRequest(PagedRequest, kw_only=True):
    """`since` is a duration, counted back on the service's clock, or a time."""

    team: str
    since: str = "7d"
    # Empty means every role of the team.
    roles: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.roles) > MOST_ROLES:
            raise PastLimit(f"roles has more than {MOST_ROLES} entries, the limit; name fewer")
        self.roles = tuple(role_name("a role", role) for role in self.roles)


class ReportRequest(WindowRequest, kw_only=True):
    """`until` is read as `since` is. Default: now."""

    until: str | None = None


class Timeline(Reply, frozen=True, kw_only=True):
    role: str
    # Each status lasts until the next, and the last until `at`. Null: the role did not exist.
    changes: list[tuple[datetime, Status | None]]
    # The role's stored events, and those that time has added since its last write.
    events: int | None = None
    unstored_events: int | None = None
    # The stored events before `since`. A reader that has seen fewer must read the whole again.
    earlier_events: int | None = None
    warnings: tuple[str, ...] = ()
    since: datetime
    at: datetime


class AuditRequest(PagedRequest, kw_only=True):
    """`since` is a duration, counted back on the service's clock, or a time. Default: always."""

    team: str
    since: str | None = None
