"""Each figure is worked out by hand from the steps above it."""

from contextlib import closing
from datetime import timedelta

import pytest

from tests.support.world import START, World
from watchbill.fold.outages import Outage
from watchbill.fold.times import DAY, HOUR, iso
from watchbill.operations.catalog import CLAIM, REPORT, TAKE, TIMELINES
from watchbill.repository import layout
from watchbill.repository.outages import record_outage
from watchbill.service import reports
from watchbill.store.protocol import Delete, Put
from watchbill.store.sqlite import SqliteStore


def play(world, *steps):
    """A step is a duration to wait, `sweep`, or a verb of `roles` and its options, on role r."""
    for step in steps:
        verb, _, options = step.partition(" ")
        if step[0].isdigit():
            world.wait(step)
        elif verb == "sweep":
            world.ok("escalate")
        else:
            assert world.run(f"roles {verb} acme r {options}").code in (0, 4)


def row(world, since="7d"):
    (found,) = world.call(REPORT, since=since, roles=("r",))
    return found


def changes(world, since="7d"):
    (found,) = world.call(TIMELINES, since=since, roles=("r",))
    return [((at - START) / timedelta(hours=1), status) for at, status in found.changes]


def damage(world, key):
    world.store.commit([Put(key, b"\xc1", None)])


def test_time_before_creation_and_parked_time_are_left_out(world):
    play(world, "define", "2h", "claim --agent ann", "6h", "release --agent ann")
    play(world, f"park --until {iso(START + timedelta(hours=20))}", "16h")
    found = row(world)
    assert (found.held_seconds, found.vacant_seconds) == (6 * HOUR, 6 * HOUR)
    assert (found.parked_seconds, found.coverage) == (12 * HOUR, 0.5)
    assert found.longest_gap_seconds == 4 * HOUR
    assert changes(world) == [
        (-144, None),
        (0, "VACANT"),
        (2, "HELD"),
        (8, "DORMANT"),
        (20, "VACANT"),
    ]


@pytest.mark.parametrize("swept", [False, True])
def test_a_lapse_counts_from_its_expiry_whether_or_not_a_sweep_ran(world, swept):
    play(world, "define --sla-hours 2", "claim --agent ann", "1h", "claim --agent ann", "6h")
    play(world, *["sweep"] * swept, "5h")
    found = row(world)
    assert (found.coverage, found.longest_gap_seconds) == (3 / 12, 9 * HOUR)
    assert (found.escalations, found.holders) == (int(swept), ("ann",))


def test_a_window_cuts_the_span_that_it_starts_in(world):
    play(world, "define", "claim --agent ann", "10h", "release --agent ann", "3h")
    assert row(world, "4h").coverage == 0.25
    assert row(world, iso(START + timedelta(hours=7))).coverage == 0.5
    assert (row(world, "2h").coverage, row(world, "2h").holders) == (0, ())


def test_a_contested_role_counts_as_held_and_its_contender_is_no_holder(world):
    play(world, "define --policy exclusive", "claim --agent ann", "1h", "claim --agent bob", "2h")
    found = row(world)
    assert (found.coverage, found.contested_seconds, found.holders) == (1, 2 * HOUR, ("ann",))


def test_a_handoff_leaves_no_gap(world):
    play(world, "define --policy exclusive", "claim --agent ann", "1h")
    play(world, "handoff --agent ann --to bob", "5m", "claim --agent bob", "1h")
    found = row(world)
    assert (found.coverage, found.longest_gap_seconds, found.holders) == (1, 0, ("ann", "bob"))


def test_a_tenure_of_no_length_does_not_split_a_gap(world):
    play(world, "define", "2h", "claim --agent ann", "release --agent ann", "3h")
    assert row(world).longest_gap_seconds == 5 * HOUR


def test_a_role_with_no_counted_time_has_no_coverage(world):
    play(world, "define", "park --until 2032-01-01", "1d")
    assert (row(world).coverage, row(world).parked_seconds) == (None, DAY)


def test_recovery_runs_from_the_first_escalation_even_if_that_was_before_the_window(world):
    play(world, "define --sla-hours 1", "2h", "sweep", "24h", "sweep", "4h", "claim --agent ann")
    play(world, "20h", "sweep", "2h", "claim --agent bob", "30m")
    week, day = row(world), row(world, "23h")
    assert (week.escalations, week.recoveries, week.mean_recovery_seconds) == (3, 2, 15 * HOUR)
    assert (day.escalations, day.recoveries, day.mean_recovery_seconds) == (1, 2, 15 * HOUR)
    assert row(world, "1h").mean_recovery_seconds == 2 * HOUR


def test_parked_time_is_no_part_of_a_recovery(world):
    play(world, "define --sla-hours 1", "2h", "sweep", "1h", "park --until 2032-01-01", "9h")
    play(world, "unpark", "2h", "claim --agent ann")
    assert row(world).mean_recovery_seconds == 3 * HOUR


def test_releasing_a_lease_that_lapsed_before_the_window_is_not_holding(world):
    play(world, "define", "claim --agent ann --ttl 1h", "claim --agent bob", "2h")
    play(world, "claim --agent cy", "5h", "release --agent ann", "release --agent bob", "1h")
    assert row(world, "3h").holders == ("bob", "cy")


def test_a_deleted_role_is_left_out_and_its_time_away_does_not_count(world):
    play(world, "define", "claim --agent ann", "1h", "define --maintainer m", "3h", "delete")
    assert world.call(REPORT) == world.call(TIMELINES) == []
    play(world, "10h", "define", "1h")
    found = row(world, "12h")
    assert (found.coverage, found.holders) == (0.5, ("ann",))


def test_a_damaged_record_is_unknown_and_spares_the_other_roles(world):
    play(world, "define", "claim --agent ann", "1h")
    world.ok("roles define acme s")
    world.wait("1h")
    damage(world, layout.role_key("acme", "r"))
    broken, sound = world.call(REPORT)
    assert (broken.status, broken.coverage, broken.held_seconds) == ("UNKNOWN", None, None)
    assert sound.coverage == 0
    assert changes(world) == [(-166, "UNKNOWN")]


@pytest.mark.parametrize("lose", [damage, lambda w, key: w.store.commit([Delete(key, None)])])
def test_lost_history_is_unknown_from_the_event_before_to_the_event_after(world, lose):
    play(world, "define", "claim --agent ann", "1h", "release --agent ann", "1h")
    play(world, "claim --agent ann", "3h")
    lose(world, layout.history_key("acme", "r", 3))
    assert changes(world, "5h") == [(0, "UNKNOWN"), (2, "HELD")]
    found = row(world)
    assert (found.coverage, found.unknown_seconds) == (None, 2 * HOUR)
    assert "unknown for 2h" in found.warnings[-1]
    assert row(world, "2h").coverage == 1


def test_a_repaired_role_is_unknown_for_the_time_that_its_record_covered(world):
    play(world, "define --sla-hours 1", "claim --agent ann", "5h")
    damage(world, layout.role_key("acme", "r"))
    play(world, "define", "1h")
    assert changes(world, "6h") == [(0, "UNKNOWN"), (5, "VACANT")]


def test_a_write_between_reading_the_role_and_its_history_is_not_half_seen(world):
    play(world, "define", "claim --agent ann", "1h")
    other = World(world.store.inner, world.site.place, world.now - timedelta(minutes=1))

    def release(name, arguments):
        if name == "page":
            world.store.before = lambda *_: None
            play(other, "release --agent ann")

    world.store.before = release
    assert row(world).coverage == 1
    assert row(world).coverage == 59 / 60


def test_a_short_window_reads_little_of_a_long_history(world):
    with world.store.transaction():
        play(world, *["claim --agent ci", "1m", "release --agent ci", "1m"] * 100)
    world.store.calls.clear()
    assert row(world, "10m").coverage == 0.5
    assert world.store.calls == ["get", "page"]
    assert row(world).held_seconds == 100 * 60


@pytest.mark.parametrize("limit", ["ROLES_PER_PAGE", "EVENTS_PER_PAGE"])
@pytest.mark.parametrize("named", [(), ("E", "d", "c", "b", "a", "nobody")])
def test_pages_hold_every_role_once(world, monkeypatch, limit, named):
    monkeypatch.setattr(reports, limit, 2)
    for name in "abcde":
        world.ok(f"roles define acme {name}")
    assert [each.role for each in world.call(REPORT, roles=named)] == list("abcde")


def test_a_role_past_the_event_limit_is_unknown_and_says_so(world, monkeypatch):
    monkeypatch.setattr(reports, "REPORT_EVENTS_PER_ROLE", 4)
    play(world, *["claim --agent ci", "1m", "release --agent ci", "1m"] * 3)
    assert row(world).coverage is None
    assert "more than 4 events" in row(world).warnings[0]


def test_an_export_carries_the_figures_to_another_store(world, tmp_path):
    play(world, "define --sla-hours 1", "claim --agent ann", "3h", "sweep", "1h")
    play(world, "claim --agent bob", "4h")
    world.ok(["export", "acme", tmp_path / "out"])
    with closing(SqliteStore(tmp_path / "other.db")) as store:
        other = World(store, tmp_path, world.now)
        other.ok(["import", tmp_path / "out"])
        assert row(other) == row(world)
    assert (row(world).coverage, row(world).recoveries) == (0.25, 1)


def test_dynamodb_gives_the_same_figures(moto_store, tmp_path):
    world = World(moto_store, tmp_path)
    play(world, *["claim --agent ci", "1m", "release --agent ci", "3m"] * 20)
    assert (row(world).coverage, row(world).longest_gap_seconds) == (0.25, 180)


def test_an_outage_sets_no_message_aside_in_a_report_either(world):
    play(world, "define --min-holders 0 --max-attempts 1")
    world.ok("inbox send acme --agent bo --to @r job")
    own = {"role": "r", "agent": "ann", "session": "s"}
    world.call(CLAIM, **own, supervised=True, ttl_seconds=60)
    world.call(TAKE, **own)
    began = world.ctx.clock()
    world.wait("1h")
    record_outage(world.ctx, Outage(began, world.ctx.clock()))
    assert row(world).status == "VACANT"
    assert (row(world).vacant_seconds, row(world).parked_seconds) == (HOUR - 60, 0)
