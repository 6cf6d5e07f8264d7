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
from watchbill.fold.roles import queue, refusals, runs
from watchbill.fold.roles.change import Reach, RoleChange
from watchbill.fold.roles.ending import Cause, Ending, Failures
from watchbill.fold.roles.events import EventKind
from watchbill.fold.roles.role import Role, named
from watchbill.fold.roles.tenure import (
    UNKNOWN_HOLDER,
    Contending,
    Ended,
    Fresh,
    Granted,
    Holding,
    Lease,
    Offered,
    RunningOn,
)
from watchbill.fold.times import epoch_ms, spell_hours

DISPLACED_KEPT = 4
REFRESH_IDS_KEPT = 2
RUNNING_ON_KEPT = 8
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
    # No hold is behind it, so nothing goes by its answer.
    ping: bool = False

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
    if asked.token is not None and asked.resumes and _may_resume(change, asked, asked.token):
        return Claimed(Outcome.RESUMED, _resume(change, asked, asked.token))
    if asked.token is not None:
        return _refresh(change, tenure(change, asked.token, asked.agent), asked)
    _require_known_policy(role)
    require_own_id(role, asked.agent)
    if asked.mutex and role.defined is None and not asked.undefined_ok:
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


def seat_at_stake(role: Role, agent: str) -> bool:
    """Whether a lapse would give another its seat, or a message that it has taken.

    Sessions of one agent take turns on any role.
    """
    if role.config.seats or any(same(each.agent, agent) for each in role.waiting):
        return True
    return any(same(taken.agent, agent) for _, taken in role.mailbox.taken)


def stake_to_confirm(change: RoleChange, lease: Fresh) -> datetime | None:
    """A hold that has run with no seat limit is asked to confirm that it has heard of one."""
    unconfirmed = isinstance(lease, Holding) and lease.seatless_at
    return change.now if unconfirmed and change.role.config.seats else None


def _may_resume(change: RoleChange, asked: Claim, token: int) -> bool:
    """The role may have forgotten the lease. An end on purpose has then retired its claim's id."""
    role = change.role
    own, ending = role.lease_of(asked.agent), ending_of(role, token)
    if role.defined is None or role.unread_import or role.config.seats or role.awaited(asked.agent):
        return False
    if own:
        lapsed = isinstance(own, Ended) and (own.token, own.session) == (token, asked.session)
        return lapsed and (ending is None or ending.resumable)
    # After a restore, the token may be later than any that the role knows.
    issued = token <= max(role.last_token, epoch_ms(change.now))
    in_use = any(each.token == token for each in role.leases)
    return (
        issued
        and not in_use
        and (ending is None or (ending.resumable and same(ending.agent, asked.agent)))
    )


def _resume(change: RoleChange, asked: Claim, token: int) -> Holding:
    """The token stays, because the work has it in its environment and it fences nobody out."""
    own, failures = change.role.lease_of(asked.agent), change.role.failures
    if failures and _counted_in(failures, own):
        # The hold has come back, so it had not vanished.
        count = failures.count - 1
        change.update(failures=replace(failures, count=count) if count else None)
    terms = _terms(change, replace(asked, request_id=asked.resumes, summary=own and own.summary))
    if own and change.role.runs:
        # It is the same run, which `max_run` counts from its start.
        terms = replace(terms, since=own.since)
    change.update(last_token=max(change.role.last_token, token))
    for each in change.role.running_on:
        if each.token == token:
            change.end(each)
    lease = recast(terms, Holding, token=token)
    return _attend(change, lease, replace(asked, supervised=True), EventKind.RESUMED)


def _counted_in(failures: Failures, lease: Lease | None) -> bool:
    if isinstance(lease, Ended):
        return lease.vanished and failures.since <= lease.lapsed_at
    # The role forgets a lease when many lapse together, and then they all ended alike.
    return failures.last.cause is Cause.VANISHED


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
    if asked.ttl_seconds and asked.ttl_seconds > role.longest_lease_seconds and asked.token is None:
        sla = spell_hours(role.config.sla_hours)
        return Remark.TTL_PAST_SLA(sla=sla, role=role.name)
    return None


def _refresh(change: RoleChange, lease: Granted, asked: Claim) -> Claimed:
    calm = not (change.changed or change.role.incidents or change.role.failures)
    if isinstance(lease, Offered):
        return Claimed(Outcome.ADOPTED, _adopt(change, lease, asked))
    renewed, note = _renewed(change, lease, asked), None
    if asked.session != lease.session and _length(change, renewed) < _length(change, lease):
        # The holder is counting on the length that it was told.
        renewed = replace(renewed, ttl_seconds=lease.ttl_seconds)
        note = Remark.TTL_OF_ANOTHER_SESSION()
    if lease.ends_by:
        # A second copy of a waiter's claim may have been kept too, and is no sign of life.
        renewed = replace(renewed, ends_by=_ends_by(change, asked))
    if asked.session != lease.session:
        asked = replace(asked, supervised=False, staked_at=None)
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
    _merge_running_on(change)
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
        # The hold may never hear of a shorter lease, so an earlier promise still stands.
        promised = max(lease.promised_until or change.now, change.role.own_expiry(lease))
        seatless_at = _seatless_at(change, lease, asked)
        lease = replace(lease, promised_until=promised, seatless_at=seatless_at)
    change.renew(lease, claimed=True)
    change.update(exists=True, unattended_since=change.now, unread_import=None)
    queue.leave(change, lease.agent, lease.session)
    if kind:
        change.record(kind, lease, **facts)
    change.forgive_failures(change.now)
    return lease


def _seatless_at(change: RoleChange, lease: Holding, asked: Claim) -> datetime | None:
    if not (change.role.config.seats or asked.ping):
        return change.now
    # A late copy of a renewal may confirm an answer that a later one has overruled.
    confirmed = asked.staked_at and lease.seatless_at and asked.staked_at > lease.seatless_at
    return None if confirmed else lease.seatless_at


def _merge_running_on(change: RoleChange) -> None:
    """Holds that were killed never report, and listing them all would make every refresh dearer."""
    named_holds = [each for each in change.role.running_on if each.token]
    for each in named_holds[:-RUNNING_ON_KEPT]:
        change.end(each)
        change.renew(RunningOn(agent=UNKNOWN_HOLDER))


def _terms(change: RoleChange, asked: Claim) -> Contending:
    """The terms of a new lease, which has no token until it is granted."""
    earlier = change.role.lease_of(asked.agent)
    if not isinstance(earlier, Fresh) and not has_room(change.role):
        raise PastLimit(
            f"role {change.role.name} has {FRESH_LEASES} fresh leases, which is the limit; "
            "release or evict one, or split the role"
        )
    _forget_old_work(change)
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


def _forget_old_work(change: RoleChange) -> None:
    """Holds that never report must not fill the record.

    Work that nobody waits for goes first. Other work goes only if enough outlasts it to fill every
    seat that a role can have.
    """
    for each in sorted(
        change.role.stopping, key=lambda each: (each.awaited, each.exclusive, each.until)
    ):
        leases = 0 if each.awaited else len(change.role.fresh_leases) + 1
        if len(change.role.stopping) + leases > FRESH_LEASES:
            change.end(each)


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


def _length(change: RoleChange, lease: Holding) -> timedelta:
    return change.role.own_expiry(lease) - lease.refreshed_at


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
