"""A write that fails at any call, and is sent again, stores what it would have with no failure."""

from contextlib import suppress
from functools import partial
from itertools import count

import pytest

from tests.support.faults import RESENT, Died, on_both_stores
from tests.support.stores import TEAM_RECORDS
from tests.support.world import World
from watchbill.fold.errors import Unreachable
from watchbill.operations import catalog
from watchbill.repository.layout import Partition, role_key
from watchbill.repository.records import scan

LONG = "All hands. " * 500
PAGER = {"role": "pager"}
WRITES = {
    "claim": (catalog.CLAIM, {"role": "desk", "agent": "bo"}),
    "refresh": (catalog.CLAIM, PAGER | {"agent": "ann"}),
    "release": (catalog.RELEASE, PAGER | {"agent": "ann"}),
    "handoff": (catalog.HANDOFF, PAGER | {"agent": "ann", "to": "bo"}),
    "evict": (catalog.EVICT, PAGER | {"agent": "ann"}),
    "define": (catalog.DEFINE, PAGER | {"sla_hours": 2}),
    "delete": (catalog.DELETE, PAGER),
    "ack": (catalog.ACK, {"role": "desk", "agent": "maya"}),
    "beat": (catalog.BEAT, {"agent": "ann", "roles": ("pager",)}),
    "send": (catalog.SEND, {"sender": "bo", "to": "ann", "topic": "hi", "body": "Once."}),
    "broadcast": (catalog.SEND, {"sender": "bo", "to": "*", "topic": "hi", "body": LONG}),
    "park a team": (catalog.TEAM_PARK, {"until": "2032-01-01"}),
    "prune": (catalog.PRUNE, {"older_than_seconds": 30 * 86_400}),
    "delete a team": (catalog.TEAM_DELETE, {}),
}
# Sent again, these count as one more refresh.
RENEWALS = ("claim", "refresh", "beat")
# These take many commits, and a second run counts only what the first left undone.
IN_PARTS = ("park a team", "prune", "delete a team")


def busy(world):
    for role in ("pager", "desk"):
        world.call(catalog.DEFINE, role=role, sla_hours=1, maintainer="maya")
    world.call(catalog.BEAT, agent="gone")
    world.wait("2h")
    world.call(catalog.SWEEP)
    world.wait("60d")
    world.call(catalog.CLAIM, role="pager", agent="ann")
    for agent in ("ann", "bo"):
        world.call(catalog.BEAT, agent=agent)
    world.call(catalog.SWEEP)
    world.wait("10m")


def stored(world, name):
    partitions = (each.of("acme") for each in TEAM_RECORDS if each is not Partition.RECEIPT)
    records = {item.key: item.body for each in partitions for item in scan(world.store, each)}
    if name in RENEWALS:
        for role in world.call(catalog.ROLES):
            leases = [(each.agent, each.token, each.expires_at) for each in role.leases]
            records[role_key("acme", role.role)] = leases
    return records, [each.action for each in world.call(catalog.AUDIT)]


@pytest.mark.parametrize("name", WRITES)
@on_both_stores(quick=[RESENT])
def test_failing_at_each_call_in_turn(faulty, fault, tmp_path, name):
    world, (operation, fields) = World(faulty.store, tmp_path), WRITES[name]
    busy(world)
    if "request_id" in operation.request.__struct_fields__:
        fields = fields | {"request_id": "r1"}

    def send():
        world.alter(new_id=partial(next, (f"{number:032}" for number in count())), threads=False)
        return world.call(operation, **fields)

    for _ in faulty.in_turn(fault, lambda: None):
        reply = None
        with suppress(Unreachable, Died):
            reply = send()
        faulty.mend()
        if not faulty.failed:
            expected, expected_reply = stored(world, name), reply
        elif reply != expected_reply:
            assert fault is not RESENT, faulty.failed
            again = send()
            if name not in (*RENEWALS, *IN_PARTS):
                assert (reply, again) == (None, expected_reply), faulty.failed
        assert stored(world, name) == expected, faulty.failed
