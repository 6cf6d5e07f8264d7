"""The sweeper inside `serve`."""

import threading

import pytest

from tests.service.alerts.rig import Rig
from tests.support.serving import eventually
from watchbill.fold.alerts.outbox import Refusal
from watchbill.fold.errors import Unreachable
from watchbill.repository import layout
from watchbill.service.alerts.sweeper import ResidentSweeper


@pytest.fixture
def rig(sqlite_store, tmp_path):
    return Rig(sqlite_store, tmp_path / "home")


def started(rig):
    sweeper = ResidentSweeper(rig.ctx, threading.Event(), 60, lambda _: None)
    sweeper.judge()
    return sweeper


def run_for(rig, sweeper, seconds):
    for _ in range(seconds // 10):
        rig.wait(10)
        sweeper.judge()


@pytest.mark.parametrize("restarted", [True, False])
def test_twenty_minutes_down_or_asleep_alerts_only_about_holders_who_stay_away(rig, restarted):
    roles = [f"r{number}" for number in range(200)]
    with rig.store.transaction():
        rig.define(*roles, "dead", sla_hours=0.1)
        for role in (*roles, "dead"):
            rig.claim(role=role)
    sweeper = started(rig)
    rig.wait("20m")
    sweeper = started(rig) if restarted else sweeper
    run_for(rig, sweeper, 120)
    with rig.store.transaction():
        for role in roles:
            rig.claim(role=role)
    run_for(rig, sweeper, 170)
    assert rig.inbox() == []
    run_for(rig, sweeper, 30)
    assert [each["topic"] for each in rig.inbox()] == ["role-vacant-dead"]


def test_after_a_full_disk_only_holders_who_stay_away_are_alerted_about(rig, monkeypatch):
    def full(name, _):
        if name in ("commit", "merge"):
            raise Unreachable("the disk is full")

    rig.define("back", "dead", sla_hours=0.1)
    for role in ("back", "dead"):
        rig.claim(role=role)
    sweeper = started(rig)
    with monkeypatch.context() as patch:
        patch.setattr(rig.store, "before", full)
        patch.setattr(rig.store.inner, "write_fault", lambda: "full")
        sweeper._next_sweep = 0
        run_for(rig, sweeper, 1200)
        assert not sweeper.healthy
    run_for(rig, sweeper, 120)
    assert sweeper.healthy and rig.inbox() == []
    rig.claim(role="back")
    run_for(rig, sweeper, 200)
    assert [each["topic"] for each in rig.inbox()] == ["role-vacant-dead"]


def test_a_quick_restart_delays_no_alert(rig):
    rig.define("pager", sla_hours=0.005)
    started(rig)
    rig.wait(30)
    started(rig)
    assert len(rig.inbox()) == 1


def test_a_role_that_cannot_be_read_is_not_judged_over_and_over(rig):
    rig.overdue()
    rig.damage(layout.role_key("acme", "pager"))
    sweeper = started(rig)
    rig.wait(1)
    rig.store.calls.clear()
    assert sweeper.judge() == 1
    assert len(rig.store.calls) == 1


def test_a_send_that_hangs_delays_no_other_sink_or_role(rig):
    released = threading.Event()

    def send(sink, alerts):
        if (sink.name, alerts[0].role) == ("slow", "first"):
            released.wait(60)
        return rig.send(sink, alerts)

    rig.alter(send=send)
    rig.sink("slow")
    rig.sink("quick")
    rig.define("first", sla_hours=0.001)
    rig.define("second", sla_hours=0.004)
    sweeper = started(rig)
    for count in (1, 2):
        run_for(rig, sweeper, 10)
        rig.wait(0.01)
        sweeper.deliver()
        eventually(lambda count=count: len(rig.got("quick")) == count)
    assert [each.role for each in eventually(lambda: rig.got("slow"))] == ["second"]
    released.set()
    eventually(lambda: not rig.backlogs())


def settled(sweeper):
    """One turn of delivery, and the end of the senders that it started."""
    seconds = sweeper.deliver()
    for thread in sweeper._senders:
        thread.join(30)
    return seconds


def test_a_burst_goes_on_as_soon_as_the_sinks_pause_is_over(rig):
    rig.sink("hook")
    rig.overdue(*(f"r{number}" for number in range(20)))
    sweeper = started(rig)
    rig.refusing["hook"] = Refusal("429", throttled=True, retry_after_seconds=2)
    rig.wait(0.01)
    settled(sweeper)
    rig.refusing.clear()
    rig.wait(1.5)
    assert (settled(sweeper), rig.got("hook")) == (0.5, [])
    rig.wait(0.5)
    settled(sweeper)
    assert len(rig.got("hook")) == 20


def test_alerts_that_are_raised_together_reach_people_in_one_message(rig):
    rig.sink("chat", "slack")
    for role in ("first", "second"):
        rig.define(role, sla_hours=0.001)
        rig.wait(0.2)
    sweeper = started(rig)
    for seconds in (3.21, 0.2, 0.11):
        rig.wait(seconds)
        sweeper.judge()
        rig.wait(0.002)
        settled(sweeper)
    assert [len(message) for message in rig.messages["chat"]] == [2]


def test_a_burst_at_a_slow_sink_neither_floods_it_nor_keeps_another_team_waiting(rig):
    offered, released = [], threading.Event()

    def send(sink, alerts):
        offered.append(alerts[0].team)
        released.wait(60)
        return rig.send(sink, alerts)

    rig.alter(send=send)
    rig.sink("hook")
    rig.overdue(*(f"r{number}" for number in range(100)))
    rig.define("db", team="other", sla_hours=0.001)
    sweeper = started(rig)
    for seconds in (0.01, 4, 0.01):
        rig.wait(seconds)
        sweeper.judge()
        sweeper.deliver()
        eventually(lambda: len(offered) >= 8)
    assert offered == ["acme"] * 8
    released.set()
    eventually(lambda: sweeper.deliver() and len(rig.got("hook")) == 101)
    assert len(offered) == 101 and offered.index("other") < 60
