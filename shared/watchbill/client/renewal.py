"""Keeping one tenure: when to renew, when it is lost, and how it ends.

`Lease` drives them with threads and `AsyncLease` with tasks. Each asks `_due` for jobs, starts
every job separately so that one that hangs delays no other, and sleeps until `_next_at`.
"""

import math
import threading
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any
from weakref import WeakValueDictionary

import msgspec
from msgspec.structs import replace

from watchbill.client.deadlines import BEAT_SECONDS, Deadlines, Progress, now
from watchbill.client.steps import NO_ANSWER, Pause, Steps, call
from watchbill.client.turns import Turn, Turns
from watchbill.client.waiting import (
    CLEAN_UP_SECONDS,
    LONG_POLL_SECONDS,
    Grant,
    Outcome,
    deadlines_of,
    finish_request,
    renewal_of,
)
from watchbill.fold.errors import (
    BadInput,
    Forbidden,
    KeyRefused,
    LeaseLost,
    Unreachable,
    WatchbillError,
)
from watchbill.fold.roles.ending import Cause, Ending
from watchbill.fold.times import spell_duration
from watchbill.operations.catalog import BEAT, CLAIM, FINISH, HANDOFF, RELEASE, WAIT
from watchbill.operations.leases import ClaimRequest, HandoffReply, HandoffRequest, ReleaseRequest
from watchbill.operations.presence import BeatRequest
from watchbill.operations.waiting import WaitRequest

RETRY_SECONDS = 1.0
RELEASE_SECONDS = 15.0
# The work gets this head start, so a shorter tenure makes no request until it finishes.
SETTLE_SECONDS = 0.05
_GIVING_UP = (Cause.RELEASED, Cause.HANDED_OFF)
# The service is working and has said no, so there is no outage to ride out.
_TURNED_AWAY = (KeyRefused, Forbidden, BadInput)
# This process's own holds, by session, so that a take can tell the one that it is under.
HOLDS: "WeakValueDictionary[str, BaseLease]" = WeakValueDictionary()


class RenewalFailed(LeaseLost):
    """No renewal succeeded in time. The lease may still stand, but it is about to expire."""


class Stalled(LeaseLost):
    """The work showed no progress in time, so its hold has stopped renewing."""


def outcome_of_block(error: BaseException | None, loss: LeaseLost | None) -> Outcome | None:
    """`error` is what the block raised, and `loss` how its lease was lost before that."""
    if isinstance(loss, Stalled):
        return Outcome("stalled")
    if isinstance(error, SystemExit):
        failed = error.code not in (None, 0)
    else:
        # An interrupt or a cancellation is no `Exception`, and is no fault of the work.
        failed = isinstance(error, Exception) and not (loss and isinstance(error, LeaseLost))
    if failed:
        return Outcome("raised")
    return None if isinstance(loss, RenewalFailed) else Outcome()


class BaseLease(ABC):
    """`claim` is the reply that began the tenure, with the duties and waiting messages.

    `ending` says how the tenure ended, once the service has reported it lost. `say` is told
    when work runs on without a lease, and when it has one again.
    """

    def __init__(self, grant: Grant, progress_seconds: float, say: Callable[[str], object]) -> None:
        request, claim, deadlines = grant
        self.claim, self.token = claim, claim.token
        self.ending: Ending | None = None
        self._progress, self.progress_seconds = Progress(progress_seconds), progress_seconds
        self._request, self._renewal, self._deadlines = request, renewal_of(grant), deadlines
        self.tenure_fields: dict[str, Any] = {
            "team": request.team,
            "role": request.role,
            "agent": request.agent,
            "session": request.session,
            "token": claim.token,
        }
        self._watch_at, self._beat_at = now() + SETTLE_SECONDS, now() + BEAT_SECONDS
        self._renew_at = deadlines.sent + deadlines.interval
        if grant.provisional:
            self._renew_at = min(self._renew_at, self._watch_at)
        self._on_renewal: Callable[[Deadlines], object] = lambda deadlines: None
        # When the tenure was last known to have a seat or a message, or None if it has neither.
        self._staked_at = deadlines.sent if deadlines.at_stake else None
        self._stakes = 0
        self.turns: Turns[Any] = Turns()
        # The idempotency keys of takes that have given no message, but that may yet have taken one.
        self.open_takes: deque[str] = deque()
        self._say, self._said_overdue = say, False
        self._last_error: Exception | None = None
        self._loss: LeaseLost | None = None
        self._over = False
        # A renewal that is refused during a handoff is a loss only if the handoff fails.
        self._handoffs = 0
        self._refusal: LeaseLost | None = None
        # Work on any thread may ask whether the lease is held. No call is made under this lock.
        self._lock = threading.RLock()
        HOLDS[claim.session] = self

    @abstractmethod
    def _wake(self) -> None:
        """Called when the tenure has ended, or when a job is due sooner than it was."""

    @abstractmethod
    def _turns_elsewhere(self) -> list[Turn[Any]]:
        """The turns that are under way in other threads or tasks than the caller's."""

    @property
    def held(self) -> bool:
        """It reads the clock, so it is right just after a sleep. Once false, it stays false."""
        with self._lock:
            if not self._over and self._progress.overdue:
                limit = spell_duration(self._progress.seconds)
                self._end(Stalled(f"lost {self.claim.role} (stalled): no progress for {limit}"))
            if not self._over and now() >= self._deadlines.stop_at:
                self._end(self.unrenewed())
            return not self._over

    @property
    def at_stake(self) -> bool:
        """Whether the work must stop if it cannot renew. If not, it rides out an outage."""
        return self._staked or isinstance(self._last_error, _TURNED_AWAY)

    @property
    def _staked(self) -> bool:
        return self._staked_at is not None or self._stakes > 0

    @property
    def overdue(self) -> bool:
        """Whether renewals have failed for so long that the lease may have run out."""
        return now() >= self._deadlines.overdue_at

    def stake(self) -> bool:
        """Guard the work as if it had a seat, until `unstake`. It makes no call.

        It returns False, and changes nothing, if the lease is lost or overdue.
        """
        with self._lock:
            if not self.held or self.overdue:
                return False
            self._stakes += 1
            self._set_deadlines(self._deadlines)
            return self.held

    def unstake(self) -> None:
        with self._lock:
            self._stakes = max(self._stakes - 1, 0)
            self._set_deadlines(self._deadlines)

    def begin_take(self) -> float:
        """Guard the work until `end_take`. Returns how long the take may last, or 0 to forbid it.

        A take that hangs must be given up before the outage stops work that has no message.
        """
        with self._lock:
            left = self._deadlines.overdue_at - now()
            return left - min(left / 2, RETRY_SECONDS) if left > 0 and self.stake() else 0

    def end_take(self, took: bool) -> None:
        """A message stays at stake until a later renewal says that the tenure has none."""
        with self._lock:
            if took:
                self._staked_at = now()
            self.unstake()

    def confirm(self) -> Steps[None]:
        """Renew now. If the tenure is over, the refusal says how it ended."""
        if self.held:
            yield from self._renew()

    def _set_deadlines(self, deadlines: Deadlines) -> None:
        # The first look keeps a loss final, and the second finds one that the new stakes cause.
        if self.held:
            self._deadlines = deadlines._replace(at_stake=self.at_stake)
        if self.held:
            self._on_renewal(self._deadlines)

    @property
    def loss(self) -> LeaseLost | None:
        """Why it was lost. None while it is held, and after `release` or `handoff`."""
        return None if self.held else self._loss

    def check(self) -> None:
        """Raise `LeaseLost` unless it is held. It makes no call."""
        if not self.held:
            raise self._loss or LeaseLost(f"{self.claim.role} has been given up")

    def progress(self) -> None:
        """Show that the work is getting on. It makes no call, and cannot undo a stall."""
        with self._lock:
            if self.held:
                self._progress.show()

    @property
    def given_up(self) -> bool:
        """Whether a loss was in fact the holder's own release or handoff, by another route."""
        if isinstance(self._loss, RenewalFailed | Stalled):
            return False
        return self.ending is not None and self.ending.proven

    @property
    def how_it_ended(self) -> str:
        if self.ending is None:
            return "tenure ended"
        by_another = self.ending.cause in _GIVING_UP and not self.ending.proven
        return self.ending.how + (" by another session" if by_another else "")

    def unrenewed(self) -> RenewalFailed:
        missed_its_turn = now() - self._renew_at > self._deadlines.interval
        silence = "this process was paused or asleep" if missed_its_turn else NO_ANSWER
        cause = self._last_error or silence
        failure = RenewalFailed(f"could not renew {self.claim.role}: {cause}")
        failure.__cause__ = self._last_error
        return failure

    @property
    def _next_at(self) -> float:
        return min(self._renew_at, self._watch_at, self._beat_at, self._deadlines.stop_at)

    def _due(self) -> list[Steps[None]]:
        jobs, at = [], now()
        with self._lock:
            news = self._news()
            # The process may have been paused past its deadline since the caller last looked.
            if at >= self._renew_at and self.held:
                self._renew_at = at + self._deadlines.interval
                jobs.append(self._renew())
            if at >= self._watch_at:
                self._watch_at = math.inf
                jobs.append(self._watch())
            if at >= self._beat_at:
                self._beat_at = at + BEAT_SECONDS
                jobs.append(self._beat())
        if news:
            self._say(news)
        return jobs

    def _news(self) -> str | None:
        overdue = self.overdue
        if not self.held or overdue == self._said_overdue:
            return None
        self._said_overdue = overdue
        if overdue:
            return f"{self.unrenewed()}; no seat is at stake, so the work runs on"
        return f"holding {self.claim.role} again"

    def _next_renewal(self) -> ClaimRequest:
        return replace(self._renewal, resumes=None if self._staked else self._request.request_id)

    def _renew(self) -> Steps[None]:
        sent = now()
        try:
            reply = yield from call(CLAIM, self._next_renewal())
        except LeaseLost as loss:
            with self._lock:
                self.ending, self._refusal = self.ending or _ending_in(loss), loss
                if not self._handoffs:
                    self._end(loss)
            return
        except WatchbillError as error:
            with self._lock:
                self._last_error = error
                self._set_deadlines(self._deadlines)
            self._renew_by(now() + RETRY_SECONDS)
            return
        with self._lock:
            if self.held and sent > self._deadlines.sent:
                if reply.seat_at_stake:
                    self._staked_at = now()
                # A renewal that was sent sooner may know nothing of the latest stake.
                elif self._staked_at is not None and sent > self._staked_at:
                    self._staked_at = None
                self._renewal = replace(self._renewal, staked_at=reply.staked_at)
                self._last_error = None
                self._set_deadlines(deadlines_of(reply, sent))
                # The SLA may have been lowered.
                self._renew_by(sent + self._deadlines.interval)

    def _renew_by(self, at: float) -> None:
        with self._lock:
            self._renew_at = min(self._renew_at, at)
        self._wake()

    def _watch(self) -> Steps[None]:
        """Hear of a loss at once, by a long poll. A service without long polls is asked once."""
        tenure = {name: self.tenure_fields[name] for name in ("team", "role", "token")}
        request = WaitRequest(**tenure, until="lost", wait_seconds=LONG_POLL_SECONDS)
        try:
            reply = yield from call(WAIT, request)
        except Unreachable:
            pause: float | None = self._deadlines.interval
        else:
            pause = reply.retry_after_seconds
            if reply.met and self.held:
                yield from self.confirm()
                # If the tenure has resumed instead, it needs watching again.
                pause = RETRY_SECONDS
        if pause is not None:
            self._watch_at = now() + pause
            self._wake()

    def _beat(self, summary: str | None = None) -> Steps[None]:
        team, agent = self._request.team, self._request.agent
        yield from call(BEAT, BeatRequest(team=team, agent=agent, summary=summary))

    def _handoff(self, to: str, note: str) -> Steps[HandoffReply]:
        request = HandoffRequest(**self.tenure_fields, to=to, note=note)
        with self._lock:
            self._handoffs += 1
        try:
            yield from self._wait_for_turns()
            yield from self._resume()
            reply = yield from call(HANDOFF, request)
            self._end(None)
        finally:
            with self._lock:
                self._handoffs -= 1
                # If the handoff has failed, the tenure's work goes on.
                self.turns.closed = self._over
                if self._refusal and not self._handoffs:
                    self._end(self._refusal)
        return reply

    def _release(self) -> Steps[None]:
        yield from self._wait_for_turns()
        with self._lock:
            if not self.held:
                return
            self._end(None)
        try:
            yield from self._resume()
            yield from call(RELEASE, ReleaseRequest(**self.tenure_fields))
        except LeaseLost as loss:
            self._loss, self.ending = loss, _ending_in(loss)

    def _resume(self) -> Steps[None]:
        """Work that has outrun its lease needs it back, in order to end the tenure its own way."""
        if self.overdue and not self.at_stake:
            with suppress(WatchbillError):
                yield from call(CLAIM, self._next_renewal(), limit=CLEAN_UP_SECONDS)

    def _wait_for_turns(self) -> Steps[None]:
        """The end of a tenure frees its messages, so it waits for those that are being worked on.

        The wait has a limit, since a worker that has raised may be an executor's idle thread.
        """
        self.turns.close()
        until = now() + (self._request.ttl_seconds or 0)
        if turns := self._turns_elsewhere():
            self._say(f"waiting for the work on {turns[0].name} to end")
        while self._turns_elsewhere() and now() < until and not self.overdue:
            yield Pause(SETTLE_SECONDS)

    def _finish(self, outcome: Outcome | None) -> Steps[Unreachable | None]:
        with self._lock:
            was_held = self.held
            self._end(None)
        request = finish_request(self._request, self.token, outcome)
        in_outage = isinstance(self._loss, RenewalFailed)
        limit = CLEAN_UP_SECONDS if in_outage or self.overdue else RELEASE_SECONDS
        try:
            if was_held:
                yield from self._resume()
            reply = yield from call(FINISH, request, limit=limit, final=True)
        except Exception as cause:  # noqa: BLE001 - the work's own result must stand
            lapses = f"could not release {self.claim.role}, so its lease will lapse: {cause}"
            return None if in_outage else Unreachable(lapses)
        self.ending = self.ending or reply.ending
        only_lapsed = not self.at_stake and reply.ending and reply.ending.resumable
        if was_held and outcome and not (reply.released or only_lapsed):
            self._loss = LeaseLost(
                f"lost {self.claim.role} ({self.how_it_ended})",
                ending=msgspec.to_builtins(self.ending),
            )
        return None

    def _end(self, loss: LeaseLost | None) -> None:
        with self._lock:
            if not self._over:
                self._loss, self._over = loss, True
                self._wake()


def _ending_in(loss: LeaseLost) -> Ending | None:
    ending = loss.facts.get("ending")
    return msgspec.convert(ending, Ending) if ending else None
