import json
import os
import pty
import shlex
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import click
import pytest

from tests.support.serving import WATCHBILL
from tests.support.world import run_command
from watchbill.cli.main import watchbill
from watchbill.cli.terminal import watch
from watchbill.fold.errors import Unreachable

HOSTILE = "\x1b]0;title\x07\x9b2J\r\n\u202e[live  ] boss"


def on_terminal(command, **environment):
    primary, secondary = pty.openpty()
    process = subprocess.Popen(
        [*WATCHBILL, *shlex.split(command)], stdout=secondary, env=os.environ | environment
    )
    os.close(secondary)
    shown = b""
    with suppress(OSError):
        while chunk := os.read(primary, 4096):
            shown += chunk
    os.close(primary)
    assert process.wait() == 0
    return shown.decode()


@pytest.mark.parametrize(
    "command",
    [
        "presence show acme",
        "agents acme",
        "roles history acme pager",
        "roles claim acme pager --agent bob",
        "inbox list acme ann",
        "inbox read acme ann 20310303-090000_ann_t.md",
    ],
)
@pytest.mark.parametrize("flag", ["", " --json"])
def test_control_characters_in_users_text_never_reach_the_terminal(world, command, flag):
    world.ok(["presence", "beat", "acme", "--agent", "ann", "-s", HOSTILE, "-w", HOSTILE])
    world.ok(["roles", "claim", "acme", "pager", "--agent", "ann", "-s", HOSTILE])
    world.ok("roles release acme pager --agent ann")
    world.ok(["inbox", "send", "acme", "--agent", "ann", "--to", "ann", "--topic", "t", HOSTILE])
    ran = world.ok(command + flag)
    assert "title" in ran.out
    assert not set(ran.out + ran.err) & set("\x1b\x07\x9b\r\u202e")


def test_json_keeps_the_text_exactly(world):
    beat = world.ok(["presence", "beat", "acme", "-s", HOSTILE, "--json"])
    assert json.loads(beat.out)["summary"] == HOSTILE


@pytest.mark.parametrize(
    "command", ["roles list acme", "presence show acme", "roles history acme pager"]
)
def test_colour_is_for_a_terminal_that_wants_it(command):
    run_command("roles claim acme pager --agent ann")
    run_command("presence beat acme --agent ann")
    assert "\x1b[32m" in on_terminal(command, NO_COLOR="")
    assert "\x1b" not in on_terminal(command, NO_COLOR="1") + run_command(command).out


def test_columns_line_up_with_wide_characters(world):
    for role in ("审查", "abcd"):
        world.ok(f"roles define acme {role}")
    _, latin, wide = world.ok("roles list acme").out.splitlines()
    assert latin.removeprefix("abcd") == wide.removeprefix("审查")


def test_watch_shows_each_change_and_drops_an_answer_that_it_cannot_renew(world, monkeypatch):
    def unplug(*_):
        raise Unreachable("unplugged")

    def stop():
        raise KeyboardInterrupt

    world.ok("roles define acme pager")
    steps = iter([lambda: world.wait("2d"), lambda: setattr(world.store, "before", unplug), stop])
    monkeypatch.setattr(watch.time, "sleep", lambda _: next(steps)())
    ran = world.run("roles list acme --watch")
    first, second, third, _ = ran.out.split("Ctrl-C stops\n")
    assert "overdue in 1d" in first and "escalation due" in second
    assert third.startswith("UNKNOWN: unplugged") and ran.code == 130


def test_bash_completes_verbs():
    script = (
        'eval "$(watchbill completion bash)"; COMP_WORDS=(watchbill roles cl); COMP_CWORD=2; '
        '_watchbill_completion watchbill; echo "${COMPREPLY[@]}"'
    )
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    completed = subprocess.check_output(["bash", "-c", script], env=os.environ | {"PATH": path})
    assert completed == b"claim\n"


def verbs(group=watchbill, path=()):
    for name in group.list_commands(None):
        command = group.get_command(None, name)
        if isinstance(command, click.Group):
            yield from verbs(command, (*path, name))
        else:
            yield " ".join((*path, name)), command


def test_every_verb_has_help_and_every_verb_that_answers_takes_json():
    silent = {
        name for name, verb in verbs() if "as_json" not in [each.name for each in verb.params]
    }
    assert silent <= {
        "hold",
        "serve",
        "mcp",
        "completion",
        "board",
        "work",
        "run",
        "plugin trust",
        "plugin attend",
    }
    assert all(verb.help for _, verb in verbs())


def test_a_closed_pipe_is_no_traceback():
    for number in range(30):
        run_command(f"presence beat acme --agent a{number} -s {'s' * 4000}")
    command = shlex.join([*WATCHBILL, "presence", "show", "acme"])
    piped = subprocess.run(f"{command} | head -c 1", shell=True, capture_output=True, check=True)
    assert (piped.stdout, piped.stderr) == (b" ", b"")
