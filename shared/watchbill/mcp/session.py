"""The leases of one MCP server. Only tool calls renew them, so they lapse if the model is idle."""

import threading
from collections.abc import Callable
from concurrent.futures import wait
from contextlib import suppress
from functools import partial
from typing import Any

import msgspec

from watchbill.client.client import Client
from watchbill.client.deadlines import BEAT_SECONDS, LONGEST_INTERVAL_SECONDS, Deadlines, now
from watchbill.client.sessions import LeaseKey, Tenure, lease_key
from watchbill.client.steps import in_background
from watchbill.client.waiting import CLEAN_UP_SECONDS
from watchbill.fold.errors import LeaseLost, NotGranted, Unreadable, WatchbillError
from watchbill.fold.names import same
from watchbill.operations.leases import ClaimReply


class McpSession:
    own_id_advice = (
        "Another session has the role under your own id. Only if you know that it has ended, as "
        "after a restart, claim again with takeover=true. Otherwise do not act in this role."
    )
    no_id_advice = (
        "Ask the user to start this server with --agent, so that you have an id of your own."
    )

    def __init__(self, client: Client, ttl_seconds: float) -> None:
        self.client, self._ttl_seconds = client, ttl_seconds
        # The client sends each one's fencing token, so no other session's tenure is touched.
        self._held = client.sessions.held
        # An enclosing `watchbill hold` releases these itself, and stops its work if one ends.
        self._inherited = set(self._held)
        # What the latest claim or renewal of each one gave.
        self._leases: dict[LeaseKey, ClaimReply] = {}
        self._notices: list[str] = []
        # The lost roles that the model has yet to claim again or release.
        self._lost: dict[LeaseKey, Tenure] = {}
        # The model hears of a loss even if the very call that finds it claims or releases the role.
        self._just_lost: dict[LeaseKey, Tenure] = {}
        self._beat_at: dict[str, float] = {}
        self._lock = threading.Lock()
        # How long a tool may wait before it must renew the shortest lease.
        self.renew_within = LONGEST_INTERVAL_SECONDS

    def call(self, work: Callable[[], object]) -> dict[str, Any]:
        """Renew every lease, then do the work. The result or the error reports any lost role."""
        with self._lock:
            self._notices, self._just_lost = [], {}
            try:
                self._renew()
                result: dict[str, Any] = msgspec.to_builtins(work())
            except WatchbillError as error:
                error.facts["attention"] = self._attention()
                raise
            self._beat()
            holding = [{"team": each.team, "role": each.role} for each in self._tenures()]
            notices = [*self._attention(), *result.pop("attention", ())]
            attention = {"attention": notices} if notices else {}
            return {**attention, **result, "you": self.client.agent, "you_hold": holding}

    def claim(self, team: str, role: str, summary: str | None, takeover: bool) -> ClaimReply:
        """Claim as a mutex. An ordinary refused claim must be withdrawn, and a model would not."""
        claim = partial(self.client.claim, team, role, summary=summary)
        if self._key(team, role) in self._held:
            return claim()
        if self._key(team, role) in self._inherited:
            raise LeaseLost(f"the tenure of {role} that you were started for is over, for good")
        try:
            reply = claim(ttl=self._ttl_seconds, if_free=True, undefined_ok=True)
        except (NotGranted, LeaseLost) as refusal:
            if not (takeover and self.blocks_itself(refusal)):
                raise
            reply = claim(ttl=self._ttl_seconds, takeover=True)
        self.client.sessions.keep(Tenure.of(reply))
        self._leases[self._key(team, role)] = reply
        self._lost.pop(self._key(team, role), None)
        return reply

    def blocks_itself(self, refusal: WatchbillError) -> bool:
        """Whether what stands in the way is another session under this agent's id."""
        return same(refusal.facts.get("holder", self.client.agent), self.client.agent)

    def release(self, team: str, role: str) -> object:
        """Releasing a role that was lost changes nothing, and ends the notices about it."""
        if self._lost.pop(self._key(team, role), None):
            return {"team": team, "role": role, "released": False}
        return self._given_up(team, role, self.holder_of(team, role).release(team, role))

    def handoff(self, team: str, role: str, to: str, note: str) -> object:
        return self._given_up(team, role, self.holder_of(team, role).handoff(team, role, to, note))

    def holder_of(self, team: str, role: str) -> Client:
        """The client, if it has a tenure's token. Without one, it could act on another's lease."""
        if self._key(team, role) not in self._held:
            held = ", ".join(self.roles_in(team))
            only = f"; it holds {held}" if held else ""
            raise LeaseLost(f"this session does not hold {role}, so nothing was changed{only}")
        return self.client

    def roles_in(self, team: str) -> list[str]:
        return [each.role for each in self._tenures() if same(each.team, team)]

    def close(self) -> None:
        releases = [
            in_background(partial(self.client.release, each.team, each.role))
            for each in self._tenures()
            if each.key not in self._inherited
        ]
        wait(releases, CLEAN_UP_SECONDS)

    def _given_up(self, team: str, role: str, reply: object) -> object:
        del self._held[self._key(team, role)]
        return reply

    def _attention(self) -> list[str]:
        return [*map(self._loss_notice, (self._just_lost | self._lost).values()), *self._notices]

    def _loss_notice(self, lost: Tenure) -> str:
        where = f"{lost.role} in team {lost.team}"
        if lost.key not in self._lost:
            return f"Your earlier tenure of {where} ended, and others may have acted in it."
        again = "" if lost.key in self._inherited else " unless a new claim succeeds"
        return (
            f"You no longer hold {where}, and another agent may have acted in it since. Stop "
            f"acting in that role{again}. Once you have stopped, `release` it to end this notice."
        )

    def _renew(self) -> None:
        self.renew_within = LONGEST_INTERVAL_SECONDS
        for held in self._tenures():
            try:
                self._leases[held.key] = self.client.claim(held.team, held.role)
                lasts = self._leases[held.key].expires_in_seconds
                self.renew_within = min(self.renew_within, Deadlines(now(), lasts).interval)
            except LeaseLost:
                del self._held[held.key]
                self._lost[held.key] = self._just_lost[held.key] = held
            except Unreadable as error:
                self._notices.append(
                    f"Your lease on {held.role} could not be renewed: {error}. Pause your work "
                    "in that role, and tell the user."
                )

    def _beat(self) -> None:
        for team in {held.team for held in self._tenures()}:
            if now() >= self._beat_at.get(team, 0):
                # The tool's work is stored by now, so it must not be reported as failed.
                with suppress(WatchbillError):
                    self.client.beat(team)
                    self._beat_at[team] = now() + BEAT_SECONDS

    def _tenures(self) -> list[Tenure]:
        return [each for each in list(self._held.values()) if same(each.agent, self.client.agent)]

    def _key(self, team: str, role: str) -> LeaseKey:
        return lease_key(team, role, self.client.agent)
