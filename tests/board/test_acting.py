"""Acknowledging, parking, unparking and evicting from the board."""

import pytest
from playwright.sync_api import expect

from tests.support.browser import hosting
from watchbill.api.app import App
from watchbill.fold.alerts.outbox import Refusal
from watchbill.operations.base import Function
from watchbill.operations.catalog import CLAIM, DEFINE, HISTORY, ROWS, STATUS, SWEEP, TEAM_PARK
from watchbill.repository import layout
from watchbill.store.protocol import Put

pytestmark = pytest.mark.xdist_group("board")


@pytest.fixture
def paged(world):
    world.call(DEFINE, role="job", sla_hours=1, maintainer="lead", escalate_to=("deputy",))
    world.call(CLAIM, role="job", agent="ann", summary="indexing")
    world.wait("2h")
    world.call(SWEEP)
    world.wait("5m")


def press(tab, where, name):
    tab.page.locator(where).get_by_role("button", name=name, exact=True).click()


def test_trouble_says_who_was_paged_and_can_be_acknowledged(tab, paged):
    tab.open(tab.key("admin"))
    assert "Paged lead 5m ago.\nNext: deputy in 10m." in tab.text("#findings")
    press(tab, "#findings", "Acknowledge")
    tab.page.get_by_label("Your name").fill("<b>Zoë")
    tab.page.get_by_label("Note").fill("on it")
    press(tab, ".action", "Acknowledge")
    expect(tab.page.locator("#taken")).to_contain_text(
        "Acknowledged by <b>Zoë, for 4h more: on it. Next: lead in 4h."
    )
    assert tab.world.call(STATUS, role="job").incidents[0].ack.by == "<b>Zoë"


@pytest.mark.parametrize(
    ("scope", "pattern", "offered"),
    [
        ("read", None, []),
        ("agent", "ann", []),
        ("agent", "lead", ["Acknowledge"]),
        ("admin", None, ["Acknowledge", "Park"]),
    ],
)
def test_a_key_is_offered_only_what_it_allows(tab, paged, scope, pattern, offered):
    tab.open(tab.key(scope, agent_pattern=pattern))
    press(tab, "#roles", "job")
    expect(tab.page.locator("#detail-now p").nth(1)).to_have_text(
        "Last held by ann until Mar 3, 10:00, 1h 5m ago (lapsed).Last summary: indexing"
    )
    assert tab.page.locator("#detail-now button").all_text_contents() == offered


def test_a_stacks_board_parks_unparks_and_evicts_at_the_admin_function(tab, world):
    world.call(DEFINE, role="job")
    world.call(CLAIM, role="job", agent="ann")
    with hosting(world.service) as admin:
        admin.app = App(world.service, Function.ADMIN)
        tab.host.app = App(world.service, Function.STATUS, {Function.ADMIN: f"{admin.url}/"})
        tab.open(tab.key("admin"))
        press(tab, "#roles", "job")
        press(tab, "#detail", "Evict ann")
        press(tab, ".action", "Cancel")
        assert admin.requests == []
        for button, word in (("Evict ann", "vacant"), ("Park", "parked"), ("Unpark", "vacant")):
            press(tab, "#detail", button)
            press(tab, ".action", button.split()[0])
            expect(tab.page.locator("#detail-status")).to_have_text(word)
    kinds = [each.kind for each in world.call(HISTORY, role="job")]
    assert kinds[-3:] == ["evicted", "parked", "unparked"]


def test_those_who_were_paged_are_listed_in_that_order(world, paged):
    world.wait("10m")
    world.call(SWEEP)
    assert "".join(world.call(ROWS)[0].paging[0].says).startswith("Paged lead, deputy; the last")


def test_hours_and_a_teams_park_are_told_apart(world):
    world.call(DEFINE, role="job", active_hours="Mon-Fri 12:00-17:00 UTC")
    (row,) = world.call(ROWS)
    assert (row.word, row.time_left, row.parked) == ("off hours", "resumes in 3h", False)
    world.call(TEAM_PARK, for_seconds=4 * 3600)
    (row,) = world.call(ROWS)
    assert (row.word, row.time_left) == ("parked", "park ends in 4h")
    assert row.quiet == "Parked with its team"


def test_a_damaged_role_still_shows_who_was_paged(world, paged):
    world.store.commit([Put(layout.role_key("acme", "job"), b"\xc1", None)])
    world.call(SWEEP)
    (row,) = world.call(ROWS)
    assert "".join(row.trouble[0].paging.says).startswith("Paged lead")


def test_the_rows_take_two_store_calls_however_many_roles_are_in_trouble(world):
    world.ok("sinks add pager --kind webhook --url http://127.0.0.1:9/hook")
    world.alter(send=lambda sink, alerts: Refusal("answered 503"))
    for number in range(12):
        world.call(DEFINE, role=f"Job-{number}", sla_hours=1, maintainer="lead")
    world.wait("2h")
    world.call(SWEEP)
    calls = []
    world.store.before = lambda name, arguments: calls.append(name)
    said = ["".join(row.trouble[0].paging.says) for row in world.call(ROWS)]
    assert sum("has not yet arrived at sink pager" in each for each in said) == 12
    assert calls == ["page", "page"]
