"""One request to a secret URL, and what its answer means."""

import asyncio
import logging
import math
import re
import sys
import time
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

import httpx

from watchbill.fold.alerts.outbox import Refusal
from watchbill.sinks.http_client import async_client_for

TOO_SLOW = Refusal("no answer in time")
_TRANSIENT = (408, 409, 423, 425, 429)

# It gets a reply whose body has yet to be read.
Judge = Callable[[httpx.Response], Awaitable[Refusal | None]]

# A sink's URL is a secret, and each of these logs URLs or replies that may quote them.
_LOGGERS = (
    "apprise",
    "httpcore.http11",
    "httpx",
    "urllib3.connection",
    "urllib3.connectionpool",
    "urllib3.response",
    "urllib3.util.retry",
)

_may_log = ContextVar("may_log", default=True)
for _name in _LOGGERS:
    logging.getLogger(_name).addFilter(lambda _: _may_log.get())


@contextmanager
def unlogged() -> Iterator[None]:
    """Silence those loggers for this thread or task alone."""
    token = _may_log.set(False)
    try:
        yield
    finally:
        _may_log.reset(token)


async def by_status(response: httpx.Response) -> Refusal | None:
    """The body is never read: it could be endless or quote a secret."""
    status = response.status_code
    if response.is_success:
        return None
    error = f"answered {status} {httpx.codes.get_reason_phrase(status)}".strip()
    if response.is_redirect:
        error += ", and redirects are not followed"
    if status < 500 and status not in _TRANSIENT:
        return Refusal(error, permanent=True)
    return Refusal(error, retry_after_seconds=retry_after(response), throttled=status == 429)


def post(
    url: str,
    body: bytes,
    deadline: float,
    headers: Mapping[str, str] | None = None,
    judge: Judge = by_status,
    method: str = "POST",
) -> Refusal | None:
    """httpx's timeouts restart at each byte, so only a cancellation ends a very slow reply."""
    request = _exchange(method, url, body, headers or {}, judge)
    try:
        with unlogged():
            return asyncio.run(asyncio.wait_for(request, deadline - time.monotonic()))
    except TimeoutError:
        return TOO_SLOW
    except httpx.ConnectError as error:
        return Refusal(f"cannot connect: {error}"[:200])
    except httpx.HTTPError as error:
        # The error's message may quote the reply, which may quote the secret URL.
        return Refusal(f"the exchange broke off ({type(error).__name__})")


async def _exchange(
    method: str, url: str, body: bytes, headers: Mapping[str, str], judge: Judge
) -> Refusal | None:
    sent = {"content-type": "application/json", "user-agent": "watchbill", **headers}
    async with (
        async_client_for(url, timeout=None) as http,
        http.stream(method, url, content=body, headers=sent) as response,
    ):
        try:
            return await judge(response)
        finally:
            await response.aclose()
            # A response and its stream refer to each other. That would keep the connection's TLS
            # buffers until a full garbage collection, and a burst can end before one runs.
            response.stream = httpx.ByteStream(b"")


def retry_after(response: httpx.Response) -> float | None:
    asked = response.headers.get("retry-after", "")
    # The standard allows only whole seconds, but some services send a fraction.
    if re.fullmatch(r"[0-9]+(\.[0-9]*)?", asked):
        return math.ceil(min(float(asked), sys.maxsize))
    try:
        until = parsedate_to_datetime(asked)
    except (ValueError, OverflowError):
        return None
    return max(0, (until.replace(tzinfo=until.tzinfo or UTC) - datetime.now(UTC)).total_seconds())
