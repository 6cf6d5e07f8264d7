"""One caller for each door. Given a case, a caller returns the act to time, or None."""

import asyncio
import http.client
import json
import os
import re
import subprocess
import sys
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from unittest.mock import Mock
from urllib.parse import urlencode, urlsplit

import mcp
import msgspec
from anyio.from_thread import start_blocking_portal

from tests.bench.team import AGENT, SESSION, TEAM
from tests.support.serving import serving
from watchbill import AsyncClient, Client

WATCHBILL = str(Path(sys.executable).with_name("watchbill"))
AS_AGENT = {"agent": AGENT, "session": SESSION}
# `check` and `doctor` say that they found the team's overdue roles.
EXIT_CODES = {"check": 3, "doctor": 3}


def words(template, scene):
    return [word.format(scene) for word in template.split()]


def tool_call(case, scene):
    name, *arguments = words(case.tool, scene)
    return name, dict(each.split("=", 1) for each in arguments)


def method_call(case, scene, client):
    """The arguments are worked out now, so that looking them up is not timed."""
    noted = Mock()
    case.call(noted, scene)
    [(name, arguments, options)] = noted.method_calls
    return partial(getattr(client, name), *arguments, **options)


def with_id(request):
    """A client gives each write an id as it sends it, and the receipt is part of the cost."""
    if "request_id" not in request.__struct_fields__:
        return request
    return msgspec.structs.replace(request, request_id=os.urandom(16).hex())


def first_request(case, scene):
    backend = Mock(["call"], **{"call.side_effect": InterruptedError})
    with suppress(InterruptedError):
        case.call(Client(backend=backend, **AS_AGENT), scene)
    return with_id(backend.call.call_args.args[1])


def environment(home, url=None, key=None):
    env = {"WATCHBILL_HOME": str(home), "WATCHBILL_AGENT": AGENT, "WATCHBILL_SESSION": SESSION}
    env |= os.environ | ({"WATCHBILL_URL": url, "WATCHBILL_KEY": key} if url else {})
    # Every command gets its bytecode, as it has once installed.
    env.pop("PYTHONDONTWRITEBYTECODE", None)
    return env


@contextmanager
def command(home, url=None, key=None):
    env = environment(home, url, key)

    def run(arguments):
        ran = subprocess.run([WATCHBILL, *arguments], env=env, capture_output=True)
        assert ran.returncode == EXIT_CODES.get(arguments[0], 0), ran

    yield lambda case, scene: case.command and partial(run, words(case.command, scene))


@contextmanager
def plain_http(home, url, key):
    """It follows the pages, and parses each."""
    headers = {"authorization": f"Bearer {key}", "content-type": "application/json"}

    def send(operation, fields):
        while True:
            if operation.method == "GET":
                line.request("GET", f"{operation.path}?{urlencode(fields, True)}", None, headers)
            else:
                line.request("POST", operation.path, json.dumps(fields).encode(), headers)
            response = line.getresponse()
            body = msgspec.json.decode(response.read())
            assert response.status == 200, body
            link = re.search(r"cursor=([\w-]+)", response.getheader("link", ""))
            if not (cursor := link and link[1] if operation.paged else body.get("cursor")):
                return
            fields = fields | {"cursor": cursor}

    with closing(http.client.HTTPConnection(urlsplit(url).netloc)) as line:
        yield lambda case, scene: partial(
            send, case.operation, msgspec.to_builtins(first_request(case, scene))
        )


@contextmanager
def client(home, url, key):
    with Client(url, key, **AS_AGENT) as caller:
        yield partial(method_call, client=caller)


@contextmanager
def async_client(home, url, key):
    caller = AsyncClient(url, key, **AS_AGENT)

    def prepare(case, scene):
        method = method_call(case, scene, caller)
        return lambda: runner.get_loop().run_until_complete(method())

    with asyncio.Runner() as runner:
        yield prepare
        runner.run(caller.close())


@contextmanager
def tools(home, url, key):
    """`watchbill mcp` is a process of its own, and the SDK's client calls it."""
    server = mcp.StdioServerParameters(
        command=WATCHBILL, args=["mcp", "--team", TEAM], env=environment(home, url, key)
    )

    def call(name, arguments):
        result = portal.call(model.call_tool, name, arguments)
        assert not result.is_error, result.content

    with (
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(mcp.Client(server)) as model,
    ):
        yield lambda case, scene: case.tool and partial(call, *tool_call(case, scene))


@contextmanager
def tools_by_url(home, url, key):
    """As a model does, it passes on the tenure that a claim gave, until it gives the role up."""
    headers = {"authorization": f"Bearer {key}", "content-type": "application/json"}
    headers["accept"] = "application/json, text/event-stream"
    tenure = None

    def call(name, arguments):
        nonlocal tenure
        params = {"name": name, "arguments": arguments | {"agent": AGENT, "tenure": tenure}}
        body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
        line.request("POST", "/mcp", json.dumps(body).encode(), headers)
        result = json.load(line.getresponse())["result"]
        assert not result["isError"], result
        tenure = result["structuredContent"].get("tenure")

    with closing(http.client.HTTPConnection(urlsplit(url).netloc)) as line:
        yield lambda case, scene: case.tool and partial(call, *tool_call(case, scene))


@contextmanager
def pings(home, key):
    def send(suffix):
        line.request("GET", f"/ping/{secret}{suffix}")
        assert line.getresponse().read() == b"OK"

    with serving(home) as served:
        secret = served.key("ping", role="gate")
        with closing(http.client.HTTPConnection(urlsplit(served.url).netloc)) as line:
            yield lambda case, scene: case.ping and partial(send, case.ping)


def by_url(caller):
    @contextmanager
    def door(home, key):
        with serving(home) as served, caller(home.with_name("caller"), served.url, key) as prepare:
            yield prepare

    return door


DOORS = {
    "command": lambda home, key: command(home),
    "by URL": by_url(command),
    "HTTP": by_url(plain_http),
    "Client": by_url(client),
    "Async": by_url(async_client),
    "MCP": by_url(tools),
    "/mcp": by_url(tools_by_url),
    "ping": pings,
}
