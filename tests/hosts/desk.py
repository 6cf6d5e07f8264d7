"""A served team with the role `desk`, and the ways in which a person puts a host in it."""

import re
import time
from contextlib import contextmanager, suppress

import psutil

from tests.hosts.machine import ClaudeCode
from tests.support.serving import eventually
from watchbill import Client

DUTIES = "Keep the ledger straight."
DOCUMENT = (
    "---\ntype: Role\npolicy: exclusive\nsla_hours: {hours}\nmaintainer: maya\n---\n" + DUTIES
)
RUN = ("watchbill", "run", "acme", "desk", "--agent", "ada")


class Desk:
    def __init__(self, served, sla_seconds):
        self.served, self.variables = served, served.env("agent")
        self.maya = Client(served.url, served.key(), agent="maya")
        self.bo = Client(served.url, self.variables["WATCHBILL_KEY"], agent="bo")
        self.maya.define("acme", "desk", document=DOCUMENT.format(hours=sla_seconds / 3600))

    @property
    def status(self):
        return self.maya.status("acme", "desk")

    def held_by(self, *agents, seconds=30):
        eventually(lambda: self.status.fresh_holders == agents, seconds)

    def reports(self, state):
        def matching():
            said = (each.activity for each in self.status.leases if each.fresh)
            return next((each for each in said if each and each.state == state), None)

        return eventually(matching)

    def send(self, body, to="@desk"):
        return self.bo.inbox_send("acme", to, "ledger", body).name

    def evict(self):
        self.maya.evict("acme", "desk", "ada")

    @contextmanager
    def successor(self):
        with self.bo.hold("acme", "desk", wait="60s") as lease:
            yield lease


def tool(host, name, /, **arguments):
    """A call to one of Watchbill's tools."""
    server = "plugin_watchbill_watchbill" if isinstance(host, ClaudeCode) else "watchbill"
    return host.mcp(server, name, **arguments)


def finishing(host, role, reply):
    """A step that finishes the message just shown. Script it before the message is sent."""

    def step(request):
        name = re.search(r'"name": "(.*?)", "topic"', request.news)[1]
        return tool(host, "done", role=role, name=name, reply=reply)

    return step


def allowing(host, way="run"):
    """The options by which a person lets the model use Watchbill's tools, and harmless commands."""
    if isinstance(host, ClaudeCode):
        allowed = "mcp__plugin_watchbill_watchbill,Agent,Bash(sh:*),Bash(watchbill:*)"
        return ["--permission-mode", "manual", f"--allowedTools={allowed}"]
    if way == "run":
        return ["-c", "mcp_servers.watchbill.default_tools_approval_mode=approve"]
    with host.settings.open("a") as settings:
        settings.write('[plugins."watchbill@watchbill".mcp_servers.watchbill]\n')
        settings.write('default_tools_approval_mode = "approve"\n')
    return []


def trust(host, *command):
    """Trust the hooks in Codex's own dialog, as a person is told to."""
    trusted = host.settings.read_text().count("trusted_hash")
    window = host.terminal(*command)
    window.shows("Trust all and continue")
    window.choose("2")
    eventually(lambda: host.settings.read_text().count("trusted_hash") > trusted)
    host.kill()


def install(host, desk, *options):
    """Only the installation has the key, as when an editor starts the host."""
    command = ("watchbill", "plugin", "install", host.name, "acme", "desk", "--agent", "ada")
    return host.run(*command, *options, env=host.env | desk.variables, check=True).stdout


def needing_approval(host, line):
    if isinstance(host, ClaudeCode):
        return host.shell(line)
    return host.shell(line, sandbox_permissions="require_escalated", justification="May I?")


def scribble(host, name="scribbles"):
    """A command that writes until it is stopped. It gives the call and the file."""
    script = host.project / f"{name}.sh"
    script.write_text(f"while :; do echo x >> {name}; sleep 0.05; done\n")
    return host.shell(f"sh {script.name}"), host.project / name


def stays_as_it_is(path, seconds=1):
    before = path.read_text()
    time.sleep(seconds)
    return path.read_text() == before


def processes(host, *words):
    """Those of the machine whose command lines have all these words."""
    found = []
    for pid in host.pids():
        with suppress(psutil.Error):
            if set(words) <= set((process := psutil.Process(pid)).cmdline()):
                found.append(process)
    return found
