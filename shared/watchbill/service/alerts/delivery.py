"""Taking alerts from their outboxes to their sinks, for a sweep and for `serve` alike."""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterable
from datetime import datetime
from functools import partial
from itertools import count

from watchbill.fold.times import MINUTE, after, epoch_ms
from watchbill.repository.context import Context
from watchbill.repository.outboxes import FAN_OUT, fan_out, sink_of, waiting_outboxes
from watchbill.repository.sinks import load_sinks, sink_errors
from watchbill.service.alerts.sender import Delivered, SinkSender, guarded
from watchbill.store.protocol import Key

SINKS_AT_ONCE = 256
# An outbox that is due later than this has failed: a sweeper reserves one for far less time.
BACKED_OFF_SECONDS = 2 * MINUTE


class Delivery:
    """One round of delivery, which sorts outboxes by sink and gives each sink a sender.

    A sink that asks for fewer messages is waited for until `deadline`. Without a deadline, its
    alerts are left for a later round.
    """

    def __init__(
        self, ctx: Context, result: Delivered, team: str | None, deadline: datetime | None
    ) -> None:
        self._ctx, self._result, self._team, self._deadline = ctx, result, team, deadline
        self.sinks = load_sinks(ctx)
        self._listing, self._order = threading.Lock(), count(1)
        self._listed_at = 0
        self._postponed: list[Key] = []

    def by_sink(self, outboxes: Iterable[Key]) -> dict[str, list[Key]]:
        """Alerts that wait in a fan-out are first copied to their sinks' own outboxes."""
        keys = list(outboxes)
        for key in [key for key in keys if sink_of(key) == FAN_OUT]:
            keys += guarded(self._result, [key], partial(fan_out, self._ctx, self.sinks, key)) or ()
        grouped: dict[str, list[Key]] = defaultdict(list)
        for key in dict.fromkeys(keys):
            grouped[sink_of(key)].append(key)
        grouped.pop(FAN_OUT, None)
        return grouped

    def sender(self, name: str) -> SinkSender:
        sink, postponed = self.sinks.named.get(name), partial(self._postponed_for, name)
        return SinkSender(self._ctx, name, sink, self._result, self._deadline, postponed)

    def _postponed_for(self, sink: str) -> list[Key]:
        """The outboxes that wait for a later attempt, for a sink that has come back.

        Sinks tend to come back together, and listing every outbox takes much time and memory. So
        one listing runs at a time, and it serves every sink that asked before it began.
        """
        asked_at = next(self._order)
        with self._listing:
            if self._listed_at < asked_at:
                began, now = next(self._order), epoch_ms(self._ctx.clock())
                waiting = waiting_outboxes(self._ctx, self._team)
                self._postponed = [key for key, due in waiting.items() if due > now]
                self._listed_at = began
            return [key for key in self._postponed if sink_of(key) == sink]


def deliver(
    ctx: Context,
    team: str | None,
    queued: Iterable[Key],
    deadline: datetime | None = None,
    work: Callable[[SinkSender, list[Key]], None] = SinkSender.serve,
) -> Delivered:
    """Serve every sink at once. `queued` names outboxes that the index may not show yet."""
    waiting = waiting_outboxes(ctx, team) | dict.fromkeys(queued, 0)
    backed_off = epoch_ms(after(ctx.clock(), BACKED_OFF_SECONDS))
    result = Delivered(behind={key for key, due in waiting.items() if due > backed_off})
    if keys := [key for key in waiting if key not in result.behind]:
        delivery = Delivery(ctx, result, team, deadline)
        result.errors += sink_errors(ctx, delivery.sinks)
        by_sink = delivery.by_sink(keys)
        ctx.each(lambda name: work(delivery.sender(name), by_sink[name]), [*by_sink], SINKS_AT_ONCE)
    return result


def survey(ctx: Context, team: str | None, queued: Iterable[Key]) -> Delivered:
    """Count what is behind and send nothing, for a process whose other threads deliver."""
    return deliver(ctx, team, queued, work=SinkSender.survey)
