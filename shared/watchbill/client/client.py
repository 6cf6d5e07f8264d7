"""The Python client, and the lease that its `hold` renews on threads."""

import math
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any, Self

from watchbill.client import steps
from watchbill.client.base import Rule, driven_by
from watchbill.client.deadlines import Deadlines, now, tick_until
from watchbill.client.messages import Messages, fail_unfinished
from watchbill.client.methods import Methods
from watchbill.client.renewal import SETTLE_SECONDS, BaseLease, RenewalFailed, outcome_of_block
from watchbill.client.requests import Duration, patience, progress_limit, request_for, seconds
from watchbill.client.steps import Steps, in_background, is_done_within
from watchbill.client.turns import Turn
from watchbill.client.waiting import CLEAN_UP_SECONDS, Grant, Outcome, supervised_claim, take_turn
from watchbill.fold.errors import LeaseLost, Unreachable
from watchbill.fold.limits import HOLD_TTL_SECONDS
from watchbill.operations.base import Backend, all_rows
from watchbill.operations.catalog import EXPORT
from watchbill.operations.leases import HandoffReply
from watchbill.operations.transfer import ExportRow

if TYPE_CHECKING:
    from concurrent.futures import Future


class Lease(BaseLease):
    """What `Client.hold` gives its block."""

    def __init__(
        self,
        backend: Backend,
        grant: Grant,
        say: Callable[[str], object],
        progress_seconds: float = math.inf,
    ):
        super().__init__(grant, progress_seconds, say)
        self._backend, self._changed = backend, threading.Condition(self._lock)
        self._first_beat: Future[None] | None = None

    def keep(
        self,
        on_loss: Callable[[LeaseLost], object] | None = None,
        on_renewal: Callable[[Deadlines], object] = lambda deadlines: None,
    ) -> None:
        """Start renewing. The callbacks run on other threads."""
        self._on_renewal = on_renewal
        threading.Thread(target=self._keep, args=(on_loss,), name="watchbill", daemon=True).start()

    def wait(self, seconds: float = math.inf) -> bool:
        """Sleep, but wake and return True as soon as it is no longer held."""
        until = now() + seconds
        with self._changed:
            while self.held and now() < until:
                self._changed.wait(tick_until(until))
        return not self.held

    def messages(self, wait: Duration | bool = True) -> Messages:
        """Take the role's messages in turn, until there has been none for `wait`.

        Each turn must call `done`, `fail` or `give_back`, or set `reply`. One that an exception
        or a `break` cuts short has failed. A lost lease raises `LeaseLost`.
        """
        run = partial(steps.run, backend=self._backend)
        return Messages(self, patience(wait), run, threading.current_thread)

    @contextmanager
    def outlasting_turns(self) -> Iterator[None]:
        """However the block ends, other threads first finish the messages that they have."""
        try:
            yield
        finally:
            steps.run(self._wait_for_turns(), self._backend)
        steps.run(fail_unfinished(self), self._backend)

    def handoff(self, to: str, note: str = "") -> HandoffReply:
        return steps.run(self._handoff(to, note), self._backend)

    def release(self) -> None:
        """Give the role up before the block ends. How the block ends still counts."""
        steps.run(self._release(), self._backend)

    def finish(self, outcome: Outcome | None, beat: bool = True) -> Unreachable | None:
        """Say that the work has stopped, which frees the role. A failure is returned.

        With `beat`, it then waits until the tenure's first beat has been sent.
        """
        failure = steps.run(self._finish(outcome), self._backend)
        if beat and not (failure or isinstance(self._loss, RenewalFailed)):
            is_done_within(self._start_first_beat(), CLEAN_UP_SECONDS)
        return failure

    def _keep(self, on_loss: Callable[[LeaseLost], object] | None) -> None:
        with self._changed:
            self._changed.wait(min(SETTLE_SECONDS, tick_until(self._next_at)))
            while self.held:
                self._start_first_beat()
                for job in self._due():
                    self._start(job)
                self._changed.wait(tick_until(self._next_at))
        if self._loss and on_loss:
            on_loss(self._loss)

    def _start_first_beat(self) -> "Future[None]":
        """Start the first beat, once. A very short tenure sends it only after it has finished."""
        with self._lock:
            self._first_beat = self._first_beat or self._start(self._beat(self._request.summary))
            return self._first_beat

    def _start(self, job: Steps[None]) -> "Future[None]":
        return in_background(partial(steps.run, job, self._backend))

    def _turns_elsewhere(self) -> list[Turn[threading.Thread]]:
        here, turns = threading.current_thread(), self.turns.under_way
        return [each for each in turns if each.worker is not here and each.worker.is_alive()]

    def _wake(self) -> None:
        with self._changed:
            self._changed.notify_all()


def _blocking(rule: Rule) -> Callable[..., Any]:
    def run(self: "Client", /, *arguments: Any, **options: Any) -> Any:
        return steps.run(rule(self, *arguments, **options), self.backend)

    return run


@driven_by(_blocking)
class Client(Methods):
    """Each client is a session of its own, unless it is given one. Threads may share it."""

    def close(self) -> None:
        """Close connections. Leases stay as they are."""
        if close := getattr(self.backend, "close", None):
            close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @contextmanager
    def hold(
        self,
        team: str,
        role: str,
        *,
        ttl: Duration = HOLD_TTL_SECONDS,
        wait: Duration | bool = False,
        summary: str | None = None,
        progress: Duration | None = None,
        takeover: bool = False,
        on_loss: Callable[[LeaseLost], object] | None = None,
    ) -> Iterator[Lease]:
        """Hold a role as a mutex for the length of a block, which raises if the role was lost.

        `wait=True` waits for ever. With `progress`, the block must call `lease.progress()` that
        often. `on_loss` is called once, on another thread.
        """
        request = supervised_claim(team, role, self.agent, seconds("ttl", ttl), summary, takeover)
        limit = progress_limit(progress)
        grant = steps.run(take_turn(request, patience(wait), self._waiting), self.backend)
        lease = Lease(self.backend, grant, self._log, limit)
        raised: BaseException | None = None
        try:
            lease.keep(on_loss)
            with self._holding(lease.claim), lease.outlasting_turns():
                yield lease
        except BaseException as error:
            raised = error
            raise
        finally:
            beat = self._owes_beat(team, summary)
            if failure := lease.finish(outcome_of_block(raised, lease.loss), beat):
                self._log(failure)
        if (loss := lease.loss) and not lease.given_up:
            raise loss

    def export_rows(self, team: str) -> Iterator[ExportRow]:
        """As `export`, with one page in memory at a time. It raises if a later page fails."""
        return all_rows(self.backend, EXPORT, request_for(EXPORT, team=team))
