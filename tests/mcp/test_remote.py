"""`POST /mcp`, driven by the SDK's client: on `serve`, and on the emulated stack."""

import asyncio
import ssl
import subprocess
import sys
import time

import httpx
import httpx2
import mcp
import pytest
from mcp.client.streamable_http import streamable_http_client

from tests.mcp.model import Model
from tests.support.serving import eventually, hurried, serving
from watchbill import Client
from watchbill.mcp.tools import TOOLS

pytestmark = pytest.mark.anyio
ERAS = {"legacy": "2025-11-25", "auto": "2026-07-28"}
LIST = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}


class RemoteModel(Model):
    def __init__(self, url, key, mode="auto", **connection):
        headers = {"authorization": f"Bearer {key}"}
        self.http = httpx2.AsyncClient(headers=headers, timeout=60, **connection)
        self.client = mcp.Client(streamable_http_client(url, http_client=self.http), mode=mode)

    async def __aexit__(self, *exception):
        await super().__aexit__(*exception)
        await self.http.aclose()


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("mcp") / "server") as running:
        yield running


@pytest.fixture
def team():
    return f"team-{time.monotonic_ns()}"


@pytest.fixture
def admin(server, team):
    with Client(server.url, server.key(team=team), agent="maya") as client:
        client.define(team, "reviewer", policy="exclusive")
        yield client


@pytest.fixture
def model(server, team, admin):
    def connect(key=None, mode="auto", scope="agent", **limits):
        return RemoteModel(f"{server.url}/mcp", key or server.key(scope, team, **limits), mode)

    return connect


def on_stack(stack, mode="auto"):
    proxy = stack.proxy_env
    trusted = ssl.create_default_context(cafile=proxy["SSL_CERT_FILE"])
    url, key = stack.outputs["McpEndpoint"], stack.key("acme", "agent")
    return RemoteModel(url, key, mode, proxy=proxy["HTTPS_PROXY"], verify=trusted)


def post(server, key, message=LIST, **headers):
    headers |= {"authorization": f"Bearer {key}"} if key else {}
    return httpx.post(f"{server.url}/mcp", json=message, headers=headers, timeout=60)


async def shift(model, asker):
    claim = await model.ok("claim", role="reviewer")
    held = {"role": "reviewer", "tenure": claim["tenure"]}
    asking = asyncio.create_task(
        asker.ok("send", to="@reviewer", topic="pr", body="Look.", seconds=60)
    )
    taken = await model.ok("take", **held, seconds=60)
    assert taken["body"] == "Look."
    await model.ok("done", **held, name=taken["name"], reply="Fine.")
    assert (await asking)["reply"]["body"] == "Fine."
    assert (await model.ok("release", **held))["you_hold"] == []
    assert (await model.ok("status", role="reviewer"))["reason"] == "released"


@pytest.mark.parametrize("mode", ERAS)
async def test_a_shift_on_serve(model, mode):
    async with model(mode=mode) as ada, model(mode=mode) as bo:
        assert ada.client.protocol_version == ERAS[mode]
        listed = (await ada.client.list_tools()).tools
        assert [each.name for each in listed] == [each.name for each in TOOLS]
        await shift(ada, bo)


@pytest.mark.parametrize("mode", ERAS)
async def test_a_shift_on_the_stack(stack, mode):
    url = stack.outputs["McpEndpoint"]
    assert url == stack.http().get("/v1/endpoints").json()["mcp"] + "/mcp"
    async with on_stack(stack, mode) as ada, on_stack(stack, mode) as bo:
        await shift(ada, bo)
    assert stack.http().post(url, json=LIST).status_code == 401
    assert "the mcp function's URL" in stack.http().post("/mcp", json=LIST).text


async def test_a_question_through_the_stack_pages_at_once(stack, stack_webhook):
    async with on_stack(stack) as ada:
        held = {"role": "reviewer", "tenure": (await ada.ok("claim", role="reviewer"))["tenure"]}
        assert not (await ada.ok("ask", **held, text="Merge patch 7?", seconds=0))["met"]
    assert any(b"Merge patch 7?" in each.body for each in stack_webhook.requests)


async def test_conversations_that_share_a_key_never_both_hold_a_role(model, server, team, admin):
    key = server.key("agent", team)
    admin.inbox_send(team, "@reviewer", "pr", "Look.")
    async with model(key) as first, model(key) as second:
        claims = await asyncio.gather(
            *(each.client.call_tool("claim", {"role": "reviewer"}) for each in (first, second) * 4)
        )
        (won,) = (each.structured_content for each in claims if not each.is_error)
        assert "Another conversation" in await second.error("claim", role="reviewer", takeover=True)
        made_up = f"reviewer/{won['you']}/{won['token']}/{won['session']}000000"
        for tool in ("take", "release"):
            assert "tenure" in await second.error(tool, role="reviewer")
            assert "copy it exactly" in await second.error(tool, role="reviewer", tenure=made_up)
        assert "you_hold" not in await second.ok("beat")

        old = {"role": "reviewer", "tenure": won["tenure"]}
        name = (await first.ok("take", **old))["name"]
        admin.evict(team, "reviewer", won["you"])
        token = (await second.ok("claim", role="reviewer"))["token"]
        assert "You no longer hold" in await first.error("done", **old, name=name)
        assert (await first.ok("beat", tenure=won["tenure"]))["you_hold"] == []
        assert not (await first.ok("release", **old))["released"]
    assert admin.verify(team, "reviewer", token).valid


async def test_the_model_is_told_how_long_its_lease_lasts(model, admin, team):
    admin.define(team, "brief", sla_hours=0.1)
    async with model() as ada:
        assert "lasts 15m, until " in (await ada.ok("claim", role="reviewer"))["lease"]
        assert "lasts 6m, until " in (await ada.ok("claim", role="brief", ttl="1h"))["lease"]
        assert "bad_input" in await ada.error("claim", role="other", ttl="soon")
        tenure = (await ada.ok("claim", role="審査", agent="a/b c", ttl="2h"))["tenure"]
        before = admin.status(team, "審査").leases[0].expires_at
        assert "lasts 2h" in (await ada.ok("roster", tenure=tenure))["lease"]
    assert admin.status(team, "審査").leases[0].expires_at > before


async def test_a_keys_scope_and_patterns_apply(model, server, team):
    async with (
        model(scope="read") as reader,
        model(agent_pattern="ada") as ada,
        model(agent_pattern="cloud-*", role_patterns=("ops-*",)) as cloud,
    ):
        assert [each["role"] for each in (await reader.ok("status"))["roles"]] == ["reviewer"]
        assert "needs a key of scope agent" in await reader.error("claim", role="reviewer")
        assert "not for team other" in await reader.error("status", team="other")
        assert "acts only as ada" in await ada.error("claim", role="reviewer", agent="bo")
        claim = await ada.ok("claim", role="reviewer")
        assert claim["you"] == "ada"
        assert "forbidden" in await cloud.error("release", role="reviewer", tenure=claim["tenure"])
        assert "matches cloud-*" in await cloud.error("claim", role="ops-1")
        assert "only for roles" in await cloud.error("claim", role="reviewer", agent="cloud-1")
        await cloud.ok("claim", role="ops-1", agent="cloud-1")
        seen = (await cloud.ok("status", agent="cloud-1"))["roles"]
        assert [each["role"] for each in seen] == ["ops-1"]
    assert "needs a key of scope agent" in server.log.read_text()


def test_what_the_headers_alone_refuse(server):
    key = server.key("agent")
    assert post(server, None).headers["www-authenticate"] == "Bearer"
    assert post(server, key[:-4] + "0000").status_code == 401
    assert post(server, server.key("badge", role="reviewer")).status_code == 403
    for origin, status in (("https://evil.example", 403), ("null", 403), (server.url, 200)):
        assert post(server, key, origin=origin).status_code == status
    assert post(server, key, **{"mcp-protocol-version": "1999-01-01"}).status_code == 400
    for method in ("GET", "DELETE"):
        refusal = httpx.request(
            method, f"{server.url}/mcp", headers={"authorization": f"Bearer {key}"}
        )
        assert (refusal.status_code, refusal.headers["allow"]) == (405, "POST")


def test_it_keeps_no_session_and_opens_no_stream(server):
    key = server.key("agent")
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}}
    hello["clientInfo"] = {"name": "test", "version": "1"}
    opened = post(server, key, LIST | {"method": "initialize", "params": hello})
    assert opened.json()["result"]["protocolVersion"] == "2025-06-18"
    assert "mcp-session-id" not in opened.headers
    told = post(server, key, {"jsonrpc": "2.0", "method": "notifications/initialized"})
    assert (told.status_code, told.content) == (202, b"")
    meta = {"protocolVersion": "2026-07-28", "clientCapabilities": {}}
    params = {"_meta": {f"io.modelcontextprotocol/{name}": each for name, each in meta.items()}}
    listen = LIST | {"method": "subscriptions/listen", "params": params | {"notifications": {}}}
    headers = {"mcp-protocol-version": "2026-07-28", "mcp-method": "subscriptions/listen"}
    assert post(server, key, listen, **headers).json()["error"]["code"] == -32601


async def test_a_long_wait_is_cut_to_the_servers_limit(tmp_path):
    change = "from watchbill.mcp import remote; remote.WAIT_SECONDS = 0.1"
    with serving(tmp_path / "server", command=hurried(change)) as brief:
        async with RemoteModel(f"{brief.url}/mcp", brief.key()) as ada:
            assert not (await ada.ok("wait", until="mail", seconds=300))["met"]


async def test_a_wait_is_answered_when_serve_stops(served):
    key = served.key()
    async with RemoteModel(f"{served.url}/mcp", key) as ada:
        await ada.client.list_tools()
        waiting = asyncio.create_task(ada.error("wait", until="mail"))
        metrics = {"url": f"{served.url}/metrics", "headers": {"authorization": f"Bearer {key}"}}
        await asyncio.to_thread(eventually, lambda: "/v1/wait" in httpx.get(**metrics).text)
        served.process.terminate()
        assert "the service is stopping" in await waiting
    assert served.process.wait(30) == 0


@pytest.mark.parametrize("module", ["server", "aws_lambda"])
def test_the_sdk_is_not_loaded_at_the_start(module):
    check = f"import sys, watchbill.api.{module}; sys.exit('mcp' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0


def test_without_the_extra_serve_says_what_is_missing(tmp_path):
    command = hurried("import sys; sys.modules['mcp'] = None")
    with serving(tmp_path / "server", command=command) as bare:
        assert post(bare, None).status_code == 401
        assert "needs the mcp extra" in post(bare, bare.key()).json()["detail"]
