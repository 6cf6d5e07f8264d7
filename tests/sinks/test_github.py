"""The sink that starts a workflow."""

import os
import subprocess
import time

import pytest

from tests.sinks.samples import alert
from tests.support.github import TOKEN
from tests.support.world import run_command
from tests.upgrade.conftest import OLD
from watchbill.repository.sinks import load_sinks


def add(world, github, more=""):
    world.ok(f"sinks add respawn {github.options} {more}")
    return load_sinks(world.ctx).named["respawn"]


@pytest.mark.parametrize(
    ("narrowed", "chain", "runs"),
    [
        ("", "--maintainer respawn --escalate-to lead,omar", [1, 1, 1]),
        ("--maintainer respawn", "--maintainer respawn --escalate-to lead,omar", [1, 1, 1]),
        ("--maintainer respawn", "--maintainer maya --escalate-to respawn,omar", [0, 1, 1]),
    ],
)
def test_a_round_of_the_chain_starts_one_run(world, github, narrowed, chain, runs):
    add(world, github, narrowed)
    world.ok(f"roles define acme pager --sla-hours 1 {chain}")
    for wait, count in zip(("61m", "16m", "16m"), runs, strict=True):
        world.wait(wait)
        world.ok("escalate")
        assert len(github.runs) == count
    (incident,) = world.ok("alerts list acme --json").json
    for command in ("alerts ack acme pager", "roles claim acme pager --agent ada"):
        world.ok(command)
        world.ok("escalate")
    assert github.runs == [{"team": "acme", "role": "pager", "incident": incident["id"]}]


@pytest.mark.parametrize("kind", ["contested", "unknown", "failing"])
def test_trouble_that_a_replacement_cannot_mend_starts_nothing(world, github, kind):
    assert not add(world, github).hears(alert(kind=kind))


def test_a_test_starts_nothing(world, github):
    add(world, github)
    world.ok("sinks test respawn")
    assert (len(github.receiver.requests), github.runs) == (1, [])


@pytest.mark.parametrize(
    ("wrong", "refusing", "named"),
    [
        ("--secret other", None, "token is wrong"),
        ("--workflow other.yml", None, "check the repository"),
        ("", (403, "Resource not accessible by personal access token", {}), "Actions: write"),
        ("", (422, "Workflow does not have 'workflow_dispatch' trigger", {}), "enabled"),
    ],
)
def test_a_test_says_what_is_wrong(world, github, wrong, refusing, named):
    sink = add(world, github, wrong)
    github.refusing = refusing
    ran = world.run("sinks test respawn")
    assert ran.code == 1
    assert named in ran.err
    assert TOKEN not in ran.err + world.ok("sinks list --json").out
    assert world.ctx.send(sink, [alert()]).permanent


@pytest.mark.parametrize(
    ("status", "message", "headers", "wait"),
    [
        (403, "", {"retry-after": "7"}, 7),
        (403, "", {"x-ratelimit-remaining": "0"}, 900),
        (403, "You have exceeded a secondary rate limit.", {"x-ratelimit-remaining": "9"}, 60),
        (429, "", {}, 60),
    ],
)
def test_a_rate_limit_is_pacing(world, github, status, message, headers, wait):
    github.refusing = status, message, headers | {"x-ratelimit-reset": int(time.time()) + 900}
    refusal = world.ctx.send(add(world, github), [alert()])
    assert (refusal.throttled, refusal.permanent) == (True, False)
    assert refusal.retry_after_seconds == pytest.approx(wait, rel=0.05)


@pytest.mark.parametrize(
    ("wrong", "named"),
    [
        ("--repository agents", "OWNER/NAME"),
        ("--repository acme/..", "OWNER/NAME"),
        ("--workflow Respawn", "respawn.yml"),
        ("--ref 'a b'", "branch"),
        ("--secret ''", "token"),
        ("--url https://github.com/acme/agents", "root of GitHub's API"),
        ("--url http://github.example/api/v3", "https"),
        ("--kind slack", "only for a github sink"),
    ],
)
def test_a_slip_is_named(world, github, wrong, named):
    ran = world.run(f"sinks add respawn {github.options} {wrong}")
    assert ran.code
    assert named in ran.err


def test_the_last_releases_check_passes_a_team_with_github_and_apprise_sinks(
    served, github, monkeypatch
):
    monkeypatch.setenv("WATCHBILL_HOME", str(served.home))
    for command in (
        f"sinks add respawn {github.options}",
        "sinks add chat --kind apprise --url json://127.0.0.1:9",
        "roles define acme pager --maintainer maya",
    ):
        assert run_command(command).code == 0
    env = os.environ | served.env("read")
    done = subprocess.run([OLD, "check", "acme"], env=env, capture_output=True, text=True)
    assert done.returncode == 0, done
