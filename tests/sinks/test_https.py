"""What every sink behind a URL does with an answer, or without one."""

import logging
import ssl
import threading
import time
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest
import trustme

from tests.sinks.samples import SECRETS, alert, send_to
from tests.support.receiver import SECRET_PATH, receiving
from watchbill.fold.alerts.sinks import Sink, SinkKind
from watchbill.sinks import https
from watchbill.sinks.send import send

KINDS = ("webhook", "slack", "pagerduty")


@pytest.mark.parametrize("status", [200, 202, 204])
def test_any_2xx_is_a_delivery(receiver, status):
    receiver.status = status
    assert send_to("webhook", receiver.url) is None


@pytest.mark.parametrize(
    ("status", "permanent"),
    [(400, True), (403, True), (404, True), (410, True), (408, False), (429, False), (503, False)],
)
def test_the_status_says_whether_to_try_again(receiver, status, permanent):
    receiver.status = status
    refusal = send_to("slack", receiver.url)
    assert refusal.permanent is permanent
    assert f"answered {status}" in refusal.error


@pytest.mark.parametrize("status", [301, 302, 307, 308])
def test_a_redirect_is_a_failure_and_is_not_followed(receiver, status):
    with receiving() as elsewhere:
        receiver.status, receiver.headers = status, {"location": elsewhere.url}
        refusal = send_to("webhook", receiver.url)
    assert refusal.permanent
    assert "redirect" in refusal.error
    assert elsewhere.requests == []


@pytest.mark.parametrize(
    ("header", "seconds"),
    [
        ("120", 120),
        ("5.7", 6),
        ("0.2", 1),
        ("soon", None),
        ("-5", None),
        ("nan", None),
        ("Mon, 01 Jan 2001 00:00:00 GMT", 0),
    ],
)
def test_retry_after(receiver, header, seconds):
    receiver.status, receiver.headers = 429, {"retry-after": header}
    assert send_to("slack", receiver.url).retry_after_seconds == seconds


def test_retry_after_may_be_a_date(receiver):
    until = format_datetime(datetime.now(UTC) + timedelta(hours=1), usegmt=True)
    receiver.status, receiver.headers = 503, {"retry-after": until}
    assert 3_000 < send_to("slack", receiver.url).retry_after_seconds <= 3_600


def test_a_sink_that_drips_its_headers_is_hung_up_on(receiver):
    hung_up = threading.Event()

    def drip(stream):
        try:
            stream.write(b"HTTP/1.1 200 OK\r\nx-slow: ")
            while True:
                stream.write(b"z")
                time.sleep(0.05)
        finally:
            hung_up.set()

    # A first send loads the modules and certificates, which could use up the time allowed.
    assert send_to("webhook", receiver.url) is None
    receiver.reply = drip
    assert send_to("webhook", receiver.url, seconds=2) == https.TOO_SLOW
    assert hung_up.wait(30)
    assert len(receiver.requests) == 2


def test_a_body_that_never_ends_is_not_waited_for(receiver):
    def endless(stream):
        stream.write(b"HTTP/1.1 200 OK\r\n\r\n")
        while True:
            stream.write(b"z")
            time.sleep(0.05)

    receiver.reply = endless
    assert send_to("webhook", receiver.url) is None


def test_a_vault_that_hangs_does_not_hold_the_send():
    release = threading.Event()
    sink = Sink(name="ops", kind=SinkKind.SLACK, target="127.0.0.1")
    assert send(sink, [alert()], lambda _: release.wait() and None, 0.05) == https.TOO_SLOW
    release.set()


def test_nothing_is_sent_once_the_time_is_up(receiver):
    assert https.post(receiver.url, b"{}", time.monotonic() - 1) == https.TOO_SLOW
    assert receiver.requests == []


def test_a_sink_that_is_down_is_tried_again():
    with receiving() as gone:
        pass
    refusal = send_to("webhook", gone.url)
    assert not refusal.permanent
    assert "cannot connect" in refusal.error


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "reply",
    [
        "HTTP/1.1 404 no {0}\r\ncontent-length: 22\r\n\r\n{0}",
        "HTTP/1.1 302 Found\r\nlocation: {0}/\r\n\r\n",
        "POST {0} HTTP/1.1\r\n\r\n",
    ],
)
def test_no_error_or_log_holds_a_secret_even_if_the_sink_echoes_it(receiver, caplog, kind, reply):
    caplog.set_level(logging.DEBUG)
    receiver.reply = lambda stream: stream.write(reply.format(SECRET_PATH).encode())
    told = send_to(kind, receiver.url).error + caplog.text
    assert not [secret for secret in (SECRET_PATH, *SECRETS.values()) if secret in told]


def test_loopback_is_never_reached_through_a_proxy(receiver, monkeypatch):
    with receiving() as proxy:
        monkeypatch.setenv("http_proxy", proxy.url.removesuffix(SECRET_PATH))
        monkeypatch.setenv("no_proxy", "")
        assert send_to("slack", receiver.url) is None
    assert (len(receiver.requests), proxy.requests) == (1, [])


def test_https_needs_a_certificate_that_is_trusted(tmp_path, monkeypatch):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with receiving(tls) as secure:
        assert "CERTIFICATE_VERIFY_FAILED" in send_to("webhook", secure.url).error
        assert secure.requests == []
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
        assert send_to("webhook", secure.url) is None
