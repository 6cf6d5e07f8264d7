"""Starting a GitHub workflow, which runs a replacement for a vacant role."""

import time
from collections.abc import Sequence

import httpx
import msgspec

from watchbill.fold.alerts.alert import TEST, Alert
from watchbill.fold.alerts.outbox import Refusal
from watchbill.sinks.address import Address
from watchbill.sinks.https import Judge, by_status, post, retry_after

# Git allows no two dots in a ref, so a dispatch to this one can start nothing.
IMPOSSIBLE_REF = "watchbill..test"
# GitHub asks for a minute's wait when it names no time.
SHORTEST_WAIT_SECONDS = 60
_ERROR_BYTES = 4_096
_ADVICE = {
    401: "the token is wrong or has expired",
    403: "the token needs Actions: write on the repository",
    404: "check the repository and the workflow, and that the token can see them",
    422: "check the ref, and that the workflow is enabled and takes team, role and incident",
}


def send(address: Address, alerts: Sequence[Alert], deadline: float) -> Refusal | None:
    (alert,) = alerts
    workflow = f"{address.url}/repos/{address.repository}/actions/workflows/{address.workflow}"
    headers = {"accept": "application/vnd.github+json", "authorization": f"Bearer {address.secret}"}
    inputs = {"team": alert.team, "role": alert.role, "incident": alert.incident or alert.id}

    def dispatch(ref: str, judge: Judge) -> Refusal | None:
        body = msgspec.json.encode({"ref": ref, "inputs": inputs})
        return post(f"{workflow}/dispatches", body, deadline, headers, judge)

    if alert.kind == TEST:
        return dispatch(IMPOSSIBLE_REF, _judge_test)
    return dispatch(address.ref, _judge)


async def _judge_test(response: httpx.Response) -> Refusal | None:
    """GitHub faults the ref only once it has accepted the token and found the workflow."""
    if response.status_code == 422 and b"no ref found" in await _error_text(response):
        return None
    return await _judge(response)


async def _judge(response: httpx.Response) -> Refusal | None:
    status, headers = response.status_code, response.headers
    used_up = headers.get("x-ratelimit-remaining") == "0"
    wait = retry_after(response)
    if status == 429 or (
        status == 403
        and (used_up or wait is not None or b"rate limit" in await _error_text(response))
    ):
        reset = headers.get("x-ratelimit-reset", "")
        if wait is None:
            until_reset = float(reset) - time.time() if used_up and reset.isdecimal() else 0
            wait = max(until_reset, SHORTEST_WAIT_SECONDS)
        return Refusal("GitHub's rate limit is reached", throttled=True, retry_after_seconds=wait)
    refusal = await by_status(response)
    if refusal and status in _ADVICE:
        return msgspec.structs.replace(refusal, error=f"{refusal.error}; {_ADVICE[status]}")
    return refusal


async def _error_text(response: httpx.Response) -> bytes:
    """The start of the reply, in lower case. It is searched, and never shown."""
    return (await anext(response.aiter_bytes(_ERROR_BYTES), b"")).lower()
