"""The proxy settings, as the service's client and the sinks both read them."""

import os
import time

import httpx
import pytest

from tests.support.receiver import SECRET_PATH, receiving
from watchbill import Client, Unreachable
from watchbill.sinks.http_client import proxy_for
from watchbill.sinks.https import post

PROXY = "http://127.0.0.1:9"
KEY = f"wb_{'0' * 12}_{'0' * 64}"


@pytest.fixture(autouse=True)
def no_settings(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.fixture
def proxy():
    with receiving() as running:
        running.url = running.url.removesuffix(SECRET_PATH)
        yield running


@pytest.mark.parametrize(
    ("exempt", "url", "direct"),
    [
        ("", "https://wb.example", False),
        ("", "http://127.8.0.1:8765", True),
        ("", "http://LOCALHOST.:8765", True),
        ("", "https://[::1]", True),
        ("", "http://[::ffff:127.0.0.1]", True),
        ("", "http://localhost.example", False),
        ("localhost,[::1]", "https://wb.example", False),
        ("localhost,[::1], wb.example", "https://wb.example", True),
        ("a.example *", "https://wb.example", True),
        (".EXAMPLE", "https://wb.example", True),
        ("*.example", "https://wb.example.", True),
        ("b.example", "https://wb.example", False),
        ("wb.example:443", "https://wb.example", True),
        ("wb.example:8443", "https://wb.example", False),
        ("192.0.2.0/24", "https://192.0.2.7", True),
        ("192.0.2.0/24", "https://198.51.100.7", False),
        ("192.0.2.0/24", "https://wb.example", False),
        ("[2001:db8::1]:443", "https://[2001:db8::1]", True),
        ("2001:db8::/32", "https://[2001:db8::1]", True),
        ("2001:db8::1:443", "https://[2001:db8::1]", False),
        (",.,<local>,://,[", "https://wb.example", False),
    ],
)
def test_which_urls_skip_the_proxy(monkeypatch, exempt, url, direct):
    monkeypatch.setenv("ALL_PROXY", PROXY)
    monkeypatch.setenv("NO_PROXY", exempt)
    assert proxy_for(httpx.URL(url)) == (None if direct else PROXY)


def test_a_schemes_own_proxy_comes_first_and_needs_no_scheme(monkeypatch):
    monkeypatch.setenv("ALL_PROXY", "socks5://127.0.0.1:9")
    monkeypatch.setenv("https_proxy", "127.0.0.1:9")
    assert proxy_for(httpx.URL("https://wb.example")) == PROXY


def test_a_key_for_loopback_never_reaches_the_proxy(served, proxy, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", proxy.url)
    with Client(served.url, served.key()) as client:
        assert client.roles("acme") == []
    assert proxy.requests == []


@pytest.mark.parametrize(
    "settings",
    [
        {"NO_PROXY": "localhost,[::1]"},
        {"NO_PROXY": "127.0.0.1", "ALL_PROXY": "socks5://127.0.0.1:9"},
    ],
)
def test_settings_that_do_not_apply_stop_no_call_or_alert(served, receiver, monkeypatch, settings):
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    # Only this test's loopback stands in for a host that would otherwise take the proxy.
    monkeypatch.setattr("watchbill.sinks.http_client.is_loopback", lambda host: False)
    with Client(served.url, served.key()) as client:
        assert client.roles("acme") == []
    assert post(receiver.url, b"{}", time.monotonic() + 30) is None


def test_any_other_host_is_reached_through_the_proxy(receiver, proxy, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", proxy.url)
    monkeypatch.setenv("NO_PROXY", "localhost,[::1]")
    monkeypatch.setattr("watchbill.sinks.http_client.is_loopback", lambda host: False)
    assert post(receiver.url, b"{}", time.monotonic() + 30) is None
    with pytest.raises(Unreachable, match="did not answer as Watchbill"):
        Client(receiver.url, KEY).status("acme", "lead")
    paths = [request.path for request in proxy.requests]
    asked = f"{receiver.url}/v1/status?team=acme&role=lead"
    assert (paths, receiver.requests) == ([receiver.url, asked], [])
