"""`prune`: removing a team's old records. `fold.retention` says which are old."""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import date, timedelta
from functools import cache, partial
from itertools import groupby

from watchbill import lazy
from watchbill.fold import retention
from watchbill.fold.alerts.incident import PastIncident
from watchbill.fold.errors import NotFound, Unreadable
from watchbill.fold.presence import Presence
from watchbill.fold.roles.events import Event, EventKind, Events, Revision
from watchbill.fold.roles.mailbox import Checkpoint
from watchbill.fold.roles.role import Role
from watchbill.fold.times import EPOCH, stamp
from watchbill.operations.tidying import PruneReply, PruneRequest
from watchbill.repository import layout
from watchbill.repository.audit import audit_write
from watchbill.repository.bodies import UNUSED_AFTER, BodyUse, StoredMessage, renew_body
from watchbill.repository.bulk import write_each
from watchbill.repository.context import Context
from watchbill.repository.history import newest_first
from watchbill.repository.import_receipts import bar_message, origin_key
from watchbill.repository.layout import Partition, parts
from watchbill.repository.records import Stored, decode, encode, load, unless_damaged
from watchbill.repository.teams import has_records
from watchbill.repository.walks import Walk
from watchbill.store.protocol import COMMIT_WRITES, Conflict, Delete, Item, Put, Write

# Reading this many events counts as much towards a request's share as removing one item.
EVENTS_PER_ITEM = 100


def prune(ctx: Context, request: PruneRequest) -> PruneReply:
    walk = Walk(ctx, request.team, request.cursor)
    job = Pruning(walk, request)
    if request.cursor is None:
        if not has_records(ctx, request.team):
            raise NotFound(f"team/{request.team} has no records; check the name")
        if not request.dry_run:
            before = {"before": stamp(job.before)}
            ctx.store.commit([audit_write(ctx, request.team, "prune", request.team, new=before)])
    cursor = walk.run([partial(lazy.load(each.pruner), job) for each in Partition if each.pruner])
    return PruneReply(
        team=request.team, before=job.before, dry_run=request.dry_run, cursor=cursor, **job.counts
    )


class Pruning:
    """One request's work. Each partition's `pruner` gets this, and deals with one page."""

    def __init__(self, walk: Walk, request: PruneRequest) -> None:
        self.walk, self.ctx, self.team, self.dry_run = walk, walk.ctx, walk.team, request.dry_run
        seconds = walk.position.started / 1000
        self.started = EPOCH + timedelta(milliseconds=walk.position.started)
        self.before = self.started - timedelta(seconds=min(request.older_than_seconds, seconds))
        self.counts: Counter[str] = Counter()

    def readable(self, items: list[Item], kind: type[Stored]) -> list[tuple[Item, Stored]]:
        found = [(item, record) for item in items if (record := unless_damaged(item, kind))]
        self.counts["unreadable"] += len(items) - len(found)
        return found

    def remove(
        self,
        counted_as: str | None,
        items: list[Item],
        along_with: Callable[[Item], list[Write]] = lambda _: [],
    ) -> None:
        def remove_one(item: Item) -> bool:
            try:
                self.ctx.store.commit([Delete(item.key, item.version), *along_with(item)])
            except Conflict:
                # It was written just now and is not old, or a resent delete found its own work.
                return self.ctx.store.get(item.key) is None
            return True

        removed = len(items) if self.dry_run else sum(write_each(self.ctx, remove_one, items))
        if counted_as:
            self.counts[counted_as] += removed


def history(job: Pruning) -> None:
    """Each role's oldest events go first, so what is left never has a gap."""
    position = job.walk.position
    partition = Partition.HISTORY.of(job.team)
    items, after = job.ctx.store.page(partition, after=position.after, limit=COMMIT_WRITES // 2)
    job.walk.spent += 1
    if not items:
        position.after = after
    by_role = groupby(items, lambda item: parts(item.key)[0])
    commits = [_old_history(job, name, list(own)) for name, own in by_role]
    job.walk.commit_each(list(filter(None, commits)))


def _old_history(job: Pruning, name: str, own: list[Item]) -> list[Write]:
    """Move the walk past the role's old events, and return the writes that remove them."""
    position = job.walk.position
    if position.keep_from is None or not (position.after or "").startswith(layout.under(name)):
        position.keep_from = _first_kept(job, name, own[0])
    old = [item for item in own if int(parts(item.key)[-1]) < position.keep_from]
    events = [event for _, each in job.readable(old, Events) for event in each.events]
    job.counts["events"] += len(events)
    job.walk.spent += len(old)
    position.after = old[-1].key.sort if len(old) == len(own) else layout.past(name)
    if job.dry_run:
        return []
    return [*_keep_origin(job, name, events), *(Delete(item.key, None) for item in old)]


def _first_kept(job: Pruning, name: str, oldest: Item) -> int:
    def counted(events: Iterator[Event]) -> Iterator[Event]:
        for number, event in enumerate(events, 1):
            job.walk.spent += number % EVENTS_PER_ITEM == 0
            yield event

    with suppress(Unreadable):
        if decode(oldest, Events).events[-1].at >= job.before:
            return 0
    job.walk.spent += 1
    item = job.ctx.store.get(layout.role_key(job.team, name))
    for _, role in job.readable([item] if item else [], Role):
        return retention.first_kept_event(counted(newest_first(job.ctx, role, [])), job.before)
    return 0


def _keep_origin(job: Pruning, name: str, events: list[Event]) -> list[Write]:
    """A later import may replace a document only if it can tell that an import made it."""
    if not any(event.kind is EventKind.IMPORTED for event in events):
        return []
    role = load(job.ctx.store, layout.role_key(job.team, name), Role)
    number = role.revision if role else 0
    with suppress(Unreadable):
        revision = load(job.ctx.store, layout.revision_key(job.team, name, number), Revision)
        if made := tuple(each for each in events if revision and each.at == revision.at):
            origin = encode(Events(role=name, events=made))
            return [Put(origin_key(job.team, name, number), origin, None)]
    return []


def past_incidents(job: Pruning, partition: Partition = Partition.PAST) -> None:
    found = job.readable(job.walk.page(partition), PastIncident)
    job.remove(None, [item for item, past in found if past.ended_at < job.before])


def ended_incidents(job: Pruning) -> None:
    past_incidents(job, Partition.ENDED)


def markers(job: Pruning) -> None:
    days = ((date.fromisoformat(parts(i.key)[-1]), i) for i in job.walk.page(Partition.MARKER))
    old = [item for day, item in days if retention.marker_is_old(day, job.before)]
    job.remove("markers", old)


def checkpoints(job: Pruning) -> None:
    """A role's latest stays however old it is, and so does one that goes with a message."""
    latest = cache(partial(_latest_checkpoint, job))
    found = job.readable(job.walk.page(Partition.CHECKPOINT), Checkpoint)
    old = [(item, each) for item, each in found if each.at < job.before and not each.message]
    job.remove("checkpoints", [i for i, each in old if each.number < latest(parts(i.key)[0])])


def _latest_checkpoint(job: Pruning, name: str) -> float:
    item = job.ctx.store.get(layout.role_key(job.team, name))
    if item and (role := unless_damaged(item, Role)):
        return role.checkpoint.number if role.checkpoint else math.inf
    return 0


def inbox(job: Pruning, partition: Partition = Partition.INBOX) -> None:
    _renew_bodies(job, [each for _, each in job.readable(job.walk.page(partition), StoredMessage)])


def set_aside(job: Pruning) -> None:
    """It is work that nobody has done, so it stays."""
    inbox(job, Partition.SET_ASIDE)


def archive(job: Pruning) -> None:
    found = job.readable(job.walk.page(Partition.ARCHIVE), StoredMessage)
    _renew_bodies(job, [message for _, message in found if message.at >= job.before])
    old = [item for item, message in found if message.at < job.before]
    job.remove("messages", old, partial(bar_message, job.ctx, job.team, {}))


def _renew_bodies(job: Pruning, messages: list[StoredMessage]) -> None:
    if not job.dry_run:
        ids = list({each.body_id for each in messages if each.body_id})
        write_each(job.ctx, partial(renew_body, job.ctx, job.team), ids)


def bodies(job: Pruning) -> None:
    uses = job.readable(job.walk.page(Partition.BODY, layout.BODY_USES), BodyUse)
    unused = [item for item, use in uses if use.at < job.started - UNUSED_AFTER]
    job.remove(
        None, unused, lambda use: [Delete(layout.body_key(job.team, parts(use.key)[-1]), None)]
    )


def agents(job: Pruning) -> None:
    roster = job.readable(job.walk.page(Partition.PRESENCE), Presence)
    now = job.started
    gone = [item for item, each in roster if retention.is_long_gone(each, job.before, now)]
    job.remove("agents", gone)
