"""What the board shows of one role when it is opened: its duties, mail, checkpoint and events."""

from collections.abc import Callable
from itertools import chain, islice
from typing import TypeVar

from msgspec.structs import replace

from watchbill.fold.errors import NotFound, Unreadable
from watchbill.fold.inbox import role_address
from watchbill.fold.roles.change import RoleChange
from watchbill.fold.roles.role import Role
from watchbill.operations.board import DetailRequest, RoleDetail
from watchbill.operations.inbox import InboxMessage
from watchbill.repository.checkpoints import load_checkpoint
from watchbill.repository.context import Context
from watchbill.repository.history import newest_first
from watchbill.repository.layout import Partition, role_key, under
from watchbill.repository.mailboxes import shown_each
from watchbill.repository.outages import known_outages
from watchbill.repository.records import load
from watchbill.repository.roles import duties_of

MESSAGES_SHOWN = 10
MESSAGE_CHARACTERS, CHECKPOINT_CHARACTERS = 300, 4_000

Part = TypeVar("Part")


def detail(ctx: Context, request: DetailRequest) -> RoleDetail:
    key = role_key(request.team, request.role)
    try:
        role = load(ctx.store, key, Role)
        if role is None or not role.is_listed:
            raise NotFound(f"no role {request.role} in team/{request.team}")
        change = RoleChange(role, ctx.clock(), known_outages(ctx))
    except Unreadable as error:
        # Its row has this spelling too.
        return RoleDetail(role=key.sort, events=[], warnings=(str(error),), at=ctx.clock())
    warnings: list[str] = []

    def if_readable(read: Callable[[], Part]) -> Part | None:
        try:
            return read()
        except Unreadable as error:
            warnings.append(str(error))
            return None

    duties, checkpoint_ref = if_readable(lambda: duties_of(ctx, role)) or (None, None)
    last = role.checkpoint
    saved = if_readable(lambda: load_checkpoint(ctx, role, last.number)) if last else None
    history = chain(reversed(change.events), newest_first(ctx, role, warnings))
    events = list(islice(history, request.events))
    return RoleDetail(
        role=role.name,
        duties=duties,
        checkpoint_ref=checkpoint_ref,
        checkpoint=_start(saved.text, CHECKPOINT_CHARACTERS) if saved else None,
        mail=_mail(ctx, change),
        events=events,
        warnings=tuple(warnings),
        at=change.now,
    )


def _mail(ctx: Context, change: RoleChange) -> tuple[InboxMessage, ...]:
    """The oldest of each partition, so a long backlog costs no more than a short one."""
    role = change.role
    mailbox = under(role_address(role.name))
    limits = {
        Partition.SET_ASIDE: MESSAGES_SHOWN,
        Partition.INBOX: MESSAGES_SHOWN + len(role.mailbox.begun),
    }
    items = (
        item
        for partition, limit in limits.items()
        for item in ctx.store.page(partition.of(role.team), mailbox, limit=limit).items
    )
    return tuple(
        replace(each, body=each.body and _start(each.body, MESSAGE_CHARACTERS))
        for _, each in shown_each(ctx, items, change)
    )


def _start(text: str, characters: int) -> str:
    return text if len(text) <= characters else f"{text[:characters]}…"
