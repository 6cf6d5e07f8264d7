"""Inboxes, and routing by role."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache, partial

from msgspec.structs import replace

from watchbill.fold.alerts import markers
from watchbill.fold.errors import NotFound, Unreadable
from watchbill.fold.inbox import (
    Message,
    addressed_role,
    message_name,
    require_no_answer,
    role_address,
    second_of,
)
from watchbill.fold.names import EVERYONE, same
from watchbill.fold.notes import Note, Remark, with_notes
from watchbill.fold.presence import Liveness
from watchbill.fold.roles import mail
from watchbill.fold.roles.change import RoleChange
from watchbill.fold.roles.role import Role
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
from watchbill.repository.holdings import roles_of
from watchbill.repository.layout import Partition, parts, role_key, under
from watchbill.repository.mailboxes import (
    HOMES,
    OPEN_HOMES,
    archive_copy,
    as_stored,
    find_message,
    message_of,
    new_message,
    next_name,
    shown,
    shown_each,
    stranger_note,
)
from watchbill.repository.receipts import receipt
from watchbill.repository.records import decode, from_cursor, if_readable, retrying, scan
from watchbill.repository.role_mail import ROLE_MAIL, held_mailboxes
from watchbill.repository.role_queue import commit_mail, open_mailbox, remove
from watchbill.repository.roles import OpenRole, near_matches, open_role
from watchbill.service.presence import presence_of
from watchbill.store.protocol import Item, Put, Write

# A DynamoDB partition takes 1,000 write units a second. At most two waves fall in any second.
WAVE_UNITS = 450
WAVE_PAUSE_SECONDS = 0.5
UNIT_BYTES = 1024
# This allows for an item's version and attribute names.
ITEM_OVERHEAD_BYTES = 64


def inbox(ctx: Context, request: InboxRequest) -> Page[InboxMessage]:
    partitions = (Partition.ARCHIVE,) if request.archived else OPEN_HOMES
    return page_of(listed(ctx, request.team, request.member, partitions, request.cursor))


def listed(
    ctx: Context,
    team: str,
    member: str,
    partitions: Sequence[Partition],
    cursor: str | None = None,
    *,
    own_only: bool = False,
) -> Iterator[tuple[str, InboxMessage]]:
    """In each partition, the member's own mailbox and then those of the roles that it holds.

    A message's place is the number of that step, and then its sort key.
    """
    steps = [
        (partition, own) for partition in partitions for own in (True, False) if own or not own_only
    ]
    starts = [f"{n}{under(member) if own else ROLE_MAIL}" for n, (_, own) in enumerate(steps)]
    place = from_cursor(cursor, *starts) or "0"
    roles = cache(partial(roles_of, ctx, team, member))
    for number, (partition, own) in list(enumerate(steps))[int(place[0]) :]:
        start = place[1:] if number == int(place[0]) else ""
        mailboxes: Iterable[tuple[str, RoleChange | None]] = []
        if not own:
            mailboxes = held_mailboxes(ctx, partition, team, member, roles(), start)
        elif partition is Partition.INBOX:
            opened = open_mailbox(ctx, team, member)
            mailboxes = [(member, opened.change if opened else None)]
        elif partition is Partition.ARCHIVE or addressed_role(member):
            mailboxes = [(member, None)]
        for mailbox, change in mailboxes:
            after = start if start.startswith(under(mailbox)) else None
            items = scan(ctx.store, partition.of(team), under(mailbox), after)
            for sort, row in shown_each(ctx, items, change):
                yield f"{number}{sort}", row


def read(ctx: Context, request: MessageRequest) -> InboxMessage:
    item = _find(ctx, request, HOMES)
    if item is None:
        raise _missing(request)
    opened = open_mailbox(ctx, request.team, parts(item.key)[0])
    if (message := shown(ctx, item, opened.change if opened else None)).unreadable:
        # Reading it again raises the error that was met, with its kind.
        message_of(ctx, item)
    return message


def archive(ctx: Context, request: ArchiveRequest) -> ArchiveReply:
    once = receipt(ctx, ARCHIVE, request)

    def attempt() -> ArchiveReply:
        item = _find(ctx, request, OPEN_HOMES)
        if earlier := once.earlier():
            return earlier
        if item is None:
            raise _missing(request)
        message = decode(item, StoredMessage)
        opened = open_mailbox(ctx, request.team, message.member)
        if opened and not same(request.member, message.member):
            mail.require_not_anothers(opened.change, request.member, message.name)
        copy = archive_copy(ctx, request.team, message)
        reply = ArchiveReply(name=parts(copy.key)[-1], to=message.member, archived=True)
        commit_mail(ctx, opened, [copy, *remove(ctx, opened, item), *once.writes(reply)])
        return reply

    return retrying(ctx, attempt)


def send(ctx: Context, request: SendRequest) -> SendReply:
    if request.to == EVERYONE:
        return _broadcast(ctx, request)
    once = receipt(ctx, SEND, request)
    team, sender, topic = request.team, request.sender, request.topic

    def attempt() -> SendReply:
        opened, reply = _addressed(ctx, team, request.to)
        if earlier := once.earlier():
            return earlier
        if opened and not topic.startswith(markers.VACANCY_TOPIC):
            name = mail.name_next(opened.change, sender, topic)
        else:
            name = next_name(ctx, team, reply.to, reply.at, sender, topic)
        reply = replace(reply, name=name)
        commit_message(ctx, team, _message(request, reply, reply.to), once.writes(reply), opened)
        return reply

    return retrying(ctx, attempt)


def commit_message(
    ctx: Context, team: str, message: Message, writes: list[Write], opened: OpenRole | None
) -> None:
    """Put a new message in its inbox. `opened` is the role that it is to, if that can be read."""
    require_no_answer(message)
    topic = message.topic
    if addressed_role(message.member) and mail.is_work(message):
        message = replace(message, counted=True)
        if opened:
            mail.arrive(opened.change, message)
    elif topic.startswith(markers.VACANCY_TOPIC) and topic != markers.VACANCY_TOPIC:
        # A vacancy's notice that someone sends by hand spares the sweep from writing a second.
        with suppress(Unreadable):
            opened = open_role(ctx, team, topic.removeprefix(markers.VACANCY_TOPIC))
            markers.notice_by_hand(opened.change, message.member)
    commit_mail(ctx, opened, [new_message(team, message), *writes])


def _addressed(ctx: Context, team: str, to: str) -> tuple[OpenRole | None, SendReply]:
    """The role that the message is to, if any, and a reply that says who will see it."""
    name, reply = addressed_role(to), SendReply(name="", to=to, at=ctx.clock(), reached=1)
    if name is None:
        return None, with_notes(reply, _mistaken(ctx, team, to))
    try:
        opened = open_role(ctx, team, name)
    except Unreadable as error:
        unknown = Remark.HOLDER_UNKNOWN(role=name, cause=error)
        return None, with_notes(replace(reply, reached=0), unknown)
    role = opened.change.role
    reached = len(role.mail_recipients)
    reply = replace(reply, to=role_address(role.name), at=opened.change.now, reached=reached)
    if reached:
        return opened, reply
    near = None if role.exists else near_matches(ctx, role, quick=True)
    waits = Remark.WAITS_FOR_HOLDER if role.defined else Remark.WAITS_UNWATCHED
    return opened, with_notes(reply, waits(role=role.name), near)


def _mistaken(ctx: Context, team: str, agent: str) -> Note | None:
    """Mail to an agent that nobody knows was often meant for the role of that name."""
    if (stranger := stranger_note(ctx, team, agent)) is None:
        return None
    key = role_key(team, agent)
    # A page, unlike a get, leaves out a role that the caller's key may not see.
    for item in ctx.store.page(*key, limit=1).items:
        if item.key == key and (role := if_readable(item, Role)) and role.exists:
            return Remark.NOT_THE_ROLE(role=role.name)
    return stranger


def _broadcast(ctx: Context, request: SendRequest) -> SendReply:
    """The copies need many commits. Their name is stored first, so a retry makes no second copy."""
    begun, done = receipt(ctx, SEND, request, "begun"), receipt(ctx, SEND, request)

    def begin() -> SendReply:
        if earlier := begun.earlier():
            return earlier
        now = ctx.clock()
        # Its members are many, so it is ordered by its microsecond and not by their mail.
        second = f"{second_of(now)}_" if now.microsecond else None
        name = message_name(now, request.sender, request.topic, ctx.new_id()[:6], after=second)
        plan = SendReply(name=name, to=EVERYONE, at=now, reached=0)
        ctx.store.commit(begun.writes(plan))
        return plan

    def attempt() -> SendReply:
        if earlier := done.earlier():
            return earlier
        plan = begin()
        require_no_answer(_message(request, plan, EVERYONE))
        roster = (
            presence_of(item, plan.at)
            for item in scan(ctx.store, Partition.PRESENCE.of(request.team))
        )
        members = [each.agent for each in roster if each.liveness is not Liveness.STALE]
        body_id = share_body(ctx, request.team, request.body) if members else None
        copies = (as_stored(_message(request, plan, each), body_id) for each in members)
        _deliver(ctx, request, [new_message(request.team, each, None) for each in copies])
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


def _message(request: SendRequest, sent: SendReply, member: str) -> Message:
    return Message(
        member=member,
        name=sent.name,
        sender=request.sender,
        topic=request.topic,
        at=sent.at,
        body=request.body,
    )


def _find(ctx: Context, request: MessageRequest, homes: Sequence[Partition]) -> Item | None:
    """In the member's own mailbox, or in that of a role which it holds."""
    team, member = request.team, request.member
    roles = cache(partial(roles_of, ctx, team, member))

    def held(home: Partition) -> Iterator[str]:
        return (mailbox for mailbox, _ in held_mailboxes(ctx, home, team, member, roles()))

    return find_message(ctx, team, member, request.name, homes, held)


def _missing(request: MessageRequest) -> NotFound:
    return NotFound(Remark.NO_MESSAGE(name=request.name, member=request.member))
