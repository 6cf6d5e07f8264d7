"""The backend that reaches a deployed stack or `watchbill serve` over HTTP.

Every retry is safe, because a request either is harmless twice or carries an idempotency key.
"""

import copy
import math
import os
import re
import time
from collections.abc import Generator
from typing import TYPE_CHECKING, Any, NamedTuple, Self, cast
from urllib.parse import parse_qs, quote, urlencode

import msgspec

from watchbill.client.connections import Direct, NoResponseError, Pool, Request, Response
from watchbill.client.endpoints import Endpoints, checked_url
from watchbill.client.steps import Result, drive
from watchbill.fold.access import id_of
from watchbill.fold.errors import BadInput, Unreachable, WatchbillError, error_class
from watchbill.fold.notes import Note
from watchbill.operations.base import Function, Operation, Page, ReplyT, RequestT
from watchbill.store.backoff import Backoff

if TYPE_CHECKING:
    import httpx

RETRY_SECONDS = 10.0
# A function may spend 20 s on conflicts before it answers.
TIMEOUT_SECONDS = 35.0
# httpx sends no longer URL, and `serve` reads none.
URL_CHARACTERS = 65_536
RETRIED = (429, 502, 503, 504)
_HEADERS = {"user-agent": "watchbill"}
# A stack's function refuses another function's path with these words.
_WRONG_FUNCTION = re.compile(r"\S+ is on the \w+ function's URL")
_NEXT_PAGE = re.compile(r'<[^>?]*\?([^>]*)>\s*;\s*rel="?next')


class Route(NamedTuple):
    """Each route has its own connections, so that no renewal waits behind a long poll."""

    base: str
    long_poll: bool = False


class Send(NamedTuple):
    route: Route
    request: Request
    after_seconds: float


Sends = Generator[Send, Response, Result]


class BaseRemote:
    """Encoding, routing and retries, as steps. A subclass performs each `Send` that they yield."""

    def __init__(self, url: str, key: str, retry_seconds: float, timeout_seconds: float) -> None:
        self.url, self._key = checked_url(url.strip()), key.strip()
        self.endpoints = Endpoints(self.url)
        self._retry_seconds, self._timeout_seconds = retry_seconds, timeout_seconds
        self._patience = math.inf if retry_seconds > 0 else 0.0

    @property
    def settings(self) -> tuple[str, str, float, float]:
        """The arguments that make another backend like this one."""
        return self.url, self._key, self._retry_seconds, self._timeout_seconds

    def retrying_for(self, seconds: float) -> Self:
        """A copy that shares these connections and stops retrying a call after that long."""
        limited = copy.copy(self)
        limited._retry_seconds = min(seconds, self._retry_seconds)
        limited._patience = min(seconds, self._patience)
        return limited

    def _call(self, operation: Operation[RequestT, ReplyT], request: RequestT) -> Sends[ReplyT]:
        sent, function = self._encode(operation, request), operation.function
        if long_poll := (getattr(request, "wait_seconds", None) or 0) > 1:
            # msgspec prepares a type on its first use, which would otherwise delay a hand-over.
            msgspec.json.Decoder(operation.body_type)
        guess = None if function in self.endpoints.known else self.endpoints.guess(function)
        base = guess or (yield from self._endpoint(function))
        response = yield from self._exchange(Route(base, long_poll), sent)
        if guess and self._is_misdirected(response):
            base = yield from self._endpoint(function)
            if base != guess:
                response = yield from self._exchange(Route(base, long_poll), sent)
        reply = self._accepted(response, operation.body_type)
        if operation.paged:
            following = _NEXT_PAGE.search(response.headers.get("link", ""))
            reply = Page(reply, parse_qs(following[1])["cursor"][0] if following else None)
        return cast(ReplyT, reply)

    def _endpoint(self, function: Function) -> Sends[str]:
        if function not in self.endpoints.known:
            request = Request("GET", "/v1/endpoints", _HEADERS)
            response = yield from self._exchange(Route(self.url), request)
            self.endpoints.learn(self._accepted(response, dict[str, str]))
        return self.endpoints.known[function]

    def _exchange(self, route: Route, request: Request) -> Sends[Response]:
        backoff = Backoff(self._retry_seconds, self._patience)
        pause: float | None = None
        while True:
            try:
                response = yield Send(route, request, pause or 0)
            except NoResponseError as error:
                if (pause := backoff.pause(error.timed_out)) is None:
                    raise Unreachable(f"cannot reach {self.url}: {error}") from None
            else:
                if response.status not in RETRIED or (pause := backoff.pause()) is None:
                    return response

    def _encode(self, operation: Operation[RequestT, Any], request: RequestT) -> Request:
        # This refuses anything but a key, so that no other secret is sent by mistake.
        id_of(self._key)
        fields = msgspec.to_builtins(request)
        if "request_id" in request.__struct_fields__:
            fields.setdefault("request_id", os.urandom(16).hex())
        headers = _HEADERS | {"authorization": f"Bearer {self._key}"}
        if operation.method == "GET":
            path = f"{operation.path}?{urlencode(fields, doseq=True, quote_via=quote)}"
            if len(self.url + path) > URL_CHARACTERS:
                raise BadInput("the request cannot be sent (URL too long); shorten it")
            return Request("GET", path, headers)
        try:
            body = msgspec.json.encode(fields)
        except UnicodeEncodeError:
            raise BadInput("the request holds text that is not valid UTF-8; retype it") from None
        return Request("POST", operation.path, headers | {"content-type": "application/json"}, body)

    def _is_misdirected(self, response: Response) -> bool:
        """Whether this is a refusal from a URL that may not be the function's."""
        if not 300 <= response.status < 500 or response.status in RETRIED:
            return False
        if not _is_problem(response):
            return True
        detail = str(self._decode(response, dict[str, Any]).get("detail"))
        return bool(_WRONG_FUNCTION.match(detail))

    def _accepted(self, response: Response, kind: Any) -> Any:
        if not 200 <= response.status < 300:
            raise self._error(response)
        return self._decode(response, kind)

    def _decode(self, response: Response, kind: Any) -> Any:
        try:
            return msgspec.json.decode(response.content, type=kind)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise Unreachable(
                f"{self.url} did not answer as Watchbill does ({error}); check the URL"
            ) from None

    def _error(self, response: Response) -> WatchbillError:
        if not _is_problem(response):
            return Unreachable(f"{self.url} answered {response.status}, and not as Watchbill")
        facts = self._decode(response, dict[str, Any])
        detail, kind = str(facts.pop("detail", "")), error_class(facts.pop("code", None))
        for name in ("type", "title", "status"):
            facts.pop(name, None)
        note = msgspec.convert(facts.pop("note", None), Note | None)
        return kind(detail, note, **facts)


class Remote(BaseRemote):
    """Threads may share it."""

    def __init__(
        self,
        url: str,
        key: str,
        *,
        retry_seconds: float = RETRY_SECONDS,
        timeout_seconds: float = TIMEOUT_SECONDS,
        transport: "httpx.BaseTransport | None" = None,
    ) -> None:
        super().__init__(url, key, retry_seconds, timeout_seconds)
        self.transport = transport
        # Unusable proxy or certificate settings are refused here, before any call.
        self._connections = {Route(self.url): self._connect(self.url)}

    def call(self, operation: Operation[RequestT, ReplyT], request: RequestT) -> ReplyT:
        return drive(self._call(operation, request), self._send)

    def close(self) -> None:
        for each in list(self._connections.values()):
            each.close()

    def _send(self, step: Send) -> Response:
        if step.after_seconds:
            time.sleep(step.after_seconds)
        if step.route not in self._connections:
            self._connections.setdefault(step.route, self._connect(step.route.base))
        return self._connections[step.route].send(step.request)

    def _connect(self, base: str) -> Pool | Direct:
        if self.transport or not Direct.can_reach(base):
            return Pool(base, self._timeout_seconds, self.transport)
        return Direct(base, self._timeout_seconds)


def _is_problem(response: Response) -> bool:
    return str(response.headers.get("content-type")).startswith("application/problem+json")
