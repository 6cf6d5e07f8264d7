"""Where each request to `serve` runs, and for how long.

Leases, beats, mail and waits run on the event loop, in groups. Any other request runs on a
thread, in a lane for its team and path, so that a slow one delays only others of its own kind.
"""

import asyncio
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from typing import Any, TypeVar

from msgspec.structs import replace

from watchbill.api.app import App
from watchbill.api.exchange import HttpRequest, HttpResponse, problem_response
from watchbill.api.group_commit import GroupCommit, is_grouped
from watchbill.api.mcp_route import MCP_PATH
from watchbill.fold.errors import Unreachable, WatchbillError
from watchbill.operations.base import Operation
from watchbill.service.dispatch import Service

Result = TypeVar("Result")

# Proxies commonly cut a request after 30 seconds.
ANSWER_SECONDS = 28.0
# Work that can stop part way, such as a sweep, does so early enough for a sink to time out.
WORK_SECONDS = 15.0
# Threads share one interpreter and one connection to the store, so more would only slow the rest.
LANE_THREADS = 2
# An MCP request's thread only waits, and may do so for as long as a long poll.
MCP_THREADS = 256


class Scheduler:
    def __init__(
        self,
        app: App,
        most_long_polls: int,
        on_relayed: Callable[[HttpRequest, HttpResponse, float], None] = lambda *_: None,
    ) -> None:
        """`on_relayed` gets each request that an MCP tool makes, and the seconds it took."""
        self.app, self._on_relayed = app, on_relayed
        self._grouped = GroupCommit(app, most_long_polls)
        # Lanes are never dropped, so a caller must not be able to invent one.
        self._lanes: dict[Hashable, asyncio.Semaphore] = defaultdict(
            lambda: asyncio.Semaphore(LANE_THREADS)
        )
        self._mcp_lanes: dict[Hashable, asyncio.Semaphore] = defaultdict(
            lambda: asyncio.Semaphore(MCP_THREADS)
        )
        self._closed = False

    async def screen(self, request: HttpRequest) -> HttpResponse | None:
        """The refusal that the headers alone earn, if any. Finding it may read the store."""
        if not self.app.needs_key(request):
            return None
        return await self._in_lane(self._lanes["keys"], lambda: self.app.screen(request))

    async def answer(self, request: HttpRequest, hung_up: asyncio.Future[None]) -> HttpResponse:
        """A long poll ends when its caller hangs up. Other work may be writing, so it runs on."""
        if is_grouped(request) and self.app.service.context.store.local:
            return await self._grouped.answer(request, hung_up)
        if request.path == MCP_PATH:
            return await self._answer_mcp(request, hung_up)
        until = time.monotonic() + WORK_SECONDS

        def call(service: Service, operation: Operation[Any, Any], asked: Any) -> Any:
            timed = replace(
                service.context, out_of_time=lambda: self._closed or time.monotonic() > until
            )
            return Service(timed).call(operation, asked)

        key = self.app.known_key(request)
        lane = key and key.team, self.app.known_path(request)
        return await self._in_lane(self._lanes[lane], lambda: self.app.handle(request, call))

    def close(self) -> None:
        """Have every request answered as soon as it can be."""
        self._closed = True
        self._grouped.close()

    async def _answer_mcp(
        self, request: HttpRequest, hung_up: asyncio.Future[None]
    ) -> HttpResponse:
        """A tool's own requests are scheduled as any caller's are."""
        loop = asyncio.get_running_loop()

        async def answer(relayed: HttpRequest) -> HttpResponse:
            began = time.monotonic()
            response = await self.answer(relayed, hung_up)
            self._on_relayed(relayed, response, time.monotonic() - began)
            return response

        def relay(relayed: HttpRequest) -> HttpResponse:
            if self._closed or hung_up.done():
                # This ends a tool's wait, which would outlast any passing error.
                raise WatchbillError("the service is stopping; call again shortly")
            return asyncio.run_coroutine_threadsafe(answer(relayed), loop).result()

        key = self.app.known_key(request)
        lane = self._mcp_lanes[key and key.team]
        return await self._in_lane(lane, lambda: self.app.handle(request, relay=relay))

    async def _in_lane(
        self, free: asyncio.Semaphore, work: Callable[[], Result]
    ) -> Result | HttpResponse:
        """Work that has not started in time is never done. Once started, it keeps its thread."""
        try:
            async with asyncio.timeout(ANSWER_SECONDS):
                await free.acquire()
                done = asyncio.create_task(_on_thread(work))
                done.add_done_callback(lambda _: free.release())
                return await asyncio.shield(done)
        except TimeoutError:
            late = f"the service found no answer within {ANSWER_SECONDS:g} seconds; try again"
            return problem_response(Unreachable(late))


async def _on_thread(work: Callable[[], Result]) -> Result:
    """Python would wait at exit for a pool's threads, however stuck they were."""
    done: Future[Result] = Future()
    done.set_running_or_notify_cancel()

    def run() -> None:
        try:
            done.set_result(work())
        except Exception as error:  # noqa: BLE001 - It is raised again in its own request.
            done.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return await asyncio.wrap_future(done)
