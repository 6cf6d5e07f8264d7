"""The audit log. An entry is one more write in the commit of the change that it describes."""

from collections.abc import Mapping
from datetime import datetime

from watchbill.fold.audit import Actor, AuditEntry, Via, differences
from watchbill.fold.roles.audited import attribute, audited_values
from watchbill.fold.roles.role import Role
from watchbill.repository.context import Context
from watchbill.repository.layout import SEPARATOR, Partition
from watchbill.repository.records import encode
from watchbill.repository.roles import OpenRole
from watchbill.store.protocol import Key, Put

Values = Mapping[str, object]


def audit_partition(team: str | None) -> str:
    """Changes that concern every team are under the empty name, which no team has."""
    return Partition.AUDIT.of(team or "")


def audit_position(at: datetime) -> str:
    """What the sort key of an entry of that time starts with."""
    return f"{at:%Y-%m-%dT%H:%M:%S.%f}"


def actor_of(ctx: Context) -> Actor:
    if ctx.key:
        return Actor(via=Via.KEY, name=ctx.key.name, key_id=ctx.key.id)
    return Actor(via=Via.STORE, name=ctx.login())


def audit_write(
    ctx: Context,
    team: str | None,
    action: str,
    subject: str,
    old: Values | None = None,
    new: Values | None = None,
    actor: Actor | None = None,
) -> Put:
    """The write to commit with a change. It keeps the values that differ, so pass no secret."""
    entry = AuditEntry(
        at=ctx.clock(),
        team=team,
        action=action,
        subject=subject,
        actor=actor or actor_of(ctx),
        changes=differences(old or {}, new or {}),
    )
    key = Key(audit_partition(team), audit_position(entry.at) + SEPARATOR + ctx.new_id())
    return Put(key, encode(entry), None)


def audit_role(
    ctx: Context,
    opened: OpenRole,
    action: str,
    old: Values | None = None,
    new: Values | None = None,
    *,
    before: Role | None = None,
    actor: Actor | None = None,
) -> None:
    """Put what a rule has just changed, if anything, in the role's history and in the log.

    `old` and `new` add values that the role's record does not hold.
    """
    change = opened.change
    if not change.changed:
        return
    role, before, actor = change.role, before or change.settled, actor or actor_of(ctx)
    old, new = {**audited_values(before), **(old or {})}, {**audited_values(role), **(new or {})}
    attribute(change, before, actor, differences(old, new))
    opened.writes.append(audit_write(ctx, role.team, action, role.name, old, new, actor))
