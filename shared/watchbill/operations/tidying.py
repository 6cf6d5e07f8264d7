"""Listing and deleting teams, and removing what is old."""

from datetime import datetime

from watchbill.operations.base import PagedRequest, Reply, Request


class TeamsRequest(PagedRequest, kw_only=True):
    """Without a team it is about the key's team or, straight on the store, every team."""

    team: str | None = None


class Team(Reply, frozen=True, kw_only=True):
    team: str
    roles: int
    # Those on its roster.
    agents: int
    parked_until: datetime | None = None
    # Send this with the team's park or unpark, to have it refused if the park has changed by then.
    park_seen: str | None = None


class TeamDeleteRequest(PagedRequest, kw_only=True):
    """A large team takes several requests: send each reply's `cursor` until it is null."""

    team: str
    request_id: str | None = None


class TeamDeleteReply(Reply, frozen=True, kw_only=True):
    """What this request did. The first of several names the keys and sinks."""

    team: str
    roles: int = 0
    # Documents, history, messages and the rest.
    records: int = 0
    # The ids of the team's keys. Only an operator on the store revokes them.
    keys_revoked: tuple[str, ...] = ()
    keys_left: tuple[str, ...] = ()
    # The team's own sinks stay, since they have yet to hear that its incidents are over.
    sinks_left: tuple[str, ...] = ()
    # Roles that somebody claimed or defined again meanwhile.
    roles_left: tuple[str, ...] = ()
    cursor: str | None = None


class PruneRequest(PagedRequest, kw_only=True):
    """A large team takes several requests: send each reply's `cursor` until it is null."""

    team: str
    older_than_seconds: float
    dry_run: bool = False


class PruneReply(Reply, frozen=True, kw_only=True):
    """How much this request removed or, in a dry run, would remove."""

    team: str
    before: datetime
    dry_run: bool
    events: int = 0
    markers: int = 0
    checkpoints: int = 0
    messages: int = 0
    agents: int = 0
    # These records cannot be read, so their age is unknown and they stay.
    unreadable: int = 0
    cursor: str | None = None


class ForgetRequest(Request, kw_only=True):
    team: str
    agent: str
    request_id: str | None = None


class ForgetReply(Reply, frozen=True, kw_only=True):
    team: str
    agent: str
    # The messages that still wait in its inbox.
    stranded: int
