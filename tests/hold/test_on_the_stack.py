"""The client and `hold` through the deployed stack's function URLs, with no AWS credentials."""

import pytest

from tests.client.tour import tour
from tests.hold.chaos import work_through_kills
from tests.hold.holding import evict_a_family, holds, run_one_at_a_time
from watchbill import Client


@pytest.fixture
def key(stack):
    return stack.key("acme")


@pytest.fixture
def client(stack, key, monkeypatch):
    for name, value in stack.proxy_env.items():
        monkeypatch.setenv(name, value)
    with Client(stack.url, key, agent="operator") as connected:
        yield connected


@pytest.fixture
def hold(stack, key, client, tmp_path):
    client.define("acme", "deployer", policy="exclusive")
    with holds(tmp_path, stack.caller_env(key)) as start:
        yield start


def test_every_method_of_the_client(client):
    tour(client.backend)


def test_waiters_run_in_order_with_growing_tokens(hold, client):
    run_one_at_a_time(hold, client, ["ada", "bo"])


def test_eviction_ends_grandchildren_and_orphans(hold, client):
    # Long enough for a function's cold start on a busy machine.
    evict_a_family(hold, client, ttl="20s")


def test_each_message_is_done_once_while_workers_are_killed(stack, key, client, tmp_path):
    with holds(tmp_path, stack.caller_env(key), "work") as work:
        tally = work_through_kills(work, client, tmp_path, 24, ttl="20s", seconds=0.5, every=2)
    print(dict(tally))
    assert tally["kills"]
