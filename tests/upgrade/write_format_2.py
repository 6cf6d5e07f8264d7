"""A program for 0.2.0, which leaves a team in every state, and prints what it answers about it.

Its arguments are the home and, for DynamoDB, the table.
"""

import json
import sys
from contextlib import suppress
from pathlib import Path

from tests.support.world import World
from watchbill.fold.alerts.outbox import Refusal
from watchbill.fold.errors import NotGranted
from watchbill.operations.catalog import CLAIM, FINISH
from watchbill.store.dynamodb import DynamoStore
from watchbill.store.protocol import FORMAT
from watchbill.store.sqlite import SqliteStore

CHAIN = "--sla-hours 1m --maintainer maya --escalate-to lead --escalate-after 30m"
ROLES = {
    **dict.fromkeys(
        ("held", "contested", "offered", "queued", "stopping", "flaky"), "--policy exclusive"
    ),
    "pool": "--max-holders 2",
    "failing": "--policy exclusive --alert-after-failures 1 --maintainer maya",
    "short": "--min-holders 2 --sla-hours 10m --maintainer maya",
    **dict.fromkeys(("open", "acked", "parked"), CHAIN),
}


def write(world):
    tokens = {}

    def claim(role, agent, **more):
        with suppress(NotGranted):
            reply = world.call(CLAIM, role=role, agent=agent, session=agent, **more)
            tokens[f"{role}/{agent}"] = reply.token

    def fail(role):
        claim(role, "cron", supervised=True)
        run = {"role": role, "agent": "cron", "session": "cron", "token": tokens[f"{role}/cron"]}
        world.call(FINISH, **run, failure="exited", exit_code=1)

    world.alter(send=lambda sink, alerts: Refusal("answered 503"))
    world.ok("sinks add down --kind slack --url http://127.0.0.1:9/hook")
    for role, options in ROLES.items():
        world.ok(f"roles define acme {role} {options}")
    claim("contested", "ann")
    claim("contested", "bob")
    for role in ("flaky", "flaky", "failing"):
        fail(role)
    for _ in range(4):
        claim("short", "ann")
        world.wait("4m")
    world.run("escalate --every 1m")
    world.ok("alerts ack acme acked --agent maya --for 2h -m 'On it.'")
    world.ok("roles park acme parked --for 3h")

    claim("held", "ann", ttl_seconds=600, summary="half way")
    for agent in ("ann", "bob"):
        claim("pool", agent)
    claim("offered", "ann")
    world.ok("roles handoff acme offered --agent ann --to bob -m Yours.")
    claim("queued", "ann")
    for agent in ("cy", "bob"):
        claim("queued", agent, if_free=True, wait_seconds=20, request_id=agent)
    claim("stopping", "ann", supervised=True, ttl_seconds=60)
    world.ok("roles evict acme stopping --agent ann")
    return tokens


def main(home, table=None):
    assert FORMAT == 2
    home = Path(home)
    store = DynamoStore(table) if table else SqliteStore(home / "watchbill.db")
    world = World(store, home)
    tokens = write(world)
    questions = ["roles list acme", "alerts list acme", "check acme", "report acme", "sinks list"]
    questions += [f"roles history acme {role}" for role in ROLES]
    questions += [f"inbox list acme {member}" for member in ("maya", "bob")]
    answers = {question: world.run(f"{question} --json").json for question in questions}
    if not table:
        store.close()
    print(json.dumps({"now": world.now.isoformat(), "tokens": tokens, "answers": answers}))


if __name__ == "__main__":
    main(*sys.argv[1:])
