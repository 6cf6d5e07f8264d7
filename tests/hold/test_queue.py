"""The line of waiting `hold` processes on a real `watchbill serve`."""

import os
import signal
import subprocess
import sys
import time
from itertools import accumulate

import pytest

from tests.hold.holding import WORKER, alive, children, holds
from tests.support.serving import eventually
from watchbill import Client
from watchbill.hold.run import moved_far

ROLE = ("acme", "deployer")


@pytest.fixture
def operator(served):
    with Client(served.url, served.key(), agent="operator") as client:
        client.define(*ROLE, policy="exclusive")
        yield client


@pytest.fixture
def hold(tmp_path, served, operator):
    with holds(tmp_path, os.environ | served.env("agent")) as start:
        yield start


def line(operator):
    return [each.agent for each in operator.status(*ROLE).waiting]


def standing_by(waiter):
    """Its watchdog, and the process that is to become its command."""
    # Process ids wrap around, so their order does not tell the watchdog from the witness.
    (watchdog,) = eventually(lambda: list(filter(children, children(waiter.process.pid))))
    (launcher,) = children(watchdog)
    return watchdog, launcher


def test_a_terminated_waiter_leaves_the_line_and_no_process(hold, operator):
    operator.claim(*ROLE)
    first, second = (hold("echo ran", "--wait", agent=agent).waiting() for agent in ("ada", "bo"))
    ready = standing_by(first)
    assert line(operator) == ["ada", "bo"]
    first.process.terminate()
    assert (first.wait(), first.read("out")) == (128 + signal.SIGTERM, "")
    assert line(operator) == ["bo"]
    assert not any(map(alive, ready))
    operator.release(*ROLE)
    assert (second.wait(), second.read("out")) == (0, "ran\n")


def test_a_killed_waiter_and_a_frozen_one_cost_the_next_15_seconds_at_most(hold, operator):
    """Each has a seat of its own, so that one wait covers both."""
    operator.define(*ROLE, policy="shared", max_holders=2)
    holders = [hold(WORKER, agent=agent).running() for agent in ("one", "two")]
    killed, frozen, *live = (
        hold(f"echo ran; {WORKER}", "--wait", "--ttl", "10m", agent=agent).waiting()
        for agent in ("killed", "frozen", "ada", "bo")
    )
    ready = standing_by(killed)
    # A server takes a waiter that has only just asked to be alive.
    time.sleep(1.1)
    killed.process.kill()
    frozen.process.send_signal(signal.SIGSTOP)
    for each in holders:
        each.process.terminate()
    for each in live:
        each.running()

    events = list(operator.history(*ROLE))
    freed = max(each.at for each in events if each.agent in ("one", "two"))
    granted = [each.at for each in events if each.agent in ("ada", "bo")]
    assert len(granted) == 2 and (max(granted) - freed).total_seconds() <= 15
    assert not any(map(alive, ready))

    # A grant that reached it while it was frozen is over, and must start nothing.
    frozen.process.send_signal(signal.SIGCONT)
    eventually(lambda: line(operator) == ["frozen"])
    assert killed.read("out") == frozen.read("out") == ""


@pytest.mark.parametrize("which", [0, 1], ids=["watchdog", "launcher"])
def test_a_waiter_replaces_a_process_that_died_while_it_waited(hold, operator, which):
    operator.claim(*ROLE)
    waiter = hold("echo ran $WATCHBILL_AGENT", "--wait").waiting()
    ready = standing_by(waiter)
    os.kill(ready[which], signal.SIGKILL)
    eventually(lambda: not any(map(alive, ready)))
    assert waiter.read("out") == ""
    operator.release(*ROLE)
    assert (waiter.wait(), waiter.read("out")) == (0, "ran ada\n")


LOSE_THE_LAUNCHER = """
import os, socket
from watchbill.hold import watchdog
class Doomed(watchdog.Launcher):
    def __init__(self, command):
        super().__init__(command)
        os.kill(self.pid, 9)
        os.waitid(os.P_PID, self.pid, os.WEXITED | os.WNOWAIT)
watchdog.Launcher = Doomed
ours, its_end = socket.socketpair()
watchdog.Watchdog(its_end, None, None, ["true"]).run()
"""


@pytest.mark.skipif(not hasattr(os, "waitid"), reason="needs waitid")
def test_a_watchdog_makes_way_if_its_launcher_dies_as_soon_as_it_is_forked():
    subprocess.run([sys.executable, "-c", LOSE_THE_LAUNCHER], check=True, timeout=30)


def test_time_in_line_is_no_stall(hold, operator):
    operator.claim(*ROLE)
    waiter = hold("sleep 0.25", "--wait", "--progress", "1s").waiting()
    time.sleep(1.1)
    operator.release(*ROLE)
    assert waiter.wait() == 0


def test_a_pool_of_two_runs_two_and_never_three(hold, operator):
    operator.define(*ROLE, policy="shared", max_holders=2)
    script = """
        echo 1 >> ../log
        until [ -e ../go ]; do sleep 0.02; done
        sleep 0.1; echo -1 >> ../log
    """
    pool = [hold(script, "--wait", agent=f"worker-{n}") for n in range(5)]
    eventually(lambda: len(line(operator)) == 3 and pool[0].read("../log") == "1\n1\n")
    assert hold("true", agent="newcomer").wait() == 4
    (pool[0].folder.parent / "go").touch()
    assert [each.wait() for each in pool] == [0] * 5
    running = list(accumulate(map(int, pool[0].read("../log").split())))
    assert (len(running), max(running)) == (10, 2)


def test_a_place_is_said_again_only_when_it_has_halved_or_been_lost():
    said = [None]
    for place in (*range(20, 0, -1), 1, None, 7):
        if moved_far(said[-1], place):
            said.append(place)
    assert said[1:] == [20, 10, 5, 2, 1, 7]
