"""How tenures end: failures in a row, the wait for a hold's work, and a contender left alone."""

import pytest

from tests.fold.roles.story import Story
from watchbill.fold.errors import BadInput, LeaseLost, NotGranted
from watchbill.fold.roles import leaving, lifecycle
from watchbill.fold.roles.ending import Cause


@pytest.fixture
def role():
    return Story("exclusive")


def test_the_third_failure_in_a_row_makes_a_role_failing_and_a_clean_end_mends_it(role):
    role.crash(2)
    assert not role.status.failing
    role.crash()
    assert (role.status.failing, role.status.last_failure.exit_code) == (True, 7)
    assert (role.events[-1].cause, role.events[-1].exit_code) == ("exited", 7)
    role.finish("ann", role.hold("ann"), exit_code=0)
    assert (role.status.failing, role.status.failures) == (False, 0)


@pytest.mark.parametrize(("limit", "failing"), [(1, True), (5, False), ("never", False)])
def test_the_role_says_how_many_failures_are_too_many(limit, failing):
    role = Story("exclusive", alert_after_failures=limit)
    role.crash(4)
    assert role.status.failing is failing


def test_a_hold_that_vanishes_has_failed_and_a_plain_lease_that_lapses_has_not(role):
    role.claim("bob", ttl_seconds=60)
    role.wait(seconds=61)
    role.hold("ann")
    role.wait(seconds=61)
    assert (role.status.failures, role.status.last_ending.cause) == (1, "vanished")


def test_a_holder_can_say_that_it_failed_even_after_its_lease_lapsed(role):
    for minutes in (0, 2):
        role.claim("ann", ttl_seconds=60)
        role.wait(minutes=minutes)
        role.release("ann", failed=True)
    assert role.status.failures == 2


def test_a_later_tenure_mends_a_failing_role_after_half_an_hour(role):
    role.crash(3)
    role.claim("bob")
    role.wait(seconds=1799)
    assert role.status.failing
    role.wait(seconds=1)
    assert not role.status.failing


def test_a_hold_has_lasted_only_as_long_as_it_renewed(role):
    role.crash(3)
    token = role.hold("ann", ttl_seconds=3600)
    role.wait(minutes=31)
    assert role.status.failing
    role.claim("ann", "hold", token=token)
    assert not role.status.failing


def run(role, seconds):
    """A run under a hold that fails. Returns whether the role was failing just before its end."""
    token = role.hold("ann", ttl_seconds=3600)
    for _ in range(10):
        role.wait(seconds=seconds / 10)
        role.claim("ann", "hold", token=token)
    failing = role.status.failing
    role.finish("ann", token, failure=Cause.EXITED, exit_code=1)
    return failing


@pytest.mark.parametrize(("seconds", "stays_failing"), [(612, True), (7200, False)])
def test_a_failure_after_a_long_run_continues_the_count(role, seconds, stays_failing):
    role.crash(3)
    assert run(role, seconds) is stays_failing
    assert (role.status.failing, role.status.failures) == (True, 4)


@pytest.mark.parametrize("minutes", [15, 300])
def test_a_job_that_fails_every_night_never_recovers(role, minutes):
    nights = []
    for _ in range(6):
        nights.append(run(role, minutes * 60))
        role.wait(days=1)
    assert nights == [False] * 3 + [True] * 3


def test_a_short_failure_beside_a_tenure_that_has_lasted_begins_a_new_count():
    role = Story("shared")
    role.crash(3)
    role.claim("bob")
    role.wait(minutes=31)
    role.crash()
    assert (role.status.failing, role.status.failures) == (False, 1)


def test_an_agent_that_crashes_once_in_weeks_is_not_failing():
    role = Story("exclusive", sla_hours=24 * 30)
    for _ in range(3):
        role.claim("ann")
        role.wait(days=7)
        role.release("ann", failed=True)
    assert (role.status.failing, role.status.failures) == (False, 1)


def test_a_long_job_that_always_fails_is_failing_too(role):
    for _ in range(3):
        token = role.hold("ann", ttl_seconds=3600)
        role.wait(minutes=15)
        role.claim("ann", "hold", token=token)
        role.finish("ann", token, failure=Cause.EXITED, exit_code=1)
    assert role.status.failing


def test_a_command_that_releases_its_role_and_then_exits_badly_has_failed(role):
    for _ in range(3):
        token = role.hold("ann")
        role.release("ann", session="hold", token=token)
        role.finish("ann", token, failure=Cause.EXITED, exit_code=1)
    assert role.status.failing


def test_neither_an_eviction_nor_a_withdrawn_claim_fails_or_mends(role):
    role.crash(2)
    token = role.hold("ann")
    role.apply(leaving.evict, "ann")
    role.finish("ann", token, failure=Cause.EXITED, exit_code=143)
    role.hold("ann")
    role.finish("ann", None)
    assert role.status.failures == 2


def redefine(role):
    role.apply(lifecycle.delete)
    role.define("exclusive")


def take_over(role):
    assert role.claim("ann", "another").outcome == "waiting"


def shorten(role):
    role.define("exclusive", sla_hours=5 / 3600)
    role.wait(seconds=6)


OUSTINGS = {
    "evicted": ("bob", lambda role: role.apply(leaving.evict, "ann")),
    "released": ("bob", lambda role: role.release("ann", token=role.valid_tokens["ann"])),
    "handed_off": ("bob", lambda role: role.apply(leaving.hand_off, "ann", "bob")),
    "taken_over": ("ann", take_over),
    "deleted": ("bob", redefine),
    "redefined": ("bob", shorten),
}


@pytest.mark.parametrize("confirms", [True, False])
@pytest.mark.parametrize("cause", OUSTINGS)
def test_when_another_ends_a_hold_the_next_grant_waits_for_its_work(role, cause, confirms):
    (successor, oust), token = OUSTINGS[cause], role.hold("ann")
    until = role.status.leases[0].expires_at
    oust(role)
    with pytest.raises(LeaseLost) as loss:
        role.claim("ann", "hold", token=token)
    assert loss.value.facts["ending"]["cause"] == cause
    assert [(each.agent, each.until) for each in role.status.stopping] == [("ann", until)]
    role.now = until
    with pytest.raises(NotGranted, match="may still be running"):
        role.claim(successor, "another")
    if confirms:
        assert role.finish("ann", token).cause == cause
    else:
        role.wait(microseconds=1)
    assert role.token(successor, "another") > token
    assert role.status.failures == 0


def test_a_forced_eviction_and_the_works_own_release_do_not_wait(role):
    role.hold("ann")
    role.apply(leaving.evict, "ann")
    role.apply(leaving.evict, "ann", force=True)
    role.hold("bob", "second")
    role.release("bob", session="second")
    assert role.token("cy")


def test_on_a_shared_role_only_the_same_agent_waits():
    role = Story("shared")
    role.hold("ann")
    role.apply(leaving.evict, "ann")
    assert role.token("bob")
    with pytest.raises(NotGranted):
        role.hold("ann", "restarted")


def test_a_busy_role_still_tells_a_hold_how_its_tenure_ended():
    role = Story("shared")
    token = role.hold("ann")
    role.release("ann", session="hold")
    for _ in range(100):
        role.claim("bob")
        role.release("bob")
    assert role.finish("ann", token).proven


def test_a_mutex_needs_a_document_and_a_plain_claim_does_not():
    with pytest.raises(BadInput, match="no document") as refusal:
        Story().hold("ann")
    assert "roles define --policy exclusive acme reviewer" in refusal.value.for_command()
    assert Story().token("ann") and Story().token("ann", if_free=True, undefined_ok=True)


def test_a_refused_claim_keeps_a_role_held_for_15_minutes_at_most(role):
    role.claim("ann")
    role.claim("bob")
    role.release("ann")
    role.wait(minutes=15)
    assert (role.status.status, role.status.taken_up) == ("HELD", False)
    assert "bob has not taken the role up" in role.status.warnings[0]
    role.wait(seconds=1)
    assert role.status.status == "VACANT"
