"""Incidents, and acknowledging them."""

from watchbill.fold.alerts.incident import IncidentStatus as IncidentStatus
from watchbill.fold.alerts.monitoring import MonitoringState as MonitoringState
from watchbill.fold.alerts.outbox import Backlog as Backlog
from watchbill.fold.limits import NOTE_BYTES, bounded
from watchbill.operations.base import Reply, Request, TeamPageRequest
from watchbill.operations.batches import require_batch


class AlertsRequest(TeamPageRequest, kw_only=True):
    """With `since`, a duration or a time, the incidents that ended since then follow the open ones.

    One that ends while the list is read may come twice, and its later row is right.
    """

    since: str | None = None


class UnackRequest(Request, kw_only=True):
    """With an incident's `seen`, it is refused if that or its acknowledgement has changed."""

    team: str
    role: str
    agent: str
    seen: str | None = None
    request_id: str | None = None


class AckRequest(UnackRequest, kw_only=True):
    """It covers all of the role's trouble. With `incident`, it is refused if that one is over."""

    incident: str | None = None
    for_seconds: float | None = None
    note: str = ""

    def __post_init__(self) -> None:
        super().__post_init__()
        bounded("note", self.note, NOTE_BYTES)


class AckReply(Reply, frozen=True, kw_only=True):
    team: str
    role: str
    incidents: tuple[IncidentStatus, ...]


class AlertSeen(Request, kw_only=True):
    role: str
    seen: str | None = None


class AckManyRequest(Request, kw_only=True):
    """Each role is acknowledged or refused by itself."""

    team: str
    agent: str
    alerts: tuple[AlertSeen, ...] = ()
    for_seconds: float | None = None
    note: str = ""
    request_id: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        bounded("note", self.note, NOTE_BYTES)
        require_batch("alerts", self.alerts)


class Refused(Reply, frozen=True, kw_only=True):
    """What the problem document would have said, had the role been the only one."""

    role: str
    code: str
    detail: str


class AckManyReply(Reply, frozen=True, kw_only=True):
    team: str
    incidents: tuple[IncidentStatus, ...]
    refused: tuple[Refused, ...]
