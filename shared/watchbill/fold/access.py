"""What a bearer key allows. Every check of a key is here.

An operator who works straight on the store has no key, and passes them all.
"""

import hashlib
import hmac
import re
from collections.abc import Iterable
from datetime import datetime
from enum import StrEnum
from fnmatch import fnmatchcase
from functools import lru_cache

from watchbill.fold.errors import Forbidden, KeyRefused
from watchbill.fold.inbox import SENDER, addressed_role
from watchbill.fold.names import identity, same
from watchbill.fold.notes import Remark
from watchbill.fold.record import Record
from watchbill.fold.roles.config import DEFAULT_CONFIG, KEYS, RoleConfig
from watchbill.fold.roles.question import Question
from watchbill.fold.roles.role import Role
from watchbill.fold.times import stamp


class Scope(StrEnum):
    """In order: from `read` on, a scope allows all that the one before it does."""

    # Reports of one role's runs, and nothing else.
    PING = "ping"
    # One role's status as a picture, and nothing else.
    BADGE = "badge"
    READ = "read"
    AGENT = "agent"
    ADMIN = "admin"


_RANK = {scope: rank for rank, scope in enumerate(Scope)}
_SHAPE = re.compile(r"wb_([0-9a-f]{12})_[0-9a-f]{64}")
# The same few keys come with every heartbeat.
_remembered = lru_cache(maxsize=1024)


class AccessKey(Record, frozen=True, kw_only=True):
    id: str
    digest: str
    team: str
    scope: Scope
    created_at: datetime
    # Whose it is, for the audit log.
    name: str | None = None
    agent_pattern: str | None = None
    # If there are any, the key acts on and sees only the roles that match one.
    role_patterns: tuple[str, ...] = ()
    # The one role that a badge key shows, or that a ping key reports on.
    role: str | None = None
    expires_at: datetime | None = None
    revoked_at: datetime | None = None
    # The id of the key that a rotation made in its place.
    replaced_by: str | None = None
    # For a key that rotations made: the id of the one that they began with.
    origin: str | None = None

    @property
    def lineage(self) -> tuple[str, ...]:
        """Two keys have one of these ids in common if rotations lead from one to the other."""
        return tuple(filter(None, (self.id, self.origin, self.replaced_by)))

    def acts_as(self, agent: str) -> bool:
        return self.agent_pattern is None or _matches(agent, self.agent_pattern)

    def covers(self, role: str) -> bool:
        return not self.role_patterns or any(_matches(role, each) for each in self.role_patterns)


def _matches(name: str, pattern: str) -> bool:
    # Only * and ? are special: ids such as `dependabot[bot]` hold brackets.
    return fnmatchcase(identity(name), identity(pattern).replace("[", "[[]"))


class AdminAction(StrEnum):
    """What needs an admin key, although an agent key may call the operation that does it."""

    EDIT_ROLE = "changing a role's document"
    DELETE_ROLE = "deleting a role's document"
    MARK_EARLY = "marking a role that is not due, which would mute its notice,"
    DELETE_MARKER = "deleting a marker"


def require_scope(key: AccessKey | None, scope: Scope, action: str) -> None:
    if key and _RANK[key.scope] < _RANK[scope]:
        raise Forbidden(f"{action} needs a key of scope {scope}, and this one has {key.scope}")


def require_admin(key: AccessKey | None, action: AdminAction) -> None:
    require_scope(key, Scope.ADMIN, action)


def require_team(key: AccessKey | None, team: str | None) -> None:
    if key and team and not same(team, key.team):
        raise Forbidden(f"this key is not for team {team}; use one made for that team")


def require_agent(key: AccessKey | None, agent: str) -> None:
    if key and same(agent, SENDER):
        raise Forbidden(f"the name {SENDER} is for the service's own notices; use another id")
    if key and not key.acts_as(agent):
        raise Forbidden(f"this key acts only as {key.agent_pattern}, not as {agent}")
    require_mailbox(key, agent)


def require_mailbox(key: AccessKey | None, name: str) -> None:
    """What is sent to `@ROLE` lands in that role's mailbox, even if the name is an agent's id."""
    if key:
        require_role(key, addressed_role(name))


def require_chain(key: AccessKey | None, before: RoleConfig, config: RoleConfig) -> None:
    """A page to `@ROLE` writes to its mailbox and names its holders. Names already there stay."""
    kept = set(map(identity, (before.maintainer or "", *before.escalate_to)))
    for name in (config.maintainer or "", *config.escalate_to):
        if identity(name) not in kept:
            require_mailbox(key, name)


def require_role(key: AccessKey, role: str | None) -> None:
    if role and not key.covers(role):
        raise Forbidden(
            f"this key is only for roles that match {' or '.join(key.role_patterns)}; use one "
            "made for this role"
        )


def require_every_role(key: AccessKey, action: str) -> None:
    if key.role_patterns:
        raise Forbidden(
            f"{action} concerns the whole team, and this key is only for roles that match "
            f"{' or '.join(key.role_patterns)}; use a key without role patterns"
        )


def require_harmless(key: AccessKey | None, role: Role, config: RoleConfig) -> None:
    """An agent may write a role's missing document, but not one that mutes it or ousts others."""
    for name, role_key in KEYS.items():
        value = getattr(config, name)
        if value != getattr(DEFAULT_CONFIG, name) and role_key.mutes(value):
            require_scope(key, Scope.ADMIN, f"a value of {name} that holds back alerts")
    tighter = config.seats is not None or config.sla_hours < role.config.sla_hours
    for lease in role.fresh_leases:
        if tighter and key and not key.acts_as(lease.agent):
            require_scope(key, Scope.ADMIN, f"a document that cuts the tenure of {lease.agent}")


def require_paged(key: AccessKey | None, agent: str, paged: Iterable[str]) -> None:
    """An acknowledgement stops pages, so an agent may make one only if it was paged itself."""
    if not any(same(agent, each) for each in paged):
        require_scope(key, Scope.ADMIN, f"acknowledging an alert that did not page {agent}")


def require_answerer(
    key: AccessKey | None, agent: str, question: Question, chain: Iterable[str]
) -> None:
    """An answer may be an approval, so neither the asker's key nor a fellow agent's gives one."""
    if key is None:
        return
    if not set(key.lineage).isdisjoint(question.barred_keys):
        raise Forbidden(
            "this key asked or imported the question, so it cannot answer; use the alert's link, "
            "or another key"
        )
    if key.acts_as(question.agent) or not any(same(agent, each) for each in chain):
        action = "answering, except with a key bound to a name in the role's chain,"
        require_scope(key, Scope.ADMIN, action)


def require_involved(key: AccessKey | None, task: str, people: Iterable[str]) -> None:
    if key and key.agent_pattern and not any(map(key.acts_as, people)):
        raise Forbidden(
            f"this key acts only as {key.agent_pattern}, who is neither owner nor assignee of "
            f"{task}; use a key without an agent pattern"
        )


def require_sweeper(key: AccessKey | None) -> None:
    """A key sweeps one team, which must not pass for the sweep that watches them all."""
    if key:
        raise Forbidden("source is for a sweeper that opens the database itself; leave it out")


def badge_role(key: AccessKey) -> str:
    if key.scope is not Scope.BADGE or key.role is None:
        raise Forbidden(Remark.NOT_A_BADGE_KEY())
    return key.role


def ping_role(key: AccessKey) -> str:
    if key.scope is not Scope.PING or key.role is None:
        raise Forbidden("this URL holds another kind of key; make one with `watchbill ping-url`")
    return key.role


def bearer(key_id: str, secret: str) -> str:
    return f"wb_{key_id}_{secret}"


@_remembered
def hash_key(presented: str) -> str:
    """A plain hash is enough: a key has 256 random bits."""
    return hashlib.sha256(presented.encode()).hexdigest()


@_remembered
def id_of(presented: str) -> str:
    shape = _SHAPE.fullmatch(presented)
    if shape is None:
        raise KeyRefused(Remark.NOT_A_KEY())
    return shape[1]


def admit(key: AccessKey | None, presented: str, now: datetime) -> AccessKey:
    if key is None or not hmac.compare_digest(key.digest, hash_key(presented)):
        raise KeyRefused("this service does not know the key; check the URL, or make a new key")
    if key.revoked_at:
        raise KeyRefused(f"the key was revoked at {stamp(key.revoked_at)}; ask for a new one")
    if key.expires_at and now > key.expires_at:
        raise KeyRefused(f"the key expired at {stamp(key.expires_at)}; ask for a new one")
    return key
