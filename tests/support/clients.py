"""Clients on a line to the world's service, which a test can watch and break."""

import threading
import time
from types import SimpleNamespace

import pytest

from watchbill import Client
from watchbill.client import deadlines, steps


class Line:
    """A backend in front of the world's. `before` and `after` hooks may raise or block."""

    def __init__(self, world):
        self.world, self.requests = world, []
        self.before = self.after = lambda operation, request: None

    def call(self, operation, request):
        self.requests.append((operation.name, request))
        self.before(operation, request)
        reply = self.world.service.call(operation, request)
        self.after(operation, request)
        return reply

    def sent(self, name):
        return [request for each, request in self.requests if each == name]


@pytest.fixture
def line(world):
    return Line(world)


@pytest.fixture
def ada(line):
    return Client(agent="ada", backend=line)


@pytest.fixture
def operator(world):
    client = Client(agent="operator", backend=world.service)
    client.define("acme", "deployer", policy="exclusive", sla_hours=1, maintainer="maya")
    return client


@pytest.fixture
def one_clock(world, monkeypatch):
    """The holder's clock moves only with the world's, as if the machine had slept meanwhile."""
    clocks = SimpleNamespace(
        monotonic=lambda: world.now.timestamp(),
        CLOCK_BOOTTIME="counts sleep",
        CLOCK_MONOTONIC="counts sleep" if not hasattr(time, "CLOCK_BOOTTIME") else "does not",
        clock_gettime=lambda clock: world.now.timestamp() if clock == "counts sleep" else 0,
    )
    monkeypatch.setattr(deadlines, "time", clocks)
    monkeypatch.setattr(deadlines, "TICK_SECONDS", 0.005)
    monkeypatch.setattr(steps, "sleep", lambda seconds: world.wait(0.25))


@pytest.fixture
def hang():
    """An event that a call can wait on until the test is over."""
    over = threading.Event()
    yield over
    over.set()
