"""uvicorn's HTTP protocol, with the limits that it leaves to a proxy.

By itself, uvicorn takes headers of any size, waits for them for ever, and accepts connections
until the process runs out of files or memory. It also drops the reply to a caller that has stopped
sending.
"""

import asyncio
import heapq
import re
import sys
import time
from collections import deque
from contextlib import suppress
from functools import cache
from string import printable
from typing import ClassVar
from urllib.parse import quote_from_bytes

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol, RequestResponseCycle

from watchbill.api.asgi import AsgiApp

HEADER_BYTES = 64 * 1024
WANTED_FILES = 20_000
# Connections that take more memory than an ordinary request, and show no good key, share a budget.
ORDINARY_BYTES = 16 * 1024
STRANGERS_BYTES = 16 * 1024 * 1024
# Parsed, a header and a request take about this much more than their text.
LINE_BYTES, REQUEST_BYTES = 150, 4096
_UPGRADE_HEADER = re.compile(rb"\r\nupgrade:[^\r]*", re.IGNORECASE)


@cache
def allowed_files() -> int:
    """Raise the limit of open files, which is usually 1,024 or 256. Each connection takes one."""
    if sys.platform == "win32":
        return WANTED_FILES
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    for files in (WANTED_FILES, WANTED_FILES // 2, hard):
        if soft == resource.RLIM_INFINITY or soft >= files:
            break
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (files, hard))
            soft = files
    return WANTED_FILES if soft == resource.RLIM_INFINITY else min(WANTED_FILES, soft)


class LimitedProtocol(HttpToolsProtocol):
    """Each request's `state` has `hung_up`, a future that ends when its caller stops sending.

    It gains `whole` once the body has arrived, and has `keyless_task` while it shows no good key.
    """

    # What each connection takes of the strangers' budget, oldest first.
    _strangers: ClassVar[dict["LimitedProtocol", int]] = {}

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._hung_up: asyncio.Future[None] = self.loop.create_future()
        self.app_state = {"hung_up": self._hung_up}
        self._unanswered: deque[RequestResponseCycle] = deque()
        self._between_requests, self.headers = True, []
        self._header_bytes = self._unsent_bytes = self._held_bytes = 0
        self._active_at = time.monotonic()
        self._timer = self.loop.call_later(self.timeout_keep_alive, self._end_if_stalled)
        # A quarter of the files are left for the store and the sinks.
        if len(self.connections) > allowed_files() * 3 // 4:
            self._make_room()

    def connection_lost(self, exc: Exception | None) -> None:
        # uvicorn tells only the last of the requests that were sent together.
        for cycle in self._unanswered:
            # Otherwise a stranger could queue work without limit, by leaving and coming again.
            if task := cycle.scope["state"].get("keyless_task"):
                task.cancel()
        super().connection_lost(exc)
        self._let_go()
        self._timer.cancel()
        self._hung_up.cancel()

    def eof_received(self) -> bool:  # type: ignore[override]
        """The connection stays open for as long as a whole request awaits its reply."""
        self._hung_up.cancel()
        if self._unanswered:
            self.cycle.keep_alive = False
        return bool(self._unanswered) and self._between_requests

    def data_received(self, data: bytes) -> None:
        """The parser gets no more at a time than the headers may still take."""
        data = _parsable(data) if self._between_requests else data
        while data and not self.transport.is_closing():
            room = HEADER_BYTES - self._header_bytes
            part, data = data[:room], data[room:]
            self._header_bytes += len(part)
            super().data_received(part)
            if self._header_bytes:
                # The part ended within headers.
                self._held_bytes += len(part) + part.count(b"\n") * LINE_BYTES
            if self._held_bytes > ORDINARY_BYTES:
                self._keep_to_budget()
            if self._header_bytes == HEADER_BYTES:
                self.send_400_response(f"The headers are over the limit of {HEADER_BYTES:,} bytes.")

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self._between_requests = False

    def on_headers_complete(self) -> None:
        super().on_headers_complete()
        self._unanswered.append(self.cycle)
        self._header_bytes, self._active_at = 0, time.monotonic()
        self._held_bytes += REQUEST_BYTES + len(self.url)
        for name, value in self.headers:
            self._held_bytes += len(name) + len(value) + LINE_BYTES
        # Headers that trail the body go to this new list, since a proxy may not have checked them.
        self.headers = []

    def on_body(self, body: bytes) -> None:
        # The rest of a request that has been refused is dropped here.
        kept = b"" if self.cycle.response_started else body
        super().on_body(kept)
        self._held_bytes += len(kept)
        self._header_bytes = 0

    def on_message_complete(self) -> None:
        super().on_message_complete()
        self.scope["state"]["whole"] = True
        self._between_requests = True

    def on_response_complete(self) -> None:
        self._unanswered.popleft()
        self._active_at = time.monotonic()
        if not self._unanswered:
            self._held_bytes = 0
            self._strangers.pop(self, None)
        super().on_response_complete()

    def pause_writing(self) -> None:
        super().pause_writing()
        self._held_bytes += self.transport.get_write_buffer_size()
        self._keep_to_budget()

    def _keep_to_budget(self) -> None:
        """Past the budget, the oldest go first, since they have had time to show a key."""
        strangers = self._strangers
        strangers[self] = self._held_bytes
        excess = sum(strangers.values()) - STRANGERS_BYTES
        while excess > 0:
            oldest = next(iter(strangers))
            excess -= strangers.pop(oldest)
            if not oldest._shows_key():
                oldest._let_go()
                oldest.transport.abort()

    def _shows_key(self) -> bool:
        app = self.config.app
        assert isinstance(app, AsgiApp)
        return bool(self._unanswered) and app.has_good_key(dict(self._unanswered[0].scope))

    def _let_go(self) -> None:
        """These objects refer to each other, so they would stay until Python next collects."""
        self._strangers.pop(self, None)
        for cycle in self._unanswered:
            cycle.body, cycle.disconnected = bytearray(), True
        self.pipeline.clear()
        self.url, self.headers[:] = b"", []

    def _end_if_stalled(self) -> None:
        """No request takes as long as a connection may idle. A slow reader gets more time."""
        before, self._unsent_bytes = self._unsent_bytes, self.transport.get_write_buffer_size()
        if self._unsent_bytes not in (0, before):
            self._active_at = time.monotonic()
        seconds = self._active_at + self.timeout_keep_alive - time.monotonic()
        if seconds > 0:
            self._timer = self.loop.call_later(seconds, self._end_if_stalled)
        else:
            self.transport.abort()

    def _make_room(self) -> None:
        """Close the connections that have idled longest, so that a holder can always renew."""
        ours = (each for each in self.connections if isinstance(each, LimitedProtocol))
        idle = [each for each in ours if each._waits_for_caller() and each is not self]
        # Closing many at once spares the next callers this search.
        for each in heapq.nsmallest(len(idle) // 20 + 1, idle, key=lambda each: each._active_at):
            self.connections.discard(each)
            each.transport.abort()

    def _waits_for_caller(self) -> bool:
        return not (self._unanswered and self._between_requests) or self.flow.write_paused


def _parsable(start: bytes) -> bytes:
    """Mend the start of a request, for two common clients that the parser would fail.

    curl sends a query as it was typed, and the parser takes only ASCII. Java offers an upgrade to
    HTTP/2 with each request, and the parser skips the body of such a request.
    """
    head, end, rest = start.partition(b"\r\n\r\n")
    if not head.isascii():
        head = quote_from_bytes(head, printable).encode()
    return _UPGRADE_HEADER.sub(b"", head) + end + rest
