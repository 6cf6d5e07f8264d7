"""A hold that ran with no seat limit may keep no deadline, so a later limit waits for its word."""

import pytest

from tests.fold.roles.story import Story
from watchbill.fold.errors import NotGranted
from watchbill.fold.roles import leaving, lifecycle, moving, pings, restoring
from watchbill.fold.roles.change import RoleChange
from watchbill.fold.roles.events import Events
from watchbill.fold.roles.role import unused
from watchbill.operations.flat_role import FlatRole


@pytest.fixture
def role():
    story = Story("shared")
    story.held = story.hold("ann")
    story.wait(days=1)
    return story


def assert_kept_for(role, agent):
    role.define("exclusive")
    role.wait(days=1)
    assert role.status.running_on == (agent,)
    assert f"the work of {agent} keeps a seat" in role.status.warnings[0]
    with pytest.raises(NotGranted, match=agent):
        role.claim("bo")


def test_it_keeps_nobody_out_while_there_is_no_limit(role):
    assert role.hold("ann", "again")
    assert role.status.running_on == role.status.warnings == ()


def test_it_takes_one_seat_of_a_pool(role):
    role.define("shared", max_holders=2)
    role.claim("bo")
    with pytest.raises(NotGranted, match="ann"):
        role.claim("cy")


@pytest.mark.parametrize("forced", [True, False])
def test_its_report_or_an_operator_frees_the_seat(role, forced):
    role.apply(leaving.evict, "ann")
    assert_kept_for(role, "ann")
    role.apply(leaving.evict, "ann", True) if forced else role.finish("ann", role.held)
    assert role.token("bo")


def test_it_outlasts_a_deletion(role):
    role.apply(lifecycle.delete)
    assert_kept_for(role, "ann")


@pytest.mark.parametrize("settled", [True, False])
def test_it_outlasts_a_repair(role, settled):
    if settled:
        role.claim("cy")
    last = Events(role="reviewer", events=(), holds=lifecycle.running_holds(role.role))
    role.role = unused("acme", "reviewer", role.now)
    role.apply(lambda change: [*map(change.renew, lifecycle.still_working(last, role.now))])
    assert_kept_for(role, "ann")


def test_it_outlasts_the_restore_of_an_earlier_backup(role):
    saved = Story("shared")
    role.role = restoring.restored(saved.role, saved.now, role.role, role.now).finished()
    assert_kept_for(role, "ann")


def test_it_outlasts_an_import_that_offers_its_seat():
    role = Story("shared")
    role.hold("ann")
    role.apply(moving.wait_for_old_store, Story().role, 60)
    role.wait(days=1)
    assert_kept_for(role, "ann")


def test_an_export_keeps_it(role):
    for record in (role.role, RoleChange(role.role, role.now).finished()):
        assert FlatRole.of(record).to_role().running_on == record.running_on
        assert FlatRole.of(record).to_role().holders == record.holders


def test_holds_that_never_report_do_not_fill_the_record(role):
    for number in range(50):
        role.hold(f"agent-{number}")
        role.wait(minutes=2)
    role.define("shared", max_holders=100)
    assert len(role.status.running_on) == 10
    with pytest.raises(NotGranted, match="unknown-holder"):
        role.claim("bo")
    role.apply(leaving.evict, "unknown-holder", True)
    assert role.token("bo")


def test_a_ping_is_told_nothing_and_so_keeps_no_seat():
    role = Story("shared")
    role.apply(pings.receive, pings.Ping(pings.Signal.START))
    role.wait(days=2)
    role.define("exclusive")
    assert role.token("bo")


def test_a_restored_ping_keeps_no_seat_either():
    role = Story("shared")
    role.apply(pings.receive, pings.Ping(pings.Signal.START))
    assert [each.runs_on for each in lifecycle.running_holds(role.role)] == [False]


def test_a_hold_that_always_keeps_its_deadline_keeps_no_seat():
    role = Story("shared")
    role.hold("ann", runs_on=False)
    role.define("exclusive")
    role.wait(minutes=2)
    assert role.token("bo")


@pytest.mark.parametrize(("holds", "left"), [(20, ()), (120, ("unknown-holder",))])
def test_holds_that_are_no_longer_named_are_still_struck_off_when_they_report(holds, left):
    role, tokens = Story("shared"), {}
    for number in range(holds):
        tokens[f"agent-{number}"] = role.hold(f"agent-{number}")
        role.wait(minutes=2)
    for agent, token in tokens.items():
        role.finish(agent, token)
    role.define("exclusive")
    assert role.status.running_on == left


def test_it_can_be_forced_out_before_there_is_a_limit(role):
    role.finish("ann", role.hold("ann", "again"), "again")
    role.apply(leaving.evict, "ann", True)
    role.define("exclusive")
    assert role.token("bo")
