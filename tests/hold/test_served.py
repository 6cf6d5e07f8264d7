"""`hold` against a real `watchbill serve`. Times are judged by the service's own records."""

import os
import signal
from datetime import timedelta
from urllib.parse import urlsplit

import pytest

from tests.hold.holding import (
    FAMILY,
    FAMILY_SIZE,
    STUBBORN,
    evict_a_family,
    holds,
    kinds,
    run_one_at_a_time,
    tenures,
)
from tests.support.serving import eventually, serving
from watchbill import Client, LeaseLost
from watchbill.service.deployment import Deployment


@pytest.fixture
def operator(served):
    """Straight on the server's store, so it works while the server does not."""
    client = Client(agent="operator", backend=Deployment(served.home).service)
    client.define("acme", "deployer", policy="exclusive")
    return client


@pytest.fixture
def hold(tmp_path, served, operator):
    with holds(tmp_path, os.environ | served.env("agent")) as start:
        yield start


def test_waiters_run_in_order_with_growing_tokens(hold, operator):
    run_one_at_a_time(hold, operator, ["ada", "ada", "bo"])


def test_eviction_ends_grandchildren_and_orphans(hold, operator):
    evict_a_family(hold, operator, ttl="6s")


def test_a_stopped_server_ends_the_command_before_the_lease_expires(hold, operator, served):
    held = hold(STUBBORN, "--ttl", "4s").running()
    # Stopped, it accepts connections and never answers, so every renewal hangs.
    served.process.send_signal(signal.SIGSTOP)
    eventually(lambda: not held.survivors)
    (lease,) = operator.status("acme", "deployer").leases
    served.process.send_signal(signal.SIGCONT)

    assert held.worked_until() < lease.expires_at.timestamp()
    assert held.read("termed")
    assert held.wait() == 4
    assert "its lease was about to expire; could not renew deployer" in held.read("err")


def test_a_holder_and_a_waiter_ride_out_a_restart(hold, operator, served):
    held = hold("echo $$ >> pids; until [ -e done ]; do sleep 0.02; done").running()
    waiter = hold("true", "--wait", agent="bo").waiting()
    served.process.kill()
    served.process.wait()
    with serving(served.home, port=urlsplit(served.url).port):
        (held.folder / "done").touch()
        assert (held.wait(), waiter.wait()) == (0, 0)
    assert kinds(operator) == ["defined", "claimed", "released", "claimed", "released"]


def test_after_kill_9_the_tree_ends_and_a_waiter_takes_over_in_time(hold, operator):
    held = hold(FAMILY, "--ttl", "3s").running(FAMILY_SIZE)
    waiter = hold("true", "--wait", agent="bo").waiting()
    held.process.kill()
    assert waiter.wait() == 0
    assert held.survivors == []

    (_, lapsed), (claimed, _) = tenures(operator)
    assert (lapsed.kind, claimed.agent) == ("lapsed", "bo")
    assert timedelta(seconds=3) < claimed.at - lapsed.refreshed_at <= timedelta(seconds=3 + 2)


def test_a_paused_holder_loses_its_command_and_its_token_fails_verify(hold, operator):
    held = hold(f"echo $WATCHBILL_TOKEN; {STUBBORN}", "--ttl", "4s").running()
    token = int(held.read("out"))
    assert operator.verify("acme", "deployer", token).agent == "ada"
    held.process.send_signal(signal.SIGSTOP)

    with operator.hold("acme", "deployer", wait=60) as successor:
        assert successor.token > token
        with pytest.raises(LeaseLost):
            operator.verify("acme", "deployer", token)
        held.process.send_signal(signal.SIGCONT)
        assert held.wait() == 4
        assert operator.status("acme", "deployer").fresh_holders == ("operator",)

    (_, lapsed), _ = tenures(operator)
    assert held.worked_until() < lapsed.at.timestamp()
    assert held.survivors == []
    assert "paused or asleep" in held.read("err")


def test_with_no_seat_at_stake_the_command_outlives_an_outage(hold, operator, served):
    operator.define("acme", "deployer", policy="shared")
    # The command has a fifth of this in which to note its TERM.
    held = hold(STUBBORN, "--ttl", "4s").running()
    served.process.kill()
    served.process.wait()
    eventually(lambda: operator.status("acme", "deployer").status == "VACANT")
    eventually(lambda: "no seat is at stake, so the work runs on" in held.read("err"))
    with serving(served.home, port=urlsplit(served.url).port):
        eventually(lambda: "holding deployer again" in held.read("err"))
        assert not held.read("termed")
        operator.evict("acme", "deployer", "ada")
        assert held.wait() == 4
    assert held.read("termed") and not held.survivors
    assert kinds(operator)[2:] == ["claimed", "lapsed", "resumed", "evicted", "stopped"]


def test_a_hold_that_heard_of_a_new_seat_limit_is_replaced_after_kill_9(hold, operator):
    def refreshes():
        return operator.status("acme", "deployer").leases[0].refreshes

    operator.define("acme", "deployer", policy="shared")
    held = hold(STUBBORN, "--ttl", "3s").running()
    operator.define("acme", "deployer", max_holders=1)
    heard_by = refreshes() + 3
    eventually(lambda: refreshes() >= heard_by)
    held.process.kill()
    assert hold("true", "--wait", "20s", agent="bo").wait() == 0
