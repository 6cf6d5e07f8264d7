"""The HTTP app and the scheduled sweep, as Lambda handlers.

Powertools is imported on use: a call that goes well logs nothing, and need not wait for it.
"""

import base64
import os
import sys
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec.structs import replace

from watchbill.api.app import App
from watchbill.api.exchange import HttpRequest, HttpResponse
from watchbill.api.mcp_route import MCP_PATH
from watchbill.fold.alerts.heartbeat import Source
from watchbill.fold.errors import NoMail, NotGranted
from watchbill.lazy import load
from watchbill.operations.base import Function
from watchbill.operations.catalog import BY_PATH, SWEEP
from watchbill.operations.sweep import SweepReply, SweepRequest
from watchbill.repository.context import Context
from watchbill.repository.heartbeats import load_clean_sweeps, store_clean_sweeps
from watchbill.service.deployment import Deployment
from watchbill.service.dispatch import Service

if TYPE_CHECKING:
    from aws_lambda_powertools import Logger
    from aws_lambda_powertools.utilities.typing import LambdaContext

# A sweep stops this early, so that a sink can time out and the result can still be stored.
STOP_MARGIN_MS = 15_000
# Log lines and queues have size limits, and an outage can escalate thousands of roles.
MOST_LISTED = 50
# This many clean sweeps fill all that the alarms in infra/monitoring.yaml look at.
ZEROS = 15

Event = dict[str, Any]


def handler_for(name: str) -> Callable[[Event, "LambdaContext"], Event]:
    function = Function(name)
    invocation: LambdaContext
    # Lambda runs this before it hands over the first event.
    timed = replace(
        Deployment(os.environ["WATCHBILL_TABLE"], trust_clock=True).service.context,
        out_of_time=lambda: invocation.get_remaining_time_in_millis() < STOP_MARGIN_MS,
    )
    if function is not Function.SWEEP:
        # No other function's role may read the sinks' secrets.
        timed = replace(timed, secret_of=None)
    urls = {each: os.environ.get(f"WATCHBILL_{each.upper()}_URL") for each in Function}
    app = App(Service(timed), function, {each: url for each, url in urls.items() if url})
    every_operation = cache(lambda: App(app.service, authenticator=app.authenticator))

    def logger() -> "Logger":
        from aws_lambda_powertools import Logger

        # Each of these wraps the one logger that Powertools keeps for the service.
        wrapper = Logger()
        wrapper.append_keys(function=function, function_request_id=invocation.aws_request_id)
        return wrapper

    def relay(request: HttpRequest) -> HttpResponse:
        """A tool's failure goes out with status 200, so the alarms learn of it from here."""
        response: HttpResponse
        if BY_PATH[request.path].function is Function.SWEEP:
            response = load("api.sweep_function:invoke")(request)
        else:
            response = every_operation().handle(request)
        _log(request, response, logger)
        return response

    def handler(event: Event, context: "LambdaContext") -> Event:
        nonlocal invocation
        invocation = context
        if function is Function.SWEEP and "requestContext" not in event:
            url = event.get("public_url", "").rstrip("/") or None
            linking = Service(replace(timed, public_url=url))
            return _scheduled_sweep(linking, event.get("every_seconds"), logger)
        request = _request(event)
        response = app.handle(request, relay=relay)
        if request.method == "HEAD" and response.body:
            headers = {**response.extra_headers, "content-length": str(len(response.body))}
            response = replace(response, body=b"", extra_headers=headers)
        _log(request, response, logger)
        compressed = "content-encoding" in response.headers
        return {
            "statusCode": response.status,
            "headers": response.headers,
            "body": (base64.b64encode(response.body) if compressed else response.body).decode(),
            "isBase64Encoded": compressed,
        }

    return handler


def _log(request: HttpRequest, response: HttpResponse, logger: Callable[[], "Logger"]) -> None:
    """The alarms in infra/monitoring.yaml count these lines, and those whose status is 5xx."""
    status, ours = response.status, request.path in BY_PATH or request.path == MCP_PATH
    had_key = request.method == "POST" or request.is_ping or (ours and request.method == "GET")
    if response.content_type == "application/problem+json" and response.body:
        problem = msgspec.json.decode(response.body)
        if problem["code"] in (NotGranted.code, NoMail.code) and "retry_after_seconds" in problem:
            # A waiter asks as often as once a second, with its key and because it was told to.
            return
        # A 4xx's detail may quote the request. A 5xx's says what is wrong with the store.
        cause = problem["detail"] if status >= 500 else None
        # A path that is not ours could be anything, a mistyped key included.
        path = request.path if ours else None
        logger().warning("refused", status=status, path=path, code=problem["code"], cause=cause)
    elif status >= 400 or not had_key:
        # Logs are billed by the byte, and the logger's own fields are ten times this line.
        sys.stdout.write(f'{{"message":"keyless","status":{status}}}\n')
        sys.stdout.flush()


def _request(event: Event) -> HttpRequest:
    """Powertools has a class for this event, but importing it loads those of every other event."""
    headers, body = event["headers"], (event.get("body") or "").encode(errors="surrogatepass")
    host = headers.get("host") or event["requestContext"]["domainName"]
    return HttpRequest(
        method=event["requestContext"]["http"]["method"],
        path=event["rawPath"],
        query=event["rawQueryString"],
        authorization=headers.get("authorization", ""),
        body=base64.b64decode(body) if event.get("isBase64Encoded") else body,
        origin=f"{headers.get('x-forwarded-proto', 'https')}://{host}",
        headers=headers,
    )


def _scheduled_sweep(
    service: Service, every_seconds: float | None, logger: Callable[[], "Logger"]
) -> Event:
    if every_seconds is None:
        # Someone invoked the function by hand, which says nothing about the schedule.
        return dict(msgspec.to_builtins(service.call(SWEEP, SweepRequest())))
    reply = service.call(SWEEP, SweepRequest(source=Source.SCHEDULE, every_seconds=every_seconds))
    summary: Event = msgspec.to_builtins(reply)
    for name in ("escalated", "paged", "unknown", "errors"):
        summary[name] = summary[name][:MOST_LISTED]
    if reply.degraded or reply.escalated or reply.paged:
        (logger().warning if reply.degraded else logger().info)("swept", **summary)
    publish_metrics(service.context, reply)
    return summary


def publish_metrics(ctx: Context, reply: SweepReply) -> None:
    """Metrics are billed for each hour with a point, so they stop once all has long been well.

    Their alarms keep their state through a gap, and need zeros to recover, which is why the count
    of clean sweeps outlives the function's instance.
    """
    from aws_lambda_powertools.metrics import EphemeralMetrics, MetricUnit

    counts = {"UndeliveredAlerts": reply.undelivered, "UnknownRoles": len(reply.unknown)}
    before = load_clean_sweeps(ctx)
    clean = 0 if any(counts.values()) else before + 1
    if clean > ZEROS:
        return
    if clean != before:
        # This comes first, so that no trouble is published without its zeros being owed.
        store_clean_sweeps(ctx, clean)
    metrics = EphemeralMetrics(namespace="Watchbill")
    for name, count in counts.items():
        if before >= ZEROS:
            # This is the last sweep's, without which the alarm would date the trouble too early.
            metrics.add_metric(name, MetricUnit.Count, 0)
        metrics.add_metric(name, MetricUnit.Count, count)
    metrics.flush_metrics()
