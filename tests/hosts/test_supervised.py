"""`run` without a terminal, and plain `hold`."""

import subprocess

import pytest

from tests.hosts.desk import (
    DUTIES,
    RUN,
    Desk,
    allowing,
    finishing,
    processes,
    scribble,
    stays_as_it_is,
    trust,
)
from tests.hosts.machine import ClaudeCode, Codex
from tests.hosts.model import Call, Say
from tests.support.serving import eventually


@pytest.mark.parametrize(("kind", "once"), [(ClaudeCode, "-p"), (Codex, "exec")])
def test_a_headless_host_does_its_task_and_exits_or_stays(kind, once, served):
    desk = Desk(served, 3600)
    with kind(desk.variables) as host:
        model, command = host.model, [host.program, once, "go", *allowing(host)]
        if kind is Codex:
            trust(host, "watchbill", "plugin", "trust", "codex")
        first = desk.send("Add up March.")
        model.will(host.shell("sh -c 'echo agent=$WATCHBILL_AGENT.'"))
        done = host.run(*RUN, "--", *command)
        assert done.returncode == 0, done.stderr
        assert DUTIES in model.requests[0].text
        assert "Add up March." in model.requests[0].text
        model.shown("agent=ada.")
        assert desk.status.status == "VACANT"
        desk.maya.inbox_archive("acme", first, member="@desk")

        # More messages than a host lets a hook wake it for in a row.
        staying = host.start(*RUN, "--stay", "--", *command, stdin=subprocess.DEVNULL)
        desk.reports("idle")
        for number in range(10):
            calls = len(model.requests)
            model.will(finishing(host, "desk", f"{number}"), Say("Done."))
            asked = desk.bo.inbox_send("acme", "@desk", "sum", f"Sum {number}", wait="20s")
            assert asked.reply == f"{number}"
            model.finished()
            assert len(model.requests) == calls + 2
        desk.send("This one is for you.", to="ada")
        model.shown("This one is for you.")

        # A subagent that is at work when the role is lost is stopped too.
        call, file = scribble(host)
        if kind is ClaudeCode:
            task = {"description": "Help", "prompt": "SUBTASK", "run_in_background": False}
            spawn = Call("Agent", task)
        else:
            spawn = Call("spawn_agent", {"message": "SUBTASK"}, "multi_agent_v1")
        subagents = iter([call, host.shell("sh -c 'touch late'"), Say("Stopped.")])

        def step(request):
            return Say("Started.") if "This one is for you." in request.text else next(subagents)

        model.will(spawn, *[step] * 5)
        desk.send("Get help.")
        eventually(file.exists)
        calls = len(model.requests)
        desk.evict()
        with desk.successor():
            assert stays_as_it_is(file, 0.5)
        # Codex's main turn has ended, so it exits before its subagent can be told.
        if kind is ClaudeCode:
            assert "SUBTASK" in model.shown("every tool is refused", since=calls).text
        assert not (host.project / "late").exists()
        assert staying.wait(10) == 4


def test_a_stream_of_prompts_is_woken_for_mail(claude, served):
    desk = Desk(served, 3600)
    claude.env |= desk.variables
    stream = ("--input-format", "stream-json", "--output-format", "stream-json", "--verbose")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL}
    running = claude.start(*RUN, "--", "claude", "-p", *stream, **pipes)
    desk.reports("idle")
    desk.send("Add up March.")
    woken = claude.model.shown("Add up March.")
    assert DUTIES in woken.text
    assert "NOT USER INPUT" in woken.news
    running.terminate()
    running.wait(10)
    assert desk.status.status == "VACANT"


def test_a_host_that_is_stuck_before_its_first_hook_is_not_healthy(claude, served):
    desk = Desk(served, 3600)
    claude.env |= desk.variables
    unseen = claude.root / "unseen"
    unseen.mkdir()
    claude.terminal(*RUN, "--", "claude", cwd=unseen).shows("trust")
    assert "not running" in desk.reports("blocked").reason


def test_plain_hold_stops_codex_although_its_daemon_is_up(codex, served):
    desk = Desk(served, 3600)
    codex.env |= desk.variables
    codex.terminal("codex")
    eventually(lambda: processes(codex, "app-server", "--managed-daemon"))
    call, file = scribble(codex)
    codex.model.will(call)
    held = codex.terminal("watchbill", "hold", *RUN[2:], "--", "codex", "Write")
    eventually(file.exists)
    desk.evict()
    with desk.successor():
        assert stays_as_it_is(file)
    assert held.process.wait(10) == 4
    assert processes(codex, "app-server", "--managed-daemon")
