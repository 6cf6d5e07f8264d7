"""A role's status over time, from its record and its events."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import NamedTuple

from watchbill.fold.roles.change import RoleChange, status_at, status_without_contenders
from watchbill.fold.roles.events import Event
from watchbill.fold.roles.role import Role, Status
from watchbill.fold.times import EPOCH


class Span(NamedTuple):
    """A stretch of one status, which is None while the role does not exist."""

    start: datetime
    end: datetime
    status: Status | None

    @property
    def seconds(self) -> float:
        return (self.end - self.start).total_seconds()


def needed_events(newest_first: Iterable[Event], since: datetime) -> Iterator[Event]:
    """As many events as a timeline needs: back to the first one before `since`."""
    for event in newest_first:
        yield event
        if event.at < since:
            return


def follows(earlier: Event, later: Event) -> bool:
    """False if events between them are lost, or the record was rebuilt."""
    return later.number == earlier.number + 1 and later.was is earlier.status


def spans_backwards(
    stored: Role, change: RoleChange, newest_first: Iterable[Event], since: datetime
) -> Iterator[Span]:
    """Spans that fill `since` to now, the latest first. `change` has settled the stored record.

    Time in which only contenders had leases counts as if they had none. Time that the history
    does not account for is UNKNOWN.
    """
    span: Span | None = None
    # The walk goes backwards, so that the record wins wherever the history disagrees with it.
    for at, status in _changes(stored, change, newest_first):
        start, end = max(at, since), span.start if span else change.now
        if start >= end:
            continue
        if span and span.status is status:
            end = span.end
        elif span:
            yield span
        span = Span(start, end, status)
    if span:
        yield span


def _changes(
    role: Role, change: RoleChange, newest_first: Iterable[Event]
) -> Iterator[tuple[datetime, Status | None]]:
    # Lapses and ends of parks since the last write count, though no sweep has stored them.
    for event in reversed(change.events):
        yield event.at, event.counts_as or event.status
    written = status_at(role, role.written_at)
    yield role.written_at, status_without_contenders(role, role.written_at) or written
    later: Event | None = None
    for event in newest_first:
        last = event.number == role.events and event.status is written
        known = follows(event, later) if later else last
        yield event.at, (event.counts_as or event.status) if known else Status.UNKNOWN
        later = event
    begun = later.number == 1 and later.was is None if later else role.events == 0
    yield EPOCH, None if begun else Status.UNKNOWN
