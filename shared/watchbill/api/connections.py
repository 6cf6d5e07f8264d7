"""The callers' connections: one reply at a time on each, and a limit on how long one may stall.

They live on the event loop's own thread, with no task or future for a request. A server that reads
on other threads, or starts such a task, takes about as long again as a lease refresh itself.
"""

import asyncio
import logging
import time
from collections.abc import Callable
from itertools import takewhile
from typing import cast

from watchbill.api.exchange import HttpRequest, HttpResponse, problem_response
from watchbill.api.http1 import CONTINUE, Peer, RequestReader, response_bytes
from watchbill.api.scheduler import Scheduler
from watchbill.api.waiting_room import Answer, Call
from watchbill.fold.errors import BadInput, WatchbillError
from watchbill.sinks.http_client import plain_address

log = logging.getLogger(__name__)


class TooSlow(WatchbillError):
    code, http_status = "too_slow", 408


class Connections:
    def __init__(
        self,
        scheduler: Scheduler,
        on_answered: Callable[[HttpRequest, HttpResponse, float], None],
        limit: int,
    ) -> None:
        """`on_answered` gets the seconds that a request took, even if its caller has left."""
        self.scheduler, self.on_answered, self._limit = scheduler, on_answered, limit
        self.open: set[Connection] = set()
        # Those that wait for their caller, and since when, longest first. A timer each would slow
        # refreshes.
        self.idle: dict[Connection, float] = {}
        self.closing = False

    def accept(self) -> "Connection":
        # A crowd that sends nothing must not keep a holder from renewing.
        if len(self.open) >= self._limit and self.idle:
            next(iter(self.idle)).abort()
        return Connection(self)

    def end_stalled(self, seconds: float) -> None:
        since = time.monotonic() - seconds
        for connection in list(takewhile(lambda each: self.idle[each] <= since, self.idle)):
            connection.stalled()

    async def finish(self) -> None:
        """Return when the requests that have arrived are answered. Uploads are refused."""
        self.closing = True
        for connection in [each for each in self.idle if not each.busy]:
            connection.stalled()
        while self.scheduler.in_lanes or any(each.busy for each in self.open):
            await asyncio.sleep(0.01)
        for connection in list(self.open):
            connection.abort()


class Connection(asyncio.Protocol):
    def __init__(self, connections: Connections) -> None:
        self._all = connections
        self._call: Call | None = None
        self._began = 0.0
        # Why nothing can be read beyond the requests that are whole.
        self._fault: WatchbillError | None = None
        self._ended = self._held_back = self._body_awaited = False
        self._unsent = 0

    @property
    def busy(self) -> bool:
        return bool(self._call or self._transport.get_write_buffer_size())

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._reader = RequestReader(_peer(transport))
        self._all.open.add(self)
        self._wait_for_caller()

    def connection_lost(self, error: Exception | None) -> None:
        self._ended = True
        self._all.open.discard(self)
        self._all.idle.pop(self, None)
        if self._call:
            self._all.scheduler.abandon(self._call)
            self._call = None

    def data_received(self, data: bytes) -> None:
        if self._fault or self._ended:
            return
        try:
            self._reader.feed(data)
        except BadInput as fault:
            self._fault = fault
        if self._call or self._held_back:
            if self._reader.requests:
                self._transport.pause_reading()
        else:
            self._next()

    def pause_writing(self) -> None:
        self._held_back = True

    def resume_writing(self) -> None:
        self._held_back = False
        if not (self._call or self._ended):
            self._next()

    def stalled(self) -> None:
        """A caller that is still taking a long reply gets more time."""
        before, self._unsent = self._unsent, self._transport.get_write_buffer_size()
        if self._unsent not in (0, before):
            self._wait_for_caller()
        elif self._reader.begun and not (self._ended or self._unsent):
            self._refuse(TooSlow("the request did not arrive in time; send it again"))
        else:
            self.abort()

    def abort(self) -> None:
        self._transport.abort()
        self.connection_lost(None)

    def _wait_for_caller(self) -> None:
        idle = self._all.idle
        idle.pop(self, None)
        idle[self] = time.monotonic()

    def _next(self) -> None:
        if self._reader.requests:
            self._began, self._body_awaited = time.monotonic(), False
            self._all.idle.pop(self, None)
            self._request, self._stays_open = self._reader.requests.popleft()
            self._call = Call(self._request, self._reply)
            self._all.scheduler.answer(self._call)
        elif self._fault:
            self._refuse(self._fault)
        else:
            self._transport.resume_reading()
            if self._reader.begun and not self._body_awaited:
                self._body_awaited = True
                self._wait_for_caller()
                if self._reader.wants_continue:
                    self._transport.write(CONTINUE)

    def _reply(self, response: Answer) -> None:
        self._call, began = None, self._began
        request, stays_open = self._request, self._stays_open and not self._all.closing
        try:
            if isinstance(response, Exception):
                raise response
            data = response_bytes(response, stays_open, request.method != "HEAD")
        except Exception:
            log.exception("a request failed")
            response = problem_response(WatchbillError("the service failed; its log says why"))
            data = response_bytes(response, stays_open := False, request.method != "HEAD")
        self._send(data, stays_open)
        self._all.on_answered(request, response, time.monotonic() - began)

    def _refuse(self, fault: WatchbillError) -> None:
        response = problem_response(fault)
        self._send(response_bytes(response, False), False)
        self._all.on_answered(HttpRequest("", ""), response, 0)

    def _send(self, data: bytes, stays_open: bool) -> None:
        if self._ended or self._transport.is_closing():
            return
        self._transport.write(data)
        self._wait_for_caller()
        if not stays_open:
            # Closing with an upload unread would reset the connection, and lose the reply.
            self._ended = True
            self._transport.write_eof()
            self._transport.resume_reading()
        elif not self._held_back:
            self._next()


def _peer(transport: asyncio.BaseTransport) -> Peer:
    # A caller that has already left has no address.
    address = plain_address((transport.get_extra_info("peername") or ["0.0.0.0"])[0])
    host, port = (transport.get_extra_info("sockname") or ["", 0])[:2]
    reached = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
    return Peer(str(address), address.is_loopback, reached)
