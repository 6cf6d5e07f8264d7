"""The vacancy sweep."""

from watchbill.fold.alerts.heartbeat import Source
from watchbill.operations.base import OwnTeamRequest, Reply


class SweepRequest(OwnTeamRequest, kw_only=True):
    dry_run: bool = False
    source: Source = Source.MANUAL
    every_seconds: float | None = None


class Escalated(Reply, frozen=True, kw_only=True):
    team: str
    role: str
    maintainer: str
    recipients: tuple[str, ...]


class Paged(Reply, frozen=True, kw_only=True):
    team: str
    role: str
    kind: str
    recipients: tuple[str, ...]
    # Those of them for whom no sink takes the page.
    unreached: tuple[str, ...] = ()


class Unjudged(Reply, frozen=True, kw_only=True):
    team: str
    role: str
    error: str


class SweepReply(Reply, frozen=True, kw_only=True):
    checked: int
    # The roles that got today's marker and notice, and the pages of every kind and step.
    escalated: tuple[Escalated, ...]
    paged: tuple[Paged, ...] = ()
    unknown: tuple[Unjudged, ...]
    # Alerts that sinks took in this sweep.
    delivered: int
    # Pairs of role and sink with an alert that has failed, or that there was no time to try.
    undelivered: int
    errors: tuple[str, ...]
    # False if it ran out of time. The next sweep goes on from there.
    complete: bool
    degraded: bool
    dry_run: bool
