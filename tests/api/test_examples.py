"""The files in docs/examples for running `serve`, in the programs that they are for."""

import os
import shlex
import shutil
import ssl
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import pytest
import trustme

from tests.support.ministack import free_port
from tests.support.serving import eventually, serving

EXAMPLES = Path(__file__).parents[2] / "docs" / "examples"
MAIN = """daemon off; master_process off; pid {0}/pid; events {{}}
http {{ client_body_temp_path {0}/t; proxy_temp_path {0}/t; fastcgi_temp_path {0}/t;
uwsgi_temp_path {0}/t; scgi_temp_path {0}/t; access_log off; {1} }}"""


def program(name):
    found = shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin")
    return found or pytest.skip(f"{name} is not installed")


def example(name, changes):
    text = (EXAMPLES / name).read_text()
    for old, new in changes.items():
        assert old in text
        text = text.replace(old, new)
    return text


@contextmanager
def nginx(served, folder, prefix):
    authority, port = trustme.CA(), free_port()
    certificate = authority.issue_cert("127.0.0.1")
    certificate.cert_chain_pems[0].write_to_path(folder / "fullchain.pem")
    certificate.private_key_pem.write_to_path(folder / "privkey.pem")
    authority.configure_trust(tls := ssl.create_default_context())
    changes = {
        "listen 443": f"listen 127.0.0.1:{port}",
        "127.0.0.1:8765": served.url.removeprefix("http://"),
        "/etc/ssl/watchbill": str(folder),
        "/var/log/nginx": str(folder),
        "location / {": f"location {prefix}/ {{",
        'Prefix ""': f'Prefix "{prefix}"',
    }
    (folder / "nginx.conf").write_text(MAIN.format(folder, example("nginx.conf", changes)))
    process = subprocess.Popen([program("nginx"), "-e", "stderr", "-c", folder / "nginx.conf"])
    url, headers = f"https://127.0.0.1:{port}{prefix}", {"authorization": f"Bearer {served.key()}"}

    def up():
        assert process.poll() is None
        with suppress(httpx.TransportError):
            return http.get("/healthz").is_success

    try:
        with httpx.Client(base_url=url, headers=headers, verify=tls, timeout=30) as http:
            eventually(up)
            yield url, http
    finally:
        process.kill()
        process.wait()


@pytest.mark.parametrize("prefix", ["", "/wb"])
def test_nginx_passes_waits_and_forwarded_headers_and_logs_no_token(served, tmp_path, prefix):
    claim = {"team": "acme", "role": "pager", "agent": "ann", "session": "a"}
    with nginx(served, tmp_path, prefix) as (url, http), ThreadPoolExecutor() as pool:
        assert set(http.get("/v1/endpoints").json().values()) == {url}
        assert http.get("/").headers["content-encoding"] == "gzip"
        http.post("/v1/define", json={"team": "acme", "role": "pager", "policy": "exclusive"})
        http.post("/v1/claim", json=claim).raise_for_status()
        second = claim | {"agent": "bob", "wait_seconds": 25}
        waiting = pool.submit(http.post, "/v1/claim", json=second)
        eventually(lambda: http.get("/v1/status?team=acme&role=pager").json()["waiting"])
        assert not waiting.done()
        http.post("/v1/release", json=claim).raise_for_status()
        assert waiting.result().json()["granted"]
        assert http.post("/v1/claim", content=b" " * 1_100_000).json()["code"] == "too_large"

        http.get("/v1/roles", headers={"authorization": "", "x-forwarded-for": "made-up"})
        eventually(lambda: "refused" in served.log.read_text())
        assert "made-up" not in served.log.read_text()
        served.process.kill()
        served.process.wait()
        assert http.get("/ping/s3cret/start").status_code == 502
        assert http.get("/ack?token=s3cret").status_code == 502
        eventually(lambda: "/ack 502" in (tmp_path / "watchbill.log").read_text())
    assert not any("s3cret" in log.read_text() for log in tmp_path.glob("watchbill*.log"))


def test_systemd_accepts_the_unit_and_serve_accepts_its_options(tmp_path):
    text = example("watchbill.service", {"/opt/watchbill/.venv": sys.prefix})
    (unit := tmp_path / "watchbill.service").write_text(text)
    ran = subprocess.run([program("systemd-analyze"), "verify", unit], capture_output=True)
    assert ran.returncode == 0 and b"watchbill" not in ran.stdout + ran.stderr, ran
    _, verb, *options = shlex.split(text.partition("ExecStart=")[2].splitlines()[0])
    with serving(tmp_path / "server", *options) as server:
        assert verb == "serve"
        eventually(lambda: httpx.get(f"{server.url}/healthz").is_success)
