"""Carrying one HTTP request to a service, and its response back.

`http.client` does that where it can, since httpx takes 70 ms to import and twice the time for each
request. httpx serves proxies and the async client.
"""

import http.client
import os
import selectors
import ssl
import time
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import urlsplit

from watchbill.fold.errors import BadInput
from watchbill.sinks.http_client import Origin, async_client_for, authorities, client_for, proxy_for

if TYPE_CHECKING:
    import httpx

CONNECT_SECONDS = 5.0
# A router may forget an idle connection without closing it. httpx has the same limit.
IDLE_SECONDS = 5.0
# The default selector would open and close a file for each look at a connection.
_Selector = getattr(selectors, "PollSelector", selectors.SelectSelector)


class Request(NamedTuple):
    method: str
    # The path includes the query.
    path: str
    headers: dict[str, str]
    content: bytes | None = None


class Response(NamedTuple):
    status: int
    headers: "httpx.Headers | http.client.HTTPMessage"
    content: bytes


class NoResponseError(Exception):
    def __init__(self, cause: Exception, timed_out: bool) -> None:
        super().__init__(str(cause) or type(cause).__name__)
        self.timed_out = timed_out


class Pool:
    def __init__(self, base: str, seconds: float, transport: "httpx.BaseTransport | None" = None):
        self._base, self._client = base, client_for(base, _timeout(seconds), transport)

    def send(self, request: Request) -> Response:
        method, path, headers, content = request
        with _httpx_errors():
            got = self._client.request(method, self._base + path, headers=headers, content=content)
        return Response(got.status_code, got.headers, got.content)

    def close(self) -> None:
        self._client.close()


class AsyncPool:
    def __init__(self, base: str, seconds: float) -> None:
        self._base, self._client = base, async_client_for(base, _timeout(seconds))

    async def send(self, request: Request) -> Response:
        method, path, headers, content = request
        with _httpx_errors():
            url = self._base + path
            got = await self._client.request(method, url, headers=headers, content=content)
        return Response(got.status_code, got.headers, got.content)

    async def close(self) -> None:
        await self._client.aclose()


class Direct:
    """Uses `http.client`, and keeps each connection for a later request."""

    def __init__(self, base: str, seconds: float) -> None:
        self._url, self._seconds = urlsplit(base), seconds
        self._tls = authorities() if self._url.scheme == "https" else None
        self._idle: deque[tuple[http.client.HTTPConnection, float, int]] = deque()

    @staticmethod
    def can_reach(base: str) -> bool:
        """The standard library spells some international names differently from httpx."""
        url = urlsplit(base)
        return base.isascii() and not proxy_for(Origin(url.scheme, url.hostname or "", url.port))

    def send(self, request: Request) -> Response:
        method, path, headers, content = request
        try:
            with ExitStack() as failing:
                connection = failing.enter_context(closing(self._reused() or self._connected()))
                # A server may refuse a large body and close before it is sent. Its reply says why.
                with suppress(ConnectionError, ssl.SSLEOFError):
                    connection.request(method, self._url.path + path, content, headers)
                with connection.getresponse() as got:
                    response = Response(got.status, got.headers, got.read())
                if connection.sock:
                    failing.pop_all()
                    self._idle.append((connection, time.time(), os.getpid()))
                return response
        except (OSError, http.client.HTTPException) as error:
            raise NoResponseError(error, isinstance(error, TimeoutError)) from None

    def close(self) -> None:
        while connection := self._reused():
            connection.close()

    def _reused(self) -> http.client.HTTPConnection | None:
        with suppress(IndexError):
            while True:
                connection, since, pid = self._idle.pop()
                # An idle connection is readable only if the server has closed it. After a fork,
                # it is the parent's.
                with _Selector() as selector:
                    selector.register(connection.sock, selectors.EVENT_READ)
                    usable = pid == os.getpid() and time.time() - since < IDLE_SECONDS
                    if usable and not selector.select(0):
                        return connection
                connection.close()
        return None

    def _connected(self) -> http.client.HTTPConnection:
        host, seconds = self._url.netloc, min(self._seconds, CONNECT_SECONDS)
        connection = (
            http.client.HTTPSConnection(host, timeout=seconds, context=self._tls)
            if self._tls
            else http.client.HTTPConnection(host, timeout=seconds)
        )
        connection.connect()
        connection.sock.settimeout(self._seconds)
        return connection


def _timeout(seconds: float) -> "httpx.Timeout":
    import httpx

    return httpx.Timeout(seconds, connect=min(seconds, CONNECT_SECONDS))


@contextmanager
def _httpx_errors() -> Iterator[None]:
    import httpx

    try:
        yield
    except httpx.InvalidURL as error:
        raise BadInput(f"the request cannot be sent ({error}); shorten it") from None
    except httpx.RequestError as error:
        raise NoResponseError(error, isinstance(error, httpx.TimeoutException)) from None
