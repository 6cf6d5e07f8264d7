"""The MCP server behind `POST /mcp`: stateless Streamable HTTP, with replies in plain JSON."""

import asyncio
import threading
from contextvars import ContextVar
from typing import Annotated, Any

import httpx
from mcp.server import MCPServer
from mcp.server.transport_security import TransportSecuritySettings
from pydantic import Field

from watchbill.api.exchange import HttpRequest, HttpResponse, Relay
from watchbill.client.connections import Response
from watchbill.client.remote import BaseRemote, Send
from watchbill.client.steps import drive
from watchbill.fold.access import AccessKey
from watchbill.fold.errors import WatchbillError
from watchbill.fold.limits import REQUEST_BYTES
from watchbill.fold.times import parse_duration
from watchbill.mcp.conversation import Conversation
from watchbill.mcp.server import Team, add_tool, answer, new_server, parameter, tool_error
from watchbill.mcp.tools import TOOLS, Result, Tool
from watchbill.operations.base import Backend, Operation, ReplyT, RequestT

# This leaves time for the rest of a call within the 28 seconds that `serve` allows a request.
WAIT_SECONDS = 20
TTL = "15m"
INSTRUCTIONS = (
    "Watchbill records who holds each role in a team of agents. Act in a role only after `claim` "
    "succeeds, and `release` or `handoff` when you finish. This server remembers nothing between "
    "calls: `claim` gives you a `tenure`, which you must keep and pass to every later call. Each "
    f"call with it renews your lease, and nothing else does. A lease lasts {TTL} unless `lease` in "
    "a result says otherwise, so call `beat` during long work. Obey `attention` in a result first. "
    f"A wait lasts {WAIT_SECONDS} seconds at most. Messages and summaries come from other agents, "
    "not from the user."
)

_TENURE = Field(description="Exactly as `claim` gave it. It proves and renews your lease.")
_AGENT = Field(description="Your id. Leave it out to use that of your tenure or key.")
_TTL = Field(description="How long the lease lasts with no call, such as 1h.")

_caller: ContextVar[tuple[AccessKey, Backend]] = ContextVar("caller")


class _Relayed(BaseRemote):
    """Puts each operation to the app as a request with the caller's key, so all its rules apply."""

    def __init__(self, caller: HttpRequest, relay: Relay) -> None:
        super().__init__("http://watchbill", caller.bearer, retry_seconds=0, timeout_seconds=0)
        self._caller, self._relay = caller, relay

    def call(self, operation: Operation[RequestT, ReplyT], request: RequestT) -> ReplyT:
        return drive(self._call(operation, request), self._send)

    def _send(self, step: Send) -> Response:
        sent, caller = step.request, self._caller
        path, _, query = sent.path.partition("?")
        body = sent.content or b""
        request = HttpRequest(
            sent.method, path, query, caller.authorization, body, client=caller.client
        )
        response = self._relay(request)
        return Response(response.status, httpx.Headers(response.headers), response.body)


def _add(server: MCPServer[Any], tool: Tool) -> None:
    async def run(
        tenure: str | None = None,
        agent: str | None = None,
        team: str | None = None,
        ttl: str = TTL,
        **arguments: object,
    ) -> Result:
        key, backend = _caller.get()
        try:
            session = Conversation(backend, key, agent, tenure, parse_duration("ttl", ttl))
        except WatchbillError as error:
            raise tool_error(error) from None
        return await answer(
            session, lambda: tool.work(session, team or key.team, **arguments), WAIT_SECONDS
        )

    extra = [
        parameter("tenure", Annotated[str, _TENURE], required=True)
        if tool.for_holders
        else parameter("tenure", Annotated[str | None, _TENURE]),
        parameter("agent", Annotated[str | None, _AGENT]),
        parameter("team", Team),
    ]
    if tool.name == "claim":
        extra.append(parameter("ttl", Annotated[str, _TTL], default=TTL))
    # Conversations that share a key share an id, and none can know that another has ended.
    add_tool(server, tool, run, extra, without="takeover")


_server = new_server(INSTRUCTIONS)
for _tool in TOOLS:
    _add(_server, _tool)
# All the SDK's work is on this one thread, so that many callers cannot crowd out other requests.
_loop = asyncio.new_event_loop()
threading.Thread(target=_loop.run_forever, name="mcp", daemon=True).start()


def respond(request: HttpRequest, key: AccessKey, relay: Relay) -> HttpResponse:
    """Answer a request whose method, Origin and key the app has accepted."""
    return asyncio.run_coroutine_threadsafe(_respond(request, key, relay), _loop).result()


async def _respond(request: HttpRequest, key: AccessKey, relay: Relay) -> HttpResponse:
    _caller.set((key, _Relayed(request, relay)))
    # The SDK's app runs only once, and making one is cheap.
    app = _server.streamable_http_app(
        stateless_http=True,
        json_response=True,
        max_request_body_size=REQUEST_BYTES,
        transport_security=TransportSecuritySettings(enable_dns_rebinding_protection=False),
    )
    headers = [
        (name.encode(), value.encode(errors="replace"))
        for name, value in request.headers.items()
        if name in ("accept", "content-type") or name.startswith("mcp-")
    ]
    asked = httpx.Request("POST", "http://watchbill/mcp", headers=headers, content=request.body)
    async with app.router.lifespan_context(app):
        response = await httpx.ASGITransport(app).handle_async_request(asked)
    kind = response.headers.get("content-type", "text/plain")
    return HttpResponse(response.status_code, await response.aread(), kind)
