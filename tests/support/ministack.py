"""ministack, a local AWS emulator, on a free loopback port."""

import contextlib
import os
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import httpx
import pytest

ROOT = Path(__file__).resolve().parents[2]
START_SECONDS = 60


def tool(name):
    """The path of a command that `make tools` installed."""
    path = ROOT / ".tools" / "bin" / name
    if not path.exists():
        raise RuntimeError(f"{name} is not installed: run `make tools`")
    return str(path)


def free_port():
    """A port that the kernel gives nobody else for a minute, since it is left in TIME_WAIT.

    A server that sets SO_REUSEADDR, as all of ours do, can still ask for it by number.
    """
    with socket.create_server(("127.0.0.1", 0)) as probe:
        with socket.create_connection(probe.getsockname()):
            probe.accept()[0].close()
        return probe.getsockname()[1]


@contextlib.contextmanager
def running_ministack(*, enforce_iam=False):
    """Run an empty ministack and give its endpoint URL."""
    port = free_port()
    endpoint = f"http://127.0.0.1:{port}"
    command = [tool("ministack")]
    if enforce_iam:
        # -P, or this file would shadow the ministack package.
        python = Path(command[0]).resolve().with_name("python")
        command = [python, "-P", Path(__file__).with_name("enforcing_ministack.py")]
    with tempfile.TemporaryDirectory(prefix="ministack-") as scratch:
        # Functions inherit this environment, so it holds nothing of the caller's.
        env = {
            "PATH": os.environ["PATH"],
            "HOME": scratch,
            "TMPDIR": scratch,
            "AUTH": str(enforce_iam).lower(),
            "AWS_EC2_METADATA_DISABLED": "true",
            "BIND_HOST": "127.0.0.1",
            "GATEWAY_PORT": str(port),
            "IOT_MTLS_ENABLED": "0",
            "LOG_LEVEL": "WARNING",
            "SFTP_ENABLED": "0",
        }
        log = Path(scratch, "ministack.log")
        with log.open("wb") as output:
            server = subprocess.Popen(
                command,
                env=env,
                cwd=scratch,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
        try:
            _wait_until_up(server, endpoint, log)
            yield endpoint
        finally:
            # The whole group: each warm function is a child process.
            with contextlib.suppress(ProcessLookupError):
                os.killpg(server.pid, signal.SIGKILL)
            server.wait()


def _wait_until_up(server, endpoint, log):
    deadline = time.monotonic() + START_SECONDS
    with httpx.Client(base_url=endpoint, trust_env=False) as http:
        while server.poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(httpx.TransportError):
                if http.get("/_ministack/health").is_success:
                    return
            time.sleep(0.05)
    raise RuntimeError(f"ministack did not start:\n{log.read_text()}")


@pytest.fixture(scope="session")
def ministack():
    """The endpoint URL of a ministack that accepts any credentials."""
    with running_ministack() as endpoint:
        yield endpoint
