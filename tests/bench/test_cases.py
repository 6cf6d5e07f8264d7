"""The `operations` benchmark leaves nothing out, and its cases are what they say."""

import asyncio
from unittest.mock import Mock, patch

import pytest

from tests.bench.callers import AS_AGENT, EXIT_CODES, first_request, method_call, words
from tests.bench.cases import CASES, Scene
from tests.bench.operations import TURNS, story, timed
from tests.bench.team import AGENT, SESSION, TEAM, Team
from tests.support.world import run_command
from watchbill import Client
from watchbill.mcp.server import mcp_server
from watchbill.operations.catalog import BY_PATH, VIEWER
from watchbill.service.deployment import Deployment
from watchbill.service.dispatch import Service


def test_every_operation_has_a_case():
    assert {case.operation.path for case in CASES} == set(BY_PATH)
    assert len({case.name for case in CASES}) == len(CASES)


def test_every_tool_has_a_case():
    tools = asyncio.run(mcp_server(Mock(), TEAM, 60).list_tools())
    assert {case.tool.split()[0] for case in CASES if case.tool} == {tool.name for tool in tools}


def by_method(case, scene):
    assert isinstance(first_request(case, scene), case.operation.request)
    # Straight on the store there is no key to describe.
    return case.operation is not VIEWER and method_call(case, scene, scene.client)


def by_command(case, scene):
    def run():
        arguments = words(case.command, scene)
        ran = run_command(arguments)
        assert ran.code == EXIT_CODES.get(arguments[0], 0), ran

    # `hold` needs a process of its own.
    return case.command and not case.command.startswith("hold") and run


@pytest.mark.parametrize("prepare", [by_method, by_command])
def test_each_case_succeeds_and_calls_its_operation(prepare, tmp_path, monkeypatch):
    team = Team(tmp_path, 10)
    for name, value in {"HOME": team.home, "AGENT": AGENT, "SESSION": SESSION}.items():
        monkeypatch.setenv(f"WATCHBILL_{name}", str(value))
    with (
        Client(backend=Deployment(team.home).service, **AS_AGENT) as client,
        patch.object(Service, "call", autospec=True, side_effect=Service.call) as calls,
    ):
        for case, act in story(Scene(team, client, tmp_path / "out"), CASES, 1, prepare):
            calls.reset_mock()
            act()
            assert case.operation in [each.args[1] for each in calls.call_args_list], case.name


@pytest.mark.parametrize("door", ["/mcp", "ping"])
def test_the_doors_that_keep_a_tenure_take_each_of_their_cases(door, tmp_path, monkeypatch):
    monkeypatch.setitem(TURNS, door, 1)
    offered = {case for case in CASES if (case.ping if door == "ping" else case.tool)}
    assert set(timed(Team(tmp_path, 10), door, CASES)) == offered
