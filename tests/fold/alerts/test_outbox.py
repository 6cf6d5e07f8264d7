"""One outbox's rules, with no store and no sink."""

from datetime import timedelta
from functools import partial
from itertools import product
from types import SimpleNamespace

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from tests.support.world import START
from watchbill.fold.alerts import outbox as rules
from watchbill.fold.alerts.alert import ACKNOWLEDGED, RECOVERED, Alert, LeftOut
from watchbill.fold.alerts.conditions import CONDITIONS
from watchbill.fold.alerts.outbox import Outbox, Refusal
from watchbill.fold.limits import OUTPUT_BYTES

DOWN, GONE = Refusal("503"), Refusal("404", permanent=True)
EMPTY = Outbox(team="acme", role="pager", sink="hook")
TROUBLES = list(CONDITIONS)


def at(seconds):
    return START + timedelta(seconds=seconds)


def alert(number, kind="vacant", incident="first"):
    where = {"team": "acme", "role": "pager", "recipients": ("maya",)}
    return Alert(id=str(number), kind=kind, at=at(number), incident=incident, **where)


def queued(*alerts, outbox=EMPTY):
    return rules.enqueue(outbox, alerts, START)


def offer(outbox, refusal, now=START):
    """Offer the sink the first alert."""
    taken, sent = rules.take(outbox, "me", now), outbox.pending[:1]
    if refusal:
        return rules.refused(taken, sent, refusal, "me", now)
    return rules.delivered(taken, sent, "me", now)


def ids(alerts):
    return [each.id for each in alerts]


def test_alerts_leave_in_order_and_only_once_delivered():
    outbox = queued(alert(1), alert(2))
    assert ids(offer(outbox, DOWN).pending) == ["1", "2"]
    assert ids(offer(outbox, None).pending) == ["2"]
    assert offer(offer(outbox, None), None).empty


def test_a_taken_outbox_is_free_again_after_30_seconds():
    taken = rules.take(queued(alert(1)), "me", START)
    assert [taken.ready(at(seconds)) for seconds in (29, 30)] == [False, True]
    assert [rules.time_to_send(taken, at(seconds)) for seconds in (20, 21)] == [True, False]


def test_a_sweeper_that_lost_the_outbox_strikes_nothing_off():
    taken = rules.take(queued(alert(1)), "another", START)
    assert rules.delivered(taken, taken.pending, "me", START) is None
    assert rules.refused(taken, taken.pending, GONE, "me", START) is None


def test_retries_double_from_5_seconds_to_an_hour():
    outbox, pauses = queued(alert(1)), []
    for _ in range(12):
        outbox = offer(outbox, DOWN)
        pauses.append((outbox.next_attempt - START).total_seconds())
    assert pauses == [5, 10, 20, 40, 80, 160, 320, 640, 1280, 2560, 3600, 3600]


def test_a_longer_retry_after_is_honoured_up_to_a_day():
    for asked, waited in ((1, 5), (90, 90), (10**9, 86_400)):
        refusal = Refusal("503", retry_after_seconds=asked)
        assert offer(queued(alert(1)), refusal).next_attempt == at(waited)


def test_an_alert_is_given_up_on_when_refused_outright_or_for_a_day():
    assert ids(each.alert for each in offer(queued(alert(0)), GONE).failed) == ["0"]
    failing = offer(queued(alert(0)), DOWN)
    assert not offer(failing, DOWN, at(86_399)).failed
    assert ids(each.alert for each in offer(failing, DOWN, at(86_400)).failed) == ["0"]


def test_a_retried_vacancy_is_followed_again_by_the_recovery_that_overtook_it():
    outbox = offer(offer(queued(alert(1), alert(2, RECOVERED)), GONE), None)
    assert ids(rules.retry(outbox, START).pending) == ["1", "2"]
    assert rules.dismiss(outbox).empty


@pytest.mark.parametrize("answers", list(product((None, GONE), repeat=4)))
def test_a_retry_keeps_the_order_of_alerts_that_bear_one_time(answers):
    story = [("vacant", "a"), (ACKNOWLEDGED, "a"), (RECOVERED, "a")]
    story.append(("vacant", "b"))
    outbox = queued(*(replace(alert(n, *each), at=START) for n, each in enumerate(story)))
    for answer in answers:
        outbox = offer(outbox, answer)
    again = ids(rules.retry(outbox, START).pending)
    assert again == sorted(again) and again[-1:] == (["3"] if any(answers) else [])


def test_a_retry_sends_format_1s_page_of_a_contest_before_its_recovery():
    page, recovery = alert(0, "contested", None), alert(1, RECOVERED, "0")
    outbox = offer(offer(queued(page, replace(recovery, at=page.at)), GONE), GONE)
    assert ids(rules.retry(outbox, START).pending) == ["0", "1"]


def largest(number, kind="vacant", incident="first", about="vacant"):
    name = "n" * 200
    return replace(
        alert(number, kind, incident),
        team=name,
        role=name,
        about=about,
        recipients=(name,) * 32,
        agents=(name,) * 4,
        detail="😀" * 300,
        summary="😀" * 300,
        runbook="r" * 500,
        ack_token="t" * 1_000,
    )


def test_a_full_outbox_drops_superseded_pages_and_gives_up_on_nothing():
    pages = [largest(number) for number in range(1, 50)]
    outbox = queued(alert(0, "contested", "other"), *pages, alert(50, ACKNOWLEDGED))
    assert ids(outbox.pending) == ["0", "45", "46", "47", "48", "49", "50"]
    assert not outbox.has_dead_letters


def overflowed():
    """The end of an incident that the sink heard of, 49 that it did not, and an open one."""
    outbox = queued(largest(0, RECOVERED, "heard"))
    for number in range(1, 99, 2):
        ended = largest(number + 1, RECOVERED, str(number))
        outbox = queued(largest(number, incident=str(number)), ended, outbox=outbox)
    return queued(largest(99, incident="open"), outbox=outbox)


def test_after_many_incidents_the_sink_hears_the_first_end_the_last_begin_and_a_count():
    outbox, count = overflowed(), LeftOut(incidents=48, since=at(1), until=at(96))
    assert ids(outbox.pending) == ["0", "96", "97", "98", "99"]
    assert [each.left_out for each in outbox.pending] == [None, count, None, None, None]
    assert outbox.left_out == count


@pytest.mark.parametrize("mend", [rules.dismiss, partial(rules.retry, now=START)])
def test_what_was_left_out_shows_as_given_up_on_until_an_operator_acts(mend):
    outbox = overflowed()
    while outbox.pending:
        outbox = offer(outbox, None)
    backlog = rules.backlog_of(outbox)
    assert (backlog.standing, outbox.empty, bool(outbox.due)) == ("failed", False, True)
    assert "48 incident(s) from 2031-03-03T09:00:01Z to 2031-03-03T09:01:36Z" in backlog.error
    assert mend(outbox).empty


@given(st.lists(st.tuples(st.sampled_from(TROUBLES), st.integers(0, 3)), min_size=10, max_size=30))
@settings(max_examples=30)
def test_each_incident_is_either_paged_or_counted_once(incidents):
    outbox, heard = EMPTY, []
    for number, (kind, step) in enumerate(incidents):
        page = largest(2 * number, kind, str(number))
        ended = largest(2 * number + 1, RECOVERED, str(number), kind)
        outbox = queued(ended, outbox=queued(page, outbox=outbox))
        if not step:
            heard.append(outbox.pending[0])
            outbox = offer(outbox, None)
    heard += outbox.pending
    counted = sum(each.left_out.incidents for each in heard if each.left_out)
    assert counted + sum(each.is_page for each in heard) == len(incidents)
    assert counted == (outbox.left_out.incidents if outbox.left_out else 0)


@pytest.mark.parametrize("kind", ["vacant", RECOVERED])
def test_a_retry_has_an_incidents_last_word_however_many_failures_followed(kind):
    others = [alert(number, "failing", "other") for number in range(4, 16)]
    outbox = queued(alert(1), alert(2, kind), alert(3, ACKNOWLEDGED), *others)
    while outbox.pending:
        outbox = offer(outbox, GONE)
    assert ids(rules.retry(outbox, START).pending) == ["2", *ids(others[-10:])]


def test_failures_that_are_too_many_to_keep_are_counted():
    outbox = EMPTY
    for number in range(0, 60, 2):
        ended = largest(number + 1, RECOVERED, str(number), "vacant")
        outbox = queued(alert(number, incident=str(number)), ended, outbox=outbox)
        outbox = offer(offer(outbox, GONE), GONE)
    gone = 30 - len({each.alert.incident for each in outbox.failed})
    assert outbox.left_out.incidents == gone > 0
    assert rules.backlog_of(outbox).error.startswith(f"404; a full outbox left out {gone} incident")


def test_the_fullest_outbox_fits_in_one_item():
    outbox, sizes, had_dead_letters = EMPTY, [], False
    for number in range(0, 400, 2):
        kind, incident = TROUBLES[number // 2 % len(TROUBLES)], str(number)
        ended = largest(number + 1, RECOVERED, incident, kind)
        outbox = queued(largest(number, kind, incident), ended, outbox=outbox)
        if number < 200:
            outbox = offer(offer(outbox, GONE), None)
        sizes.append(len(msgspec.msgpack.encode(outbox)))
        had_dead_letters |= bool(outbox.failed and outbox.overtaken_by)
    assert had_dead_letters and outbox.has_dead_letters
    assert rules.PENDING_BYTES < max(sizes) < 390_000


def test_an_outbox_fits_even_if_every_alert_has_output_and_recipients_without_sinks():
    def fullest(*arguments):
        alert = largest(*arguments)
        page = {"output": "o" * OUTPUT_BYTES, "unreached": alert.recipients[:8]}
        return replace(alert, **page) if alert.is_page else alert

    outbox = EMPTY
    for number in range(0, 200, 2):
        kind, incident = TROUBLES[number // 2 % len(TROUBLES)], str(number)
        ended = fullest(number + 1, RECOVERED, incident, kind)
        outbox = queued(fullest(number, kind, incident), ended, outbox=outbox)
        if number < 100:
            outbox = offer(offer(outbox, GONE), None)
        assert len(msgspec.msgpack.encode(outbox)) < 390_000
    assert {each.trouble for each in outbox.pending} == set(TROUBLES)


def test_being_throttled_never_counts_towards_giving_up():
    outbox = offer(queued(alert(0)), DOWN)
    outbox = offer(outbox, Refusal("429", throttled=True), at(10**6))
    assert (ids(outbox.pending), outbox.ready(at(10**6))) == (["0"], True)
    assert not offer(outbox, DOWN, at(10**6)).failed


def test_the_end_of_a_park_leaves_only_the_latest_alert_of_its_incident():
    held = rules.suppress(queued(alert(1), alert(2, incident="other"), alert(3)))
    assert (held.ready(at(10**6)), rules.backlog_of(held).standing) == (False, "parked")
    resumed = rules.enqueue(held, [], START, ["first"])
    assert (ids(resumed.pending), resumed.ready(START)) == (["2", "3"], True)


def test_an_acknowledgement_does_not_hide_the_page_that_must_follow_a_retried_recovery():
    recovery, page = alert(1, RECOVERED), alert(2, incident="second")
    outbox = offer(queued(recovery, page, alert(3, ACKNOWLEDGED, "second")), GONE)
    outbox = offer(offer(outbox, None), None)
    assert ids(rules.retry(outbox, START).pending) == ["1", "2", "3"]


def test_a_later_contests_park_does_not_put_an_old_page_behind_its_recovery():
    page, recovery = alert(1, "contested", incident=None), alert(2, RECOVERED, incident="1")
    later = SimpleNamespace(kind="contested", id="later", suppressed=True)
    role = SimpleNamespace(incidents=[later])
    assert rules.sendable(queued(page), role) == ()
    box = queued(page, recovery, alert(3, "contested", incident="later"))
    assert rules.sendable(box, role) == (page, recovery)
