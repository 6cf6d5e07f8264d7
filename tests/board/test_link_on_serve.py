"""An alert's links against `serve`. tests/stack has the same story."""

import os
import socket
import subprocess

import pytest

from tests.support.on_call import from_page_to_recovery
from tests.support.receiver import receiving
from tests.support.serving import WATCHBILL, serving

pytestmark = pytest.mark.xdist_group("board")


def test_either_link_is_enough_on_a_phone(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = ("--public-url", f"http://127.0.0.1:{port}")
    with serving(tmp_path / "server", *options, port=port) as server, receiving() as receiver:
        env = os.environ | {"WATCHBILL_HOME": str(server.home)}

        def watchbill(*words):
            return subprocess.run([*WATCHBILL, *words], env=env, capture_output=True).stdout

        watchbill("sinks", "add", "hook", "--kind", "webhook", "--url", receiver.url)
        from_page_to_recovery(watchbill, lambda: None, receiver)
