"""The index from an agent to its roles, so that an inbox need not read every role of the team.

It lists each fresh lease, and may list more, so a reader checks the role itself. Roles that were
stored without it are added by `repository/reindex.py`.
"""

from watchbill.fold.record import Record
from watchbill.fold.roles.role import Role
from watchbill.repository import layout
from watchbill.repository.context import Context
from watchbill.repository.layout import Partition
from watchbill.repository.records import encode, if_readable, scan
from watchbill.store.protocol import COMMIT_WRITES, Delete, Item, Key, Put, Write


class IndexState(Record, frozen=True, kw_only=True):
    """How much of a team is indexed. A team that has no such record is not indexed at all."""

    complete: bool = False
    # The last role that is done, while it is not complete.
    after: str | None = None


def load_index_state(ctx: Context, team: str) -> IndexState:
    """A damaged record only has the work done again."""
    item = ctx.store.get(layout.index_state_key(team))
    return (item and if_readable(item, IndexState)) or IndexState()


def put_index_state(team: str, after: str | None = None) -> Put:
    state = IndexState(complete=after is None, after=after)
    return Put(layout.index_state_key(team), encode(state), None)


def holdings_of(role: Role | None) -> list[Key]:
    if role is None:
        return []
    return [layout.holding_key(role.team, lease.agent, role.name) for lease in role.fresh_leases]


def commit_with_holdings(
    ctx: Context, writes: list[Write], before: list[Key], after: list[Key], *, listed: bool
) -> None:
    """Commit a role's writes with its changes to the index. `listed` says that `before` is in it.

    A commit has limited room. An entry that does not fit is added first, or is not removed.
    """
    added: list[Write] = [_put_holding(key) for key in after if not (listed and key in before)]
    removed = [Delete(key, None) for key in before if key not in after]
    room = COMMIT_WRITES - len(writes)
    if early := added[room:]:
        ctx.store.commit(early)
    ctx.store.commit(writes + [*added, *removed][:room])


def add_holdings(ctx: Context, item: Item) -> None:
    """List the leases of a role that was stored without them."""
    if holdings := holdings_of(if_readable(item, Role)):
        ctx.store.commit(list(map(_put_holding, holdings)))


def roles_of(ctx: Context, team: str, agent: str) -> list[str]:
    """The roles in which the agent may have a lease, in order."""
    if load_index_state(ctx, team).complete:
        holdings = scan(ctx.store, Partition.HOLDING.of(team), layout.under(agent))
        return [layout.parts(item.key)[-1] for item in holdings]
    roles = ((item, if_readable(item, Role)) for item in scan(ctx.store, Partition.ROLE.of(team)))
    return [item.key.sort for item, role in roles if role is None or role.lease_of(agent)]


def _put_holding(key: Key) -> Put:
    return Put(key, encode({}), None)
