"""The sweep: escalate every role that is due, then deliver, then record that it ran."""

import logging
import threading
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from operator import attrgetter

from msgspec import convert
from msgspec.structs import replace

from watchbill.fold import access
from watchbill.fold.alerts.escalation import Sweeper, review
from watchbill.fold.alerts.heartbeat import Source, SweepHeartbeat
from watchbill.fold.alerts.next_check import next_check
from watchbill.fold.alerts.sinks import Sink
from watchbill.fold.errors import BadInput, Unreadable, WatchbillError
from watchbill.fold.roles.change import RoleChange
from watchbill.fold.roles.role import Role
from watchbill.fold.times import NEVER, after, epoch_ms
from watchbill.operations.sweep import Escalated, Paged, SweepReply, SweepRequest, Unjudged
from watchbill.repository import layout
from watchbill.repository.context import Context
from watchbill.repository.heartbeats import store_heartbeat
from watchbill.repository.holdings import add_holdings, load_index_state
from watchbill.repository.incidents import open_alerted
from watchbill.repository.outages import missed_sweeps, record_outage
from watchbill.repository.outboxes import queue_alerts
from watchbill.repository.past_incidents import past_writes
from watchbill.repository.records import decode, due_pages, encode, load, retrying
from watchbill.repository.reindex import reindex
from watchbill.repository.roles import SMALL_TEAM_ROLES
from watchbill.repository.sinks import Sinks, load_sinks, sink_errors
from watchbill.service.alerts.delivery import deliver
from watchbill.service.alerts.sender import Delivered
from watchbill.store.protocol import FORMAT, Due, Item, Key, Put

log = logging.getLogger(__name__)

# A scheduled sweep waits for a sink that paces it, for this share of its interval and no longer
# than the stack's function has.
PATIENT_SHARE = 2 / 3
LONGEST_PATIENCE_SECONDS = 40


def sweep(ctx: Context, request: SweepRequest, sends: bool = True) -> SweepReply:
    """Without `sends`, the alerts are left for another thread of this process to deliver."""
    seconds = min((request.every_seconds or 0) * PATIENT_SHARE, LONGEST_PATIENCE_SECONDS)
    deadline = after(ctx.clock(), seconds)
    team = request.team or (ctx.key.team if ctx.key else None)
    _require_true_source(ctx, request, team)
    run = _Run(ctx, request.dry_run)
    for batch in _team_roles(run, team) if team else _due_roles(ctx):
        ctx.each(run.judge, batch)
        if not run.complete:
            break
    if run.complete and not request.dry_run:
        run.reindex(team)
    sent = Delivered() if request.dry_run else deliver(ctx, team, run.queued, deadline, sends)
    reply = run.reply(sent)
    if not request.dry_run:
        heartbeat = SweepHeartbeat(
            source=request.source,
            at=ctx.clock(),
            team=team,
            every_seconds=request.every_seconds,
            degraded=reply.degraded,
            fallback=ctx.fallback,
            alert_topic=ctx.alert_topic,
        )
        if request.source is Source.SCHEDULE and (outage := missed_sweeps(ctx)):
            record_outage(ctx, outage)
        store_heartbeat(ctx, heartbeat)
    return reply


def judge(ctx: Context, roles: Sequence[Key]) -> SweepReply:
    """Escalate these roles if they are due. It sends nothing, and leaves no heartbeat."""
    run = _Run(ctx, dry_run=False)
    ctx.each(run.judge, roles)
    return run.reply(Delivered())


def page_now(ctx: Context, role: Key) -> None:
    """Judge one role and send its alerts. The next sweep makes up for whatever fails here."""
    ctx = replace(ctx, store=ctx.store.unfiltered())
    run = _Run(ctx, dry_run=False)
    run.judge(role)
    if run.queued:
        with suppress(WatchbillError):
            deliver(ctx, layout.team_of(role), run.queued, ctx.clock())


def _require_true_source(ctx: Context, request: SweepRequest, team: str | None) -> None:
    if request.source is not Source.MANUAL:
        access.require_sweeper(ctx.key)
    if request.source is Source.SCHEDULE and team:
        raise BadInput("a scheduled sweep covers every team; leave the team out")
    if (request.source is Source.SCHEDULE) != (request.every_seconds is not None):
        raise BadInput("source schedule and every_seconds go together; give both or neither")


def _due_roles(ctx: Context) -> Iterator[Sequence[Key | Item]]:
    for entries in due_pages(ctx, layout.ROLE_QUEUE, ctx.clock()):
        yield [entry.key for entry in entries]


def _team_roles(run: "_Run", team: str) -> Iterator[Sequence[Key | Item]]:
    """All of a small team. Of a large one, enough to show that it has roles, and all that are due.

    Until a team is indexed, its due times may follow an earlier release's rules.
    """
    ctx, partition = run.ctx, layout.Partition.ROLE.of(team)
    items, last = ctx.store.page(partition, limit=SMALL_TEAM_ROLES)
    yield items
    indexed = last is not None and load_index_state(ctx, team).complete
    while last is not None:
        if indexed and run.checked:
            due = Due(layout.ROLE_QUEUE, epoch_ms(ctx.clock()))
            items, last = ctx.store.page_due(partition, due, last)
        else:
            items, last = ctx.store.page(partition, after=last)
        yield items


def _calm_role(ctx: Context, item: Item) -> Role | None:
    """The role, if it needs nothing yet and the index will bring it up in good time.

    A sweep of one team meets roles that are not due. To judge them would rewrite the refreshed.
    """
    if item.due is None or item.due.at <= epoch_ms(ctx.clock()):
        return None
    # Whatever fails here fails again when the role is judged, which reports it.
    with suppress(Exception):
        change = RoleChange(decode(item, Role), ctx.clock())
        if not change.role.incidents and item.due.at <= epoch_ms(next_check(change) or NEVER):
            return change.role
    return None


@dataclass
class _Run:
    """One sweep's findings. Roles are judged on several threads."""

    ctx: Context
    dry_run: bool
    checked: set[Key] = field(default_factory=set)
    escalated: list[Escalated] = field(default_factory=list)
    paged: list[Paged] = field(default_factory=list)
    unknown: dict[Key, Unjudged] = field(default_factory=dict)
    # The index may not show these outboxes yet.
    queued: list[Key] = field(default_factory=list)
    complete: bool = True
    _faults: list[str] = field(default_factory=list)
    _sinks: Sinks | None = None
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def reply(self, sent: Delivered) -> SweepReply:
        unread = sink_errors(self.ctx, self._sinks) if self._sinks else []
        errors = tuple(dict.fromkeys([*self._faults, *unread, *sent.errors]))
        complete, by_role = self.complete and sent.complete, attrgetter("team", "role")
        return SweepReply(
            checked=len(self.checked),
            escalated=tuple(sorted(self.escalated, key=by_role)),
            paged=tuple(sorted(self.paged, key=by_role)),
            unknown=tuple(self.unknown[key] for key in sorted(self.unknown)),
            delivered=sum(sent.sent),
            undelivered=len(sent.behind),
            errors=errors,
            complete=complete,
            degraded=bool(self.unknown or sent.behind or errors or not complete),
            dry_run=self.dry_run,
        )

    def reindex(self, team: str | None) -> None:
        try:
            if not reindex(self.ctx, team, partial(self.ctx.each, self.judge)):
                self.complete = False
        except WatchbillError as error:
            # What has been found must still be delivered.
            self._faults.append(f"older roles could not be indexed: {error}")

    def sinks(self) -> Sinks:
        """Read once, and only by a sweep that has something to say."""
        with self._lock:
            self._sinks = self._sinks or load_sinks(self.ctx)
            return self._sinks

    def judge(self, entry: Key | Item) -> None:
        if self.ctx.out_of_time():
            self.complete = False
            return
        key = entry.key if isinstance(entry, Item) else entry
        already_read = [entry] if isinstance(entry, Item) else []

        def attempt() -> None:
            item = already_read.pop() if already_read else self.ctx.store.get(key)
            if item is None:
                return
            if item.format < FORMAT and not self.dry_run:
                # The earlier release may have granted a lease since the team was indexed.
                add_holdings(self.ctx, item)
            if item is not entry or not (role := _calm_role(self.ctx, item)):
                self._judge(item)
            elif role.exists:
                self.checked.add(key)

        try:
            retrying(self.ctx, attempt)
        except Exception as error:
            # Whatever is wrong with one role, the rest must still be swept.
            if not isinstance(error, WatchbillError):
                log.exception("the sweep failed on a role")
            self.checked.add(key)
            failed = Unjudged(team=layout.team_of(key), role=key.sort, error=str(error))
            self.unknown.setdefault(key, failed)

    def _holders_of(self, team: str, name: str) -> tuple[str, ...]:
        """A role that cannot be read counts as vacant, so the page goes on to the next step."""
        try:
            role = load(self.ctx.store, layout.role_key(team, name), Role)
            holders = RoleChange(role, self.ctx.clock()).role.holders if role else []
        except Unreadable:
            return ()
        return tuple(lease.agent for lease in holders)

    def _sinks_of(self, team: str) -> list[Sink]:
        return [each for each in self.sinks().named.values() if each.serves(team)]

    def _judge(self, item: Item) -> None:
        ctx = self.ctx
        holders_of = partial(self._holders_of, layout.team_of(item.key))
        sinks = partial(self._sinks_of, layout.team_of(item.key))
        sweeper = Sweeper(ctx.fallback, holders_of, ctx.new_id, ctx.outage, sinks)
        try:
            alerted = open_alerted(ctx, item)
            found = review(alerted.change, sweeper)
        except WatchbillError:
            raise
        except Exception as error:
            # The rules do no I/O, so this record would fail them at every sweep, with nobody told.
            log.exception("the rules failed on a role")
            fault = f"its record breaks the rules ({type(error).__name__})"
            alerted = open_alerted(ctx, item, fault)
            found = review(alerted.change, sweeper)
        role, writes = alerted.change.role, alerted.writes
        if role.unread_import:
            self.unknown[item.key] = Unjudged(
                team=role.team, role=role.name, error=role.unread_import.cause
            )
        if not self.dry_run:
            outboxes = []
            if found.marker:
                key = layout.marker_key(role.team, role.name, found.marker.day)
                writes.append(Put(key, encode(found.marker), None))
            if found.alerts or found.resumed:
                outboxes = queue_alerts(
                    ctx, self.sinks(), role.team, role.name, found.alerts, found.resumed
                )
            writes += [*outboxes, *past_writes(found.ended)]
            alerted.not_before = found.grace_until
            alerted.commit(ctx, swept=True)
            self.queued += [write.key for write in outboxes]
        if role.exists:
            self.checked.add(item.key)
        pages = [each for each in found.alerts if each.is_page]
        self.paged += convert(pages, list[Paged], from_attributes=True)
        if found.marker and (told := found.noticed):
            self.escalated.append(
                Escalated(team=role.team, role=role.name, maintainer=told[0], recipients=told)
            )
