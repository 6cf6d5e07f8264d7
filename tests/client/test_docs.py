"""The examples of the agents' pages, read from the pages and run against `watchbill serve`."""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.support.ministack import ROOT
from watchbill import Client
from watchbill.cli.agents.mcp import mcp

DOCS = ROOT / "docs"
SKILL = "skills/watchbill/SKILL.md"


def examples(page, language, heading=None):
    text = (DOCS / page).read_text()
    if heading:
        text = text.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    found = re.findall(rf"^```{language}\n(.*?)^```$", text, re.MULTILINE | re.DOTALL)
    assert found
    return found


@pytest.fixture
def client(served, tmp_path, monkeypatch):
    """Also the reader's shell: an agent key, the command, and the scripts that examples name."""
    for name, value in served.env("agent").items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.chdir(tmp_path)
    for name in ("deploy", "backup", "index"):
        script = Path(f"{name}.sh")
        script.write_text(f"#!/bin/sh\necho {name} $WATCHBILL_ROLE >> ran\n")
        script.chmod(0o755)
    return Client(served.url, served.key())


def shell(script, *flags, code=0, **options):
    done = subprocess.run(["sh", *flags, "-c", script], capture_output=True, text=True, **options)
    assert done.returncode == code, (script, done.stdout, done.stderr)
    return done


def kinds(client, role):
    return " ".join(event.kind for event in client.history("acme", role))


def test_python(client):
    namespace = {}
    for example in examples("python.md", "python"):
        exec(compile(example, "python.md", "exec"), namespace)
    assert kinds(client, "deployer").count("released") == 8


def test_the_python_page_names_every_method():
    table = (DOCS / "python.md").read_text().split("| Area |")[1].split("\n\n")[0]
    methods = {name for name in dir(Client) if not name.startswith("_")}
    assert set(re.findall(r"`(\w+)`", table)) == methods - {"from_env", "close", "hold"}


def test_hold_handoff_and_fencing(client):
    printed = shell("\n".join(examples("agents.md", "sh")), "-e").stdout
    assert "previous holder: ada — staging is done" in printed and "renewed deployer" in printed
    assert Path("ran").read_text() == "deploy deployer\n" * 4


def test_the_mcp_settings_are_the_commands_own():
    (example,) = examples("mcp.md", "json")
    verb, *options = json.loads(example)["mcpServers"]["watchbill"]["args"]
    assert verb == mcp.name
    assert mcp.make_context(verb, options).params == {
        "team": "acme",
        "agent": "reviewer",
        "ttl": 1800,
    }


def test_curl(client):
    client.define("acme", "deployer", policy="exclusive")
    (example,) = examples("recipes.md", "sh", "curl")
    shell(example)
    assert kinds(client, "deployer") == "defined claimed released"
    assert client.presence("acme")[0].summary == "deploying"


def test_cron(client, served, tmp_path):
    shell(examples("recipes.md", "sh", "cron")[0], "-e", env=os.environ | served.env("admin"))
    ping_url = f"{served.url}/ping/{served.key('ping', role='backup')}"
    names = ("PATH", "WATCHBILL_URL", "WATCHBILL_KEY")
    variables = {name: os.environ[name] for name in names} | {"PING_URL": ping_url}
    lines = (f"export {name}={shlex.quote(value)}\n" for name, value in variables.items())
    Path(".watchbill.env").write_text("".join(lines))
    entries = "".join(examples("recipes.md", "crontab")).splitlines()
    held, indexer, pinged = (entry.split(maxsplit=5)[5] for entry in entries)
    cron = {"env": {"HOME": str(tmp_path), "PATH": "/usr/bin:/bin"}}
    for role, entry in zip(("backup", "indexer", "backup"), entries, strict=True):
        assert entry.startswith(f"{client.status('acme', role).schedule} ")
    for line in (held, indexer, pinged):
        shell(line, **cron)
    assert Path("ran").read_text() == "backup backup\nindex indexer\nbackup\n"
    assert not client.status("acme", "backup").failing

    Path("backup.sh").write_text("#!/bin/sh\necho no space left; exit 3\n")
    shell(held, code=3, **cron)
    assert client.status("acme", "backup").last_failure.output == "no space left"
    shell(pinged, **cron)
    backup = client.status("acme", "backup")
    assert (backup.failing, backup.failures, backup.last_failure.exit_code) == (True, 2, 3)


def test_the_ci_step(client):
    client.define("acme", "deployer", policy="exclusive")
    _, step = yaml.safe_load(examples("recipes.md", "yaml")[0])
    assert set(step["env"]) == {"WATCHBILL_URL", "WATCHBILL_KEY"}
    shell(step["run"], env=os.environ | {"CI": "true", "GITHUB_RUN_ID": "41"})
    assert Path("ran").read_text() == "deploy deployer\n"
    assert client.history("acme", "deployer")[-1].summary == "run 41"


def test_the_skills_commands(client):
    identity, *steps, release = examples(SKILL, "sh")
    shell("\n".join([identity, *steps]), "-e")
    shell(
        "\n".join([identity, release]),
        "-e",
        env=os.environ | {"WATCHBILL_AGENT": "relief-reviewer"},
    )
    assert kinds(client, "reviewer") == "defined claimed handed_off claimed released"


def test_the_skill_keeps_to_the_agent_skills_format():
    _, frontmatter, body = (DOCS / SKILL).read_text().split("---\n", 2)
    fields = yaml.safe_load(frontmatter)
    assert set(fields) == {"name", "description", "compatibility"}
    assert fields["name"] == (DOCS / SKILL).parent.name
    assert len(fields["description"]) <= 1024 and len(fields["compatibility"]) <= 500
    assert len(body.splitlines()) < 500


def test_schedules(client, served, monkeypatch):
    for name in ("WATCHBILL_URL", "WATCHBILL_KEY"):
        monkeypatch.delenv(name)
    Path("triage.sh").write_text("#!/bin/sh\n[ -e once ] && echo no space left && exit 3; : > once")
    Path("triage.sh").chmod(0o755)
    operator = {"WATCHBILL_HOME": str(served.home), "SERVICE_URL": served.url}
    shell("".join(examples("schedules.md", "sh")), "-e", env=os.environ | operator)
    failure = client.status("acme", "triage").last_failure
    assert (failure.agent, failure.exit_code, failure.output) == ("ping", 3, "no space left")
