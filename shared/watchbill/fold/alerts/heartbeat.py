"""The record that each sweep leaves, so that a sweeper's silence can be noticed."""

from datetime import datetime
from enum import StrEnum

from watchbill.fold.outages import Outage
from watchbill.fold.record import Record
from watchbill.fold.times import DAY, HOUR, after

MISSED_INTERVALS = 3
# A sweep may end this much later than half an interval after its time, and not have been missed.
LATE_SECONDS = 5


class Source(StrEnum):
    # The Lambda schedule, `serve`, or `escalate --every` under cron.
    SCHEDULE = "schedule"
    GITHUB = "github"
    MANUAL = "manual"


# These sweeps promise no interval. Each is taken to be still running for this long after its last.
STAND_IN_SECONDS = {Source.GITHUB: DAY, Source.MANUAL: MISSED_INTERVALS * HOUR}


class SweepHeartbeat(Record, frozen=True, kw_only=True):
    source: Source
    at: datetime
    # Set if it swept only this team.
    team: str | None = None
    # Only the schedule promises an interval: GitHub drops and delays its cron runs.
    every_seconds: float | None = None
    degraded: bool = False
    # Whom this sweeper pages in place of a maintainer.
    fallback: str | None = None
    # The stack's own alert topic, which is how sweepers outside the stack learn of it.
    alert_topic: str | None = None
    # Where alerts' links lead. The stack's is kept apart, since only the stack may replace it.
    stack_url: str | None = None
    public_url: str | None = None

    def quiet(self, now: datetime) -> bool:
        return gone_quiet(self.at, self.every_seconds, now)

    def missed_one(self, now: datetime) -> bool:
        every = self.every_seconds
        return every is not None and now > after(self.at, 1.5 * every + LATE_SECONDS)

    def silence(self, until: datetime) -> Outage:
        """The service went down at some time before the next sweep was due."""
        return Outage(self.at, until, (self.every_seconds or 0) + LATE_SECONDS)


def gone_quiet(last: datetime, every_seconds: float | None, now: datetime) -> bool:
    return every_seconds is not None and now > after(last, MISSED_INTERVALS * every_seconds)
