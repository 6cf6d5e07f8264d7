"""Who is alive."""

from datetime import datetime
from enum import StrEnum
from typing import Literal, Self

import msgspec

from watchbill.fold.errors import BadInput
from watchbill.fold.names import agent_key, identity
from watchbill.fold.record import Record
from watchbill.fold.times import DAY, HOUR, after, age

SESSION_SECONDS = 8 * HOUR


class Liveness(StrEnum):
    LIVE = "live"
    IDLE = "idle"
    STALE = "stale"
    UNKNOWN = "unknown"


class Mode(StrEnum):
    RESIDENT = "resident"
    SESSION = "session"
    OCCASIONAL = "occasional"


class Engagement(msgspec.Struct, frozen=True, kw_only=True):
    mode: Mode
    until: datetime | None = None


class ActivityState(StrEnum):
    WORKING = "working"
    IDLE = "idle"
    # It waits on a person.
    BLOCKED = "blocked"
    # It waits on a quota.
    LIMITED = "limited"


class Activity(Record, frozen=True, kw_only=True):
    """What an agent says that it is doing."""

    state: ActivityState
    since: datetime
    reason: str = ""

    @property
    def is_stuck(self) -> bool:
        return self.state in (ActivityState.BLOCKED, ActivityState.LIMITED)

    @classmethod
    def after(cls, before: Self | None, state: ActivityState, reason: str, now: datetime) -> Self:
        """An agent that goes from blocked to limited has been stuck all along."""
        new = cls(state=state, since=now, reason=reason)
        goes_on = before and (before.state is state or (before.is_stuck and new.is_stuck))
        return cls(state=state, since=before.since, reason=reason) if before and goes_on else new

    def words(self, now: datetime) -> str:
        return f"{self.state} for {age(self.since, now)}" + (f": {self.reason}" * bool(self.reason))


class Presence(Record, frozen=True, kw_only=True):
    agent: str
    last_seen: datetime
    workstreams: tuple[str, ...] = ()
    summary: str = ""
    engagement: Engagement | None = None
    activity: Activity | None = None


class AgentPresence(msgspec.Struct, frozen=True, kw_only=True):
    """One row of the roster. Liveness is `unknown` if the record cannot be read."""

    agent: str
    key: str
    # The same for every spelling of one name.
    identity: str
    workstreams: tuple[str, ...] = ()
    summary: str = ""
    last_seen: datetime | None = None
    liveness: Liveness
    state: Literal["live", "idle", "stale", "unknown", "lapsed"]
    engagement: Engagement | None = None
    activity: Activity | None = None
    warnings: tuple[str, ...] = ()
    at: datetime


def engagement(mode: Mode | None, until: datetime | None, now: datetime) -> Engagement | None:
    """What a beat declares, or None if it says nothing. An end time alone means a session."""
    if mode is Mode.SESSION or (mode is None and until):
        return Engagement(mode=Mode.SESSION, until=until or after(now, SESSION_SECONDS))
    if until:
        raise BadInput(f"until goes with engagement session, not {mode}; drop one of them")
    return Engagement(mode=mode) if mode else None


def liveness(presence: Presence, now: datetime) -> Liveness:
    silence = (now - presence.last_seen).total_seconds()
    if silence <= HOUR:
        return Liveness.LIVE
    return Liveness.IDLE if silence <= DAY else Liveness.STALE


def describe(presence: Presence, now: datetime) -> AgentPresence:
    until = presence.engagement.until if presence.engagement else None
    alive = liveness(presence, now)
    return AgentPresence(
        **msgspec.structs.asdict(presence),
        key=agent_key(presence.agent),
        identity=identity(presence.agent),
        liveness=alive,
        state="lapsed" if until and now > until else alive.value,
        at=now,
    )


def unknown(agent: str, cause: str, now: datetime) -> AgentPresence:
    return AgentPresence(
        agent=agent,
        key=agent_key(agent),
        identity=identity(agent),
        liveness=Liveness.UNKNOWN,
        state="unknown",
        warnings=(cause,),
        at=now,
    )
