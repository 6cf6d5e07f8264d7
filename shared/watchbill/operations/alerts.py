"""Open incidents, and acknowledging them."""

from watchbill.fold.alerts.incident import IncidentStatus as IncidentStatus
from watchbill.fold.alerts.monitoring import MonitoringState as MonitoringState
from watchbill.fold.alerts.outbox import Backlog as Backlog
from watchbill.fold.limits import NOTE_BYTES, bounded
from watchbill.operations.base import Reply, Request


class AckRequest(Request, kw_only=True):
    """It covers all of the role's trouble. With `incident`, it is refused if that one is over."""

    team: str
    role: str
    agent: str
    incident: str | None = None
    for_seconds: float | None = None
    note: str = ""
    request_id: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        bounded("note", self.note, NOTE_BYTES)


class AckReply(Reply, frozen=True, kw_only=True):
    team: str
    role: str
    incidents: tuple[IncidentStatus, ...]
