"""Which URL answers for each function, and how a command avoids asking for that every time.

A URL is guessed only if a request sent there cannot reach another service's store: the service's
own URL, or a stack's function URL, which AWS never gives to another function.
"""

import hashlib
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

import msgspec

from watchbill.fold.errors import BadInput
from watchbill.operations.base import Function
from watchbill.private_file import write_private

_FUNCTION_URL = re.compile(r"https://[a-z0-9-]+\.lambda-url\.[a-z0-9-]+\.on\.aws")


class Endpoints:
    def __init__(self, url: str) -> None:
        self._url = url
        self.known = {Function.STATUS: url}
        # The command sets this to its home folder, where the list is cached for later commands.
        self.home: Callable[[], Path] | None = None

    def guess(self, function: Function) -> str | None:
        if self._url.startswith("http://"):
            # A stack always has TLS, so this must be `serve`, which answers for every function.
            return self._url
        with suppress(OSError, BadInput, msgspec.DecodeError, UnicodeDecodeError):
            if file := self._file():
                url = msgspec.json.decode(file.read_bytes(), type=dict[str, str]).get(function)
                lasting = _FUNCTION_URL.fullmatch(self._url) and _FUNCTION_URL.fullmatch(url or "")
                return url if lasting or url == self._url else None
        return None

    def learn(self, listed: dict[str, str]) -> None:
        # One server answers for every function, perhaps behind a proxy that it cannot see.
        own = listed.get(Function.STATUS)
        for each in Function:
            url = listed.get(each, own)
            self.known[each] = self._url if url == own else self._as_secure(url or "")
        # A home that cannot be written costs only the next command a request.
        with suppress(OSError, BadInput):
            if file := self._file():
                write_private(file, msgspec.json.encode(self.known).decode())

    def _file(self) -> Path | None:
        name = hashlib.sha256(self._url.encode(errors="replace")).hexdigest()[:32]
        return self.home() / "endpoints" / name if self.home else None

    def _as_secure(self, url: str) -> str:
        """A service that is reached over TLS cannot send the key on to plain HTTP."""
        scheme, rest = checked_url(url).split(":", 1)
        return f"{'https' if self._url.lower().startswith('https:') else scheme}:{rest}"


def checked_url(url: str) -> str:
    with suppress(ValueError):
        parts = urlsplit(url)
        # Reading a bad port, or encoding a bad host name, raises `ValueError`.
        has_address = parts.port != 0 and (parts.hostname or "").encode("idna")
        has_extras = "@" in parts.netloc or re.search(r"[?# ]", url) or not url.isprintable()
        if parts.scheme in ("http", "https") and has_address and not has_extras:
            return url.rstrip("/")
    raise BadInput("the service's URL is not usable; write it as https://HOST or http://HOST:PORT")
