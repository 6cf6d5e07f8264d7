"""However many callers come with no good key, and whatever they send, `serve` stays small."""

import re
import signal
import socket
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx
import pytest

from tests.support.serving import eventually
from tests.support.world import run_command
from watchbill.api.app import App
from watchbill.api.asgi import KEYLESS_BYTES
from watchbill.api.uvicorn_protocol import allowed_files
from watchbill.fold.limits import REQUEST_BYTES
from watchbill.operations.catalog import BY_PATH

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")

CALLERS = 600
MOST_GROWTH_MB = 60


def head(line, *headers):
    return "\r\n".join([f"{line} HTTP/1.1", "Host: x", *headers, "", ""]).encode()


def upload(line, *headers, size=REQUEST_BYTES):
    return head(line, f"Content-Length: {size}", *headers) + bytes(size - 100)


def megabytes(served, name):
    status = Path(f"/proc/{served.process.pid}/status").read_text()
    return int(re.search(rf"{name}:\s+(\d+)", status)[1]) / 1024


def growth(served, requests):
    """The server is stopped while the crowd gathers, so that it meets them all at once."""
    allowed_files()
    url = httpx.URL(served.url)
    eventually(lambda: httpx.get(f"{served.url}/healthz").is_success)
    before = megabytes(served, "VmRSS")
    with ExitStack() as crowd:
        served.process.send_signal(signal.SIGSTOP)
        for number in range(CALLERS):
            caller = crowd.enter_context(socket.create_connection((url.host, url.port), 30))
            caller.setblocking(False)
            with suppress(BlockingIOError):
                caller.send(requests[number % len(requests)])
        served.process.send_signal(signal.SIGCONT)
        claim = {"team": "acme", "role": "pager", "agent": "ann"}
        with httpx.Client(headers={"authorization": f"Bearer {served.key()}"}, timeout=60) as http:
            for _ in range(20):
                assert http.post(f"{served.url}/v1/claim", json=claim).json()["granted"]
        peak = megabytes(served, "VmHWM")
    assert "Traceback" not in served.log.read_text()
    return peak - before


def test_long_bodies_on_every_path(served, world):
    paths = [*BY_PATH, *App(world.service).pages, "/healthz", "/metrics", "/unknown"]
    lines = [f"{method} {path}" for path in paths for method in ("POST", "GET", "OPTIONS")]
    assert len(lines) <= CALLERS
    assert growth(served, list(map(upload, lines))) < MOST_GROWTH_MB


def test_long_bodies_with_a_key_that_was_revoked(served, monkeypatch):
    key = served.key()
    monkeypatch.setenv("WATCHBILL_HOME", str(served.home))
    assert run_command(f"keys revoke {key.split('_')[1]}").code == 0
    headers = {"authorization": f"Bearer {key}"}
    assert httpx.get(f"{served.url}/v1/roles", headers=headers).status_code == 401
    request = upload("POST /v1/import", f"Authorization: Bearer {key}")
    assert growth(served, [request]) < MOST_GROWTH_MB


CROWDS = {
    "forms": upload("POST /ack", "A: " + "a" * 60_000, size=KEYLESS_BYTES),
    "headers that never end": head("GET /", *["A: b"] * 10_000)[:-2],
    "requests sent together": head("GET /healthz") * 600,
}


@pytest.mark.parametrize("kind", CROWDS)
def test_what_is_within_each_limit_is_bounded_in_all(served, kind):
    assert growth(served, [CROWDS[kind]]) < MOST_GROWTH_MB


def test_callers_with_a_key_are_outside_the_budget(served):
    url, key = httpx.URL(served.url), served.key()
    headers = {"authorization": f"Bearer {key}"}
    httpx.get(f"{served.url}/v1/roles?team=acme", headers=headers).raise_for_status()
    request = upload("POST /v1/import", f"Authorization: Bearer {key}")
    with ExitStack() as crowd:
        address = url.host, url.port
        callers = [crowd.enter_context(socket.create_connection(address, 30)) for _ in range(40)]
        for caller in callers:
            caller.sendall(request)
        for caller in callers:
            caller.sendall(bytes(100))
            assert caller.recv(12) == b"HTTP/1.1 400"
