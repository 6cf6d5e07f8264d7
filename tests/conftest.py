import signal

import pytest
from hypothesis import HealthCheck, settings

from tests.support.isolation import isolate

pytest_plugins = [
    "tests.support.ministack",
    "tests.support.stack",
    "tests.support.stores",
    "tests.support.faults",
    "tests.support.policies",
    "tests.support.world",
    "tests.support.serving",
    "tests.support.clients",
]

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

isolate()
# A shell ignores these in its background jobs, and so would the commands that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGQUIT, signal.SIG_DFL)


@pytest.fixture(autouse=True)
def own_home(tmp_path, monkeypatch):
    monkeypatch.setenv("WATCHBILL_HOME", str(tmp_path / "home"))
