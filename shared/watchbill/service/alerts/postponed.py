"""Finding the outboxes that wait for a later attempt, for sinks that have come back."""

import threading
from itertools import count

from watchbill.fold.times import epoch_ms
from watchbill.repository.context import Context
from watchbill.repository.outboxes import sink_of, waiting_outboxes
from watchbill.store.protocol import Key


class Postponed:
    """Sinks tend to come back together, and to list every outbox takes much time and memory.

    So there is one listing at a time, and it serves all who asked before it began.
    """

    def __init__(self) -> None:
        self._lock, self._order = threading.Lock(), count(1)
        self._listed_at = 0
        self._keys: list[Key] = []

    def of(self, ctx: Context, team: str | None, sink: str) -> list[Key]:
        asked_at = next(self._order)
        with self._lock:
            if self._listed_at < asked_at:
                began, now = next(self._order), epoch_ms(ctx.clock())
                self._keys = [key for key, due in waiting_outboxes(ctx, team).items() if due > now]
                self._listed_at = began
            return [key for key in self._keys if sink_of(key) == sink]
