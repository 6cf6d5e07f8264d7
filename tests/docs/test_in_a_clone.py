"""The examples that install, serve from or work on a clone. They need the package index."""

import contextlib
import os
import re
import signal
import subprocess
import sys

import httpx
import pytest

from tests.docs.examples import ROOT, starting_with
from tests.docs.scenes import RUN_BY
from tests.support.checkout import fresh_checkout
from tests.support.ministack import tool
from tests.support.serving import eventually
from tests.support.stack import run, user_env

pytestmark = pytest.mark.xdist_group("clone")

# make takes these as made. They take minutes to install, and `make test` has the same rules.
MADE = (
    *("browser", "build", ".tools/queue-peers", ".tools/hosts/installed", ".tools/bin/uv"),
    *(".tools/bin/ministack", ".tools/bin/watchbill-0.1.0", ".tools/bin/watchbill-0.2.0"),
)
# By how an example starts: what makes it short, what follows it, and what the two must print.
SHORT_RUNS = {
    "make install": ({}, ".venv/bin/watchbill --version", "watchbill, version"),
    "make format": ({}, "", r"(?s)files left unchanged.*tests\.stack\.permissions"),
    "make soak": ({"ARGS": "--steps 1 --jobs 1"}, "", "Every promise held"),
    "make bench": ({"ARGS": "operations:status,HTTP,10"}, "", r"status, mistyped +10 "),
    "pip install .": ({"PIP_NO_COMPILE": "1"}, "", "installed watchbill-"),
    "uv tool install": ({}, "$UV_TOOL_BIN_DIR/watchbill --version", "watchbill, version"),
}
SERVERS = {"make run": "curl ", "make demo": "harbor"}


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    folder = fresh_checkout(tmp_path_factory.mktemp("reader") / "clone")
    (folder / ".tools" / "bin").mkdir(parents=True)
    (folder / ".tools" / "bin" / "uv").symlink_to(tool("uv"))
    (folder / ".tools" / "watchbill-0.1.0").symlink_to(ROOT / ".tools" / "watchbill-0.1.0")
    return folder


def typed(example, clone, home, variables):
    """The command and the options that run an example, and install nothing outside `home`."""
    old = " ".join(f"--old-file={each}" for each in MADE)
    # pip would take long over the dependencies, which the other installs try.
    script = f"""make() {{ command make {old} "$@"; }}
        uv() {{ .tools/bin/uv "$@"; }}
        pip() {{ uv venv -q --seed {home}/venv && {home}/venv/bin/pip "$@" --no-deps; }}
        {example.replace("/path/to/clone", str(clone))}"""
    env = user_env() | {name: os.environ[name] for name in os.environ if name.startswith("AWS_")}
    env |= {"WATCHBILL_HOME": str(home / "home"), "UV_PYTHON": sys.executable}
    env |= {"UV_TOOL_DIR": str(home / "tools"), "UV_TOOL_BIN_DIR": str(home / "bin")}
    return ("bash", "-ec", script), {"cwd": clone, "env": env | variables}


def test_each_example_that_is_left_to_this_file_is_run():
    assert {*SHORT_RUNS, *SERVERS} == set(RUN_BY["docs/test_in_a_clone.py"])


@pytest.mark.parametrize("start", SHORT_RUNS)
def test_an_example_that_ends(start, clone, tmp_path):
    variables, after, pattern = SHORT_RUNS[start]
    for example in starting_with(start):
        command, options = typed(f"{example}\n{after}", clone, tmp_path, variables)
        shown = run(*command, **options, check=True).stdout
        assert re.search(pattern, shown), shown


@pytest.mark.parametrize("start", SERVERS)
def test_an_example_that_serves_until_it_is_stopped(start, clone, tmp_path):
    (example,), log = starting_with(start), tmp_path / "log"
    command, options = typed(example, clone, tmp_path, {"ARGS": "--port 0", "BROWSER": "true"})
    with log.open("wb") as output:
        shell = subprocess.Popen(
            command, stdout=output, stderr=output, start_new_session=True, **options
        )

    def url():
        assert shell.poll() is None, log.read_text()
        return re.search(r"http://127\.0\.0\.1:\d+(?=\D)", log.read_text())

    try:
        assert "<script" in httpx.get(eventually(url, 120)[0]).text
        eventually(lambda: SERVERS[start] in log.read_text())
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)
        shell.wait()
