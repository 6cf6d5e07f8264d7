"""The page that an alert's link opens."""

import re
from urllib.parse import urlencode

import pytest
from msgspec.structs import replace
from playwright.sync_api import expect

from tests.support.browser import hosting
from watchbill.api.app import App
from watchbill.api.exchange import HttpRequest
from watchbill.fold.alerts.heartbeat import Source
from watchbill.fold.errors import Unreachable
from watchbill.operations.base import Function
from watchbill.operations.catalog import ACK, AUDIT, CLAIM, DEFINE, STATUS, SWEEP
from watchbill.operations.sweep import SweepRequest
from watchbill.repository.layout import role_key
from watchbill.repository.sinks import load_sinks
from watchbill.service.dispatch import Service
from watchbill.store.protocol import Put

pytestmark = pytest.mark.xdist_group("board")

ROLE, MAINTAINER = "<img src=x>&amp;", '"><b>Zoë'


@pytest.fixture
def token(world):
    sent = []
    world.ok("sinks add hook --kind webhook --url http://127.0.0.1:9/hook")
    world.alter(public_url="https://wb.example", send=lambda sink, alerts: sent.extend(alerts))
    world.call(DEFINE, role=ROLE, sla_hours=1, maintainer=MAINTAINER)
    world.wait("2h")
    world.call(SWEEP)
    return sent[0].ack_token


def visit(world, method, function=None, **fields):
    text = urlencode(fields)
    request = HttpRequest(method, "/ack", text, body=text.encode() if method == "POST" else b"")
    return App(world.service, function).handle(request)


def ack_of(world):
    return world.call(STATUS, role=ROLE).incidents[0].ack


def test_it_works_without_scripts_under_a_prefix(browser, world, token):
    app = App(world.service)

    class Prefixed:
        def handle(self, request):
            return app.handle(replace(request, path={"/wb/ack": "/ack"}.get(request.path, "/none")))

    with hosting(world.service) as host, browser.new_context(java_script_enabled=False) as context:
        host.app, page = Prefixed(), context.new_page()
        page.goto(f"{host.url}/wb/ack?token={token}")
        expect(page.get_by_role("heading")).to_have_text(f"{ROLE} is vacant")
        expect(page.get_by_role("definition")).to_have_text(
            "Nobody has claimed it, and its SLA is 1h."
        )
        expect(page.get_by_label("Your name")).to_have_value(MAINTAINER)
        assert (page.locator("img, b").count(), ack_of(world)) == (0, None)
        page.get_by_label("Note").fill("<i>on it")
        page.get_by_role("button").click()
        expect(page.locator("main")).to_contain_text("through a link, for 4h more: <i>on it")
    assert ack_of(world).by == MAINTAINER


def test_opening_it_never_acts_and_gives_nothing_away(world, token):
    headers = visit(world, "GET", token=token, name="scanner").headers
    assert (headers["referrer-policy"], headers["cache-control"]) == ("no-referrer", "no-store")
    assert "frame-ancestors 'none'" in headers["content-security-policy"]
    assert visit(world, "HEAD", token=token).status == 200
    assert visit(world, "POST", Function.STATUS, token=token).status == 405
    assert visit(world, "POST", Function.CLAIM, token=token).status == 404
    assert ack_of(world) is None
    as_key = HttpRequest("GET", "/v1/roles", "team=acme", f"Bearer {token}")
    assert App(world.service).handle(as_key).status == 401


def test_a_refused_form_comes_back_as_it_was_typed(world, token):
    refused = visit(world, "POST", token=token, name="x" * 500, note="keep this")
    assert (refused.status, ack_of(world)) == (400, None)
    assert b"Nothing was done: the name" in refused.body and b'value="keep this"' in refused.body


def mark_on(response):
    return re.search(r'name="seen" value="([^"]+)"', response.body.decode())[1]


def acts(world):
    return [each.action for each in world.call(AUDIT) if each.action.startswith("alerts")]


def test_a_form_that_is_sent_again_acts_once_however_late(world, token):
    form = {"token": token, "seen": mark_on(visit(world, "GET", token=token)), "note": "on it"}
    first = visit(world, "POST", **form)
    until = ack_of(world).until
    world.wait("1m")
    again = visit(world, "POST", **form)
    assert (again.status, ack_of(world).until) == (200, until)
    assert b"<h1>Acknowledged" in again.body

    back = {"token": token, "seen": mark_on(first), "take_back": "yes"}
    for _ in range(2):
        assert b"<h1>Taken back" in visit(world, "POST", **back).body
    assert (visit(world, "POST", **form).status, ack_of(world)) == (409, None)
    assert acts(world) == ["alerts ack", "alerts unack"]


def test_a_late_form_leaves_a_colleagues_acknowledgement_and_shows_it(world, token):
    mark = mark_on(visit(world, "GET", token=token))
    world.call(ACK, role=ROLE, agent="omar", note="mine")
    for more in ({"note": "keep this"}, {"take_back": "yes"}):
        late = visit(world, "POST", token=token, seen=mark, **more)
        assert late.status == 409 and b"Nothing was done" in late.body and b"omar" in late.body
    assert ack_of(world).by == "omar"


def test_a_role_that_cannot_be_read_still_has_its_page(world, token):
    world.store.commit([Put(role_key("acme", ROLE), b"\xc1", None)])
    assert visit(world, "GET", token=token).status == 200


def test_the_address_that_a_stacks_form_posts_to_answers_in_words(world):
    opened = visit(world, "GET", Function.ADMIN)
    assert (opened.status, opened.headers["allow"]) == (405, "POST")
    assert b"Use the link in the alert." in opened.body


def test_a_forged_link_learns_nothing_of_an_incident_that_is_over(world, token):
    world.call(CLAIM, role=ROLE, agent="ann")
    world.call(SWEEP)
    forged = visit(world, "GET", token=token[:-8] + "AAAAAAAA")
    assert forged.status == 404 and b"no record of it" in forged.body and b"ann" not in forged.body


@pytest.mark.parametrize("method", ["GET", "POST"])
def test_a_cut_or_old_link_says_so(world, token, method):
    for cut in (token[:30], "", "é"):
        assert b"link is not whole" in visit(world, method, token=cut).body
    world.call(CLAIM, role=ROLE, agent="ann")
    for _ in ("before its recovery is sent", "after"):
        old = visit(world, method, token=token)
        assert old.status == 404 and b"incident is over" in old.body and b"<form" not in old.body
        assert b"is held again by ann, after 2h" in old.body and b"2031, 11:00 UTC" in old.body
        world.wait("5m")
        world.call(SWEEP)


def test_a_failed_store_is_not_named(world, token):
    def fail(name, arguments):
        raise Unreachable("table secret-name did not answer")

    world.store.before = fail
    failed = visit(world, "POST", token=token)
    assert failed.status == 503 and b"secret-name" not in failed.body


@pytest.mark.parametrize(("topic", "kept"), [("", "https://wb.example"), (None, None)])
def test_sweepers_learn_the_url_from_the_schedule_and_only_a_stacks_outlasts_it(world, topic, kept):
    scheduled = SweepRequest(source=Source.SCHEDULE, every_seconds=60)
    knowing = replace(world.ctx, alert_topic=topic, public_url="https://wb.example")
    Service(knowing).call(SWEEP, scheduled)
    assert load_sinks(world.ctx).public_url == "https://wb.example"
    world.service.call(SWEEP, scheduled)
    assert load_sinks(world.ctx).public_url == kept
