"""Every operation through every door, on three sizes of team.

`make bench ARGS="operations:inbox,alerts,HTTP,100"` keeps only the cases whose names start with
those words, and the doors and sizes that are named.
"""

import shutil
import statistics
import time
from collections import defaultdict
from contextlib import ExitStack, closing
from functools import partial
from types import SimpleNamespace
from typing import NamedTuple

from tests.bench.callers import AS_AGENT, DOORS, method_call, with_id
from tests.bench.cases import CASES, ONCE, REPEATED, Scene
from tests.bench.harness import emulated_table, scratch
from tests.bench.team import TEAM, Team
from tests.support.crowds import copy_store
from tests.support.tally import Tally
from tests.support.world import World
from watchbill import Client
from watchbill.service.deployment import Deployment
from watchbill.service.keys import list_keys
from watchbill.store.sqlite import SqliteStore

SIZES = (10, 100, 1_000)
# A whole process is slow to start, and its time varies less.
TURNS = dict.fromkeys(DOORS, 7) | {"command": 3, "by URL": 3}
COUNTS = "DynamoDB"
# The emulator sorts a partition for each query, so its time goes by the calls times the roles.
EMULATOR_BUDGET = 400_000
RANKED_BY = "HTTP"


def story(scene, chosen, turns, prepare):
    """Yields each chosen case that the door offers, with its act, for the caller to perform.

    Later cases depend on the writes of earlier ones, so those that are left out are made directly.
    """
    repeated = REPEATED if set(chosen) & set(REPEATED) else ()
    for scene.turn in range(turns):
        for case in repeated:
            if act := case in chosen and prepare(case, scene):
                yield case, act
            elif case.operation.method == "POST":
                case.call(scene.client, scene)
    for case in ONCE:
        if act := case in chosen and prepare(case, scene):
            yield case, act


def timed(team, door, chosen):
    """The median seconds of each case, on a copy of the team that only this door uses."""
    times = defaultdict(list)
    with scratch() as folder, ExitStack() as stack:
        home = shutil.copytree(team.home, folder / "home")
        direct = stack.enter_context(Client(backend=Deployment(home).service, **AS_AGENT))
        prepare = stack.enter_context(DOORS[door](home, team.key))
        for case, act in story(Scene(team, direct, folder / "out"), chosen, TURNS[door], prepare):
            began = time.perf_counter()
            act()
            times[case].append(time.perf_counter() - began)
    return {case: statistics.median(each) for case, each in times.items()}


class Counts(NamedTuple):
    records: int
    calls: int
    read: int
    written: int
    store: str


def counted(team, store, name, chosen):
    """What each case asks of a store, which starts empty."""
    with closing(SqliteStore(team.home / "watchbill.db")) as source:
        copy_store(source, store)
    world, tally, found = World(store, team.home), Tally(store), {}
    world.alter(store=tally, clock=Deployment(team.home).service.context.clock, sleep=lambda _: 0)
    service = world.service.with_key(*list_keys(world.ctx, TEAM))
    backend = SimpleNamespace(call=lambda operation, asked: service.call(operation, with_id(asked)))
    client = Client(backend=backend, **AS_AGENT)
    prepare = partial(method_call, client=client)
    for case, act in story(Scene(team, client, None, world.service), chosen, 1, prepare):
        tally.clear()
        records = max(case.records(act()), 1)
        found[case] = Counts(records, len(tally.calls), tally.read.total(), tally.written, name)
    return found


def all_counts(team, chosen, emulate):
    with closing(SqliteStore(team.folder / "counted.db")) as store:
        found = counted(team, store, "SQLite", chosen)
    if emulate:
        quick = [case for case in chosen if found[case].calls * team.size <= EMULATOR_BUDGET]
        with emulated_table() as store:
            found |= counted(team, store, COUNTS, quick)
    return found


def print_table(sizes, doors, chosen, seconds, counts):
    def row(name, *cells):
        print(f"{name:30}" + "".join(f"{cell:>9}" for cell in cells))

    print("Times are in ms, and `no` means that the door does not offer it.")
    print("Store calls and items are on DynamoDB, or on SQLite if the emulator would take minutes.")
    timed_doors = [door for door in DOORS if doors[door]]
    row("", "roles", "records", *timed_doors, "calls", "read", "written", "on")
    for case in chosen:
        for size in sizes:
            times = (seconds[size, door].get(case) for door in timed_doors)
            *numbers, store = counts[size][case]
            records, *asked = (f"{number:,}" for number in numbers)
            cells = ("no" if each is None else f"{each * 1e3:,.1f}" for each in times)
            row(case.name if size == sizes[0] else "", f"{size:,}", records, *cells, *asked, store)


def print_slowest(few, many, chosen, seconds, counts):
    def per_record(case, size=many):
        return seconds[size, RANKED_BY][case] / counts[size][case].records

    print("\nThe ten slowest operations for the work that they do")
    print(f"This is the time over {RANKED_BY}, among {many:,} roles, for each record that was")
    print(f"asked for or returned. Growth is against the same among {few:,}, so 1 or less is flat.")
    for case in sorted(chosen, key=per_record, reverse=True)[:10]:
        records, _, read, *_ = counts[many][case]
        print(
            f"{case.name:30}{per_record(case) * 1e3:7.2f} ms, growth "
            f"{per_record(case) / per_record(case, few):5.1f}, "
            f"reading {read:,} item(s) for {records:,} record(s)"
        )


def run(*only):
    sizes = [size for size in SIZES if str(size) in only] or SIZES
    named = {door: door.split()[-1] in only for door in (*DOORS, COUNTS)}
    doors = named if any(named.values()) else dict.fromkeys(named, True)
    starts = tuple(set(only) - {str(each).split()[-1] for each in (*SIZES, *named)})
    if unknown := [each for each in starts if not any(c.name.startswith(each) for c in CASES)]:
        raise SystemExit(f"No case, door or size is called {', '.join(unknown)}.")
    chosen = [case for case in CASES if case.name.startswith(starts or "")]
    seconds, counts = {}, {}
    for size in sizes:
        with scratch() as folder:
            team = Team(folder, size)
            seconds |= {(size, door): timed(team, door, chosen) for door in DOORS if doors[door]}
            counts[size] = all_counts(team, chosen, doors[COUNTS])
    print_table(sizes, doors, chosen, seconds, counts)
    if doors[RANKED_BY]:
        print_slowest(sizes[0], sizes[-1], chosen, seconds, counts)
