"""Telling a sink that has just been added of the incidents that are open."""

from functools import partial

from msgspec.structs import replace

from watchbill.fold.alerts.catching_up import missed_by
from watchbill.fold.alerts.outbox import Outbox, catch_up
from watchbill.fold.alerts.sinks import Sink
from watchbill.fold.roles.role import Role
from watchbill.repository import layout
from watchbill.repository.context import Context
from watchbill.repository.incidents import open_alerted
from watchbill.repository.layout import Partition
from watchbill.repository.outboxes import outbox_write
from watchbill.repository.records import if_readable, retrying, scan, unless_damaged, version_of
from watchbill.repository.sinks import load_sinks
from watchbill.store.protocol import Item, Key


def queue_open_incidents(ctx: Context, sink: Sink) -> None:
    """The next sweep delivers them."""
    public_url = load_sinks(ctx).public_url

    def attempt(role_key: Key) -> None:
        if (item := ctx.store.get(role_key)) is None:
            return
        alerted = open_alerted(ctx, item)
        change = alerted.opened.change
        missed = [
            replace(each, public_url=public_url) for each in missed_by(sink, change, ctx.fallback)
        ]
        if not missed:
            return
        team, role = change.role.team, change.role.name
        stored = ctx.store.get(layout.outbox_key(team, role, sink.name))
        outbox = unless_damaged(stored, Outbox) if stored else None
        outbox = catch_up(
            outbox or Outbox(team=team, role=role, sink=sink.name), missed, ctx.clock()
        )
        # It is stored with the role, so that it cannot follow a recovery that a sweep has sent.
        alerted.opened.writes.append(outbox_write(outbox, version_of(stored)))
        alerted.commit(ctx)

    for partition in _role_partitions(ctx, sink):
        keys = [item.key for item in scan(ctx.store, partition) if _may_have_incidents(item)]
        ctx.each(lambda key: retrying(ctx, partial(attempt, key)), keys)


def _role_partitions(ctx: Context, sink: Sink) -> list[str]:
    if sink.team:
        return [Partition.ROLE.of(sink.team)]
    return [each for each in ctx.store.partitions() if layout.row_of(each) is Partition.ROLE]


def _may_have_incidents(item: Item) -> bool:
    role = if_readable(item, Role)
    return role is None or bool(role.incidents or role.unread_import)
