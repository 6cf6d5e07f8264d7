"""The stored outboxes, in which alerts wait for their sinks."""

from collections.abc import Callable, Iterator, Sequence

from msgspec.structs import replace

from watchbill.fold.alerts.alert import Alert
from watchbill.fold.alerts.outbox import Backlog, BacklogState, Outbox, backlog_of, enqueue
from watchbill.fold.errors import Unreadable
from watchbill.fold.times import NEVER, epoch_ms
from watchbill.repository import layout
from watchbill.repository.context import Context
from watchbill.repository.records import (
    decode,
    due_pages,
    encode,
    if_readable,
    retrying,
    scan,
    unless_damaged,
    version_of,
)
from watchbill.repository.sinks import Sinks
from watchbill.store.protocol import ABSENT, Delete, Due, Item, Key, Put, Write

# A role's commit has this much room for outboxes, beside the role, its history and its messages.
OUTBOXES_AT_ONCE = 40
OUTBOX_BYTES_AT_ONCE = 2_500_000
# Alerts for more sinks than that are committed to one outbox of this name, which no sink can have.
# `fan_out` then copies them to the sinks' outboxes in several commits.
FAN_OUT = "*"


def sink_of(outbox: Key) -> str:
    return layout.parts(outbox)[-1]


def stored_backlog(item: Item) -> Backlog:
    try:
        return backlog_of(decode(item, Outbox))
    except Unreadable as error:
        return Backlog(
            team=layout.team_of(item.key),
            role=layout.parts(item.key)[0],
            sink=sink_of(item.key),
            standing=BacklogState.DAMAGED,
            error=str(error),
        )


def outbox_write(outbox: Outbox, expect: str | None) -> Write:
    key = layout.outbox_key(outbox.team, outbox.role, outbox.sink)
    if outbox.empty:
        return Delete(key, expect)
    due = Due(
        layout.OUTBOX_QUEUE if outbox.due else layout.SUPPRESSED_QUEUE,
        epoch_ms(outbox.due or NEVER),
    )
    return Put(key, encode(outbox), expect, due)


def outbox_or_new(item: Item | None, team: str, role: str, sink: str) -> Outbox:
    """A damaged outbox is beyond saving, and must not keep new alerts out."""
    stored = unless_damaged(item, Outbox) if item else None
    return stored or Outbox(team=team, role=role, sink=sink)


def waiting_outboxes(ctx: Context, team: str | None) -> dict[Key, int]:
    """Every outbox that no park suppresses, due or not: those that are failing must be counted."""
    if team is None:
        return {each.key: each.at for page in due_pages(ctx, layout.OUTBOX_QUEUE) for each in page}
    items = scan(ctx.store, layout.Partition.OUTBOX.of(team))
    queued = sorted((each.due, each.key) for each in items if each.due)
    return {key: due.at for due, key in queued if due.queue == layout.OUTBOX_QUEUE}


def change_outbox(
    ctx: Context, key: Key, rule: Callable[[Outbox], Outbox | None], seen: Item | None = None
) -> Outbox | None:
    """Apply a rule, which may decline with None. The result is None too if the outbox is gone.

    The first attempt uses `seen`, an earlier read. If that is out of date, its write conflicts.
    """
    already_read = [seen] if seen else []

    def attempt() -> Outbox | None:
        item = already_read.pop() if already_read else ctx.store.get(key)
        changed = rule(decode(item, Outbox)) if item else None
        if changed:
            ctx.store.commit([outbox_write(changed, version_of(item))])
        return changed

    return retrying(ctx, attempt)


def queue_alerts(
    ctx: Context,
    sinks: Sinks,
    team: str,
    role: str,
    alerts: Sequence[Alert],
    resumed: Sequence[str] = (),
) -> list[Write]:
    """The writes that put alerts in the outboxes of the sinks that hear them."""
    if not sinks.named and not resumed:
        return []
    items = stored_outboxes(ctx, team, role)
    if FAN_OUT in items:
        # Earlier alerts must reach the sinks' outboxes first.
        fan_out(ctx, sinks, items[FAN_OUT].key)
        items = stored_outboxes(ctx, team, role)
    news = Outbox(
        team=team,
        role=role,
        sink=FAN_OUT,
        pending=tuple(replace(each, public_url=sinks.public_url) for each in alerts),
        resumed=tuple(resumed),
        next_attempt=ctx.clock(),
        waiting_since=ctx.clock(),
    )
    writes, more = _one_commit(_copies(ctx, sinks, news, items))
    return [outbox_write(news, ABSENT)] if more else writes


def fan_out(ctx: Context, sinks: Sinks, key: Key) -> list[Key]:
    """Returns the outboxes that were written. Each commit records how far it has come."""
    written: list[Key] = []

    def step() -> bool:
        if (item := ctx.store.get(key)) is None:
            return False
        if (news := if_readable(item, Outbox)) is None:
            ctx.store.commit([Delete(key, version_of(item))])
            raise Unreadable(f"alerts about role {layout.parts(key)[0]} were damaged, and are lost")
        items = stored_outboxes(ctx, news.team, news.role)
        writes, more = _one_commit(_copies(ctx, sinks, news, items))
        rest: Write = Delete(key, item.version)
        if more:
            rest = outbox_write(replace(news, fanned_out_to=sink_of(writes[-1].key)), item.version)
        ctx.store.commit([*writes, rest])
        written.extend(write.key for write in writes)
        return more

    while retrying(ctx, step):
        pass
    return written


def stored_outboxes(ctx: Context, team: str, role: str) -> dict[str, Item]:
    stored = scan(ctx.store, layout.Partition.OUTBOX.of(team), layout.under(role))
    return {sink_of(item.key): item for item in stored}


def _one_commit(writes: Iterator[Write]) -> tuple[list[Write], bool]:
    """The first writes, as many as fit, and whether there are more."""
    fitting: list[Write] = []
    size = 0
    for write in writes:
        size += len(write.body) if isinstance(write, Put) else 0
        if len(fitting) == OUTBOXES_AT_ONCE or size > OUTBOX_BYTES_AT_ONCE:
            return fitting, True
        fitting.append(write)
    return fitting, False


def _copies(ctx: Context, sinks: Sinks, news: Outbox, items: dict[str, Item]) -> Iterator[Write]:
    # A park's end frees every outbox, even that of a sink which this sweeper cannot read.
    for name in sorted({*sinks.named, *items} - {FAN_OUT}):
        sink, item = sinks.named.get(name), items.get(name)
        heard = [each for each in news.pending if sink and sink.hears(each)]
        if name <= news.fanned_out_to:
            continue
        if heard or (news.resumed and item and unless_damaged(item, Outbox)):
            outbox = outbox_or_new(item, news.team, news.role, sink.name if sink else name)
            yield outbox_write(enqueue(outbox, heard, ctx.clock(), news.resumed), version_of(item))
