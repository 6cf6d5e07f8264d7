"""A role whose holder asks questions, and the people who are paged for them."""

import json
from urllib.parse import urlencode

import pytest

from tests.service.mail.desk import Desk
from tests.support.http import Door
from watchbill.fold.access import Scope
from watchbill.service.keys import create_key


class Office(Desk):
    """A desk that ann holds, with a sink whose alerts are kept in `sent`."""

    def __init__(self, world):
        super().__init__(world)
        self.sent = []
        world.alter(send=self._receive, public_url="https://wb.example")
        self.sink("all")
        self.door = Door(world)

    def _receive(self, sink, alerts):
        self.sent += [(sink.name, each) for each in alerts]

    def sink(self, name, options=""):
        self.world.ok(f"sinks add {name} --kind webhook --url http://127.0.0.1:9/hook {options}")

    def ask(self, text="Ship it?", options="--option yes --option no", agent="ann"):
        asked = ["ask", "acme", "desk", text, "--agent", agent, "--json", *options.split()]
        return self.world.ok(asked).json["id"]

    def answer(self, rest, agent="maya"):
        return self.world.run(f"answer acme desk {rest} --agent {agent}")

    def key(self, scope=Scope.ADMIN, **options):
        return create_key(self.world.ctx, "acme", scope, **options)

    def ask_with(self, key):
        self.door.ok("claim", role="desk", agent="bo", session="s")
        asked = self.door.send("ask", key, role="desk", agent="bo", session="s", text="Ship it?")
        return json.loads(asked.body)["id"]

    def answer_with(self, key, agent="maya"):
        return self.door.send("answer", key, role="desk", agent=agent, text="yes").status

    def open(self, token):
        return self.door.raw("GET", "/ack", f"token={token}", key="")

    def post(self, token, **fields):
        return self.door.raw("POST", "/ack", "", urlencode({"token": token, **fields}).encode(), "")

    @property
    def pages(self):
        return [alert for _, alert in self.sent if alert.kind == "question"]

    @property
    def audited(self):
        [entry] = (e for e in self.world.ok("audit acme --json").json if e["action"] == "answer")
        return entry

    @property
    def open_ids(self):
        return [each["id"] for each in self.status["questions"]]


@pytest.fixture
def office(world):
    office = Office(world)
    office.define()
    office.claim("ann")
    return office
