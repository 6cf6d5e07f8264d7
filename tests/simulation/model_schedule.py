"""The rules for a role with a schedule, restated over whole minutes. It imports no product code.

The product keeps only the earliest time that has had no run. This keeps a list of them all, and
finds them by looking at the wall clock once a minute.
"""

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import lru_cache
from zoneinfo import ZoneInfo

MINUTE = timedelta(minutes=1)
COUNTS = ("on_time", "late", "failed", "missed")
# Each expression, with its minutes, its hours or None for all, and its days from Monday as 0.
CRONS = {
    "30 2 * * *": ({30}, {2}, range(7)),
    "0 2,14 * * sat,7,MON": ({0}, {2, 14}, (5, 6, 0)),
    "15 1-3 * * 1-5": ({15}, {1, 2, 3}, range(5)),
    "@hourly": ({0}, None, range(7)),
    "*/10 * * * *": (range(0, 60, 10), None, range(7)),
}


@lru_cache(maxsize=50_000)
def comes(cron, zone, at):
    """Whether a whole minute is one of the schedule's times."""
    minutes, hours, days = CRONS[cron]
    local = at.astimezone(ZoneInfo(zone))
    if hours is None:
        return local.minute in minutes
    if at.minute and local.minute not in minutes:
        return False
    # A fixed time is due in the first minute at which the wall clock has reached it.
    wall = (at - MINUTE).astimezone(ZoneInfo(zone)).replace(tzinfo=None)
    while not local.fold and (wall := wall + MINUTE) <= local.replace(tzinfo=None):
        if wall.minute in minutes and wall.hour in hours and wall.weekday() in days:
            return True
    return False


@lru_cache(maxsize=1_000)
def first_after(cron, zone, minute):
    while not comes(cron, zone, minute := minute + MINUTE):
        pass
    return minute


@dataclass
class Run:
    began: datetime
    lapses: datetime


@dataclass
class Model:
    now: datetime
    cron: str
    zone: str
    sla: timedelta
    max_run: timedelta | None
    # Times up to this one want no run.
    excused: datetime
    parked_until: datetime | None = None
    run: Run | None = None
    # The last run that ended, with the time of its end, if it failed.
    failed: tuple[Run, datetime] | None = None
    # The times without a run. Those that a park came after are in `written_off` too.
    waiting: list = field(default_factory=list)
    written_off: set = field(default_factory=set)
    last_began: datetime | None = None
    answered_early: datetime | None = None
    counts: dict = field(default_factory=lambda: dict.fromkeys(COUNTS, 0))

    def next_time(self, after):
        return first_after(self.cron, self.zone, after.replace(second=0, microsecond=0))

    def counted_as(self, began):
        coming = self.next_time(began)
        recent = (coming - MINUTE * back for back in range(1, 21))
        gap = next((coming - at for at in recent if comes(self.cron, self.zone, at)), 20 * MINUTE)
        return coming if coming - began <= gap / 4 else began

    def pass_time(self, until):
        at = self.now.replace(second=0, microsecond=0)
        while (at := at + MINUTE) <= until:
            if at > self.excused and at != self.answered_early and comes(self.cron, self.zone, at):
                self.waiting.append(at)
        self.now = until
        if self.run and self.run.lapses < until:
            self.end(failed=True, at=self.run.lapses)

    def begin(self):
        counted = self.counted_as(self.now)
        if counted > max(self.now, self.excused) and counted != self.answered_early:
            self.waiting.append(counted)
        self.answered_early, self.last_began = counted, self.now
        if times := self._uncounted():
            self.counts["late" if self.now > times[-1] + self.sla else "on_time"] += 1
            self.counts["missed"] += len(times) - 1
        self.waiting = []
        self.run = Run(self.now, self.now)
        self.refresh()

    def refresh(self):
        self.run.lapses = self.now + max(self.sla, self.max_run or self.sla)

    def end(self, failed, at=None):
        self.failed = (self.run, at or self.now) if failed else None
        self.counts["failed"] += failed
        self.run = None

    def park(self, until):
        """With None, an unpark."""
        if until or self.parked:
            self._write_off()
            self.parked_until, self.excused = until, until or self.now

    def reschedule(self, cron, zone):
        if (cron, zone) != (self.cron, self.zone):
            self._write_off()
            self.cron, self.zone, self.waiting = cron, zone, []
            self.excused = self.parked_until if self.parked else self.now
            self.answered_early = self.answered_early and self.counted_as(self.last_began)

    def _uncounted(self):
        return [at for at in self.waiting if at not in self.written_off]

    def _write_off(self):
        self.counts["missed"] += len(self._uncounted())
        self.written_off.update(self.waiting)

    @property
    def parked(self):
        return bool(self.parked_until and self.now < self.parked_until)

    @property
    def status(self):
        return "HELD" if self.run else "VACANT" if self.waiting and not self.parked else "DORMANT"

    def _too_long_at(self, run):
        following = self.next_time(max(self.counted_as(run.began), self.excused)) + self.sla
        return min(following, run.began + self.max_run) if self.max_run else following

    @property
    def trouble(self):
        """What is wrong, even if a park keeps it quiet."""
        missed = self.waiting and self.now > self.waiting[0] + self.sla
        hanging = self.run and self.now > self._too_long_at(self.run)
        hung = self.failed and self.failed[1] >= self._too_long_at(self.failed[0])
        return "late" if missed or hanging or hung else "failing" if self.failed else None

    @property
    def report(self):
        overdue = sum(self.now > at + self.sla for at in self._uncounted())
        return self.counts | {"missed": self.counts["missed"] + overdue}
