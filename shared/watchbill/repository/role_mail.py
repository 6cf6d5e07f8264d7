"""Finding the mailboxes of a member's roles, without reading other roles or their mail."""

from collections.abc import Iterable, Iterator

from watchbill.fold.errors import Unreadable
from watchbill.fold.inbox import role_address
from watchbill.fold.names import identity, same
from watchbill.fold.roles.change import RoleChange
from watchbill.fold.roles.role import LeaseRecord, Role
from watchbill.repository.context import Context
from watchbill.repository.holdings import roles_to_check
from watchbill.repository.layout import SEPARATOR
from watchbill.repository.records import decode
from watchbill.store.protocol import Item

# Every role's mailbox sorts under this.
ROLE_MAIL = role_address("")


def held_mailboxes(ctx: Context, team: str, member: str, start: str = "") -> Iterator[str]:
    """They come in order, from the one that the sort key `start` is in. Some may be empty."""
    first = start.partition(SEPARATOR)[0].removeprefix(ROLE_MAIL)
    for role in roles_to_check(ctx, team, member, first):
        mailbox = role_address(role.key.sort)
        if mailbox != identity(member) and _acts_in(ctx, role, member):
            yield mailbox


def _acts_in(ctx: Context, item: Item, member: str) -> bool:
    def among(leases: Iterable[LeaseRecord]) -> bool:
        return any(same(lease.agent, member) for lease in leases)

    try:
        role = decode(item, Role)
        # Time alone gives nobody a lease, so most roles need not be brought up to now.
        return among(role.leases) and among(RoleChange(role, ctx.clock()).role.acting)
    except Unreadable:
        # Better one reader too many than a holder who misses its mail.
        return True
