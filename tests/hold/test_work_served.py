"""Workers, and holds that take mail, while `serve` comes and goes."""

import os
import shutil
import signal
from contextlib import ExitStack

import pytest

from tests.hold.chaos import work_through_kills
from tests.hold.holding import COMMAND, WORKER, holds
from tests.hold.test_work import replies, send
from tests.support.ministack import free_port
from tests.support.serving import eventually, serving
from watchbill import Client
from watchbill.service.deployment import Deployment

GATED = "echo $$ >> pids; until [ -e go ]; do sleep 0.02; done; echo $WATCHBILL_ATTEMPT"


class Server:
    def __init__(self, home, stack):
        self._home, self._port, self._stack = home, free_port(), stack
        self.start()
        self.env = os.environ | self.served.env()

    def start(self):
        self.served = self._stack.enter_context(serving(self._home, port=self._port))

    def kill(self):
        self.served.process.kill()
        self.served.process.wait()

    def restart(self):
        self.kill()
        self.start()


@pytest.fixture
def server(tmp_path):
    with ExitStack() as stack:
        yield Server(tmp_path / "server", stack)


@pytest.fixture
def operator(server):
    """Straight on the server's store, where `deployer` has no seat limit."""
    client = Client(agent="operator", backend=Deployment(server.served.home).service)
    client.define("acme", "deployer")
    return client


@pytest.fixture
def work(tmp_path, server):
    with holds(tmp_path, server.env, "work") as start:
        yield start


@pytest.mark.skipif(not shutil.which("flock"), reason="needs flock")
def test_each_message_is_done_once_while_workers_and_serve_are_killed(
    work, operator, server, tmp_path
):
    messages = int(os.environ.get("WORK_MESSAGES", "150"))
    tally = work_through_kills(
        work, operator, tmp_path, messages, ttl="6s", seconds=0.1, restart=server.restart
    )
    print(dict(tally))
    assert tally["kills"] > tally["restarts"] > 0


def test_a_result_waits_for_the_service_to_come_back(work, operator, server):
    [name] = send(operator, "job")
    worker = work(GATED).running()
    server.kill()
    (worker.folder / "go").touch()
    eventually(lambda: not worker.survivors)
    server.start()
    assert eventually(lambda: replies(operator)) == {name: "1\n"}


@pytest.mark.parametrize("evicted", [False, True])
def test_an_outage_stops_the_command_and_then_the_worker_goes_on(work, operator, server, evicted):
    [name] = send(operator, "job")
    worker = work(GATED, "--ttl", "4s").running()
    server.kill()
    if evicted:
        operator.evict("acme", "deployer", "ada")
    eventually(lambda: not worker.survivors)
    (worker.folder / "go").touch()
    server.start()
    if evicted:
        assert worker.wait() == 4 and "(evicted)" in worker.read("err")
    else:
        assert eventually(lambda: replies(operator)) == {name: "2\n"}
        assert "holding deployer again" in worker.read("err")


@pytest.mark.parametrize("mail", [True, False])
def test_a_hold_knows_of_its_commands_take_before_any_renewal(tmp_path, operator, server, mail):
    send(operator, *["job"] * mail)
    script = f"""
        {COMMAND} inbox take acme deployer
        kill -STOP {server.served.process.pid}; exec {WORKER}"""
    with holds(tmp_path, server.env) as hold:
        held = hold(script, "--ttl", "8s").running()
        if mail:
            # The watchdog has been told too, so it needs no help.
            held.process.send_signal(signal.SIGSTOP)
            eventually(lambda: not held.survivors, 8)
        else:
            eventually(lambda: "the work runs on" in held.read("err"))
            assert held.survivors
