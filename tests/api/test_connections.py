"""HTTP as real callers write it, sent to `serve` byte for byte."""

import json
import socket
import sys
import time
from contextlib import ExitStack, contextmanager
from http.client import parse_headers

import httpx
import pytest

from tests.support.serving import eventually, serving
from watchbill.api.exchange import HttpResponse
from watchbill.api.http1 import HEADER_BYTES, Peer, RequestReader, response_bytes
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
    return status, json.loads(replies.read(int(headers.get("content-length", 0))) or "null")


@pytest.mark.parametrize("offer", [(), ("Connection: Upgrade", "Upgrade: h2c")])
@pytest.mark.parametrize(("query", "copies"), [("値班", 1), ("%E5%80%A4%E7%8F%AD", 2)])
def test_a_request_is_the_same_however_it_is_cut_up(query, copies, offer):
    headers = ("AUTHORIZATION: k", "Content-Length: 3", *offer)
    sent = (head(f"POST /v1/cl%61im?role={query} HTTP/1.1", *headers) + "値".encode()) * copies
    reader = RequestReader(Peer("10.0.0.1", False, "x"))
    for cut in range(len(sent)):
        reader.feed(sent[:cut])
        reader.feed(sent[cut:])
    [(request, stays_open)] = set(reader.requests)
    assert len(reader.requests) == len(sent) * copies and stays_open
    assert (request.path, request.query) == ("/v1/claim", "role=%E5%80%A4%E7%8F%AD")
    assert (request.authorization, request.body) == ("k", "値".encode())


def test_any_number_of_offers_of_http_2_may_come_together():
    reader = RequestReader(Peer("10.0.0.1", False, "x"))
    reader.feed(head("GET / HTTP/1.1", "Connection: Upgrade", "Upgrade: h2c") * 2_000)
    assert len(reader.requests) == 2_000


def test_requests_sent_together_are_answered_in_order(server):
    status = head("GET /v1/status?team=acme&role=slow HTTP/1.1", server.bearer)
    with connected(server) as (send, replies):
        send(status + b"".join(claim(server, "slow")) + status + b"nonsense\r\n\r\n")
        assert [reply(replies)[1]["status"] for _ in range(4)] == ["VACANT", "HELD", "HELD", 400]
        assert replies.read() == b""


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
    "one header many times": (head("GET / HTTP/1.1", *["A: b"] * 30_000), 413),
    "long headers": (head("GET / HTTP/1.1", "A: " + "a" * HEADER_BYTES), 413),
    "endless headers": (b"GET / HTTP/1.1\r\nA: " + b"a" * 8 * HEADER_BYTES, 413),
    "a long body": (
        head("POST /v1/claim HTTP/1.1", f"Content-Length: {2**40}") + bytes(4 * REQUEST_BYTES),
        413,
    ),
}


@pytest.mark.parametrize("kind", UNREADABLE)
def test_what_cannot_be_read_gets_one_problem_document(server, kind):
    sent, expected = UNREADABLE[kind]
    with connected(server) as (send, replies):
        send(sent)
        status, problem = reply(replies)
        assert status == problem["status"] == expected and replies.read() == b""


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


def test_no_header_can_begin_another():
    with pytest.raises(ValueError, match="control character"):
        response_bytes(HttpResponse(200, b"", extra_headers={"link": "a\r\nset-cookie: b"}), True)


def test_each_request_on_a_connection_goes_by_its_own_headers():
    reader = RequestReader(Peer("127.0.0.1", True, "x"))
    first = ("Authorization: a", "X-Forwarded-For: 10.0.0.1")
    for headers in (first, first, ("Authorization: b",), (), (*first, "authorization: c")):
        reader.feed(head("GET / HTTP/1.1", *headers))
    assert [(each.authorization, each.client) for each, _ in reader.requests] == [
        *[("a", "10.0.0.1")] * 2,
        ("b", "127.0.0.1"),
        ("", "127.0.0.1"),
        ("a, c", "10.0.0.1"),
    ]
