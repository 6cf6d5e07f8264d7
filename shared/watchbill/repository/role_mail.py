"""Finding the mailboxes of a member's roles, without reading other roles or their mail."""

from bisect import bisect_left
from collections.abc import Iterator

from watchbill.fold.errors import Unreadable
from watchbill.fold.inbox import role_address
from watchbill.fold.names import same
from watchbill.fold.roles.change import RoleChange
from watchbill.fold.roles.role import Role
from watchbill.repository.context import Context
from watchbill.repository.holdings import roles_of
from watchbill.repository.layout import SEPARATOR, Partition, parts, role_key, under
from watchbill.repository.records import load

# Every role's mailbox sorts under this.
ROLE_MAIL = role_address("")


def held_mailboxes(
    ctx: Context, partition: Partition, team: str, member: str, start: str = ""
) -> Iterator[str]:
    """The mailboxes of the member's roles that have mail, in order from the sort key `start`."""
    first = start.partition(SEPARATOR)[0]
    listed = (under(role_address(role)) for role in roles_of(ctx, team, member))
    prefixes = [each for each in listed if each >= first and each != under(member)]
    for mailbox in _with_mail(ctx, partition.of(team), prefixes):
        if _acts_in(ctx, team, mailbox.removeprefix(ROLE_MAIL), member):
            yield mailbox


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


def _acts_in(ctx: Context, team: str, name: str, member: str) -> bool:
    try:
        role = load(ctx.store, role_key(team, name), Role)
        acting = RoleChange(role, ctx.clock()).role.mail_recipients if role else []
    except Unreadable:
        # An extra reader does less harm than a holder who misses its mail.
        return True
    return any(same(lease.agent, member) for lease in acting)
