"""Take, done, return and retry: a role's mail as a queue of work."""

from msgspec.structs import asdict, replace

from watchbill.fold.errors import AlreadyExists, Changed, LeaseLost, NoMail, NotFound
from watchbill.fold.inbox import SENDER, Message, role_address
from watchbill.fold.names import identity
from watchbill.fold.notes import Remark, with_notes
from watchbill.fold.roles import mail
from watchbill.fold.roles.mailbox import Checkpoint, SetAside
from watchbill.fold.roles.tenure import Holding
from watchbill.operations.catalog import DONE, RETRY, RETURN
from watchbill.operations.inbox import InboxMessage, MessageState
from watchbill.operations.leases import LeaseRequest
from watchbill.operations.mail import (
    DoneReply,
    DoneRequest,
    Finished,
    QueuedReply,
    RetryRequest,
    ReturnRequest,
    TakeReply,
    TakeRequest,
)
from watchbill.repository import layout, role_queue
from watchbill.repository.bodies import StoredMessage
from watchbill.repository.context import Context
from watchbill.repository.layout import Partition
from watchbill.repository.mailboxes import archive_copy, new_message, next_name, shown, state_of
from watchbill.repository.receipts import receipt, spent_key
from watchbill.repository.records import decode, encode, load
from watchbill.repository.role_queue import key_in
from watchbill.repository.roles import OpenRole, change_role
from watchbill.store.protocol import ABSENT, Put


def holder_of(opened: OpenRole, request: LeaseRequest) -> Holding:
    return mail.holder(opened.change, request.agent, request.session or "", request.token)


def take(ctx: Context, request: TakeRequest) -> TakeReply:
    def decide(opened: OpenRole) -> TakeReply | NoMail:
        change, lease = opened.change, holder_of(opened, request)
        if request.done:
            _finish(ctx, opened, lease, request.done)
        role_queue.move_aside(ctx, opened)
        message = _taken_already(ctx, opened, lease, request) or _take_next(
            ctx, opened, lease, request
        )
        if message is None:
            # It is returned and not raised, so that what was done or moved aside is stored.
            return mail.nothing_free(change)
        role, checkpoint = change.role, None
        if role.checkpoint:
            key = layout.message_checkpoint_key(role.team, role.name, message.name)
            checkpoint = load(ctx.store, key, Checkpoint)
            if not change.changed:
                # No write will show whether a done has removed the checkpoint meanwhile.
                role_queue.require_unmoved(ctx, opened)
        return TakeReply(
            **asdict(message),
            team=role.team,
            role=role.name,
            checkpoint=checkpoint,
            revision=role.revision,
            checkpoint_number=role.checkpoint.number if role.checkpoint else 0,
        )

    taken = change_role(ctx, request.team, request.role, decide)
    if isinstance(taken, NoMail):
        raise taken
    return taken


def _taken_already(
    ctx: Context, opened: OpenRole, lease: Holding, request: TakeRequest
) -> InboxMessage | None:
    entry = mail.taken_already(opened.change.role, lease, request.request_id, request.one_at_a_time)
    item = ctx.store.get(key_in(Partition.INBOX, opened, entry.name)) if entry else None
    if entry and item is None:
        role_queue.forget(ctx, opened, entry.name)
    return shown(ctx, item, opened.change) if item else None


def _take_next(
    ctx: Context, opened: OpenRole, lease: Holding, request: TakeRequest
) -> InboxMessage | None:
    change = opened.change
    key = request.request_id and f"take/{identity(request.agent)}/{request.request_id}"
    for item in role_queue.free(ctx, opened):
        if key and ctx.store.get(spent_key(request.team, request.role, key)):
            # If a copy has taken a message since the role was read, this must give that message.
            role_queue.require_unmoved(ctx, opened)
            raise Changed("this request_id has taken a message already; send a new one")
        entry = role_queue.take(ctx, opened, lease, item, request.request_id)
        message = shown(ctx, item, change)
        if message.unreadable is None:
            change.spent_keys += [key] if key else []
            return message
        mail.reject(change, entry, message.unreadable)
    return None


def done(ctx: Context, request: DoneRequest) -> DoneReply:
    def decide(opened: OpenRole) -> DoneReply:
        return _finish(ctx, opened, holder_of(opened, request), request)

    return change_role(ctx, request.team, request.role, decide, receipt(ctx, DONE, request))


def _finish(
    ctx: Context, opened: OpenRole, lease: Holding, said: DoneRequest | Finished
) -> DoneReply:
    change = opened.change
    item = ctx.store.get(key_in(Partition.INBOX, opened, said.name))
    if item is None:
        unsent = Remark.DONE_BEFORE() if said.reply else None
        return with_notes(_done_before(ctx, opened, lease, said.name), unsent)
    message, reply = decode(item, StoredMessage), None
    wants_reply = message.sender != SENDER
    if said.reply and wants_reply:
        reply = _reply(ctx, opened, message, lease.agent, said.reply)
        opened.writes.append(new_message(change.role.team, reply))
    handled = mail.done(change, lease, said.name, reply.name if reply else None)
    opened.writes += role_queue.remove(ctx, opened, item)
    opened.writes.append(archive_copy(ctx, change.role.team, replace(message, handled=handled)))
    unsent = Remark.NOTICE_UNANSWERED() if said.reply and not wants_reply else None
    return with_notes(DoneReply(name=said.name, done=True, reply=handled.reply), unsent)


def _done_before(ctx: Context, opened: OpenRole, lease: Holding, name: str) -> DoneReply:
    """Saying it again is no error, and sends no second reply."""
    archived = load(ctx.store, key_in(Partition.ARCHIVE, opened, name), Message)
    if archived is None:
        if ctx.store.get(key_in(Partition.SET_ASIDE, opened, name)):
            raise LeaseLost(f"{name} has been set aside; take the next", still_held=True)
        role_queue.require_unmoved(ctx, opened)
        raise _missing(opened.change.role.name, name)
    if archived.handled is None or archived.handled.token != lease.token:
        raise LeaseLost(f"{name} has been archived by someone else; take the next", still_held=True)
    return DoneReply(name=name, done=True, reply=archived.handled.reply)


def _reply(ctx: Context, opened: OpenRole, to: Message, agent: str, body: str) -> Message:
    team, now = opened.change.role.team, opened.change.now
    # The suffix keeps the name apart from those in the archive, where a waiter also looks.
    name = next_name(ctx, team, to.sender, now, agent, to.topic, ctx.new_id()[:6])
    return Message(
        member=to.sender,
        name=name,
        sender=agent,
        topic=to.topic,
        at=now,
        body=body,
        role=opened.change.role.name,
        reply_to=to.name,
    )


def give_back(ctx: Context, request: ReturnRequest) -> QueuedReply:
    def decide(opened: OpenRole) -> QueuedReply:
        change, lease = opened.change, holder_of(opened, request)
        failure = (request.reason or f"{lease.agent} failed") if request.failed else None
        entry = mail.give_back(change, lease, request.name, failure)
        role_queue.move_aside(ctx, opened)
        return QueuedReply(name=entry.name, failures=entry.failures, **state_of(entry, change.now))

    return change_role(ctx, request.team, request.role, decide, receipt(ctx, RETURN, request))


def retry(ctx: Context, request: RetryRequest) -> QueuedReply:
    def decide(opened: OpenRole) -> QueuedReply:
        change, home = opened.change, key_in(Partition.INBOX, opened, request.name)
        item, waiting = (
            ctx.store.get(key_in(Partition.SET_ASIDE, opened, request.name)),
            ctx.store.get(home),
        )
        if bool(item) == bool(waiting):
            role_queue.require_unmoved(ctx, opened)
        if request.if_set_aside and not (item or _is_set_aside(opened, request.name)):
            now = "someone has retried it" if waiting else "it is done or archived"
            raise Changed(f"nothing was done, because the message is no longer set aside: {now}")
        if item and waiting:
            raise AlreadyExists(f"another message named {request.name} waits; archive one of them")
        if item:
            aside = decode(item, StoredMessage)
            message = replace(aside, handled=None)
            # It arrives before it leaves, so that its incident does not seem to end in between.
            attempts = aside.handled.attempts if aside.handled else 0
            mail.arrive_begun(change, message, attempts, change.now)
            opened.writes += role_queue.remove(ctx, opened, item, for_good=False)
            opened.writes.append(Put(home, encode(message), ABSENT))
        elif waiting:
            mail.retry_now(change, request.name)
        else:
            raise _missing(request.role, request.name)
        taken = change.role.mailbox.entry(request.name)
        busy = taken and not taken.is_free(change.now)
        return QueuedReply(
            name=request.name, state=MessageState.TAKEN if busy else MessageState.WAITING
        )

    return change_role(ctx, request.team, request.role, decide, receipt(ctx, RETRY, request))


def _is_set_aside(opened: OpenRole, name: str) -> bool:
    entry = opened.change.role.mailbox.entry(name)
    return entry is not None and isinstance(entry.state, SetAside)


def _missing(role: str, name: str) -> NotFound:
    return NotFound(Remark.NO_MESSAGE(name=name, member=role_address(role)))
