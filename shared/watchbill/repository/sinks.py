"""The stored sinks, and their paces. A sink that has never been slowed has no pace."""

from collections.abc import Callable

import msgspec

from watchbill.fold.alerts.heartbeat import Source
from watchbill.fold.alerts.pace import Pace
from watchbill.fold.alerts.sinks import Sink, SinkKind
from watchbill.fold.errors import Unreadable
from watchbill.repository import layout
from watchbill.repository.context import Context
from watchbill.repository.heartbeats import load_heartbeat
from watchbill.repository.records import decode, encode, if_readable, retrying, scan, version_of
from watchbill.store.protocol import Delete, Item, Put

EMAIL_SINK = "alert-email"


class Sinks(msgspec.Struct, frozen=True):
    # Both by the identity of their names.
    named: dict[str, Sink]
    damaged: dict[str, str]
    public_url: str | None = None


def load_sinks(ctx: Context) -> Sinks:
    """The operator's sinks and the stack's own topic. A damaged one does not hide the rest."""
    named, damaged = {}, {}
    for item in scan(ctx.store, layout.SINKS):
        try:
            named[item.key.sort] = decode(item, Sink)
        except Unreadable as error:
            damaged[item.key.sort] = str(error)
    # A sweeper learns what it was not told from the schedule's heartbeat.
    topic, url = ctx.alert_topic, ctx.public_url
    try:
        if None in (topic, url) and (heartbeat := load_heartbeat(ctx, Source.SCHEDULE)):
            topic = heartbeat.alert_topic if topic is None else topic
            url = url or heartbeat.stack_url or heartbeat.public_url
    except Unreadable as error:
        if topic is None:
            damaged[EMAIL_SINK] = str(error)
    if topic:
        named[EMAIL_SINK] = Sink(name=EMAIL_SINK, kind=SinkKind.SNS, target=topic)
    return Sinks(named, damaged, url)


def sink_errors(ctx: Context, sinks: Sinks) -> list[str]:
    """A damaged sink could be any team's, so a caller with a key is not told which it is."""
    return [
        f"{'a sink cannot be read' if ctx.key else error}; see `watchbill sinks list`"
        for error in sinks.damaged.values()
    ]


def load_pace(ctx: Context, name: str, sink: Sink | None) -> Pace:
    return _pace(ctx.store.get(layout.pace_key(name)), sink)


def change_pace(
    ctx: Context, name: str, sink: Sink | None, rule: Callable[[Pace], Pace]
) -> tuple[Pace, Pace]:
    """Returns the pace before the rule and after it."""
    key = layout.pace_key(name)

    def attempt() -> tuple[Pace, Pace]:
        item = ctx.store.get(key)
        before = _pace(item, sink)
        if (changed := rule(before)) != before:
            ctx.store.commit([Put(key, encode(changed), version_of(item))])
        return before, changed

    return retrying(ctx, attempt)


def forget_pace(ctx: Context, name: str) -> None:
    ctx.store.commit([Delete(layout.pace_key(name), None)])


def _pace(item: Item | None, sink: Sink | None) -> Pace:
    """A damaged pace counts as none, because the sink's next answer sets it again."""
    revision = sink.revision if sink else ""
    stored = if_readable(item, Pace) if item else None
    return stored if stored and stored.revision == revision else Pace(revision=revision)
