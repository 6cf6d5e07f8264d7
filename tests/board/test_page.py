"""The board in headless Chromium."""

from datetime import timedelta
from urllib.parse import parse_qs

import pytest
from playwright.sync_api import Error, expect

from tests.support.conditions import Tired
from tests.support.world import World
from watchbill.fold.alerts.conditions import CONDITIONS
from watchbill.fold.alerts.heartbeat import Source
from watchbill.fold.alerts.outbox import Refusal
from watchbill.fold.errors import Unreachable
from watchbill.operations.catalog import BEAT, CLAIM, DEFINE, RELEASE, SWEEP
from watchbill.operations.sweep import SweepRequest
from watchbill.repository import layout
from watchbill.repository.records import scan
from watchbill.service import reports
from watchbill.store.protocol import Delete, Put

pytestmark = pytest.mark.xdist_group("board")


def sweep(world):
    world.service.call(SWEEP, SweepRequest(source=Source.SCHEDULE, every_seconds=60))


@pytest.fixture
def held(world):
    world.ok("roles define acme on-call --policy exclusive")
    world.ok("roles claim acme on-call --agent ann")
    world.wait("4h")
    sweep(world)


@pytest.fixture
def every_status(world):
    for name in ("held", "overdue", "parked", "damaged"):
        world.ok(f"roles define acme {name} --sla-hours 10 --maintainer lead")
    world.ok("roles park acme parked --until 2031-03-05T09:00")
    world.ok("roles claim acme overdue --agent cy")
    world.ok("presence beat acme --agent cy")
    world.wait("9h")
    world.ok("roles define acme vacant")
    world.ok("roles define acme contested --policy exclusive")
    world.ok("roles claim acme held --agent ann")
    world.ok("roles claim acme contested --agent bob")
    world.wait("1h")
    world.run("roles claim acme contested --agent ann")
    world.wait("2h")
    world.ok("presence beat acme --agent ann -w search -s indexing")
    world.store.commit([Put(layout.role_key("acme", "damaged"), b"\xc1", None)])
    sweep(world)


def test_signing_in_and_out(tab, held):
    page, key = tab.page, tab.key()
    page.goto(tab.host.url)
    for typed, refusal in (("hunter2", "not a Watchbill key"), (key[:-8] + "0" * 8, "not know")):
        page.get_by_label("Key", exact=True).fill(typed)
        page.keyboard.press("Enter")
        expect(page.locator("#refusal")).to_contain_text(refusal)
    assert not any("hunter2" in request.authorization for request in tab.host.requests)

    page.get_by_label("Key", exact=True).fill(f" WATCHBILL_KEY='{key}' ")
    page.keyboard.press("Enter")
    expect(page.locator("#verdict")).to_have_text("Nothing needs attention")
    page.reload()
    expect(page.locator("#roles tbody")).to_contain_text("ann")

    page.get_by_role("button", name="Sign out").click()
    assert "on-call" not in tab.text("body")
    page.reload()
    expect(page.get_by_label("Key", exact=True)).to_be_visible()


def test_a_links_key_leaves_the_address_and_travels_only_as_a_header(tab, held):
    key, urls = tab.key("admin"), []
    tab.page.on("request", lambda request: urls.append(request.url))
    tab.open(key)
    assert tab.page.url == f"{tab.host.url}/"
    assert all(url.startswith(tab.host.url) and key not in url for url in urls)
    assert tab.host.requests[-1].authorization == f"Bearer {key}"
    assert tab.page.evaluate("sessionStorage.length + localStorage.length") == 0


def test_a_key_that_ends_signs_the_page_out(tab, held):
    tab.open(tab.key(lifetime_seconds=60))
    tab.world.wait("2m")
    tab.page.get_by_role("button", name="Refresh").click()
    expect(tab.page.locator("#refusal")).to_contain_text("expired")
    expect(tab.page.locator("#board")).to_be_hidden()


def test_each_status_with_trouble_first(tab, every_status, monkeypatch):
    monkeypatch.setattr(reports, "ROLES_PER_PAGE", 2)
    tab.open()
    assert list(tab.rows().items()) == [
        ("damaged", ["unknown", "", "", "unknown 7d", "unknown"]),
        (
            "overdue",
            [
                "overdue",
                "last held by cy (lapsed)",
                "overdue by 2h",
                "held 10h, vacant 2h",
                "83.3%",
            ],
        ),
        (
            "contested",
            ["contested", "bob, ann (contender)", "21h left", "held 1h, contested 2h", "100%"],
        ),
        ("vacant", ["vacant", "never claimed", "overdue in 21h", "vacant 3h", "0.0%"]),
        ("held", ["held", "ann", "7h left", "vacant 9h, held 3h", "25.0%"]),
        ("parked", ["parked", "", "park ends in 1d 12h", "dormant 12h", "–"]),
    ]
    damaged, overdue, contested = tab.page.locator("#findings li").all_text_contents()
    assert "damaged cannot be judged" in damaged
    assert "unattended for 12h, past its SLA of 10h.Paged lead" in overdue
    assert "held by bob and also claimed by ann" in contested
    assert tab.page.title() == "(3) acme · Watchbill"
    assert tab.rows("roster") == {
        "ann": ["live", "held", "0s ago", "searchindexing"],
        "bob": ["no beat", "contested", "", ""],
        "cy": ["idle", "", "12h ago", ""],
    }
    shares = {row["role"]: row["coverage"] for row in tab.world.run("report acme --json").json}
    assert (shares["overdue"], shares["contested"], shares["held"]) == (10 / 12, 1, 0.25)


def test_an_undelivered_alert_and_a_quiet_sweeper_are_trouble(tab, world):
    world.ok("sinks add pager --kind webhook --url http://127.0.0.1:9/hook")
    # The first refusal leaves the other alerts waiting. On threads, all might be tried at once.
    world.alter(send=lambda sink, alerts: Refusal("answered 503"), threads=False)
    for number in range(6):
        world.call(DEFINE, role=f"r{number}", sla_hours=1)
    world.wait("2h")
    sweep(world)
    world.wait("2h")
    tab.open()
    refused, waiting, sweeper, *roles = tab.page.locator("#findings li").all_text_contents()
    assert "pager" in refused and "answered 503" in refused and "has waited 2h" in waiting
    assert "last ran 2h ago" in sweeper
    assert (tab.text("#verdict"), len(roles)) == ("9 things need attention", 3)
    tab.page.get_by_role("button", name="Show all 9").click()
    expect(tab.page.locator("#findings li")).to_have_count(9)


def test_a_change_shows_by_itself_and_focus_stays(tab, held):
    tab.page.clock.install()
    tab.world.ok("roles claim acme aide --agent bob")
    tab.open()
    button = tab.page.locator("#roles").get_by_role("button", name="on-call")
    button.focus()
    tab.world.ok("roles release acme on-call --agent ann")
    tab.world.wait("1m")
    tab.page.clock.fast_forward(10_000)
    expect(tab.page.get_by_role("img", name="held 4h, vacant 1m")).to_be_visible()
    assert [row[0] for row in tab.rows().values()] == ["vacant", "held"]
    expect(button).to_be_focused()


def test_a_lost_connection_is_said_plainly_until_it_is_back(tab, held):
    tab.page.clock.install()
    tab.open()
    tab.host.down = True
    tab.page.clock.fast_forward(300_000)
    expect(tab.page.locator("#old")).to_contain_text("cannot be reached")
    assert "Not up to date. What you see is up to 5m old." in tab.text("#old")
    assert tab.text("#verdict").startswith("Cannot tell")
    assert tab.rows()["on-call"][0] == "held"

    tab.settle()
    tab.host.down = False
    tab.page.clock.fast_forward(10_000)
    expect(tab.page.locator("#old")).to_be_hidden()
    assert tab.text("#verdict") == "Nothing needs attention"


def test_a_list_that_cannot_be_read_is_not_shown_as_empty(tab, held):
    def fail(name, arguments):
        if name == "page" and arguments[0].startswith(("role#", "presence#")):
            raise Unreachable("the store did not answer")

    tab.world.store.before = fail
    tab.open()
    assert tab.text("#roles .empty") == "The roles could not be read."
    assert tab.text("#roster .empty") == "The agents could not be read."
    assert tab.text("#verdict").startswith("Cannot tell")
    assert "the store did not answer" in tab.text("#old")


def test_a_refresh_asks_only_for_what_is_new(tab, held):
    world = tab.world
    world.call(CLAIM, role="a&b, c+d", agent="bob")
    tab.open()
    world.wait("1h")
    world.ok("roles claim acme on-call --agent ann")
    assert [each for each in tab.refresh() if each.path == "/v1/timelines"] == []

    # It commits after that refresh, and is dated before it.
    slow = World(world.store.inner, world.site.place, world.now - timedelta(minutes=2))
    slow.call(RELEASE, role="a&b, c+d", agent="bob")
    world.wait("1h")
    (asked,) = [parse_qs(each.query) for each in tab.refresh() if each.path == "/v1/timelines"]
    assert (asked["roles"], asked["since"]) == (["a&b, c+d"], ["2031-03-03T13:55:00.000Z"])
    assert tab.rows()["a&b, c+d"][3] == "held 58m, vacant 1h 2m"

    world.wait("2d")
    tab.refresh()
    assert tab.rows()["on-call"][3] == "held 1d 5h, vacant 1d 1h"


def test_older_history_that_arrives_later_is_noticed(tab, held):
    world = tab.world
    world.ok("roles release acme on-call --agent ann")
    world.wait("1h")
    world.ok("roles claim acme on-call --agent ann")
    world.wait("1h")
    history = list(scan(world.store, layout.Partition.HISTORY.of("acme")))
    record = world.store.get(layout.role_key("acme", "on-call"))
    world.store.commit([Delete(item.key, None) for item in (record, *history)])
    world.ok("roles define acme on-call")
    tab.open()

    # As an import does: first the record, then its history.
    world.store.commit([Put(record.key, record.body, None), Delete(history[0].key, None)])
    tab.refresh()
    assert tab.rows()["on-call"][4] == "unknown"
    world.store.commit([Put(item.key, item.body, None) for item in history])
    world.wait("2m")
    tab.refresh()
    assert tab.rows()["on-call"][3] == "held 5h 2m, vacant 1h"


def test_the_filter_and_a_roles_detail_work_by_keyboard(tab, every_status):
    page = tab.page
    tab.world.call(DEFINE, role="held", document="---\ntype: Role\n---\nKeep the index.\n")
    tab.open()
    page.keyboard.type("/ANN hel")
    expect(page.locator("#roles tbody tr")).to_have_count(1)
    assert (list(tab.rows()), list(tab.rows("roster"))) == (["held"], ["ann"])
    expect(page.locator("#findings li")).to_have_count(3)

    button = page.locator("#roles").get_by_role("button", name="held")
    button.press("Enter")
    expect(page.get_by_role("dialog", name="held")).to_contain_text("Keep the index.")
    assert page.locator(".events strong").all_text_contents() == ["defined", "claimed", "defined"]
    assert "Held25.0%Longest gap9h" in tab.text("#detail-past")
    page.keyboard.press("Escape")
    expect(button).to_be_focused()


def test_a_long_history_opens_at_its_end(tab, world):
    for _ in range(20):
        world.call(CLAIM, role="lock", agent="ci")
        world.call(RELEASE, role="lock", agent="ci")
    tab.open()
    tab.page.locator("#roles tbody tr").click()
    expect(tab.page.locator(".events li")).to_have_count(30)
    tab.page.get_by_role("button", name="Show earlier events").click()
    expect(tab.page.locator(".events li")).to_have_count(40)


def test_a_busy_lock_is_drawn_in_proportion(tab, world):
    with world.store.transaction():
        for _ in range(7 * 24 * 6):
            world.call(CLAIM, role="lock", agent="ci")
            world.wait("150s")
            world.call(RELEASE, role="lock", agent="ci")
            world.wait("450s")
    tab.open()
    assert tab.rows()["lock"][3:] == ["held 1d 18h, vacant 5d 6h", "25.0%"]
    drawn = tab.page.locator("tbody path.held").evaluate("path => path.getTotalLength()")
    assert drawn == pytest.approx(250, abs=10)


def test_names_that_hold_html_stay_text_and_fit_a_phone(tab, world):
    name = "<img src=x onerror=alert(1)>\"'&amp;" + "w" * 150
    document = "---\ntype: Role\npolicy: exclusive\n---\n<script>alert(1)</script>\n"
    world.call(DEFINE, role=name, document=document, maintainer="<i>lead")
    world.call(CLAIM, role=name, agent="<b>ann</b>", summary="<u>busy")
    world.run(["roles", "claim", "acme", name, "--agent", name])
    world.call(BEAT, agent="<b>ann</b>", summary="<u>busy", workstreams=("<s>x",))
    tab.page.set_viewport_size({"width": 340, "height": 700})
    tab.open()
    assert tab.rows()[name][1] == f"<b>ann</b>, {name} (contender)"
    assert tab.rows("roster")["<b>ann</b>"] == ["live", name, "0s ago", "<s>x<u>busy"]
    tab.page.locator("#findings .link").click()
    expect(tab.page.locator(".duties")).to_have_text("<script>alert(1)</script>")
    assert tab.page.locator("#board :is(img, b, i, u, s, script)").count() == 0
    spilling = "parts => parts.filter(part => part.scrollWidth > part.clientWidth).length"
    assert tab.page.locator("html, section, #detail-body").evaluate_all(spilling) == 0


def test_dark_mode_follows_the_system(tab):
    tab.page.goto(tab.host.url)
    expect(tab.page.locator("body")).to_have_css("background-color", "rgb(246, 246, 244)")
    tab.page.emulate_media(color_scheme="dark")
    expect(tab.page.locator("body")).to_have_css("background-color", "rgb(18, 20, 23)")


def test_the_roster_matches_names_as_the_service_does(tab, world):
    world.call(CLAIM, role="on-call", agent="STRASSE")
    world.call(BEAT, agent="Straße")
    tab.open()
    assert tab.rows("roster")["Straße"][1] == "on-call"


def test_a_contender_holds_the_role_only_once_it_claims_again(tab, held):
    world = tab.world
    world.call(BEAT, agent="bob")
    world.run("roles claim acme on-call --agent bob")
    tab.open()
    assert (tab.rows()["on-call"][1], tab.rows("roster")["bob"][1]) == ("ann, bob (contender)", "")
    world.ok("roles release acme on-call --agent ann")
    tab.refresh()
    assert (tab.rows()["on-call"][0], tab.rows("roster")["bob"][1]) == ("not taken up", "")
    world.ok("roles claim acme on-call --agent bob")
    tab.refresh()
    assert tab.rows()["on-call"][:2] == ["held", "bob"]
    assert tab.rows("roster")["bob"][1] == "on-call"


def test_a_kind_of_trouble_that_is_new_to_the_page_is_shown(tab, world, held, monkeypatch):
    monkeypatch.setitem(CONDITIONS, "tired", Tired("tired"))
    world.wait("4h")
    sweep(world)
    tab.open()
    (finding,) = tab.page.locator("#findings li").all_text_contents()
    assert finding.startswith("tiredon-call is tired: ann has worked a whole shift.")
    assert tab.rows()["on-call"][0] == "tired"
    assert tab.text("#verdict") == "1 thing needs attention"


def test_the_page_is_one_request_and_runs_only_its_own_scripts(tab):
    first = tab.page.goto(tab.host.url).headers
    expect(tab.page.get_by_label("Key", exact=True)).to_be_visible()
    assert [request.path for request in tab.host.requests] == ["/"]
    # This goes round the browser's cache.
    second = tab.page.request.get(tab.host.url).headers
    assert first["content-security-policy"] != second["content-security-policy"]
    with pytest.raises(Error, match=r"Trusted|Content Security Policy"):
        tab.page.add_script_tag(content="window.ran = true")
    assert tab.page.evaluate("window.ran") is None
    tab.faults.clear()
