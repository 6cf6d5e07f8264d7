"""What each call costs, counted at the store, through HTTP with the key already known."""

import pytest

from tests.support.http import Door
from tests.support.world import World
from watchbill.operations.catalog import BEAT, CLAIM, DEFINE, SWEEP
from watchbill.operations.sweep import SweepRequest
from watchbill.repository.layout import role_key


@pytest.fixture
def world(racing_store, tmp_path):
    return World(racing_store, tmp_path)


def trips(world, act):
    """On DynamoDB, what boto3 really sends."""
    sent = world.store.calls
    if hasattr(world.store, "client"):
        sent = []
        world.store.client.meta.events.register("before-send", lambda **_: sent.append(1))
    sent.clear()
    act()
    return len(sent)


def idle_sweep_trips(world):
    """A store's first sweep also looks for teams that an earlier release left unindexed."""
    world.service.call(SWEEP, SweepRequest())
    return trips(world, lambda: world.service.call(SWEEP, SweepRequest()))


def test_a_status_is_one_read_a_refresh_two_and_a_beat_one(world):
    door = Door(world)
    world.call(DEFINE, role="reviewer")
    for agent in ("ann", "bob", "cy"):
        door.ok("claim", role="reviewer", agent=agent)
    assert trips(world, lambda: door.ok("status", role="reviewer")) == 1
    assert trips(world, lambda: door.ok("claim", role="reviewer", agent="ann")) == 2
    assert trips(world, lambda: door.ok("beat", agent="ann", summary="busy")) == 1


def test_a_roster_of_100_is_one_read(world):
    door = Door(world)
    for number in range(100):
        world.call(BEAT, agent=f"agent-{number}", summary="busy " * 20)
    assert len(door.ok("presence")) == 100
    assert trips(world, lambda: door.ok("presence")) == 1


def test_a_refresh_leaves_the_due_index_alone(world):
    world.call(DEFINE, role="reviewer")
    world.call(CLAIM, role="reviewer", agent="ann")
    before = world.store.get(role_key("acme", "reviewer")).due
    world.wait("1h")
    world.call(CLAIM, role="reviewer", agent="ann")
    assert world.store.get(role_key("acme", "reviewer")).due == before


def test_a_sweep_of_100_roles_with_nothing_due_is_three_calls(world):
    for number in range(100):
        world.call(DEFINE, role=f"role-{number}")
    assert idle_sweep_trips(world) == 3


def test_a_sweep_of_10000_roles_with_nothing_due_is_three_calls(sqlite_store, tmp_path):
    world = World(sqlite_store, tmp_path)
    with sqlite_store.transaction():
        for number in range(10_000):
            world.call(DEFINE, role=f"role-{number}")
    assert idle_sweep_trips(world) == 3
