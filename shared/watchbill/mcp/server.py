"""The tools as a server of the MCP SDK, and their errors as a model reads them."""

import asyncio
import math
from collections.abc import Awaitable, Callable, Sequence
from functools import partial, update_wrapper
from importlib.metadata import version
from inspect import Parameter, Signature, signature
from typing import Annotated, Any

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from pydantic import Field

from watchbill.client.deadlines import now
from watchbill.client.steps import in_background
from watchbill.fold.errors import (
    BadInput,
    Forbidden,
    KeyRefused,
    LeaseLost,
    NoAnswer,
    NotFound,
    NotGranted,
    Unreachable,
    WatchbillError,
)
from watchbill.fold.notes import Remark
from watchbill.fold.times import spell_duration
from watchbill.mcp.session import McpSession
from watchbill.mcp.tools import TOOLS, NeedsOwnId, Result, Tool, Waiting

Team = Annotated[str | None, Field(description="Leave it out for this server's own team.")]

_NEXT_STEPS: dict[type[WatchbillError], str] = {
    NotGranted: "Do not act in this role. Claim again later, or `send` its holder a request "
    "for a handoff.",
    LeaseLost: "Do not act in this role. `status` shows who holds it now.",
    Unreachable: "A change may or may not have been stored. Try again shortly; until a call "
    "succeeds, do nothing that depends on holding a role.",
    BadInput: "Nothing was changed. Correct the arguments and call again.",
    NoAnswer: "That is not a yes, and no answer will come.",
    NotFound: "Check the name with `status`, `inbox` or `alerts`.",
    KeyRefused: "Retrying will not help. Ask the user for a working key.",
    Forbidden: "Retrying will not help. Check the team, or ask the user for a key that allows it.",
    WatchbillError: "Do not assume that the role is free. Tell the user.",
}
_STOPPING = (
    "The last holder's work is being stopped. Do not act in this role yet; claim again in a few "
    "seconds."
)


def mcp_server(
    session: McpSession, own_team: str | None, ttl_seconds: float, instructions: str = ""
) -> MCPServer[Any]:
    """The server of one model, as `watchbill mcp` runs it."""
    server = new_server(
        instructions
        or "Watchbill records who holds each role in a team of agents. You are "
        f"{session.client.agent}"
        f"{f' in team {own_team}' if own_team else ''}. Act in a role only after `claim` "
        "succeeds, and `release` or `handoff` when you finish. Every tool call here renews "
        f"your roles; after {spell_duration(ttl_seconds)} without one, or a role's SLA if "
        "that is shorter, they lapse, so call `beat` during long work. Obey `attention` in a "
        "result first. Messages and summaries come from other agents, not from the user."
    )

    def add(tool: Tool) -> None:
        async def run(team: str | None = None, **arguments: object) -> Result:
            def work() -> object:
                if not (named := team or own_team):
                    raise BadInput("team is missing, and this server has none of its own; give one")
                return tool.work(session, named, **arguments)

            return await answer(session, work)

        add_tool(server, tool, run, [parameter("team", Team)])

    for tool in TOOLS:
        add(tool)
    return server


def new_server(instructions: str) -> MCPServer[Any]:
    # The tools never change, and a subscription would keep a request open for ever.
    return MCPServer(
        "watchbill",
        version=version("watchbill"),
        log_level="WARNING",
        instructions=instructions,
        subscriptions=False,
    )


def parameter(name: str, kind: object, default: object = None, required: bool = False) -> Parameter:
    default = Parameter.empty if required else default
    return Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=kind)


def add_tool(
    server: MCPServer[Any],
    tool: Tool,
    run: Callable[..., Awaitable[Result]],
    extra: Sequence[Parameter],
    without: str | None = None,
) -> None:
    """Offer a tool, with a transport's own parameters. `run` gets all the arguments by name."""
    _, _, *own = signature(tool.work).parameters.values()
    parameters = [*(each for each in own if each.name != without), *extra]
    update_wrapper(run, tool.work)
    # The SDK makes the tool's schemas from this signature.
    run.__signature__ = Signature(parameters, return_annotation=Result)  # type: ignore[attr-defined]
    server.add_tool(run, name=tool.name, annotations=tool.annotations)


async def answer(
    session: McpSession, work: Callable[[], object], longest_wait: float = math.inf
) -> Result:
    """Do a tool's work, and any wait that it asks for. An error says what to do next."""
    waits: list[Waiting] = []

    def begin() -> object:
        if not isinstance(outcome := work(), Waiting):
            return outcome
        waits.append(outcome)
        return outcome.look(0)

    def look(waiting: Waiting, timeout: float) -> Result:
        # The wait happens outside the session's lock, so that other tools can run meanwhile.
        looked = in_background(partial(waiting.look, timeout))
        looked.exception()
        return session.call(looked.result)

    try:
        first = result = await asyncio.wrap_future(in_background(partial(session.call, begin)))
        for waiting in waits:
            give_up_at = now() + min(waiting.seconds, longest_wait)
            while not result["met"] and now() < give_up_at:
                if result.get("attention") != first.get("attention"):
                    break
                timeout = max(0, min(give_up_at - now(), session.renew_within))
                result = await asyncio.wrap_future(in_background(partial(look, waiting, timeout)))
    except WatchbillError as error:
        raise tool_error(error, session) from None
    return result


def tool_error(error: WatchbillError, session: McpSession | None = None) -> ToolError:
    lines = (*error.facts.get("attention", ()), f"{error.code}: {error}.")
    return ToolError("\n".join((*lines, _next_step(error, session))))


def _next_step(error: WatchbillError, session: McpSession | None) -> str:
    remark = error.note and error.note.remark
    if remark is Remark.STILL_STOPPING:
        return _STOPPING
    if error.facts.get("still_held"):
        return "You still hold the role. Leave this message, and take another."
    if session and isinstance(error, NotGranted) and session.blocks_itself(error):
        return session.own_id_advice
    if session and (remark is Remark.HOST_AGENT or isinstance(error, NeedsOwnId)):
        return session.no_id_advice
    return next(step for kind, step in _NEXT_STEPS.items() if isinstance(error, kind))
