"""A role's checkpoints in the store. Its record says which is the latest."""

from collections.abc import Sequence
from contextlib import suppress

from watchbill.fold.errors import Unreadable
from watchbill.fold.limits import CHECKPOINTS_KEPT
from watchbill.fold.roles.mailbox import Checkpoint
from watchbill.fold.roles.role import Role
from watchbill.repository.bulk import write_each
from watchbill.repository.context import Context
from watchbill.repository.layout import (
    Partition,
    automatic_checkpoint_key,
    checkpoint_key,
    message_checkpoint_key,
    under,
)
from watchbill.repository.records import encode, load, scan
from watchbill.store.protocol import Conflict, Delete, Item, Put, Write


def put_checkpoint(team: str, role: str, saved: Checkpoint) -> Put:
    if saved.automatic:
        return Put(automatic_checkpoint_key(team, role), encode(saved), None)
    if saved.message:
        return Put(message_checkpoint_key(team, role, saved.message), encode(saved), None)
    return Put(checkpoint_key(team, role, saved.number), encode(saved), None)


def put_checkpoints(role: Role, saved: Sequence[Checkpoint]) -> list[Write]:
    """Store new ones, and drop the one that they push out of those that are kept."""
    dropped = {each.number - CHECKPOINTS_KEPT for each in saved if each.number > CHECKPOINTS_KEPT}
    return [
        *(put_checkpoint(role.team, role.name, each) for each in saved),
        *(Delete(checkpoint_key(role.team, role.name, number), None) for number in dropped),
    ]


def load_checkpoint(ctx: Context, role: Role, number: int) -> Checkpoint | None:
    """A missing latest one is an error, since its successor must not take it that there is none."""
    found = load(ctx.store, checkpoint_key(role.team, role.name, number), Checkpoint)
    if found is None and role.checkpoint and number == role.checkpoint.number:
        raise Unreadable(f"checkpoint {number} of role {role.name} is missing; save a new one")
    return found


def load_automatic(ctx: Context, role: Role) -> Checkpoint | None:
    return load(ctx.store, automatic_checkpoint_key(role.team, role.name), Checkpoint)


def stored_checkpoints(ctx: Context, team: str, role: str) -> list[Item]:
    return list(scan(ctx.store, Partition.CHECKPOINT.of(team), under(role)))


def delete_checkpoints(ctx: Context, items: list[Item]) -> None:
    """They do not fit in the commit that deletes their role. One that was saved since is spared."""

    def delete(item: Item) -> None:
        with suppress(Conflict):
            ctx.store.commit([Delete(item.key, item.version)])

    write_each(ctx, delete, items)
