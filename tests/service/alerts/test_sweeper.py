"""The sweeper inside `serve`."""

import threading

import pytest

from tests.service.alerts.rig import Rig
from tests.support.serving import eventually
from watchbill.fold.errors import Unreachable
from watchbill.repository import layout
from watchbill.service.alerts.dispatcher import Dispatcher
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
    sweeper, dispatcher = started(rig), Dispatcher(rig.ctx, lambda: None)
    for count in (1, 2):
        run_for(rig, sweeper, 10)
        rig.wait(0.01)
        dispatcher.dispatch(1)
        eventually(lambda count=count: len(rig.got("quick")) == count)
    assert [each.role for each in eventually(lambda: rig.got("slow"))] == ["second"]
    released.set()
    eventually(lambda: not rig.backlogs())
