"""Write template.yaml's DynamoDB statements from the calls that the tour makes each function send.

`make format` runs this. The handlers run in this process, on moto.
"""

import base64
import io
import json
import logging
import os
import re
import textwrap
from collections import defaultdict
from contextlib import ExitStack, redirect_stdout
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import httpx

from tests.stack.tour import TEAM, Tour
from tests.support.isolation import isolate
from tests.support.ministack import ROOT
from tests.support.receiver import receiving
from tests.support.stores import new_table
from tests.support.world import run_command
from watchbill.api.app import App
from watchbill.api.aws_lambda import handler_for
from watchbill.fold.access import Scope
from watchbill.operations.base import Function
from watchbill.repository.layout import KEYS, Partition, row_of
from watchbill.service.deployment import Deployment
from watchbill.service.keys import create_key
from watchbill.store.dynamodb import DynamoStore

TEMPLATE: Path = ROOT / "template.yaml"
BLOCK = re.compile(r"^( +)# BEGIN (\w+)\n.*?^ +# END\n", re.MULTILINE | re.DOTALL)
READS = ("GetItem", "Query")
INDEX = "the index"
# One function may invoke another, whose calls are its own.
SEND, HANDLE = DynamoStore._call, App.handle
INVOCATION = SimpleNamespace(aws_request_id="tour", get_remaining_time_in_millis=lambda: 60_000)


def needs_of(operation, request):
    """Each action and partition that IAM checks for one call."""
    if operation == "transact_write_items":
        for item in request["TransactItems"]:
            ((verb, write),) = item.items()
            yield from needs_of(f"{verb.lower()}_item", write)
    elif "IndexName" in request:
        yield INDEX, None
    else:
        key = request.get("Key") or request.get("Item")
        name = key["pk"] if key else request["ExpressionAttributeValues"][":pk"]
        yield operation.title().replace("_", ""), row_of(name["S"])


class RecordedStack:
    """As much of a stack as the tour uses. `needs` has each function's partitions, by action."""

    def __init__(self, store):
        self.table, self.aws = store.table, lambda _: store.client
        self.needs = {function: defaultdict(set) for function in Function}
        self._needs_of_path = defaultdict(lambda: defaultdict(set))
        self._tools_paths = set()
        self._handlers = {function: handler_for(function) for function in Function}

    def _invoke(self, function, event):
        def recorded(store, operation, **request):
            for action, partition in needs_of(operation, request):
                self.needs[function][action].add(partition)
                self._needs_of_path[event.get("rawPath")][action].add(partition)
            return SEND(store, operation, **request)

        def handled(app, request, **options):
            if function is Function.MCP:
                self._tools_paths.add(request.path)
            return HANDLE(app, request, **options)

        with (
            patch.object(DynamoStore, "_call", recorded),
            patch.object(App, "handle", handled),
            patch("watchbill.api.sweep_function.shared_client", lambda _: self),
            redirect_stdout(io.StringIO()),
        ):
            return self._handlers[function](event, INVOCATION)

    def invoke(self, FunctionName, Payload):
        result = self._invoke(Function(FunctionName), json.loads(Payload))
        return {"Payload": io.StringIO(json.dumps(result))}

    def add_needs_of_tools(self):
        """A tool needs all that its operations do, on any of their paths through the store."""
        for path in self._tools_paths:
            for action, partitions in self._needs_of_path[path].items():
                self.needs[Function.MCP][action] |= partitions

    def answer(self, request):
        event = {
            "rawPath": request.url.path,
            "rawQueryString": request.url.query.decode(),
            "headers": {**request.headers, "accept-encoding": ""},
            "requestContext": {"http": {"method": request.method}},
            "body": base64.b64encode(request.read()).decode(),
            "isBase64Encoded": True,
        }
        reply = self._invoke(Function(request.url.host), event)
        return httpx.Response(reply["statusCode"], headers=reply["headers"], text=reply["body"])

    def scheduled_sweep(self):
        return self._invoke(Function.SWEEP, {"every_seconds": 60, "public_url": "https://status"})


def record():
    """What each function needs, and the paths that the tour visited."""
    from moto import mock_aws

    with ExitStack() as during:
        during.enter_context(patch.dict(os.environ))
        del os.environ["AWS_ENDPOINT_URL"]
        during.enter_context(mock_aws())
        # moto loses concurrent updates.
        during.enter_context(patch.object(DynamoStore, "concurrency", 1))
        store, hook = new_table(), during.enter_context(receiving())
        os.environ["WATCHBILL_TABLE"] = store.table
        os.environ["WATCHBILL_SWEEP_FUNCTION"] = Function.SWEEP
        os.environ["POWERTOOLS_SERVICE_NAME"] = store.table
        assert run_command(f"sinks add hook --kind webhook --url {hook.url}").code == 0
        ctx = Deployment(store.table).service.context
        key, other_key = (create_key(ctx, TEAM, Scope.ADMIN)[1] for _ in range(2))
        os.environ |= {f"WATCHBILL_{each.upper()}_URL": f"https://{each}" for each in Function}
        stack = RecordedStack(store)
        http = httpx.Client(
            base_url="https://status",
            headers={"authorization": f"Bearer {key}"},
            transport=httpx.MockTransport(stack.answer),
        )
        tour = Tour(stack, during.enter_context(http), other_key)
        tour.writes()
        tour.sweeps()
        tour.reads()
        tour.tools()
        stack.add_needs_of_tools()
    return stack.needs, tour.visited


def _condition(operator, partitions):
    names = ", ".join(row.of("*") for row in Partition if row in partitions)
    listed = textwrap.fill(f"[{names}]", 88, initial_indent=" " * 8, subsequent_indent=" " * 9)
    return f"    {operator}:\n      dynamodb:LeadingKeys:\n{listed}\n"


def _statement(actions, resource="!GetAtt Table.Arn"):
    listed = ", ".join(f"dynamodb:{action}" for action in actions)
    return f"- Effect: Allow\n  Action: [{listed}]\n  Resource: {resource}\n"


def statements(needs):
    """The two ways to read show the same items, so they share a statement."""
    text = _statement(["Query"], "!Sub ${Table.Arn}/index/due") if INDEX in needs else ""
    reads = [action for action in READS if action in needs]
    text += _statement(reads) + "  Condition:\n"
    text += _condition("ForAllValues:StringLike", set().union(*map(needs.get, reads)))
    writes = sorted(needs.keys() - {*READS, INDEX})
    written = set().union(*map(needs.get, writes))
    for action in writes:
        text += _statement([action]) + "  Condition:\n"
        text += _condition("ForAllValues:StringLike", written)
        if action != "PutItem":
            text += _condition("ForAnyValue:StringLikeIfExists", needs[action])
    return text


def template_for(needs):
    # A sweeper that runs elsewhere shares the sweep's policy, and checks no key.
    sweeper = {action: partitions - {KEYS} for action, partitions in needs[Function.SWEEP].items()}
    blocks = {**needs, Function.SWEEP: {"GetItem": {KEYS}}, "sweeper": sweeper}

    def fill(found):
        indent, name = found.groups()
        return textwrap.indent(f"# BEGIN {name}\n{statements(blocks[name])}# END\n", indent)

    return BLOCK.sub(fill, TEMPLATE.read_text())


if __name__ == "__main__":
    isolate()
    # The MCP SDK would otherwise add a handler that prints every refusal.
    logging.root.addHandler(logging.NullHandler())
    TEMPLATE.write_text(template_for(record()[0]))
