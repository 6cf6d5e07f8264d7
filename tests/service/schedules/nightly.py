"""A role that runs at 02:00 in Berlin on weekdays, with a sweep and a webhook watching it."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from tests.support.world import World
from watchbill.api.app import App
from watchbill.api.exchange import HttpRequest
from watchbill.operations import catalog

BERLIN = ZoneInfo("Europe/Berlin")
SWEEP_EVERY = timedelta(minutes=20)


def berlin(text):
    """A time of 2031, such as `03-03 09:00`. March 3 is a Monday."""
    return datetime.fromisoformat(f"2031-{text}").replace(tzinfo=BERLIN).astimezone(UTC)


class Nightly(World):
    def __init__(self, store, home, receiver):
        super().__init__(store, home, berlin("03-03 09:00"))
        self.receiver, self._heard, self._path = receiver, 0, None
        self.ok(f"sinks add hook --kind webhook --url {receiver.url}")
        self.define("--schedule '0 2 * * 1-5' --timezone Europe/Berlin --maintainer maya")

    def define(self, options):
        return self.ok(f"roles define acme triage {options}")

    @property
    def status(self):
        return self.call(catalog.STATUS, role="triage")

    def until(self, text, each=lambda: None):
        """Sweep on the way, and a second after that time. `each` is called before a sweep."""
        end = berlin(text) + timedelta(seconds=1)
        while self.now < end:
            self.now = min(self.now + SWEEP_EVERY, end)
            each()
            self.call(catalog.SWEEP, team=None)

    def begin(self, options=""):
        return self.ok(f"roles claim acme triage --agent bot {options}")

    def end(self, options=""):
        return self.ok(f"roles release acme triage --agent bot {options}")

    def runs(self, text, options=""):
        self.until(text)
        self.begin()
        self.wait("10m")
        self.end(options)
        self.call(catalog.SWEEP, team=None)

    def ping(self, suffix="", body=b"", method="POST", rid=None):
        if self._path is None:
            made = self.ok("ping-url acme triage --url http://127.0.0.1:1 --json").json
            self._path = made["url"].removeprefix("http://127.0.0.1:1")
        query = f"rid={rid}" if rid else ""
        response = App(self.service).handle(
            HttpRequest(method, self._path + suffix, query, "", body)
        )
        assert (response.status, response.body) == (200, b"OK"), response
        self.call(catalog.SWEEP, team=None)

    def alerts(self):
        """Those that the webhook has had since the last call."""
        new = self.receiver.requests[self._heard :]
        self._heard += len(new)
        return [each.json["data"] for each in new]

    def heard(self):
        return [each["kind"] for each in self.alerts()]

    def report(self, since="30d"):
        (row,) = self.ok(f"report acme --since {since} --json").json
        return [row[f"runs_{name}"] for name in ("on_time", "late", "failed", "missed")]
