"""A team's sweep, a mistyped status and `alerts list`, among 10,000 roles and among 100."""

import http.client
import json
import random
import statistics
import subprocess
import time
from collections import Counter
from contextlib import ExitStack, closing
from datetime import UTC, datetime, timedelta
from functools import partial
from urllib.parse import urlencode, urlsplit

from tests.bench.callers import WATCHBILL, environment
from tests.bench.cost import size
from tests.bench.harness import emulated_table, scratch, verdict
from tests.bench.team import AREAS, JOBS, OVERDUE, TEAM
from tests.support.crowds import copy_store
from tests.support.serving import serving
from tests.support.stores import new_table
from tests.support.world import World
from watchbill.operations.catalog import ALERTS, CLAIM, DEFINE, STATUS, SWEEP
from watchbill.repository.layout import Partition
from watchbill.store.sqlite import SqliteStore

MEANT, TYPED = "payments-reviewer-50", "payments-reviwer-50"
# Each has its command, its request, and words that a right answer holds.
CASES = {
    "a team's sweep": (f"escalate {TEAM}", SWEEP, {}, "checked"),
    "a mistyped status": (f"roles status {TEAM} {TYPED}", STATUS, {"role": TYPED}, MEANT),
    "alerts list": (f"alerts list {TEAM}", ALERTS, {}, "watch-0"),
}


def fill(home, roles):
    """All the roles are held, apart from the few that have incidents."""
    chance, store = random.Random(roles), SqliteStore(home / "watchbill.db")
    world = World(store, home, datetime.now(UTC) - timedelta(hours=2))
    with store.transaction():
        for number in range(roles - OVERDUE):
            role = f"{chance.choice(AREAS)}-{chance.choice(JOBS)}-{number}"
            role = MEANT if number == 50 else role
            world.call(DEFINE, role=role, sla_hours=72, maintainer="maya")
            world.call(CLAIM, role=role, agent=f"agent-{number}")
        for number in range(OVERDUE):
            world.call(DEFINE, role=f"watch-{number}", sla_hours=1, maintainer="maya")
        world.now = datetime.now(UTC)
        assert len(world.call(SWEEP).escalated) == OVERDUE
    return store


def by_command(home, words, operation, fields):
    ran = subprocess.run([WATCHBILL, *words.split()], env=environment(home), capture_output=True)
    return (ran.stdout + ran.stderr).decode()


def by_http(line, key, words, operation, fields):
    fields = {"team": TEAM, **fields}
    headers = {"authorization": f"Bearer {key}", "content-type": "application/json"}
    if operation.method == "GET":
        line.request("GET", f"{operation.path}?{urlencode(fields)}", None, headers)
    else:
        line.request("POST", operation.path, json.dumps(fields).encode(), headers)
    return line.getresponse().read().decode()


def compare(door, callers, rounds):
    def seconds(caller, *case, expected):
        began = time.perf_counter()
        answer = caller(*case)
        assert expected in answer, answer
        return time.perf_counter() - began

    for what, (*case, expected) in CASES.items():
        times = [
            [seconds(each, *case, expected=expected) for each in callers] for _ in range(rounds)
        ]
        many, few = map(statistics.median, zip(*times, strict=True))
        measured = f"{many / few:.2f} times ({many * 1e3:.1f} against {few * 1e3:.1f} ms)"
        verdict(f"{what}, {door}", measured, "at most 2", many <= 2 * few)


def counted(source, folder):
    """The calls of each case, and the items that DynamoDB would read for them."""
    table, used = new_table(), Counter()
    copy_store(source, table)
    real = table._call

    def call(operation, **request):
        reply = real(operation, **request)
        used["calls"] += 1
        used["items"] += reply.get("ScannedCount", 1)
        if "FilterExpression" in request and "LastEvaluatedKey" not in reply:
            # DynamoDB ends a call after reading a megabyte, whatever the emulator does.
            used["calls"] += reply["ScannedCount"] * role_bytes // 2**20
        return reply

    first = table.client.query(
        TableName=table.table,
        KeyConditionExpression="pk = :pk",
        ExpressionAttributeValues={":pk": {"S": Partition.ROLE.of(TEAM)}},
        Limit=100,
    )
    role_bytes = round(statistics.mean(map(size, first["Items"])))
    world = World(table, folder, datetime.now(UTC))
    table._call = call
    for _, operation, fields, _ in CASES.values():
        # The first call of a process also checks the clock.
        for _ in range(2):
            used.clear()
            world.call(operation, **fields)
        yield used.copy()


def run(roles=10_000):
    with scratch() as folder:
        homes = [folder / "many", folder / "few"]
        stores = [fill(home, count) for home, count in zip(homes, (int(roles), 100), strict=True)]
        print(f"Among {int(roles):,} roles and among 100")
        compare("by the command", [partial(by_command, home) for home in homes], 7)
        with ExitStack() as stack:
            callers = []
            for home in homes:
                served = stack.enter_context(serving(home))
                line = http.client.HTTPConnection(urlsplit(served.url).netloc)
                callers.append(partial(by_http, stack.enter_context(closing(line)), served.key()))
            compare("over HTTP", callers, 51)
        with emulated_table():
            counts = [list(counted(store, folder)) for store in stores]
        for what, many, few in zip(CASES, *counts, strict=True):
            measured = f"{many['calls']} calls against {few['calls']}"
            measured += f", which read {many['items']:,} items against {few['items']:,}"
            met = many["calls"] <= 2 * few["calls"]
            verdict(f"{what}, on DynamoDB", measured, "at most 2 times the calls", met)
