"""The sweeper of a process that stays up. It acts when something is due or the store changes."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime

from msgspec.structs import replace

from watchbill.fold.alerts.escalation import LONGEST_GRACE_SECONDS
from watchbill.fold.alerts.heartbeat import LATE_SECONDS, Source
from watchbill.fold.errors import WatchbillError
from watchbill.fold.outages import Outage
from watchbill.fold.times import MINUTE, after, epoch_ms
from watchbill.lazy import load
from watchbill.operations.sweep import SweepReply, SweepRequest
from watchbill.repository import layout
from watchbill.repository.context import Context
from watchbill.repository.outages import last_scheduled_sweep, record_outage
from watchbill.repository.outboxes import FAN_OUT, sink_of
from watchbill.repository.records import due_pages
from watchbill.repository.sinks import load_sinks
from watchbill.service.alerts.delivery import senders
from watchbill.service.alerts.sender import Delivered, SinkSender
from watchbill.service.alerts.sweep import judge, sweep
from watchbill.store.changes import StoreChanges
from watchbill.store.protocol import DueEntry, Key

log = logging.getLogger(__name__)

# Timers stop while a machine sleeps, so the clock is read again at least this often.
LONGEST_WAIT_SECONDS = 1.0
# A busy store must not keep the index being read without a break.
SHORTEST_WAIT_SECONDS = 0.1
# A wait that takes this long shows that the machine slept, or the process was stopped.
ASLEEP_SECONDS = 15
# Judging and delivery each go round every second, so one that has not for this long is stuck.
STUCK_SECONDS = 60
# What is still due after it was dealt with is damaged, and is skipped for this long.
SKIP_SECONDS = 10
# Alerts that are raised this close together reach people in one message.
GATHER_SECONDS = 0.3
# A sender gets this many outboxes of a burst, so that another team's new alert is soon in turn.
OUTBOXES_AT_A_TURN = 32


class DueQueue:
    """What is due in one queue of the index."""

    def __init__(self, queue: str) -> None:
        self._queue = queue
        self._skipped: dict[object, datetime] = {}

    def skip(self, what: Key | DueEntry, now: datetime) -> None:
        """A key is skipped for `SKIP_SECONDS`. An entry comes back sooner if its time changes."""
        self._skipped[what] = after(now, SKIP_SECONDS)

    def unskip(self, entry: DueEntry) -> None:
        self._skipped.pop(entry, None)

    def read(self, ctx: Context) -> tuple[list[DueEntry], float]:
        """What is due, and the seconds until it is time to read again."""
        now = ctx.clock()
        for what, until in self._skipped.copy().items():
            if not now < until <= after(now, 2 * SKIP_SECONDS):
                self._skipped.pop(what, None)
        entries = [
            each
            for page in due_pages(ctx, self._queue, after(now, LONGEST_WAIT_SECONDS))
            for each in page
            if each not in self._skipped and each.key not in self._skipped
        ]
        # The index rounds times down, so an entry is only sure to be due a millisecond later.
        ms = epoch_ms(now)
        waits = [(each.at + 1 - ms) / 1000 for each in entries if each.at >= ms]
        return [each for each in entries if each.at < ms], min([LONGEST_WAIT_SECONDS, *waits])


class ResidentSweeper:
    """Judging runs on one thread and delivery on another, so neither waits for the other."""

    def __init__(
        self,
        ctx: Context,
        stopping: threading.Event,
        every_seconds: float,
        on_sweep: Callable[[SweepReply | WatchbillError], None],
        on_healthy_sweep: Callable[[], None] = lambda: None,
    ) -> None:
        """`on_healthy_sweep` follows each scheduled sweep that ran to its end."""
        self._ctx = replace(ctx, out_of_time=stopping.is_set)
        self._changes, self._stopping = StoreChanges(), stopping
        self._every_seconds, self._on_sweep = every_seconds, on_sweep
        self._roles, self._outboxes = DueQueue(layout.ROLE_QUEUE), DueQueue(layout.OUTBOX_QUEUE)
        self._senders: dict[threading.Thread, SinkSender] = {}
        self._next_sweep = time.monotonic()
        # When roles were last judged, which is unknown until the heartbeat has been read.
        self._awake_at: datetime | None = None
        self._on_healthy_sweep = on_healthy_sweep
        # When the last scheduled sweep to reach its end did so, and whether the latest one did.
        self.swept_at: datetime | None = None
        self._swept = False
        # A scheduled sweep has failed because the store cannot be written, and it still cannot.
        self._unwritable = False
        # For each thread's step, when it last ended without an error.
        self._stepped_at: dict[Callable[[], float], float] = {}

    @property
    def healthy(self) -> bool:
        """A role or sink in trouble is for alerts and `check` to report, and does not count."""
        oldest = time.monotonic() - STUCK_SECONDS
        return self._swept and all(at > oldest for at in self._stepped_at.values())

    def start(self) -> None:
        """Watch the store, judge and deliver, until `stopping` is set."""
        threading.Thread(target=self._watch, daemon=True).start()
        steps = self.judge, self.deliver
        self._stepped_at = dict.fromkeys(steps, time.monotonic())
        for step in steps:
            threading.Thread(target=self._repeat, args=(step,), daemon=True).start()
        # Loading the HTTP client now spares the first alert the wait for it.
        threading.Thread(target=load, args=("sinks.webhook:send",), daemon=True).start()

    def _watch(self) -> None:
        with self._ctx.store.watch(self._changes.announce):
            self._stopping.wait()
        self._changes.announce()

    def _repeat(self, step: Callable[[], float]) -> None:
        while not self._stopping.is_set():
            seen, seconds = self._changes.count, LONGEST_WAIT_SECONDS
            try:
                seconds = step()
                self._stepped_at[step] = time.monotonic()
            except WatchbillError:
                # The regular sweep reports a store that fails, and does not fill the log.
                pass
            except Exception:
                # A sweeper that stopped would be the one silent failure.
                log.exception("the sweep failed")
            pause = min(max(seconds, 0), SHORTEST_WAIT_SECONDS)
            time.sleep(pause)
            self._changes.wait(seen, seconds - pause)

    def deliver(self) -> float:
        """Start senders for what is due, and return the seconds until more is.

        Their deadline is now, since this waits out a sink's pause. The regular sweep reports what
        they fail to send.
        """
        ctx, now, result = self._ctx, self._ctx.clock(), Delivered()
        due, seconds = self._outboxes.read(ctx)
        entries = {entry.key: entry for entry in due}
        found = senders(ctx, load_sinks(ctx), None, list(entries), now, result) if due else []
        for entry in due:
            if sink_of(entry.key) == FAN_OUT:
                self._outboxes.skip(entry, now)
        for error in result.errors:
            log.error("%s", error)
        for sender in found:
            own = [entries[key] for key in sender.keys if key in entries]
            if own and (wait := self._seconds_to_wait(sender, own, now)):
                seconds = min(seconds, wait)
            elif own:
                self._start(sender, own if sender.batching else own[:OUTBOXES_AT_A_TURN])
        return seconds

    def _seconds_to_wait(self, sender: SinkSender, due: list[DueEntry], now: datetime) -> float:
        self._senders = {
            thread: each for thread, each in self._senders.items() if thread.is_alive()
        }
        others = (each for each in self._senders.values() if each.name == sender.name)
        if sum(len(each.keys) - len(each.finished) for each in others) >= sender.messages_at_once:
            return SHORTEST_WAIT_SECONDS
        waited = (epoch_ms(now) - min(entry.at for entry in due)) / 1000
        gathering = GATHER_SECONDS - waited if sender.batching else 0
        return max(sender.pace().seconds_left(now), gathering)

    def _start(self, sender: SinkSender, due: list[DueEntry]) -> None:
        def send() -> None:
            try:
                sender.serve()
            except Exception:
                log.exception("delivery to sink %s failed", sender.name)
            for entry in due:
                if sender.paused and entry.key not in sender.finished:
                    self._outboxes.unskip(entry)
            self._changes.announce()

        sender.keys = [entry.key for entry in due]
        for entry in due:
            self._outboxes.skip(entry, self._ctx.clock())
        thread = threading.Thread(target=send, daemon=True)
        thread.start()
        self._senders[thread] = sender

    def judge(self) -> float:
        """Do what is due, and return the seconds until more is."""
        if self._unwritable:
            if self._ctx.store.write_fault():
                return LONGEST_WAIT_SECONDS
            # No holder could renew meanwhile, so this was an outage like any other.
            self._unwritable, self._awake_at, self._next_sweep = False, self.swept_at, 0
        regular = time.monotonic() >= self._next_sweep
        if regular:
            self._next_sweep = time.monotonic() + self._every_seconds
        try:
            self._notice_outage()
            seconds = self._sweep() if regular else self._judge_due()
        except Exception as error:
            if regular:
                self._swept = False
            if not regular or not isinstance(error, WatchbillError):
                raise
            self._unwritable = self._ctx.store.write_fault() is not None
            self._on_sweep(error)
            seconds = LONGEST_WAIT_SECONDS
        finally:
            self._awake_at = self._awake_at and self._ctx.clock()
        return min(seconds, self._next_sweep - time.monotonic())

    def _sweep(self) -> float:
        request = SweepRequest(source=Source.SCHEDULE, every_seconds=self._every_seconds)
        reply = sweep(self._ctx, request, sends=False)
        self._swept = reply.complete
        if reply.complete:
            self.swept_at = self._ctx.clock()
        if self.healthy:
            self._on_healthy_sweep()
        self._judged(reply)
        return 0

    def _judge_due(self) -> float:
        due, seconds = self._roles.read(self._ctx)
        if not due:
            return seconds
        self._judged(judge(self._ctx, [entry.key for entry in due]), regular=False)
        return SHORTEST_WAIT_SECONDS

    def _judged(self, reply: SweepReply, regular: bool = True) -> None:
        self._changes.announce()
        for each in reply.unknown:
            self._roles.skip(layout.role_key(each.team, each.role), self._ctx.clock())
        if regular or reply.escalated or reply.paged:
            self._on_sweep(reply)

    def _notice_outage(self) -> None:
        ctx, now = self._ctx, self._ctx.clock()
        since, allowed = self._awake_at, float(ASLEEP_SECONDS)
        if since is None:
            last = last_scheduled_sweep(ctx)
            since = last.at if last else now
            allowed = min((last and last.every_seconds) or MINUTE, MINUTE) + LATE_SECONDS
            # A restart is an outage even if it was too short to miss a sweep.
            outage = last.silence(now) if last else None
        else:
            # If the store could not be written, `since` is only the last sweep that could.
            margin = self._every_seconds + LATE_SECONDS
            outage = Outage(since, now, margin) if now > after(since, allowed) else None
        self._awake_at = now
        if outage:
            # A store that cannot write fails the sweep too, which then says so.
            with suppress(WatchbillError):
                record_outage(ctx, outage)
        if now > after(since, allowed):
            # Holders may not have had their time to return from the outage before this one.
            if ctx.outage and since < after(ctx.outage.until, LONGEST_GRACE_SECONDS):
                since = ctx.outage.since
            self._ctx = replace(ctx, outage=Outage(since, now))
