"""What `serve` logs of requests: operators' writes and refused keys, and never a secret."""

import logging
import re
import time
from contextlib import suppress

import msgspec

from watchbill.api.ack_link import ACK_PATH
from watchbill.api.app import App
from watchbill.api.badge import BADGE_PATH, badge_token
from watchbill.api.exchange import HttpRequest, HttpResponse
from watchbill.fold import access
from watchbill.fold.errors import KeyRefused
from watchbill.operations.base import Function
from watchbill.operations.catalog import BY_PATH

log = logging.getLogger(__name__)

WRITES = frozenset(
    {ACK_PATH}
    | {op.path for op in BY_PATH.values() if op.function is Function.ADMIN and op.method == "POST"}
)
REFUSED = (401, 403)
# A stranger must not be able to fill the disk.
REFUSALS_A_MINUTE = 60
FIELD_CHARACTERS = 200
# A key that was pasted into the wrong field would otherwise be logged as that field.
_SECRET = re.compile(r"[0-9a-f]{64}", re.IGNORECASE)


class _Named(msgspec.Struct):
    """The only fields of a request's or a problem's body that are logged."""

    role: str | None = None
    detail: str | None = None


class RequestLog:
    def __init__(self, app: App) -> None:
        self._app = app
        self._minute = self._refusals = self._skipped = 0

    def record(self, request: HttpRequest, response: HttpResponse) -> None:
        fields: dict[str, object] = {"path": self._app.known_path(request)}
        if response.status in REFUSED:
            if self._over_limit():
                return
            level, event = logging.WARNING, "refused"
            fields |= {"reason": _named(response.body).detail, "skipped": self._skipped or None}
            self._skipped = 0
        # A write that met a failing store may have been stored.
        elif request.method == "POST" and (response.status == 200 or response.status >= 500):
            level, event = logging.INFO, "write"
            fields["role"] = _named(request.body).role
        else:
            return
        fields |= {"status": response.status, **self._key(request), "client": request.client}
        shown = {name: _safe(value) for name, value in fields.items() if value is not None}
        log.log(level, event, extra={"fields": shown})

    def _key(self, request: HttpRequest) -> dict[str, object]:
        """A key's id is no secret: `keys list` shows it."""
        if request.path == ACK_PATH:
            return {}
        try:
            presented = badge_token(request) if request.path == BADGE_PATH else request.bearer
            key = self._app.authenticator.last_seen(presented)
            named = {"key_name": key.name, "team": key.team} if key else {}
            return {"key_id": access.id_of(presented), **named}
        except KeyRefused:
            return {}

    def _over_limit(self) -> bool:
        minute = int(time.monotonic() // 60)
        self._refusals = self._refusals + 1 if minute == self._minute else 1
        self._minute = minute
        self._skipped += self._refusals > REFUSALS_A_MINUTE
        return self._refusals > REFUSALS_A_MINUTE


def _named(body: bytes) -> _Named:
    with suppress(msgspec.DecodeError, ValueError, RecursionError):
        return msgspec.json.decode(body, type=_Named)
    return _Named()


def _safe(value: object) -> object:
    return _SECRET.sub("…", value)[:FIELD_CHARACTERS] if isinstance(value, str) else value
