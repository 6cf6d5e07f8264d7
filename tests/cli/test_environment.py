"""Variables that would put a caller on a store, or under a name, that it did not mean."""

import pytest

from tests.support.world import run_command
from watchbill import BadInput, Client
from watchbill.client.sessions import Tenure, variables_for
from watchbill.client.settings import variable


@pytest.mark.parametrize("value", ["${HOME}/wb", "/srv/$USER/wb", "%APPDATA%", "${{ vars.X }}"])
@pytest.mark.parametrize("name", ["HOME", "TABLE", "URL", "KEY", "AGENT", "SESSION", "TEAM"])
def test_an_unexpanded_variable_is_refused_by_name(monkeypatch, tmp_path, name, value):
    (folder := tmp_path / "work").mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.setenv(f"WATCHBILL_{name}", value)
    ran = run_command("roles claim acme deployer")
    assert ran.code == 2 and f"WATCHBILL_{name} has a reference" in ran.err
    assert value not in ran.err and not list(folder.iterdir())
    with pytest.raises(BadInput, match=name):
        Client.from_env()


def test_a_home_from_a_file_with_crlf_is_the_same_store(monkeypatch, tmp_path):
    for ending in ("\r", "", " \n"):
        monkeypatch.setenv("WATCHBILL_HOME", f"{tmp_path}/wb{ending}")
        run_command(f"roles define acme role-{len(ending)}")
    assert len(run_command("roles list acme --json").json) == 3


def test_but_a_store_that_is_there_under_such_a_name_still_opens(monkeypatch, tmp_path):
    (folder := tmp_path / "wb\r").mkdir()
    monkeypatch.setenv("WATCHBILL_HOME", str(folder))
    assert run_command("roles define acme deployer").code == 0 and list(folder.iterdir())


@pytest.mark.parametrize("value", ["wb", "./wb", "~no-such-user/wb"])
def test_a_relative_home_is_refused(monkeypatch, tmp_path, value):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("WATCHBILL_HOME", value)
    ran = run_command("roles claim acme deployer")
    assert ran.code == 2 and "WATCHBILL_HOME is the relative path" in ran.err


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("WATCHBILL_URL", "http://127.0.0.1/%E5%A4%9C/"),
        ("WATCHBILL_AGENT", "HOST$"),
        ("WATCHBILL_SINK_SECRET", "pa$sword"),
    ],
)
def test_what_only_looks_like_a_reference_is_kept(monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    assert variable(name) == value


def test_a_name_that_a_hold_has_set_is_kept(monkeypatch):
    for name, value in variables_for(Tenure("acme", "deployer", "a$b", "s", 1)).items():
        monkeypatch.setenv(name, value)
    assert Client.from_env().agent == "a$b"
