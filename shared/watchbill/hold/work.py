"""What `watchbill work` does: hold the role, and run the command once for each message."""

import math
import signal
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from typing import NamedTuple

from watchbill.client import steps
from watchbill.client.client import Client, Lease
from watchbill.client.deadlines import now
from watchbill.client.renewal import RenewalFailed
from watchbill.client.requests import request_for
from watchbill.client.sessions import Tenure, variables_for
from watchbill.client.steps import Result, Steps, call
from watchbill.client.taking import (
    done_and_take,
    fits_in_request,
    next_message,
    settle,
    shortened,
)
from watchbill.client.waiting import Outcome, finish_request, pause_before_retry, supervised_claim
from watchbill.fold.errors import LeaseLost, Unreachable, WatchbillError
from watchbill.fold.limits import DOCUMENT_BYTES, HOLD_TTL_SECONDS
from watchbill.fold.roles.ending import Cause, Ending
from watchbill.fold.times import spell_duration, stamp
from watchbill.hold import watchdog
from watchbill.hold.briefing import Briefing
from watchbill.hold.run import HoldRun, Interrupted, exit_code
from watchbill.hold.signals import Received
from watchbill.hold.streams import Streams
from watchbill.hold.supervisor import UNGUARDED, Supervisor
from watchbill.operations.catalog import DONE, FINISH, RETURN, WAIT
from watchbill.operations.inbox import MessageState
from watchbill.operations.leases import ClaimRequest
from watchbill.operations.mail import Finished, TakeReply

CUT_SHORT = "\n[The reply was too long, and was cut short here.]\n"
# `timeout`, for one, signals a process and then its group. That is one request to stop.
ECHO_SECONDS = 0.2
_PASSED_ON = (signal.SIGUSR1, signal.SIGUSR2)
_ON_PURPOSE = (Cause.EVICTED, Cause.TAKEN_OVER, Cause.DELETED, Cause.HANDED_OFF)


class Limits(NamedTuple):
    """In seconds: for one attempt, for finishing it after TERM, and for having no mail."""

    timeout: float
    drain: float
    idle: float


class WorkRun(HoldRun):
    def __init__(
        self, client: Client, request: ClaimRequest, note: Callable[[str], None], limits: Limits
    ) -> None:
        super().__init__(client, request, note)
        self._limits = limits

    def _run(self, command: Sequence[str], wait_seconds: float, progress: float | None) -> int:
        with (
            closing(Streams()) as streams,
            closing(Supervisor(command, progress, streams)) as supervisor,
        ):
            supervisor.prepare()
            grant = self._take_turn(wait_seconds)
            # Once it has begun, a worker that is asked to stop has done nothing wrong.
            with suppress(Interrupted):
                while True:
                    with self._tenure(supervisor, grant) as lease:
                        self._work_through(lease, supervisor, streams)
                    if not lease.loss or lease.given_up:
                        break
                    self._perform(self._get_over(lease, lease.loss))
                    grant = self._take_turn(math.inf)
                    self._note(f"holding {self._request.role} again")
            return 0

    def _work_through(self, lease: Lease, supervisor: Supervisor, streams: Streams) -> None:
        """Returns when the mail has run dry or the lease is over."""
        briefing, tenure = Briefing(lease, streams), variables_for(Tenure.of(lease.claim))
        self._outcome = Outcome()
        taken: TakeReply | None = None
        try:
            while message := taken or self._perform(
                next_message(lease, self._limits.idle, one_at_a_time=True)
            ):
                variables = tenure | self._perform(briefing.variables_for(message))
                begun = now()
                report = self._supervise(supervisor, variables, self._limits.timeout)
                timed_out = now() - begun >= self._limits.timeout
                taken = steps.run(
                    self._conclude(lease, message, report, streams.output(), timed_out),
                    self._client.backend,
                    self._interrupt_again,
                )
        except LeaseLost:
            # Unless some of the command has survived, the caller decides what a loss means.
            if self._command:
                raise
        except WatchbillError:
            self._outcome = Outcome("failed")
            raise
        if lease.loss and not lease.given_up:
            self._outcome = None

    def _conclude(
        self, lease: Lease, message: TakeReply, report: int | str, output: bytes, timed_out: bool
    ) -> Steps[TakeReply | None]:
        """Say how the attempt ended. It returns the next message, if that came with the answer."""
        if report == 0:
            done = Finished(name=message.name, reply=self._reply(message, output))
            if not self._received:
                idle = self._limits.idle
                return (yield from done_and_take(lease, done, idle, one_at_a_time=True))
            yield from settle(lease, DONE, name=done.name, reply=done.reply)
        elif report in (watchdog.SURVIVED, UNGUARDED):
            exit_code(lease, report)
        elif report == watchdog.UNSTARTED:
            yield from settle(lease, RETURN, name=message.name)
            raise WatchbillError("the command cannot be started, so its message was given back")
        elif lease.held and (timed_out or not self._received):
            reason = self._failure(report)
            left = yield from settle(lease, RETURN, name=message.name, failed=True, reason=reason)
            failed = f"attempt {message.attempt} at {message.name} failed ({reason})"
            if left and left.state is MessageState.SET_ASIDE:
                self._note(f"{failed}; it is set aside until `watchbill inbox retry`")
            elif left and left.retry_at:
                self._note(f"{failed}; it is free again at {stamp(left.retry_at)}")
        return None

    def _failure(self, report: int | str) -> str:
        if report == watchdog.STALLED:
            return "it did not touch $WATCHBILL_PROGRESS in time"
        if isinstance(report, str):
            return f"timed out after {spell_duration(self._limits.timeout)}"
        return f"exit code {report}" if report > 0 else f"killed by signal {-report}"

    def _reply(self, message: TakeReply, output: bytes) -> str | None:
        """The work is done, so an awkward reply is mended. A failure would have it done again."""
        text = output.decode(errors="replace")
        limit = DOCUMENT_BYTES if fits_in_request(text) else DOCUMENT_BYTES // 2
        if len(text.encode()) > limit:
            self._note(f"warning: the reply to {message.name} was cut to {limit // 1024} KiB")
            return shortened(text, limit - len(CUT_SHORT)) + CUT_SHORT
        if text.encode() != output:
            self._note(f"warning: the reply to {message.name} had bytes that are not UTF-8")
        return text or None

    def _get_over(self, lease: Lease, loss: LeaseLost) -> Steps[None]:
        """Make ready to hold the role again, or raise if the tenure was ended on purpose."""
        old, ending = self._request, lease.ending
        if isinstance(loss, RenewalFailed):
            self._note(f"{loss}; no work runs until the service answers")
        asked = request_for(WAIT, team=old.team, role=old.role, until="lost", token=lease.token)
        while True:
            try:
                ending = ending or (yield from call(WAIT, asked)).ending
                # This frees the old tenure's seat and message, if the service still has them.
                yield from call(FINISH, finish_request(old))
                break
            except Unreachable:
                yield pause_before_retry(None, math.inf)
        if ending and _was_meant(ending):
            raise LeaseLost(f"lost {old.role} ({ending.how}); the worker has stopped")
        ttl = old.ttl_seconds or HOLD_TTL_SECONDS
        self._request = supervised_claim(old.team, old.role, old.agent, ttl, old.summary)

    def _perform(self, job: Steps[Result]) -> Result:
        self._interrupt()
        return steps.run(job, self._client.backend, self._interrupt)

    def _on_signal(self, received: Received) -> None:
        with self._lock:
            command = self._command
            if received.number in _PASSED_ON:
                if command:
                    command.forward(received)
                return
            if self._received and received.at - self._received[-1].at < ECHO_SECONDS:
                return
            self._received.append(received)
            if command and len(self._received) == 1:
                command.limit(self._limits.drain)
                within = spell_duration(self._limits.drain)
                self._note(
                    f"stopping after this message, within {within}; signal again to stop now"
                )
            elif command:
                command.limit(0)

    def _interrupt_again(self) -> None:
        """A result is worth waiting out an outage for, but only within the limit after TERM."""
        first = self._received[:1]
        if self._received[1:] or (first and now() > first[0].at + self._limits.drain):
            raise Interrupted


def _was_meant(ending: Ending) -> bool:
    return ending.cause in _ON_PURPOSE or (ending.cause is Cause.RELEASED and not ending.proven)
