"""Which session and token a call acts under, for the Python client, the command and MCP.

A supervised lease is used under its hold's session and fencing token. Any other is used under the
session that won it as a mutex, or else the caller's usual one. `watchbill hold` passes its tenure
to its command in the environment.
"""

import os
from typing import NamedTuple, TypeVar

import msgspec
from msgspec.structs import replace

from watchbill.fold.errors import BadInput
from watchbill.fold.names import agent_key, identity
from watchbill.fold.notes import Note, Remark
from watchbill.operations.leases import ClaimReply, ClaimRequest, LeaseRequest

LeaseKey = tuple[str, ...]
LeaseRequestT = TypeVar("LeaseRequestT", bound=LeaseRequest)


class Tenure(NamedTuple):
    team: str
    role: str
    agent: str
    session: str
    token: int

    @classmethod
    def of(cls, claim: ClaimReply) -> "Tenure":
        return cls(claim.team, claim.role, claim.agent, claim.session, claim.token)

    @property
    def key(self) -> LeaseKey:
        return lease_key(self.team, self.role, self.agent)


_INNERMOST = tuple(f"WATCHBILL_{field.upper()}" for field in Tenure._fields)
# Every enclosing hold's tenure. The command may set the variables above for its own ends.
_ALL = "WATCHBILL_TENURES"
# The user's own `$WATCHBILL_SESSION`, which a hold has overwritten.
_OUTER_SESSION = "WATCHBILL_OUTER_SESSION"
VARIABLES = (*_INNERMOST, _ALL, _OUTER_SESSION)


def new_session() -> str:
    return os.urandom(16).hex()


def lease_key(team: str, role: str, agent: str) -> LeaseKey:
    return tuple(map(identity, (team, role, agent)))


class Sessions:
    """Keeps its sessions in memory. The command overrides `remember` and `_recall` to use files."""

    # Threads may share a client, so its `if_free` claim must fail even on a role that it holds.
    if_free_refreshes_a_hold = False

    def __init__(self, given: str | None) -> None:
        self.given, self._usual = given, given or new_session()
        self._won: dict[LeaseKey, str] = {}
        # A call on one of these carries its fencing token, so it never affects another tenure.
        self.held = {tenure.key: tenure for tenure in _tenures()}
        self._unsupervised: set[Tenure] = set()

    def keep(self, tenure: Tenure) -> None:
        """Act on this tenure alone, although no hold supervises it."""
        self.held[tenure.key] = tenure
        self._unsupervised.add(tenure)

    def under_hold(self, key: LeaseKey) -> bool:
        return key in self.held and self.held[key] not in self._unsupervised

    def session_for(self, key: LeaseKey) -> str:
        held = self.held.get(key)
        return held.session if held else self._recall(key)

    def session_for_file(self, team: str, role: str, file_key: str, agent: str) -> str:
        """The session under which to delete a lease's file. A hold may be under another id."""
        holders = (each.agent for each in list(self.held.values()))
        owner = next((each for each in holders if agent_key(each) == file_key), agent)
        return self.session_for(lease_key(team, role, owner))

    def signed(self, request: LeaseRequestT) -> LeaseRequestT:
        """The request with its session and, under a hold, its token."""
        key = lease_key(request.team, request.role, request.agent)
        held = self.held.get(key)
        token = held.token if held and request.token is None else request.token
        return replace(request, session=self.session_for(key), token=token)

    def for_claim(self, request: ClaimRequest) -> tuple[ClaimRequest, Note | None]:
        """The claim to send, and any warning. Under a hold it is only a refresh."""
        key = lease_key(request.team, request.role, request.agent)
        # A home that cannot keep a session fails here, before anything is claimed.
        session, held = self.session_for(key), self.held.get(key)
        if request.if_free and not (held and self.if_free_refreshes_a_hold):
            # Two callers that share a session would both win.
            session = self.given or new_session()
        if not held or session != held.session or request.token not in (None, held.token):
            return replace(request, session=session), None
        # The hold relies on the lease's length, and on a lost tenure not beginning again.
        refresh = replace(request, ttl_seconds=None, if_free=False, takeover=False)
        note = Remark.TTL_UNDER_HOLD(role=held.role) if request.ttl_seconds else None
        return self.signed(refresh), note

    def remember(self, key: LeaseKey, session: str) -> None:
        """Keep the session that won a mutex, so that the next claim refreshes its tenure."""
        self._won[key] = session

    def _recall(self, key: LeaseKey) -> str:
        return self._won.get(key, self._usual)


def given_session() -> str | None:
    """The user's `$WATCHBILL_SESSION`, and never one that a hold has put there."""
    session = os.environ.get("WATCHBILL_SESSION")
    if any(tenure.session == session for tenure in _tenures()):
        session = os.environ.get(_OUTER_SESSION)
    return session or None


def set_by_hold(value: str) -> bool:
    """Whether an enclosing hold has this name or session."""
    return any(value in tenure for tenure in _tenures())


def variables_for(innermost: Tenure) -> dict[str, str]:
    return {
        **dict(zip(_INNERMOST, map(str, innermost), strict=True)),
        _ALL: msgspec.json.encode([*_tenures(), innermost]).decode(),
        _OUTER_SESSION: given_session() or "",
    }


def _tenures() -> list[Tenure]:
    if listed := os.environ.get(_ALL):
        try:
            return msgspec.json.decode(os.fsencode(listed), type=list[Tenure])
        except (msgspec.DecodeError, UnicodeDecodeError):
            raise BadInput(f"{_ALL} is not as `watchbill hold` set it; unset it") from None
    # A container may have been passed only the innermost hold's variables.
    team, role, agent, session, token = (os.environ.get(name, "") for name in _INNERMOST)
    if team and role and agent and session and token.isdecimal():
        return [Tenure(team, role, agent, session, int(token))]
    return []
