"""What an operator's change did to a role, for its history and the audit log."""

from msgspec.structs import replace

from watchbill.fold.audit import Actor, FieldChange
from watchbill.fold.roles.change import RoleChange
from watchbill.fold.roles.config import KEYS
from watchbill.fold.roles.role import Role
from watchbill.fold.roles.tenure import RunningOn
from watchbill.fold.times import spell_hours, stamp


def audited_values(role: Role) -> dict[str, object]:
    """All of a role that an operator can change. A revision stands for the document's text."""
    values: dict[str, object] = {}
    if role.defined:
        for name, key in KEYS.items():
            value = getattr(role.defined, name)
            values[name] = None if value is None else key.spell(value)
        values["sla_hours"] = spell_hours(role.defined.sla_hours)
        values["revision"] = role.revision
    if ack := role.ack:
        values["acknowledged"] = f"by {ack.by} until {stamp(ack.until)}"
    return values | {
        "team_parked_until": role.team_parked_until,
        "leases": tuple(sorted(lease.agent for lease in role.fresh_leases)),
        "not_waited_for": tuple(each.agent for each in role.stopping if each.forced),
        "running_on": tuple(each.agent for each in role.unstopped if isinstance(each, RunningOn)),
    }


def attribute(
    change: RoleChange, before: Role, actor: Actor, changes: tuple[FieldChange, ...]
) -> None:
    """Name the actor in the first event since `before`. Later ones follow from that event."""
    for index, event in enumerate(change.events):
        if event.number > before.events and event.at == change.now:
            change.events[index] = replace(event, actor=actor, changes=changes)
            return
