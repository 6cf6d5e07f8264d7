"""A role with mail, worked through the command."""

import pytest

from tests.support.world import World
from watchbill.operations.catalog import CLAIM, FINISH, SEND


class Desk:
    def __init__(self, world):
        self.world = world

    def define(self, options=""):
        self.world.ok(f"roles define acme desk --maintainer maya {options}")

    def claim(self, agent, options=""):
        return self.world.ok(f"roles claim acme desk --agent {agent} --json {options}").json

    def supervise(self, agent):
        """Claim as `hold` does, and give the token."""
        asked = {"role": "desk", "agent": agent, "session": "hold", "ttl_seconds": 60}
        return self.world.call(CLAIM, **asked, supervised=True).token

    def finish(self, agent, token, **report):
        self.world.call(FINISH, role="desk", agent=agent, session="hold", token=token, **report)

    def send(self, *bodies, sender="zed", topic="job"):
        sent = [
            self.world.call(SEND, sender=sender, to="@desk", topic=topic, body=b) for b in bodies
        ]
        return sent[0].name

    def run(self, verb, agent, rest=""):
        return self.world.run(f"inbox {verb} acme desk {rest} --agent {agent} --json")

    def take(self, agent, options=""):
        ran = self.run("take", agent, options)
        assert ran.code == 0, ran
        return ran.json

    def nothing_for(self, agent):
        ran = self.run("take", agent)
        return (ran.code, ran.json.get("code")) == (4, "no_mail")

    def do(self, agent, options=""):
        message = self.take(agent)
        assert self.run("done", agent, f"{message['name']} {options}").code == 0
        return message["body"]

    def fail(self, agent):
        ran = self.run("return", agent, f"{self.take(agent)['name']} --failed -m boom")
        assert ran.code == 0, ran
        return ran.json

    def save(self, agent, text):
        return self.world.run(f"checkpoint save acme desk - --agent {agent}", text.encode())

    def listed(self, member="@desk", options=""):
        return self.world.ok(f"inbox list acme {member} --json {options}").json

    @property
    def status(self):
        return self.world.ok("roles status acme desk --json").json

    @property
    def troubles(self):
        return [each["kind"] for each in self.status["troubles"]]

    def sweep(self):
        """Sweep as the schedule does, by the index, and give the kinds of the open incidents."""
        self.world.run("escalate --every 1m")
        return [each["kind"] for each in self.status["incidents"]]


@pytest.fixture(params=["sqlite_store", "moto_store"])
def desk(request, tmp_path):
    store = request.getfixturevalue(request.param)
    desk = Desk(World(store, tmp_path / "home"))
    desk.define()
    return desk
