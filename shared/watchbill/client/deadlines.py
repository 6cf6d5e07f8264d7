"""A holder's deadlines: when it must renew, when it must stop, and when it must show progress."""

import math
import os
import sys
import time
from contextlib import suppress
from typing import NamedTuple

# Timeouts stand still while the machine sleeps, so no wait is longer than this.
TICK_SECONDS = 0.2
LONGEST_INTERVAL_SECONDS = 15.0
LONGEST_GRACE_SECONDS = 10.0
BEAT_SECONDS = 60.0
PROGRESS_VARIABLE = "WATCHBILL_PROGRESS"


def now() -> float:
    """Seconds on a clock that counts the machine's sleep, and that all its processes share."""
    if sys.platform == "linux":
        return time.clock_gettime(time.CLOCK_BOOTTIME)
    if sys.platform == "win32":
        return time.monotonic()
    # On macOS this counts sleep, and `time.monotonic` does not.
    return time.clock_gettime(time.CLOCK_MONOTONIC)


def tick_until(instant: float) -> float:
    """How long to wait before looking at the clock again."""
    return max(0.0, min(TICK_SECONDS, instant - now()))


class Deadlines(NamedTuple):
    """These count from before the claim was sent, so they never outlast the service's lease."""

    sent: float
    seconds: float
    # With nothing at stake, the work need never stop for want of a renewal.
    at_stake: bool = True

    @property
    def interval(self) -> float:
        """The time between renewals."""
        return min(self.seconds / 4, LONGEST_INTERVAL_SECONDS)

    @property
    def grace(self) -> float:
        """The time between asking work to stop and forcing it to."""
        return min(self.seconds / 5, LONGEST_GRACE_SECONDS)

    @property
    def overdue_at(self) -> float:
        """The lease's last tenth allows for a slow machine, and for a clock that drifts."""
        return self.sent + 0.9 * self.seconds - self.grace

    @property
    def stop_at(self) -> float:
        return self.overdue_at if self.at_stake else math.inf

    @property
    def kill_at(self) -> float:
        return self.stop_at + self.grace


class Progress:
    """Whether work has shown progress in time. The machine's sleep does not count against it."""

    def __init__(self, seconds: float) -> None:
        self.seconds, self._shown_at = seconds, time.monotonic()
        # An enclosing `watchbill hold` is told of the progress too, through its file.
        self._outer_file = os.environ.get(PROGRESS_VARIABLE)

    def show(self) -> None:
        self._shown_at = time.monotonic()
        if self._outer_file:
            with suppress(OSError):
                os.utime(self._outer_file)

    @property
    def overdue(self) -> bool:
        return time.monotonic() - self._shown_at > self.seconds
