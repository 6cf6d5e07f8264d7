"""Messages in the store, for every operation that leaves or shows one."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime
from itertools import islice
from typing import Any

from msgspec.structs import asdict, replace

from watchbill.fold.errors import Unreadable
from watchbill.fold.inbox import Message, archived_name, message_name, role_address, second_of
from watchbill.fold.names import identity
from watchbill.fold.notes import Note, Remark
from watchbill.fold.roles.change import RoleChange
from watchbill.fold.roles.mailbox import Begun, Free, Taken
from watchbill.operations.inbox import InboxMessage, MessageState
from watchbill.repository.bodies import StoredMessage, load_body
from watchbill.repository.context import Context
from watchbill.repository.layout import (
    Partition,
    message_key,
    parts,
    presence_key,
    row_of,
    team_of,
    under,
)
from watchbill.repository.records import decode, encode, newest, scan
from watchbill.store.protocol import ABSENT, Item, Key, Put

# Where a message can be, in the order in which it moves. It is open in the first two.
HOMES = (Partition.INBOX, Partition.SET_ASIDE, Partition.ARCHIVE)
OPEN_HOMES = HOMES[:2]
BRIEFING_MESSAGES = 10
BRIEFING_CHARACTERS = 4_000
_STATES: dict[Partition | None, MessageState] = {
    Partition.SET_ASIDE: MessageState.SET_ASIDE,
    Partition.ARCHIVE: MessageState.ARCHIVED,
}


def new_message(team: str, message: Message, expect: str | None = ABSENT) -> Put:
    key = message_key(Partition.INBOX, team, message.member, message.name)
    return Put(key, encode(message), expect)


def archive_copy(ctx: Context, team: str, message: Message) -> Put:
    """It keeps its name, unless the archive has that name already."""
    name = archived_name(message)
    while ctx.store.get(key := message_key(Partition.ARCHIVE, team, message.member, name)):
        name = message_name(message.at, message.sender, message.topic, ctx.new_id()[:6])
    return Put(key, encode(replace(message, name=name)), ABSENT)


def as_stored(message: Message, body_id: str | None) -> Message:
    """`body_id` is what `share_body` gave for its text."""
    return (
        StoredMessage(**asdict(replace(message, body="")), body_id=body_id) if body_id else message
    )


def message_of(ctx: Context, item: Item, texts: dict[str, str] | None = None) -> Message:
    """The message with its whole text. A reader of many copies passes `texts` to remember them."""
    fields, texts = asdict(decode(item, StoredMessage)), {} if texts is None else texts
    if body_id := fields.pop("body_id"):
        if body_id not in texts:
            texts[body_id] = load_body(ctx, team_of(item.key), body_id)
        fields["body"] = texts[body_id]
    return Message(**fields)


def load_message(ctx: Context, key: Key) -> Message | None:
    item = ctx.store.get(key)
    return message_of(ctx, item) if item else None


def find_message(
    ctx: Context,
    team: str,
    member: str,
    name: str,
    homes: Sequence[Partition] = HOMES,
    other_mailboxes: Callable[[Partition], Iterable[str]] = lambda home: (),
) -> Item | None:
    """A retry moves a message back to a home that has been searched, so each is searched twice."""
    for home in (*homes, *homes):
        if item := ctx.store.get(message_key(home, team, member, name)):
            return item
        for mailbox in other_mailboxes(home):
            if item := ctx.store.get(message_key(home, team, mailbox, name)):
                return item
    return None


def waiting_for(ctx: Context, team: str, role: str) -> int:
    """How many messages wait for whoever holds the role."""
    return waiting_in(ctx, team, role_address(role))


def waiting_in(ctx: Context, team: str, member: str) -> int:
    return sum(1 for _ in scan(ctx.store, Partition.INBOX.of(team), under(member)))


def stranger_note(ctx: Context, team: str, agent: str) -> Note | None:
    known = ctx.store.get(presence_key(team, agent))
    return None if known else Remark.STRANGER(agent=agent)


def shown_each(
    ctx: Context, items: Iterable[Item], change: RoleChange | None = None
) -> Iterator[tuple[str, InboxMessage]]:
    """Each message with its sort key. Shared texts are read side by side, as they are needed."""
    rest = iter(items)
    while some := list(islice(rest, ctx.store.concurrency)):
        # Threads are worth starting only if there is something to read.
        workers = None if any(b"body_id" in item.body for item in some) else 1
        yield from ctx.each(lambda item: (item.key.sort, shown(ctx, item, change)), some, workers)


def shown(ctx: Context, item: Item, change: RoleChange | None = None) -> InboxMessage:
    """`change` has the role whose mailbox this is, and so says who has taken the message."""
    partition = row_of(item.key.partition)
    state = _STATES.get(partition, MessageState.WAITING)
    try:
        message = message_of(ctx, item)
    except Unreadable as error:
        member, name = parts(item.key)
        return InboxMessage(name=name, to=member, unreadable=str(error), state=state)
    row = InboxMessage(
        name=message.name,
        to=message.member,
        sender=message.sender,
        topic=message.topic,
        at=message.at,
        body=message.body,
        state=state,
        reply_to=message.reply_to,
        answers=message.answers,
    )
    if handled := message.handled:
        state = MessageState.DONE if handled.agent else state
        facts = {"taken_by": handled.agent, "last_failure": handled.failure}
        return replace(row, state=state, attempt=handled.attempts, **facts)
    if change and partition is Partition.INBOX and (entry := change.role.mailbox.entry(row.name)):
        return replace(
            row,
            attempt=entry.attempts,
            **state_of(entry, change.now),
            last_failure=entry.last_failure,
        )
    return row


def state_of(entry: Begun, now: datetime) -> dict[str, Any]:
    match entry.state:
        case Taken(agent=agent):
            return {"state": MessageState.TAKEN, "taken_by": agent}
        case Free(not_before=at) if at > now and entry.failures:
            return {"state": MessageState.RETRYING, "retry_at": at}
        case Free():
            return {"state": MessageState.WAITING}
    return {"state": MessageState.SET_ASIDE}


def next_name(
    ctx: Context, team: str, member: str, at: datetime, sender: str, topic: str, suffix: str = ""
) -> str:
    """A name that sorts after all that were sent to the member in this second."""
    second = under(member) + second_of(at)
    last = newest(ctx.store.unfiltered(), Partition.INBOX.of(team), second)
    return message_name(at, sender, topic, suffix, after=parts(last[0].key)[-1] if last else None)


def latest_messages(ctx: Context, change: RoleChange, agent: str) -> tuple[InboxMessage, ...]:
    """The newest few in each mailbox, oldest first, with long bodies cut short."""
    team, own = change.role.team, identity(role_address(change.role.name))
    found = [
        shown(ctx, item, change if member == own else None)
        for member in dict.fromkeys((identity(agent), own))
        for item in newest(ctx.store, Partition.INBOX.of(team), under(member), BRIEFING_MESSAGES)
    ]
    return tuple(
        replace(each, body=each.body[:BRIEFING_CHARACTERS] + "…")
        if each.body and len(each.body) > BRIEFING_CHARACTERS
        else each
        for each in sorted(found, key=lambda each: each.name)
    )
