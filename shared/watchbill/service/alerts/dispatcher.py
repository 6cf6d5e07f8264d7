"""When a process that stays up delivers: as alerts come due, on threads of each sink's own."""

import logging
import threading
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime

from msgspec.structs import replace

from watchbill.fold.times import after, epoch_ms
from watchbill.repository import layout
from watchbill.repository.context import Context
from watchbill.repository.outboxes import FAN_OUT, sink_of
from watchbill.repository.records import due_pages
from watchbill.service.alerts.delivery import Delivery
from watchbill.service.alerts.sender import Delivered, SinkSender, teams_in_turn
from watchbill.store.protocol import DueEntry, Key

log = logging.getLogger(__name__)

# Alerts that are raised this close together reach people in one message.
GATHER_SECONDS = 0.3
# What is still due after it was dealt with is damaged, and is skipped for this long.
SKIP_SECONDS = 10


class DueQueue:
    """What is due in one queue of the index."""

    def __init__(self, queue: str) -> None:
        self._queue = queue
        self._skipped: dict[object, datetime] = {}

    def skip(self, what: Key | DueEntry, now: datetime) -> None:
        """A key is skipped for `SKIP_SECONDS`. An entry comes back sooner if its time changes."""
        self._skipped[what] = after(now, SKIP_SECONDS)

    def read(self, ctx: Context, horizon: float) -> tuple[list[DueEntry], float]:
        """What is due, and the seconds until more is, up to `horizon`."""
        now = ctx.clock()
        for what, until in self._skipped.copy().items():
            if not now < until <= after(now, 2 * SKIP_SECONDS):
                del self._skipped[what]
        entries = [
            each
            for page in due_pages(ctx, self._queue, after(now, horizon))
            for each in page
            if each not in self._skipped and each.key not in self._skipped
        ]
        # The index rounds times down, so an entry is only sure to be due a millisecond later.
        ms = epoch_ms(now)
        waits = [(each.at + 1 - ms) / 1000 for each in entries if each.at >= ms]
        return [each for each in entries if each.at < ms], min([horizon, *waits])


@dataclass
class _Lane:
    """One sink's work. Each dispatch replaces `sender` and `waiting`, while the threads go on."""

    sender: SinkSender
    waiting: deque[DueEntry] = field(default_factory=deque)
    in_flight: set[Key] = field(default_factory=set)
    threads: int = 0


class Dispatcher:
    """It reports no failed alert, because the regular sweep does."""

    def __init__(self, ctx: Context, on_idle: Callable[[], None]) -> None:
        self._ctx, self._on_idle = ctx, on_idle
        self._queue = DueQueue(layout.OUTBOX_QUEUE)
        self._lanes: dict[str, _Lane] = {}
        self._lock = threading.Lock()

    def dispatch(self, horizon: float) -> float:
        """Start what is due, and return the seconds until more is. It never waits for a sink."""
        ctx, result = self._ctx, Delivered()
        due, seconds = self._queue.read(ctx, horizon)
        if not due:
            return seconds
        entries = {entry.key: entry for entry in due}
        delivery = Delivery(ctx, result, team=None, deadline=None)
        by_sink = delivery.by_sink(entries)
        for entry in due:
            if sink_of(entry.key) == FAN_OUT:
                self._queue.skip(entry, ctx.clock())
        for error in result.errors:
            log.error("%s", error)
        for name, keys in by_sink.items():
            sender = delivery.sender(name)
            if pause := sender.pace().seconds_left(ctx.clock()):
                seconds = min(seconds, pause)
            else:
                self._start(sender, [entries[key] for key in teams_in_turn(keys) if key in entries])
        return seconds

    def _start(self, sender: SinkSender, entries: list[DueEntry]) -> None:
        with self._lock:
            lane = self._lanes.setdefault(sender.name, _Lane(sender))
            lane.sender = sender
            lane.waiting = deque(each for each in entries if each.key not in lane.in_flight)
            for _ in range(min(sender.messages_at_once - lane.threads, len(lane.waiting))):
                threading.Thread(target=self._work, args=(lane,), daemon=True).start()
                lane.threads += 1

    def _work(self, lane: _Lane) -> None:
        if lane.sender.batching:
            self._ctx.sleep(GATHER_SECONDS)
        while entries := self._next_message(lane):
            # A sender remembers the pauses that it has met, so each message gets an unused copy.
            sender, keys = replace(lane.sender, seen={}), [entry.key for entry in entries]
            try:
                sender.serve(keys)
            except Exception:
                log.exception("delivery to sink %s failed", sender.name)
            with self._lock:
                lane.in_flight.difference_update(keys)
                if sender.paused or sender.batching:
                    lane.waiting.clear()
            for entry in () if sender.paused else entries:
                self._queue.skip(entry, self._ctx.clock())
        self._on_idle()

    def _next_message(self, lane: _Lane) -> list[DueEntry]:
        """The outboxes of the next message. A thread that gets none must end."""
        with self._lock:
            count = len(lane.waiting) if lane.sender.batching else min(len(lane.waiting), 1)
            entries = [lane.waiting.popleft() for _ in range(count)]
            lane.in_flight.update(entry.key for entry in entries)
            if not entries:
                lane.threads -= 1
            return entries
