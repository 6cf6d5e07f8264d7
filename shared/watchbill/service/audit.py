"""Listing who changed what."""

from datetime import UTC, datetime

from watchbill.fold.audit import UNREADABLE, AuditEntry
from watchbill.fold.errors import Unreadable
from watchbill.operations.base import Page
from watchbill.operations.reports import AuditRequest
from watchbill.repository.audit import audit_partition, audit_position
from watchbill.repository.bulk import page_of
from watchbill.repository.context import Context
from watchbill.repository.layout import parts, team_of
from watchbill.repository.records import decode, from_cursor
from watchbill.service.reports import window_start
from watchbill.store.protocol import Item


def audit(ctx: Context, request: AuditRequest) -> Page[AuditEntry]:
    """The team's entries and those that concern every team, merged by time."""
    start = from_cursor(request.cursor)
    if start is None and request.since is not None:
        start = audit_position(window_start(request.since, ctx.clock()))
    pages = [ctx.store.page(audit_partition(team), after=start) for team in (request.team, None)]
    # Past the end of the shorter page, the other log may have entries that were not read.
    end = min((page.after for page in pages if page.after), default=None)
    items = [item for page in pages for item in page.items if not end or item.key.sort <= end]
    items.sort(key=lambda item: item.key.sort)
    return page_of(((item.key.sort, _entry(item)) for item in items), end)


def _entry(item: Item) -> AuditEntry:
    """A damaged entry is listed as such, and hides no other."""
    try:
        return decode(item, AuditEntry)
    except Unreadable as error:
        return AuditEntry(
            at=datetime.fromisoformat(parts(item.key)[0]).replace(tzinfo=UTC),
            team=team_of(item.key) or None,
            action=UNREADABLE,
            subject=str(error),
            actor=None,
        )
