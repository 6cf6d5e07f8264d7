"""Trying again with jitter, inside a deadline."""

import math
import random
import time
from collections.abc import Iterator
from itertools import count

FIRST_PAUSE_SECONDS = 0.02
LONGEST_PAUSE_SECONDS = 2.0


class Backoff:
    """The pauses between the tries of one call.

    A timeout can use up all of `seconds` by itself, so the first one is retried even then, unless
    the caller's `patience` has run out too.
    """

    def __init__(self, seconds: float, patience: float = math.inf) -> None:
        began = time.monotonic()
        self._deadline, self._timeout_deadline = began + seconds, began + patience
        self._ceiling = FIRST_PAUSE_SECONDS

    def pause(self, timed_out: bool = False) -> float | None:
        """How long to wait after a try that failed, or None to give up."""
        deadline = self._deadline
        if timed_out:
            deadline, self._timeout_deadline = max(deadline, self._timeout_deadline), deadline
        seconds = random.uniform(0, self._ceiling)
        self._ceiling = min(2 * self._ceiling, LONGEST_PAUSE_SECONDS)
        return None if time.monotonic() + seconds > deadline else seconds


def attempts(seconds: float) -> Iterator[int]:
    """Yield at once, then after each pause, until the next pause would pass the deadline."""
    backoff = Backoff(seconds)
    for attempt in count():
        yield attempt
        if (pause := backoff.pause()) is None:
            return
        time.sleep(pause)
