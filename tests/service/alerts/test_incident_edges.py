"""Incidents where two rules meet: flapping, outages, edited chains, damage and limits."""

import pytest

from tests.service.alerts.test_chain import ack, minutes
from watchbill.fold.alerts.sinks import Sink, SinkKind
from watchbill.fold.errors import NotGranted
from watchbill.fold.outages import Outage
from watchbill.fold.times import epoch_ms
from watchbill.operations import catalog
from watchbill.repository import layout
from watchbill.repository.records import encode
from watchbill.store.protocol import Put

RECORD = layout.role_key("acme", "pager")


@pytest.fixture(autouse=True)
def hook(rig):
    rig.sink("hook")


def flap(rig, **terms):
    """Leave the role held, with a flapping incident that has yet to settle."""
    rig.define("pager", sla_hours=5 / 60, repeat_after="never", **terms)
    for _ in range(2):
        minutes(rig, 6)
        rig.claim()
    assert [each.flapping for each in rig.got("hook")] == [False, False, True]


def test_a_flapping_role_that_dies_for_good_pages_again_once(rig):
    flap(rig)
    assert minutes(rig, 180, every=5) == [(20, "vacant", "maya")]


def test_trouble_that_has_lasted_is_no_longer_called_flapping(rig):
    flap(rig)
    rig.sweep("2h")
    assert (rig.kinds("hook")[3:], rig.got("hook")[-1].flapping) == (["vacant"], False)


def test_an_acknowledgement_is_told_though_the_flapping_role_is_held_again(rig):
    flap(rig)
    minutes(rig, 6)
    ack(rig)
    rig.claim()
    assert rig.store.get(RECORD).due.at <= epoch_ms(rig.now)
    assert minutes(rig, 1) == [(1, "acknowledged", "maya")]


def test_a_flapping_role_has_its_grace_after_an_outage(rig):
    flap(rig)
    down = rig.now
    rig.wait("30m")
    rig.alter(outage=Outage(down, rig.now))
    assert minutes(rig, 6) == [(5, "vacant", "maya")]


def test_a_lower_limit_on_failures_does_not_bring_back_a_park_that_is_over(rig):
    rig.define("pager", policy="exclusive", sla_hours=6)
    rig.claim()
    rig.call(catalog.RELEASE, role="pager", agent="ada", failed=True)
    rig.call(catalog.PARK, role="pager", for_seconds=1_800)
    rig.claim()
    rig.wait("1h")
    with pytest.raises(NotGranted):
        rig.call(catalog.CLAIM, role="pager", agent="bo")
    assert minutes(rig, 20, every=5) == [(15, "contested", "maya")]
    # The tenure had lasted long enough to end the run of failures while the role was parked.
    rig.call(catalog.DEFINE, role="pager", alert_after_failures=1)
    assert minutes(rig, 5) == []


@pytest.mark.parametrize(("held", "recovers_after"), [(30, 30), (25, 65)])
def test_a_limit_on_failures_reopens_an_incident_only_if_the_role_is_then_failing(
    rig, held, recovers_after
):
    rig.define("pager", sla_hours=6, alert_after_failures=1)
    for failed in (True, False, True):
        rig.claim()
        rig.call(catalog.RELEASE, role="pager", agent="ada", failed=failed)
        minutes(rig, 1)
    assert [each.flapping for each in rig.got("hook")] == [False, False, True]
    rig.call(catalog.DEFINE, role="pager", alert_after_failures="never")
    rig.claim()
    assert minutes(rig, held, every=5) == []
    rig.call(catalog.DEFINE, role="pager", alert_after_failures=1)
    assert minutes(rig, 70, every=5) == [(recovers_after, "recovered", "maya")]


def test_the_grace_for_a_vacancy_delays_no_other_news(rig):
    rig.define("pager", sla_hours=0.1, alert_after_failures=1, escalate_after="22m")
    rig.define("pager", sla_hours=0.1, escalate_to=("deputy",))
    rig.claim()
    rig.call(catalog.RELEASE, role="pager", agent="ada", failed=True)
    rig.sweep()
    down = rig.now
    rig.wait("20m")
    rig.alter(outage=Outage(down, rig.now))
    assert minutes(rig, 5) == [(2, "failing", "deputy"), (5, "vacant", "maya")]


@pytest.mark.parametrize(
    ("edited", "paged"),
    [
        (("bo",), ["bo"]),
        (("new", "al", "bo"), ["new", "bo"]),
        (("al", "bo", "AL"), ["bo", "AL"]),
    ],
)
def test_a_chain_that_is_edited_meanwhile_skips_and_repeats_nobody(rig, edited, paged):
    rig.overdue(escalate_to=("al", "bo"))
    assert minutes(rig, 16)[-1] == (16, "vacant", "al")
    rig.define("pager", escalate_to=edited)
    assert [name for _, _, name in minutes(rig, 60, every=15)] == paged


def test_a_new_maintainer_is_paged_at_once(rig):
    rig.overdue()
    rig.sweep()
    rig.define("pager", maintainer="noor")
    assert minutes(rig, 30) == [(1, "vacant", "noor")]


def test_a_vacant_last_step_does_not_put_off_the_repeat(rig):
    rig.overdue(escalate_to=("@nobody",), repeat_after="10m")
    assert minutes(rig, 16) == [(1, "vacant", "maya"), (16, "vacant", "maya")]


def test_an_acknowledgement_outlasts_a_record_that_could_not_be_read(rig):
    rig.overdue(escalate_to=("deputy",))
    rig.sweep()
    sound = rig.store.get(RECORD).body
    rig.damage(RECORD)
    ack(rig)
    rig.damage(RECORD, sound)
    assert [kind for _, kind, *_ in minutes(rig, 60, every=15)] == ["acknowledged"]


def test_a_recovery_reaches_more_sinks_than_one_write_holds(rig):
    rig.define("a", "b", "c", sla_hours=99)
    people = [role + str(number) for role in "abc" for number in range(4)]
    names = [f"{person}-{number}" for person in people for number in range(9)]
    for person in people:
        rig.claim(person, person[0])
    for name in names:
        sink = Sink(name=name, kind=SinkKind.WEBHOOK, target="sink.example", maintainer=name[:2])
        rig.store.inner.commit([Put(layout.sink_key(name), encode(sink), None)])
    rig.overdue(escalate_to=("@a", "@b", "@c"))
    minutes(rig, 60, every=15)
    rig.claim()
    assert not rig.sweep("1m").unknown
    assert {tuple(rig.kinds(name)) for name in names} == {("vacant", "recovered")}
