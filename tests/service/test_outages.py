"""A hold's lease that lapses while the service is down is no failure."""

import threading

import pytest

from watchbill.fold.alerts.heartbeat import Source
from watchbill.operations.catalog import CLAIM, SWEEP
from watchbill.service.alerts.sweeper import ResidentSweeper


@pytest.fixture(autouse=True)
def job(world):
    world.ok("roles define acme job --policy exclusive --alert-after-failures 1")
    sweep(world)


def sweep(world):
    return world.service.call(SWEEP, SWEEP.request(source=Source.SCHEDULE, every_seconds=60))


def hold(world, ttl=60):
    world.call(CLAIM, role="job", agent="ada", session="s", supervised=True, ttl_seconds=ttl)


def restart(world):
    ResidentSweeper(world.ctx, threading.Event(), 60, lambda reply: None).judge()


def how_it_ended(world):
    status = world.ok("roles status acme job --json").json
    (listed,) = world.ok("roles list acme --json").json
    assert listed["failures"] == status["failures"]
    return status["last_ending"]["cause"], status["failures"]


def test_a_missed_sweep_shows_an_outage_during_it_and_afterwards(world):
    hold(world)
    world.wait(120)
    assert how_it_ended(world) == ("outage", 0)
    assert not sweep(world).paged
    assert how_it_ended(world) == ("outage", 0)


def test_a_restart_too_short_to_miss_a_sweep_is_an_outage(world):
    hold(world)
    world.wait(50)
    restart(world)
    world.wait(11)
    assert how_it_ended(world) == ("outage", 0)


def test_a_hold_that_had_time_to_renew_after_a_restart_has_vanished(world):
    hold(world)
    world.wait(5)
    restart(world)
    world.wait(56)
    assert how_it_ended(world) == ("vanished", 1)


def test_a_schedule_that_stopped_long_ago_excuses_nothing(world):
    world.wait("1h")
    hold(world)
    world.wait(61)
    assert how_it_ended(world) == ("vanished", 1)
