"""0.2.0's command, Python client and health action work against today's service."""

import json
import os
import subprocess

import pytest
import yaml

from tests.support.serving import eventually
from tests.support.stack import user_env
from tests.support.world import run_command
from tests.upgrade.conftest import OLD, RELEASE, run_program
from tests.workflows.runner import run_steps

HOLD = ("hold", "acme", "job", "--agent", "ann")


@pytest.fixture(params=["serve", pytest.param("stack", marks=pytest.mark.xdist_group("stack"))])
def service(request, monkeypatch):
    """Points the environment, and so both releases' programs, at a service."""
    if request.param == "serve":
        env = request.getfixturevalue("served").env()
    else:
        stack = request.getfixturevalue("stack")
        # The emulator runs no schedule, and `check` fails a service that has never swept.
        stack.scheduled_sweep()
        env = stack.caller_env(stack.key("acme"))
    for name, value in env.items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def job(service):
    new("roles define acme job --policy exclusive --maintainer maya --alert-after-failures 1")


def new(command):
    ran = run_command(f"{command} --json")
    assert ran.code == 0, ran
    return ran.json


def test_every_method_of_the_python_client(service):
    run_program("use_old_client.py")


def test_claim_beat_status_and_check(old, job):
    old("check", "acme", "--require", "job", code=3)
    assert json.loads(old("roles", "claim", "acme", "job", "--agent", "ann", "--json"))["token"]
    old("presence", "beat", "acme", "--agent", "ann")
    assert "ann" in old("roles", "status", "acme", "job")
    old("check", "acme", "--require", "job")
    old("roles", "claim", "acme", "job", "--agent", "bob", code=4)
    assert "CONTESTED" in old("roles", "status", "acme", "job")


def test_mail_waits_and_a_handoff(old, job):
    old("roles", "wait", "acme", "job", "--until", "held", "--timeout", "1s", code=4)
    old("roles", "claim", "acme", "job", "--agent", "ann", "--wait", "30s")
    old("roles", "wait", "acme", "job", "--until", "held")
    old("roles", "handoff", "acme", "job", "--agent", "ann", "--to", "bob", "-m", "Yours.")
    old("inbox", "wait", "acme", "bob", "--timeout", "30s")
    assert "handoff" in old("inbox", "list", "acme", "bob")
    assert "Yours." in old("roles", "claim", "acme", "job", "--agent", "bob", "--json")
    assert "bob" in old("roles", "list", "acme")
    old("roles", "release", "acme", "job", "--agent", "bob")
    assert "released" in old("roles", "history", "acme", "job")
    assert "job" in old("report", "acme")


def test_a_failing_role_is_read_and_its_alert_acknowledged(old, job):
    old(*HOLD, "--", "false", code=1)
    old("escalate", "acme")
    assert "failing" in old("alerts", "list", "acme").lower()
    old("alerts", "ack", "acme", "job", "--agent", "maya")
    assert new("alerts list acme")[0]["ack"]["by"] == "maya"
    assert "job" in old("check", "acme", "--require", "job", code=3)
    assert "VACANT" in old("roles", "status", "acme", "job")


def test_hold_passes_on_the_exit_code_and_releases(old, job):
    old(*HOLD, "--", "sh", "-c", 'test -n "$WATCHBILL_TOKEN" && exit 7', code=7)
    assert new("roles status acme job")["status"] == "VACANT"


def test_a_release_inside_the_command_is_no_loss(old, job):
    old(*HOLD, "--", OLD, "roles", "release", "acme", "job")
    assert new("roles status acme job")["status"] == "VACANT"


def test_an_eviction_ends_the_command(tmp_path, job):
    started = tmp_path / "started"
    work = ["sh", "-c", 'touch "$0"; exec sleep 60', started]
    with subprocess.Popen([OLD, *HOLD, "--ttl", "5s", "--", *work]) as hold:
        try:
            eventually(started.exists)
            new("roles evict acme job --agent ann")
            assert hold.wait(30) == 4
        finally:
            hold.terminate()


@pytest.mark.parametrize("service", ["serve"], indirect=True)
def test_the_health_action(old, job, tmp_path):
    folder = RELEASE / ".github" / "actions" / "role-health"
    steps = yaml.safe_load((folder / "action.yml").read_text())["runs"]
    inputs = {
        "url": os.environ["WATCHBILL_URL"],
        "key": os.environ["WATCHBILL_KEY"],
        "team": "acme",
    }
    context = {f"inputs.{name}": value for name, value in inputs.items()}

    def use(require=""):
        context["inputs.require"] = require
        env = user_env() | {"GITHUB_ACTION_PATH": str(folder)}
        result = run_steps(steps, context, env, tmp_path)
        return result.status, result.outputs("check").get("healthy")

    assert use() == (0, "true")
    old(*HOLD, "--", "false", code=1)
    assert use("job") == (3, "false")
