"""Carrying one HTTP request to a service, and its response back.

httpx does that, with pooled connections. Importing it makes a command take about 70% longer, so
the command uses `http.client` unless it needs a proxy.
"""

import http.client
import ssl
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import urlsplit

from watchbill.fold.errors import BadInput
from watchbill.sinks.http_client import Origin, async_client_for, authorities, client_for, proxy_for

if TYPE_CHECKING:
    import httpx

CONNECT_SECONDS = 5.0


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


class Unpooled:
    """Makes a new connection for each request, with `http.client`."""

    def __init__(self, base: str, seconds: float) -> None:
        self._url, self._seconds = urlsplit(base), seconds
        self._tls = authorities() if self._url.scheme == "https" else None

    @staticmethod
    def can_reach(base: str) -> bool:
        """The standard library spells some international names differently from httpx."""
        url = urlsplit(base)
        return base.isascii() and not proxy_for(Origin(url.scheme, url.hostname or "", url.port))

    def send(self, request: Request) -> Response:
        method, path, headers, content = request
        host, seconds = self._url.netloc, min(self._seconds, CONNECT_SECONDS)
        connection = (
            http.client.HTTPSConnection(host, timeout=seconds, context=self._tls)
            if self._tls
            else http.client.HTTPConnection(host, timeout=seconds)
        )
        try:
            with closing(connection):
                connection.connect()
                connection.sock.settimeout(self._seconds)
                # A server may refuse a large body and close before it is sent. Its reply says why.
                with suppress(ConnectionError, ssl.SSLEOFError):
                    connection.request(method, self._url.path + path, content, headers)
                with connection.getresponse() as got:
                    return Response(got.status, got.headers, got.read())
        except (OSError, http.client.HTTPException) as error:
            raise NoResponseError(error, isinstance(error, TimeoutError)) from None

    def close(self) -> None:
        """No connection outlives its request."""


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
