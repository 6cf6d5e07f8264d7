"""Heartbeats and the roster."""

from datetime import datetime

import msgspec

from watchbill.fold.errors import BadInput, PastLimit
from watchbill.fold.limits import (
    BEAT_SUMMARY_BYTES,
    NAME_BYTES,
    REASON_BYTES,
    ROLES_PER_BEAT,
    SESSION_BYTES,
    WORKSTREAMS,
    bounded,
)
from watchbill.fold.names import role_name
from watchbill.fold.notes import Note
from watchbill.fold.presence import ActivityState, Mode
from watchbill.fold.presence import AgentPresence as AgentPresence
from watchbill.operations.base import Reply, Request


class BeatRequest(Request, kw_only=True):
    """`roles` are renewed under `session`, or under their own entry in `sessions`."""

    team: str
    agent: str
    workstreams: tuple[str, ...] | None = None
    summary: str | None = None
    engagement: Mode | None = None
    until: str | None = None
    activity: ActivityState | None = None
    reason: str = ""
    roles: tuple[str, ...] = ()
    session: str | None = None
    sessions: dict[str, str] = msgspec.field(default_factory=dict)

    def __post_init__(self) -> None:
        super().__post_init__()
        bounded("summary", self.summary or "", BEAT_SUMMARY_BYTES)
        if bounded("reason", self.reason, REASON_BYTES) and not self.activity:
            raise BadInput("reason explains an activity; give one")
        for field, limit in (("workstreams", WORKSTREAMS), ("roles", ROLES_PER_BEAT)):
            if len(getattr(self, field) or ()) > limit:
                raise PastLimit(f"{field} has more than {limit} entries, the limit; send fewer")
        for workstream in self.workstreams or ():
            bounded("a workstream", workstream, NAME_BYTES)
        self.roles = tuple(role_name("a role", role) for role in self.roles)
        self.sessions = {
            role_name("a role", role): bounded("a session", session, SESSION_BYTES)
            for role, session in self.sessions.items()
        }


class Renewed(Reply, frozen=True, kw_only=True):
    role: str
    token: int | None
    expires_at: datetime


class NotRenewed(Reply, frozen=True, kw_only=True):
    role: str
    reason: str
    note: Note | None = None


class BeatReply(AgentPresence, frozen=True, kw_only=True):
    renewed: tuple[Renewed, ...] = ()
    lost: tuple[NotRenewed, ...] = ()
    # Roles that could not be read or written, so their leases may or may not stand.
    unknown: tuple[NotRenewed, ...] = ()
