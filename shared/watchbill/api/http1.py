"""HTTP/1.1 bytes to requests, by llhttp, and responses to bytes."""

import time
from collections import deque
from email.utils import formatdate
from functools import lru_cache
from http import HTTPStatus
from string import printable
from typing import NamedTuple
from urllib.parse import quote_from_bytes, unquote

import httptools

from watchbill.api.exchange import HttpRequest, HttpResponse, forwarded_prefix, forwarded_scheme
from watchbill.fold.errors import BadInput, TooLarge
from watchbill.fold.limits import REQUEST_BYTES

HEADER_BYTES = 64 * 1024
_PUNCTUATION_BYTES = len(": \r\n")
CONTINUE = b"HTTP/1.1 100 Continue\r\n\r\n"


class Peer(NamedTuple):
    address: str
    # Only a proxy on this machine is believed about who the caller is.
    local: bool
    # The address and port that it reached, for a request that names no host.
    reached: str


class _Headers:
    """What a request's headers say."""

    def __init__(self, fields: list[tuple[bytes, bytes]], peer: Peer) -> None:
        self.fields, size = fields, 0
        named: dict[bytes, bytes] = {}
        for name, value in fields:
            size += len(name) + len(value) + _PUNCTUATION_BYTES
            if size > HEADER_BYTES:
                raise _too_long()
            lower = name.lower()
            named[lower] = named[lower] + b", " + value if lower in named else value
        self.wants_continue = b"expect" in named
        self.authorization = named.get(b"authorization", b"").decode("latin-1")
        self.accept_encoding = named.get(b"accept-encoding", b"").decode("latin-1")
        self.if_none_match = named.get(b"if-none-match", b"").decode("latin-1")
        self.origin, self.prefix = _whereabouts(
            named.get(b"host") or peer.reached.encode(),
            named.get(b"x-forwarded-proto", b""),
            named.get(b"x-forwarded-prefix", b""),
        )
        self.client = peer.address
        if peer.local and (forwarded := named.get(b"x-forwarded-for")):
            # The proxy added the last address, and the caller may have made up the others.
            self.client = forwarded.rpartition(b",")[2].strip().decode("latin-1")


class RequestReader:
    """Reads one connection. llhttp calls the `on_` methods."""

    def __init__(self, peer: Peer) -> None:
        self._peer = peer
        self._parser = httptools.HttpRequestParser(self)
        # Each whole request, and whether the connection stays open after its reply.
        self.requests: deque[tuple[HttpRequest, bool]] = deque()
        self._first_line, self._unparsed_bytes = True, 0
        self._headers = _Headers([], peer)
        self._reset()

    def feed(self, data: bytes) -> None:
        """After a `BadInput`, nothing more can be read."""
        if self._first_line:
            self._first_line = b"\n" not in data
            if not data.isascii():
                # curl sends a query as it was typed, and llhttp takes only ASCII.
                line, end, rest = data.partition(b"\n")
                data = quote_from_bytes(line, printable).encode() + end + rest
        self._unparsed_bytes += len(data)
        while data:
            try:
                self._parser.feed_data(data)
                break
            except httptools.HttpParserUpgrade as upgrade:
                data = self._without_upgrade() + data[upgrade.args[0] :]
            except httptools.HttpParserError as error:
                if isinstance(error.__context__, BadInput):
                    raise error.__context__ from None
                raise BadInput(f"the request is not HTTP/1.1 ({error}); check the URL") from None
        # llhttp gathers a header until its end, however far off that is.
        if self._unparsed_bytes > HEADER_BYTES:
            raise _too_long()

    @property
    def wants_continue(self) -> bool:
        return self._headers.wants_continue

    def on_url(self, part: bytes) -> None:
        self._target += part

    def on_header(self, name: bytes, value: bytes) -> None:
        # A proxy that checks headers may pass on those that trail a body.
        if not self.begun:
            self._fields.append((name, value))

    def on_headers_complete(self) -> None:
        # A holder sends the same headers with each refresh.
        if self._fields != self._headers.fields:
            self._headers = _Headers(self._fields, self._peer)
        self.begun, self._first_line, self._unparsed_bytes = True, False, 0

    def on_body(self, part: bytes) -> None:
        self._body += part
        self._unparsed_bytes = 0
        if len(self._body) > REQUEST_BYTES:
            # That is enough for the app to refuse it.
            self.requests.append((self._request(), False))
            raise TooLarge("the rest of the body is left unread")

    def on_message_complete(self) -> None:
        if not self._parser.should_upgrade():
            stays = self._parser.should_keep_alive() and self._parser.get_http_version() == "1.1"
            self.requests.append((self._request(), stays))
            self._reset()

    def _request(self) -> HttpRequest:
        headers = self._headers
        path, query = _path_and_query(self._target)
        return HttpRequest(
            self._parser.get_method().decode(),
            path,
            query,
            headers.authorization,
            bytes(self._body),
            headers.origin,
            headers.prefix,
            headers.accept_encoding,
            headers.if_none_match,
            headers.client,
        )

    def _reset(self) -> None:
        self._target, self._body, self._first_line = b"", bytearray(), True
        self._fields: list[tuple[bytes, bytes]] = []
        # A request's headers have been read, and its body is still to come.
        self.begun = False

    def _without_upgrade(self) -> bytes:
        """Java's client offers HTTP/2 with each request, and llhttp stops before such a body."""
        fields = [field for field in self._fields if field[0].lower() != b"upgrade"]
        if fields == self._fields:
            raise BadInput("this service is no proxy; check the proxy settings")
        method, version = self._parser.get_method(), self._parser.get_http_version().encode()
        lines = [b"%s %s HTTP/%s" % (method, self._target, version)]
        lines += [b"%s: %s" % field for field in fields]
        self._reset()
        self._parser = httptools.HttpRequestParser(self)
        return b"\r\n".join([*lines, b"", b""])


def _too_long() -> TooLarge:
    return TooLarge(f"the headers are over the limit of {HEADER_BYTES:,} bytes; send less")


@lru_cache(maxsize=16)
def _path_and_query(target: bytes) -> tuple[str, str]:
    try:
        url = httptools.parse_url(target)
    except httptools.HttpParserInvalidURLError:
        raise BadInput("the URL is malformed or over 65,535 bytes; check it") from None
    return unquote((url.path or b"/").decode()), (url.query or b"").decode()


@lru_cache(maxsize=16)
def _whereabouts(host: bytes, proto: bytes, prefix: bytes) -> tuple[str, str]:
    """The origin and prefix, which are the same for almost every request."""
    origin = f"{forwarded_scheme(proto.decode('latin-1'))}://{host.strip().decode('latin-1')}"
    return origin, forwarded_prefix(prefix.decode(errors="replace"))


def response_bytes(response: HttpResponse, stays_open: bool, with_body: bool = True) -> bytes:
    extra = tuple(response.extra_headers.items()) if response.extra_headers else ()
    head = _head(response.status, response.content_type, extra, stays_open, int(time.time()))
    # "Not modified" has no length.
    if response.status == 304:
        return head + b"\r\n"
    body = response.body
    return b"%scontent-length: %d\r\n\r\n%s" % (head, len(body), body if with_body else b"")


@lru_cache(maxsize=16)
def _head(
    status: int, content_type: str, extra: tuple[tuple[str, str], ...], stays_open: bool, at: int
) -> bytes:
    headers = HttpResponse(status, b"", content_type, dict(extra)).headers
    headers["date"] = formatdate(at, usegmt=True)
    if not stays_open:
        headers["connection"] = "close"
    lines = [f"HTTP/1.1 {status} {HTTPStatus(status).phrase}", *map(": ".join, headers.items())]
    if not all(map(str.isprintable, lines)):
        raise ValueError("a response header holds a control character")
    return "\r\n".join([*lines, ""]).encode()
