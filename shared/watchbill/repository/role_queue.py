"""A role's mail as a queue. Each change of it commits with the role's record, which counts it."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from itertools import chain

from msgspec.structs import replace

from watchbill.fold.errors import Unreadable
from watchbill.fold.inbox import addressed_role, role_address
from watchbill.fold.roles import mail
from watchbill.fold.roles.mailbox import Begun, Oldest, SetAside
from watchbill.fold.roles.tenure import Holding
from watchbill.repository import layout
from watchbill.repository.bodies import StoredMessage
from watchbill.repository.context import Context
from watchbill.repository.layout import Partition
from watchbill.repository.records import encode, if_readable, version_of
from watchbill.repository.roles import OpenRole, open_role
from watchbill.store.protocol import PAGE_ITEMS, Conflict, Delete, Item, Key, Put, Write

# Each may be 256 KB, and one commit has a limit.
MOVED_AT_ONCE = 4


def open_mailbox(ctx: Context, team: str, member: str) -> OpenRole | None:
    """The role at this address. Mail still reaches an unreadable one, and a repair counts it."""
    with suppress(Unreadable):
        if name := addressed_role(member):
            return open_role(ctx, team, name)
    return None


def commit_mail(ctx: Context, opened: OpenRole | None, writes: list[Write]) -> None:
    if opened and opened.change.changed:
        opened.writes += writes
        opened.commit(ctx)
    else:
        ctx.store.commit(writes)


def key_in(partition: Partition, opened: OpenRole, name: str) -> Key:
    role = opened.change.role
    return layout.message_key(partition, role.team, role_address(role.name), name)


def queued(
    ctx: Context, opened: OpenRole, after: str | None = None, partition: Partition = Partition.INBOX
) -> Iterator[Item]:
    """The role's messages in order. The first read is small, as the caller mostly wants one."""
    start = key_in(partition, opened, "")
    # Those that are begun, or that this change removes, may stand before the one that is wanted.
    limit = len(opened.change.settled.mailbox.begun) + 1
    place = after and start.sort + after
    while True:
        items, place = ctx.store.page(*start, after=place, limit=limit)
        yield from items
        if place is None:
            return
        limit = min(4 * limit, PAGE_ITEMS)


def checked(ctx: Context, opened: OpenRole) -> Iterator[Item]:
    """The inbox as `queued` gives it. A message that the record names and it lacks is forgotten.

    A restore, or an import of a folder from which files were removed, can leave such a name.
    """
    box = opened.change.role.mailbox
    expected = {each.name for each in (*box.begun, box.first_unbegun) if each}
    for item in chain(queued(ctx, opened), [None]):
        for name in [each for each in expected if item is None or each <= name_of(item)]:
            expected.remove(name)
            if item is None or name != name_of(item):
                forget(ctx, opened, name)
        if item:
            yield item


def free(ctx: Context, opened: OpenRole) -> Iterator[Item]:
    """The messages that may be taken, oldest first."""
    leaving = {write.key for write in opened.writes}
    for item in checked(ctx, opened):
        name = name_of(item)
        if item.key not in leaving and mail.may_take(opened.change, name):
            yield item
        elif mail.is_past_all_free(opened.change, name):
            return


def name_of(item: Item) -> str:
    return layout.parts(item.key)[-1]


def counts(item: Item) -> bool:
    """A damaged message may be work, so it counts."""
    message = if_readable(item, StoredMessage)
    return message is None or message.counted


def take(
    ctx: Context, opened: OpenRole, lease: Holding, item: Item, request_id: str | None
) -> Begun:
    name, sent_at = name_of(item), _sent_at(opened, item)
    return mail.take(opened.change, lease, name, sent_at, _counted(ctx, opened, name), request_id)


def remove(
    ctx: Context, opened: OpenRole | None, item: Item, *, for_good: bool = True
) -> list[Write]:
    """Take a message out of an inbox, or out of a role's set-aside mail."""
    writes: list[Write] = [Delete(item.key, version_of(item))]
    if opened is None:
        return writes
    change, name, counted = opened.change, name_of(item), counts(item)
    if layout.row_of(item.key.partition) is Partition.SET_ASIDE:
        mail.count_aside(change, -counted, change.now)
    elif counted or change.role.mailbox.entry(name) or _is_first(opened, name):
        mail.depart(change, name, counted, _counted(ctx, opened, name))
    if for_good and change.role.checkpoint:
        role = change.role
        writes.append(Delete(layout.message_checkpoint_key(role.team, role.name, name), None))
    return writes


def move_aside(ctx: Context, opened: OpenRole) -> None:
    """Move what the rules have set aside out of the inbox, so that no take has to pass it."""
    change, begun = opened.change, opened.change.role.mailbox.begun
    failed = [(each, each.state) for each in begun if isinstance(each.state, SetAside)]
    for entry, state in failed[:MOVED_AT_ONCE]:
        item = ctx.store.get(key_in(Partition.INBOX, opened, entry.name))
        if item is None:
            forget(ctx, opened, entry.name)
            continue
        handled = mail.move_aside(change, entry, state)
        message = if_readable(item, StoredMessage)
        body = encode(replace(message, handled=handled)) if message else item.body
        opened.writes += remove(ctx, opened, item, for_good=False)
        opened.writes.append(Put(key_in(Partition.SET_ASIDE, opened, entry.name), body, None))


def require_unmoved(ctx: Context, opened: OpenRole) -> None:
    """A message that moves between two reads seems to be in neither place, or in both."""
    role = opened.change.role
    key = layout.role_key(role.team, role.name)
    if version_of(ctx.store.get(key)) != version_of(opened.item):
        raise Conflict(key)


def forget(ctx: Context, opened: OpenRole, name: str) -> None:
    mail.depart(opened.change, name, False, _counted(ctx, opened, name))


def recount(ctx: Context, opened: OpenRole) -> None:
    change = opened.change
    before, changed = change.role, change.changed
    aside = sum(map(counts, queued(ctx, opened, partition=Partition.SET_ASIDE)))
    mail.recount(change, list(_counted(ctx, opened)), aside)
    change.changed = changed or change.role != before


def _is_first(opened: OpenRole, name: str) -> bool:
    first = opened.change.role.mailbox.first_unbegun
    return first is not None and first.name == name


def _sent_at(opened: OpenRole, item: Item) -> datetime | None:
    """None unless the message counts."""
    if message := if_readable(item, StoredMessage):
        return message.at if message.counted else None
    return opened.change.now


def _counted(ctx: Context, opened: OpenRole, after: str | None = None) -> Iterator[Oldest]:
    leaving = {write.key for write in opened.writes if isinstance(write, Delete)}
    for item in queued(ctx, opened, after):
        if item.key not in leaving and (at := _sent_at(opened, item)):
            yield Oldest(name=name_of(item), at=at)
