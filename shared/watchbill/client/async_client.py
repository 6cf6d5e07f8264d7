"""The Python client for asyncio, and the lease that its `hold` renews in tasks."""

import asyncio
import math
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from functools import cached_property, partial
from typing import Any, Self

from watchbill.client import async_steps
from watchbill.client.base import Rule, driven_by
from watchbill.client.deadlines import now, tick_until
from watchbill.client.messages import AsyncMessages, fail_unfinished
from watchbill.client.methods import Methods
from watchbill.client.renewal import BaseLease, RenewalFailed, outcome_of_block
from watchbill.client.requests import Duration, patience, progress_limit, request_for, seconds
from watchbill.client.steps import Steps
from watchbill.client.turns import Turn
from watchbill.client.waiting import CLEAN_UP_SECONDS, Grant, Outcome, supervised_claim, take_turn
from watchbill.fold.errors import LeaseLost, Unreachable, WatchbillError
from watchbill.fold.limits import HOLD_TTL_SECONDS
from watchbill.operations.catalog import EXPORT
from watchbill.operations.leases import HandoffReply
from watchbill.operations.transfer import ExportRow


class AsyncLease(BaseLease):
    """What `AsyncClient.hold` gives its block."""

    def __init__(
        self,
        backend: async_steps.AsyncBackend,
        grant: Grant,
        say: Callable[[str], object],
        progress_seconds: float,
    ):
        super().__init__(grant, progress_seconds, say)
        self._backend, self._loop = backend, asyncio.get_running_loop()
        self._changed, self._ended = asyncio.Event(), asyncio.Event()
        self._jobs: set[asyncio.Task[None]] = set()
        self._first_beat: asyncio.Task[None] | None = None

    @contextmanager
    def guarding(self, on_loss: Callable[[LeaseLost], object] | None) -> Iterator[None]:
        """Renew, and cancel the current task on a loss. That cancellation becomes the loss."""
        block = asyncio.current_task()
        assert block
        earlier, interrupted = block.cancelling(), False

        async def keep() -> None:
            nonlocal interrupted
            await self._keep()
            if self._loss and not self.given_up:
                interrupted = block.cancel()
            if self._loss and on_loss:
                on_loss(self._loss)

        keeper = asyncio.create_task(keep(), name="watchbill")
        try:
            yield
        except asyncio.CancelledError as cancelled:
            # If anyone else has cancelled the task too, it must stay cancelled.
            if interrupted and self._loss and block.cancelling() <= earlier + 1:
                raise self._loss from self._loss.__cause__ or cancelled
            raise
        finally:
            if interrupted:
                block.uncancel()
            for task in (keeper, *self._jobs):
                task.cancel()

    async def wait(self, seconds: float = math.inf) -> bool:
        """Sleep, but wake and return True as soon as it is no longer held."""
        until = now() + seconds
        while self.held and now() < until:
            await _until_set(self._ended, tick_until(until))
        return not self.held

    def messages(self, wait: Duration | bool = True) -> AsyncMessages:
        """As `Lease.messages`."""
        run = partial(async_steps.run, backend=self._backend)
        return AsyncMessages(self, patience(wait), run, asyncio.current_task)

    @asynccontextmanager
    async def outlasting_turns(self) -> AsyncIterator[None]:
        """Other tasks get time to finish their messages, unless the block has raised."""
        try:
            yield
            await async_steps.run(self._wait_for_turns(), self._backend)
        finally:
            for turn in self._turns_elsewhere():
                turn.worker.cancel()
            await async_steps.run(self._wait_for_turns(), self._backend)
        await async_steps.run(fail_unfinished(self), self._backend)

    async def handoff(self, to: str, note: str = "") -> HandoffReply:
        return await async_steps.run(self._handoff(to, note), self._backend)

    async def release(self) -> None:
        """Give the role up before the block ends. How the block ends still counts."""
        await async_steps.run(self._release(), self._backend)

    async def finish(self, outcome: Outcome | None, beat: bool = True) -> Unreachable | None:
        """Say that the work has stopped, which frees the role. A failure is returned.

        With `beat`, it then waits until the tenure's first beat has been sent.
        """
        try:
            failure = await async_steps.run(self._finish(outcome), self._backend)
            if beat and not (failure or isinstance(self._loss, RenewalFailed)):
                await asyncio.wait([self._start_first_beat()], timeout=CLEAN_UP_SECONDS)
            return failure
        finally:
            if self._first_beat:
                self._first_beat.cancel()

    async def _keep(self) -> None:
        while self.held:
            await _until_set(self._changed, tick_until(self._next_at))
            self._changed.clear()
            if self.held:
                self._start_first_beat()
                for job in self._due():
                    self._jobs.add(task := self._start(job))
                    task.add_done_callback(self._jobs.discard)

    def _start_first_beat(self) -> asyncio.Task[None]:
        """Start the first beat, once. A very short tenure sends it only after it has finished."""
        self._first_beat = self._first_beat or self._start(self._beat(self._request.summary))
        return self._first_beat

    def _start(self, job: Steps[None]) -> asyncio.Task[None]:
        async def run() -> None:
            # A renewal deals with its own failure, and the other jobs may fail.
            with suppress(WatchbillError):
                await async_steps.run(job, self._backend)

        return asyncio.create_task(run(), name="watchbill")

    def _turns_elsewhere(self) -> list[Turn[asyncio.Task[Any]]]:
        here, turns = asyncio.current_task(), self.turns.under_way
        return [each for each in turns if each.worker is not here and not each.worker.done()]

    def _wake(self) -> None:
        # Work on another thread may be the first to find that the lease has run out.
        self._loop.call_soon_threadsafe(self._changed.set)
        if self._over:
            self._loop.call_soon_threadsafe(self._ended.set)


async def _until_set(event: asyncio.Event, seconds: float) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()


def _awaiting(rule: Rule) -> Callable[..., Any]:
    async def run(self: "AsyncClient", /, *arguments: Any, **options: Any) -> Any:
        return await async_steps.run(rule(self, *arguments, **options), self._async_backend)

    return run


@driven_by(_awaiting)
class AsyncClient(Methods):
    """`Client`, with methods to await. The tasks of one event loop may share it."""

    @cached_property
    def _async_backend(self) -> async_steps.AsyncBackend:
        return async_steps.awaitable(self.backend)

    async def close(self) -> None:
        """Close connections. Leases stay as they are."""
        await self._async_backend.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    @asynccontextmanager
    async def hold(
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
    ) -> AsyncIterator[AsyncLease]:
        """Hold a role as a mutex for the length of a block.

        As with `asyncio.timeout`, a loss cancels the block, and leaves it as `LeaseLost`.
        `on_loss` is called once, on the event loop.
        """
        request = supervised_claim(team, role, self.agent, seconds("ttl", ttl), summary, takeover)
        limit = progress_limit(progress)
        grant = await async_steps.run(
            take_turn(request, patience(wait), self._waiting), self._async_backend
        )
        # Nothing is awaited from here to the block, so no cancellation can strand the grant.
        lease = AsyncLease(self._async_backend, grant, self._log, limit)
        raised: BaseException | None = None
        try:
            with self._holding(lease.claim), lease.guarding(on_loss):
                async with lease.outlasting_turns():
                    yield lease
        except BaseException as error:
            raised = error
            raise
        finally:
            beat = self._owes_beat(team, summary)
            if failure := await lease.finish(outcome_of_block(raised, lease.loss), beat):
                self._log(failure)
        if (loss := lease.loss) and not lease.given_up:
            raise loss

    async def export_rows(self, team: str) -> AsyncIterator[ExportRow]:
        """As `export`, with one page in memory at a time. It raises if a later page fails."""
        cursor = None
        while True:
            page = await self._async_backend.call(
                EXPORT, request_for(EXPORT, team=team, cursor=cursor)
            )
            for row in page.rows:
                yield row
            if (cursor := page.cursor) is None:
                return
