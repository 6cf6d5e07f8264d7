"""Where endings, offers and recoveries meet each other."""

from datetime import timedelta

import msgspec
import pytest

from tests.fold.roles.story import Story
from tests.support.world import START
from watchbill.fold.alerts import escalation, outbox
from watchbill.fold.alerts.alert import RECOVERED, Alert
from watchbill.fold.errors import NotGranted
from watchbill.fold.limits import FRESH_LEASES, LEASE_SUMMARY_BYTES, NAME_BYTES, SESSION_BYTES
from watchbill.fold.roles import leaving, lifecycle
from watchbill.fold.roles.claims import Outcome
from watchbill.fold.roles.ending import Cause

SWEEPER = escalation.Sweeper("human", lambda role: (), lambda: "secret")


def failing(policy):
    story = Story(policy, alert_after_failures=1)
    story.claim("ada")
    story.release("ada", failed=True)
    assert story.status.failing
    return story


def hold(story, agent, session, seconds=60, **options):
    return story.claim(agent, session, supervised=True, ttl_seconds=seconds, **options)


def finish(story, agent, session, **report):
    story.apply(leaving.finish, agent, leaving.Report(session, **report))


@pytest.mark.parametrize("written_between", [False, True])
def test_a_failure_count_does_not_depend_on_when_the_role_was_written(written_between):
    story = failing("shared")
    story.claim("bo")
    hold(story, "cy", "s")
    story.wait(minutes=5)
    if written_between:
        story.apply(lambda change: None)
    story.wait(minutes=10)
    assert story.status.failures == 2


def test_time_as_an_offer_does_not_count_towards_a_recovery():
    story = failing("exclusive")
    hold(story, "bo", "s")
    story.apply(leaving.hand_off, "bo", "cy", "s")
    story.wait(minutes=11)
    assert story.claim("cy").outcome is Outcome.ADOPTED
    assert story.status.failing
    story.wait(minutes=29)
    assert story.status.failing
    story.wait(minutes=1)
    assert not story.status.failing


def test_a_hold_that_never_renewed_recovers_nothing_when_a_shorter_sla_ends_it():
    story = failing("exclusive")
    hold(story, "bo", "s", 3600)
    story.define("exclusive", sla_hours=0.5, alert_after_failures=1)
    story.wait(minutes=31)
    assert (story.status.last_ending.cause, story.status.failing) == ("redefined", True)


def test_a_contender_that_withdraws_is_no_clean_end():
    story = failing("exclusive")
    story.claim("bo")
    story.claim("cy", "s")
    finish(story, "cy", "s")
    assert story.status.failing


def test_a_recovery_is_not_dated_before_its_alert():
    story = failing("exclusive")
    hold(story, "bo", "s", 3600)
    story.wait(minutes=32)
    (page,) = story.apply(escalation.review, SWEEPER).alerts
    story.wait(minutes=1)
    hold(story, "bo", "s", 3600)
    (recovery,) = story.apply(escalation.review, SWEEPER).alerts
    assert (recovery.kind, recovery.at) == ("recovered", page.at + timedelta(minutes=1))


def test_a_hold_that_continues_its_sessions_plain_lease_is_waited_for():
    story = Story("exclusive")
    story.claim("ada", "s")
    assert hold(story, "ada", "s", if_free=True).outcome is Outcome.REFRESHED
    story.apply(leaving.evict, "ada")
    with pytest.raises(NotGranted):
        story.claim("bo")


def test_a_standby_cannot_adopt_the_offer_of_a_takeover():
    story = Story("exclusive")
    token = hold(story, "ada", "old").lease.token
    assert hold(story, "ada", "taker", takeover=True).outcome is Outcome.WAITING
    finish(story, "ada", "old", token=token)
    with pytest.raises(NotGranted):
        hold(story, "ada", "standby", if_free=True)
    assert hold(story, "ada", "taker", takeover=True).outcome is Outcome.ADOPTED


def test_a_handoff_outlasts_the_wait_for_the_old_work():
    story = Story("exclusive")
    token = hold(story, "ada", "s", 3600).lease.token
    story.apply(leaving.hand_off, "ada", "bo", token=token)
    story.wait(seconds=3601)
    assert story.claim("bo").outcome is Outcome.ADOPTED


def test_work_that_gave_its_role_up_and_outran_its_lease_can_still_fail_once():
    story = Story("exclusive")
    token = hold(story, "ada", "s").lease.token
    story.release("ada", session="s")
    story.wait(minutes=5)
    for _ in range(2):
        finish(story, "ada", "s", token=token, failure=Cause.RAISED)
    assert (story.status.failures, story.status.last_ending.cause) == (1, "raised")


def test_a_claim_withdrawn_from_a_deleted_role_is_spent():
    story = Story("exclusive")
    story.apply(lifecycle.delete)

    def withdraw(change):
        leaving.finish(change, "ada", leaving.Report("s", claim_id="first"))
        return change.spent_keys

    assert story.apply(withdraw) == ["first"]


def test_takeovers_cannot_grow_a_full_role_past_one_item():
    story, summary = Story("shared"), "x" * LEASE_SUMMARY_BYTES
    agents = [str(number).rjust(NAME_BYTES, "a") for number in range(FRESH_LEASES)]
    for agent in agents:
        hold(story, agent, "s" * SESSION_BYTES, summary=summary)
    for agent in agents:
        hold(story, agent, "t" * SESSION_BYTES, takeover=True, summary=summary)
    assert len(story.role.stopping) == len(story.role.granted) == FRESH_LEASES
    assert len(msgspec.msgpack.encode(story.role)) < 320_000
    story.apply(lifecycle.delete)
    assert len(msgspec.msgpack.encode(story.role)) < 320_000


def test_a_retry_of_a_sink_ends_on_the_last_word_of_each_kind():
    def alert(minute, kind, incident):
        at = START + timedelta(minutes=minute)
        names = {"team": "acme", "role": "reviewer", "recipients": ("human",)}
        return Alert(id=str(minute), kind=kind, at=at, incident=incident, **names)

    old_end = alert(1, RECOVERED, "first")
    later = [alert(2, "vacant", "second"), alert(3, "failing", "third")]
    box = outbox.Outbox(team="acme", role="reviewer", sink="pager")
    box = outbox.take(outbox.enqueue(box, [old_end, *later], START), "me", START)
    box = outbox.refused(box, [old_end], outbox.Refusal("404", permanent=True), "me", START)
    box = outbox.delivered(outbox.take(box, "me", START), later, "me", START)
    assert outbox.retry(box, START).pending == (old_end, *later)
