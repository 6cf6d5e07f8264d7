"""What the board says of failures, waits and sinks' secrets, and how it finds its service."""

from datetime import timedelta

import pytest
from msgspec.structs import replace
from playwright.sync_api import expect

from tests.support.browser import hosting
from watchbill.api.app import App
from watchbill.fold.errors import NotGranted
from watchbill.operations.base import Function
from watchbill.operations.catalog import CLAIM, DEFINE, DETAIL, EVICT, FINISH
from watchbill.service.dispatch import Service

pytestmark = pytest.mark.xdist_group("board")


def supervise(world, role, session="one"):
    held = {"role": role, "agent": "ann", "session": session}
    return held | {"token": world.call(CLAIM, **held, supervised=True, ttl_seconds=90).token}


def test_failing_refused_and_stopping_roles_do_not_read_as_held_or_vacant(tab, world):
    for role in ("crashing", "refused", "evicted"):
        world.call(DEFINE, role=role, policy="exclusive", sla_hours=65 / 60)
    for run in "abc":
        world.call(FINISH, **supervise(world, "crashing", run), failure="exited", exit_code=7)
    world.ok("roles claim acme refused --agent ann")
    world.run("roles claim acme refused --agent bob")
    world.ok("roles release acme refused --agent ann")
    supervise(world, "evicted")
    world.call(EVICT, role="evicted", agent="ann")
    tab.open()
    assert {name: cells[:2] for name, cells in tab.rows().items()} == {
        "crashing": ["failing", "last held by ann (exit code 7)"],
        "refused": ["not taken up", "bob (contender)"],
        "evicted": ["stopping", "ann (stopping)"],
    }
    assert "3 tenures in a row have failed" in tab.text("#findings")

    tab.page.locator("#roles").get_by_role("button", name="evicted").click()
    expect(tab.page.locator("#detail-now")).to_contain_text("ann has up to 1m 30s left to stop")
    expect(tab.page.locator("#detail-now")).to_contain_text("SLA1h 5m")
    tab.page.keyboard.press("Escape")
    tab.page.locator("#roles").get_by_role("button", name="crashing").click()
    expect(tab.page.locator(".events li").first).to_contain_text("exit code 7")


def test_events_are_shown_newest_first(tab, world):
    world.call(DEFINE, role="job", policy="exclusive")
    held = supervise(world, "job")
    world.call(EVICT, role="job", agent="ann")
    world.call(FINISH, **held)
    world.call(CLAIM, role="job", agent="bob")
    detail = world.call(DETAIL, role="job")
    kinds = ["claimed", "stopped", "evicted", "claimed", "defined"]
    assert [each.kind for each in detail.events] == kinds
    tab.open()
    tab.page.locator("#roles").get_by_role("button", name="job").click()
    expect(tab.page.locator(".events strong")).to_have_text(kinds)


@pytest.fixture
def lost_secret(world):
    world.ok("sinks add hook --kind webhook --url http://127.0.0.1:9/hook")
    world.site.vault.delete("hook")


def test_a_lost_secret_is_trouble(tab, lost_secret):
    tab.open()
    expect(tab.page.locator("#findings")).to_contain_text("No alert can leave for sink hook")


def test_a_stacks_board_asks_the_sweep_function_about_secrets(tab, world, lost_secret):
    with hosting(world.service) as sweep:
        sweep.app = App(world.service, Function.SWEEP)
        blind = Service(replace(world.ctx, secret_of=None))
        tab.host.app = App(blind, Function.STATUS, {Function.SWEEP: f"{sweep.url}/"})
        tab.open()
        expect(tab.page.locator("#findings")).to_contain_text("No alert can leave for sink hook")
        tab.refresh()
        assert [each.method for each in sweep.requests] == ["OPTIONS", "GET"]


@pytest.mark.parametrize("path", ["/wb", "/wb/"])
def test_the_board_works_under_a_prefix(tab, world, path):
    app = tab.host.app

    class Prefixed:
        def handle(self, request):
            inner = request.path.removeprefix("/wb") if request.path.startswith("/wb") else "/none"
            forwarded = {"x-forwarded-prefix": "/wb"}
            return app.handle(replace(request, path=inner or "/", headers=forwarded))

    tab.host.app = Prefixed()
    world.call(DEFINE, role="job")
    tab.page.goto(f"{tab.host.url}{path}#key={tab.key()}")
    expect(tab.page.locator("#roles tbody")).to_contain_text("job")


def test_seats_waiters_and_an_understaffed_pool(tab, world):
    for role, keys in (("full", "max_holders: 2"), ("short", "min_holders: 2\nsla_hours: 1")):
        world.call(DEFINE, role=role, document=f"---\ntype: Role\n{keys}\n---\n")
    for _ in range(2):
        world.call(CLAIM, role="short", agent="ann")
        world.now += timedelta(minutes=40)
    for agent in ("ann", "bob"):
        world.call(CLAIM, role="full", agent=agent)
    for agent in ("zed", "<i>cy"):
        with pytest.raises(NotGranted):
            world.call(CLAIM, role="full", agent=agent, session="s", wait_seconds=1)
    tab.open()
    assert [(name, *cells[:2]) for name, cells in tab.rows().items()] == [
        ("short", "understaffed", "ann · needs 2"),
        ("full", "held", "ann, bob · 2 of 2 seats · waiting: zed, <i>cy"),
    ]
    assert "has 1 of the 2 holders that it needs" in tab.text("#findings")
    tab.page.locator("#roles").get_by_role("button", name="full").click()
    expect(tab.page.locator("#detail-now ol li")).to_have_text(["zed for 0s", "<i>cy for 0s"])
