"""A store that the real 0.2.0 wrote opens whole, and everything that it had under way goes on."""

import json
import shutil
from datetime import datetime

import pytest

from tests.formats.test_formats import narrowed
from tests.support.world import World
from tests.upgrade.conftest import run_program
from watchbill import LeaseLost, NotGranted
from watchbill.operations.catalog import CLAIM, FINISH, RELEASE, VERIFY
from watchbill.store.sqlite import SqliteStore


@pytest.fixture(scope="module")
def written():
    """For each kind of store: 0.2.0's home, what it printed and the items of its table."""
    return {}


@pytest.fixture(params=["sqlite", "dynamodb"])
def world(request, written, tmp_path, tmp_path_factory):
    kind = request.param
    table = request.getfixturevalue("ministack_store") if kind == "dynamodb" else None
    if kind not in written:
        home = tmp_path_factory.mktemp(kind)
        facts = json.loads(run_program("write_format_2.py", home, *[table.table] if table else []))
        items = table.client.scan(TableName=table.table)["Items"] if table else []
        written[kind] = home, facts, items
    home, facts, items = written[kind]
    home = shutil.copytree(home, tmp_path / "upgraded")
    for item in items:
        table.client.put_item(TableName=table.table, Item=item)
    store = table or SqliteStore(home / "watchbill.db")
    world = World(store, home, datetime.fromisoformat(facts["now"]))
    world.answers, world.tokens, world.sent = facts["answers"], facts["tokens"], []
    world.alter(send=lambda sink, alerts: world.sent.extend(alerts))
    return world


def claim(world, role, agent, **more):
    return world.call(CLAIM, role=role, agent=agent, session=agent, **more)


def status(world, role):
    return world.ok(f"roles status acme {role} --json").json


def sweep_after(world, duration, role):
    """The kinds of alert that a sweep then sends about the role."""
    world.wait(duration)
    world.sent.clear()
    world.run("escalate --every 1m")
    return [each.kind for each in world.sent if each.role == role]


def incident(world, role):
    (found,) = (each for each in world.ok("alerts list acme --json").json if each["role"] == role)
    return found


def test_every_question_gets_the_answer_that_it_got_then(world):
    for question, recorded in world.answers.items():
        assert narrowed(world.run(f"{question} --json").json, recorded) == recorded, question


def test_a_holder_keeps_its_token_until_its_lease_lapses(world):
    token = world.tokens["held/ann"]
    world.wait("9m")
    assert world.call(VERIFY, role="held", token=token).agent == "ann"
    assert claim(world, "held", "ann", token=token, ttl_seconds=600).token == token
    with pytest.raises(NotGranted):
        claim(world, "held", "bob", if_free=True)
    world.wait("11m")
    with pytest.raises(LeaseLost):
        claim(world, "held", "ann", token=token)
    successor = claim(world, "held", "bob", if_free=True)
    assert successor.token > token and successor.previous_summary == "half way"


def test_a_full_pool_has_a_seat_only_after_a_release(world):
    with pytest.raises(NotGranted):
        claim(world, "pool", "cy", if_free=True)
    world.call(RELEASE, role="pool", agent="ann", session="ann")
    claim(world, "pool", "cy", if_free=True)
    assert sorted(status(world, "pool")["fresh_holders"]) == ["bob", "cy"]


def test_a_contest_ends_when_its_contender_withdraws(world):
    assert status(world, "contested")["status"] == "CONTESTED"
    world.call(RELEASE, role="contested", agent="bob", session="bob")
    assert status(world, "contested")["fresh_holders"] == ["ann"]
    assert sweep_after(world, "1m", "contested") == ["contested", "recovered"]


def test_an_offer_is_kept_for_its_successor(world):
    with pytest.raises(NotGranted):
        claim(world, "offered", "cy", if_free=True)
    taken = claim(world, "offered", "bob", if_free=True)
    assert taken.token > world.tokens["offered/ann"] and taken.previous_holder == "ann"
    assert "Yours." in taken.messages[0].body


def test_an_offer_that_nobody_takes_up_runs_out(world):
    world.wait("16m")
    assert claim(world, "offered", "cy", if_free=True).granted


def test_waiters_keep_their_order(world):
    def ask(agent):
        return claim(world, "queued", agent, if_free=True, wait_seconds=20, request_id=agent)

    for leaving, following, other in (("ann", "cy", "bob"), ("cy", "bob", "dee")):
        world.call(RELEASE, role="queued", agent=leaving, session=leaving)
        with pytest.raises(NotGranted):
            ask(other)
        assert ask(following).granted


@pytest.mark.parametrize("finishes", [True, False])
def test_a_stopping_hold_keeps_others_out_until_it_finishes_or_runs_out(world, finishes):
    world.wait("30s")
    with pytest.raises(NotGranted):
        claim(world, "stopping", "bob", if_free=True)
    if finishes:
        run = {"agent": "ann", "session": "ann", "token": world.tokens["stopping/ann"]}
        reply = world.call(FINISH, role="stopping", **run)
        assert (reply.released, reply.ending.cause) == (False, "evicted")
    else:
        world.wait("31s")
    assert claim(world, "stopping", "bob", if_free=True).granted


def test_failures_go_on_counting_and_a_clean_run_ends_their_incident(world):
    def run(role, **ending):
        token = claim(world, role, "cron", supervised=True).token
        world.call(FINISH, role=role, agent="cron", session="cron", token=token, **ending)

    assert (status(world, "flaky")["failing"], status(world, "failing")["failing"]) == (False, True)
    run("flaky", failure="exited", exit_code=1)
    run("failing")
    assert sweep_after(world, "1m", "flaky") == ["failing"]
    assert [each.kind for each in world.sent if each.role == "failing"] == ["failing", "recovered"]


def test_undelivered_alerts_are_sent_once_and_no_incident_opens_again(world):
    sweep_after(world, "1m", "open")
    assert sorted((each.role, each.kind) for each in world.sent) == [
        ("acked", "acknowledged"),
        ("acked", "vacant"),
        ("contested", "contested"),
        ("failing", "failing"),
        ("open", "vacant"),
        ("short", "understaffed"),
    ]
    sweep_after(world, "1m", "open")
    assert world.sent == []


def test_an_open_incident_climbs_its_chain_and_recovers_under_its_own_id(world):
    assert sweep_after(world, "29m", "open") == ["vacant"]
    (first,) = (each for each in world.sent if each.role == "open")
    assert incident(world, "open")["paged"] == ["maya"]
    assert sweep_after(world, "2m", "open") == ["vacant"]
    assert set(incident(world, "open")["paged"]) == {"maya", "lead"}
    claim(world, "open", "ann")
    assert sweep_after(world, "1s", "open") == ["recovered"]
    assert [each.incident for each in world.sent if each.role == "open"] == [first.incident]


def test_an_acknowledgement_stops_pages_until_it_runs_out(world):
    sweep_after(world, "1m", "acked")
    assert sweep_after(world, "118m", "acked") == []
    assert incident(world, "acked")["ack"]["note"] == "On it."
    assert sweep_after(world, "2m", "acked") == ["vacant"]


def test_a_parked_incident_is_quiet_until_the_park_is_over(world):
    assert sweep_after(world, "179m", "parked") == []
    assert status(world, "parked")["status"] == "DORMANT"
    assert "vacant" in sweep_after(world, "3m", "parked")


def test_an_understaffed_pool_recovers_with_its_second_holder(world):
    for agent in ("ann", "bob"):
        claim(world, "short", agent)
    assert sweep_after(world, "1m", "short") == ["understaffed", "recovered"]
