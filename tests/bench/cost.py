"""A month's AWS bill: what the Lambda handlers are counted to use, at list prices."""

import io
import json
import math
import os
import time
from collections import Counter
from contextlib import ExitStack, redirect_stdout
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace
from unittest.mock import patch

import yaml

from tests.bench.harness import emulated_table, scratch, verdict
from tests.bench.idle_workers import idle
from tests.support.ministack import ROOT
from tests.support.stores import new_table
from tests.support.world import World
from watchbill.api import aws_lambda
from watchbill.fold.access import Scope
from watchbill.operations.base import Function
from watchbill.operations.catalog import BY_PATH
from watchbill.service.keys import create_key

AGENTS, MINUTES, MONTH_MINUTES = 100, 10, 30 * 24 * 60
SLA_MINUTES = 24 * 60
# A whole number of a worker's beats, renewals and takes.
IDLE_SECONDS = 60
# US dollars in us-east-1, with no free tier.
PRICES = {
    "DynamoDB write units": 0.625e-6,
    "DynamoDB read units": 0.125e-6,
    "Lambda requests": 0.20e-6,
    "Lambda GB-seconds": 0.0000133334,
    "schedule invocations": 1e-6,
    "SQS requests": 0.40e-6,
    "metrics": 0.30,
    "alarms": 0.10,
    "log GB": 0.50,
}
# Modelled, since only real Lambda can say: a warm call's billed time.
SECONDS_PER_CALL, SECONDS_PER_TRIP = 0.005, 0.008
# CloudWatch Logs adds this to the size of each line.
LINE_BYTES = 26
INVOCATION = SimpleNamespace(aws_request_id="r" * 36, get_remaining_time_in_millis=lambda: 60_000)


def size(item):
    """As DynamoDB bills it: each attribute's name and value."""
    values = ((name, *value.values()) for name, value in item.items())
    return sum(len(name) + len(v if isinstance(v, bytes) else v.encode()) for name, v in values)


def meter(store, used):
    """Counts the capacity that each call would use. The emulator reports none."""
    real = store._call

    def metered(operation, **request):
        reply = real(operation, **request)
        used["trips"] += 1
        if operation in ("get_item", "query"):
            read = sum(map(size, reply.get("Items", [reply.get("Item", {})])))
            units = max(1, math.ceil(read / 4096))
            used["DynamoDB read units"] += units if request.get("ConsistentRead") else units / 2
        elif operation == "transact_write_items":
            # Steady traffic needs no transaction, and `priced` refuses a month that has one.
            used["transactions"] += 1
        else:
            written = request.get("Item") or reply.get("Attributes") or request["Key"]
            used["DynamoDB write units"] += math.ceil(size(written) / 1024)
        return reply

    store._call = metered


class Stack:
    """One warm instance of each function, on the world's store and clock."""

    def __init__(self, world):
        self.used, self.log = Counter(), io.StringIO()
        _, self.key = create_key(world.ctx, "acme", Scope.ADMIN)
        with (
            patch.object(aws_lambda, "Deployment", lambda *_, **__: world),
            patch.dict(os.environ, WATCHBILL_TABLE="unused"),
        ):
            self.handlers = {each: aws_lambda.handler_for(each) for each in Function}

    def invoke(self, function, event):
        self.used["Lambda requests"] += 1
        with redirect_stdout(self.log):
            return self.handlers[function](event, INVOCATION)

    def post(self, call, status=200, **fields):
        operation = BY_PATH[f"/v1/{call}"]
        event = {
            "rawPath": operation.path,
            "rawQueryString": "",
            "headers": {"authorization": f"Bearer {self.key}", "host": "127.0.0.1"},
            "requestContext": {"http": {"method": "POST"}},
            "body": json.dumps({"team": "acme", **fields}),
        }
        response = self.invoke(operation.function, event)
        assert response["statusCode"] == status, response
        return json.loads(response["body"])

    def sweep(self):
        # Lambda sends the result of each scheduled sweep to a queue.
        self.used.update(["schedule invocations", "SQS requests"])
        self.invoke(Function.SWEEP, {"every_seconds": 60})

    def month(self, minute):
        """Run `minute` for a while, and scale what it used to a month."""
        self.used.clear()
        before = self.log.tell()
        for number in range(MINUTES):
            minute(number)
        lines = self.log.getvalue()[before:].splitlines()
        self.used["log GB"] = sum(len(line.encode()) + LINE_BYTES for line in lines) / 1e9
        usage = Counter({name: n * MONTH_MINUTES / MINUTES for name, n in self.used.items()})
        # A metric is billed for each hour in which it has a point.
        usage["metrics"] = len({name for line in lines for name in metrics_in(line)})
        return usage


def metrics_in(line):
    directives = json.loads(line).get("_aws", {}).get("CloudWatchMetrics", [])
    return [metric["Name"] for each in directives for metric in each["Metrics"]]


def bill(usage):
    """The whole stack's, with what it costs just to keep it."""
    monitoring = yaml.load((ROOT / "infra/monitoring.yaml").read_text(), yaml.BaseLoader)
    kinds = [resource["Type"] for resource in monitoring["Resources"].values()]
    assert "MetricStat" not in str(monitoring), "an expression is billed for each metric in it"
    return priced(usage + Counter(alarms=kinds.count("AWS::CloudWatch::Alarm")))


def priced(usage):
    assert not usage["transactions"]
    template = yaml.load((ROOT / "template.yaml").read_text(), yaml.BaseLoader)
    gigabytes = int(template["Globals"]["Function"]["MemorySize"]) / 1024
    seconds = usage["Lambda requests"] * SECONDS_PER_CALL + usage["trips"] * SECONDS_PER_TRIP
    usage = usage + Counter({"Lambda GB-seconds": seconds * gigabytes})
    for name, price in PRICES.items():
        if usage[name]:
            print(f"    {name:22} {usage[name]:14,.2f}  ${usage[name] * price:.2f}")
    return sum(usage[name] * price for name, price in PRICES.items())


def idle_workers(folder):
    """Each has a stack to itself, so that they can be counted over the same minute."""
    with ExitStack() as running:
        workers = {}
        for verb in ("work", "run"):
            world = World(store := new_table(), folder, datetime.now(UTC))
            stack = Stack(world)
            workers[verb] = stack, running.enter_context(idle(verb, stack, world, folder))
            meter(store, stack.used)
        before = {verb: stack.used.copy() for verb, (stack, _) in workers.items()}
        logged = {verb: stack.log.tell() for verb, (stack, _) in workers.items()}
        time.sleep(IDLE_SECONDS)
        used = {verb: stack.used - before[verb] for verb, (stack, _) in workers.items()}
        assert logged == {verb: stack.log.tell() for verb, (stack, _) in workers.items()}
        starts = {verb: start() for verb, (_, start) in workers.items()}
    for verb, seconds in starts.items():
        scale = MONTH_MINUTES * 60 / IDLE_SECONDS
        cost = priced(Counter({name: n * scale for name, n in used[verb].items()}))
        verdict(f"an idle `{verb}`", f"${cost:.2f} a month", "under $1", cost < 1)
        verdict("a message to it starts in", f"{seconds:.1f} s", "within 5 s", seconds <= 5)


def run(only=None):
    with scratch() as folder, emulated_table() as store:
        idle_workers(folder)
        if only == "idle":
            return
        world = World(store, folder)
        stack = Stack(world)
        agents = [f"reviewer-{number}@build-host" for number in range(AGENTS)]

        def refresh(agent):
            lease = {"role": agent.partition("@")[0], "agent": agent, "session": "s" * 32}
            stack.post("claim", **lease, summary="reading the patch for the basket page")

        def busy(minute):
            refreshing = agents[minute % 5 :: 5]
            for agent in agents:
                world.now += timedelta(minutes=1) / AGENTS
                stack.post("beat", agent=agent, workstreams=["web", "billing"], summary="s" * 100)
                if agent in refreshing:
                    refresh(agent)
            stack.sweep()

        for agent in agents:
            stack.post("define", role=agent.partition("@")[0], policy="exclusive", maintainer="ash")
            refresh(agent)
        meter(store, stack.used)
        # A new stack's first sweeps publish metrics, for one hour of the month's 720.
        for _ in range(60):
            stack.sweep()
        cost = bill(stack.month(lambda _: stack.sweep()))
        verdict("idle", f"${cost:.2f} a month", "under $2", cost < 2)
        usage = stack.month(busy)
        # Once an SLA the sweep rereads each role and moves it in the index: a put and two entries.
        visits = AGENTS * MONTH_MINUTES / SLA_MINUTES
        cost = bill(
            usage + Counter({"DynamoDB read units": visits, "DynamoDB write units": 3 * visits})
        )
        verdict(f"{AGENTS} agents", f"${cost:.2f} a month", "at most $6", cost <= 6)

        def stand_by(_):
            """It is first in line, and asks whenever it is told to."""
            end = world.now + timedelta(minutes=1)
            while world.now < end:
                claim = {"role": "reviewer-0", "agent": "standby@build-host", "session": "w" * 32}
                refusal = stack.post(
                    "claim", 409, **claim, supervised=True, wait_seconds=25, request_id="r" * 32
                )
                world.now += timedelta(seconds=refusal["retry_after_seconds"])

        cost = priced(stack.month(stand_by))
        verdict("one permanent standby", f"${cost:.2f} a month", "under $1.50", cost < 1.5)
