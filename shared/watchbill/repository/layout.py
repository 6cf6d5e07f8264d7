"""Where each record lives. This is part of the stored format.

A partition's prefix is what IAM policies grant, so each kind of record has its own.
"""

from datetime import date
from enum import StrEnum
from functools import lru_cache

from watchbill.fold.alerts.heartbeat import Source
from watchbill.fold.names import identity
from watchbill.store.protocol import Key

# No name holds a control character, so no prefix can match a longer name.
SEPARATOR = "\x1f"

KEYS, SINKS, SWEEPS = "key", "sink", "sweep"
ROLE_QUEUE, OUTBOX_QUEUE = "role", "outbox"
# No sweep reads this queue. It is how `sinks remove` finds the outboxes that parks hold.
HELD_QUEUE = "outbox-held"
BODY_USES = "use" + SEPARATOR
CLEAN_SWEEPS = Key(SWEEPS, "clean")
REINDEXED = Key(SWEEPS, "reindexed")


class Partition(StrEnum):
    """The kinds of record that each team has."""

    ROLE = "role"
    # For each agent, the roles in which it has a lease.
    HOLDING = "holding"
    DOCUMENT = "doc"
    HISTORY = "history"
    MARKER = "marker"
    INBOX = "inbox"
    ARCHIVE = "archive"
    # The long texts that copies of a message share.
    BODY = "body"
    PRESENCE = "presence"
    TASK = "task"
    OUTBOX = "outbox"
    # What belongs to the whole team, such as its park.
    TEAM = "team"
    # A copy of each role's incidents, for when its own record cannot be read.
    INCIDENT = "incident"
    RECEIPT = "receipt"
    # What imports have brought in, so that a second run brings back nothing removed since.
    IMPORTED = "imported"

    def of(self, team: str) -> str:
        return f"{self}#{identity(team)}"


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
    return Key(Partition.ROLE.of(team), identity(role))


def holding_key(team: str, agent: str, role: str) -> Key:
    return Key(Partition.HOLDING.of(team), under(agent) + identity(role))


def index_state_key(team: str) -> Key:
    return Key(Partition.HOLDING.of(team), SEPARATOR)


def team_park_key(team: str) -> Key:
    return Key(Partition.TEAM.of(team), "park")


def incident_key(team: str, role: str) -> Key:
    return Key(Partition.INCIDENT.of(team), identity(role))


def revision_key(team: str, role: str, number: int) -> Key:
    return Key(Partition.DOCUMENT.of(team), f"{under(role)}{number:010}")


def history_key(team: str, role: str, last_number: int) -> Key:
    return Key(Partition.HISTORY.of(team), f"{under(role)}{last_number:012}")


def marker_key(team: str, role: str, day: date) -> Key:
    return Key(Partition.MARKER.of(team), under(role) + day.isoformat())


def message_key(partition: Partition, team: str, member: str, name: str) -> Key:
    return Key(partition.of(team), under(member) + name)


def body_key(team: str, body_id: str) -> Key:
    return Key(Partition.BODY.of(team), under("text") + body_id)


def body_use_key(team: str, body_id: str) -> Key:
    return Key(Partition.BODY.of(team), BODY_USES + body_id)


def presence_key(team: str, agent: str) -> Key:
    return Key(Partition.PRESENCE.of(team), identity(agent))


def task_key(team: str, name: str) -> Key:
    return Key(Partition.TASK.of(team), name)


def imported_key(team: str, fingerprint: str) -> Key:
    return Key(Partition.IMPORTED.of(team), fingerprint)


def outbox_key(team: str, role: str, sink: str) -> Key:
    return Key(Partition.OUTBOX.of(team), under(role) + identity(sink))


def receipt_key(team: str, fingerprint: str) -> Key:
    return Key(Partition.RECEIPT.of(team), fingerprint)


def access_key(key_id: str) -> Key:
    return Key(KEYS, key_id)


def sink_key(name: str) -> Key:
    return Key(SINKS, identity(name))


def heartbeat_key(source: Source, team: str | None = None) -> Key:
    return Key(SWEEPS, under("pulse") + (under(team) if team else "") + source)


def pace_key(sink: str) -> Key:
    return Key(SWEEPS, under("pace") + identity(sink))
