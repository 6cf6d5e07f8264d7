"""How the runs of a role with a schedule went during a window of time."""

from collections.abc import Iterator
from datetime import datetime
from itertools import takewhile
from typing import Any

from watchbill.fold.roles.ending import FAILURES
from watchbill.fold.roles.events import Event, EventKind
from watchbill.fold.roles.role import Role
from watchbill.fold.roles.runs import unanswered
from watchbill.fold.roles.schedule import Missed
from watchbill.fold.roles.wanted import overdue_at
from watchbill.fold.times import INSTANT


class RunCounts:
    """Events are added newest first."""

    def __init__(self, role: Role, since: datetime, until: datetime, now: datetime) -> None:
        self._role, self._since, self._until, self._now = role, since, until, now
        self._on_time = self._late = self._failed = self._missed = self._timed = 0
        self._seconds = self._longest = 0.0
        # These runs went on or ended after their leases had lapsed, so a lapse was not their end.
        self._outlasted: set[int | None] = set()

    def add(self, event: Event) -> None:
        if event.at < self._since or not self._role.runs:
            return
        if event.scheduled_at and event.at <= self._until:
            self._late += event.late
            self._on_time += not event.late
        if event.missed:
            self._missed += sum(1 for _ in self._times(event.missed))
        if event.kind is EventKind.LAPSED and event.token in self._outlasted:
            return
        within = event.at <= self._until
        self._failed += within and event.cause in FAILURES
        ended = event.cause or event.kind is EventKind.RELEASED
        if event.token and event.kind is not EventKind.LAPSED:
            if ended or event.kind is EventKind.RESUMED:
                self._outlasted.add(event.token)
            # A run that reported only its end has no length.
            if (
                within
                and ended
                and event.since
                and (seconds := (event.at - event.since).total_seconds())
            ):
                self._timed, self._seconds = self._timed + 1, self._seconds + seconds
                self._longest = max(self._longest, seconds)

    def fields(self) -> dict[str, Any]:
        """Those of `Coverage`. A time whose run may still begin within the SLA is not missed."""
        if not self._role.runs:
            return {}
        waiting = unanswered(self._role, self._now)
        times = self._times(waiting) if waiting else ()
        overdue = takewhile(lambda at: overdue_at(self._role, at) < self._now, times)
        return {
            "runs_on_time": self._on_time,
            "runs_late": self._late,
            "runs_failed": self._failed,
            "runs_missed": self._missed + sum(1 for _ in overdue),
            "mean_run_seconds": self._seconds / self._timed if self._timed else None,
            "longest_run_seconds": self._longest or None,
        }

    def _times(self, missed: Missed) -> Iterator[datetime]:
        since = max(missed.since, self._since - INSTANT)
        return missed.schedule.between(since, min(missed.until, self._until + INSTANT))
