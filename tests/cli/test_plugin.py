"""What the plugin does that needs no agent host to show."""

import os
import subprocess
from unittest.mock import Mock

import pytest

from watchbill import Client
from watchbill.hosts import words
from watchbill.hosts.checks import plugin_problems
from watchbill.hosts.plugin import Binding
from watchbill.repository.layout import Partition
from watchbill.store.protocol import Put

DESK = {"project": "/", "team": "acme", "role": "desk", "agent": "ada"}


def test_a_briefing_does_not_take_damaged_duties_for_none(world):
    client = Client(backend=world.service, agent="ada")
    client.define("acme", "desk", document="---\ntype: Role\n---\nKeep the ledger.\n")
    assert "Its duties:\nKeep the ledger." in "".join(words.briefing(client, Binding(**DESK)))
    (document,) = world.store.page(Partition.DOCUMENT.of("acme")).items
    world.store.commit([Put(document.key, b"\xc1", None)])
    briefing = "".join(words.briefing(client, Binding(**DESK)))
    assert "duties could not be read" in briefing
    assert "none written" not in briefing


@pytest.mark.parametrize("defined_in", ["home", "other"])
def test_doctor_looks_at_the_store_that_the_sessions_use(defined_in, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("WATCHBILL_HOME", str(tmp_path / defined_in))
        Client.from_env().define("acme", "desk")
    role = Binding(**DESK, variables={"WATCHBILL_HOME": str(tmp_path / "other")})
    problems = list(plugin_problems(Mock(**{"host.problems.return_value": []}), role))
    assert ["has no document" in each.detail for each in problems] == [True] * (
        defined_in == "home"
    )
    assert os.environ["WATCHBILL_HOME"] == str(tmp_path / "home")


def test_the_models_shell_uses_the_sessions_store_whatever_the_users_has(tmp_path):
    role = Binding(**DESK, variables={"WATCHBILL_HOME": str(tmp_path)})
    users = {"WATCHBILL_URL": "http://127.0.0.1:9", "WATCHBILL_KEY": "another"}
    script = f"{role.exports(None)}echo $WATCHBILL_AGENT $WATCHBILL_HOME $WATCHBILL_URL"
    shown = subprocess.check_output(["/bin/sh", "-c", script], env=users, text=True)
    assert shown.split() == ["ada", str(tmp_path)]
