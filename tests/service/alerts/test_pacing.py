"""A sink's pace, which holds for all its roles, across sweeps and sweepers."""

import threading
from collections import Counter
from datetime import timedelta
from itertools import count, pairwise
from unittest.mock import patch

import pytest

from tests.service.alerts.rig import DOWN, GONE
from watchbill.fold.alerts.outbox import Refusal
from watchbill.fold.alerts.sinks import Sink, SinkKind
from watchbill.fold.errors import Unreachable
from watchbill.repository import layout
from watchbill.repository.records import encode
from watchbill.service.alerts import delivery, sender
from watchbill.store.protocol import COMMIT_WRITES, Put

SLOW_DOWN = Refusal("answered 429 Too Many Requests", throttled=True)


def scheduled(rig, later=0):
    rig.wait(later)
    return rig.run("escalate --every 1m --json").json


def roles(number):
    return [f"r{each:03}" for each in range(number)]


def limit(rig, each_second, refusal=SLOW_DOWN):
    taken = Counter()

    def send(sink, alerts):
        taken[rig.now] += 1
        return refusal if taken[rig.now] > each_second else rig.send(sink, alerts)

    rig.alter(send=send, threads=False)


@pytest.mark.parametrize("asked", [None, 1])
def test_a_scheduled_sweep_uses_its_time_on_a_paced_backlog_and_the_next_goes_on(rig, asked):
    rig.sink("hook")
    rig.overdue(*roles(100))
    limit(rig, 2, Refusal("429", throttled=True, retry_after_seconds=asked))
    began, first = rig.now, scheduled(rig)
    assert (first["delivered"], first["undelivered"]) == (82, 18)
    assert (rig.now - began).total_seconds() == 40
    assert not scheduled(rig, 20)["degraded"]
    assert sorted(each.role for each in rig.got("hook")) == roles(100)


def test_days_of_throttling_lose_nothing(rig):
    rig.sink("hook")
    rig.overdue(*roles(30), repeat_after="30d")
    limit(rig, 1)
    for _ in range(30):
        assert rig.sweep("6h").delivered == 1
    assert (len(rig.got("hook")), rig.backlogs()) == (30, [])


def test_a_dead_sink_is_paused_for_every_sweep_and_when_it_is_back_nothing_waits(rig):
    rig.alter(threads=False)
    rig.sink("hook")
    rig.overdue(*roles(5))
    rig.refusing["hook"] = DOWN
    rig.sweep()
    for tried, pause in enumerate([5, 10, 20, 40, 40], 3):
        assert rig.sweep(pause - 1).undelivered == 5
        assert len(rig.offers["hook"]) == tried
        rig.sweep(1)
    for _ in range(60):
        rig.sweep(60)
    rig.refusing.clear()
    rig.overdue("late", sla_hours=0.001)
    rig.sweep()
    rig.sweep()
    assert len(rig.got("hook")) == 6


def test_sinks_that_come_back_together_share_a_listing_that_began_after_they_did(rig):
    for name in "abcde":
        rig.sink(name)
    rig.overdue(*roles(3))
    rig.refusing = dict.fromkeys("abcde", DOWN)
    rig.sweep()
    listings, listing, all_asked = [], threading.Event(), threading.Event()

    def send(sink, alerts):
        if sink.name != "a":
            assert listing.wait(30)
        return rig.send(sink, alerts)

    def noting(number):
        # By then five have asked, and one listing has begun.
        if number == 6:
            all_asked.set()
        return number

    def slowly(name, _):
        if name == "due" and rig.messages:
            listings.append(name)
            listing.set()
            assert all_asked.wait(30)

    rig.refusing, rig.store.before = {}, slowly
    rig.alter(send=send)
    with patch.object(delivery, "count", lambda start: map(noting, count(start))):
        assert rig.sweep(60).delivered == 15
    assert len(listings) == 2


@pytest.mark.parametrize(("read_seconds", "sizes"), [(0, [30]), (1, [6])])
def test_people_hear_of_a_backlog_that_takes_longer_to_read_than_a_sweep_has(
    rig, monkeypatch, read_seconds, sizes
):
    monkeypatch.setattr(sender, "OUTBOXES_AT_ONCE", 2)
    rig.sink("chat", "slack")
    rig.overdue(*roles(30))
    rig.refusing["chat"] = SLOW_DOWN
    rig.sweep()
    rig.wait(60)
    ends = rig.now + timedelta(seconds=20)
    rig.alter(out_of_time=lambda: rig.now > ends)
    rig.refusing, rig.store.before = {}, lambda name, _: name == "get" and rig.wait(read_seconds)
    rig.sweep()
    assert [len(each) for each in rig.messages["chat"]] == sizes


@pytest.mark.parametrize("refusal", [DOWN, GONE])
@pytest.mark.parametrize("kind", ["webhook", "slack"])
@pytest.mark.parametrize("poisoned", ["r000", "r007", "r015"])
def test_a_poisoned_alert_blocks_no_other_role(rig, kind, refusal, poisoned):
    def send(sink, alerts):
        return refusal if any(each.role == poisoned for each in alerts) else rig.send(sink, alerts)

    rig.sink("out", kind)
    rig.overdue(*roles(16))
    rig.alter(send=send)
    assert rig.sweep().delivered == 15
    assert [each.role for each in rig.backlogs()] == [poisoned]
    for _ in range(5):
        rig.sweep("10m")
    rig.define("late", sla_hours=0.0001)
    assert rig.sweep(1).delivered == 1


@pytest.mark.parametrize("refusal", [DOWN, GONE])
@pytest.mark.parametrize("every", [2, 3, 8])
def test_several_bad_alerts_in_a_batch_fail_no_sound_one(rig, refusal, every):
    bad = set(roles(16)[::every])

    def send(sink, alerts):
        return refusal if any(each.role in bad for each in alerts) else rig.send(sink, alerts)

    rig.sink("out", "slack")
    rig.overdue(*roles(16))
    rig.alter(send=send)
    for _ in range(8):
        rig.sweep("10m")
    assert {each.role for each in rig.got("out")} == set(roles(16)) - bad
    assert {each.role for each in rig.backlogs()} == bad


def test_one_teams_burst_does_not_keep_another_waiting(rig):
    rig.sink("hook")
    rig.define(*roles(20))
    rig.wait(1)
    rig.overdue("db", team="other")
    limit(rig, 2)
    rig.sweep()
    assert [each.team for each in rig.got("hook")] == ["acme", "other"]


def test_email_stays_under_ten_a_second_even_with_a_second_sweeper(rig):
    times = []

    def send(sink, alerts):
        times.append(rig.now)
        if len(times) == 1:
            assert rig.sweep().delivered == 0
        return rig.send(sink, alerts)

    rig.sink("mail", "sns")
    for role in roles(25):
        rig.define(role, maintainer=f"of-{role}")
    rig.alter(send=send)
    assert rig.sweep("61m").delivered == 25
    assert min((b - a).total_seconds() for a, b in pairwise(times)) > 0.1


def test_a_replaced_sink_or_a_damaged_pace_is_tried_at_once(rig):
    rig.sink("hook")
    rig.overdue()
    rig.refusing["hook"] = Refusal("429", throttled=True, retry_after_seconds=9_000)
    rig.sweep()
    rig.damage(layout.pace_key("hook"))
    rig.sweep()
    rig.sweep()
    assert len(rig.offers["hook"]) == 2
    rig.refusing.clear()
    rig.sink("hook", options="--replace")
    assert rig.sweep().delivered == 1


@pytest.mark.parametrize("failing_commit", [None, 1, 2])
def test_news_for_more_sinks_than_one_commit_holds_reaches_them_all(rig, failing_commit):
    names = ["maya", "a", "b", "c", "d", "e"]
    sinks = [f"{name}-{number}" for name in names for number in range(20)]
    for name in sinks:
        sink = Sink(name=name, kind=SinkKind.WEBHOOK, target="x", maintainer=name.split("-")[0])
        rig.store.commit([Put(layout.sink_key(name), encode(sink), None)])
    rig.overdue(escalate_to=tuple(names[1:]))
    for _ in names:
        rig.sweep("15m")
    rig.claim()
    commit, commits = rig.store.inner.commit, count()

    def limited(writes):
        assert len(writes) <= COMMIT_WRITES
        if next(commits) == failing_commit:
            raise Unreachable("injected")
        commit(writes)

    rig.alter(threads=False)
    with patch.object(rig.store.inner, "commit", limited):
        assert rig.sweep().degraded == bool(failing_commit)
        assert not rig.sweep(30).degraded
    assert all(rig.kinds(name) == ["vacant", "recovered"] for name in sinks)
    assert rig.backlogs() == []


@pytest.mark.parametrize(("kind", "each"), [("webhook", 11), ("slack", 9)])
def test_what_a_due_role_costs_in_store_calls(rig, kind, each):
    rig.sink("out", kind)
    rig.sweep()
    rig.overdue(*roles(20))
    rig.store.calls.clear()
    assert rig.sweep().delivered == 20
    assert len(rig.store.calls) <= 20 * each + 10
