"""What a sweep does about one role's incidents.

`incident.py` has their states, and `conditions/` the kinds of trouble.
"""

from collections.abc import Callable, Iterable
from datetime import datetime
from functools import cache, partial
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from watchbill.fold.alerts import trouble
from watchbill.fold.alerts.alert import RECOVERED, Alert, alert_id
from watchbill.fold.alerts.chain import HoldersOf, first_told, includes, page_from, who_was_paged
from watchbill.fold.alerts.conditions import VACANT, Condition, condition, conditions_of
from watchbill.fold.alerts.incident import (
    Acknowledge,
    Acknowledged,
    Acknowledgement,
    Due,
    Incident,
    Page,
    PageSent,
    Paging,
    PastIncident,
    Recovering,
    Recovery,
    Restart,
    Skip,
)
from watchbill.fold.alerts.markers import Marker, mark
from watchbill.fold.alerts.pages import acknowledgement, news, page, write_to
from watchbill.fold.alerts.sinks import Destination, Reach
from watchbill.fold.errors import NotFound, PastLimit
from watchbill.fold.limits import LONGEST_ACK_SECONDS
from watchbill.fold.names import distinct, identity
from watchbill.fold.outages import Outage
from watchbill.fold.roles.change import RoleChange
from watchbill.fold.roles.events import EventKind
from watchbill.fold.roles.role import Role
from watchbill.fold.roles.status import escalation_due, is_overdue
from watchbill.fold.times import HOUR, MINUTE, after, iso, spell_duration, stamp

ACK_SECONDS = 4 * HOUR
LONGEST_GRACE_SECONDS = 5 * MINUTE
# An incident remembers this many who heard of it, the latest first. One round pages at most 31.
HEARD_KEPT = 32
# One write holds 100 items. Past this many messages and ends, the rest wait for the next look.
MESSAGES_AT_ONCE = 8


class Sweeper(NamedTuple):
    """What the rules need from the sweep."""

    fallback: str
    holders_of: HoldersOf
    new_secret: Callable[[], str]
    outage: Outage | None = None
    # The sinks that serve the role's team. They are read only if a page is due.
    sinks: Callable[[], Iterable[Destination]] = tuple


class Review(msgspec.Struct):
    """All of it is stored in one write, with the role and its messages."""

    marker: Marker | None = None
    # Who got today's notice of the vacancy.
    noticed: tuple[str, ...] = ()
    alerts: list[Alert] = []
    # The incidents that are no longer suppressed, so that their deliveries go on.
    resumed: list[str] = []
    ended: list[PastIncident] = []
    # Set if an alert waits for holders to return after an outage.
    grace_until: datetime | None = None


def review(change: RoleChange, sweeper: Sweeper) -> Review:
    # Several incidents may page one role's holders, who are then read once.
    found, sweeper = Review(), sweeper._replace(holders_of=cache(sweeper.holders_of))
    change.follow_incidents(change.now)
    for row in conditions_of(change.role):
        if len(change.messages) + len(found.ended) > MESSAGES_AT_ONCE:
            break
        if incident := change.role.incident(row.key):
            _pass_on_news(change, incident, sweeper, found)
        since = row.troubled_since(change.role, change.now)
        if since and not row.is_suppressed(change.role, change.now):
            _open_or_page(change, row, since, sweeper, found)
    vacant_since = VACANT.troubled_since(change.role, change.now)
    if not vacant_since or _grace_until(change.role, vacant_since, sweeper.outage) <= change.now:
        _daily_notice(change, found, sweeper.fallback)
    return found


def acknowledge(
    change: RoleChange, by: str, seconds: float | None, note: str, by_link: bool = False
) -> None:
    """Stop the role's pages for a while. The next sweep tells those who heard."""
    if (seconds := seconds or ACK_SECONDS) > LONGEST_ACK_SECONDS:
        limit = spell_duration(LONGEST_ACK_SECONDS)
        raise PastLimit(f"an acknowledgement lasts {limit} at most; for longer, park the role")
    until = after(change.now, seconds)
    ack = Acknowledgement(by=by, at=change.now, until=until, note=note, by_link=by_link)
    change.update(ack=ack)
    detail = f"by {by} until {stamp(until)}" + (f": {note}" if note else "")
    # One that is recovering is included, since it may relapse.
    for incident in trouble.acknowledgeable(change.role):
        taken = incident.after(Acknowledge(ack.at, ack if incident.pages else None))
        change.put_incident(replace(taken, acks=(*taken.acks[:1], ack)) if taken.is_open else taken)
    for incident in trouble.acknowledgeable(change.role):
        if incident.is_open:
            change.record(EventKind.ACKNOWLEDGED, detail=detail, about=incident.kind, by=by)


def unacknowledge(change: RoleChange, by: str) -> None:
    """Make the role's acknowledgement run out now, so that the next sweep pages the maintainer."""
    role = change.role
    if not (ack := role.ack) or ack.until <= change.now:
        raise NotFound(f"role {role.name} in team/{role.team} has no acknowledgement to take back")
    change.update(ack=replace(ack, until=change.now))
    for incident in trouble.acknowledgeable(role):
        if taken := incident.acknowledged:
            # If its news has not gone out yet, it is no longer true.
            change.put_incident(incident.after(Acknowledge(taken.at)))
    for incident in trouble.acknowledgeable(role):
        if incident.is_open:
            detail = f"{by} took back the acknowledgement by {ack.by}"
            change.record(EventKind.UNACKNOWLEDGED, detail=detail, about=incident.kind, by=by)


def _pass_on_news(change: RoleChange, incident: Incident, sweeper: Sweeper, found: Review) -> None:
    """Resume a suppressed incident if it may go on, and send its acknowledgement or recovery."""
    role, kind, now = change.role, incident.kind, change.now
    # While a role cannot be read, its other incidents are not known to have changed.
    may_go_on = not incident.is_open or not condition(kind).is_suppressed(role, now)
    if incident.suppressed and may_go_on and not role.unread_import:
        found.resumed.append(incident.id)
        incident = replace(incident.after(Restart()), suppressed=False)
        change.put_incident(incident)

    def tell(alert: Alert) -> None:
        found.alerts.append(alert)
        write_to(change, incident.inboxes, alert)

    state, is_due = incident.state, trouble.recovery_due(role, incident) <= now
    if isinstance(state, Recovering) and is_due and not role.unread_import:
        holders = (state.by,) if state.by and role.exists else ()
        ended_at = max(state.at, taken.at) if (taken := incident.acknowledged) else state.at
        # Nobody has heard of trouble that came and went under an acknowledgement.
        if incident.pages:
            recovery = news(role, incident, RECOVERED, ended_at, sweeper.fallback)
            tell(replace(recovery, agents=holders, detail=condition(kind).recovery_detail(role)))
        change.drop_incident(kind)
        found.ended.append(trouble.as_past(role, incident, state))
        others = (each for each in role.recoveries if each.kind != kind)
        if not condition(kind).is_trouble:
            return
        if role.exists:
            change.update(recoveries=(*others, Recovery(kind=kind, at=state.at)))
        detail = f"no longer {kind}"
        change.record(EventKind.RECOVERED, detail=detail, about=kind, since=incident.opened_at)
    elif ack := incident.untold_ack:
        tell(acknowledgement(role, incident, ack, sweeper.fallback))
        change.put_incident(incident.after(Acknowledge(ack.at)))


def _open_or_page(
    change: RoleChange, row: Condition, since: datetime, sweeper: Sweeper, found: Review
) -> None:
    """Open an incident for trouble that has none, and page the next step if it is due."""
    role, kind, now = change.role, row.kind, change.now
    if row.is_trouble and (grace_until := _grace_until(role, since, sweeper.outage)) > now:
        found.grace_until = grace_until
        return
    incident = role.incident(row.key) or _open(change, row, since)
    step, due = trouble.next_page(role, incident)
    if (incident.pages or incident.acknowledged) and due > now:
        return
    state = incident.open_state
    passed = state.passed if step and isinstance(state, Paging) else None
    reach = Reach(sweeper.sinks(), row.starts_replacement)
    keeps_out = partial(row.keeps_out, role)
    reached = page_from(
        role, passed, sweeper.fallback, sweeper.holders_of, reach.has_sink, keeps_out
    )
    told, inboxes = reached.told, reached.inboxes
    if not told:
        # The rest of the chain is vacant, so the next round may be due already.
        change.put_incident(incident.after(Skip(reached.passed)))
        _open_or_page(change, row, since, sweeper, found)
        return
    if step == 0 and row is not VACANT:
        inboxes = distinct(*first_told(role, sweeper.fallback, keeps_out), *inboxes)
    still_unreached = (each for each in incident.unreached if not includes(told, each))
    sent = PageSent(at=now, to=told[: trouble.NAMES_LOGGED])
    incident = replace(
        incident.after(Page(reached.passed)),
        acks_expired=incident.acks_expired + bool(incident.acknowledged and incident.pages),
        secret=incident.secret or sweeper.new_secret(),
        recipients=distinct(*told, *incident.recipients)[:HEARD_KEPT],
        inboxes=distinct(*inboxes, *incident.inboxes)[:HEARD_KEPT],
        unreached=distinct(*reached.unreached, *still_unreached)[:HEARD_KEPT],
        replacing=not incident.pages and all(map(reach.is_replacement, told)),
        pages=incident.pages + 1,
        paged_at=now,
        page_log=(*incident.page_log[: trouble.PAGES_LOGGED - 1], sent),
    )
    change.put_incident(incident)
    found.alerts.append(alert := page(change, incident, told, sweeper.fallback, reached.step))
    write_to(change, inboxes, alert)
    detail = f"{kind}: {who_was_paged(told, reached.unreached)}"
    paged = tuple(each for each in told if each not in reached.unreached)
    change.record(EventKind.PAGED, detail=detail, about=kind, told=paged)


def _grace_until(role: Role, since: datetime, outage: Outage | None) -> datetime:
    """After an outage, holders get their SLA to return, up to five minutes."""
    if (
        outage is None
        or role.unread_import
        or since <= outage.since
        or role.unattended_since >= outage.until
    ):
        return since
    return after(outage.until, min(role.sla_seconds, LONGEST_GRACE_SECONDS))


def _open(change: RoleChange, row: Condition, troubled_at: datetime) -> Incident:
    role, kind = change.role, row.key
    since = row.first_sign_at(role) or troubled_at
    ack = trouble.covering_ack(role, kind, change.now)
    incident = Incident(
        id=alert_id(role.team, role.name, kind, iso(since), role.events),
        kind=kind,
        since=since,
        state=Acknowledged(at=ack.at) if ack else Due(),
        recipients=(),
        acks=(ack,) if ack else (),
        flapping=any(
            each.kind == kind and troubled_at < each.at + trouble.FLAPPING
            for each in role.recoveries
        ),
    )
    change.put_incident(incident)
    return incident


def _daily_notice(change: RoleChange, found: Review, fallback: str) -> None:
    """One marker and one notice of a vacancy in a UTC day, whatever the sinks are told."""
    by_hand, due = change.role.hand_notices, escalation_due(change)
    incident = change.role.incident(VACANT.kind)
    if by_hand is not None and (incident or not is_overdue(change)):
        change.update(hand_notices=None)
    if incident is None or not (due or (by_hand is not None and is_overdue(change))):
        return
    told = first_told(change.role, fallback)
    if due:
        found.marker = mark(change, change.now.date(), detail="to " + ", ".join(told))
    had = () if due else set(map(identity, by_hand or ()))
    found.noticed = tuple(member for member in told if identity(member) not in had)
    write_to(change, found.noticed, page(change, incident, told, fallback), daily=True)
