"""In the real Claude Code: what the hooks add to a tool call, and how soon mail wakes the model."""

import json
import statistics
import subprocess
import time
from collections import Counter, defaultdict
from contextlib import ExitStack
from itertools import pairwise

import psutil

from tests.bench.harness import scratch, verdict
from tests.hosts.desk import RUN, Desk, tool
from tests.hosts.machine import ClaudeCode
from tests.hosts.model import Say
from tests.support.serving import serving
from watchbill.hosts.plugin import HOSTS, Binding, Plugin

TURNS, CALLS, MESSAGES = 5, 20, 10
STREAM = ("--input-format", "stream-json", "--output-format", "stream-json", "--verbose")
ALLOWED = ("--permission-mode", "manual", "--allowedTools=Bash,mcp__plugin_watchbill_watchbill")
# Each names the hooks that it leaves out. The plugin's tools alone make every request longer.
SET_UPS = {
    "no plugin": None,
    "the plugin's tools": ("PreToolUse", "PostToolBatch"),
    "the tools and the gate": ("PostToolBatch",),
    "the whole plugin": (),
}


def session(host, *command):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL}
    return host.start(*command, "-p", *STREAM, *ALLOWED, **pipes)


def tool_calls(host, process, calls):
    """The times between the requests of one turn, which each have one tool call in them."""
    host.model.requests.clear()
    host.model.will(*[host.shell("echo hi")] * calls, Say("Done."))
    prompt = {"type": "user", "message": {"role": "user", "content": "go"}}
    print(json.dumps(prompt), file=process.stdin, flush=True)
    host.model.finished()
    time.sleep(0.2)
    assert all("\nhi" in each.news for each in host.model.requests[1:])
    return [later.at - earlier.at for earlier, later in pairwise(host.model.requests)][1:]


def wake(host, desk, number):
    """From before the message is sent until the model has it."""
    time.sleep(0.5)
    calls, names = len(host.model.requests), []
    host.model.will(lambda _: tool(host, "done", role="desk", name=names[0]), Say("Done."))
    sent = time.monotonic()
    names.append(desk.send(f"Message {number}."))
    woken = host.model.shown(f"Message {number}.", since=calls)
    host.model.finished()
    return woken.at - sent


def plugin_without(host, desk, *events):
    """The options that load the plugin, less these hooks, for a role of its own."""
    role = f"without-{len(events)}"
    desk.maya.define("acme", role, policy="exclusive")
    plugin = Plugin(HOSTS[host.name], host.root / "plugin")
    plugin.write()
    plugin.bind(Binding(project="/", team="acme", role=role, agent="cy"))
    path = plugin.folder / "hooks/hooks.json"
    hooks = json.loads(path.read_text())["hooks"]
    path.write_text(json.dumps({"hooks": {k: v for k, v in hooks.items() if k not in events}}))
    return "--plugin-dir", str(plugin.folder)


def processor_seconds(host):
    """Wall time means little on a busy machine, so this is given too. It includes the commands."""
    return sum(sum(psutil.Process(pid).cpu_times()[:4]) for pid in host.pids())


def gates(desk):
    times, spent, sessions = defaultdict(list), Counter(), {}
    with ExitStack() as stack:
        for name, left_out in SET_UPS.items():
            host = stack.enter_context(ClaudeCode(desk.variables))
            options = () if left_out is None else plugin_without(host, desk, *left_out)
            sessions[name] = host, session(host, "claude", *options)
            tool_calls(*sessions[name], calls=3)
        # They take turns, so that all meet the same load.
        for name, (host, process) in list(sessions.items()) * TURNS:
            before = processor_seconds(host)
            times[name] += tool_calls(host, process, CALLS)
            spent[name] += 1000 * (processor_seconds(host) - before) / TURNS / CALLS
    wall = {name: 1000 * statistics.median(each) for name, each in times.items()}
    for name in SET_UPS:
        print(f"A tool call with {name}: {wall[name]:.1f} ms, {spent[name]:.1f} ms of processor")
    _, no_hook, gate, whole = SET_UPS
    added = wall[whole] - wall[no_hook]
    measured = f"{added:.1f} ms, of which the gate is {wall[gate] - wall[no_hook]:.1f}"
    verdict("The hooks add", measured, "at most 5", added <= 5)


def run():
    with scratch() as folder, serving(folder / "home") as served:
        desk = Desk(served, 3600)
        gates(desk)
        with ClaudeCode(desk.variables) as host:
            host.terminal(*RUN, "--", "claude", *ALLOWED)
            desk.reports("idle")
            waits = [1000 * wake(host, desk, number) for number in range(MESSAGES)]
        median = statistics.median(waits)
        measured = f"{median:.0f} ms, and {max(waits):.0f} ms at worst"
        verdict("Mail reaches an idle model in", measured, "at most 300", median <= 300)
