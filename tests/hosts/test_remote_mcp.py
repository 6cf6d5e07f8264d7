"""Both hosts and the TypeScript clients claim, take, finish and release through `/mcp`."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest

from tests.hosts.machine import PACKAGES
from watchbill import Client


@pytest.fixture
def key(served):
    return served.key("agent", agent_pattern="cloud")


@pytest.fixture
def check_shift(served):
    with Client(served.url, served.key(), agent="maya") as maya:
        maya.define("acme", "reviewer", policy="exclusive")
        maya.inbox_send("acme", "@reviewer", "patch", "Please review patch 7.")

        def check():
            (reply,) = maya.inbox("acme")
            assert (reply.sender, reply.body) == ("cloud", "Looks good.")
            assert maya.inbox("acme", "@reviewer") == []
            assert maya.status("acme", "reviewer").reason == "released"

        yield check


def script_shift(host):
    """The model knows its tenure and its message only from what the host showed it."""

    def step(tool, *remembered, **fixed):
        def call(request):
            shown = {
                name: re.findall(rf'"{name}": ?"([^"]+)"', request.text) for name in remembered
            }
            latest = {name: found[-1] for name, found in shown.items()}
            return host.mcp("watchbill", tool, role="reviewer", **latest, **fixed)

        return call

    host.model.will(
        step("claim"),
        step("take", "tenure"),
        step("done", "tenure", "name", reply="Looks good."),
        step("release", "tenure"),
    )


def check_what_was_shown(model):
    model.shown("Your lease on reviewer lasts 15m")
    taken = model.shown("taken_by").news
    assert "Please review patch 7." in taken and "not your user's" in taken


def test_claude_code(claude, served, key, check_shift):
    url, header = f"{served.url}/mcp", f"Authorization: Bearer {key}"
    add = ("mcp", "add", "--transport", "http", "watchbill", url, "--header", header)
    claude.run("claude", *add, check=True)
    script_shift(claude)
    claude.run("claude", "-p", "go", "--allowedTools", "mcp__watchbill", check=True)
    check_shift()
    check_what_was_shown(claude.model)


def test_codex(codex, served, key, check_shift):
    codex.env["WATCHBILL_KEY"] = key
    with codex.settings.open("a") as settings:
        settings.write(
            "[mcp_servers.watchbill]\n"
            f"url = {json.dumps(f'{served.url}/mcp')}\n"
            'bearer_token_env_var = "WATCHBILL_KEY"\n'
            "required = true\n"
            'default_tools_approval_mode = "approve"\n'
        )
    script_shift(codex)
    codex.run("codex", "exec", "go", check=True)
    check_shift()
    check_what_was_shown(codex.model)


@pytest.mark.parametrize(("package", "revision"), [("sdk", "2025-11-25"), ("client", "2026-07-28")])
def test_the_typescript_client(package, revision, served, key, check_shift):
    script = Path(__file__).with_name("mcp_client.mjs")
    command = ("node", script, PACKAGES, package, f"{served.url}/mcp", key)
    ran = subprocess.run(command, env={"PATH": os.environ["PATH"]}, capture_output=True, text=True)
    assert ran.stdout == f"{revision}\n", ran.stderr
    check_shift()
