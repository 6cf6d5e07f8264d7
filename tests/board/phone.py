"""The board on a phone, worked by keyboard alone, beside a colleague who uses the API."""

from contextlib import contextmanager

from playwright.sync_api import expect

from watchbill.operations.catalog import CLAIM, DEFINE, SEND, STATUS, SWEEP, TAKE

WIDTH = 360
MOST_TABS = 80
# Each entry of `network` is the fate of one POST. The request always reaches the real service.
NETWORK = """
window.network = [];
window.posts = [];
const send = window.fetch;
window.fetch = async (url, options) => {
  if (options.method !== "POST") return send(url, options);
  const fate = network.shift();
  posts.push(JSON.parse(options.body));
  const response = await send(url, options);
  if (fate === "slow") await new Promise((resolve) => (window.deliver = resolve));
  if (fate === "lost") throw new TypeError("Failed to fetch");
  return fate === "gateway" ? new Response("Bad Gateway", { status: 502 }) : response;
};
"""
FOCUS_IS = """([name, near]) => {
  const node = document.activeElement;
  const label = node.labels?.[0];
  const own = label?.firstChild.data ?? (label ?? node).textContent;
  return own.trim() === name && (node.closest("li") ?? node).textContent.includes(near);
}"""


class Phone:
    """`http` has an admin key for `team`, and `new_key` makes more."""

    def __init__(self, page, http, team, new_key):
        self.page, self.http, self.team, self.new_key = page, http, team, new_key
        self.urls = http.get("/v1/endpoints").json()

    def call(self, operation, /, **fields):
        url = self.urls[operation.function].rstrip("/") + operation.path
        where = "json" if operation.method == "POST" else "params"
        reply = self.http.request(operation.method, url, **{where: {"team": self.team, **fields}})
        assert reply.is_success, reply.text
        return reply.json()

    def status(self, role):
        return self.call(STATUS, role=role)

    def overdue(self, *roles):
        for role in roles:
            self.call(DEFINE, role=role, sla_hours=1e-9, maintainer="lead")
        self.call(SWEEP)

    def hold(self, role, agent="ann", **keys):
        self.call(DEFINE, role=role, maintainer="lead", **keys)
        return self.call(CLAIM, role=role, agent=agent)

    def take(self, role, body, agent="ann"):
        self.call(SEND, sender="cy", to=f"@{role}", body=body)
        return self.call(TAKE, role=role, agent=agent)["name"]

    def open(self, scope="admin", *options, at=""):
        url = str(self.http.base_url).rstrip("/")
        self.page.goto(f"{url}/#key={self.new_key(scope, *options)}&{at}")
        expect(self.page.locator("#team")).to_have_text(self.team)
        expect(self.page.locator("#board")).not_to_contain_class("busy")

    def reach(self, name, near=""):
        """Tab to the control of that name, in the list item that has the text `near`."""
        for _ in range(MOST_TABS):
            if self.page.evaluate(FOCUS_IS, [name, near]):
                return self.fits()
            self.page.keyboard.press("Tab")
        raise AssertionError(f"no key reaches {name!r} in: {self.page.inner_text('body')}")

    def press(self, name, near=""):
        expect(self.page.get_by_role("button", name=name, exact=True).last).to_be_visible()
        self.reach(name, near)
        self.page.keyboard.press("Enter")

    def type(self, name, text):
        self.reach(name)
        self.page.keyboard.press("ControlOrMeta+A")
        self.page.keyboard.insert_text(text)

    def shows(self, selector, text):
        expect(self.page.locator(selector)).to_contain_text(text)
        self.fits()

    def fits(self):
        spilling = "parts => parts.filter(part => part.scrollWidth > part.clientWidth).length"
        assert self.page.locator("html, section, dialog, .body").evaluate_all(spilling) == 0

    def network(self, *fates):
        self.page.evaluate("fates => network.push(...fates)", fates)

    @property
    def posts(self):
        return self.page.evaluate("posts")


@contextmanager
def phone_on(browser, http, team, new_key, **options):
    size, faults = {"width": WIDTH, "height": 740}, []
    with browser.new_context(viewport=size, timezone_id="Asia/Tokyo", **options) as context:
        page = context.new_page()
        page.add_init_script(NETWORK)
        page.on("pageerror", faults.append)
        yield Phone(page, http, team, new_key)
    assert faults == [], faults
