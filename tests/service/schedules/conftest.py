import pytest

from tests.service.schedules.nightly import Nightly
from tests.support.receiver import receiving


@pytest.fixture
def job(sqlite_store, tmp_path):
    with receiving() as receiver:
        yield Nightly(sqlite_store, tmp_path / "home", receiver)
