"""The ways a user gets Watchbill, each from nothing. These need the package index."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import tomllib
from pathlib import Path

import httpx
import pytest

from tests.support.checkout import fresh_checkout
from tests.support.ministack import tool
from tests.support.serving import eventually, serving
from tests.support.stack import run, user_env


@pytest.fixture
def checkout(tmp_path):
    return fresh_checkout(tmp_path / "checkout")


def wheel(checkout):
    run(tool("uv"), "build", "--wheel", env=user_env(), cwd=checkout, check=True)
    (built,) = (checkout / "dist").glob("*.whl")
    return built


def git_url(checkout):
    return f"git+{checkout.as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_the_command_and_serve_work_outside_the_checkout(source, checkout, tmp_path):
    venv, env = tmp_path / "venv", user_env()
    uv = {"env": env, "cwd": tmp_path, "check": True}
    run(tool("uv"), "venv", "--python", sys.executable, venv, **uv)
    run(tool("uv"), "pip", "install", "--python", venv, source(checkout), **uv)
    checkout.rename(tmp_path / "gone")
    command = venv / "bin" / "watchbill"
    env["WATCHBILL_HOME"] = str(tmp_path / "home")

    def watchbill(*args, **variables):
        done = run(command, *args, "--json", env=env | variables, cwd=tmp_path, check=True)
        return json.loads(done.stdout)

    # Listing the verbs imports each one, and so finds a dependency that only developers have.
    assert "escalate" in run(command, "--help", env=env, cwd=tmp_path, check=True).stdout
    add = ("sinks", "add", "chat", "--kind", "apprise", "--url", "json://127.0.0.1:9")
    refused = run(command, *add, env=env, cwd=tmp_path)
    assert refused.returncode
    assert "pip install '.[apprise]'" in refused.stderr
    watchbill("roles", "define", "acme", "reviewer", "--maintainer", "maya")
    assert watchbill("roles", "claim", "acme", "reviewer", "--agent", "ada")["granted"]

    with serving(tmp_path / "home", command=[command], cwd=tmp_path) as served:
        status = watchbill("roles", "status", "acme", "reviewer", **served.env("read"))
        assert status["fresh_holders"] == ["ada"]
        assert httpx.get(f"{served.url}/openapi.json").is_success
        assert "<script" in httpx.get(served.url).text


def readme_example(checkout):
    return (checkout / "README.md").read_text().partition("```sh")[2].partition("```")[0]


def assert_replied_and_paged(shown):
    assert "Release 2.4 is built" in shown
    assert "Role builder in team/acme is vacant" in shown


def test_the_readme_works_on_the_lowest_versions_that_are_allowed(checkout, tmp_path):
    project = tomllib.loads((checkout / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    for requirement in sum(extras.values(), project["dependencies"]):
        assert ">=" in requirement, "give it a lowest version"
    home, command = tmp_path / "home", checkout / ".venv" / "bin" / "watchbill"
    there = {"env": user_env() | {"WATCHBILL_HOME": str(home)}, "cwd": checkout, "check": True}
    run(tool("uv"), "venv", "--python", sys.executable, **there)
    lowest = ("--resolution", "lowest-direct", "--all-extras", "-r", "pyproject.toml")
    run(tool("uv"), "pip", "install", "--python", ".venv", *lowest, ".", **there)
    # Listing the verbs imports each one, and a refusal takes another way through click.
    assert "escalate" in run(command, "--help", **there).stdout
    mistyped = run(command, "roles", "clam", **there | {"check": False})
    assert mistyped.returncode == 2 and "Traceback" not in mistyped.stderr
    with serving(home, command=[command], cwd=tmp_path) as served:
        assert_replied_and_paged(run("sh", "-ec", readme_example(checkout), **there).stdout)
        assert httpx.get(f"{served.url}/metrics").is_success
    assert "Traceback" not in served.log.read_text()


def test_make_service_takes_no_python_from_the_installers_home(checkout, tmp_path):
    own = tmp_path / "own"
    run(sys.executable, "-m", "venv", "--copies", "--without-pip", own, env=user_env(), check=True)
    env = user_env() | {"UV_PYTHON": str(own / "bin" / "python")}
    env["PATH"] = f"{own / 'bin'}{os.pathsep}{env['PATH']}"
    run("make", "service", env=env, cwd=checkout, check=True)
    python = (checkout / ".venv" / "bin" / "python").resolve()
    assert not {Path("/root"), Path("/home"), own} & {*python.parents}
    run(checkout / ".venv" / "bin" / "watchbill", "--version", env=env, check=True)


def test_the_readme_takes_a_fresh_clone_to_a_finished_job_and_a_page(checkout, tmp_path):
    log, env = tmp_path / "log", user_env() | {"WATCHBILL_HOME": str(tmp_path / "home")}
    with log.open("wb") as output:
        make = subprocess.Popen(
            ["make", "run", "ARGS=--port 0"],
            cwd=checkout,
            env=env,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )

    def first_call():
        """The lines that `serve` suggests: one that sets the key, and a curl that uses it."""
        assert make.poll() is None, log.read_text()
        lines = [line.strip() for line in log.read_text().splitlines()]
        script = "\n".join(line for line in lines if line.startswith((". ", "curl ")))
        return "curl " in script and script

    try:
        reply = run("sh", "-c", eventually(first_call, 240), env=env, check=True)
        shown = run("sh", "-ec", readme_example(checkout), env=env, cwd=checkout, check=True).stdout
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(make.pid, signal.SIGKILL)
        make.wait()
    assert json.loads(reply.stdout)["liveness"] == "live"
    assert_replied_and_paged(shown)
    assert not (checkout / ".venv" / "bin" / "pytest").exists()
