"""Parking a whole team.

The park is stored once for roles that are defined later, and copied into each role, so that a
status is still one read.
"""

from datetime import datetime

from watchbill.fold import seen
from watchbill.fold.audit import differences
from watchbill.fold.errors import NotFound, Unreadable
from watchbill.fold.roles import lifecycle
from watchbill.fold.roles.audited import attribute, audited_values
from watchbill.operations.catalog import TEAM_PARK, TEAM_UNPARK
from watchbill.operations.roles import TeamParkReply, TeamParkRequest, TeamUnparkRequest
from watchbill.repository.audit import actor_of, audit_write
from watchbill.repository.bulk import write_each
from watchbill.repository.context import Context
from watchbill.repository.layout import Partition, team_park_key
from watchbill.repository.receipts import Receipt, receipt
from watchbill.repository.records import from_cursor, if_readable, newest, retrying, to_cursor
from watchbill.repository.roles import OpenRole, change_role
from watchbill.repository.teams import TeamPark, load_team_park, put_team_park
from watchbill.store.protocol import ABSENT, Item

ROLES_PER_REQUEST = 200


def park(ctx: Context, request: TeamParkRequest) -> TeamParkReply:
    if request.cursor is None:
        until = lifecycle.park_end(request.until, request.for_seconds, ctx.clock())
        _store(ctx, request, until, receipt(ctx, TEAM_PARK, request))
    return _spread(ctx, request)


def unpark(ctx: Context, request: TeamUnparkRequest) -> TeamParkReply:
    if request.cursor is None:
        _store(ctx, request, None, receipt(ctx, TEAM_UNPARK, request))
    return _spread(ctx, request)


def team_parked_until(ctx: Context, team: str) -> datetime | None:
    return load_team_park(ctx, team).until


def team_park(ctx: Context, team: str) -> tuple[datetime | None, str]:
    """The end of the park, if it still runs, and its mark. A damaged park has neither."""
    item, now = ctx.store.get(team_park_key(team)), ctx.clock()
    until = stored.until if item and (stored := if_readable(item, TeamPark)) else None
    return (until if until and until > now else None), seen.park_mark(now, until)


def _store(
    ctx: Context, request: TeamUnparkRequest, until: datetime | None, once: Receipt[TeamParkReply]
) -> None:
    team = request.team
    if not newest(ctx.store, Partition.ROLE.of(team), ""):
        raise NotFound(f"team/{team} has no roles; check the name")

    def attempt() -> None:
        item = ctx.store.get(team_park_key(team))
        if once.earlier():
            return
        # A new park replaces a damaged one, so damage must not stop it.
        last = if_readable(item, TeamPark) if item else TeamPark()
        seen.team_park(team, last.until if last else None, ctx.clock()).require(request.seen)
        begun = TeamParkReply(team=team, until=until, roles=0, unreadable=(), cursor=None)
        put = put_team_park(team, TeamPark(until=until), item.version if item else ABSENT)
        action = "teams park" if until else "teams unpark"
        old, new = {"parked_until": last.until if last else "unreadable"}, {"parked_until": until}
        entry = audit_write(ctx, team, action, team, old, new)
        ctx.store.commit([put, entry, *once.writes(begun)])

    retrying(ctx, attempt)


def _spread(ctx: Context, request: TeamUnparkRequest) -> TeamParkReply:
    """Roles follow what is stored and not the request, so a late copy of it undoes nothing."""
    team, start = request.team, from_cursor(request.cursor)
    until, unreadable = team_parked_until(ctx, team), []
    actor = actor_of(ctx)
    items, after = ctx.store.page(Partition.ROLE.of(team), after=start, limit=ROLES_PER_REQUEST)

    def decide(opened: OpenRole) -> bool:
        if opened.change.role.unread_import:
            raise Unreadable(opened.change.role.unread_import.cause)
        if opened.change.role.defined:
            before = opened.change.role
            lifecycle.park_with_team(opened.change, until)
            changes = differences(audited_values(before), audited_values(opened.change.role))
            attribute(opened.change, before, actor, changes)
        return opened.change.role.defined is not None

    def follow(item: Item) -> bool:
        try:
            return change_role(ctx, team, item.key.sort, decide)
        except Unreadable:
            unreadable.append(item.key.sort)
            return False

    roles = sum(write_each(ctx, follow, items))
    if team_parked_until(ctx, team) != until:
        # Another request has changed the park meanwhile, and this one may have undone its work.
        return _spread(ctx, request)
    return TeamParkReply(
        team=team,
        until=until,
        roles=roles,
        unreadable=tuple(sorted(unreadable)),
        cursor=to_cursor(after),
    )
