import pytest

from tests.hosts.machine import ClaudeCode, Codex


@pytest.fixture
def claude():
    with ClaudeCode() as machine:
        yield machine


@pytest.fixture
def codex():
    with Codex() as machine:
        yield machine
