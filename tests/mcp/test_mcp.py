"""The MCP server, driven by the SDK's client: in this process, and as `watchbill mcp`."""

import asyncio
import json
import signal
import subprocess
import sys

import mcp
import pytest

from tests.mcp.model import TTL, Model
from tests.support.serving import WATCHBILL
from tests.support.world import run_command
from watchbill import Client, KeyRefused, Unreachable
from watchbill.client.sessions import Tenure, variables_for
from watchbill.mcp.server import mcp_server
from watchbill.mcp.session import McpSession
from watchbill.operations.catalog import CLAIM

pytestmark = [pytest.mark.anyio, pytest.mark.usefixtures("operator")]


async def test_the_tools_are_few_and_described(model):
    async with model() as ada:
        tools = (await ada.client.list_tools()).tools
    names = (
        "claim release handoff beat status wait roster inbox archive send take done return retry "
        "save_checkpoint checkpoints ask withdraw alerts acknowledge"
    )
    assert [tool.name for tool in tools] == names.split()
    assert all(len(tool.description) > 40 for tool in tools)
    read_only = {
        tool.name for tool in tools if tool.annotations and tool.annotations.read_only_hint
    }
    assert read_only == {"status", "wait", "roster", "inbox", "checkpoints", "alerts"}


async def test_an_agent_sees_and_acknowledges_the_alerts_that_paged_it(model, operator, world):
    operator.define("acme", "db", sla_hours=1, maintainer="ada")
    world.wait("2h")
    operator.sweep("acme")
    async with model() as ada, model("bo") as bo, model("coord-reconcile:box") as nameless:
        assert [(await bo.ok("alerts"))[key] for key in ("in_team", "paged_you")] == [2, []]
        assert [each["role"] for each in (await ada.ok("alerts"))["paged_you"]] == ["db"]
        assert "--agent" in await nameless.error("acknowledge", role="db")
        await ada.ok("acknowledge", role="db", note="Restarting it.", duration="30m")
    (ack,) = [each.ack for each in operator.alerts("acme") if each.ack]
    assert (ack.by, ack.note, (ack.until - ack.at).seconds) == ("ada", "Restarting it.", 1800)


async def test_a_shift_from_claim_to_handoff(model, operator):
    async with model() as ada, model("bo") as bo:
        claim = await ada.ok("claim", role="deployer", summary="v2")
        assert claim["you_hold"] == [{"team": "acme", "role": "deployer"}]
        assert (await ada.ok("claim", role="Deployer"))["token"] == claim["token"]
        refusal = await bo.error("claim", role="deployer", takeover=True)
        assert "ada holds deployer" in refusal and "Do not act in this role" in refusal
        (row,) = (await bo.ok("status"))["roles"]
        assert (row["status"], row["fresh_holders"]) == ("HELD", ["ada"])

        await bo.ok("beat", summary="ready", workstreams=["rollout"])
        agents = (await ada.ok("roster"))["agents"]
        assert [(each["agent"], each["summary"]) for each in agents] == [
            ("ada", ""),
            ("bo", "ready"),
        ]
        await bo.ok("send", to="@deployer", topic="turn", body="May I?")
        (message,) = (await ada.ok("inbox"))["messages"]
        await ada.ok("archive", name=message["name"])
        assert (await ada.ok("inbox"))["waiting"] == 0

        assert (await ada.ok("handoff", role="deployer", to="bo", note="Go."))["you_hold"] == []
        adopted = await bo.ok("claim", role="deployer")
        assert adopted["previous_summary"] == "v2" and "Go." in adopted["messages"][0]["body"]
        await bo.ok("release", role="deployer")
        assert (await ada.ok("status", role="deployer"))["reason"] == "released"


async def test_any_call_renews_and_an_idle_server_loses_the_role(model, world, operator):
    async with model() as ada:
        token = (await ada.ok("claim", role="deployer"))["token"]
        for tool in ("status", "roster", "inbox", "beat"):
            world.wait(TTL - 1)
            assert "attention" not in await ada.ok(tool)
        assert operator.verify("acme", "deployer", token).valid

        world.wait(TTL + 1)
        assert operator.status("acme", "deployer").reason == "lapsed"
        told = await ada.ok("roster")
        assert "Stop acting in that role" in told["attention"][0] and told["you_hold"] == []
        assert operator.status("acme", "deployer").status == "VACANT"


@pytest.mark.parametrize("tool", ["claim", "release"])
async def test_a_loss_is_told_until_the_model_deals_with_it(model, operator, tool):
    async with model() as ada:
        await ada.ok("claim", role="deployer")
        operator.evict("acme", "deployer", "ada")
        operator.claim("acme", "deployer")
        for _ in range(2):
            assert len((await ada.ok("roster"))["attention"]) == 1
            assert "Stop acting" in await ada.error("claim", role="deployer")
        operator.release("acme", "deployer")
        assert "attention" not in await ada.ok(tool, role="deployer")
        assert "attention" not in await ada.ok("roster")


async def test_a_role_with_no_document_is_granted_with_a_warning(model):
    async with model() as ada:
        assert "has no document" in (await ada.ok("claim", role="scribe"))["warnings"][0]
        assert (await ada.ok("claim", role="scribe-2"))["granted"]


@pytest.mark.parametrize("slip", ["deploye", "@deployer"])
async def test_a_slip_for_an_exclusive_role_is_not_granted(model, operator, slip):
    async with model() as ada:
        assert "did you mean deployer?" in await ada.error("claim", role=slip)
    assert [each.role for each in operator.roles("acme")] == ["deployer"]


async def test_nor_is_it_in_a_larger_team_or_among_nearer_names(model, operator):
    for name in (*(f"area-{n}" for n in range(60)), *(f"deploye{n}" for n in range(5))):
        operator.define("acme", name)
    async with model() as ada:
        for slip in ("eployer", "deploye"):
            assert "did you mean deployer?" in await ada.error("claim", role=slip)


async def test_a_claim_that_finds_its_own_loss_does_not_say_to_stop(model, operator):
    async with model() as ada:
        await ada.ok("claim", role="deployer")
        operator.evict("acme", "deployer", "ada")
        (notice,) = (await ada.ok("claim", role="deployer"))["attention"]
        assert "earlier tenure" in notice and "Stop" not in notice
        assert "it holds deployer" in await ada.error("take", role="@deployer")


async def test_a_takeover_from_a_hold_says_to_wait(model, ada):
    token = ada.claim("acme", "deployer", if_free=True, supervised=True).token
    async with model() as later:
        assert "in a few seconds" in await later.error("claim", role="deployer", takeover=True)
        ada.finish("acme", "deployer", token=token)
        assert (await later.ok("claim", role="deployer"))["token"] > token


async def test_a_loss_is_told_even_by_a_call_that_fails(model, operator):
    async with model() as ada:
        await ada.ok("claim", role="deployer")
        operator.evict("acme", "deployer", "ada")
        assert "You no longer hold deployer" in await ada.error("inbox", name="missing.md")


async def test_another_session_of_one_id_must_ask_to_take_over(model, operator):
    async with model() as first, model() as second:
        await first.ok("claim", role="deployer")
        assert "takeover=true" in await second.error("claim", role="deployer")
        assert "does not hold" in await second.error("release", role="deployer")
        assert (await second.ok("claim", role="deployer", takeover=True))["outcome"] == "taken_over"
        assert "You no longer hold" in await first.error("handoff", role="deployer", to="bo")
        assert "Do not act in this role" in await first.error("claim", role="deployer")
        assert (await second.ok("beat"))["you_hold"]


async def test_errors_say_what_to_do_next(model, line):
    def fail(error):
        def hook(operation, request):
            if operation is CLAIM:
                raise error

        return hook

    async with model(team=None) as ada, model("coord-reconcile:box") as nameless:
        assert "team is missing" in await ada.error("status")
        assert "Correct the arguments" in await ada.error("claim", team="acme", role="a/b")
        assert "start this server with --agent" in await nameless.error("claim", role="deployer")
        line.before = fail(KeyRefused("revoked"))
        assert "Ask the user" in await ada.error("claim", team="acme", role="deployer")
        line.before, line.after = line.after, fail(Unreachable("cut off"))
        assert "Try again shortly" in await ada.error("claim", team="acme", role="deployer")
        line.after = line.before
        assert (await ada.ok("claim", team="acme", role="deployer"))["granted"]


async def test_under_hold_it_shares_each_tenure_and_leaves_it_as_it_is(ada, line, monkeypatch):
    claim = ada.claim("acme", "deployer", ttl=60)
    for each in (claim, ada.claim("acme", "scribe")):
        for name, value in variables_for(Tenure.of(each)).items():
            monkeypatch.setenv(name, value)
    session = McpSession(Client(session="its own", backend=line), TTL)
    async with Model(mcp_server(session, "acme", TTL)) as inside:
        again = await inside.ok("claim", role="deployer")
    session.close()
    assert [each["role"] for each in again["you_hold"]] == ["deployer", "scribe"]
    assert (again["token"], again["expires_in_seconds"]) == (claim.token, 60)
    assert ada.verify("acme", "deployer", claim.token).valid


async def test_the_command_serves_on_stdio_and_releases_when_it_ends(served):
    arguments = [*WATCHBILL[1:], "mcp", "--team", "acme", "--agent", "ada", "--ttl", "5m"]
    server = mcp.StdioServerParameters(command=sys.executable, args=arguments, env=served.env())
    async with Model(server) as ada:
        assert (await ada.ok("claim", role="审查"))["expires_in_seconds"] == 300
    assert Client(served.url, served.key()).status("acme", "审查").reason == "released"


def test_it_releases_when_it_is_terminated():
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}}
    messages = [
        {
            "id": 1,
            "method": "initialize",
            "params": hello | {"clientInfo": {"name": "a", "version": "1"}},
        },
        {"method": "notifications/initialized"},
        {
            "id": 2,
            "method": "tools/call",
            "params": {"name": "claim", "arguments": {"role": "scribe"}},
        },
    ]
    command = [*WATCHBILL, "mcp", "--team", "acme", "--agent", "ada"]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as server:
        for message in messages:
            print(json.dumps({"jsonrpc": "2.0"} | message), file=server.stdin, flush=True)
            if "id" in message:
                assert "result" in json.loads(server.stdout.readline())
        server.terminate()
        assert server.wait(60) == 128 + signal.SIGTERM
    assert Client.from_env().status("acme", "scribe").reason == "released"


def test_without_the_extra_it_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "mcp", None)
    ran = run_command("mcp")
    assert ran.code == 1 and "pip install '.[mcp]'" in ran.err


async def test_wait_renews_meanwhile_and_lets_other_tools_run(model, line, operator):
    operator.define("acme", "deployer", sla_hours=0.2 / 3600)
    async with model() as ada:
        await ada.ok("claim", role="deployer")
        assert not (await ada.ok("wait", until="mail", seconds=0))["met"]
        assert "role" in await ada.error("wait", until="held")
        before = len(line.sent("claim"))
        waiting = asyncio.create_task(ada.ok("wait", until="mail"))
        while len(line.sent("claim")) < before + 3:
            await asyncio.sleep(0.01)
        await ada.ok("send", to="ada", topic="hello", body="Wake up.")
        assert (await waiting)["messages"][0]["body"] == "Wake up."

        waiting = asyncio.create_task(ada.ok("wait", until="vacant", role="deployer", seconds=0.1))
        assert (await waiting)["fresh_holders"] == ["ada"]


async def test_wait_ends_when_a_role_is_lost(model, line, operator):
    operator.define("acme", "deployer", sla_hours=0.2 / 3600)
    async with model() as ada:
        await ada.ok("claim", role="deployer")
        waiting = asyncio.create_task(ada.ok("wait", until="mail"))
        while len(line.sent("wait")) < 2:
            await asyncio.sleep(0.01)
        operator.evict("acme", "deployer", "ada")
        assert "no longer hold deployer" in (await asyncio.wait_for(waiting, 10))["attention"][0]


async def test_activity_reaches_the_role(model, operator):
    async with model() as ada:
        await ada.ok("claim", role="deployer")
        await ada.ok("beat", activity="blocked", reason="Needs a password.")
    (lease,) = operator.status("acme", "deployer").leases
    assert (lease.activity.state, lease.activity.reason) == ("blocked", "Needs a password.")


async def test_under_hold_a_loss_stays_a_loss(ada, line, operator, monkeypatch):
    for name, value in variables_for(Tenure.of(ada.claim("acme", "deployer"))).items():
        monkeypatch.setenv(name, value)
    operator.inbox_send("acme", "@deployer", "v2", "Go")
    async with Model(mcp_server(McpSession(Client(backend=line), TTL), "acme", TTL)) as inside:
        assert (await inside.ok("take", role="deployer"))["taken_by"] == "ada"
        operator.evict("acme", "deployer", "ada")
        assert "for good" in await inside.error("claim", role="deployer")
        await inside.ok("release", role="deployer")
        assert "for good" in await inside.error("claim", role="Deployer", takeover=True)
    assert operator.status("acme", "deployer").status == "VACANT"
