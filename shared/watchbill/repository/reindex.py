"""Putting the roles that an earlier release stored into today's indexes, once for each team.

That release kept no holdings, and worked out due times by its own rules, some of which look later
than today's. No role is rewritten, so what still runs that release can go on reading it.
"""

from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from functools import partial
from weakref import WeakSet

from watchbill.fold.alerts.next_check import next_check
from watchbill.fold.roles.change import RoleChange
from watchbill.fold.roles.role import Role
from watchbill.fold.times import after, epoch_ms
from watchbill.repository import layout
from watchbill.repository.bulk import write_each
from watchbill.repository.context import Context
from watchbill.repository.holdings import add_holdings, load_index_state, put_index_state
from watchbill.repository.layout import Partition
from watchbill.repository.records import decode, due_pages, encode, if_readable, retrying
from watchbill.repository.roles import missing_copy
from watchbill.store.protocol import Due, Item, Key, Put, Reschedule, Store

# A sweep has alerts to deliver after this, so it leaves the rest to the next one.
SECONDS_PER_SWEEP = 5

# A process asks each store only until it is done, so that an idle sweep makes no extra call.
_done: WeakSet[Store] = WeakSet()


def reindex(ctx: Context, team: str | None, on_due: Callable[[list[Key]], object]) -> bool:
    """Index one team, or all that have a due time. Returns whether that is finished.

    The index may lag, so `on_due` is given the roles that turn out to be due already.
    """
    if not team and (ctx.store in _done or ctx.store.get(layout.REINDEXED)):
        _done.add(ctx.store)
        return True
    teams = [team] if team else _teams(ctx)
    states = ctx.each(partial(load_index_state, ctx), teams)
    until = after(ctx.clock(), SECONDS_PER_SWEEP)
    for name, state in zip(teams, states, strict=True):
        last, complete = state.after, state.complete
        while not complete:
            if ctx.clock() > until or ctx.out_of_time():
                return False
            started = last is not None
            items, last = ctx.store.page(Partition.ROLE.of(name), after=last)
            due = write_each(ctx, partial(_index_role, ctx), items)
            on_due([item.key for item, is_due in zip(items, due, strict=True) if is_due])
            complete = last is None
            # A mistyped team gets no record.
            if items or (complete and started):
                ctx.store.commit([put_index_state(name, last)])
    if not team:
        ctx.store.commit([Put(layout.REINDEXED, encode({}), None)])
        _done.add(ctx.store)
    return True


def _teams(ctx: Context) -> list[str]:
    """A sweeper may not scan the table, but each defined role has a due time."""
    pages = due_pages(ctx, layout.ROLE_QUEUE)
    return sorted({layout.team_of(entry.key) for entries in pages for entry in entries})


def _index_role(ctx: Context, item: Item) -> bool:
    """Returns whether that has made the role due."""
    add_holdings(ctx, item)
    already_read = [item]
    return retrying(
        ctx, lambda: _place(ctx, already_read.pop() if already_read else ctx.store.get(item.key))
    )


def _place(ctx: Context, item: Item | None) -> bool:
    if item is None:
        return False
    now = ctx.clock()
    check_at: datetime | None = now
    # Whatever fails here fails again when the role is judged, which reports it.
    with suppress(Exception):
        check_at = next_check(RoleChange(decode(item, Role), now))
    due = item.due
    if check_at and not (due and due.at <= epoch_ms(max(check_at, now))):
        due = Due(layout.ROLE_QUEUE, epoch_ms(check_at))
    # Without the role's version, the copy could bring back an incident that has ended.
    copy = missing_copy(ctx, role) if (role := if_readable(item, Role)) else []
    if due and (copy or due != item.due):
        ctx.store.commit([Reschedule(item.key, item.version, due), *copy])
    return due is not None and due != item.due and due.at <= epoch_ms(now)
