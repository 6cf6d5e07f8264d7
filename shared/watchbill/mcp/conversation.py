"""One call by a model that has only a URL and a key.

The server remembers nothing, and many conversations may share the key. So a claim gives the model
a name for its tenure, and only a call that brings the name back acts in the role.
"""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from watchbill.client.client import Client
from watchbill.client.sessions import Tenure, new_session
from watchbill.fold.access import AccessKey
from watchbill.fold.errors import BadInput
from watchbill.fold.names import same
from watchbill.fold.times import spell_duration, stamp
from watchbill.mcp.session import McpSession
from watchbill.operations.base import Backend

SESSION_CHARACTERS, CHECK_CHARACTERS = 12, 6


class Conversation(McpSession):
    own_id_advice = (
        "Another conversation has the role under the same id. If it was this one, pass its "
        "`tenure`. Otherwise do not act in this role: it is free once that lease ends."
    )
    no_id_advice = "Give an `agent` id of your own."

    def __init__(
        self,
        backend: Backend,
        key: AccessKey,
        agent: str | None,
        tenure: str | None,
        ttl_seconds: float,
    ) -> None:
        held = _tenure(key.team, tenure) if tenure else None
        if held and agent and not same(agent, held.agent):
            raise BadInput(f"this tenure is that of {held.agent}; leave agent out")
        agent = held.agent if held else agent or _agent_of(key)
        client = Client(agent=agent, session=new_session()[:SESSION_CHARACTERS], backend=backend)
        # The server may itself run under a hold, whose tenure is no caller's.
        client.sessions.held.clear()
        super().__init__(client, ttl_seconds)
        self._brought = held is not None
        if held:
            client.sessions.keep(held)

    def call(self, work: Callable[[], object]) -> dict[str, Any]:
        result = super().call(work)
        if held := [each for each in self._tenures() if each.key in self._leases]:
            # If a claim has added a second one, that is the one that the model lacks.
            last = held[-1]
            lease = self._leases[last.key]
            words = (
                f"Your lease on {last.role} lasts {spell_duration(round(lease.expires_in_seconds))}"
                f", until {stamp(lease.expires_at)}. Nothing renews it but a call with this "
                "`tenure`, such as `beat`. After that time you do not hold the role."
            )
            # These come first, since a host may cut a long result short.
            return {"tenure": _name(last), "lease": words, **result}
        if not self._brought:
            # An empty list would tell a holder who left its tenure out that it had lost the role.
            del result["you_hold"]
        return result


def _agent_of(key: AccessKey) -> str:
    if key.agent_pattern is None:
        return f"mcp-{key.id}"
    if "*" in key.agent_pattern or "?" in key.agent_pattern:
        raise BadInput(f"agent is missing; give an id of your own that matches {key.agent_pattern}")
    return key.agent_pattern


def _name(tenure: Tenure) -> str:
    """Anyone can read a token in `status`, so a check keeps a model from making a name up."""
    text = f"{tenure.role}/{tenure.agent}/{tenure.token}/{tenure.session}"
    return text + hashlib.sha256(text.encode(errors="replace")).hexdigest()[:CHECK_CHARACTERS]


def _tenure(team: str, name: str) -> Tenure:
    with suppress(ValueError):
        role, rest = name.strip()[:-CHECK_CHARACTERS].split("/", 1)
        agent, token, session = rest.rsplit("/", 2)
        if _name(tenure := Tenure(team, role, agent, session, int(token))) == name.strip():
            return tenure
    raise BadInput("tenure is not one that `claim` gave; copy it exactly, or claim the role first")
