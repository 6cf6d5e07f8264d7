"""Both kinds of connection, against real sockets on loopback."""

import gzip
import os
import socket
import ssl
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress

import httpx
import pytest
import trustme

from watchbill import BadInput, Client
from watchbill.client.connections import Direct, NoResponseError, Pool, Request
from watchbill.client.remote import Remote
from watchbill.fold.errors import TooLarge
from watchbill.operations.catalog import BEAT

GET = Request("GET", "/", {})
OK = b"HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nok"


@pytest.fixture(params=[Pool, Direct])
def kind(request):
    return request.param


@contextmanager
def answering(kind, *connections, tls=None):
    """Each of `connections` lists the replies that one connection gets before it is closed."""
    closed = threading.Semaphore(0)

    def serve():
        for replies in connections:
            with suppress(OSError), listener.accept()[0] as plain:
                peer = tls.wrap_socket(plain, server_side=True) if tls else plain
                with peer:
                    for reply in replies:
                        peer.recv(65536)
                        peer.sendall(reply)
            closed.release()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        url = f"{'https' if tls else 'http'}://127.0.0.1:{listener.getsockname()[1]}"
        with closing(kind(url, 2)) as client:
            yield client, closed


def test_a_pooled_connection_is_used_again_until_the_server_closes_it(kind):
    with answering(kind, [OK, OK], [OK]) as (client, closed):
        assert [client.send(GET).content for _ in range(2)] == [b"ok"] * 2
        closed.acquire()
        assert client.send(GET).content == b"ok"


@pytest.mark.parametrize("reply", [b"", b"SSH-2.0\r\n", OK[:-1]])
def test_a_broken_reply_is_no_response(kind, reply):
    with answering(kind, [reply]) as (client, _), pytest.raises(NoResponseError) as raised:
        client.send(GET)
    assert not raised.value.timed_out


def test_a_compressed_reply_is_read():
    reply = b"HTTP/1.0 200 OK\r\ncontent-encoding: gzip\r\n\r\n" + gzip.compress(b"ok")
    with answering(Pool, [reply]) as (client, _):
        assert client.send(GET).content == b"ok"


@pytest.mark.parametrize(
    ("name", "trusted", "accepted"),
    [("127.0.0.1", True, True), ("127.0.0.1", False, False), ("wb.example", True, False)],
)
def test_a_certificate_must_be_trusted_and_for_the_host(
    kind, tmp_path, monkeypatch, name, trusted, accepted
):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert(name).configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    for setting in ("SSL_CERT_FILE", "SSL_CERT_DIR"):
        monkeypatch.delenv(setting, raising=False)
    if trusted:
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    with answering(kind, [OK], tls=tls) as (client, _):
        if accepted:
            assert client.send(GET).content == b"ok"
        else:
            with pytest.raises(NoResponseError, match="CERTIFICATE_VERIFY_FAILED"):
                client.send(GET)


@pytest.mark.parametrize(
    "url",
    [
        "http://a..b",
        "http://h:70000",
        "http://u@h",
        "http://h?q",
        "http://h/a b",
        "http://[",
        "h:9",
    ],
)
def test_an_unusable_url_is_refused(url):
    with pytest.raises(BadInput, match="URL is not usable"):
        Remote(url, "")


def test_a_proxy_and_an_international_name_are_left_to_httpx(monkeypatch):
    monkeypatch.setenv("no_proxy", "")
    monkeypatch.setenv("https_proxy", "http://127.0.0.1:9")
    assert Direct.can_reach("https://[::1]:9")
    assert not Direct.can_reach("https://wb.example")
    monkeypatch.setenv("no_proxy", "*")
    assert Direct.can_reach("https://wb.example")
    assert not Direct.can_reach("https://bücher.example")


def test_threads_get_their_own_replies_and_a_large_body_its_refusal(served, kind):
    remote = Remote(
        served.url, served.key(), transport=httpx.HTTPTransport() if kind is Pool else None
    )
    with Client(backend=remote, agent="ada") as client, ThreadPoolExecutor(8) as pool:
        roles = [f"role-{number}" for number in range(64)]
        assert [each.role for each in pool.map(lambda r: client.claim("acme", r), roles)] == roles
        request = BEAT.request(team="acme", agent="ada")
        request.summary = "x" * 3_000_000
        with pytest.raises(TooLarge):
            client.backend.call(BEAT, request)


def test_a_command_by_url_loads_no_httpx(served):
    script = (
        "import sys; from watchbill.cli.main import main; "
        "assert main(['presence', 'beat', 'acme']) == 0; "
        "assert not {'httpx', 'rich', 'sqlite3'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], env=os.environ | served.env(), check=True)
