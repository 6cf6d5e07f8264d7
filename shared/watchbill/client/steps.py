"""The client's logic does no I/O, so that `Client` and `AsyncClient` can share it.

It is written as generators. Each yields the `Call` or `Pause` that it needs, and is sent the reply
or thrown the error. `run` does the I/O with threads, and `async_steps.run` with asyncio. An
interrupt or a cancellation is thrown in too, so a generator cleans up in an ordinary `except`.
"""

import threading
from collections.abc import Callable, Generator
from functools import partial
from time import monotonic, sleep
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar, cast

from watchbill.client.deadlines import TICK_SECONDS, now, tick_until
from watchbill.fold.errors import Unreachable
from watchbill.operations.base import Backend, Operation, ReplyT, RequestT

if TYPE_CHECKING:
    from concurrent.futures import Future

NO_ANSWER = "the service did not answer"
Result = TypeVar("Result")
Step = TypeVar("Step")
BackendT = TypeVar("BackendT")


class Call(NamedTuple):
    operation: Operation[Any, Any]
    request: Any
    # After this many seconds the call is abandoned, and `Unreachable` is thrown.
    limit: float | None = None
    # Retries stop after this long. A request on its way is still awaited, as it may be granted.
    retry_seconds: float | None = None
    # The call cleans up, so an interrupt or a cancellation waits for it.
    final: bool = False

    def through(self, backend: BackendT) -> BackendT:
        """The backend with this call's retry limit. Only one that reaches a URL retries."""
        retrying_for = getattr(backend, "retrying_for", None)
        if retrying_for is None or self.retry_seconds is None:
            return backend
        return cast(BackendT, retrying_for(self.retry_seconds))


class Pause(NamedTuple):
    seconds: float


Steps = Generator[Call | Pause, Any, Result]


def call(
    operation: Operation[RequestT, ReplyT], request: RequestT, **options: Any
) -> Steps[ReplyT]:
    return cast(ReplyT, (yield Call(operation, request, **options)))


def run(
    steps: Steps[Result], backend: Backend, interrupt: Callable[[], None] = lambda: None
) -> Result:
    """Perform the steps on this thread. `interrupt` is called often, and raises to give up."""
    return drive(steps, partial(_perform, backend, interrupt))


def drive(steps: Generator[Step, Any, Result], perform: Callable[[Step], object]) -> Result:
    """Perform each step that the generator yields, and pass it the result or the error."""
    resume: Callable[[], Step] = partial(next, steps)
    while True:
        try:
            step = resume()
        except StopIteration as end:
            return cast(Result, end.value)
        try:
            resume = partial(steps.send, perform(step))
        except BaseException as error:  # noqa: BLE001 - the generator raises it again
            resume = partial(steps.throw, error)


def in_background(work: Callable[[], Result]) -> "Future[Result]":
    """Run work that may hang on a daemon thread. An executor would delay the program's exit."""
    from concurrent.futures import Future  # It is slow to import, and most commands need none.

    future: Future[Result] = Future()
    # The work cannot be stopped, so its future must not be cancelled either.
    future.set_running_or_notify_cancel()

    def settle() -> None:
        try:
            future.set_result(work())
        except Exception as error:  # noqa: BLE001 - whoever reads the future gets it
            future.set_exception(error)

    threading.Thread(target=settle, name="watchbill", daemon=True).start()
    return future


def is_done_within(future: "Future[Any]", seconds: float) -> bool:
    try:
        future.exception(seconds)
    except TimeoutError:
        return False
    return True


def _perform(backend: Backend, interrupt: Callable[[], None], step: Call | Pause) -> object:
    if isinstance(step, Pause):
        until = now() + step.seconds
        while now() < until:
            interrupt()
            sleep(tick_until(until))
        return None
    work = partial(step.through(backend).call, step.operation, step.request)
    if step.limit is None:
        return work()
    check: Callable[[], None] = (lambda: None) if step.final else interrupt
    future, until = in_background(work), monotonic() + step.limit
    while not is_done_within(future, TICK_SECONDS):
        check()
        if monotonic() >= until:
            raise Unreachable(NO_ANSWER)
    result = future.result()
    check()
    return result
