"""The record that each sweep leaves of itself."""

from datetime import UTC, datetime

from msgspec.structs import asdict, replace

from watchbill.fold.alerts.heartbeat import Source, SweepHeartbeat
from watchbill.fold.errors import Unreachable
from watchbill.fold.names import same
from watchbill.fold.times import DAY
from watchbill.repository import layout
from watchbill.repository.context import Context
from watchbill.repository.records import encode, if_readable, load
from watchbill.store.protocol import FORMAT, Put, Store

# The record of one team's sweep expires, or a deleted or mistyped team would keep it for ever.
ONE_TEAM_SECONDS = 30 * DAY


def load_heartbeat(ctx: Context, source: Source) -> SweepHeartbeat | None:
    return load(ctx.store, layout.heartbeat_key(source), SweepHeartbeat)


def last_sweep(ctx: Context, source: Source, team: str | None) -> SweepHeartbeat | None:
    """The latest to cover the team. One team's sweep has its own record, to hide no other."""
    found = [load_heartbeat(ctx, source)]
    if team and source is not Source.SCHEDULE:
        found.append(load(ctx.store, layout.heartbeat_key(source, team), SweepHeartbeat))
    # Earlier releases kept one team's sweep where that of every team is.
    covering = (each for each in found if each and same(each.team or team or "", team or ""))
    return max(covering, key=lambda each: each.at, default=None)


def require_no_older_stack(store: Store) -> None:
    """A stack of an earlier release could not read what this one writes.

    Only a stack's heartbeat has an alert topic, even if an empty one. A cron job is not waited for,
    since its own next run may be the upgrade.
    """
    item = store.get(layout.heartbeat_key(Source.SCHEDULE))
    heartbeat = if_readable(item, SweepHeartbeat) if item and item.format < FORMAT else None
    if heartbeat and heartbeat.alert_topic is not None and not heartbeat.quiet(datetime.now(UTC)):
        raise Unreachable(
            "this table's stack runs an earlier Watchbill, which could not read what this one "
            "writes, so nothing was written; upgrade the stack first, with `make deploy`"
        )


def store_heartbeat(ctx: Context, heartbeat: SweepHeartbeat) -> None:
    key = layout.heartbeat_key(heartbeat.source, heartbeat.team)
    if heartbeat.source is Source.SCHEDULE and heartbeat.alert_topic is None:
        # A cron job that stands in for the stack's schedule must not erase its topic or URL.
        heartbeat = replace(heartbeat, public_url=ctx.public_url)
        fields = {name: encode(value) for name, value in asdict(heartbeat).items()}
        del fields["alert_topic"], fields["stack_url"]
        ctx.store.merge(key, fields, {})
    else:
        body = encode(replace(heartbeat, stack_url=ctx.public_url))
        expires = int(heartbeat.at.timestamp()) + ONE_TEAM_SECONDS if heartbeat.team else None
        ctx.store.commit([Put(key, body, None, expires=expires)])


def load_clean_sweeps(ctx: Context) -> int:
    """How many of a stack's scheduled sweeps in a row have had nothing for its alarms.

    A count that is missing or damaged starts again, which only publishes more metrics.
    """
    item = ctx.store.get(layout.CLEAN_SWEEPS)
    return (if_readable(item, int) if item else None) or 0


def store_clean_sweeps(ctx: Context, count: int) -> None:
    ctx.store.commit([Put(layout.CLEAN_SWEEPS, encode(count), None)])
