"""Why a role is not granted, as its caller is told."""

from collections.abc import Iterable
from typing import Any

from watchbill.fold.errors import BadInput, LeaseLost, NotGranted
from watchbill.fold.names import same
from watchbill.fold.notes import Note, Remark
from watchbill.fold.roles import queue
from watchbill.fold.roles.change import RoleChange
from watchbill.fold.roles.role import Role, Status, named
from watchbill.fold.roles.tenure import Lease, Stopping, Unstopped
from watchbill.fold.times import age, stamp


def no_seat(change: RoleChange, agent: str) -> NotGranted:
    role, seats = change.role, change.role.config.seats
    own = [each for each in role.granted if same(each.agent, agent)]
    full = seats is not None and len(role.granted) >= seats
    if own or (full and len(role.granted) == 1):
        holder = (own or role.granted)[0]
        return _refusal(change, about(Remark.TAKEN, change, holder), holder.agent)
    if full:
        return _refusal(change, Remark.FULL(role=role.name, seats=seats), role.granted[0].agent)
    if stopping := still_stopping(change, agent):
        return stopping
    first = role.waiting[0].agent
    return _refusal(change, Remark.OTHERS_WAIT(role=role.name, agent=first), first)


def require_no_slip(role: Role, near: Iterable[Role]) -> None:
    """A name with no document keeps nobody out, so it must not pass for a role that does."""
    if limited := next((each for each in near if each.config.seats), None):
        raise BadInput(Remark.NO_MUTEX_NEAR(**named(role), roles=limited.name))


def require_seat_to_pass_on(change: RoleChange) -> None:
    """A pool whose maximum was lowered must drain, so a seat above it goes to nobody."""
    role, seats = change.role, change.role.config.seats
    if seats and len(role.granted) >= seats:
        raise _refusal(change, Remark.FULL(role=role.name, seats=seats), role.granted[0].agent)


def require_stopped(change: RoleChange, agent: str) -> None:
    """Refuse while the work of an earlier tenure may still be running."""
    if refusal := still_stopping(change, agent):
        raise refusal


def still_stopping(change: RoleChange, agent: str) -> NotGranted | None:
    role, awaited = change.role, change.role.awaited(agent)
    if not awaited:
        return None
    if last := last_to_stop(awaited):
        note = Remark.STILL_STOPPING(**named(role), agent=last.agent, until=stamp(last.until))
        return _refusal(change, note, last.agent, stopping_until=last.until)
    holder = awaited[0].agent
    return _refusal(change, Remark.RUNNING_ON(**named(role), agent=holder), holder)


def last_to_stop(work: Iterable[Unstopped]) -> Stopping | None:
    """Of the work that has a deadline."""
    stopping = (each for each in work if isinstance(each, Stopping))
    return max(stopping, key=lambda each: each.until, default=None)


def told_when(change: RoleChange, agent: str, session: str, refusal: NotGranted) -> NotGranted:
    position = queue.position(change.role, agent, session)
    refusal.facts |= {
        "position": position,
        "retry_after_seconds": queue.ask_again_in(change, position),
    }
    return refusal


def displaced(change: RoleChange, lease: Lease) -> LeaseLost:
    return LeaseLost(about(Remark.DISPLACED, change, lease), granted=False, token=None)


def about(remark: Remark, change: RoleChange, lease: Lease) -> Note:
    idle = age(lease.refreshed_at, change.now)
    return remark(role=change.role.name, agent=lease.agent, idle=idle)


def _refusal(change: RoleChange, note: Note, holder: str, **facts: Any) -> NotGranted:
    return NotGranted(
        note,
        granted=False,
        token=None,
        role_status=change.status or Status.VACANT,
        expires_at=None,
        warnings=(),
        holder=holder,
        **facts,
    )
