"""Telling an outside monitor of each sweep. Its URL is a secret, so no message quotes it."""

import logging
import threading
import time
from contextlib import suppress

import httpx

from watchbill.fold.errors import BadInput
from watchbill.sinks.https import post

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
            refusal = post(self._url, b"", time.monotonic() + PING_SECONDS, method="GET")
            fault = refusal.error if refusal else None
        except Exception as error:  # noqa: BLE001 - its message or traceback could hold the URL
            fault = type(error).__name__
        if fault and fault != self._fault:
            log.warning("ping: failed: %s", fault)
        elif self._fault and not fault:
            log.info("ping: works again")
        self._fault = fault
        self._sending.release()


def _usable(url: str) -> bool:
    with suppress(httpx.InvalidURL, ValueError):
        parsed = httpx.URL(url)
        return parsed.scheme in ("http", "https") and bool(parsed.host) and " " not in url
    return False
