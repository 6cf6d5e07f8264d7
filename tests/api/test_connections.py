"""HTTP as real callers write it, sent to `serve` byte for byte."""

import json
import re
import socket
import sys
import time
from contextlib import ExitStack, contextmanager
from http.client import parse_headers

import httpx
import pytest

from tests.support.serving import eventually, serving
from watchbill.api.asgi import KEYLESS_BYTES
from watchbill.api.uvicorn_protocol import HEADER_BYTES
from watchbill.fold.limits import REQUEST_BYTES
from watchbill.repository.layout import role_key
from watchbill.store.sqlite import SqliteStore

pytestmark = pytest.mark.xdist_group("connections")


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("connections") / "home") as served:
        served.bearer = f"Authorization: Bearer {served.key()}"
        yield served
    assert "Traceback" not in served.log.read_text()


@contextmanager
def connected(served):
    url = httpx.URL(served.url)
    with (
        socket.create_connection((url.host, url.port), timeout=20) as connection,
        connection.makefile("rb") as replies,
    ):
        yield connection.sendall, replies


def head(line, *headers):
    return "\r\n".join([line, "Host: x", *headers, "", ""]).encode()


def claim(served, role, *headers, **more):
    body = json.dumps({"team": "acme", "role": role, "agent": "ann"} | more).encode()
    length = f"Content-Length: {len(body)}"
    return head("POST /v1/claim HTTP/1.1", served.bearer, length, *headers), body


def reply(replies):
    status, headers = int(replies.readline().split()[1]), parse_headers(replies)
    body = replies.read(int(headers.get("content-length", 0)))
    return status, json.loads(body) if "json" in headers.get("content-type", "") else body or None


@pytest.mark.parametrize("query", ["値班", "%E5%80%A4%E7%8F%AD"])
def test_a_query_may_be_sent_as_it_was_typed(server, query):
    with connected(server) as (send, replies):
        for _ in range(2):
            send(head(f"GET /v1/st%61tus?team=acme&role={query} HTTP/1.1", server.bearer))
            assert reply(replies)[1]["role"] == "値班"


def test_a_request_is_the_same_however_it_is_cut_up(server):
    body = '{"team": "acme", "role": "値", "agent": "ann"}'.encode()
    start = head("POST /v1/claim HTTP/1.1", server.bearer, f"Content-Length: {len(body)}")
    sent = start + body
    with connected(server) as (send, replies):
        for cut in (5, *range(len(start) - 4, len(start) + 2), sent.index("値".encode()) + 1):
            send(sent[:cut])
            time.sleep(0.01)
            send(sent[cut:])
            assert reply(replies)[1]["role"] == "値"


def test_requests_sent_together_are_answered_in_order(server):
    status = head("GET /v1/status?team=acme&role=slow HTTP/1.1", server.bearer)
    with connected(server) as (send, replies):
        send(status + b"".join(claim(server, "slow")) + status)
        assert [reply(replies)[1]["status"] for _ in range(3)] == ["VACANT", "HELD", "HELD"]


def test_a_caller_that_has_stopped_sending_gets_its_reply_and_waits_no_longer(server):
    url = httpx.URL(server.url)
    wait = "GET /v1/wait?team=acme&until=mail&member=bo&wait_seconds=25 HTTP/1.1"
    for sent, field, value in (
        (b"".join(claim(server, "half")), "granted", True),
        (head(wait, server.bearer), "met", False),
    ):
        with socket.create_connection((url.host, url.port), timeout=10) as connection:
            connection.sendall(sent)
            connection.shutdown(socket.SHUT_WR)
            with connection.makefile("rb") as replies:
                assert reply(replies)[1][field] is value and replies.read() == b""


@pytest.mark.parametrize("key", [(), ("Authorization: Bearer wrong",)])
@pytest.mark.parametrize("expect", [(), ("Expect: 100-continue",)])
def test_an_upload_without_a_good_key_is_refused_before_its_body(server, key, expect):
    with connected(server) as (send, replies):
        send(head("POST /v1/import HTTP/1.1", f"Content-Length: {REQUEST_BYTES}", *key, *expect))
        assert reply(replies)[0] == 401


def test_a_caller_that_reads_only_after_its_upload_hears_the_refusal(server):
    length = f"Content-Length: {REQUEST_BYTES}"
    with connected(server) as (send, replies):
        send(head("POST /v1/import HTTP/1.1", length, "Connection: close") + bytes(REQUEST_BYTES))
        assert reply(replies)[0] == 401 and replies.read() == b""


def test_a_chunked_body_is_held_to_the_limit(server):
    start = head("POST /v1/import HTTP/1.1", server.bearer, "Transfer-Encoding: chunked")
    with connected(server) as (send, replies):
        send(start + b"%x\r\n" % (REQUEST_BYTES + 1) + bytes(REQUEST_BYTES + 1))
        assert reply(replies)[1]["code"] == "too_large"


def test_a_caller_that_asks_is_told_to_go_on_with_its_body(server):
    start, body = claim(server, "expecting", "Expect: 100-continue")
    with connected(server) as (send, replies):
        send(start)
        assert reply(replies) == (100, None)
        send(body)
        assert reply(replies)[1]["granted"]


def test_an_offer_of_http_2_is_passed_over_and_the_body_is_read(server):
    offer = ("Connection: Upgrade, HTTP2-Settings", "Upgrade: h2c", "HTTP2-Settings: AAMAAABk")
    with connected(server) as (send, replies):
        for outcome in ("granted", "refreshed"):
            send(b"".join(claim(server, "java", *offer)))
            assert reply(replies)[1]["outcome"] == outcome


def test_a_chunked_body_is_read_and_a_header_that_trails_it_is_not(server):
    _, body = claim(server, "chunked")
    line, chunked = "POST /v1/claim HTTP/1.1", "Transfer-Encoding: chunked"
    chunks = b"".join(b"1\r\n%c\r\n" % byte for byte in body) + b"0\r\n"
    with connected(server) as (send, replies):
        send(head(line, chunked) + chunks + server.bearer.encode() + b"\r\n\r\n")
        assert reply(replies)[0] == 401
        send(head(line, chunked, server.bearer) + chunks + b"\r\n")
        assert reply(replies)[1]["granted"]


@pytest.mark.parametrize(
    "sent",
    [
        head("GET /v1/endpoints HTTP/1.0", "Connection: keep-alive"),
        head("GET http://x/v1/endpoints HTTP/1.1", "Connection: close"),
    ],
)
def test_a_connection_is_closed_if_its_caller_expects_that(server, sent):
    with connected(server) as (send, replies):
        send(sent)
        assert reply(replies)[1]["claim"] == "http://x" and replies.read() == b""


UNREADABLE = {
    "TLS": (b"\x16\x03\x01\x02\x00\x01\x00\x01\xfc\x03\x03", 400),
    "HTTP/2": (b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", 400),
    "a tunnel": (head("CONNECT x:443 HTTP/1.1"), 400),
    "two lengths": (
        head("POST /v1/claim HTTP/1.1", "Content-Length: 2", "Transfer-Encoding: chunked"),
        400,
    ),
    "no path": (head("OPTIONS http:// HTTP/1.1"), 400),
    "long headers": (head("GET / HTTP/1.1", "A: " + "a" * HEADER_BYTES), 400),
    "one header many times": (head("GET / HTTP/1.1", *["A: b"] * 12_000), 400),
    "endless headers": (b"GET / HTTP/1.1\r\nA: " + b"a" * HEADER_BYTES, 400),
    "a long form": (
        head("POST /ack HTTP/1.1", f"Content-Length: {REQUEST_BYTES}") + bytes(2 * KEYLESS_BYTES),
        413,
    ),
    "a long body": (
        head("POST /v1/claim HTTP/1.1", f"Content-Length: {2**40}") + bytes(4 * REQUEST_BYTES),
        413,
    ),
}


@pytest.mark.parametrize("kind", UNREADABLE)
def test_what_cannot_be_read_is_refused_and_its_connection_closed(server, kind):
    sent, expected = UNREADABLE[kind]
    with connected(server) as (send, replies):
        send(sent)
        assert reply(replies)[0] == expected and replies.read() == b""


def test_a_write_is_done_and_logged_though_its_caller_does_not_stay(server):
    body = b'{"team": "acme", "role": "hasty", "policy": "exclusive"}'
    define = head("POST /v1/define HTTP/1.1", server.bearer, f"Content-Length: {len(body)}")
    store = SqliteStore(server.home / "watchbill.db")
    with store.transaction():
        with connected(server) as (send, _):
            send(define + body)
        time.sleep(0.2)
    eventually(lambda: 'write path="/v1/define" role="hasty"' in server.log.read_text())
    assert store.get(role_key("acme", "hasty"))
    store.close()


def test_a_caller_that_reads_late_gets_every_reply(server):
    with connected(server) as (send, replies):
        send(head("GET /openapi.json HTTP/1.1") * 100)
        time.sleep(0.3)
        assert all("paths" in reply(replies)[1] for _ in range(100))


@pytest.mark.skipif(sys.platform == "win32", reason="it has no limit on open files")
def test_more_silent_callers_than_there_are_files_do_not_shut_out_a_holder(tmp_path):
    command = ("sh", "-c", 'ulimit -n 100; exec "$@"', "sh", sys.executable, "-m", "watchbill")
    with serving(tmp_path / "server", command=command) as served, ExitStack() as crowd:
        served.bearer = f"Authorization: Bearer {served.key()}"
        for _ in range(200):
            send, replies = crowd.enter_context(connected(served))
            send(head("GET /v1/endpoints HTTP/1.1"))
            assert reply(replies)[0] == 200
        with connected(served) as (send, replies):
            send(b"".join(claim(served, "crowded")))
            assert reply(replies)[1]["granted"]


def test_each_request_on_a_connection_goes_by_its_own_headers(server):
    line = "GET /v1/roles?team=acme HTTP/1.1"
    proxied = "X-Forwarded-For: 10.9.9.9, 10.0.0.1"
    with connected(server) as (send, replies):
        for headers, status in (
            ((server.bearer,), 200),
            ((proxied,), 401),
            ((server.bearer, "authorization: c"), 401),
        ):
            send(head(line, *headers))
            assert reply(replies)[0] == status
    clients = re.findall(r'refused path="/v1/roles".* client="(.*)"', server.log.read_text())
    assert clients == ["10.0.0.1", "127.0.0.1"]
