"""The healing example's own steps, started by a real `serve` through a stand-in for GitHub."""

from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy

from tests.support.github import WORKFLOW
from tests.support.ministack import ROOT
from tests.support.serving import eventually, serving
from tests.support.stack import user_env
from tests.support.world import run_command
from tests.workflows.runner import run_steps

ROLE = "--help $(touch pwned) ##[error]forged"
AGENT = """#!/bin/sh
echo "$WATCHBILL_AGENT" >> started
echo "::error::forged"
until [ -e finish ]; do sleep 0.05; done
"""


def watchbill(*arguments):
    ran = run_command([*arguments[0].split(), "--json", *arguments[1:]])
    assert ran.code == 0, ran
    return ran.json


def run_workflow(inputs, run_id, url, key, workspace, **settings):
    context = {f"inputs.{name}": value for name, value in inputs.items()}
    context |= {"github.run_id": run_id, "vars.WATCHBILL_URL": url, "secrets.WATCHBILL_KEY": key}
    context |= {
        "github.token": "the job's",
        "secrets.WATCHBILL_REPOSITORY_TOKEN": "reads Watchbill",
    }

    def checkout(options):
        if "path" not in options:
            (workspace / "agent.sh").write_text(AGENT)
            (workspace / "agent.sh").chmod(0o755)
        else:
            assert options["token"] == "reads Watchbill"
            (workspace / options["path"]).symlink_to(ROOT)
        return {}

    workspace.mkdir()
    job = deepcopy(WORKFLOW["jobs"]["respawn"])
    job["steps"][-1]["env"] |= settings
    return run_steps(job, context, user_env(), workspace, {"actions/checkout": checkout})


def test_a_replacement_takes_the_role_and_nobody_is_paged(github, receiver, tmp_path, monkeypatch):
    home, first, second = (tmp_path / name for name in ("home", "first", "second"))
    monkeypatch.setenv("WATCHBILL_HOME", str(home))
    watchbill(f"sinks add respawn {github.options} --maintainer respawn")
    watchbill(f"sinks add pager --kind slack --url {receiver.url} --maintainer lead")
    chain = "--maintainer respawn --escalate-to lead"
    watchbill(f"roles define --policy exclusive --sla-hours 1s {chain}", "--", "acme", ROLE)

    with serving(home, "--sweep-every", "1s") as served, ThreadPoolExecutor() as runner:
        (inputs,) = eventually(lambda: github.runs)
        key = served.key("agent")
        running = runner.submit(run_workflow, inputs, "1", served.url, key, first)
        try:
            eventually(lambda: running.done() or (first / "started").exists(), 120)
            assert not running.done(), running.result().log
            status = watchbill("roles status", "--", "acme", ROLE)
            assert status["fresh_holders"] == ["respawn-1"]
            eventually(lambda: not watchbill("alerts list acme"))
            duplicate = run_workflow(inputs, "2", served.url, key, second)
            watchbill("escalate")
            assert (len(github.runs), receiver.requests) == (1, [])
            assert watchbill("inbox list acme lead") == []
        finally:
            (first / "finish").touch()
        result = running.result()

    assert (result.status, result.commands()) == (0, []), result.log
    assert (duplicate.status, [name for name, _ in duplicate.commands()]) == (0, ["warning"])
    assert not (second / "started").exists()
    assert not (first / "pwned").exists()


def test_a_run_gives_the_role_up_before_github_kills_it(tmp_path, monkeypatch):
    monkeypatch.setenv("WATCHBILL_HOME", str(tmp_path / "home"))
    watchbill("roles define acme pager --policy exclusive")
    inputs = {"team": "acme", "role": "pager", "incident": "wb_1"}
    with serving(tmp_path / "home") as served:
        key = served.key("agent")
        result = run_workflow(inputs, "1", served.url, key, tmp_path / "run", RUN_FOR="5s")
    assert (result.status, [name for name, _ in result.commands()]) == (0, ["notice"]), result.log
    assert watchbill("roles history acme pager")[-1]["kind"] == "released"
    assert watchbill("roles list acme")[0]["failures"] == 0


def test_without_the_services_url_it_fails(tmp_path):
    inputs = {"team": "acme", "role": "pager", "incident": "wb_1"}
    result = run_workflow(inputs, "1", "", "", tmp_path / "run")
    assert result.status == 1
    assert "Set the repository variable WATCHBILL_URL" in result.log
