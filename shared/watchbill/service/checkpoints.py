"""Saving a role's checkpoints, and reading them."""

from watchbill.fold.limits import CHECKPOINTS_KEPT
from watchbill.fold.roles import mail
from watchbill.fold.roles.mailbox import Checkpoint
from watchbill.operations.base import Page
from watchbill.operations.catalog import SAVE_CHECKPOINT
from watchbill.operations.mail import CheckpointsRequest, SaveCheckpointReply, SaveCheckpointRequest
from watchbill.repository.bulk import page_of
from watchbill.repository.checkpoints import load_automatic, load_checkpoint, put_checkpoints
from watchbill.repository.context import Context
from watchbill.repository.receipts import receipt
from watchbill.repository.records import from_cursor
from watchbill.repository.roles import OpenRole, change_role, no_role, open_role
from watchbill.service.mail import holder_of


def save(ctx: Context, request: SaveCheckpointRequest) -> SaveCheckpointReply:
    def decide(opened: OpenRole) -> SaveCheckpointReply:
        lease = holder_of(opened, request)
        if request.automatic:
            saved = [mail.automatic_checkpoint(opened.change, lease, request.text)]
        else:
            saved = mail.save_checkpoint(opened.change, lease, request.text)
        role = opened.change.role
        opened.writes += put_checkpoints(role, saved)
        return SaveCheckpointReply(
            team=role.team,
            role=role.name,
            number=saved[0].number,
            at=saved[0].at,
            messages=tuple(each.message for each in saved if each.message),
        )

    once = receipt(ctx, SAVE_CHECKPOINT, request)
    return change_role(ctx, request.team, request.role, decide, once)


def checkpoints(ctx: Context, request: CheckpointsRequest) -> Page[Checkpoint]:
    role = open_role(ctx, request.team, request.role).change.role
    if not role.exists:
        raise no_role(ctx, role)
    if request.automatic:
        return page_of(("", each) for each in [load_automatic(ctx, role)] if each)
    last, before = role.checkpoint.number if role.checkpoint else 0, from_cursor(request.cursor)
    count = min(request.limit or CHECKPOINTS_KEPT, CHECKPOINTS_KEPT)
    places = (f"{number:012}" for number in range(last, max(last - count, 0), -1))
    found = (
        (at, load_checkpoint(ctx, role, int(at))) for at in places if not before or at < before
    )
    return page_of((place, checkpoint) for place, checkpoint in found if checkpoint)
