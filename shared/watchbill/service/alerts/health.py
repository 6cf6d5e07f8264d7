"""Reading what watches over a team. A caller sees nothing of another team's."""

from msgspec import convert
from msgspec.structs import replace

from watchbill.fold.alerts.heartbeat import Source
from watchbill.fold.alerts.monitoring import (
    KeySeen,
    MonitoringState,
    Secret,
    SinkSeen,
    Subscription,
    SweepSeen,
)
from watchbill.fold.alerts.outbox import Backlog
from watchbill.fold.alerts.sinks import Sink, SinkKind
from watchbill.fold.errors import Unreachable, Unreadable
from watchbill.operations.base import OwnTeamRequest, Page, TeamPageRequest
from watchbill.repository.context import Context
from watchbill.repository.heartbeats import last_sweep
from watchbill.repository.layout import Partition
from watchbill.repository.outboxes import stored_backlog
from watchbill.repository.records import from_cursor, to_cursor
from watchbill.repository.sinks import EMAIL_SINK, load_sinks
from watchbill.sinks.secret import stored_address


def watch(
    ctx: Context, request: OwnTeamRequest, sources: tuple[Source, ...] = tuple(Source)
) -> MonitoringState:
    key = ctx.key
    team = request.team or (key.team if key else None)
    sweeps, unreadable, fallback = [], [], None
    for source in sources:
        try:
            heartbeat = last_sweep(ctx, source, team)
        except Unreadable:
            unreadable.append(source)
            continue
        if heartbeat:
            fallback = fallback or heartbeat.fallback
            # Whether a sweep of all teams was degraded is no fact about this one.
            degraded = heartbeat.degraded and (team is None or heartbeat.team is not None)
            sweeps.append(replace(heartbeat, degraded=degraded))
    sinks = load_sinks(ctx)
    serving = [sink for sink in sinks.named.values() if team is None or sink.serves(team)]
    return MonitoringState(
        at=ctx.clock(),
        key=convert(key, KeySeen, from_attributes=True) if key else None,
        sweeps=convert(sweeps, tuple[SweepSeen, ...], from_attributes=True),
        sinks=tuple(ctx.each(lambda sink: _sink_seen(ctx, sink), serving)),
        unreadable_sweeps=tuple(unreadable),
        unreadable_sinks=len(sinks.damaged),
        fallback=fallback,
        write_fault=ctx.store.write_fault(),
        has_links=sinks.public_url is not None,
    )


def _sink_seen(ctx: Context, sink: Sink) -> SinkSeen:
    secret = None if sink.kind is SinkKind.SNS else _secret(ctx, sink)
    return SinkSeen(
        name=sink.name,
        kind=sink.kind,
        service=sink.kind,
        maintainer=sink.maintainer,
        secret=secret,
        subscription=_subscription(ctx, sink) if sink.name == EMAIL_SINK else None,
    )


def _subscription(ctx: Context, sink: Sink) -> Subscription:
    # On a stack, the one function that may read secrets is also the one that may ask SNS.
    if ctx.secret_of is None:
        return Subscription.UNCHECKED
    # This loads boto3, which a check on one machine should not wait for.
    from watchbill.sinks.sns import email_subscription

    return email_subscription(sink.target)


def _secret(ctx: Context, sink: Sink) -> Secret:
    """Reads the secret as a sweep would, and sends nothing."""
    if ctx.secret_of is None:
        return Secret.UNCHECKED
    try:
        stored_address(sink, ctx.secret_of)
    except Unreadable:
        return Secret.UNUSABLE
    except Unreachable:
        return Secret.UNREADABLE
    return Secret.USABLE


def backlogs(ctx: Context, request: TeamPageRequest) -> Page[Backlog]:
    items, after = ctx.store.page(
        Partition.OUTBOX.of(request.team), after=from_cursor(request.cursor)
    )
    return Page([stored_backlog(item) for item in items], to_cursor(after))
