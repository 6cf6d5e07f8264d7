"""A program or a model is never told to pass a flag, which only the command takes."""

import re
from collections import defaultdict

import pytest

from tests.mcp.model import TTL, Model
from tests.support.http import Door
from watchbill import Client
from watchbill.fold.notes import Note, Remark
from watchbill.mcp.server import mcp_server
from watchbill.mcp.session import McpSession

FLAG = re.compile(r"--[a-z]")
HOST = "coord-reconcile:box"
DEPLOYER = {"role": "deployer", "agent": "ada"}


@pytest.mark.parametrize("remark", Remark, ids=lambda remark: remark.name)
def test_no_note_names_a_flag_except_for_the_command(remark):
    assert not FLAG.search(Note(remark.name.lower(), defaultdict(str)).text())


def test_over_http(world, operator):
    door = Door(world)
    door.ok("claim", **DEPLOYER, session="first")
    for call, fields, expected in [
        ("claim", DEPLOYER | {"session": "second"}, "takeover"),
        ("claim", DEPLOYER | {"session": "first"}, "nonce mismatch"),
        ("release", DEPLOYER | {"session": "first"}, "nonce mismatch"),
        ("beat", {"agent": "ada", "session": "first", "roles": ["deployer"]}, "lost"),
        ("claim", DEPLOYER | {"session": "third", "token": 99}, "lease_lost"),
        ("claim", DEPLOYER | {"agent": HOST}, "whole host"),
        ("claim", DEPLOYER | {"agent": "bo"}, "claim of bo is recorded too"),
        ("claim", DEPLOYER | {"if_free": True, "takeover": True}, "contradict"),
        ("claim", {"role": "scribe", "agent": "ada", "ttl_seconds": 1e6}, "SLA"),
        ("file/upload", {"path": "roles/deployer/leases/ada.md", "text": ""}, "only a claim"),
    ]:
        said = door.send(call, **fields).body.decode()
        assert expected in said and not FLAG.search(said), said


@pytest.mark.anyio
async def test_through_mcp(line, operator):
    def model(agent, session):
        client = Client(agent=agent, session=session, backend=line)
        return Model(mcp_server(McpSession(client, TTL), "acme", TTL))

    async with model("ada", "1") as first, model("ada", "2") as second, model(HOST, "3") as host:
        await first.ok("claim", role="deployer")
        said = [
            await second.error("claim", role="deployer"),
            str(await second.ok("claim", role="deployer", takeover=True)),
            await first.error("claim", role="deployer"),
            await first.error("inbox", name="missing.md"),
            str(await first.ok("status", role="scribe")),
        ]
        refusal, next_step = (await host.error("claim", role="deployer")).rsplit("\n", 1)
    assert not FLAG.search("\n".join([*said, refusal]))
    # This flag is for the person who starts the server.
    assert next_step.startswith("Ask the user to start this server with --agent")
