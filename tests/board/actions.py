"""Every action of the board. Each case runs against `serve` and against the emulated stack."""

from playwright.sync_api import expect

from watchbill.operations.catalog import (
    ACK,
    ASK,
    CLAIM,
    HISTORY,
    PARK,
    RELEASE,
    RETRY,
    RETURN,
    TEAM_PARK,
    TEAM_UNPARK,
)

CASES = []


def case(function):
    CASES.append(function)
    return function


def events(phone, role, kind):
    return [each for each in phone.call(HISTORY, role=role) if each["kind"] == kind]


@case
def an_eviction_spares_a_later_tenure(phone):
    phone.hold("job")
    phone.open(at="role=job")
    phone.press("Evict ann")
    phone.call(RELEASE, role="job", agent="ann")
    phone.call(CLAIM, role="job", agent="ann")
    phone.press("Evict")
    phone.shows(".outcome", "Nothing was done, because the tenure of ann in role job has changed")
    assert "Z" not in phone.page.inner_text(".outcome")
    assert phone.status("job")["status"] == "HELD"

    phone.press("Close")
    expect(phone.page.locator("#board")).not_to_contain_class("busy")
    phone.press("Evict ann")
    phone.press("Evict")
    phone.shows("#done", "Evicted ann.")
    phone.shows("#detail-status", "vacant")


@case
def a_late_acknowledgement_or_park_leaves_a_colleagues(phone):
    phone.overdue("job")
    phone.open()
    phone.press("Acknowledge")
    phone.type("Your name", "me")
    phone.call(ACK, role="job", agent="maya", note="<b>on it")
    phone.press("Acknowledge")
    phone.shows(".outcome", "maya has acknowledged it")
    phone.shows(".outcome", "<b>on it")
    phone.press("Close")
    assert phone.status("job")["incidents"][0]["ack"]["by"] == "maya"

    phone.press("job")
    phone.press("Park")
    until = phone.call(PARK, role="job", for_seconds=86400)["dormant_until"]
    phone.press("Park")
    phone.shows(".outcome", "it is parked until")
    assert phone.status("job")["dormant_until"] == until
    phone.press("Close")
    phone.press("Unpark")
    phone.press("Unpark")
    phone.shows("#detail-status", "overdue")


@case
def a_lost_reply_is_asked_for_again_and_acts_once(phone):
    phone.hold("job")
    phone.open(at="role=job")
    phone.network("lost", "slow")
    phone.press("Park")
    phone.press("Park")
    phone.page.wait_for_function("() => window.deliver")
    assert "fail" not in phone.page.inner_text(".action")
    phone.page.evaluate("deliver()")
    phone.shows("#done", "Parked job.")
    first, second = phone.posts
    assert first == second and first["request_id"]
    assert len(events(phone, "job", "parked")) == 1


@case
def cancel_is_offered_only_while_it_is_true(phone):
    phone.hold("job")
    phone.open(at="role=job")
    phone.press("Evict ann")
    phone.press("Cancel")
    assert phone.posts == []

    phone.network("slow")
    phone.press("Evict ann")
    phone.press("Evict")
    phone.shows(".outcome", "Closing this does not cancel it.")
    assert phone.page.locator(".action button:enabled").all_inner_texts() == ["Close"]
    phone.page.keyboard.press("Escape")
    expect(phone.page.locator(".action")).to_be_hidden()
    phone.page.wait_for_function("() => window.deliver")
    phone.page.evaluate("deliver()")
    phone.shows(".action[open]", "It had already been sent, and was done. Evicted ann.")


@case
def many_are_acknowledged_at_once_and_one_is_taken_back(phone):
    phone.overdue("a", "b", "c")
    phone.open()
    phone.press("Acknowledge all 3")
    phone.shows(".action .names", "a, b, c")
    phone.overdue("unseen")
    phone.call(ACK, role="b", agent="maya")
    phone.type("Your name", "me")
    phone.network("lost")
    phone.press("Acknowledge")
    phone.shows(".outcome", "Acknowledged 2 of 3.")
    phone.shows(".outcome li", "maya has acknowledged it")
    phone.press("Close")
    phone.shows("#taken-title", "3 acknowledged")
    phone.shows("#verdict", "1 thing needs attention")
    assert phone.page.title().startswith("(1) ")

    phone.press("Take back", near="c has been")
    phone.press("Take back")
    phone.shows("#verdict", "2 things need attention")
    acks = [phone.status(role)["incidents"][0]["ack"] for role in ("a", "b", "c", "unseen")]
    assert [each and each["by"] for each in acks] == ["me", "maya", None, None]


@case
def a_parked_team_does_not_look_well(phone):
    phone.hold("job")
    phone.open()
    phone.press("Park the team")
    phone.call(TEAM_PARK, for_seconds=600)
    phone.press("Park the team")
    phone.shows(".outcome", "Nothing was done")
    phone.call(TEAM_UNPARK)
    phone.press("Close")
    phone.press("Refresh")
    phone.press("Park the team")
    phone.press("Park the team")
    phone.shows("#team-park", "The team is parked until")
    phone.shows("#verdict", "Alerts are muted")
    phone.shows("#roles tbody", "parked until")
    assert phone.status("job")["team_parked_until"]
    phone.press("Unpark the team")
    phone.press("Unpark the team")
    phone.shows("#verdict", "Nothing needs attention")
    assert phone.status("job")["team_parked_until"] is None


@case
def a_question_is_answered(phone):
    phone.hold("job")
    text = "<img src=x> Drop it at 2031-03-03T09:00:00Z?"
    phone.call(ASK, role="job", agent="ann", text=text, options=["<i>Yes", "No"])
    phone.open()
    phone.shows("#requests", text)
    phone.press("Answer")
    phone.type("Your name", "me")
    phone.press("Send the answer")
    assert phone.posts == []
    phone.reach("<i>Yes")
    phone.page.keyboard.press("Space")
    phone.press("Send the answer")
    expect(phone.page.locator("#requests")).to_be_hidden()
    (closed,) = phone.status("job")["closed_questions"]
    assert (closed["answer"], closed["closed_by"]) == ("<i>Yes", "me")
    expect(phone.page.locator("#trouble")).to_be_focused()


@case
def mail_that_is_set_aside_is_retried(phone):
    phone.hold("job", max_attempts=1)
    names = []
    for body in ("<u>first", "second"):
        names.append(phone.take("job", body))
        phone.call(RETURN, role="job", agent="ann", name=names[-1], failed=True, reason="<s>no")
    phone.open()
    phone.press("See the mail")
    phone.shows("#detail-now", "<u>firstLast failure: <s>no")
    phone.press("Retry")
    phone.call(RETRY, role="job", name=names[0])
    phone.press("Retry")
    phone.shows(".outcome", "someone has retried it")
    phone.press("Close")
    expect(phone.page.locator("#detail [data-action='inbox/retry']")).to_have_count(1)
    phone.network("lost")
    phone.press("Retry")
    phone.press("Retry")
    phone.shows("#done", "The message is waiting again.")
    assert phone.status("job")["mail"]["waiting"] == 2
