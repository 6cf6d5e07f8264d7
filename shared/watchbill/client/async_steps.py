"""Performing the steps of `steps.py` under asyncio, on a backend that can be awaited."""

import asyncio
import math
from collections.abc import Awaitable, Callable, Generator
from functools import partial
from typing import Any, cast

from watchbill.client.connections import AsyncPool, Response
from watchbill.client.remote import BaseRemote, Remote, Route, Send
from watchbill.client.steps import NO_ANSWER, Call, Pause, Result, Step, Steps, in_background
from watchbill.fold.errors import Unreachable
from watchbill.operations.base import Backend, Operation, ReplyT, RequestT


class AsyncRemote(BaseRemote):
    def __init__(self, url: str, key: str, retry_seconds: float, timeout_seconds: float) -> None:
        super().__init__(url, key, retry_seconds, timeout_seconds)
        self._pools: dict[Route, AsyncPool] = {}

    async def call(self, operation: Operation[RequestT, ReplyT], request: RequestT) -> ReplyT:
        return await _drive(self._call(operation, request), self._send)

    async def close(self) -> None:
        while self._pools:
            await self._pools.popitem()[1].close()

    async def _send(self, step: Send) -> Response:
        if step.after_seconds:
            await asyncio.sleep(step.after_seconds)
        if step.route not in self._pools:
            self._pools[step.route] = AsyncPool(step.route.base, self._timeout_seconds)
        return await self._pools[step.route].send(step.request)


class OnThreads:
    """Each call has its own thread, since a busy executor would hold up a renewal."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    async def call(self, operation: Operation[RequestT, ReplyT], request: RequestT) -> ReplyT:
        work = partial(self._backend.call, operation, request)
        return await asyncio.wrap_future(in_background(work))

    async def close(self) -> None:
        if close := getattr(self._backend, "close", None):
            await asyncio.wrap_future(in_background(close))


AsyncBackend = AsyncRemote | OnThreads


def awaitable(backend: Backend) -> AsyncBackend:
    """A local store, or a `Remote` with a transport of its own, can only be called on threads."""
    if isinstance(backend, Remote) and not backend.transport:
        return AsyncRemote(*backend.settings)
    return OnThreads(backend)


async def run(steps: Steps[Result], backend: AsyncBackend) -> Result:
    return await _drive(steps, partial(_perform, backend))


async def _drive(
    steps: Generator[Step, Any, Result], perform: Callable[[Step], Awaitable[object]]
) -> Result:
    resume: Callable[[], Step] = partial(next, steps)
    while True:
        try:
            step = resume()
        except StopIteration as end:
            return cast(Result, end.value)
        try:
            resume = partial(steps.send, await perform(step))
        except BaseException as error:  # noqa: BLE001 - the generator raises it again
            resume = partial(steps.throw, error)


async def _perform(backend: AsyncBackend, step: Call | Pause) -> object:
    if isinstance(step, Pause):
        await asyncio.sleep(step.seconds)
        return None
    if not step.final:
        return await _call(backend, step)
    task = asyncio.create_task(_call(backend, step))
    cancelled: asyncio.CancelledError | None = None
    while not task.done():
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError as error:
            cancelled = error
    if cancelled:
        raise cancelled from task.exception()
    return task.result()


async def _call(backend: AsyncBackend, step: Call) -> object:
    try:
        async with asyncio.timeout(None if step.limit == math.inf else step.limit):
            return await step.through(backend).call(step.operation, step.request)
    except TimeoutError:
        raise Unreachable(NO_ANSWER) from None
