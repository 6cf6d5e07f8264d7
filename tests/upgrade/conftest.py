"""The real releases, which `make tools` installs from the repository's history."""

import os
import subprocess
from functools import partial
from pathlib import Path

import pytest

from tests.support.ministack import ROOT
from tests.support.receiver import receiver

__all__ = ["receiver"]

# Each release, by the format that it stores. Only the last one's programs have to keep working.
RELEASES = {1: ROOT / ".tools" / "watchbill-0.1.0", 2: ROOT / ".tools" / "watchbill-0.2.0"}
RELEASE = RELEASES[max(RELEASES)]


def command_of(release):
    return str(release / ".venv" / "bin" / "watchbill")


OLD = command_of(RELEASE)


def run_release(release, *arguments, code=0, **env):
    """Runs a release's command, which must exit with `code`, and returns what it printed."""
    done = subprocess.run(
        [command_of(release), *map(str, arguments)],
        env=os.environ | {name: str(value) for name, value in env.items()},
        capture_output=True,
        text=True,
        timeout=60,
    )
    assert done.returncode == code, done
    return done.stdout + done.stderr


def run_program(name, *arguments, env=None):
    """Runs a program of this folder on the last release's package and test support."""
    # The release has no test libraries of its own, so it finds ours after its own packages.
    start = (
        f"import runpy, sys; sys.path.append({str(Path(pytest.__file__).parents[1])!r}); "
        f"runpy.run_path({str(Path(__file__).with_name(name))!r}, run_name='__main__')"
    )
    python = RELEASE / ".venv" / "bin" / "python"
    done = subprocess.run(
        [python, "-c", start, *arguments], cwd=RELEASE, env=env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def old():
    return partial(run_release, RELEASE)
