"""What the store knows of the service's own outages, and of holds on stores before it."""

import math
from datetime import UTC, datetime

from watchbill.fold.alerts.heartbeat import Source, SweepHeartbeat
from watchbill.fold.outages import KnownOutages, Outage
from watchbill.repository import layout
from watchbill.repository.context import Context
from watchbill.repository.records import Stored, encode, if_readable, version_of
from watchbill.store.protocol import Key, Put

OUTAGES_KEPT = 16


def known_outages(ctx: Context) -> KnownOutages:
    """Those on record, and the one that a silent schedule shows. They are read once at most."""
    read: list[list[Outage]] = []

    def outages() -> list[Outage]:
        if not read:
            read.append([*_recorded(ctx), *filter(None, [missed_sweeps(ctx)])])
        return read[0]

    return outages


def missed_sweeps(ctx: Context) -> Outage | None:
    """A sweep that could not run, or could not write, is all that a stack sees of an outage."""
    last = last_scheduled_sweep(ctx)
    return last.silence(now) if last and last.missed_one(now := ctx.clock()) else None


def last_scheduled_sweep(ctx: Context) -> SweepHeartbeat | None:
    return _read(ctx, layout.heartbeat_key(Source.SCHEDULE), SweepHeartbeat)


def record_outage(ctx: Context, outage: Outage) -> None:
    ctx.store.commit([Put(layout.OUTAGES, encode([*_recorded(ctx), outage][-OUTAGES_KEPT:]), None)])


def unknown_work_until(ctx: Context, team: str, role: str) -> datetime | None:
    """When the work will have stopped that began after the last restore's backup, or an export."""
    keys = (layout.RESTORED, layout.unknown_work_key(team), layout.unknown_work_key(team, role))
    return max(filter(None, (_read(ctx, key, datetime) for key in keys)), default=None)


def note_unknown_work(
    ctx: Context, team: str, until: datetime, role: str | None = None
) -> datetime:
    """For a role that gets its seats later: any of the team's, or one whose holds are longer.

    Returns the time as stored. It is rounded up, so that a large import seldom writes it.
    """
    item = ctx.store.get(key := layout.unknown_work_key(team, role))
    if item and (known := if_readable(item, datetime)) and known >= until:
        return known
    rounded = datetime.fromtimestamp(math.ceil(until.timestamp()), UTC)
    ctx.store.commit([Put(key, encode(rounded), version_of(item))])
    return rounded


def _recorded(ctx: Context) -> list[Outage]:
    return _read(ctx, layout.OUTAGES, list[Outage]) or []


def _read(ctx: Context, key: Key, kind: type[Stored]) -> Stored | None:
    """Damage to one of these must not make every role unreadable."""
    item = ctx.store.unfiltered().get(key)
    return if_readable(item, kind) if item else None
