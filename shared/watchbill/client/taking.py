"""Taking a role's mail: one message, or each in turn under a lease."""

import math
from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec.structs import replace

from watchbill.client.deadlines import TICK_SECONDS, now
from watchbill.client.renewal import HOLDS, BaseLease
from watchbill.client.requests import request_for
from watchbill.client.sessions import new_session
from watchbill.client.steps import Pause, Steps, call
from watchbill.client.turns import Turn
from watchbill.client.waiting import pause_before_retry, poll_seconds
from watchbill.fold.errors import (
    Changed,
    Forbidden,
    LeaseLost,
    NoMail,
    NotFound,
    Unreachable,
    WatchbillError,
)
from watchbill.fold.limits import REQUEST_BYTES
from watchbill.operations.base import Operation, ReplyT, RequestT
from watchbill.operations.catalog import CLAIM, DONE, RETURN, TAKE
from watchbill.operations.mail import Finished, TakeReply, TakeRequest

if TYPE_CHECKING:
    from watchbill.client.stakes import OuterHold

# A take that carries a result waits no longer than this, since only its answer confirms the result.
CONFIRM_SECONDS = 0.2


def take_message(request: TakeRequest, patience: float, under_hold: bool) -> Steps[TakeReply]:
    """Every try has the same idempotency key, so a take whose reply was lost is found again."""
    give_up_at = now() + patience
    request = replace(request, request_id=new_session())
    while True:
        try:
            hold = (yield from _hold_of(request)) if under_hold else None
            retry_seconds = give_up_at - now() if patience else None
            return (yield from _take(request, hold, give_up_at, retry_seconds))
        except Changed:
            # The reply was lost, and the message has been archived since.
            request = replace(request, request_id=new_session())
        except (NoMail, Unreachable) as obstacle:
            if now() >= give_up_at:
                raise
            yield pause_before_retry(obstacle.facts.get("retry_after_seconds"), give_up_at)


def _hold_of(request: TakeRequest) -> Steps["BaseLease | OuterHold | None"]:
    """The hold that must be told of a take. One that guards its work already need not be."""
    from watchbill.client.stakes import OuterHold  # Most commands need no socket.

    session = request.session or ""
    with suppress(OSError):
        return HOLDS.get(session) or OuterHold(session)
    names = ("team", "role", "agent", "session", "token")
    refresh = request_for(CLAIM, **{name: getattr(request, name) for name in names})
    if (yield from call(CLAIM, refresh)).seat_at_stake:
        return None
    raise Forbidden(
        f"the hold on {request.role} cannot be reached from here, so it would not stop this work "
        "in an outage; take the message outside the container or sandbox, or give the role a "
        "seat limit (max_holders)"
    )


def _take(
    request: TakeRequest,
    hold: "BaseLease | OuterHold | None",
    until: float,
    retry_seconds: float | None,
) -> Steps[TakeReply]:
    """One request, which may wait for a message `until` then."""
    limit = hold.begin_take() if hold else None
    if limit == 0:
        if isinstance(hold, BaseLease):
            hold.check()
        raise Unreachable(f"the lease on {request.role} is not being renewed, so nothing was taken")
    until, took = min(until, now() + (limit or math.inf) * 0.75), False
    try:
        asked = replace(request, wait_seconds=poll_seconds(until) if until > now() else None)
        if limit and retry_seconds:
            retry_seconds = min(retry_seconds, until - now())
        message = yield from call(TAKE, asked, limit=limit, retry_seconds=retry_seconds)
        took = True
    finally:
        if hold:
            hold.end_take(took)
    return message


def _take_under(
    lease: BaseLease, until: float, one_at_a_time: bool, done: Finished | None = None
) -> Steps[TakeReply]:
    """An idempotency key is used until it has given a message, if need be by a later loop.

    So if a take lands after its caller has given up on it, the next take gets that message.
    """
    # A tenure that takes more mail would otherwise keep these for as long as it lasts.
    yield from fail_turns(lease, lease.turns.left)
    try:
        key = lease.open_takes.popleft()
    except IndexError:
        key = new_session()
    request = TakeRequest(
        **lease.tenure_fields, request_id=key, one_at_a_time=one_at_a_time, done=done
    )
    try:
        return (yield from _take(request, lease, until, 0))
    except Changed:
        raise
    except NoMail:
        # Only a late copy of this take could get a message, so the other keys go first.
        lease.open_takes.append(key)
        raise
    except BaseException:
        lease.open_takes.appendleft(key)
        raise


def fail_turns(lease: BaseLease, turns: Iterable[Turn[Any]]) -> Steps[None]:
    """A loop cannot tell a `break` from an exception that is caught, so both count."""
    reason = "the loop was left before it was done"
    for turn in filter(lease.turns.settle, turns):
        try:
            yield from settle(lease, RETURN, name=turn.name, failed=True, reason=reason)
        except BaseException:
            lease.turns.unsettle(turn)
            raise


def done_and_take(
    lease: BaseLease, done: Finished, idle_seconds: float, *, one_at_a_time: bool = False
) -> Steps[TakeReply | None]:
    """Say that a message is done, and take the next with the same request if there is one."""
    until = now() + min(idle_seconds, CONFIRM_SECONDS, lease.progress_seconds / 2)
    lease.progress()
    try:
        message = yield from _take_under(lease, until, one_at_a_time, done)
    except NoMail:
        return None
    except WatchbillError:
        # Either half may have failed, and a result must not be lost for the sake of a take.
        yield from settle(lease, DONE, name=done.name, reply=done.reply)
        return None
    lease.progress()
    return message if lease.held else None


def next_message(
    lease: BaseLease, idle_seconds: float, *, one_at_a_time: bool = False
) -> Steps[TakeReply | None]:
    """None once the lease is over, or there has been no mail for `idle_seconds`.

    An outage, or a message that waits for another attempt, is not the same as having no mail.
    """
    idle_at = until = now() + idle_seconds
    while lease.held and not lease.turns.closed:
        # Waiting for mail is no stall, so each request ends well within the limit on progress.
        # But a loop that waits must not hide another that hangs.
        if not lease.turns.under_way:
            lease.progress()
        by = now() + lease.progress_seconds / 2
        try:
            message = yield from _take_under(lease, min(until, by), one_at_a_time)
        except NoMail as obstacle:
            until = math.inf if obstacle.facts.get("retry_at") else idle_at
            if now() >= until:
                break
            pause = obstacle.facts.get("retry_after_seconds")
            yield pause_before_retry(pause, min(until, by))
            if until > idle_at:
                # Another worker may finish that message, so the wait for it must end.
                until = max(idle_at, now() + 1)
        except Changed:
            # The reply was lost, and the message has been archived since.
            continue
        except Unreachable:
            yield pause_before_retry(None, by)
        except LeaseLost:
            yield from lease.confirm()
            yield Pause(TICK_SECONDS if lease.held else 0)
        else:
            lease.progress()
            return message if lease.held else None
    return None


def persistently(
    lease: BaseLease, operation: Operation[RequestT, ReplyT], request: RequestT
) -> Steps[ReplyT]:
    """Try again through an outage, for as long as the lease is held."""
    while True:
        try:
            return (yield from call(operation, request, retry_seconds=0))
        except Unreachable:
            lease.check()
            # The outage is no stall of this turn, but it must not hide another that hangs.
            if len(lease.turns.under_way) <= 1:
                lease.progress()
            yield pause_before_retry(None, now() + lease.progress_seconds / 2)


def write(lease: BaseLease, operation: Operation[Any, ReplyT], **fields: object) -> Steps[ReplyT]:
    request = request_for(operation, **lease.tenure_fields, request_id=new_session(), **fields)
    return persistently(lease, operation, request)


def settle(
    lease: BaseLease, operation: Operation[Any, ReplyT], **fields: object
) -> Steps[ReplyT | None]:
    """Say done or return. None if the work has dealt with the message, or the tenure is over."""
    try:
        return (yield from write(lease, operation, **fields))
    except (LeaseLost, NotFound) as refusal:
        if "ending" in refusal.facts:
            yield from lease.confirm()
        return None


def fits_in_request(text: str) -> bool:
    """JSON takes six bytes for a control character, and a request has a limit too."""
    return len(msgspec.json.encode(text)) <= REQUEST_BYTES * 0.9


def shortened(text: str, limit: int) -> str:
    return text.encode(errors="replace")[:limit].decode(errors="ignore")
