"""Follows each page as its reader would: every example, in order, in one shell."""

import contextlib
import inspect
import json
import os
import re
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import click
import pytest
import yaml

from tests.docs.examples import (
    MANUAL,
    ROOT,
    blocks,
    check_mention,
    commands,
    examples,
    filled_in,
    parse,
    spans,
    starting_with,
)
from tests.docs.scenes import NOT_RUN, RUN_BY, SCENES, Scene
from tests.support.github import TOKEN
from tests.support.github import github as github
from tests.support.receiver import receiving
from tests.support.serving import eventually, serving
from watchbill import Client
from watchbill.cli.main import watchbill

DOCS = ROOT / "docs"
DEFAULT_URL = "http://127.0.0.1:8765"
# These are parsed here, since `make test` leaves out some of those that other files run.
PARSED_ONLY = sum((NOT_RUN | RUN_BY).values(), ())
# An example that reaches for one of these fails and starts nothing, until scenes.py lists it.
ELSEWHERE = ("claude", "codex", "gh", "make", "pip", "pipx", "sam", "sudo", "systemctl", "uv")

each_page = pytest.mark.parametrize("page", MANUAL, ids=lambda page: page.name)


def executable(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


def script_of(page, scene):
    """A page's Python examples are one program, which runs where the first of them stands."""
    found = [each for each in examples(page) if not each.text.startswith(PARSED_ONLY)]
    python = [each.text for each in found if each.language == "python"]
    steps, before = [scene.setup], dict(scene.before)
    for language, text in found:
        steps += [before.pop(words) for words in list(before) if words in text]
        if language == "sh":
            steps.append(text)
        elif text == python[0]:
            steps.append(f"python -c {shlex.quote(chr(10).join([scene.python_setup, *python]))}")
    assert not before, "no example has these words"
    # `set -e` alone would let a failure before `&&` pass.
    script = "".join(f"{step}\n[ $? = 0 ]\n" for step in [*steps, scene.after] if step)
    return filled_in(script, scene.instead)


def follow(script, home, variables):
    """What a reader with that home folder sees. Nothing that the script starts outlives this."""
    (home / ".gitconfig").write_text("[user]\nname = Reader\nemail = reader@example.com\n")
    for name in set(re.findall(r"\./(\w+)\.sh", script)):
        executable(home / f"{name}.sh", f"echo ran {name} as $WATCHBILL_ROLE")
    for name in ELSEWHERE:
        executable(home / "bin" / name, f"echo 'list this {name} example in scenes.py'; exit 1")
    path = [home / "bin", Path(sys.executable).parent, os.environ["PATH"]]
    env = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    env |= {"HOME": str(home), "CLONE": str(ROOT), "PATH": os.pathsep.join(map(str, path))}
    screen = home / "screen"
    with screen.open("wb") as output:
        shell = subprocess.Popen(
            ["bash", "-ec", f"trap 'echo FAILED: $BASH_COMMAND' ERR\n{script}"],
            cwd=home,
            env=env | variables,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        with contextlib.suppress(subprocess.TimeoutExpired):
            shell.wait(180)
        assert shell.returncode == 0, screen.read_text()
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)
    return screen.read_text()


def sent_to(sink):
    return b"".join(request.body for request in sink.requests).decode()


@each_page
def test_the_examples_do_what_the_page_says(page, tmp_path, github):
    scene = SCENES.get(page.name, Scene())
    script = script_of(page, scene)
    with contextlib.ExitStack() as stack:
        sinks = {name: stack.enter_context(receiving()) for name in scene.heard}
        variables = {name: sink.url for name, sink in sinks.items()}
        variables |= {"GITHUB_API": github.options.split()[3], "GITHUB_PAT": TOKEN}
        if scene.serve:
            served = stack.enter_context(serving(Path(os.environ["WATCHBILL_HOME"])))
            script = script.replace(DEFAULT_URL, served.url)
            variables |= {} if scene.serve == "store" else served.env(scene.serve)
        assert DEFAULT_URL not in script
        rest = shown = follow(script, tmp_path, variables)
        eventually(lambda: all(scene.heard[name] in sent_to(sinks[name]) for name in sinks))
    for name, words in scene.unheard.items():
        assert words not in sent_to(sinks[name])
    for pattern in scene.shows:
        found = re.search(pattern, rest)
        assert found, f"no {pattern!r} in its turn in:\n{shown}"
        rest = rest[found.end() :]


@each_page
def test_the_examples_that_are_not_run_here_parse(page):
    targets = re.findall(r"(?m)^([a-z-]+):", (ROOT / "Makefile").read_text())
    for _, script in examples(page):
        if script.startswith(PARSED_ONLY):
            subprocess.run(["bash", "-nc", script], check=True)
            for words in commands(script):
                start = 4 if words[0] == "sudo" else 0
                program, *arguments = words[start:]
                if Path(program).name == "watchbill":
                    parse(arguments)
                elif program == "make":
                    assert next(word for word in arguments if word[0].isalpha()) in targets


def test_all_that_is_listed_is_in_the_manual():
    assert [start for start in PARSED_ONLY if not starting_with(start)] == []
    assert set(SCENES) <= {page.name for page in MANUAL}


@each_page
def test_the_verbs_and_options_that_prose_names_exist(page):
    for span in spans(page):
        words = span.removeprefix("watchbill ").split()
        if words[0] in watchbill.list_commands(None):
            check_mention(words)


@pytest.mark.parametrize("span", ["roles clam", "roles claim --if-fre", "hold TEAM [--nope]"])
def test_a_verb_or_option_that_does_not_exist_is_found(span):
    with pytest.raises(click.UsageError):
        check_mention(span.split())


def test_the_python_that_prose_names_exists():
    named = [
        found.groups()
        for page in MANUAL
        for span in spans(page)
        if (found := re.fullmatch(r"(client|lease|message)\.(?!py$)(\w+)(\(.*\))?", span))
    ]
    assert named
    with Client.from_env(agent="ada") as client:
        client.define("acme", "deployer")
        client.inbox_send("acme", "@deployer", "deploy", "v4")
        with client.hold("acme", "deployer") as lease:
            objects = {"client": client, "lease": lease, "message": next(iter(lease.messages()))}
            for owner, name, arguments in named:
                member = getattr(objects[owner], name)
                if arguments:
                    inspect.signature(member).bind(*re.findall(r"[^(,)]+", arguments))


def test_the_python_page_names_every_method():
    table = (DOCS / "python.md").read_text().split("| Area |")[1].split("\n\n")[0]
    methods = {name for name in dir(Client) if not name.startswith("_")}
    assert set(re.findall(r"`(\w+)`", table)) == methods - {"from_env", "close", "hold"}


def test_the_mcp_settings_are_the_commands_own():
    (settings,) = blocks(DOCS / "mcp.md", "json")
    given = parse(json.loads(settings)["mcpServers"]["watchbill"]["args"])
    assert given == {"team": "acme", "agent": "reviewer", "ttl": 1800}


def test_each_cron_line_has_its_roles_schedule():
    page = DOCS / "recipes.md"
    lines = "".join(blocks(page, "crontab")).splitlines()
    schedules = re.findall(r"--schedule '(.+?)'", page.read_text())
    assert {" ".join(line.split()[:5]) for line in lines} == set(schedules)


def test_the_skill_keeps_to_the_agent_skills_format():
    skill = DOCS / "skills" / "watchbill" / "SKILL.md"
    _, frontmatter, body = skill.read_text().split("---\n", 2)
    fields = yaml.safe_load(frontmatter)
    assert set(fields) == {"name", "description", "compatibility"}
    assert fields["name"] == skill.parent.name
    assert len(fields["description"]) <= 1024 and len(fields["compatibility"]) <= 500
    assert len(body.splitlines()) < 500
