"""A sweep's delivery: every sink that has alerts waiting is served at the same time."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from datetime import datetime
from functools import partial

from watchbill.fold.times import MINUTE, after, epoch_ms
from watchbill.repository.context import Context
from watchbill.repository.outboxes import FAN_OUT, fan_out, sink_of, waiting_outboxes
from watchbill.repository.sinks import load_sinks, sink_errors
from watchbill.service.alerts.postponed import Postponed
from watchbill.service.alerts.sender import Delivered, SinkSender, guarded
from watchbill.store.protocol import Key

SINKS_AT_ONCE = 256
# An outbox that is due later than this has failed: a sweeper reserves one for far less time.
BACKED_OFF_SECONDS = 2 * MINUTE


def deliver(
    ctx: Context, team: str | None, queued: Iterable[Key], patient_until: datetime | None = None
) -> Delivered:
    """A sink that asks for fewer messages is waited for until `patient_until`."""
    return _for_each_sink(ctx, team, queued, lambda sender, keys: sender.serve(keys, patient_until))


def survey(ctx: Context, team: str | None, queued: Iterable[Key]) -> Delivered:
    """Count what is behind and send nothing, for a process whose other threads deliver."""
    return _for_each_sink(ctx, team, queued, SinkSender.survey)


def _for_each_sink(
    ctx: Context,
    team: str | None,
    queued: Iterable[Key],
    work: Callable[[SinkSender, list[Key]], None],
) -> Delivered:
    result = Delivered()
    waiting = waiting_outboxes(ctx, team) | dict.fromkeys(queued, 0)
    backed_off = epoch_ms(after(ctx.clock(), BACKED_OFF_SECONDS))
    result.behind = {key for key, due in waiting.items() if due > backed_off}
    keys = [key for key in waiting if key not in result.behind]
    if not keys:
        return result
    sinks = load_sinks(ctx)
    result.errors += sink_errors(ctx, sinks)
    for key in [key for key in keys if sink_of(key) == FAN_OUT]:
        keys += guarded(result, [key], partial(fan_out, ctx, sinks, key)) or ()
    by_sink: dict[str, list[Key]] = defaultdict(list)
    for key in dict.fromkeys(keys):
        by_sink[sink_of(key)].append(key)
    by_sink.pop(FAN_OUT, None)
    postponed = Postponed()

    def serve(name: str) -> None:
        work(SinkSender(ctx, name, sinks.named.get(name), result, team, postponed), by_sink[name])

    ctx.each(serve, list(by_sink), SINKS_AT_ONCE)
    return result
