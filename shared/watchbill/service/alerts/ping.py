"""Telling an outside monitor of each sweep. Its URL is a secret, so no message quotes it."""

import asyncio
import logging
import threading
from contextlib import suppress

import httpx

from watchbill.fold.errors import BadInput
from watchbill.sinks.http_client import async_client_for
from watchbill.sinks.https import unlogged

log = logging.getLogger(__name__)

PING_SECONDS = 10


class Pinger:
    def __init__(self, url: str) -> None:
        self._url = url.strip()
        self._sending = threading.Lock()
        self._fault: str | None = None
        if not _usable(self._url):
            raise BadInput("the ping URL is not usable; give one that starts with https://")

    def ping(self) -> None:
        """It returns at once, and does nothing while the last ping is still on its way."""
        if self._sending.acquire(blocking=False):
            threading.Thread(target=self._send, daemon=True).start()

    def _send(self) -> None:
        try:
            with unlogged():
                status = asyncio.run(asyncio.wait_for(self._get(), PING_SECONDS))
            fault = None if httpx.codes.is_success(status) else f"answered {status}"
        except Exception as error:  # noqa: BLE001 - its message or traceback could hold the URL
            fault = type(error).__name__
        if fault and fault != self._fault:
            log.warning("ping: failed: %s", fault)
        elif self._fault and not fault:
            log.info("ping: works again")
        self._fault = fault
        self._sending.release()

    async def _get(self) -> int:
        async with (
            async_client_for(self._url, timeout=None) as http,
            http.stream("GET", self._url, headers={"user-agent": "watchbill"}) as response,
        ):
            return response.status_code


def _usable(url: str) -> bool:
    with suppress(httpx.InvalidURL, ValueError):
        parsed = httpx.URL(url)
        return parsed.scheme in ("http", "https") and bool(parsed.host) and " " not in url
    return False
