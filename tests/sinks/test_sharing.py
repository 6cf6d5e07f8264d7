"""A burst of sending threads makes one of each thing that is dear to make, and leaves little."""

import gc
import ssl
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import httpx
import pytest
import trustme

from tests.support.receiver import receiving
from watchbill.sinks.http_client import client_for
from watchbill.sinks.https import post
from watchbill.sinks.sns import Topic
from watchbill.store.vault import SsmVault


def burst(work, threads=16):
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(work, range(threads)))


def test_threads_share_one_client_of_each_aws_service(monkeypatch, tmp_path):
    monkeypatch.setenv("AWS_SDK_UA_APP_ID", tmp_path.name)  # Nothing is cached for a new setting.
    assert len(set(burst(lambda _: SsmVault("table").client))) == 1
    assert len(set(burst(lambda n: Topic(f"arn:aws:sns:eu-west-1:0:topic-{n}").client))) == 1
    assert Topic("arn:aws:sns:us-west-2:0:topic").client.meta.region_name == "us-west-2"


def test_threads_share_one_tls_context(monkeypatch, tmp_path):
    made = []

    def slowly(**_):
        time.sleep(0.05)
        made.append(ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT))
        return made[-1]

    monkeypatch.setenv("SSL_CERT_DIR", str(tmp_path))
    monkeypatch.setattr(ssl, "create_default_context", slowly)
    burst(lambda _: client_for("https://127.0.0.1:9", None).close())
    assert len(made) == 1


@pytest.mark.parametrize("status", [200, 503])
def test_a_message_frees_its_tls_buffers_without_a_collection(monkeypatch, tmp_path, status):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "authority.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "authority.pem"))

    def connections():
        return sum(type(each) is ssl.SSLObject for each in gc.get_objects())

    with receiving(tls) as receiver:
        receiver.status = status
        gc.disable()
        try:
            before = connections()
            refusal = post(receiver.url, b"{}", time.monotonic() + 30)
            assert connections() <= before
        finally:
            gc.enable()
    assert (len(receiver.requests), refusal is None) == (1, status == 200)


def test_only_the_first_message_looks_for_modules(receiver, monkeypatch):
    """Python does not remember an import that failed, and threads queue to try it again."""
    assert post(receiver.url, b"{}", time.monotonic() + 30) is None
    sought = []
    finder = SimpleNamespace(find_spec=lambda name, *_: sought.append(name))
    monkeypatch.setattr(sys, "meta_path", [finder, *sys.meta_path])
    assert post(receiver.url, b"{}", time.monotonic() + 30) is None
    assert sought == []


def test_a_client_keeps_more_than_a_hundred_requests_open(receiver):
    everyone = threading.Barrier(110, timeout=60)

    def once_all_are_in(stream):
        everyone.wait()
        stream.write(b"HTTP/1.0 204 No Content\r\n\r\n")

    receiver.reply = once_all_are_in
    with client_for(receiver.url, httpx.Timeout(90)) as http:
        assert set(burst(lambda _: http.get(receiver.url).status_code, 110)) == {204}
