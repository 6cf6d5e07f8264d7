"""For operations that read or write many records at once."""

import time
from collections.abc import Callable, Iterable, Sequence

import msgspec

from watchbill.operations.base import Page, Row
from watchbill.repository.context import Context, Job, Result
from watchbill.repository.records import to_cursor

# Lambda allows a reply 6 MB, after escaping it once more.
PAGE_BYTES = 2 * 1024 * 1024
# SQLite has one writer at a time, so a long run of writes stops this often to let others in.
TURN_SECONDS = 0.05
PAUSE_SECONDS = 0.01


def page_of(rows: Iterable[tuple[str, Row]], after: str | None = None) -> Page[Row]:
    """As many rows as fit, each with the place to go on from. `after` follows the last of them."""
    page: Page[Row] = Page([], to_cursor(after))
    size, last = 0, None
    for place, row in rows:
        size += len(msgspec.json.encode(row))
        if last and size > PAGE_BYTES:
            page.cursor = to_cursor(last)
            break
        page.rows.append(row)
        last = place
    return page


def write_each(
    ctx: Context, work: Callable[[Job], Result], jobs: Sequence[Job], workers: int | None = None
) -> list[Result]:
    """Each job makes its own commit. On a local store, many of them share one disk flush."""
    if not ctx.store.local:
        return ctx.each(work, jobs, workers)
    results: list[Result] = []
    while len(results) < len(jobs):
        if results:
            time.sleep(PAUSE_SECONDS)
        with ctx.store.transaction():
            until = time.monotonic() + TURN_SECONDS
            for job in jobs[len(results) :]:
                results.append(work(job))
                if time.monotonic() > until:
                    break
    return results
