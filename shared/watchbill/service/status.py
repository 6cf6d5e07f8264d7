"""Reading roles and their history."""

from collections.abc import Callable, Iterator
from datetime import datetime

from msgspec.structs import replace

from watchbill.fold.errors import NotFound, Unreadable
from watchbill.fold.notes import with_notes
from watchbill.fold.roles.change import RoleChange
from watchbill.fold.roles.events import Event, Events
from watchbill.fold.roles.role import Role
from watchbill.fold.roles.status import RoleStatus, describe, unknown
from watchbill.fold.times import EPOCH
from watchbill.operations.base import Page, Row, TeamAtRequest
from watchbill.operations.status import HistoryRequest, StatusRequest
from watchbill.repository.bulk import page_of
from watchbill.repository.context import Context
from watchbill.repository.history import events_before
from watchbill.repository.layout import SEPARATOR, Partition, history_key, under
from watchbill.repository.outages import known_outages
from watchbill.repository.records import decode, from_cursor
from watchbill.repository.roles import near_matches, open_role
from watchbill.repository.undelivered import Incidents, undelivered_in


def status(ctx: Context, request: StatusRequest) -> RoleStatus:
    at = None if request.at is None else ctx.instant(request.at)
    try:
        change = open_role(ctx, request.team, request.role, at).change
    except Unreadable as error:
        return unknown(request.team, request.role, str(error), at or ctx.clock())
    found = _completed(describe(change), undelivered_in(ctx, request.team, request.role))
    if change.role.exists:
        return found
    return with_notes(found, near_matches(ctx, change.role))


def roles(ctx: Context, request: TeamAtRequest) -> Page[RoleStatus]:
    at = ctx.instant(request.at)
    add = undelivered_in(ctx, request.team)
    return role_page(ctx, request.team, request.cursor, at, lambda each, _: _completed(each, add))


def _completed(found: RoleStatus, add: Callable[[Incidents], Incidents]) -> RoleStatus:
    return replace(found, incidents=add(found.incidents)) if found.incidents else found


def role_page(
    ctx: Context,
    team: str,
    cursor: str | None,
    at: datetime,
    row: Callable[[RoleStatus, RoleChange | None], Row],
) -> Page[Row]:
    """A row for each role that is listed, and without its record for any that is unreadable."""
    items, after = ctx.store.page(Partition.ROLE.of(team), after=from_cursor(cursor))
    outages = known_outages(ctx)

    def rows() -> Iterator[tuple[str, Row]]:
        for item in items:
            try:
                change = RoleChange(decode(item, Role), at, outages)
            except Unreadable as error:
                yield item.key.sort, row(unknown(team, item.key.sort, str(error), at), None)
                continue
            if change.role.is_listed:
                yield item.key.sort, row(describe(change), change)

    return page_of(rows(), after)


def history(ctx: Context, request: HistoryRequest) -> Page[Event]:
    # A status does not wait for the reports to load.
    from watchbill.service.reports import window_start

    prefix = under(request.role)
    start = from_cursor(request.cursor, prefix)
    since = EPOCH if request.since is None else window_start(request.since, ctx.clock())
    opened = open_role(ctx, request.team, request.role)
    role, unstored = opened.change.role, opened.change.events
    if opened.item is None:
        near = near_matches(ctx, role)
        hint = f"; {near.text()}" if near else ""
        raise NotFound(f"no role {request.role} in team/{request.team}{hint}")
    skipped, last = 0, None
    if start:
        # A duration counts back from the first page, which has already applied it.
        since = EPOCH
        start, last = _split_place(start, prefix)
    else:
        if request.limit:
            last = unstored[-1].number if unstored else role.events
            skipped = max(last - request.limit, 0)
        if request.since is not None:
            skipped = events_before(ctx, role, since, skipped)
        start = history_key(request.team, request.role, skipped).sort
    items, after = ctx.store.page(Partition.HISTORY.of(request.team), prefix, after=start)
    # The cursor carries the last event's number, so that later writes cannot overrun a limit.
    end = "" if last is None else f"{SEPARATOR}{last}"
    commits = page_of(
        ((item.key.sort + end, decode(item, Events).events) for item in items),
        after and after + end,
    )
    events = [event for commit in commits.rows for event in commit]
    if commits.cursor is None:
        # Lapses since the last write are not stored, unless a write came after the role was read.
        stored = events[-1].number if events else 0
        events += [event for event in unstored if event.number > stored]
    wanted = (e for e in events if skipped < e.number <= (last or e.number) and e.at >= since)
    return Page(list(wanted), commits.cursor)


def _split_place(place: str, prefix: str) -> tuple[str, int | None]:
    """The sort key in a history's cursor, and the number of the last event wanted, if any."""
    number, _, last = place.removeprefix(prefix).partition(SEPARATOR)
    return prefix + number, int(last) if last.isdecimal() else None
