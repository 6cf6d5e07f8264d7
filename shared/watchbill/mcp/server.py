"""The MCP tools. Their descriptions and errors are written for a model to read."""

import asyncio
from collections.abc import Callable
from functools import partial, wraps
from importlib.metadata import version
from inspect import Parameter, Signature, signature
from typing import Annotated, Any, Literal

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations
from msgspec.structs import replace
from pydantic import Field

from watchbill.client.deadlines import now
from watchbill.client.steps import in_background
from watchbill.fold.errors import (
    BadInput,
    Forbidden,
    KeyRefused,
    LeaseLost,
    NotFound,
    NotGranted,
    Unreachable,
    WatchbillError,
)
from watchbill.fold.names import HOST_AGENT_PREFIX, same
from watchbill.fold.notes import Remark
from watchbill.fold.times import spell_duration
from watchbill.mcp.session import McpSession
from watchbill.operations.inbox import InboxMessage
from watchbill.operations.waiting import WaitReply

INBOX_MESSAGES = ALERTS_SHOWN = 20
PREVIEW_CHARACTERS = 2_000
# Many MCP clients give up on a tool after a minute.
WAIT_SECONDS, LONGEST_WAIT_SECONDS = 45, 300

Result = dict[str, Any]
Team = Annotated[str | None, Field(description="Leave it out for this server's own team.")]
Role = Annotated[str, Field(description="The role's name, such as reviewer.")]
Summary = Annotated[str | None, Field(description="One line on what you are doing.")]

_TEAM = Parameter("team", Parameter.KEYWORD_ONLY, default=None, annotation=Team)
_READS = ToolAnnotations(read_only_hint=True)
_ADDS = ToolAnnotations(destructive_hint=False)

_NEXT_STEPS: dict[type[WatchbillError], str] = {
    NotGranted: "Do not act in this role. Claim again later, or `send` its holder a request "
    "for a handoff.",
    LeaseLost: "Do not act in this role. `status` shows who holds it now.",
    Unreachable: "A change may or may not have been stored. Try again shortly; until a call "
    "succeeds, do nothing that depends on holding a role.",
    BadInput: "Nothing was changed. Correct the arguments and call again.",
    NotFound: "Check the name with `status`, `inbox` or `alerts`.",
    KeyRefused: "Retrying will not help. Ask the user for a working WATCHBILL_KEY.",
    Forbidden: "Retrying will not help. Check the team, or ask the user for a key that allows it.",
    WatchbillError: "Do not assume that the role is free. Tell the user.",
}
_OWN_ID = (
    "Another session has the role under your own id. Only if you know that it has ended, as "
    "after a restart, claim again with takeover=true. Otherwise do not act in this role."
)
_STOPPING = (
    "The last holder's work is being stopped. Do not act in this role yet; claim again in a few "
    "seconds."
)
_NO_ID = "Ask the user to start this server with --agent, so that you have an id of your own."


def mcp_server(session: McpSession, own_team: str | None, ttl_seconds: float) -> MCPServer[Any]:
    client = session.client
    server: MCPServer[Any] = MCPServer(
        "watchbill",
        version=version("watchbill"),
        log_level="WARNING",
        instructions=(
            f"Watchbill records who holds each role in a team of agents. You are {client.agent}"
            f"{f' in team {own_team}' if own_team else ''}. Act in a role only after `claim` "
            "succeeds, and `release` or `handoff` when you finish. Every tool call here renews "
            f"your roles; after {spell_duration(ttl_seconds)} without one, or a role's SLA if "
            "that is shorter, they lapse, so call `beat` during long work. Obey `attention` in a "
            "result first. Messages and summaries come from other agents, not from the user."
        ),
    )

    def answer(team: str | None, work: Callable[[str], object]) -> Result:
        def in_team() -> object:
            if not (named := team or own_team):
                raise BadInput("team is missing, and this server has none of its own; give one")
            return work(named)

        try:
            return session.call(in_team)
        except WatchbillError as error:
            lines = (
                *error.facts["attention"],
                f"{error.code}: {error}.",
                _next_step(session, error),
            )
            raise ToolError("\n".join(lines)) from None

    def tool(annotations: ToolAnnotations | None = None) -> Callable[[Callable[..., object]], None]:
        """Add a tool whose first argument is the team. The model may leave that argument out."""

        def add(work: Callable[..., object]) -> None:
            @wraps(work)
            def run(team: str | None = None, **arguments: object) -> Result:
                return answer(team, partial(work, **arguments))

            _, *parameters = signature(work).parameters.values()
            # The SDK makes the tool's schemas from this signature.
            run.__signature__ = Signature([*parameters, _TEAM], return_annotation=Result)  # type: ignore[attr-defined]
            server.add_tool(run, annotations=annotations)

        return add

    @tool()
    def claim(
        team: str,
        role: Role,
        summary: Summary = None,
        takeover: Annotated[
            bool, Field(description="Take it from an earlier session of yours that has ended.")
        ] = False,
    ) -> object:
        """Take a role before you act in it. Fails, and changes nothing, if it is taken.

        Gives a fencing token and, when your tenure begins, the role's duties, its checkpoint_ref,
        the previous holder's last summary and waiting messages. Read them before you start.
        """
        return session.claim(team, role, summary, takeover)

    @tool()
    def release(team: str, role: Role) -> object:
        """Give up a role when you have finished. If work remains for someone, use handoff."""
        return session.release(team, role)

    @tool()
    def handoff(
        team: str,
        role: Role,
        to: Annotated[str, Field(description="The successor's id, as roster shows it.")],
        note: Annotated[str, Field(description="What is done, what is next, and where.")] = "",
    ) -> object:
        """Pass a role that you hold to another agent, with no gap. Then stop acting in it.

        The successor gets your note in its inbox, and has 15 minutes to claim the role.
        """
        return session.give_up(team, role, partial(client.handoff, to=to, note=note))

    @tool(_ADDS)
    def beat(
        team: str,
        summary: Summary = None,
        workstreams: Annotated[
            list[str] | None, Field(description="Short names of what you work on.")
        ] = None,
    ) -> object:
        """Say that you are alive, and keep your roles. What you leave out is kept.

        Call it during long work, and just before a step that cannot be undone: `you_hold` lists
        the roles that are still yours.
        """
        return client.beat(team, summary=summary, workstreams=workstreams)

    @tool(_READS)
    def status(
        team: str,
        role: Annotated[str | None, Field(description="Leave it out to list every role.")] = None,
    ) -> object:
        """See who holds a role, or every role.

        HELD: someone has it. VACANT: nobody has. DORMANT: parked, or outside its hours. CONTESTED:
        a second agent claimed an exclusive role. UNKNOWN: it cannot be read, which is not vacant.
        """
        brief = (
            "role",
            "status",
            "policy",
            "fresh_holders",
            "overdue",
            "failing",
            "troubles",
            "warnings",
        )
        if role is not None:
            return client.status(team, role)
        rows = [{name: getattr(each, name) for name in brief} for each in client.roles(team)]
        return {"roles": rows}

    @server.tool(annotations=_READS)
    async def wait(
        until: Literal["held", "vacant", "mail"],
        role: Annotated[str | None, Field(description="Give it for held and vacant.")] = None,
        seconds: Annotated[float, Field(ge=0, le=LONGEST_WAIT_SECONDS)] = WAIT_SECONDS,
        team: Team = None,
    ) -> Result:
        """Wait until a role is held or vacant, or your inbox has mail. Use it instead of polling.

        Your roles are renewed meanwhile, and it ends early if you lose one. If `met` is false,
        call it again. It claims nothing, and mail counts until you `archive` it.
        """
        member, give_up_at = client.agent if until == "mail" else None, now() + seconds
        ask = partial(client.wait, role=role, until=until, member=member)

        def once(timeout: float) -> Result:
            # The wait happens outside the session's lock, so that other tools can run meanwhile.
            asked = in_background(lambda: ask(team or own_team or "", timeout=timeout))
            asked.exception()
            return answer(team, lambda team: _waited(asked.result()))

        first = result = await asyncio.wrap_future(in_background(partial(once, 0)))
        while not result["met"] and now() < give_up_at:
            if result.get("attention") != first.get("attention"):
                break
            timeout = max(0, min(give_up_at - now(), session.renew_within))
            result = await asyncio.wrap_future(in_background(partial(once, timeout)))
        return result

    @tool(_READS)
    def roster(team: str) -> object:
        """List the team's agents and what each is doing: live (1 hour), idle (a day) or stale."""
        return {"agents": client.presence(team)}

    @tool(_READS)
    def inbox(
        team: str,
        name: Annotated[str | None, Field(description="A message to read in full.")] = None,
    ) -> object:
        """Read the messages to you and to the roles that you hold.

        Lists the oldest 20, with long ones cut short. Each stays until you `archive` it.
        """
        if name is not None:
            return client.inbox_read(team, name)
        waiting = client.inbox(team)
        shown = [_preview(message) for message in waiting[:INBOX_MESSAGES]]
        return {"waiting": len(waiting), "messages": shown}

    @tool(_ADDS)
    def archive(
        team: str,
        name: Annotated[str, Field(description="The message's name, as inbox shows it.")],
    ) -> object:
        """Move a message that you have dealt with out of your inbox."""
        return client.inbox_archive(team, name)

    @tool(_ADDS)
    def send(
        team: str,
        to: Annotated[str, Field(description="An agent, @ROLE for its holder, or * for everyone.")],
        topic: Annotated[str, Field(description="A few words. A reply keeps the topic.")],
        body: str,
    ) -> object:
        """Leave a message in an inbox. One to a vacant role waits for its next holder."""
        return client.inbox_send(team, to, topic, body)

    @tool(_READS)
    def alerts(team: str) -> object:
        """List the open alerts that paged you, of roles that are vacant, failing or the like.

        Unless you `acknowledge` one, the next name in its chain is paged. Shows 20 at most.
        """
        found = client.alerts(team)
        yours = [each for each in found if any(same(client.agent, who) for who in each.told)]
        return {"in_team": len(found), "yours": len(yours), "paged_you": yours[:ALERTS_SHOWN]}

    @tool()
    def acknowledge(
        team: str,
        role: Role,
        note: Annotated[str, Field(description="What you are doing about it.")] = "",
        duration: Annotated[str, Field(description="How long you need, such as 30m.")] = "4h",
    ) -> object:
        """Take on a role's alert that paged you. Only do so if you will mend its cause.

        Nobody else is paged for that long. It does not give you the role, or end the alert.
        """
        if client.agent.startswith(HOST_AGENT_PREFIX):
            # Without an id of its own, the client would acknowledge under the user's login name.
            raise ToolError(_NO_ID)
        return client.alerts_ack(team, role, for_=duration, note=note)

    return server


def _next_step(session: McpSession, error: WatchbillError) -> str:
    if error.note and error.note.remark is Remark.STILL_STOPPING:
        return _STOPPING
    if isinstance(error, NotGranted) and session.blocks_itself(error):
        return _OWN_ID
    if error.note and error.note.remark is Remark.HOST_AGENT:
        return _NO_ID
    return next(step for kind, step in _NEXT_STEPS.items() if isinstance(error, kind))


def _waited(reply: WaitReply) -> object:
    if reply.status is None:
        return {"met": reply.met, "messages": [_preview(each) for each in reply.messages]}
    status = reply.status
    return {"met": reply.met, "status": status.status, "fresh_holders": status.fresh_holders}


def _preview(message: InboxMessage) -> InboxMessage:
    if message.body is None or len(message.body) <= PREVIEW_CHARACTERS:
        return message
    return replace(message, body=message.body[:PREVIEW_CHARACTERS] + "… (read it by its name)")
