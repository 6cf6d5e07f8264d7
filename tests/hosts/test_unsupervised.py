"""The installed plugin, which has no `hold` above it to stop the host."""

import json
import signal
import time
import tomllib
from subprocess import DEVNULL

import pytest

from tests.hosts.desk import (
    DUTIES,
    RUN,
    Desk,
    allowing,
    install,
    needing_approval,
    processes,
    scribble,
    stays_as_it_is,
    tool,
    trust,
)
from tests.hosts.machine import ClaudeCode, Codex
from tests.hosts.model import Call, Say
from tests.support.serving import eventually

LOST = "has lost the role desk in team acme: evicted"


def turn(host, window, prompt, *steps):
    """Returns all that the model was shown in the turn."""
    calls = len(host.model.requests)
    host.model.will(*steps, Say(f"Done with: {prompt}"))
    window.enter(prompt)
    window.shows(f"Done with: {prompt}")
    return [each.news for each in host.model.requests[calls:]]


def doctor(host, desk):
    report = host.run("watchbill", "doctor", "acme", "--json", env=host.env | desk.variables)
    return [each for each in json.loads(report.stdout)["problems"] if each["kind"] == "plugin"]


@pytest.mark.parametrize("kind", [ClaudeCode, Codex])
def test_installing_is_safe_to_repeat_and_to_undo(kind, served):
    desk = Desk(served, 60)
    with kind() as host:
        if kind is ClaudeCode:
            settings, parse = host.project / ".claude/settings.local.json", json.loads
            settings.parent.mkdir()
            settings.write_text('{"env": {"MINE": "kept"}}')
        else:
            settings, parse = host.settings, tomllib.loads
            settings.write_text(settings.read_text() + "# MINE\n")
        said = install(host, desk)
        once = parse(settings.read_text())
        install(host, desk)
        assert parse(settings.read_text()) == once
        key = desk.variables["WATCHBILL_KEY"].encode()
        (keeper,) = (f for f in host.root.rglob("*") if f.is_file() and key in _own_bytes(f))
        assert keeper.is_relative_to(host.home)
        assert keeper.stat().st_mode & 0o077 == 0

        if kind is Codex:
            assert "Trust all and continue" in said
            (problem,) = doctor(host, desk)
            assert "Trust all and continue" in problem["fix"]
            trust(host, "codex", "--no-daemon")
        assert doctor(host, desk) == []

        # A session in another folder takes no role, and is not hindered.
        elsewhere = host.root / "elsewhere"
        elsewhere.mkdir()
        host.model.will(host.shell("echo unhin''dered"))
        headless = ["exec", "--skip-git-repo-check", "go"]
        if kind is ClaudeCode:
            headless = ["-p", "go", "--allowedTools", "Bash"]
        host.run(host.program, *headless, cwd=elsewhere, check=True)
        host.model.shown("unhindered")
        assert [each.kind for each in desk.maya.history("acme", "desk")] == ["defined"]

        # In the project it takes the role, and gives it up whether it exits or is killed.
        host.run(host.program, *headless, check=True)
        assert DUTIES in host.model.requests[-1].text
        desk.held_by(seconds=3)
        call, file = scribble(host)
        host.model.will(call)
        doomed = host.start(host.program, *headless, stdin=DEVNULL)
        eventually(file.exists)
        doomed.kill()
        with desk.bo.hold("acme", "desk", wait="10s"):
            assert stays_as_it_is(file, 0.3)

        # `run` takes the place of the installed plugin, and does not work beside it.
        if kind is Codex:
            trust(host, "watchbill", "plugin", "trust", "codex")
        host.run(*RUN, "--", host.program, *headless, env=host.env | desk.variables, check=True)
        assert host.model.requests[-1].text.count("Watchbill: this session") == 1

        keeper.write_text(keeper.read_text().replace(key.decode(), served.key("read")))
        assert "can only read" in doctor(host, desk)[0]["detail"]

        for _ in range(2):
            host.run("watchbill", "plugin", "uninstall", host.name, check=True)
        left = parse(settings.read_text())
        assert not (left.get("enabledPlugins") or left.get("plugins"))
        assert "MINE" in settings.read_text()
        assert not keeper.exists()


def _own_bytes(path):
    return b"" if path.is_symlink() else path.read_bytes()


@pytest.mark.parametrize("kind", [ClaudeCode, Codex])
def test_only_a_session_that_surely_holds_the_role_acts_in_it(kind, served):
    desk = Desk(served, 3600)
    with kind() as host:
        model, command = host.model, [host.program, *allowing(host, "plugin")]
        install(host, desk, "--ttl", "8s")
        if kind is Codex:
            trust(host, "codex", "--no-daemon")
        window = host.terminal(*command)
        window.shows("shortcuts")
        turn(host, window, "Hello")
        desk.held_by("ada")

        # The shell is the same session as the hooks. Codex's has no network.
        if kind is ClaudeCode:
            (host.project / "note").write_text("From the shell.")
            turn(host, window, "Save", host.shell("watchbill checkpoint save acme desk note"))
            assert desk.bo.checkpoints("acme", "desk")[0].text == "From the shell."

        # A second window is told who has the role, and stays usable.
        second = host.terminal(*command, *["--no-daemon"] * (kind is Codex))
        second.shows("shortcuts")
        turn(host, second, "Touch it", host.shell("sh -c 'touch usable'"))
        second.shows("held by ada")
        assert (host.project / "usable").exists()
        second.process.kill()

        # In an outage its commands are ended and its tools refused. Afterwards it carries on.
        call, file = scribble(host)
        model.will(call, *[host.shell("sh -c 'sleep 9'")] * (kind is Codex), Say("Paused."))
        window.enter("Write")
        eventually(file.exists)
        served.process.send_signal(signal.SIGSTOP)
        time.sleep(8)
        assert stays_as_it_is(file, 0.3)
        shown = turn(host, window, "And now?", host.shell("sh -c 'touch doubtful'"))
        assert "cannot tell whether this session holds" in shown[-1]
        assert not (host.project / "doubtful").exists()
        calls = len(model.requests)
        model.will(Say("Carrying on."))
        served.process.send_signal(signal.SIGCONT)
        model.shown("Carry on with your work", since=calls)
        window.shows("Carrying on.")
        desk.held_by("ada")

        # An eviction ends work in the background, whose end does not bring the role back.
        call, file = scribble(host, "background")
        if kind is ClaudeCode:
            call.arguments["run_in_background"] = True
            turn(host, window, "Start it", call)
        else:
            # A subagent of Codex's has an attendant of its own.
            own = iter([call, host.shell("touch late"), Say("Stopped.")])
            step = lambda asked: Say("Begun.") if "Start it" in asked.text else next(own)  # noqa: E731
            model.will(Call("spawn_agent", {"message": "Write."}, "multi_agent_v1"), *[step] * 4)
            window.enter("Start it")
            window.shows("Begun.")
        eventually(file.exists)
        desk.evict()
        with desk.successor():
            assert stays_as_it_is(file)
        model.shown(LOST)
        model.finished()
        assert not (host.project / "late").exists()

        # Every kind of tool is refused.
        if kind is ClaudeCode:
            subagent = Call("Agent", {"description": "Help", "prompt": "Write it for me."})
            other = Call("Write", {"file_path": str(host.project / "late"), "content": "x"})
        else:
            subagent = Call("spawn_agent", {"message": "Write it for me."}, "multi_agent_v1")
            other = host.shell("touch late")
        shown = turn(host, window, "Try all", tool(host, "roster"), subagent, other)
        assert [LOST in each for each in shown[1:]] == [True] * 3
        assert desk.status.status == "VACANT"

        # The gate stays shut if the attendant dies, and the loss outlasts a restart.
        if kind is ClaudeCode:
            calls = len(model.requests)
            model.will(other, Say("It is refused."))
            processes(host, "attend")[0].kill()
            window.shows("It is refused.")
            assert "/mcp" in model.requests[calls].news
            assert not (host.project / "late").exists()
            host.kill()
            window = host.terminal(*command, "--continue")
            window.shows("shortcuts")
            assert LOST in turn(host, window, "Try once more", other)[-1]

        # A person can say otherwise.
        assert "Its duties" in turn(host, window, "watchbill claim")[0]
        desk.held_by("ada")

        # A dialog that is open when the role moves on cannot be approved beside the successor.
        model.will(needing_approval(host, "touch approved"))
        window.enter("Ask me")
        window.shows("1. Yes")
        desk.evict()
        with desk.successor():
            window.press("\r")
            time.sleep(1.5)
        assert not (host.project / "approved").exists()
