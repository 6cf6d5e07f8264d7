"""A sweep costs what is due, not what exists."""

import statistics
import time
import tracemalloc

from tests.bench.harness import emulated_table, scratch, verdict
from tests.support.world import World
from watchbill.fold.limits import LONGEST_SLA_HOURS
from watchbill.operations.catalog import DEFINE, SWEEP
from watchbill.operations.sweep import SweepRequest
from watchbill.store.sqlite import SqliteStore

ROUNDS = 45


def define(world, roles, due):
    """The due ones are spread evenly, and fall due again each day."""

    def one(number):
        hours = 1 if number % (roles // due) == 0 else LONGEST_SLA_HOURS
        world.call(DEFINE, role=f"role-{number}", sla_hours=hours, maintainer=f"m{number % 7}")

    world.ctx.each(one, range(roles))
    # A store's first sweep also looks for teams that an earlier release left unindexed.
    world.service.call(SWEEP, SweepRequest())


def next_days_sweep(world, due, clock=time.perf_counter):
    world.wait("1d")
    world.store.calls.clear()
    began = clock()
    reply = world.service.call(SWEEP, SweepRequest())
    seconds = clock() - began
    assert len(reply.escalated) == due and not reply.degraded, reply
    return seconds


def peak_bytes(world, due):
    tracemalloc.start()
    next_days_sweep(world, due)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak


def sqlite_steps(world, due):
    """The instructions that SQLite's virtual machine runs, which no other load can change."""
    steps = []
    with world.store.transaction() as db:
        db.set_progress_handler(lambda: steps.append(None), 1)
        next_days_sweep(world, due)
        db.set_progress_handler(None, 1)
    return len(steps)


def among_many(folder):
    worlds = []
    for roles in (100_000, 1_000):
        worlds.append(World(SqliteStore(folder / f"{roles}.db"), folder))
        with worlds[-1].store.transaction():
            define(worlds[-1], roles, 100)
    # Wall time is mostly a hundred disk flushes, and varies by a third between two equal teams.
    rounds = [
        [next_days_sweep(world, 100, time.process_time) for world in worlds] for _ in range(ROUNDS)
    ]
    low, ratio, high = statistics.quantiles(many / few for many, few in rounds)
    measured = f"{ratio:.2f} times the CPU (half of the rounds from {low:.2f} to {high:.2f})"
    verdict("100 due among 100,000 roles and 1,000", measured, "at most 1.2", ratio <= 1.2)
    many, few = (sqlite_steps(world, 100) for world in worlds)
    measured = f"{many / few:.2f} times SQLite's steps ({many:,} against {few:,})"
    verdict("the same", measured, "at most 1.2", many <= 1.2 * few)
    many, few = (peak_bytes(world, 100) for world in worlds)
    measured = f"{many / few:.2f} times the Python heap ({many // 1000} against {few // 1000} KB)"
    verdict("the same", measured, "at most 1.2", many <= 1.2 * few)


def with_latency(folder, store):
    world = World(store, folder)
    define(world, 1_000, 1_000)
    store.client.meta.events.register("before-send", lambda **_: time.sleep(0.01))
    seconds = next_days_sweep(world, 1_000)
    measured = f"{seconds:.1f} s for {len(world.store.calls):,} calls"
    verdict("1,000 due on DynamoDB with 10 ms added a call", measured, "under 10 s", seconds < 10)


def run():
    with scratch() as folder:
        among_many(folder)
        with emulated_table() as store:
            with_latency(folder, store)
