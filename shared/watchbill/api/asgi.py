"""The app as uvicorn calls it: the headers first, and the body only if they pass."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import lru_cache
from typing import Any

from msgspec.structs import replace

from watchbill.api.exchange import HttpRequest, HttpResponse, problem_response, require_size
from watchbill.api.scheduler import Scheduler
from watchbill.fold.errors import WatchbillError
from watchbill.fold.limits import REQUEST_BYTES
from watchbill.sinks.http_client import plain_address

log = logging.getLogger(__name__)

BODY_SECONDS = 30.0
# The only body that needs no key is the form of an alert's link.
KEYLESS_BYTES = 64 * 1024
# The rest of a refused upload is discarded until it pauses for this long.
LINGER_SECONDS = 1.0

Message = dict[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]


class TooSlow(WatchbillError):
    code, http_status = "too_slow", 408


class AsgiApp:
    """`uvicorn_protocol` says what a request's `state` holds."""

    def __init__(
        self, scheduler: Scheduler, on_answered: Callable[[HttpRequest, HttpResponse, float], None]
    ) -> None:
        """`on_answered` gets the seconds that a request took, even if its caller has left."""
        self._scheduler, self._on_answered = scheduler, on_answered
        self._uploads: set[asyncio.Timeout] = set()

    def close(self) -> None:
        """Refuse the uploads that are under way, and have the rest answered as soon as can be."""
        self._scheduler.close()
        for deadline in self._uploads:
            if not deadline.expired():
                deadline.reschedule(0)

    def has_good_key(self, scope: Message) -> bool:
        """This reads nothing, so it is False for a key that has not been checked yet."""
        return self._scheduler.app.has_good_key(_request(scope))

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        # A request is cancelled only once its connection is closed.
        with suppress(asyncio.CancelledError, ConnectionAbortedError):
            await self._exchange(scope, receive, send)

    async def _exchange(self, scope: Message, receive: Receive, send: Send) -> None:
        began, request, state = time.monotonic(), _request(scope), scope["state"]
        app, response, body = self._scheduler.app, None, None
        try:
            if not (is_ping := request.is_ping):
                require_size(int(request.headers.get("content-length", 0)))
            if not (keyed := app.has_good_key(request)):
                state["keyless_task"] = asyncio.current_task()
                response = await self._scheduler.screen(request)
                if keyed := app.has_good_key(request):
                    del state["keyless_task"]
            if response is None:
                reading = _body(receive, REQUEST_BYTES if keyed else KEYLESS_BYTES, is_ping)
                body = await (reading if "whole" in state else self._in_time(reading))
                request = replace(request, body=body)
                response = await self._scheduler.answer(request, state["hung_up"])
        except ConnectionAbortedError:
            raise
        except WatchbillError as error:
            response = problem_response(error)
        except Exception:
            log.exception("a request failed")
            response = problem_response(WatchbillError("the service failed; its log says why"))
        self._on_answered(request, response, time.monotonic() - began)
        state.pop("keyless_task", None)
        unread = body is None
        # The caller may never send the rest of such a request, so no other can follow it.
        close = unread and (response.status in (408, 413) or "expect" in request.headers)
        await send(_response_start(response, close))
        await send({"type": "http.response.body", "body": response.body, "more_body": unread})
        if unread:
            await _discard_body(receive)
            await send({"type": "http.response.body"})

    async def _in_time(self, upload: Awaitable[bytes]) -> bytes:
        deadline = asyncio.timeout(BODY_SECONDS)
        try:
            async with deadline:
                self._uploads.add(deadline)
                return await upload
        except TimeoutError:
            raise TooSlow("the request did not arrive in time; send it again") from None
        finally:
            self._uploads.discard(deadline)


async def _body(receive: Receive, limit: int, only_end: bool) -> bytes:
    """A ping must count however much its job printed, so it is cut and not refused."""
    body, more = bytearray(), True
    while more:
        message = await receive()
        if message["type"] == "http.disconnect":
            raise ConnectionAbortedError
        body += message["body"]
        if only_end:
            del body[:-KEYLESS_BYTES]
        require_size(len(body), limit)
        more = message["more_body"]
    return bytes(body)


async def _discard_body(receive: Receive) -> None:
    """Closing with an upload unread would reset the connection, and the reply could be lost."""
    with suppress(TimeoutError):
        while (await asyncio.wait_for(receive(), LINGER_SECONDS)).get("more_body"):
            pass


def _request(scope: Message) -> HttpRequest:
    headers: dict[str, str] = {}
    for raw_name, raw_value in scope["headers"]:
        name, value = raw_name.decode("latin-1"), raw_value.decode(errors="replace")
        headers[name] = f"{headers[name]}, {value}" if name in headers else value
    host = headers.get("host") or host_and_port(*scope["server"])
    # Each proxy adds an entry, and the first is the caller's own.
    scheme = headers.get("x-forwarded-proto", "").partition(",")[0].strip().lower()
    # A caller that has already left has no address.
    peer = scope["client"][0] if scope["client"] else "0.0.0.0"
    return HttpRequest(
        method=scope["method"],
        path=scope["path"],
        query=scope["query_string"].decode(),
        authorization=headers.get("authorization", ""),
        origin=f"https://{host}" if scheme == "https" else f"http://{host}",
        client=_client(peer, headers.get("x-forwarded-for")),
        headers=headers,
    )


def host_and_port(address: str, port: int) -> str:
    return f"[{address}]:{port}" if ":" in address else f"{address}:{port}"


@lru_cache(maxsize=64)
def _client(peer: str, forwarded_for: str | None) -> str:
    """Only a proxy on this machine is believed, and only about the last address, which it added."""
    address = plain_address(peer)
    if forwarded_for and address.is_loopback:
        return forwarded_for.rpartition(",")[2].strip()
    return str(address)


def _response_start(response: HttpResponse, close: bool) -> Message:
    headers = response.headers
    if response.status != 304:
        headers["content-length"] = str(len(response.body))
    if close:
        headers["connection"] = "close"
    encoded = [(name.encode(), value.encode()) for name, value in headers.items()]
    return {"type": "http.response.start", "status": response.status, "headers": encoded}
