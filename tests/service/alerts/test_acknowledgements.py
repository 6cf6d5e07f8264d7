"""One acknowledgement covers a role's continuous trouble, and ends with it."""

import pytest

from watchbill.fold.alerts.conditions import Failing
from watchbill.operations.catalog import ACK, ALERTS, RELEASE
from watchbill.service.alerts.incidents import ack_by_link


def heard(rig, minutes):
    """Sweeps each minute, and returns when each alert came, its kind and its recipients."""
    found = []
    for minute in range(1, minutes + 1):
        before = len(rig.got("ops"))
        rig.sweep("1m")
        found += [(minute, each.kind, *each.recipients) for each in rig.got("ops")[before:]]
    return found


def fail(rig, times):
    for _ in range(times):
        rig.claim()
        rig.call(RELEASE, role="pager", agent="ada", failed=True)


def states(rig):
    return {each.kind: each.state for each in rig.call(ALERTS)}


@pytest.fixture
def rig(rig):
    rig.sink("ops")
    rig.define("pager", sla_hours=1 / 6, escalate_to=("deputy",))
    return rig


def acknowledge_a_flapping_vacancy(rig):
    rig.sweep("11m")
    rig.claim()
    rig.sweep()
    rig.sweep("11m")
    rig.call(ACK, role="pager", agent="maya")
    rig.sweep()
    assert rig.kinds("ops") == ["vacant", "recovered", "vacant", "acknowledged"]


def test_two_at_one_instant_are_told_apart(rig):
    rig.sweep("11m")
    for seconds in (1200, 60):
        rig.call(ACK, role="pager", agent="maya", for_seconds=seconds)
        rig.sweep()
    assert len({each.id for each in rig.got("ops") if each.kind == "acknowledged"}) == 2


def test_it_ends_once_the_role_is_well(rig):
    acknowledge_a_flapping_vacancy(rig)
    for _ in range(8):
        rig.claim()
        assert heard(rig, 5) == []
    rig.claim()
    assert heard(rig, 11) == [] and states(rig) == {"vacant": "open"}
    assert heard(rig, 30) == [(14, "vacant", "maya"), (29, "vacant", "deputy")]
    assert rig.got("ops")[-1].acks_expired == 1


def test_a_role_that_goes_on_flapping_briefly_wakes_nobody(rig):
    acknowledge_a_flapping_vacancy(rig)
    for _ in range(4):
        rig.claim()
        assert heard(rig, 15) == []


def test_it_does_not_cover_another_kind_after_the_role_was_well(rig):
    acknowledge_a_flapping_vacancy(rig)
    fail(rig, 3)
    assert heard(rig, 1) == [(1, "failing", "maya")]


@pytest.mark.parametrize("how", ["link", "board"])
def test_acknowledging_one_incident_of_a_crash_loop_covers_both(rig, how):
    fail(rig, 3)
    rig.sweep("11m")
    page = rig.got("ops")[0]
    if how == "link":
        ack_by_link(rig.ctx, page.ack_token)
    else:
        rig.call(ACK, role="pager", agent="maya", incident=page.incident)
    assert states(rig) == {"vacant": "acknowledged", "failing": "acknowledged"}
    assert heard(rig, 30) == [(1, "acknowledged", "maya")] * 2


def test_it_covers_a_kind_that_opens_while_it_lasts_until_it_runs_out(rig):
    fail(rig, 3)
    rig.sweep()
    rig.call(ACK, role="pager", agent="maya", for_seconds=1800)
    assert heard(rig, 29) == [(1, "acknowledged", "maya")]
    assert states(rig) == {"vacant": "acknowledged", "failing": "acknowledged"}
    assert heard(rig, 1) == [(1, "vacant", "maya"), (1, "failing", "maya")]


def test_nobody_hears_the_end_of_trouble_that_paged_nobody(rig):
    fail(rig, 3)
    rig.sweep()
    rig.call(ACK, role="pager", agent="maya")
    rig.sweep("11m")
    rig.claim()
    rig.call(RELEASE, role="pager", agent="ada")
    rig.sweep()
    assert [(each.kind, each.trouble) for each in rig.got("ops")] == [
        (kind, "failing") for kind in ("failing", "acknowledged", "recovered")
    ]
    assert states(rig) == {}


def test_it_lasts_when_one_trouble_gives_way_to_another(rig):
    rig.define("pager", sla_hours=1 / 6, min_holders=2)
    rig.sweep("11m")
    rig.call(ACK, role="pager", agent="maya")
    rig.claim()
    assert heard(rig, 5) == [(1, "recovered", "maya")]
    assert states(rig) == {"understaffed": "acknowledged"}


def test_a_row_can_say_that_no_acknowledgement_covers_it(rig, monkeypatch):
    monkeypatch.setattr(Failing, "acknowledgeable", False)
    rig.define("pager", sla_hours=1 / 6, min_holders=2)
    rig.sweep("11m")
    rig.call(ACK, role="pager", agent="maya")
    fail(rig, 3)
    assert (1, "failing", "maya") in heard(rig, 1)
    assert states(rig) == {"understaffed": "acknowledged", "failing": "open"}


def test_after_a_longer_sla_the_page_that_is_shown_is_the_page_that_comes(rig):
    rig.sweep("11m")
    rig.define("pager", sla_hours=1, escalate_to=("deputy",))
    [shown] = rig.call(ALERTS)
    assert (shown.state, shown.next) == ("quiet", "deputy")
    assert (shown.next_at - shown.at).total_seconds() == 49 * 60
    assert heard(rig, 55) == [(50, "vacant", "deputy")]


def test_no_page_is_announced_for_trouble_that_a_worse_one_covers(rig):
    rig.define("pager", sla_hours=1 / 6, min_holders=2)
    rig.wait("5m")
    rig.claim()
    rig.sweep("6m")
    rig.sweep("5m")
    assert {each.kind: each.next for each in rig.call(ALERTS)} == {
        "understaffed": None,
        "vacant": "deputy",
    }
