"""Waiting: in a role's queue, or until something has happened.

Each reply says when to ask again. `serve` answers a long poll when it can be met, and then says
"at once". A stack answers at once, and names a pause. So one loop suits both.
"""

import math
import random
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Literal, NamedTuple

from msgspec.structs import replace

from watchbill.client.deadlines import Deadlines, now
from watchbill.client.requests import request_for
from watchbill.client.sessions import new_session
from watchbill.client.steps import Pause, Steps, call
from watchbill.fold.errors import (
    BadInput,
    Forbidden,
    KeyRefused,
    LeaseLost,
    NotGranted,
    Unreachable,
    WatchbillError,
)
from watchbill.fold.names import same
from watchbill.fold.notes import Remark
from watchbill.operations.base import Operation
from watchbill.operations.catalog import CLAIM, FINISH, WAIT
from watchbill.operations.leases import ClaimReply, ClaimRequest, FinishRequest
from watchbill.operations.waiting import CollectRequest, WaitReply, WaitRequest

# The longest and the shortest long poll.
LONG_POLL_SECONDS, AT_ONCE_SECONDS = 25.0, 0.001
# A service without long polls answers quickly, and one hung request must not cost a waiter its
# place in the queue.
SHORT_POLL_TIMEOUT_SECONDS = 4.0
OUTAGE_PAUSE_SECONDS = 1.0
CLEAN_UP_SECONDS = 3.0
LATE_GRANTS = 3


class Grant(NamedTuple):
    request: ClaimRequest
    reply: ClaimReply
    deadlines: Deadlines

    @property
    def provisional(self) -> bool:
        """A waiter may have died during its long poll, so its first lease may be short."""
        asked = self.request.ttl_seconds or math.inf
        return self.reply.waited_seconds > 0 and self.reply.expires_in_seconds < asked


class Outcome(NamedTuple):
    """How work ended. Work that never began, or that was cut short by a loss, has none."""

    failure: Literal["exited", "raised", "stalled", "failed"] | None = None
    exit_code: int | None = None
    output: str = ""


def supervised_claim(
    team: str, role: str, agent: str, ttl: float, summary: str | None, takeover: bool = False
) -> ClaimRequest:
    """The claim that a hold makes. It takes the role as a mutex, and promises to call `finish`."""
    lease = {"team": team, "role": role, "agent": agent, "summary": summary, "ttl_seconds": ttl}
    request = request_for(CLAIM, **lease, if_free=not takeover, takeover=takeover)
    own_id, session = new_session(), new_session()
    return replace(request, request_id=own_id, session=session, supervised=True, runs_on=True)


def take_turn(
    request: ClaimRequest,
    patience: float,
    on_wait: Callable[[WatchbillError], None],
    *,
    confirm: bool = False,
) -> Steps[Grant]:
    """Win a role as a mutex, or leave neither a lease nor a place in its queue.

    Every request has the same session and idempotency key, so a grant whose reply was lost is
    found again. `patience` is how many seconds to wait.
    `confirm` is for a caller that will not renew soon, and so needs its full lease now.
    """
    give_up_at, late_grants, queueing = now() + patience, 0, patience > 0
    taking_over = request.takeover
    # The first request is no long poll, so that the caller can be told why it waits.
    long_poll = False
    timeout = math.inf
    # Whether the service may have a lease, an offer or a place for this request.
    pending = False
    withdrawn_for: WatchbillError | None = None
    try:
        while True:
            sent, was_pending, pending = now(), pending, True
            seconds = poll_seconds(give_up_at) if long_poll else AT_ONCE_SECONDS
            asked = replace(request, wait_seconds=seconds if queueing else None)
            retries = give_up_at - sent if queueing else None
            try:
                reply = yield from call(CLAIM, asked, limit=timeout, retry_seconds=retries)
                sent = min(sent + reply.waited_seconds, now())
                grant = Grant(request, reply, deadlines_of(reply, sent))
                if confirm and grant.provisional:
                    grant = yield from _confirmed(grant)
            except (BadInput, KeyRefused, Forbidden):
                pending = was_pending
                raise
            except (NotGranted, LeaseLost, Unreachable) as obstacle:
                pending = was_pending or queueing or isinstance(obstacle, Unreachable)
                if not isinstance(obstacle, Unreachable):
                    # Two restarts that both kept taking over would displace each other for ever.
                    request = replace(request, takeover=False)
                if taking_over and _own_id_is(obstacle, request, Remark.STILL_STOPPING):
                    # A takeover waits for the old work however little patience it has.
                    give_up_at = max(give_up_at, now() + LONG_POLL_SECONDS)
                    queueing = pending = True
                elif _may_have_missed_grant(obstacle, request, withdrawn_for):
                    pending = True
                    with suppress(Unreachable):
                        request = yield from _begun_again(request, retries)
                        pending, withdrawn_for = False, obstacle
                if now() >= give_up_at:
                    raise
                on_wait(obstacle)
                # Only the answer to a long poll shows whether this service has them.
                if long_poll or not isinstance(obstacle, NotGranted):
                    yield pause_before_retry(obstacle.facts.get("retry_after_seconds"), give_up_at)
                    timeout = _next_timeout(obstacle, timeout)
                long_poll = True
                continue
            taken = now() - grant.deadlines.sent
            if taken < grant.deadlines.seconds / 2:
                return grant
            late_grants += 1
            if late_grants == LATE_GRANTS:
                raise Unreachable(
                    f"a claim takes {taken:.2g}s to answer, which is too slow to keep a lease of "
                    f"{grant.deadlines.seconds:.2g}s; ask for a longer ttl, or raise the role's SLA"
                )
    except GeneratorExit:
        raise
    except BaseException:
        if pending:
            # This retires the idempotency key, so a claim that is still on its way is refused.
            with suppress(WatchbillError):
                yield from call(FINISH, finish_request(request), limit=CLEAN_UP_SECONDS, final=True)
        raise


def until_met(
    request: WaitRequest | CollectRequest,
    patience: float,
    operation: Operation[Any, WaitReply] = WAIT,
) -> Steps[WaitReply]:
    """An outage is waited out. One that outlasts the wait raises, since the answer is unknown."""
    give_up_at = now() + patience
    while True:
        asked = replace(request, wait_seconds=poll_seconds(give_up_at) if patience else None)
        try:
            reply = yield from call(operation, asked, retry_seconds=give_up_at - now())
        except Unreachable:
            if now() >= give_up_at:
                raise
            yield pause_before_retry(None, give_up_at)
            continue
        if reply.met or now() >= give_up_at:
            return reply
        # If the service names no pause, the one for an outage is used.
        yield pause_before_retry(reply.retry_after_seconds, give_up_at)


def finish_request(
    claim: ClaimRequest, token: int | None = None, outcome: Outcome | None = None
) -> FinishRequest:
    """Without an outcome it carries no token, and counts as neither a failure nor a success."""
    return FinishRequest(
        team=claim.team,
        role=claim.role,
        agent=claim.agent,
        session=claim.session or "",
        claim_id=claim.request_id,
        token=token if outcome else None,
        **(outcome._asdict() if outcome else {}),
    )


def deadlines_of(reply: ClaimReply, sent: float) -> Deadlines:
    return Deadlines(sent, reply.expires_in_seconds, reply.seat_at_stake)


def renewal_of(grant: Grant) -> ClaimRequest:
    """A renewal has the fencing token, so that a tenure that has ended is never begun again."""
    claim = grant.request
    return ClaimRequest(
        team=claim.team,
        role=claim.role,
        agent=claim.agent,
        session=claim.session,
        token=grant.reply.token,
        ttl_seconds=claim.ttl_seconds,
    )


def _begun_again(request: ClaimRequest, retries: float | None) -> Steps[ClaimRequest]:
    """Withdraw a claim, and give the one to make in its place."""
    yield from call(FINISH, finish_request(request), limit=math.inf, retry_seconds=retries)
    # A late withdrawal of the old session must not end the new claim.
    session = new_session() if request.supervised else request.session
    return replace(request, request_id=new_session(), session=session)


def _confirmed(grant: Grant) -> Steps[Grant]:
    sent = now()
    full = yield from call(CLAIM, renewal_of(grant), limit=math.inf)
    reply = replace(
        grant.reply, expires_at=full.expires_at, expires_in_seconds=full.expires_in_seconds
    )
    return Grant(grant.request, reply, deadlines_of(full, sent))


def _next_timeout(obstacle: WatchbillError, limit: float) -> float:
    """The timeout doubles while no answer comes, so that a slow service is heard in the end."""
    if isinstance(obstacle, Unreachable):
        return 2 * limit
    return SHORT_POLL_TIMEOUT_SECONDS if obstacle.facts.get("retry_after_seconds") else math.inf


def poll_seconds(until: float) -> float:
    return max(AT_ONCE_SECONDS, min(LONG_POLL_SECONDS, until - now()))


def pause_before_retry(advised: float | None, give_up_at: float) -> Pause:
    seconds = random.uniform(0.5, 1) * OUTAGE_PAUSE_SECONDS if advised is None else advised
    return Pause(min(seconds, give_up_at - now()))


def _own_id_is(obstacle: WatchbillError, request: ClaimRequest, *remarks: Remark) -> bool:
    said = obstacle.note is not None and obstacle.note.remark in remarks
    return said and same(obstacle.facts["holder"], request.agent)


def _may_have_missed_grant(
    obstacle: WatchbillError, request: ClaimRequest, earlier: WatchbillError | None
) -> bool:
    """Whether this request may have won a tenure whose reply was lost, and which has since ended.

    The role would then wait for work that never began. `earlier` is a refusal for which the request
    has been withdrawn already.
    """
    if request.supervised and _own_id_is(
        obstacle, request, Remark.STILL_STOPPING, Remark.RUNNING_ON
    ):
        until = obstacle.facts.get("stopping_until")
        return not earlier or earlier.facts.get("stopping_until") != until
    return obstacle.note is not None and obstacle.note.remark is Remark.CLAIM_SPENT
