"""Where each request to `serve` runs, and for how long."""

import asyncio
import time
from contextlib import suppress
from functools import partial
from typing import Any

from msgspec.structs import replace

from watchbill.api.ack_link import ACK_PATH
from watchbill.api.app import App
from watchbill.api.exchange import HttpRequest, HttpResponse, problem_response
from watchbill.api.group_commit import GROUPED, GroupCommit
from watchbill.api.lanes import Lanes
from watchbill.api.waiting_room import Answer, Call
from watchbill.fold.errors import KeyRefused, Unreachable, WatchbillError
from watchbill.operations.base import Operation
from watchbill.operations.catalog import BY_PATH
from watchbill.service.dispatch import Service

# Proxies commonly cut a request after 30 seconds.
ANSWER_SECONDS = 28.0
# Work that can stop part way, such as a sweep, does so early enough for a sink to time out.
WORK_SECONDS = 15.0


class Scheduler:
    def __init__(self, app: App, kept_limit: int) -> None:
        self._app = app
        self._grouped, self._lanes = GroupCommit(app, kept_limit), Lanes()
        self._closed = False
        # The requests that are on a thread or in line for one, even if their callers have gone.
        self.in_lanes: dict[Call, asyncio.Task[None]] = {}

    def answer(self, call: Call) -> None:
        """The reply comes on a later turn of the loop."""
        if call.request.path in GROUPED and self._grouped.usable:
            self._grouped.answer(call)
        else:
            self.in_lanes[call] = asyncio.create_task(self._reply_from_lane(call))

    def abandon(self, call: Call) -> None:
        """Its caller has gone. Work in a lane may be writing, so that runs on and is logged."""
        if call not in self.in_lanes:
            self._grouped.abandon(call)

    def close(self) -> None:
        """Have every request answered as soon as it can be."""
        self._closed = True
        self._grouped.close()

    async def _reply_from_lane(self, call: Call) -> None:
        outcome: Answer
        try:
            outcome = await self._in_lane(call.request)
        except Exception as error:  # noqa: BLE001 - given to the one request that caused it
            outcome = error
        finally:
            del self.in_lanes[call]
        call.reply(outcome)

    async def _in_lane(self, request: HttpRequest) -> HttpResponse:
        until = time.monotonic() + WORK_SECONDS

        def call(service: Service, operation: Operation[Any, Any], asked: Any) -> Any:
            timed = replace(
                service.context, out_of_time=lambda: self._closed or time.monotonic() > until
            )
            return Service(timed).call(operation, asked)

        try:
            async with asyncio.timeout(ANSWER_SECONDS):
                lane = await self._team(request), known_path(self._app, request)
                return await self._lanes.run(lane, partial(self._app.handle, request, call))
        except TimeoutError:
            late = f"the service found no answer within {ANSWER_SECONDS:g} seconds; try again"
            return problem_response(Unreachable(late))

    async def _team(self, request: HttpRequest) -> str | None:
        """The app checks the key again, and words any refusal."""
        try:
            bearer = request.bearer
            key = self._app.authenticator.last_seen(bearer)
        except KeyRefused:
            return None
        with suppress(WatchbillError):
            key = key or await self._lanes.run(
                "keys", partial(self._app.authenticator.admit, bearer)
            )
        return key.team if key else None


def known_path(app: App, request: HttpRequest) -> str | None:
    """A path that is not ours could be anything, a mistyped key included."""
    path = request.path
    return path if path in BY_PATH or path in app.pages or path == ACK_PATH else None
