import os

import pytest

from tests.mcp.model import TTL, Model
from watchbill import Client
from watchbill.mcp.server import mcp_server
from watchbill.mcp.session import McpSession


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def model(line):
    def connect(agent="ada", team="acme"):
        client = Client(agent=agent, session=os.urandom(8).hex(), backend=line)
        return Model(mcp_server(McpSession(client, TTL), team, TTL))

    return connect
