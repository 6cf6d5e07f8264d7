"""Taking a role and keeping it: the claim table."""

from datetime import datetime, timedelta
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from watchbill.fold.errors import BadInput, LeaseLost, NotGranted, PastLimit, Unreadable
from watchbill.fold.limits import FRESH_LEASES, HOLD_TTL_SECONDS
from watchbill.fold.names import HOST_AGENT_PREFIX, identity, same
from watchbill.fold.notes import Note, Remark
from watchbill.fold.record import OpenEnum, recast
from watchbill.fold.roles import queue, refusals, runs, supervision
from watchbill.fold.roles.change import Reach, RoleChange
from watchbill.fold.roles.ending import Cause, Ending
from watchbill.fold.roles.events import EventKind
from watchbill.fold.roles.role import Role, named
from watchbill.fold.roles.tenure import (
    Contending,
    Ended,
    Fresh,
    Granted,
    Holding,
    Lease,
    Offered,
)
from watchbill.fold.times import spell_hours

DISPLACED_KEPT = 4
REFRESH_IDS_KEPT = 2
# An offer lasts at least this long after the old holder's lease would have run out.
ADOPTION_SECONDS = 15

Renewed = TypeVar("Renewed", bound=Fresh)


class Claim(msgspec.Struct, frozen=True):
    """A summary or TTL of None keeps what the tenure has."""

    agent: str
    session: str = ""
    summary: str | None = None
    ttl_seconds: float | None = None
    if_free: bool = False
    token: int | None = None
    takeover: bool = False
    request_id: str | None = None
    # A hold makes it, and will say when the work has stopped.
    supervised: bool = False
    undefined_ok: bool = False
    # Join the queue instead of being refused.
    wait: bool = False
    # The server has kept this request waiting, so its caller may have died meanwhile.
    delayed: bool = False
    # The request that began the tenure of `token`, which may go on if it has only lapsed.
    resumes: str | None = None
    # The hold has heard the answer of this time, which said that the role has a seat limit.
    staked_at: datetime | None = None
    # The hold keeps no deadline while it has no seat at stake.
    runs_on: bool = False

    @property
    def mutex(self) -> bool:
        """It never contends, and takes over only if it says so."""
        return self.if_free or self.wait or self.supervised


class Outcome(OpenEnum):
    GRANTED = "granted"
    REFRESHED = "refreshed"
    TAKEN_OVER = "taken_over"
    ADOPTED = "adopted"
    RESUMED = "resumed"
    CONTENDING = "contending"
    # A takeover has ended the old tenure, and must wait for its work to stop.
    WAITING = "waiting"


class Claimed(msgspec.Struct, frozen=True):
    outcome: Outcome
    lease: Fresh
    note: Note | None = None


def claim(change: RoleChange, asked: Claim) -> Claimed:
    """The claim table. The first row that matches wins."""
    role = change.role
    if (token := asked.token) is not None:
        if asked.resumes and supervision.may_resume(
            change, asked.agent, asked.session, token, ending_of(role, token)
        ):
            return Claimed(Outcome.RESUMED, _resume(change, asked, token))
        return _refresh(change, tenure(change, token, asked.agent), asked)
    _require_known_policy(role)
    require_own_id(role, asked.agent)
    if role.defined is None and asked.mutex and not asked.undefined_ok:
        # It would count as shared, so a mistyped name would let two callers in.
        raise BadInput(Remark.NO_MUTEX(**named(role)))
    own = fresh_lease(role, asked.agent)

    if own and asked.session in own.displaced and not asked.takeover:
        raise refusals.displaced(change, own)

    if isinstance(own, Granted) and own.open_to(asked.session):
        return _refresh(change, own, asked)
    if isinstance(own, Granted) and (asked.takeover or not asked.mutex):
        return _take_over(change, own, asked)

    holder = rival(role, asked.agent)
    if holder and not asked.mutex:
        return _contend(change, own, holder, asked)
    if not queue.has_turn(change, asked.agent, asked.session):
        raise refusals.no_seat(change, asked.agent)
    no_wait = asked.wait and role.holders and not role.config.seats
    note = Remark.NO_SEAT_LIMIT(**named(role), holder=role.holders[0].agent) if no_wait else None
    return Claimed(Outcome.GRANTED, _grant(change, asked, EventKind.CLAIMED), note)


def _resume(change: RoleChange, asked: Claim, token: int) -> Holding:
    """The token stays, because the work has it in its environment and it fences nobody out."""
    own = change.role.lease_of(asked.agent)
    supervision.welcome_back(change, own, token)
    asked = replace(asked, request_id=asked.resumes, summary=own and own.summary, supervised=True)
    # Under a schedule it is the same run, which `max_run` counts from its start.
    since = own.since if own and change.role.runs else change.now
    lease = recast(_terms(change, asked), Holding, token=token, since=since, runs_on=True)
    return _attend(change, lease, asked, EventKind.RESUMED)


def claim_or_wait(change: RoleChange, asked: Claim) -> Claimed | NotGranted:
    """A refusal that is returned, and not raised, may have changed the queue."""
    try:
        claimed = claim(change, asked)
    except NotGranted as refusal:
        if not asked.wait:
            raise
        own = fresh_lease(change.role, asked.agent)
        # An offer is kept for this caller already, so it needs no place.
        if asked.token is None and not (isinstance(own, Granted) and own.open_to(asked.session)):
            queue.wait(change, asked.agent, asked.session, asked.request_id)
            if isinstance(own, Contending) and own.session == asked.session:
                _stop_contending(change, own, asked)
        return refusals.told_when(change, asked.agent, asked.session, refusal)
    if claimed.outcome is Outcome.WAITING and (
        stopping := refusals.still_stopping(change, asked.agent)
    ):
        # The caller is refused for now, but must hear that it has ended another session.
        stopping.facts["warnings"] = (claimed.note.text(),) if claimed.note else ()
        return refusals.told_when(change, asked.agent, asked.session, stopping)
    return claimed


def _stop_contending(change: RoleChange, lease: Contending, asked: Claim) -> None:
    change.end(lease)
    change.spend_claims(lease, but=asked.request_id)
    change.record(EventKind.RELEASED, lease, detail="joined the queue")


def renew(change: RoleChange, agent: str, session: str) -> Fresh:
    """Refresh the session's tenure, and never begin one: its holder must learn of a loss."""
    lease = own_tenure(change, agent, session)
    if not lease.open_to(session):
        raise LeaseLost(f"another session holds {change.role.name} as {lease.agent}")
    return _refresh(change, lease, Claim(agent, session)).lease


def tenure(change: RoleChange, token: int, agent: str | None = None) -> Granted:
    """The fresh lease that a token proves."""
    _require_known_policy(change.role)
    for lease in change.role.granted:
        if lease.token == token and (agent is None or same(lease.agent, agent)):
            return lease
    whose = f" for {agent}" if agent else ""
    raise LeaseLost(
        f"token {token} is not valid{whose} on {change.role.name}: that tenure is over; "
        "stop acting in the role, or claim it again",
        granted=False,
        token=None,
        ending=msgspec.to_builtins(ending_of(change.role, token)),
    )


def ending_of(role: Role, token: int) -> Ending | None:
    """How a tenure ended. The role knows for as long as a hold could still be running."""
    for ending in (*(each.ending for each in role.stopping), role.last_holder):
        if ending and ending.token == token:
            return ending
    for lease in role.leases:
        if lease.token == token and isinstance(lease, Ended):
            return Ending(agent=lease.agent, until=lease.lapsed_at, cause=Cause.LAPSED, token=token)
    return None


def ttl_note(role: Role, asked: Claim) -> Note | None:
    # A hold always sends a ttl, and nobody need be warned about one that they did not choose.
    if asked.supervised and asked.ttl_seconds == HOLD_TTL_SECONDS:
        return None
    if asked.token is None and asked.ttl_seconds and asked.ttl_seconds > role.longest_lease_seconds:
        sla = spell_hours(role.config.sla_hours)
        return Remark.TTL_PAST_SLA(sla=sla, role=role.name)
    return None


def _refresh(change: RoleChange, lease: Granted, asked: Claim) -> Claimed:
    if isinstance(lease, Offered):
        return Claimed(Outcome.ADOPTED, _adopt(change, lease, asked))
    role, note = change.role, None
    calm = not (change.changed or role.incidents or role.failures)
    renewed = _renewed(change, lease, asked)
    if asked.session != lease.session:
        asked = replace(asked, supervised=False, staked_at=None)
        if _length(role, renewed) < _length(role, lease):
            # The holder is counting on the length that it was told.
            renewed = replace(renewed, ttl_seconds=lease.ttl_seconds)
            note = Remark.TTL_OF_ANOTHER_SESSION()
    if lease.ends_by:
        # A second copy of a waiter's claim may have been kept too, and is no sign of life.
        renewed = replace(renewed, ends_by=_ends_by(change, asked))
    # A repair learns from the history that a hold is running, so its arrival is an event.
    arrived = asked.supervised and not lease.supervised
    renewed = _attend(change, renewed, asked, EventKind.ADOPTED if arrived else None)
    no_shorter = renewed.ttl_seconds == lease.ttl_seconds and not renewed.ends_by
    if calm and no_shorter and not change.events:
        change.reach = Reach.NOTHING
    return Claimed(Outcome.REFRESHED, renewed, note)


def _adopt(change: RoleChange, offer: Offered, asked: Claim) -> Holding:
    refusals.require_stopped(change, offer.agent)
    terms = replace(
        _renewed(change, offer, asked),
        since=change.now,
        session=asked.session,
        ttl_seconds=asked.ttl_seconds,
        claim_id=asked.request_id,
        ends_by=_ends_by(change, asked),
    )
    return _begin(change, terms, asked, EventKind.ADOPTED)


def _contend(change: RoleChange, own: Fresh | None, holder: Granted, asked: Claim) -> Claimed:
    lease: Fresh
    if own:
        renewed = _renewed(change, own, asked)
        lease = change.renew(
            replace(renewed, claim_id=own.claim_id or asked.request_id), claimed=True
        )
    else:
        lease = change.grant(_terms(change, asked), Contending)
        change.record(EventKind.CONTESTED, lease, detail=f"held by {holder.agent}")
    note = Remark.CONTENDING(holder=holder.agent, role=change.role.name, agent=lease.agent)
    return Claimed(Outcome.CONTENDING, lease, note)


def _take_over(change: RoleChange, own: Granted, asked: Claim) -> Claimed:
    sessions = (*(each for each in own.displaced if each != asked.session), own.session)
    sessions, note = sessions[-DISPLACED_KEPT:], refusals.about(Remark.TAKEOVER, change, own)
    change.end(own, Cause.TAKEN_OVER)
    change.spend_claims(own, but=asked.request_id)
    asked = replace(asked, agent=own.agent)
    if not change.role.awaited(asked.agent):
        lease = _grant(change, asked, EventKind.TAKEN_OVER, sessions)
        return Claimed(Outcome.TAKEN_OVER, lease, note)
    # The caller gets an offer, so that nobody else takes the role while it waits.
    offered = offer(change, asked, displaced=sessions)
    change.record(EventKind.TAKEN_OVER, offered)
    return Claimed(Outcome.WAITING, offered, note)


def _grant(
    change: RoleChange, asked: Claim, kind: EventKind, displaced: tuple[str, ...] = ()
) -> Holding:
    terms = replace(_terms(change, asked), displaced=displaced, ends_by=_ends_by(change, asked))
    return _begin(change, terms, asked, kind)


def _begin(change: RoleChange, terms: Lease, asked: Claim, kind: EventKind) -> Holding:
    supervision.merge_running_on(change)
    run = runs.begin(change)
    return _attend(change, change.grant(terms, Holding), asked, kind, **run)


def offer(
    change: RoleChange, asked: Claim, seconds: float = 0, displaced: tuple[str, ...] = ()
) -> Offered:
    """Keep a seat for an agent to adopt. The offer outlasts any wait for earlier work to stop."""
    last = refusals.last_to_stop(change.role.awaited(asked.agent))
    wait = (last.until - change.now).total_seconds() if last else 0
    seconds = max(seconds, wait + ADOPTION_SECONDS)
    terms = replace(_terms(change, asked), ttl_seconds=seconds, displaced=displaced)
    return change.grant(terms, Offered)


def _ends_by(change: RoleChange, asked: Claim) -> datetime | None:
    """A waiter that may have died gets no longer than its place would have lasted."""
    return change.now + queue.PLACE if asked.delayed else None


def _attend(
    change: RoleChange, lease: Holding, asked: Claim, kind: EventKind | None, **facts: Any
) -> Holding:
    """Store a holder's claim, which restarts the vacancy clock."""
    if change.role.unread_import:
        kind = kind or EventKind.CLAIMED
    if asked.supervised or lease.supervised:
        runs_on = lease.runs_on or (asked.supervised and asked.runs_on)
        seatless_at = supervision.seatless_at(change, lease, asked.staked_at) if runs_on else None
        promised = supervision.promised_until(change, lease)
        lease = replace(lease, promised_until=promised, runs_on=runs_on, seatless_at=seatless_at)
    change.renew(lease, claimed=True)
    change.update(exists=True, unattended_since=change.now, unread_import=None)
    queue.leave(change, lease.agent, lease.session)
    if kind:
        change.record(kind, lease, **facts)
    change.forgive_failures(change.now)
    return lease


def _terms(change: RoleChange, asked: Claim) -> Contending:
    """The terms of a new lease, which has no token until it is granted."""
    earlier = change.role.lease_of(asked.agent)
    if not isinstance(earlier, Fresh) and not has_room(change.role):
        raise PastLimit(
            f"role {change.role.name} has {FRESH_LEASES} fresh leases, which is the limit; "
            "release or evict one, or split the role"
        )
    supervision.forget_old_work(change)
    return Contending(
        agent=earlier.agent if earlier else asked.agent,
        since=change.now,
        refreshed_at=change.now,
        session=asked.session,
        ttl_seconds=asked.ttl_seconds,
        summary=asked.summary or "",
        claim_id=asked.request_id,
    )


def has_room(role: Role) -> bool:
    """Whether the record has room for one more lease."""
    return len(role.fresh_leases) < FRESH_LEASES


def _renewed(change: RoleChange, lease: Renewed, asked: Claim) -> Renewed:
    ids = lease.refresh_ids
    if asked.token is None and asked.request_id not in (None, lease.claim_id, *ids):
        ids = (*ids, str(asked.request_id))[-REFRESH_IDS_KEPT:]
    return replace(
        lease,
        refreshed_at=change.now,
        refreshes=lease.refreshes + 1,
        refresh_ids=ids,
        ends_by=None,
        ttl_seconds=asked.ttl_seconds or lease.ttl_seconds,
        summary=lease.summary if asked.summary is None else asked.summary,
    )


def _length(role: Role, lease: Holding) -> timedelta:
    return role.own_expiry(lease) - lease.refreshed_at


def fresh_lease(role: Role, agent: str) -> Fresh | None:
    lease = role.lease_of(agent)
    return None if isinstance(lease, Ended) else lease


def own_tenure(change: RoleChange, agent: str, session: str) -> Granted:
    _require_known_policy(change.role)
    lease = change.role.lease_of(agent)
    if not isinstance(lease, Granted):
        raise LeaseLost(f"{agent} does not hold {change.role.name}; claim it first")
    if session in lease.displaced:
        raise refusals.displaced(change, lease)
    return lease


def rival(role: Role, agent: str) -> Granted | None:
    """Another agent's valid token on an exclusive role."""
    if not role.exclusive:
        return None
    return next((each for each in role.granted if not same(each.agent, agent)), None)


def _require_known_policy(role: Role) -> None:
    if role.unread_import and role.unread_import.document:
        raise Unreadable(role.unread_import.cause)


def require_own_id(role: Role, agent: str) -> None:
    if identity(agent).startswith(HOST_AGENT_PREFIX) and role.exclusive:
        raise BadInput(Remark.HOST_AGENT(agent=agent, role=role.name))
