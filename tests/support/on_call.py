"""Someone with a phone, a keyboard and no key follows an alert's links."""

import json

from playwright.sync_api import expect

from tests.support.browser import chromium
from tests.support.serving import eventually

PHONE = {"width": 360, "height": 740}
RUNBOOK = "https://wiki.example/runbooks/" + "a-long-path-" * 6
WAIT = {"timeout": 30_000}


def from_page_to_recovery(watchbill, sweep, receiver, proxy=None):
    """`watchbill` runs a command and returns what it printed. `receiver` is the team's sink."""

    def incident():
        return json.loads(watchbill("alerts", "list", "acme", "--json"))[0]

    terms = ("--maintainer", "maya", "--runbook", RUNBOOK, "--alert-after-failures", "1")
    watchbill("roles", "define", "acme", "db", *terms)
    hold = ("hold", "acme", "db", "--agent", "ada", "--summary", "Moving <orders>", "--tail")
    watchbill(*hold, "--", "sh", "-c", "echo 'no space left on /var' >&2; exit 7")
    sweep()
    alert = eventually(lambda: receiver.requests)[0].json["data"]

    with (
        chromium(proxy) as browser,
        browser.new_context(viewport=PHONE, ignore_https_errors=True) as context,
    ):
        page = context.new_page()
        main = page.locator("main")

        def heading(name):
            expect(page.get_by_role("heading", name=name)).to_be_visible(**WAIT)
            assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]

        def press(*keys):
            for key in keys:
                page.keyboard.press(key)

        for link in (alert["board_url"], alert["ack_url"]):
            page.goto(link)
            heading("db is failing")
            for fact in ("xit code 7", "ada", "Moving <orders>", "no space left on /var"):
                expect(main).to_contain_text(fact)
            expect(page.get_by_role("link", name=RUNBOOK)).to_have_attribute("href", RUNBOOK)

        press("Tab", "Tab", "Tab")
        page.keyboard.type("on it")
        press("Enter")
        heading("Acknowledged")
        ack = incident()["ack"]
        assert (ack["by"], ack["note"]) == ("maya", "on it")
        expect(page.get_by_role("button")).to_have_count(0)
        page.reload()
        heading("Acknowledged")
        assert incident()["ack"] == ack

        press("Tab", "Tab", "Enter", "Tab", "Tab", "Tab", "Tab", "Enter")
        heading("Taken back")
        assert incident()["ack"] is None

        watchbill("hold", "acme", "db", "--agent", "ada", "--", "true")
        sweep()
        eventually(lambda: receiver.requests[-1].json["data"]["kind"] == "recovered")
        for link in (receiver.requests[-1].json["data"]["board_url"], alert["ack_url"]):
            page.goto(link)
            heading("This incident is over")
            expect(main).to_contain_text("is no longer failing")
            expect(main).to_contain_text("maya: on it")
