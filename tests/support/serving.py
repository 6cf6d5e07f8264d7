"""A real `watchbill serve` process on loopback."""

import os
import re
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

from watchbill.fold.access import Scope
from watchbill.service.deployment import Deployment
from watchbill.service.keys import create_key

WATCHBILL = (sys.executable, "-m", "watchbill")


@dataclass
class Served:
    url: str
    home: Path
    process: subprocess.Popen
    log: Path

    def key(self, scope="admin", team="acme", **options):
        return create_key(Deployment(self.home).service.context, team, Scope(scope), **options)[1]

    def env(self, scope="admin", team="acme"):
        """The variables that point the command at this server."""
        return {"WATCHBILL_URL": self.url, "WATCHBILL_KEY": self.key(scope, team)}


def hurried(change):
    """The command, after a change to one of the API's limits."""
    modules = "from watchbill.api import asgi, group_commit, server"
    start = "import runpy; runpy.run_module('watchbill', run_name='__main__')"
    return sys.executable, "-c", f"{modules}; {change}; {start}"


def eventually(probe, seconds=30):
    """The first truthy result."""
    deadline = time.monotonic() + seconds
    while not (result := probe()):
        assert time.monotonic() < deadline, f"not within {seconds}s"
        time.sleep(0.02)
    return result


@contextmanager
def serving(home, *options, port=0, command=WATCHBILL, **popen):
    log = home.parent / f"serve-{os.urandom(4).hex()}.log"
    with log.open("wb") as output:
        process = subprocess.Popen(
            [*command, "serve", "--port", str(port), *options],
            env=os.environ | {"WATCHBILL_HOME": str(home)},
            stdout=output,
            stderr=output,
            **popen,
        )

    def url():
        assert process.poll() is None, log.read_text()
        found = re.search(r"serving (http\S+) from", log.read_text())
        return found and found[1]

    try:
        yield Served(eventually(url, 60), home, process, log)
    finally:
        process.kill()
        process.wait()


@pytest.fixture
def served(tmp_path):
    with serving(tmp_path / "server") as server:
        yield server
