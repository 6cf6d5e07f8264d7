"""Reading roles."""

from watchbill.fold.errors import BadInput
from watchbill.fold.roles.events import Event as Event
from watchbill.fold.roles.status import RoleStatus as RoleStatus
from watchbill.operations.base import PagedRequest, Request


class StatusRequest(Request, kw_only=True):
    team: str
    role: str
    at: str | None = None


class HistoryRequest(PagedRequest, kw_only=True):
    """`limit` keeps only the latest events. `since` is a duration, counted back, or a time."""

    team: str
    role: str
    limit: int | None = None
    since: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.limit is not None and self.limit < 1:
            raise BadInput("limit must be 1 or more; leave it out for the whole history")
