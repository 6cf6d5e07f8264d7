"""What operators do to roles."""

from datetime import datetime
from typing import Literal

from watchbill.fold.errors import BadInput
from watchbill.fold.roles.config import OPTIONS, Policy
from watchbill.operations.base import PagedRequest, Reply, Request


class RoleRequest(Request, kw_only=True):
    team: str
    role: str
    # An idempotency key.
    request_id: str | None = None


class DefineRequest(RoleRequest, kw_only=True):
    """A key that is left out keeps its value.

    A duration is text such as "15m", or a number: of hours for `sla_hours`, else of seconds.
    """

    # The role's whole document, as Markdown with frontmatter.
    document: str | None = None
    policy: Policy | None = None
    sla_hours: float | str | None = None
    maintainer: str | None = None
    alert_after_failures: int | Literal["never"] | None = None
    escalate_to: tuple[str, ...] | str | None = None
    escalate_after: float | str | None = None
    repeat_after: float | str | None = None
    runbook: str | None = None
    severity: str | None = None
    active_hours: str | None = None
    timezone: str | None = None
    max_holders: int | Literal[""] | None = None
    min_holders: int | None = None
    max_attempts: int | None = None
    respond_within: float | str | None = None
    schedule: str | None = None
    max_run: float | str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, key in OPTIONS.items():
            if (value := getattr(self, name)) is not None:
                setattr(self, name, key.read_option(value))

    @property
    def keys(self) -> dict[str, object]:
        """The keys of the role that this request sets, with None for those that it removes."""
        given = {name: value for name in OPTIONS if (value := getattr(self, name)) is not None}
        return {name: OPTIONS[name].spell(value) or None for name, value in given.items()}


class SeenRequest(RoleRequest, kw_only=True):
    """`seen` is a status's `park_seen`, or for an eviction its lease's `seen`."""

    seen: str | None = None


class ParkRequest(SeenRequest, kw_only=True):
    until: str | None = None
    for_seconds: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        _require_one_end(self.until, self.for_seconds)


class TeamUnparkRequest(PagedRequest, kw_only=True):
    """A large team takes several requests: send each reply's `cursor` until it is null."""

    team: str
    # The team's `park_seen`. The request is refused if the park has changed since.
    seen: str | None = None
    request_id: str | None = None


class TeamParkRequest(TeamUnparkRequest, kw_only=True):
    until: str | None = None
    for_seconds: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        _require_one_end(self.until, self.for_seconds)


class TeamParkReply(Reply, frozen=True, kw_only=True):
    team: str
    until: datetime | None
    # How many roles this request covered, and those of them that could not be read.
    roles: int
    unreadable: tuple[str, ...]
    cursor: str | None


def _require_one_end(until: str | None, for_seconds: float | None) -> None:
    if (until is None) == (for_seconds is None):
        raise BadInput("a park needs one end; give either until or for_seconds")


class EvictRequest(SeenRequest, kw_only=True):
    agent: str
    # The next holder does not wait for this one's command to stop.
    force: bool = False


class DeleteReply(Reply, frozen=True, kw_only=True):
    team: str
    role: str
    deleted: bool
    # The messages to `@ROLE` that were waiting. They stay, for anyone who holds that name again.
    stranded: int = 0
