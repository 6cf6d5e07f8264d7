import pytest

from watchbill import Client


@pytest.fixture
def sender(world):
    """The client that has sent a, b and c to a role that gives each one attempt."""
    client = Client(agent="sam", backend=world.service)
    client.define("acme", "reviewer", max_attempts=1)
    for body in "abc":
        client.inbox_send("acme", "@reviewer", "job", body)
    return client
