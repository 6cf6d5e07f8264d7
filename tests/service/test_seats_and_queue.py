"""Seats and the queue where they meet late requests, repairs and imports."""

import pytest

from tests.support.world import World
from watchbill.fold.errors import LeaseLost, NotGranted
from watchbill.fold.roles.lifecycle import running_holds
from watchbill.operations.catalog import CLAIM, DEFINE, FINISH, HANDOFF, RELEASE, STATUS
from watchbill.repository.roles import open_role
from watchbill.store.sqlite import SqliteStore


def who(agent):
    return {"role": "desk", "agent": agent, "session": agent}


def ask(world, agent, **fields):
    """The waiter's place, or 0 once it is granted."""
    try:
        world.call(CLAIM, **who(agent), wait_seconds=20, **fields)
    except NotGranted as refusal:
        return refusal.facts["position"]
    return 0


def seen(world):
    status = world.call(STATUS, role="desk")
    holders = sorted(each.agent for each in status.leases if each.token)
    return status.status, holders, [each.agent for each in status.waiting]


@pytest.fixture
def held(world):
    world.call(DEFINE, role="desk", policy="exclusive")
    world.call(CLAIM, **who("ann"))
    return world


@pytest.fixture
def other(tmp_path):
    store = SqliteStore(tmp_path / "other" / "watchbill.db")
    yield World(store, tmp_path / "other")
    store.close()


@pytest.mark.parametrize("leave", [RELEASE, FINISH])
def test_a_late_copy_brings_back_no_waiter_that_left(held, leave):
    assert ask(held, "bob", request_id="late") == 1
    held.call(leave, **who("bob"))
    with pytest.raises(LeaseLost):
        ask(held, "bob", request_id="late")
    held.call(RELEASE, **who("ann"))
    with pytest.raises(LeaseLost):
        ask(held, "bob", request_id="late")
    assert seen(held) == ("VACANT", [], [])


def test_a_contender_that_joins_the_queue_stops_contending(held):
    with pytest.raises(NotGranted):
        held.call(CLAIM, **who("bob"))
    assert ask(held, "bob") == 1
    assert seen(held) == ("HELD", ["ann"], ["bob"])


def test_a_release_ends_both_the_place_and_the_lease_of_its_session(held):
    ask(held, "bob")
    with pytest.raises(NotGranted):
        held.call(CLAIM, **who("bob"))
    held.call(RELEASE, **who("bob"))
    assert seen(held) == ("HELD", ["ann"], [])


def test_the_end_of_a_long_line_may_ask_three_seconds_late(held):
    joined = held.now
    for wait, last_asks in ((0, True), (7, True), (4, False), (4, True)):
        held.wait(wait)
        for number in range(49):
            ask(held, f"w{number}")
        if last_asks:
            assert ask(held, "last") == 50
    assert held.call(STATUS, role="desk").waiting[-1].since == joined


def test_a_line_of_short_turns_leaves_the_role_free_for_a_second_at_most(held):
    for ahead in range(60):
        with pytest.raises(NotGranted) as refused:
            held.call(CLAIM, **who(f"w{ahead}"), wait_seconds=20)
        assert 1 <= refused.value.facts["retry_after_seconds"] <= (10 + ahead) / 10


def test_a_pool_above_its_maximum_drains_and_hands_nothing_off(world):
    world.call(DEFINE, role="desk", max_holders=2)
    for agent in ("ann", "bob"):
        world.call(CLAIM, **who(agent))
    world.call(HANDOFF, **who("bob"), to="cy")
    world.call(DEFINE, role="desk", max_holders=1)
    with pytest.raises(NotGranted, match="seats"):
        world.call(HANDOFF, **who("ann"), to="dee")
    assert seen(world) == ("HELD", ["ann", "cy"], [])


def test_a_delayed_grant_stays_short_until_its_holder_shows_life(world):
    world.call(DEFINE, role="desk")
    world.alter(waited_seconds=5)
    for _ in range(2):
        assert world.call(CLAIM, **who("ann"), wait_seconds=20).expires_in_seconds == 14
    world.call(DEFINE, role="desk", policy="exclusive")
    assert seen(world) == ("VACANT", [], [])


def test_a_repair_would_wait_a_whole_ttl_for_a_hold_whose_grant_was_delayed(world):
    world.call(DEFINE, role="desk", policy="exclusive")
    world.alter(waited_seconds=5)
    ask(world, "ann", supervised=True, ttl_seconds=600)
    [hold] = running_holds(open_role(world.ctx, "acme", "desk").change.role)
    assert hold.seconds == 600


def test_a_restore_brings_no_waiters_and_retires_the_tokens_of_a_pool(world, other, tmp_path):
    world.call(DEFINE, role="desk", max_holders=1)
    token = world.call(CLAIM, **who("ann")).token
    assert ask(world, "bob") == 1
    world.ok(["export", "acme", tmp_path / "export"])
    other.ok(["import", tmp_path / "export"])
    assert seen(other) == ("HELD", ["ann"], [])
    other.wait("61s")
    assert other.call(CLAIM, **who("ann")).token > token


@pytest.mark.parametrize("free", [False, True])
def test_an_import_takes_no_seat_that_is_held_or_waited_for(world, other, tmp_path, free):
    other.call(CLAIM, **who("cy"))
    other.ok(["export", "acme", tmp_path / "export"])
    world.call(DEFINE, role="desk", max_holders=1)
    world.call(CLAIM, **who("ann"))
    ask(world, "bob")
    if free:
        world.call(RELEASE, **who("ann"))
    ran = world.run(["import", tmp_path / "export"])
    assert "no seat is free" in ran.out + ran.err
    assert seen(world)[1:] == ([] if free else ["ann"], ["bob"])


def test_a_flapping_shortage_does_not_recover_while_the_role_is_vacant(world):
    def open_kinds():
        world.run("escalate")
        return {each.kind for each in world.call(STATUS, role="desk").incidents}

    world.call(DEFINE, role="desk", min_holders=2, sla_hours=0.1)
    for _ in range(2):
        for _ in range(2):
            world.call(CLAIM, **who("ann"))
            world.wait("4m")
        assert open_kinds() == {"understaffed"}
        world.call(CLAIM, **who("bob"))
        open_kinds()
        world.call(RELEASE, **who("bob"))
    world.call(RELEASE, **who("ann"))
    world.wait("2h")
    assert open_kinds() == {"understaffed", "vacant"}
