"""Listing teams, and taking an agent off a roster."""

from watchbill.fold.errors import NotFound
from watchbill.fold.names import identity
from watchbill.fold.presence import Presence
from watchbill.fold.roles.role import Role
from watchbill.operations.base import Page
from watchbill.operations.catalog import FORGET
from watchbill.operations.tidying import ForgetReply, ForgetRequest, Team, TeamsRequest
from watchbill.repository.audit import audit_write
from watchbill.repository.bulk import page_of
from watchbill.repository.context import Context
from watchbill.repository.layout import CONTENT, Partition, presence_key
from watchbill.repository.mailboxes import waiting_in
from watchbill.repository.receipts import receipt
from watchbill.repository.records import from_cursor, if_readable, retrying, scan, version_of
from watchbill.repository.teams import has_records
from watchbill.service.teams import team_park
from watchbill.store.protocol import Delete


def teams(ctx: Context, request: TeamsRequest) -> Page[Team]:
    """A team has no record of its own, so the names come from the store's partitions."""
    if own := request.team or (ctx.key and ctx.key.team):
        return Page([_team(ctx, own)])
    after = from_cursor(request.cursor) or ""
    kinds = (each.partition("#") for each in ctx.store.partitions())
    names = sorted({name for kind, _, name in kinds if kind in CONTENT})
    rows = (_team(ctx, name) for name in names if name > after)
    # A deleted team may have left the counters of its roles, and nothing else.
    others = [kind for kind in CONTENT if kind is not Partition.ROLE]
    living = (row for row in rows if row.roles or has_records(ctx, row.team, others))
    return page_of((identity(row.team), row) for row in living)


def _team(ctx: Context, name: str) -> Team:
    roles = [if_readable(item, Role) for item in scan(ctx.store, Partition.ROLE.of(name))]
    until, seen = team_park(ctx, name)
    return Team(
        parked_until=until,
        park_seen=seen,
        team=next((role.team for role in roles if role), name),
        roles=sum(role is None or role.exists for role in roles),
        agents=sum(1 for _ in scan(ctx.store, Partition.PRESENCE.of(name))),
    )


def forget(ctx: Context, request: ForgetRequest) -> ForgetReply:
    team, once = request.team, receipt(ctx, FORGET, request)

    def attempt() -> ForgetReply:
        item = ctx.store.get(presence_key(team, request.agent))
        if earlier := once.earlier():
            return earlier
        if item is None:
            raise NotFound(f"{request.agent} is not on the roster of team/{team}; check the name")
        agent = known.agent if (known := if_readable(item, Presence)) else request.agent
        reply = ForgetReply(team=team, agent=agent, stranded=waiting_in(ctx, team, agent))
        logged = audit_write(ctx, team, "presence forget", agent)
        ctx.store.commit([Delete(item.key, version_of(item)), logged, *once.writes(reply)])
        return reply

    return retrying(ctx, attempt)
