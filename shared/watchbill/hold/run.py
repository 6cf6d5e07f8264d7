"""What `watchbill hold` does: take the role, run the command under it, and say how it ended."""

import math
import signal
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress

from watchbill.client import stakes, steps
from watchbill.client.client import Client, Lease
from watchbill.client.deadlines import now
from watchbill.client.renewal import RenewalFailed, Stalled
from watchbill.client.sessions import Tenure, variables_for
from watchbill.client.waiting import Grant, Outcome, take_turn
from watchbill.fold.errors import LeaseLost, NotGranted, WatchbillError
from watchbill.fold.names import same
from watchbill.fold.notes import Remark, for_command
from watchbill.fold.times import spell_duration
from watchbill.hold import signals, watchdog
from watchbill.hold.daemons import kept_below
from watchbill.hold.signals import Received
from watchbill.hold.supervisor import UNGUARDED, Supervisor
from watchbill.hold.tail import Tail
from watchbill.operations.leases import ClaimRequest

# A command that has released or handed off the role has this long to exit.
WIND_DOWN_SECONDS = 10.0
# A command that exits this soon after INT or TERM has obeyed it, whatever its exit code.
OBEYING_SECONDS = 10.0
# Exiting takes more processor time than a hand-over, so a successor gets this head start.
HEAD_START_SECONDS = 0.015


class Interrupted(BaseException):
    """A signal came before the command started."""


class HoldRun:
    """One run of `hold`. It takes over the signals, so the process must do nothing else."""

    # How long the command has between a loss and TERM. A successor waits for it.
    notice_seconds = 0.0

    def __init__(
        self,
        client: Client,
        request: ClaimRequest,
        note: Callable[[str], None],
        keeps_tail: bool = False,
    ) -> None:
        self._keeps_tail = keeps_tail
        self._client, self._request, self._write = client, request, note
        self._received: list[Received] = []
        # This is set for as long as any of the command is running.
        self._command: Supervisor | None = None
        self._lease: Lease | None = None
        self._outcome: Outcome | None = None
        self._obstacle: object = None
        self._place: int | None = None
        self._lock = threading.Lock()

    def run(self, command: Sequence[str], wait_seconds: float, progress: float | None) -> int:
        """Returns the exit code."""
        # A damaged environment is refused before anything is written.
        _ = self._client.sessions
        command = kept_below(command)
        self._catch_up_on_signals = signals.listen(self._on_signal)
        try:
            code = self._run(command, wait_seconds, progress)
        except Interrupted:
            code = -self._received[0].number
        if code == -signal.SIGINT and any(each.typed for each in self._received):
            # A shell goes on with its script unless its child has died of the Ctrl-C.
            signals.die_of(signal.SIGINT)
        return code if code >= 0 else 128 - code

    def _run(self, command: Sequence[str], wait_seconds: float, progress: float | None) -> int:
        tail = Tail() if self._keeps_tail else None
        with closing(Supervisor(command, progress, tail=tail)) as supervisor:
            if wait_seconds or self._request.takeover:
                supervisor.prepare()
            return self._hold(supervisor, self._take_turn(wait_seconds), progress, tail)

    def _take_turn(self, wait_seconds: float) -> Grant:
        turn = take_turn(self._request, wait_seconds, self._on_wait)
        try:
            return steps.run(turn, self._client.backend, self._interrupt)
        except NotGranted as refusal:
            raise NotGranted(self._explained(refusal), **refusal.facts) from None

    @contextmanager
    def _tenure(self, supervisor: Supervisor, grant: Grant) -> Iterator[Lease]:
        """The lease is kept, and the supervisor told of it, until the block ends."""
        self._lease = lease = Lease(self._client.backend, grant, self._note)
        self._outcome = None

        def on_loss(loss: LeaseLost) -> None:
            if lease is self._lease:
                supervisor.stop(WIND_DOWN_SECONDS if lease.given_up else self.notice_seconds)

        try:
            for warning in for_command(grant.reply).warnings:
                self._note(f"warning: {warning}")
            supervisor.prepare()
            supervisor.extend(grant.deadlines)
            lease.keep(on_loss, supervisor.extend)
            with stakes.listening(grant.reply.session, lease):
                yield lease
        finally:
            # While some of the command runs on, a successor must wait for the lease to run out.
            if not self._command and (failure := lease.finish(self._outcome)):
                self._note(f"warning: {failure.for_command()}")

    def _supervise(
        self, supervisor: Supervisor, variables: Mapping[str, str], seconds: float = math.inf
    ) -> int | str:
        """Run the command once, and give the supervisor's report."""
        with self._lock:
            self._interrupt()
            supervisor.launch(variables, seconds)
            self._command = supervisor
        if (report := supervisor.wait()) != watchdog.SURVIVED:
            self._command = None
        return report

    def _hold(
        self, supervisor: Supervisor, grant: Grant, progress: float | None, tail: Tail | None
    ) -> int:
        with self._tenure(supervisor, grant) as lease:
            report = self._supervise(supervisor, variables_for(Tenure.of(grant.reply)))
            if report != 0:
                # A signal to the whole group can end the command before this process has noted it.
                self._catch_up_on_signals()
            outcome = outcome_of(report, self._received, now())
            output = tail.text(hiding=grant.reply.session) if tail else ""
            self._outcome = outcome and outcome._replace(output=output)
        if tail:
            tail.flush(give_up=lambda: bool(self._received))
        time.sleep(HEAD_START_SECONDS)
        if report == watchdog.STALLED:
            raise Stalled(
                f"lost {self._request.role} (stalled); stopped the command, which had not touched "
                f"$WATCHBILL_PROGRESS for {spell_duration(progress or 0)}"
            )
        return exit_code(lease, report)

    def _on_signal(self, received: Received) -> None:
        with self._lock:
            self._received.append(received)
            if command := self._command:
                command.forward(received)

    def _interrupt(self) -> None:
        if self._received:
            raise Interrupted

    def _on_wait(self, obstacle: WatchbillError) -> None:
        if obstacle.note and obstacle.note.remark is Remark.DISPLACED:
            raise LeaseLost(f"lost {self._request.role} (taken over); the command never started")
        kind = (type(obstacle), obstacle.note and obstacle.note.kind)
        place = obstacle.facts.get("position")
        if kind != self._obstacle or moved_far(self._place, place):
            self._obstacle, self._place = kind, place
            in_line = f" (number {place} in line)" if place else ""
            self._note(f"waiting for {self._request.role}{in_line}: {self._explained(obstacle)}")

    def _explained(self, obstacle: WatchbillError) -> str:
        taken = obstacle.note and obstacle.note.remark is Remark.TAKEN
        if taken and same(obstacle.facts.get("holder", ""), self._request.agent):
            return (
                f"{obstacle.for_command()}. That is another session of this agent; to replace it, "
                "pass --takeover"
            )
        return obstacle.for_command()

    def _note(self, line: str) -> None:
        # A terminal that has hung up must not keep the role from being released.
        with suppress(OSError):
            self._write(line)


def moved_far(said: int | None, place: int | None) -> bool:
    """Whether a place in line has halved since it was last said, or has been lost."""
    return place is not None and (said is None or not said / 2 < place <= said)


def outcome_of(report: int | str, passed_on: Sequence[Received], at: float) -> Outcome | None:
    """What to tell the service, given the supervisor's report and the time at which it came."""
    if isinstance(report, str):
        return {watchdog.STALLED: Outcome("stalled"), UNGUARDED: Outcome("failed")}.get(report)
    code = report if report >= 0 else 128 - report
    signalled = any(
        code == 128 + each.number
        or (each.number in (signal.SIGINT, signal.SIGTERM) and at - each.at < OBEYING_SECONDS)
        for each in passed_on
    )
    return Outcome("exited" if code and not signalled else None, code)


def exit_code(lease: Lease, report: int | str) -> int:
    """The command's exit code. If the role was lost, this raises an error that says how."""
    if report == UNGUARDED:
        raise WatchbillError("the command was killed, because the process that guards it died")
    if report == watchdog.SURVIVED:
        raise LeaseLost(f"lost {lease.claim.role}, and could not stop all of the command")
    code = report if isinstance(report, int) else None
    loss = lease.loss
    if loss is None or isinstance(loss, RenewalFailed):
        # The watchdog gives a code only if the command ended before its deadline.
        if code is not None:
            return code
        raise RenewalFailed(
            f"stopped the command, as its lease was about to expire; {loss or lease.unrenewed()}"
        )
    if code is not None and lease.given_up:
        return code
    effect = "stopped the command" if code is None else f"the command has exited with {code}"
    raise LeaseLost(f"lost {lease.claim.role} ({lease.how_it_ended}); {effect}")
