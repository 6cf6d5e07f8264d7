"""Where each record lives. This is part of the stored format.

To add a kind of record, add a row to `Partition` and build its keys with the row's `key`. Once
tests/stack/tour.py uses it, `make format` gives it to the right functions in template.yaml.
"""

from datetime import date
from enum import Enum, StrEnum, auto
from functools import lru_cache
from typing import Self

from watchbill.fold.alerts.heartbeat import Source
from watchbill.fold.names import identity
from watchbill.store.protocol import Key

# No name holds a control character, so no prefix can match a longer name.
SEPARATOR = "\x1f"


class Owner(Enum):
    """Whose records a partition holds. A key with role patterns sees only those of its roles."""

    # There is one partition for all teams. With any other owner, each team has its own.
    SERVICE = auto()
    TEAM = auto()
    # The sort key starts with the role. Deleting a team spares a role that has been made again.
    ROLE = auto()
    # The sort key starts with a member, which is an agent or the address of a role.
    MAILBOX = auto()
    # The sort key ends with a role, and starts with an agent or a time.
    HOLDER = auto()


class Use(Enum):
    """What exporting, listing and deleting a team do with a partition."""

    # It is exported and deleted, and the team exists for as long as it has such a record.
    CONTENT = auto()
    # It is exported and deleted.
    DETAIL = auto()
    # It is deleted, and is not exported.
    INTERNAL = auto()
    # It is not exported, and a deletion leaves it to expire, to be delivered or to stay.
    KEPT = auto()


class Partition(StrEnum):
    """A row has a key prefix, an owner, a use, and how to prune.

    Exporting, deleting and pruning take the rows in this order.
    """

    ROLE = "role", Owner.ROLE, Use.CONTENT
    # For each agent, the roles in which it has a lease.
    HOLDING = "holding", Owner.HOLDER, Use.INTERNAL
    DOCUMENT = "doc", Owner.ROLE, Use.DETAIL
    HISTORY = "history", Owner.ROLE, Use.CONTENT, "service.pruning:history"
    CHECKPOINT = "checkpoint", Owner.ROLE, Use.DETAIL, "service.pruning:checkpoints"
    MARKER = "marker", Owner.ROLE, Use.DETAIL, "service.pruning:markers"
    # The incidents that are over: by role, and again by the time of their end.
    PAST = "past", Owner.ROLE, Use.INTERNAL, "service.pruning:past_incidents"
    ENDED = "ended", Owner.HOLDER, Use.INTERNAL, "service.pruning:ended_incidents"
    PRESENCE = "presence", Owner.TEAM, Use.CONTENT, "service.pruning:agents"
    # A message moves from the inbox to the archive, and names its text. So in the order of these
    # four rows, pruning meets every message before it decides which texts are unused.
    INBOX = "inbox", Owner.MAILBOX, Use.CONTENT, "service.pruning:inbox"
    # A role's dead letters, which have failed too often.
    SET_ASIDE = "aside", Owner.MAILBOX, Use.CONTENT, "service.pruning:set_aside"
    ARCHIVE = "archive", Owner.MAILBOX, Use.CONTENT, "service.pruning:archive"
    # The long texts that copies of a message share.
    BODY = "body", Owner.TEAM, Use.INTERNAL, "service.pruning:bodies"
    TASK = "task", Owner.TEAM, Use.CONTENT
    # What belongs to the whole team, such as its park and the wait that follows an import.
    TEAM = "team", Owner.TEAM, Use.INTERNAL
    # What imports have brought in, so that a second run brings back nothing removed since.
    IMPORTED = "imported", Owner.TEAM, Use.INTERNAL
    OUTBOX = "outbox", Owner.ROLE, Use.KEPT
    # A copy of each role's open incidents, to list them, and for when its record cannot be read.
    INCIDENT = "incident", Owner.ROLE, Use.KEPT
    # The replies to requests that had an idempotency key.
    RECEIPT = "receipt", Owner.TEAM, Use.KEPT
    AUDIT = "audit", Owner.TEAM, Use.KEPT
    # No function writes these two, so a fault in one can neither make a key nor redirect alerts.
    KEY = "key", Owner.SERVICE, Use.KEPT
    SINK = "sink", Owner.SERVICE, Use.KEPT
    # The sweeps' heartbeats and counters, each sink's pace, and the service's outages and restore.
    SWEEP = "sweep", Owner.SERVICE, Use.KEPT

    _value_: str
    owner: Owner
    use: Use
    # The function that prunes one page of it, if `prune` has work there.
    pruner: str | None

    def __new__(
        cls,
        prefix: str,
        owner: Owner,
        use: Use,
        pruner: str | None = None,
    ) -> Self:
        row = str.__new__(cls, prefix)
        row._value_, row.owner, row.use = prefix, owner, use
        row.pruner = pruner
        return row

    def of(self, team: str) -> str:
        """The name of the partition that holds the team's records of this kind."""
        return str(self) if self.owner is Owner.SERVICE else f"{self}#{identity(team)}"

    def key(self, team: str, *sort_parts: str) -> Key:
        """Pass a role or member as its `identity`, so that every spelling finds one record."""
        return Key(self.of(team), SEPARATOR.join(sort_parts))


_BY_PREFIX = {str(row): row for row in Partition}
CONTENT = tuple(row for row in Partition if row.use is Use.CONTENT)
EXPORTED = tuple(row for row in Partition if row.use in (Use.CONTENT, Use.DETAIL))
DELETED = tuple(row for row in Partition if row.use is not Use.KEPT)

KEYS, SINKS, SWEEPS = str(Partition.KEY), str(Partition.SINK), str(Partition.SWEEP)
ROLE_QUEUE, OUTBOX_QUEUE = "role", "outbox"
# No sweep reads this queue. It is how `sinks remove` finds the outboxes that parks suppress.
SUPPRESSED_QUEUE = "outbox-held"
BODY_USES = "use" + SEPARATOR
CLEAN_SWEEPS = Key(SWEEPS, "clean")
OUTAGES, RESTORED = Key(SWEEPS, "outages"), Key(SWEEPS, "restored")
REINDEXED = Key(SWEEPS, "reindexed")


def row_of(partition: str) -> Partition | None:
    """It is None for a partition that only a later release knows."""
    return _BY_PREFIX.get(partition.partition("#")[0])


def under(name: str) -> str:
    """The prefix of the sort keys that belong to one role or member."""
    return identity(name) + SEPARATOR


def past(name: str) -> str:
    """A sort key after all that are `under` the name, and before those of any later name."""
    return identity(name) + chr(ord(SEPARATOR) + 1)


def team_of(key: Key) -> str:
    return key.partition.partition("#")[2]


def parts(key: Key) -> list[str]:
    return key.sort.split(SEPARATOR)


@lru_cache(maxsize=4096)
def role_key(team: str, role: str) -> Key:
    return Partition.ROLE.key(team, identity(role))


def holding_key(team: str, agent: str, role: str) -> Key:
    return Partition.HOLDING.key(team, identity(agent), identity(role))


def index_state_key(team: str) -> Key:
    return Partition.HOLDING.key(team, SEPARATOR)


def team_park_key(team: str) -> Key:
    return Partition.TEAM.key(team, "park")


def unknown_work_key(team: str, role: str | None = None) -> Key:
    return Partition.TEAM.key(team, "unknown-work", *([identity(role)] if role else []))


def incident_key(team: str, role: str) -> Key:
    return Partition.INCIDENT.key(team, identity(role))


def revision_key(team: str, role: str, number: int) -> Key:
    return Partition.DOCUMENT.key(team, identity(role), f"{number:010}")


def history_key(team: str, role: str, last_number: int) -> Key:
    return Partition.HISTORY.key(team, identity(role), f"{last_number:012}")


def checkpoint_key(team: str, role: str, number: int) -> Key:
    return Partition.CHECKPOINT.key(team, identity(role), "saved", f"{number:012}")


def automatic_checkpoint_key(team: str, role: str) -> Key:
    return Partition.CHECKPOINT.key(team, identity(role), "automatic")


def message_checkpoint_key(team: str, role: str, name: str) -> Key:
    return Partition.CHECKPOINT.key(team, identity(role), "message", name)


def marker_key(team: str, role: str, day: date) -> Key:
    return Partition.MARKER.key(team, identity(role), day.isoformat())


def message_key(partition: Partition, team: str, member: str, name: str) -> Key:
    return partition.key(team, identity(member), name)


def body_key(team: str, body_id: str) -> Key:
    return Partition.BODY.key(team, "text", body_id)


def body_use_key(team: str, body_id: str) -> Key:
    return Partition.BODY.key(team, BODY_USES + body_id)


def presence_key(team: str, agent: str) -> Key:
    return Partition.PRESENCE.key(team, identity(agent))


def task_key(team: str, name: str) -> Key:
    return Partition.TASK.key(team, name)


def imported_key(team: str, fingerprint: str) -> Key:
    return Partition.IMPORTED.key(team, fingerprint)


def outbox_key(team: str, role: str, sink: str) -> Key:
    return Partition.OUTBOX.key(team, identity(role), identity(sink))


def receipt_key(team: str, fingerprint: str) -> Key:
    return Partition.RECEIPT.key(team, fingerprint)


def access_key(key_id: str) -> Key:
    return Key(KEYS, key_id)


def sink_key(name: str) -> Key:
    return Key(SINKS, identity(name))


def heartbeat_key(source: Source, team: str | None = None) -> Key:
    return Key(SWEEPS, under("pulse") + (under(team) if team else "") + source)


def pace_key(sink: str) -> Key:
    return Key(SWEEPS, under("pace") + identity(sink))
