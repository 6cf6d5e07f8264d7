"""Giving each sink a sender for its outboxes. A sweep waits for them, and `serve` does not."""

import threading
from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime
from functools import partial
from itertools import count

from watchbill.fold.times import MINUTE, after, epoch_ms
from watchbill.repository.context import Context
from watchbill.repository.outboxes import FAN_OUT, fan_out, sink_of, waiting_outboxes
from watchbill.repository.sinks import Sinks, load_sinks, sink_errors
from watchbill.service.alerts.sender import Delivered, SinkSender, teams_in_turn
from watchbill.store.protocol import Key

SINKS_AT_ONCE = 256
# An outbox that is due later than this has failed: a sweeper reserves one for far less time.
BACKED_OFF_SECONDS = 2 * MINUTE


def deliver(
    ctx: Context, team: str | None, queued: Iterable[Key], deadline: datetime, sends: bool = True
) -> Delivered:
    """Serve every sink at once. `queued` names outboxes that the index may not show yet.

    Without `sends` it only counts what is behind, for a process whose other threads deliver.
    """
    waiting = waiting_outboxes(ctx, team) | dict.fromkeys(queued, 0)
    backed_off = epoch_ms(after(ctx.clock(), BACKED_OFF_SECONDS))
    result = Delivered(behind={key for key, due in waiting.items() if due > backed_off})
    if keys := [key for key in waiting if key not in result.behind]:
        sinks = load_sinks(ctx)
        result.errors += sink_errors(ctx, sinks)
        work = SinkSender.serve if sends else SinkSender.survey
        ctx.each(work, senders(ctx, sinks, team, keys, deadline, result), SINKS_AT_ONCE)
    return result


def senders(
    ctx: Context,
    sinks: Sinks,
    team: str | None,
    keys: list[Key],
    deadline: datetime,
    result: Delivered,
) -> list[SinkSender]:
    """Alerts that wait in a fan-out are first copied to their sinks' own outboxes."""
    postponed = _Postponed(ctx, team)
    for key in [key for key in keys if sink_of(key) == FAN_OUT]:
        keys = keys + (result.guarded([key], partial(fan_out, ctx, sinks, key)) or [])
    by_sink: dict[str, list[Key]] = defaultdict(list)
    for key in dict.fromkeys(keys):
        by_sink[sink_of(key)].append(key)
    return [
        SinkSender(
            ctx, name, sinks.named.get(name), teams_in_turn(own), deadline, result, postponed.of
        )
        for name, own in by_sink.items()
        if name != FAN_OUT
    ]


class _Postponed:
    """The outboxes that wait for a later attempt, which a sink needs when it has come back.

    Sinks tend to come back together, and listing every outbox takes much time and memory. So one
    listing runs at a time, and it serves every sink that asked before it began.
    """

    def __init__(self, ctx: Context, team: str | None) -> None:
        self._ctx, self._team = ctx, team
        self._listing, self._order = threading.Lock(), count(1)
        self._listed_at = 0
        self._keys: list[Key] = []

    def of(self, sink: str) -> list[Key]:
        asked_at = next(self._order)
        with self._listing:
            if self._listed_at < asked_at:
                began, now = next(self._order), epoch_ms(self._ctx.clock())
                waiting = waiting_outboxes(self._ctx, self._team)
                self._keys = [key for key, due in waiting.items() if due > now]
                self._listed_at = began
            return [key for key in self._keys if sink_of(key) == sink]
