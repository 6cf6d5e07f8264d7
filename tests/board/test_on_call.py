"""The board of a real `serve`, at a phone's width and by keyboard. Each test has its own team."""

import os
import re
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import httpx
import pytest
from playwright.sync_api import expect

from tests.board.actions import CASES
from tests.board.phone import phone_on
from tests.support.serving import serving
from tests.support.world import run_command
from watchbill.operations.catalog import (
    ACK,
    ANSWER,
    ASK,
    BEAT,
    CLAIM,
    DEFINE,
    PARK,
    RELEASE,
    SAVE_CHECKPOINT,
    SEND,
    SWEEP,
)

pytestmark = pytest.mark.xdist_group("board")


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("board") / "home", "--sweep-every", "1h") as served:
        yield served


@pytest.fixture
def phone(browser, server, monkeypatch):
    team = f"team-{os.urandom(4).hex()}"
    monkeypatch.setenv("WATCHBILL_HOME", str(server.home))

    def new_key(scope, *options):
        return run_command(["keys", "create", team, "--scope", scope, *options]).out.strip()

    headers = {"authorization": f"Bearer {new_key('admin', '--name', 'maya')}"}
    with (
        httpx.Client(base_url=server.url, headers=headers, trust_env=False) as http,
        phone_on(browser, http, team, new_key) as opened,
    ):
        yield opened


def local(time):
    at = datetime.fromisoformat(time).astimezone(ZoneInfo("Asia/Tokyo"))
    return f"{at:%H:%M}"


@pytest.mark.parametrize("case", CASES)
def test_an_action(phone, case):
    case(phone)


def test_an_action_that_is_never_confirmed_is_not_called_failed(phone):
    phone.hold("job")
    phone.page.clock.install()
    phone.open(at="role=job")
    phone.network("lost", "gateway", "lost", "lost", "lost")
    phone.press("Evict ann")
    phone.press("Evict")
    for tries in range(1, 5):
        phone.page.wait_for_function("tries => posts.length >= tries", arg=tries)
        expect(phone.page.locator(".action")).not_to_have_attribute("data-phase", "sending")
        phone.page.clock.fast_forward(8000)
    phone.shows(".outcome", "No reply confirmed it, so it may or may not have been done.")
    phone.press("Try again")
    phone.shows("#done", "Evicted ann.")
    assert phone.posts == phone.posts[:1] * 6


def test_the_first_answer_stands(phone):
    phone.hold("job")
    phone.call(ASK, role="job", agent="ann", text="Which region?")
    phone.open("agent", "--agent", "lead")
    phone.press("Answer")
    phone.type("Your answer", "Frankfurt")
    other = {"authorization": f"Bearer {phone.new_key('admin')}"}
    answer = {"team": phone.team, "role": "job", "agent": "bo", "text": "Dublin"}
    phone.http.post(ANSWER.path, json=answer, headers=other).raise_for_status()
    phone.press("Send the answer")
    phone.shows(".outcome", re.compile("Nothing was done.*Dublin"))


def test_a_key_for_some_roles_says_nothing_of_the_others(phone):
    phone.overdue("db")
    phone.open("admin", "--role", "web-*")
    phone.shows("#roles .empty", "This key sees no roles.")
    phone.shows("#key-note", "sees only the roles that match web-*, and cannot tell")
    phone.hold("web-1")
    phone.press("Refresh")
    phone.shows("#verdict", "Nothing needs attention in what this key sees")
    expect(phone.page.get_by_role("button", name="Park the team")).to_have_count(0)
    phone.page.evaluate("location.hash = 'role=db'")
    phone.shows("#detail-now", "This key cannot tell how the role is.")
    assert "deleted" not in phone.page.inner_text("#detail")


@pytest.mark.parametrize(("scope", "why"), [("read", "can only read"), ("agent", "an agent key")])
def test_a_weak_key_is_told_why_it_has_no_buttons(phone, scope, why):
    phone.hold("job")
    phone.call(ASK, role="job", agent="ann", text="May I?")
    phone.open(scope)
    phone.shows("#key-note", why)
    phone.press("job")
    phone.shows("#detail-now", "An admin key can.")
    assert phone.page.locator("[data-action]").count() == 0


def test_a_park_is_shown_with_its_own_end(phone):
    opens = datetime.now(UTC) + timedelta(hours=6)
    hours = f"{opens:%H}:00-{opens:%H}:30 UTC"
    phone.call(DEFINE, role="job", active_hours=f"Mon-Sun {hours}")
    parked = phone.call(PARK, role="job", for_seconds=3660)
    phone.open()
    phone.shows("#roles tbody", "park ends in 1h")
    phone.shows("#muted", "Parked, so muted: job")
    phone.press("job")
    ends, resumes = local(parked["dormant_until"]), local(parked["quiet_until"])
    phone.shows("#detail-now", re.compile(f"Parked until [^.]*{ends}\\. It is then .*{resumes}"))
    phone.shows(".events li >> nth=0", re.compile(f"until [^Z]*{ends}Done by maya \\(key "))


def test_an_alerts_board_link_leads_past_a_stored_read_key_to_the_alert(phone, server):
    phone.open("read")
    phone.page.goto(f"{server.url}/v1/endpoints")
    phone.page.goto(f"{server.url}/#role=job&alert=some-token")
    expect(phone.page).to_have_url(f"{server.url}/ack?token=some-token")


@pytest.mark.parametrize("signed_in", [False, True])
def test_a_link_to_another_teams_role_does_not_show_its_namesake(phone, server, signed_in):
    phone.hold("job")
    if signed_in:
        phone.open(at=f"role=job&team={phone.team.upper()}")
        phone.shows("#detail-status", "held")
        phone.page.evaluate("location.hash = 'role=job&team=other'")
    else:
        phone.page.goto(f"{server.url}/#role=job&team=other&key={phone.new_key('read')}")
    phone.shows("#refusal", f"this link is for team other, and the key is for team {phone.team}")
    expect(phone.page.locator("#detail")).to_be_hidden()


def test_a_link_finds_its_role_in_any_letter_case(phone):
    phone.hold("Straße")
    phone.open(at="role=STRASSE")
    phone.shows("#detail-title", "Straße")
    phone.shows("#detail-status", "held")


def test_an_open_roles_figures_are_its_rows_and_a_tooltip_leaves(phone):
    phone.hold("job")
    phone.open(at="role=job")
    figure = phone.page.locator("#detail-past dd").first
    share = phone.page.locator("#roles tbody td").nth(4)
    before = figure.inner_text()
    phone.call(RELEASE, role="job", agent="ann")
    phone.page.evaluate("dispatchEvent(new Event('online'))")
    expect(share).not_to_have_text(before)
    assert phone.page.evaluate(
        """() => document.querySelector("#detail-past dd").textContent
            === document.querySelector("#roles tbody tr").cells[5].textContent"""
    )
    phone.page.locator("#detail .strip").hover()
    expect(phone.page.locator("#detail [title]")).to_have_count(1)
    phone.page.locator("#detail h3").first.hover()
    expect(phone.page.locator("#detail [title]")).to_have_count(0)


def test_a_row_says_what_is_being_done(phone):
    phone.hold("job")
    phone.take("job", "<b>first")
    phone.call(SEND, sender="cy", to="@job", body="second")
    phone.call(SAVE_CHECKPOINT, role="job", agent="ann", text="<i>half way")
    phone.call(BEAT, agent="ann", roles=["job"], activity="blocked", reason="<u>needs a login")
    phone.call(DEFINE, role="nightly", schedule="0 2 * * *", timezone="UTC")
    phone.call(DEFINE, role="spare", min_holders=0)
    phone.open()
    facts = phone.page.locator("#roles .fact").all_inner_texts()
    assert [re.sub(r"\d+s", "Ns", each) for each in facts[:3]] == [
        "blocked for Ns: <u>needs a login",
        "mail: 1 waiting, 1 taken",
        "checkpoint Ns ago",
    ]
    assert re.fullmatch("next run .* 11:00", facts[3])
    phone.shows("#roles-count", "1 held · 1 scheduled · 1 on demand")
    phone.shows("#requests", "job is held up. ann has been blocked")
    phone.shows("#roster tbody", "<u>needs a login")
    phone.press("job")
    phone.shows("#detail-now", re.compile("taken by ann, attempt 1.*<b>first.*second.*<i>half way"))
    assert phone.page.locator("#board :is(b, i, u)").count() == 0


def test_past_incidents_say_who_was_paged_and_who_took_them(phone):
    phone.overdue("mended", "broken")
    phone.call(ACK, role="mended", agent="maya", note="<b>disk")
    phone.call(DEFINE, role="mended", sla_hours=1)
    phone.call(CLAIM, role="mended", agent="ann")
    phone.call(SWEEP)
    phone.open("read")
    phone.press("Past incidents")
    phone.shows("#past-summary", "2 incidents. Median time to acknowledge")
    story = r"mended vacant.*Paged.*lead.*Taken bymaya after \d+s: <b>diskEnded.*after \d+s.*ann"
    phone.shows("#incidents li:has-text('mended')", re.compile(story))
    phone.shows("#incidents li:has-text('broken')", "Taken bynobodyEndednot yet")
    phone.press("mended")
    phone.shows("#detail-status", "held")
    phone.page.keyboard.press("Escape")
    phone.page.keyboard.press("Escape")
    expect(phone.page.locator("dialog[open]")).to_have_count(0)
