"""`serve` behind a reverse proxy that gives it a path, or ends its TLS."""

import re
import ssl
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx
import pytest
import trustme

from tests.support.stack import user_env
from watchbill import Client
from watchbill.api.exchange import HttpRequest


@contextmanager
def reverse_proxy(upstream, tls=None):
    """Serves `upstream` at /wb/, and says nothing of the scheme."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            if not self.path.startswith("/wb/"):
                return self.send_error(404)
            reply = httpx.request(
                self.command,
                upstream + self.path.removeprefix("/wb"),
                headers={**self.headers, "x-forwarded-prefix": "/wb/"},
                content=self.rfile.read(int(self.headers.get("content-length", 0))),
                trust_env=False,
            )
            self.send_response(reply.status_code)
            for name, value in reply.headers.items():
                # httpx has decompressed the body.
                if name not in ("content-encoding", "content-length"):
                    self.send_header(name, value)
            self.end_headers()
            return self.wfile.write(reply.content)

        do_POST = do_GET

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}/wb"
        finally:
            server.shutdown()


def test_every_url_that_the_service_gives_keeps_the_prefix(served):
    key = served.key()
    with reverse_proxy(served.url) as url, Client(url, key, agent="ada") as client:
        for number in range(10):
            client.inbox_send("acme", "ada", f"part {number}", "x" * 250_000)
        with httpx.Client(headers={"authorization": f"Bearer {key}"}, trust_env=False) as http:
            assert set(http.get(f"{url}/v1/endpoints").json().values()) == {url}
            paths = http.get(f"{url}/openapi.json").json()["paths"]
            assert paths["/v1/claim"]["servers"] == [{"url": "/wb"}]
            first = http.get(f"{url}/v1/inbox?team=acme&member=ada")
            assert http.get(first.url.join(first.links["next"]["url"])).json()


def test_the_curl_recipe_and_the_client_stay_on_tls(served, tmp_path, monkeypatch):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(trusted := str(tmp_path / "ca.pem"))
    monkeypatch.setenv("SSL_CERT_FILE", trusted)
    recipes = (Path(__file__).parents[2] / "docs" / "recipes.md").read_text()
    recipe, key = re.findall(r"```sh\n(.*?)```", recipes, re.DOTALL)[0], served.key()
    with reverse_proxy(served.url, tls) as url, Client(url, key) as client:
        client.define("acme", "deployer", policy="exclusive")
        env = {"WATCHBILL_URL": url, "WATCHBILL_KEY": key, "CURL_CA_BUNDLE": trusted}
        subprocess.run(["sh", "-c", recipe], env=user_env() | env | {"no_proxy": "*"}, check=True)
        assert client.status("acme", "deployer").reason == "released"


@pytest.mark.parametrize(
    ("header", "prefix"),
    [
        (None, ""),
        ("/", ""),
        ("wb", "/wb"),
        ("/outer/, /wb", "/outer/wb"),
        ("//other.example/../x", "/other.example/x"),
        ("/a b>;?#\\", "/a%20b%3E%3B%3F%23%5C"),
    ],
)
def test_a_prefix_is_only_ever_a_path(header, prefix):
    headers = {"x-forwarded-prefix": header} if header is not None else {}
    assert HttpRequest("GET", "/", headers=headers).prefix == prefix
