"""Whether what a caller waits for has happened. It answers at once; keeping it is `serve`'s job."""

from contextlib import suppress
from itertools import islice

from msgspec.structs import replace

from watchbill.fold.errors import NotFound, Unreadable
from watchbill.fold.inbox import Message, role_address
from watchbill.fold.names import same
from watchbill.fold.notes import Remark
from watchbill.fold.roles import asking, claims, queue
from watchbill.fold.roles.question import describe_question
from watchbill.fold.roles.role import Role
from watchbill.fold.roles.status import describe
from watchbill.operations.inbox import ArchiveRequest, MessageState
from watchbill.operations.waiting import CollectRequest, WaitReply, WaitRequest
from watchbill.repository.bulk import page_of
from watchbill.repository.context import Context
from watchbill.repository.layout import Partition, row_of
from watchbill.repository.mailboxes import find_message, shown
from watchbill.repository.records import decode
from watchbill.repository.role_queue import open_mailbox
from watchbill.repository.roles import no_role, open_role
from watchbill.service.inbox import archive, listed

ASK_SECONDS = 2.0
# An idle session asks for this beside its role's mail, and each request to a stack is billed.
OWN_MAIL_SECONDS = 10.0
MESSAGES = 10


def wait(ctx: Context, request: WaitRequest) -> WaitReply:
    if request.member is not None:
        own_only = request.until == "own_mail"
        waiting = listed(ctx, request.team, request.member, [Partition.INBOX], own_only=own_only)
        messages = tuple(page_of(islice(waiting, MESSAGES)).rows)
        retry = None if messages else OWN_MAIL_SECONDS if own_only else ASK_SECONDS
        return WaitReply(met=bool(messages), messages=messages, retry_after_seconds=retry)
    if request.name is not None:
        return _reply_to(ctx, request.team, role_address(request.role or ""), request.name)
    change = open_role(ctx, request.team, request.role or "").change
    role = change.role
    if role.unread_import:
        raise Unreadable(role.unread_import.cause)
    if request.question is not None:
        question = describe_question(role.team, role.name, asking.named(role, request.question))
        retry = None if question.closed_at else ASK_SECONDS
        return WaitReply(met=retry is None, question=question, retry_after_seconds=retry)
    changes_at = queue.next_change(role)
    if request.token is not None:
        # Where asking costs money, the holder's renewals tell it soon enough.
        lost = is_met(role, request.until, request.token)
        ending = claims.ending_of(role, request.token) if lost else None
        return WaitReply(met=lost, ending=ending, changes_at=changes_at)
    if not role.exists:
        raise no_role(ctx, role)
    met = is_met(role, request.until)
    retry = None if met else ASK_SECONDS
    return WaitReply(
        met=met, status=describe(change), retry_after_seconds=retry, changes_at=changes_at
    )


def collect(ctx: Context, request: CollectRequest) -> WaitReply:
    """On `serve`, this shares its flush with the `done` that it waited for."""
    found = _reply_to(ctx, request.team, role_address(request.role), request.name)
    reply = found.reply
    if reply and reply.state is MessageState.WAITING and same(reply.to, request.agent):
        # Another copy of this request may have archived it since.
        with suppress(NotFound):
            archive(ctx, ArchiveRequest(team=request.team, member=reply.to, name=reply.name))
    return found


def _reply_to(ctx: Context, team: str, address: str, name: str) -> WaitReply:
    item = find_message(ctx, team, address, name)
    if item is None:
        raise NotFound(Remark.NO_MESSAGE(name=name, member=address))
    waiting = row_of(item.key.partition) is Partition.INBOX
    opened = open_mailbox(ctx, team, address) if waiting else None
    asked = replace(shown(ctx, item, opened.change if opened else None), body=None)
    if waiting and asked.state is not MessageState.SET_ASIDE:
        return WaitReply(met=False, asked=asked, retry_after_seconds=ASK_SECONDS)
    message = decode(item, Message)
    if not (message.handled and message.handled.reply):
        return WaitReply(met=True, asked=asked)
    reply = find_message(ctx, team, message.sender, message.handled.reply)
    if reply is None:
        raise NotFound(f"the reply to {name} has been deleted from the mail of {message.sender}")
    return WaitReply(met=True, asked=asked, reply=shown(ctx, reply))


def is_met(role: Role, until: str, token: int | None = None) -> bool:
    if until == "lost":
        return all(lease.token != token for lease in role.granted)
    return bool(role.holders) if until == "held" else queue.is_free(role)
