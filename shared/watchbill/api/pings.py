"""Healthchecks' ping protocol: `/ping/KEY`, then nothing, `/start`, `/fail`, `/log` or `/N`."""

import re
from uuid import UUID

from watchbill.api.decoding import query_fields
from watchbill.api.exchange import HttpRequest, HttpResponse
from watchbill.fold import access
from watchbill.fold.access import AccessKey
from watchbill.fold.errors import BadInput, NotFound
from watchbill.fold.roles.output import READ_BYTES, kept_output
from watchbill.fold.roles.pings import Ping, Signal, receive
from watchbill.repository.context import Context
from watchbill.repository.roles import change_role

_SIGNALS = {"": Signal.SUCCESS, "start": Signal.START, "fail": Signal.FAIL, "log": Signal.LOG}
# A client that reads the limit sends the last that many bytes of its output.
_OK = HttpResponse(200, b"OK", "text/plain; charset=utf-8", {"ping-body-limit": str(READ_BYTES)})


def answer_ping(ctx: Context, key: AccessKey, request: HttpRequest) -> HttpResponse:
    role, ping = access.ping_role(key), _read(request)
    change_role(ctx, key.team, role, lambda opened: receive(opened.change, ping))
    return _OK


def _read(request: HttpRequest) -> Ping:
    """No refusal quotes the request, whose URL is a secret."""
    suffix = "/".join(request.path.rstrip("/").split("/")[3:])
    if not suffix and request.path.endswith("/"):
        # It may be `$URL/$code` with no code set, and then a failure would count as a success.
        raise BadInput("the ping URL ends in /, so its exit code may be missing; add it, or drop /")
    exit_code = int(suffix) if re.fullmatch("[0-9]{1,10}", suffix) else None
    if exit_code is None and suffix not in _SIGNALS:
        raise NotFound("a ping URL is followed by nothing, /start, /fail, /log or an exit code")
    if exit_code and exit_code > 255:
        raise BadInput("the exit code is over 255; send one from 0 to 255, or /fail")
    given = query_fields(request.query).get("rid", [""])[0]
    try:
        run_id = str(UUID(given)) if given else ""
    except ValueError:
        raise BadInput("rid is not a UUID; send the same UUID with a run's start and end") from None
    signal = Signal.FAIL if exit_code else _SIGNALS.get(suffix, Signal.SUCCESS)
    return Ping(signal, exit_code, run_id, kept_output(request.body))
