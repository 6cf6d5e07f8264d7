"""Heartbeats and the roster."""

from collections.abc import Mapping
from datetime import datetime

from msgspec.structs import asdict

from watchbill.fold import presence
from watchbill.fold.errors import LeaseLost, NotGranted, Unreachable, Unreadable
from watchbill.fold.presence import Activity, AgentPresence, Presence
from watchbill.fold.roles import claims, mail
from watchbill.fold.roles.tenure import Holding
from watchbill.fold.times import parse_time
from watchbill.operations.base import Page, TeamAtRequest
from watchbill.operations.presence import BeatReply, BeatRequest, NotRenewed, Renewed
from watchbill.repository.bulk import page_of
from watchbill.repository.context import Context
from watchbill.repository.layout import Partition, presence_key
from watchbill.repository.records import decode, encode, from_cursor, if_readable
from watchbill.repository.roles import OpenRole, change_role
from watchbill.store.protocol import Item, Put


def beat(ctx: Context, request: BeatRequest) -> BeatReply:
    now = ctx.clock()
    until = None if request.until is None else parse_time("until", request.until)
    said = {
        "last_seen": now,
        "workstreams": request.workstreams,
        "summary": request.summary,
        "activity": _activity(ctx, request, now),
        "engagement": presence.engagement(request.engagement, until, now),
    }
    stored = _store_beat(ctx, request, {name: v for name, v in said.items() if v is not None})

    renewed, lost, unknown = [], [], []
    for role in request.roles:
        try:
            renewed.append(_renew(ctx, request, role))
        except (LeaseLost, NotGranted) as error:
            lost.append(NotRenewed(role=role, reason=str(error), note=error.note))
        except (Unreachable, Unreadable) as error:
            unknown.append(NotRenewed(role=role, reason=str(error)))
    return BeatReply(
        **asdict(presence.describe(stored, now)),
        renewed=tuple(renewed),
        lost=tuple(lost),
        unknown=tuple(unknown),
    )


def _activity(ctx: Context, request: BeatRequest, now: datetime) -> Activity | None:
    if request.activity is None:
        return None
    item = ctx.store.get(presence_key(request.team, request.agent))
    before = if_readable(item, Presence) if item else None
    return Activity.after(
        before.activity if before else None, request.activity, request.reason, now
    )


def _store_beat(ctx: Context, request: BeatRequest, said: Mapping[str, object]) -> Presence:
    key = presence_key(request.team, request.agent)
    fields = {name: encode(value) for name, value in said.items()}
    item = ctx.store.merge(key, fields, first={"agent": encode(request.agent)})
    try:
        return decode(item, Presence)
    except Unreadable:
        # What the beat left out is damaged, so there is nothing to keep.
        body = encode({"agent": request.agent, **said})
        ctx.store.commit([Put(key, body, None)])
        return decode(Item(key, body, item.version), Presence)


def _renew(ctx: Context, request: BeatRequest, name: str) -> Renewed:
    session = request.sessions.get(name) or request.session or ""

    def decide(opened: OpenRole) -> Renewed:
        lease = claims.renew(opened.change, request.agent, session)
        if request.activity and isinstance(lease, Holding):
            mail.report(opened.change, lease, request.activity, request.reason)
        role = opened.change.role
        return Renewed(role=role.name, token=lease.token, expires_at=role.expiry(lease))

    return change_role(ctx, request.team, name, decide)


def roster(ctx: Context, request: TeamAtRequest) -> Page[AgentPresence]:
    at = ctx.instant(request.at)
    items, after = ctx.store.page(
        Partition.PRESENCE.of(request.team), after=from_cursor(request.cursor)
    )
    return page_of(((item.key.sort, presence_of(item, at)) for item in items), after)


def presence_of(item: Item, at: datetime) -> AgentPresence:
    try:
        return presence.describe(decode(item, Presence), at)
    except Unreadable as error:
        return presence.unknown(item.key.sort, str(error), at)
