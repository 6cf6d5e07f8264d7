"""Timelines and coverage, a page of roles at a time.

Each role's history is read backwards from the last event that its record counts. So no page depends
on another, a write in flight is seen whole or not at all, and damage affects only one role.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import partial
from typing import Any

from msgspec.structs import replace

from watchbill.fold.errors import BadInput, Unreadable
from watchbill.fold.roles import coverage, timeline
from watchbill.fold.roles.change import RoleChange, status_without_contenders
from watchbill.fold.roles.coverage import Coverage
from watchbill.fold.roles.events import Event
from watchbill.fold.roles.role import Role, Status
from watchbill.fold.times import EPOCH, NEVER, parse_duration, parse_time, spell_duration, stamp
from watchbill.operations.base import Page, Row
from watchbill.operations.reports import ReportRequest, Timeline, WindowRequest
from watchbill.repository.context import Context
from watchbill.repository.history import newest_first
from watchbill.repository.layout import Partition, role_key
from watchbill.repository.outages import known_outages
from watchbill.repository.records import decode, from_cursor, to_cursor
from watchbill.store.protocol import Item

# Together these keep a reply under Lambda's 6 MB.
ROLES_PER_PAGE = 100
EVENTS_PER_PAGE = 20_000
EVENTS_PER_ROLE = 50_000
# A report keeps no events, so this bounds only its time.
REPORT_EVENTS_PER_ROLE = 500_000
DAMAGE_WARNINGS = 3

EventPicker = Callable[[Iterable[Event], datetime], Iterator[Event]]


@dataclass
class RoleWindow:
    """One role's record, as stored and as settled, and what reading its history found."""

    role: Role
    change: RoleChange
    since: datetime
    events_read: int = 0
    warnings: list[str] = field(default_factory=list)
    # Set if the history before this time, which is in the window, was pruned.
    kept_from: datetime | None = None

    def events(self, ctx: Context, pick: EventPicker, most: int) -> Iterator[Event]:
        """Newest first. The other fields are complete once all of these have been read."""
        role = self.role
        if role.written_at < self.since:
            return
        damage: list[str] = []
        first, cut_short = None, False
        for first in pick(newest_first(ctx, role, damage), self.since):
            yield first
            self.events_read += 1
            if self.events_read >= most:
                cut_short = first.at >= self.since
                break
        self.warnings = damage[:DAMAGE_WARNINGS]
        if first and cut_short:
            self.warnings.append(
                f"role {role.name} has more than {most:,} events in the window, which "
                f"is the limit; give a since later than {stamp(first.at)}"
            )
        elif first and not damage and first.at > self.since and first.number > 1:
            self.kept_from = first.at
            self.warnings.append(
                f"the history of role {role.name} is kept only from {stamp(first.at)}, so the time "
                "before that is left out"
            )


def timelines(ctx: Context, request: WindowRequest) -> Page[Timeline]:
    def unknown(since: datetime, at: datetime, **row: Any) -> Timeline:
        return Timeline(changes=[(since, Status.UNKNOWN)], since=since, at=at, **row)

    return _read_page(ctx, request, partial(_timeline, ctx), unknown)


def report(ctx: Context, request: ReportRequest) -> Page[Coverage]:
    now = ctx.clock()
    until = NEVER if request.until is None else _window_edge("until", request.until, now)
    if until <= (since := window_start(request.since, now)):
        raise BadInput(f"until is not after since, which is {stamp(since)}; give an earlier since")

    def unknown(since: datetime, at: datetime, **row: Any) -> Coverage:
        row |= {"team": request.team, "since": since, "until": (end := min(until, at)), "at": at}
        return Coverage(status=Status.UNKNOWN, unknown_seconds=(end - since).total_seconds(), **row)

    return _read_page(ctx, request, partial(_coverage, ctx, until), unknown)


def _timeline(ctx: Context, window: RoleWindow) -> Timeline:
    role, change, since = window.role, window.change, window.since
    events = window.events(ctx, timeline.needed_events, EVENTS_PER_ROLE)
    # Many events' output would fill the memory, and a timeline has no use for it.
    stored = [replace(each, output="") if each.output else each for each in events]
    spans = timeline.spans_backwards(role, change, stored, since)
    changes = [(span.start, span.status) for span in spans][::-1]
    # A status that begins just now has no span yet, so a reader would extend the one before it.
    status = status_without_contenders(change.role, change.now) or change.status
    if not changes or changes[-1][1] is not status:
        changes.append((change.now, status))
    return Timeline(
        role=role.name,
        changes=changes,
        events=role.events,
        unstored_events=len(change.events),
        earlier_events=min((e.number - 1 for e in stored if e.at >= since), default=role.events),
        warnings=tuple(window.warnings),
        since=since,
        at=change.now,
    )


def _coverage(ctx: Context, until: datetime, window: RoleWindow) -> Coverage:
    role, change = window.role, window.change

    def measure(part: RoleWindow) -> Coverage:
        events = part.events(ctx, coverage.needed_events, REPORT_EVENTS_PER_ROLE)
        return coverage.coverage(role, change, events, part.since, until)

    found = measure(window)
    if window.kept_from:
        found = measure(RoleWindow(role, change, window.kept_from))
    if role.unread_import:
        window.warnings.append(role.unread_import.cause)
    if found.unknown_seconds:
        window.warnings.append(
            f"the status of role {role.name} is unknown for "
            f"{spell_duration(found.unknown_seconds)} of the window, so it has no coverage"
        )
    return replace(found, warnings=tuple(window.warnings))


def _read_page(
    ctx: Context,
    request: WindowRequest,
    row_of: Callable[[RoleWindow], Row],
    unknown: Callable[..., Row],
) -> Page[Row]:
    """`unknown` makes the row of a role that cannot be read. A deleted role has none."""
    since = window_start(request.since, ctx.clock())
    items, after = _role_items(ctx, request)
    now, width, outages = ctx.clock(), ctx.store.concurrency, known_outages(ctx)

    def read(item: Item) -> tuple[list[Row], int]:
        try:
            role = decode(item, Role)
            window = RoleWindow(role, RoleChange(role, now, outages), since)
        except Unreadable as error:
            return [unknown(since, now, role=item.key.sort, warnings=(str(error),))], 0
        return [row_of(window)] if role.is_listed else [], window.events_read

    rows: list[Row] = []
    events = 0
    for first in range(0, len(items), width):
        batch = items[first : first + width]
        for item, (found, events_read) in zip(batch, ctx.each(read, batch), strict=True):
            rows += found
            if (events := events + events_read) >= EVENTS_PER_PAGE:
                return Page(rows, to_cursor(item.key.sort))
    return Page(rows, to_cursor(after))


def _role_items(ctx: Context, request: WindowRequest) -> tuple[list[Item], str | None]:
    after = from_cursor(request.cursor)
    if not request.roles:
        return ctx.store.page(Partition.ROLE.of(request.team), after=after, limit=ROLES_PER_PAGE)
    keys = sorted({role_key(request.team, name) for name in request.roles})
    items = ctx.each(ctx.store.get, [key for key in keys if key.sort > (after or "")])
    return [item for item in items if item], None


def window_start(text: str, now: datetime) -> datetime:
    if (since := _window_edge("since", text, now)) > now:
        raise BadInput(f"since is in the future (it is now {stamp(now)}); give an earlier time")
    return since


def _window_edge(name: str, text: str, now: datetime) -> datetime:
    try:
        seconds = parse_duration(name, text)
    except BadInput:
        try:
            return parse_time(name, text)
        except BadInput:
            raise BadInput(
                f"{name} {text[:60]!r} is neither a duration nor a time; write it as 30d, 12h, "
                "2031-08-05 or 2031-08-05T09:00:00Z"
            ) from None
    return now - timedelta(seconds=min(seconds, (now - EPOCH).total_seconds()))
