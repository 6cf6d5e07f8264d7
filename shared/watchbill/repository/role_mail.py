"""Finding the mailboxes of a member's roles, without reading other roles or their mail."""

from bisect import bisect_left
from collections.abc import Iterator

from watchbill.fold.errors import Unreadable
from watchbill.fold.inbox import role_address
from watchbill.fold.names import same
from watchbill.fold.roles.change import RoleChange
from watchbill.fold.roles.role import Role
from watchbill.repository.context import Context
from watchbill.repository.layout import SEPARATOR, Partition, parts, role_key, under
from watchbill.repository.records import load

# Every role's mailbox sorts under this.
ROLE_MAIL = role_address("")


def held_mailboxes(
    ctx: Context, partition: Partition, team: str, member: str, roles: list[str], start: str = ""
) -> Iterator[tuple[str, RoleChange | None]]:
    """The mailboxes of those `roles` that the member holds and that have mail, with each role.

    They come in order from the sort key `start`. A role that cannot be read is None.
    """
    first = start.partition(SEPARATOR)[0]
    listed = (under(role_address(role)) for role in roles)
    prefixes = [each for each in listed if each >= first and each != under(member)]
    for mailbox in _with_mail(ctx, partition.of(team), prefixes):
        try:
            role = load(ctx.store, role_key(team, mailbox.removeprefix(ROLE_MAIL)), Role)
            change = RoleChange(role, ctx.clock()) if role else None
        except Unreadable:
            # Better one reader too many than a holder who misses its mail.
            yield mailbox, None
            continue
        if change and any(same(each.agent, member) for each in change.role.mail_recipients):
            yield mailbox, change


def _with_mail(ctx: Context, partition: str, prefixes: list[str]) -> Iterator[str]:
    """Each read finds the next mailbox that has mail, and so passes over all the empty ones."""
    after = ""
    while prefixes:
        shared = ROLE_MAIL if prefixes[1:] else prefixes[0]
        items, more = ctx.store.page(partition, shared, after=max(after, prefixes[0]), limit=1)
        if items:
            mailbox = parts(items[0].key)[0]
            prefixes = prefixes[bisect_left(prefixes, under(mailbox)) :]
            if prefixes[:1] == [under(mailbox)]:
                yield mailbox
                del prefixes[0]
        elif more is None:
            return
        after = "" if items else more or ""
