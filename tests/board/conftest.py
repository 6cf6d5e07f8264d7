import pytest
from playwright.sync_api import expect

from tests.support.browser import chromium, hosting
from watchbill.fold.access import Scope
from watchbill.service.keys import create_key

expect.set_options(timeout=30_000)


class Tab:
    """The board of team acme in `world`. The browser's clock is years from the service's."""

    def __init__(self, world, host, page):
        self.world, self.host, self.page = world, host, page
        self.faults = []
        page.on("pageerror", self.faults.append)
        page.on("console", self._note)

    def _note(self, message):
        if message.type == "error" and not message.text.startswith("Failed to load resource"):
            self.faults.append(message.text)

    def key(self, scope="read", **options):
        return create_key(self.world.ctx, "acme", Scope(scope), **options)[1]

    def open(self, key=None):
        self.page.goto(f"{self.host.url}/#key={key or self.key()}")
        expect(self.page.locator("#team")).to_have_text("acme")
        self.settle()

    def settle(self):
        expect(self.page.locator("#board")).not_to_contain_class("busy")

    def refresh(self):
        """Returns the requests that it made."""
        self.settle()
        self.host.requests.clear()
        self.page.get_by_role("button", name="Refresh").click()
        self.settle()
        return self.host.requests

    def rows(self, section="roles"):
        """Each row's cells by its name. A timeline reads as it is spoken, and work is left out."""
        cells = self.page.locator(f"#{section} tbody tr").evaluate_all(
            """rows => rows.map(row => [...row.cells].slice(0, 6).map(
                cell => cell.querySelector("svg")?.ariaLabel ?? cell.textContent))"""
        )
        return {name: rest for name, *rest in cells}

    def text(self, selector):
        return self.page.locator(selector).text_content()


@pytest.fixture(scope="module")
def browser():
    """Not for the session: while Playwright runs, no other test can start an event loop."""
    with chromium() as launched:
        yield launched


@pytest.fixture
def tab(browser, world):
    with hosting(world.service) as host, browser.new_context(timezone_id="UTC") as context:
        opened = Tab(world, host, context.new_page())
        yield opened
    assert opened.faults == []
