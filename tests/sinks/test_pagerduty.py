"""Whom PagerDuty wakes, by the rules in its Events API's documentation."""

import shutil

import pytest

from tests.sinks.samples import ROUTING_KEY
from tests.support.world import START, World
from watchbill.repository.layout import role_key
from watchbill.store.protocol import Put
from watchbill.store.sqlite import SqliteStore


def replay(receiver):
    """How many times it notified someone, and the states of the incidents that are still open."""
    woken, states = 0, {}
    for event in (request.json for request in receiver.requests):
        key, action = event["dedup_key"], event["event_action"]
        if action == "trigger" and key not in states:
            woken, states[key] = woken + 1, "triggered"
        elif action == "acknowledge" and key in states:
            states[key] = "acknowledged"
        elif action == "resolve":
            states.pop(key, None)
    return woken, list(states.values())


@pytest.mark.parametrize("narrowed", ["", "--maintainer lead"])
def test_the_page_after_an_acknowledgement_wakes_someone(world, receiver, narrowed):
    def sweep_after(duration):
        world.wait(duration)
        world.ok("escalate")
        return replay(receiver)

    world.ok(
        f"sinks add pd --kind pagerduty --url {receiver.url} --secret {ROUTING_KEY} {narrowed}"
    )
    world.ok("roles define acme pager --sla-hours 1 --maintainer maya --escalate-to lead")
    for round_number in (1, 2, 3):
        sweep_after("61m")
        assert sweep_after("16m") == (round_number, ["triggered"])
        world.ok("alerts ack acme pager --for 1h")
        assert sweep_after("1s") == (round_number, ["acknowledged"])
    sweep_after("61m")
    world.ok("roles claim acme pager --agent ada")
    assert sweep_after("1s")[1] == []


def machine(home, now=START):
    return World(SqliteStore(home / "watchbill.db"), home, now)


@pytest.fixture
def lost(tmp_path, receiver):
    """A machine that pages PagerDuty, and whose store will not survive."""
    world = machine(tmp_path / "lost")
    world.ok(f"sinks add pd --kind pagerduty --url {receiver.url} --secret {ROUTING_KEY}")
    world.ok("roles define acme pager --sla-hours 1 --maintainer maya")
    return world


def play(world, steps):
    """A step is a command, or a time to wait before a sweep."""
    for step in steps:
        if step[0].isdigit():
            world.wait(step)
            step = "escalate"
        world.ok(step)


CLAIM, ACK = "roles claim acme pager --agent ada", "alerts ack acme pager --for 1h"


@pytest.mark.parametrize(
    ("before", "since"),
    [
        ([], ["3h"]),
        ([], ["3h", *[ACK, "2h"] * 3]),
        (["3h"], [ACK, "2h"] * 3),
        (["3h", ACK, "2h"], [ACK, "2h"] * 3),
    ],
)
@pytest.mark.parametrize("home", ["empty", "begun afresh"])
def test_a_restore_resolves_what_only_the_lost_store_knew(
    lost, receiver, tmp_path, before, since, home
):
    play(lost, [*before, f"backup {tmp_path}/b.zip", *since])
    assert replay(receiver)[1] == ["triggered"]
    new = machine(tmp_path / "new", lost.now)
    if home == "begun afresh":
        new.ok("roles define acme pager")
    play(new, [f"restore {tmp_path}/b.zip --replace", CLAIM, "1m"])
    assert replay(receiver)[1] == []
    assert new.ok("sinks list --json").json[0]["state"] == "ok"


def test_trouble_that_outlasts_a_restore_has_one_open_incident(lost, receiver, tmp_path):
    play(lost, [f"backup {tmp_path}/b.zip", "3h"])
    new = machine(tmp_path / "new", lost.now)
    play(new, [f"restore {tmp_path}/b.zip", "1m"])
    assert replay(receiver) == (1, ["triggered"])
    sent = len(receiver.requests)
    used = {request.json["dedup_key"] for request in receiver.requests}
    play(new, [CLAIM, "1m", "3h"])
    assert receiver.requests[-1].json["dedup_key"] not in used
    assert len(receiver.requests) - sent < 10


def test_a_restore_over_the_store_that_served_resolves_nothing(lost, receiver, tmp_path):
    restore = f"restore {tmp_path}/b.zip --replace"
    play(lost, [f"backup {tmp_path}/b.zip", CLAIM, "3h", restore, "1m", CLAIM, "1m", "3h"])
    events = [(each.json["event_action"], each.json["dedup_key"]) for each in receiver.requests]
    assert [action for action, _ in events] == ["trigger", "resolve", "trigger"]
    assert events[0][1] == events[1][1] != events[2][1]


def test_a_stale_incident_does_not_swallow_the_page_of_a_copied_home(lost, receiver, tmp_path):
    play(lost, ["roles define acme other --sla-hours 5", f"backup {tmp_path}/b.zip"])
    lost.store.copy_to(tmp_path / "watchbill.db")
    shutil.copytree(tmp_path / "lost" / "sinks", tmp_path / "sinks")
    play(lost, ["3h", ACK, "1m"])
    play(machine(tmp_path), ["roles delete acme pager", "6h"])
    assert replay(receiver) == (2, ["acknowledged", "triggered"])


def test_a_recovery_resolves_a_key_whose_own_resolve_a_park_dropped(lost, receiver):
    play(lost, ["3h", ACK, "1m"])
    receiver.status = 503
    lost.wait("2h")
    lost.run("escalate")
    play(lost, [ACK, "roles park acme pager --for 2h"])
    receiver.status = 200
    del receiver.requests[2:]
    play(lost, ["4h", CLAIM, "1m"])
    assert replay(receiver) == (2, [])


@pytest.mark.parametrize("before", [[], [CLAIM, "roles park acme pager --for 1h"]])
def test_the_incident_of_a_damaged_role_carries_on_through_a_restore(
    lost, receiver, tmp_path, before
):
    play(lost, [*before, f"backup {tmp_path}/b.zip", CLAIM, "3h"])
    lost.store.commit([Put(role_key("acme", "pager"), b"torn", None)])
    play(lost, [f"restore {tmp_path}/b.zip --replace", "1m"])
    assert replay(receiver) == (1, ["triggered"])
    play(lost, [CLAIM, "1m"])
    assert replay(receiver) == (1, [])


def test_a_standbys_second_restore_resolves_no_page_that_it_sends(lost, receiver, tmp_path):
    standby = machine(tmp_path / "standby")
    play(lost, [CLAIM, f"backup {tmp_path}/1.zip"])
    standby.ok(f"restore {tmp_path}/1.zip")
    play(lost, ["10m", CLAIM, f"backup {tmp_path}/2.zip"])
    standby.wait("3h")
    play(standby, [f"restore {tmp_path}/2.zip --replace", "1m", "10m"])
    assert {each.json["event_action"] for each in receiver.requests} == {"trigger"}
