"""Keeping the team's tasks, and counting them."""

from collections import Counter
from collections.abc import Callable, Iterator

from msgspec.structs import replace

from watchbill.fold import access
from watchbill.fold.errors import Unreadable
from watchbill.fold.inbox import Message
from watchbill.fold.roles.change import RoleChange
from watchbill.fold.roles.role import Role
from watchbill.fold.tasks import Task
from watchbill.fold.workload import AgentWorkload, workloads
from watchbill.operations.base import Page, TeamAtRequest
from watchbill.operations.tasks import SyncReply, SyncRequest
from watchbill.repository.bulk import page_of, write_each
from watchbill.repository.context import Context
from watchbill.repository.layout import Partition, task_key
from watchbill.repository.records import Stored, decode, encode, from_cursor, scan, unless_damaged
from watchbill.service.presence import presence_of
from watchbill.store.protocol import Delete, Item, Put, Write


def agents(ctx: Context, request: TeamAtRequest) -> Page[AgentWorkload]:
    """A damaged record could be anyone's, so every row says that its counts may be short."""
    at, after = ctx.instant(request.at), from_cursor(request.cursor)
    unreadable: list[str] = []

    def records(partition: Partition, read: Callable[[Item], Stored]) -> Iterator[Stored]:
        for item in scan(ctx.store, partition.of(request.team)):
            try:
                yield read(item)
            except Unreadable as error:
                unreadable.append(str(error))

    roster = scan(ctx.store, Partition.PRESENCE.of(request.team), after=after)
    rows = workloads(
        (presence_of(item, at) for item in roster),
        records(Partition.ROLE, lambda item: RoleChange(decode(item, Role), at)),
        records(Partition.TASK, lambda item: decode(item, Task)),
        records(Partition.INBOX, lambda item: decode(item, Message)),
        after or "",
    )
    if not unreadable:
        return page_of(rows)
    more = f", and {len(unreadable) - 1} more" if len(unreadable) > 1 else ""
    warning = f"roles and counts may be short: {unreadable[0]}{more}"
    page = page_of((key, replace(row, warnings=(*row.warnings, warning))) for key, row in rows)
    if not page.rows:
        raise Unreadable(unreadable[0])
    return page


def sync(ctx: Context, request: SyncRequest) -> SyncReply:
    wanted: dict[str, Task | None] = dict.fromkeys(request.remove)
    wanted |= {task.name: task for task in request.tasks}
    # All are checked before any is written, so a refused key changes nothing.
    plans = ctx.each(lambda name: task_change(ctx, request.team, name, wanted[name]), [*wanted])
    writes = [write for _, write in plans if write]
    write_each(ctx, lambda write: ctx.store.commit([write]), writes)
    return SyncReply(**Counter(outcome for outcome, _ in plans))


def task_change(ctx: Context, team: str, name: str, task: Task | None) -> tuple[str, Write | None]:
    """The outcome and write of storing or removing a task. The last write wins: it is a copy."""
    key = task_key(team, name)
    item = ctx.store.get(key)
    stored = unless_damaged(item, Task) if item else None
    # A task that comes without its text, and is otherwise the same, leaves the stored text alone.
    if (task is None and item is None) or (
        task and stored and task in (stored, replace(stored, text=None))
    ):
        return "unchanged", None
    for each in filter(None, (task, stored)):
        access.require_involved(ctx.key, each.name, each.people)
    if task is None:
        return "removed", Delete(key, None)
    return "updated" if item else "added", Put(key, encode(task), None)
