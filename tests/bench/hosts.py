"""In the real Claude Code: what the gate adds to a tool call, and how soon mail wakes the model."""

import json
import statistics
import subprocess
import time
from itertools import pairwise

from tests.bench.harness import scratch, verdict
from tests.hosts.desk import RUN, Desk, tool
from tests.hosts.machine import ClaudeCode
from tests.hosts.model import Say
from tests.support.serving import serving

TURNS, CALLS, MESSAGES = 30, 10, 20
STREAM = ("--input-format", "stream-json", "--output-format", "stream-json", "--verbose")
ALLOWED = ("--permission-mode", "manual", "--allowedTools=Bash,mcp__plugin_watchbill_watchbill")


def session(host, *before):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL}
    return host.start(*before, "claude", "-p", *STREAM, *ALLOWED, **pipes)


def tool_calls(host, process):
    """The times between the requests of one turn, which each have one tool call in them."""
    host.model.requests.clear()
    host.model.will(*[host.shell("echo hi")] * CALLS, Say("Done."))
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


def run():
    with scratch() as folder, serving(folder / "home") as served:
        desk = Desk(served, 3600)
        with ClaudeCode() as bare, ClaudeCode(desk.variables) as gated:
            sessions = {bare: session(bare), gated: session(gated, *RUN, "--")}
            times = {bare: [], gated: []}
            # They take turns, so that both meet the same load on the machine.
            for _ in range(TURNS):
                for host, process in sessions.items():
                    times[host] += tool_calls(host, process)
        without, with_ = (1000 * statistics.median(each) for each in times.values())
        added = f"{with_ - without:.1f} ms ({with_:.1f} and {without:.1f} ms)"
        verdict("The plugin's hooks add to a tool call", added, "at most 5", with_ - without <= 5)

        desk.maya.evict("acme", "desk", "ada", force=True)
        with ClaudeCode(desk.variables) as host:
            host.terminal(*RUN, "--", "claude", *ALLOWED)
            desk.reports("idle")
            waits = [1000 * wake(host, desk, number) for number in range(MESSAGES)]
        median = statistics.median(waits)
        measured = f"{median:.0f} ms, and {max(waits):.0f} ms at worst"
        verdict("Mail reaches an idle model in", measured, "at most 300", median <= 300)
