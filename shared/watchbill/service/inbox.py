"""Inboxes, and routing by role."""

import math
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, count

from msgspec.structs import replace

from watchbill.fold.alerts import markers
from watchbill.fold.errors import NotFound, Unreadable
from watchbill.fold.inbox import Message, addressed_role, archived_name, message_name, role_address
from watchbill.fold.names import EVERYONE
from watchbill.fold.notes import Remark, with_notes
from watchbill.fold.presence import Liveness
from watchbill.operations.base import Page
from watchbill.operations.catalog import ARCHIVE, SEND
from watchbill.operations.inbox import (
    ArchiveReply,
    ArchiveRequest,
    InboxMessage,
    InboxRequest,
    MessageRequest,
    SendReply,
    SendRequest,
)
from watchbill.repository.bodies import StoredMessage, share_body
from watchbill.repository.bulk import page_of, write_each
from watchbill.repository.context import Context
from watchbill.repository.layout import SEPARATOR, Partition, message_key, under
from watchbill.repository.mailboxes import (
    as_stored,
    message_of,
    new_message,
    shown,
    shown_each,
    stranger_note,
)
from watchbill.repository.receipts import receipt
from watchbill.repository.records import decode, encode, from_cursor, retrying, scan
from watchbill.repository.role_mail import ROLE_MAIL, held_mailboxes
from watchbill.repository.roles import near_matches, open_role
from watchbill.service.presence import presence_of
from watchbill.store.protocol import ABSENT, Delete, Item, Put, Write

# Marks a cursor that has left the member's own mailbox, which may start with `@` too.
AMONG_ROLES = SEPARATOR
# A DynamoDB partition takes 1,000 write units a second. At most two waves fall in any second.
WAVE_UNITS = 450
WAVE_PAUSE_SECONDS = 0.5
UNIT_BYTES = 1024
# This allows for an item's version and attribute names.
ITEM_OVERHEAD_BYTES = 64


def inbox(ctx: Context, request: InboxRequest) -> Page[InboxMessage]:
    """The member's own mailbox, and then those of the roles that it holds."""
    partition = Partition.ARCHIVE if request.archived else Partition.INBOX
    own = under(request.member)
    after = from_cursor(request.cursor, own, AMONG_ROLES + ROLE_MAIL)
    if after is None or after.startswith(own):
        items, after = ctx.store.page(partition.of(request.team), own, after=after)
        if items or after:
            return page_of(shown_each(ctx, items), after or AMONG_ROLES + ROLE_MAIL)
    start = after[1:] if after else ""
    mail = (
        item
        for mailbox in held_mailboxes(ctx, partition, request.team, request.member, start)
        for item in scan(
            ctx.store,
            partition.of(request.team),
            under(mailbox),
            start if start.startswith(under(mailbox)) else None,
        )
    )
    return page_of((AMONG_ROLES + place, row) for place, row in shown_each(ctx, mail))


def read(ctx: Context, request: MessageRequest) -> InboxMessage:
    item = _find(ctx, Partition.INBOX, request) or _find(ctx, Partition.ARCHIVE, request)
    if item is None:
        raise _missing(request)
    if (message := shown(ctx, item)).unreadable:
        # Reading it again raises the error that was met, with its kind.
        message_of(ctx, item)
    return message


def archive(ctx: Context, request: ArchiveRequest) -> ArchiveReply:
    once = receipt(ctx, ARCHIVE, request)

    def attempt() -> ArchiveReply:
        item = _find(ctx, Partition.INBOX, request)
        if earlier := once.earlier():
            return earlier
        if item is None:
            raise _missing(request)
        message = decode(item, StoredMessage)
        name = archived_name(message)
        while ctx.store.get(
            key := message_key(Partition.ARCHIVE, request.team, message.member, name)
        ):
            name = message_name(message.at, message.sender, message.topic, ctx.new_id()[:6])
        reply = ArchiveReply(name=name, to=message.member, archived=True)
        copy = Put(key, encode(replace(message, name=name)), ABSENT)
        ctx.store.commit([copy, Delete(item.key, item.version), *once.writes(reply)])
        return reply

    return retrying(ctx, attempt)


def send(ctx: Context, request: SendRequest) -> SendReply:
    if request.to == EVERYONE:
        return _broadcast(ctx, request)
    once, tries = receipt(ctx, SEND, request), count()

    def attempt() -> SendReply:
        if earlier := once.earlier():
            return earlier
        now, suffix = ctx.clock(), ctx.new_id()[:6] if next(tries) else ""
        name = message_name(now, request.sender, request.topic, suffix)
        reply = _routed(ctx, request.team, SendReply(name=name, to=request.to, at=now, reached=1))
        writes = [_copy(request, reply, reply.to), *once.writes(reply)]
        commit_message(ctx, request.team, reply.to, request.topic, writes)
        return reply

    return retrying(ctx, attempt)


def commit_message(ctx: Context, team: str, member: str, topic: str, writes: list[Write]) -> None:
    """If the message reports a vacancy, the role records it, so that the sweep sends no second."""
    if topic.startswith(markers.VACANCY_TOPIC) and topic != markers.VACANCY_TOPIC:
        with suppress(Unreadable):
            opened = open_role(ctx, team, topic.removeprefix(markers.VACANCY_TOPIC))
            markers.notice_by_hand(opened.change, member)
            if opened.change.changed:
                opened.writes = writes
                return opened.commit(ctx)
    return ctx.store.commit(writes)


def _routed(ctx: Context, team: str, reply: SendReply) -> SendReply:
    """Tell the sender who will see the message."""
    name = addressed_role(reply.to)
    if name is None:
        return with_notes(reply, stranger_note(ctx, team, reply.to))
    try:
        role = open_role(ctx, team, name).change.role
    except Unreadable as error:
        return with_notes(replace(reply, reached=0), Remark.HOLDER_UNKNOWN(role=name, cause=error))
    reply = replace(reply, to=role_address(role.name), reached=len(role.mail_recipients))
    if role.mail_recipients:
        return reply
    near = None if role.exists else near_matches(ctx, role)
    return with_notes(reply, Remark.WAITS_FOR_HOLDER(role=role.name), near)


def _broadcast(ctx: Context, request: SendRequest) -> SendReply:
    """The copies need many commits. Their name is stored first, so a retry makes no second copy."""
    begun, done = receipt(ctx, SEND, request, "begun"), receipt(ctx, SEND, request)

    def begin() -> SendReply:
        if earlier := begun.earlier():
            return earlier
        now = ctx.clock()
        name = message_name(now, request.sender, request.topic, ctx.new_id()[:6])
        plan = SendReply(name=name, to=EVERYONE, at=now, reached=0)
        ctx.store.commit(begun.writes(plan))
        return plan

    def attempt() -> SendReply:
        if earlier := done.earlier():
            return earlier
        plan = begin()
        roster = (
            presence_of(item, plan.at)
            for item in scan(ctx.store, Partition.PRESENCE.of(request.team))
        )
        members = [each.agent for each in roster if each.liveness is not Liveness.STALE]
        body_id = share_body(ctx, request.team, request.body) if members else None
        _deliver(ctx, request, [_copy(request, plan, each, None, body_id) for each in members])
        nobody = None if members else Remark.REACHED_NOBODY()
        reply = with_notes(replace(plan, reached=len(members)), nobody)
        ctx.store.commit(done.writes(reply))
        return reply

    return retrying(ctx, attempt)


def _deliver(ctx: Context, request: SendRequest, copies: list[Put]) -> None:
    """Each wave leaves a receipt, so a request that ran out of time goes on where it stopped."""
    # A store on this machine writes them all in one transaction.
    waves = [copies] if ctx.store.local else list(_waves(copies))
    for wave in waves:
        step = "\n".join(copy.key.sort for copy in wave)
        sent = receipt(ctx, SEND, request, step) if wave is not waves[-1] else None
        if sent and sent.earlier():
            continue
        # A DynamoDB transaction would cost twice the units.
        write_each(ctx, lambda copy: ctx.store.commit([copy]), wave)
        if sent:
            part = SendReply(name="", to=EVERYONE, at=ctx.clock(), reached=len(wave))
            ctx.store.commit(sent.writes(part))
            ctx.sleep(WAVE_PAUSE_SECONDS)


def _waves(copies: list[Put]) -> Iterator[list[Put]]:
    wave: list[Put] = []
    room = WAVE_UNITS
    for copy in copies:
        size = len(copy.body) + len("".join(copy.key).encode()) + ITEM_OVERHEAD_BYTES
        if (units := math.ceil(size / UNIT_BYTES)) > room:
            yield wave
            wave, room = [], WAVE_UNITS
        wave.append(copy)
        room -= units
    yield wave


def _copy(
    request: SendRequest,
    sent: SendReply,
    member: str,
    expect: str | None = ABSENT,
    body_id: str | None = None,
) -> Put:
    message = Message(
        member=member,
        name=sent.name,
        sender=request.sender,
        topic=request.topic,
        at=sent.at,
        body=request.body,
    )
    return new_message(request.team, as_stored(message, body_id), expect)


def _find(ctx: Context, partition: Partition, request: MessageRequest) -> Item | None:
    team, member = request.team, request.member
    for mailbox in chain([member], held_mailboxes(ctx, partition, team, member)):
        if item := ctx.store.get(message_key(partition, team, mailbox, request.name)):
            return item
    return None


def _missing(request: MessageRequest) -> NotFound:
    return NotFound(Remark.NO_MESSAGE(name=request.name, member=request.member))
