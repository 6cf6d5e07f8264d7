"""Reads and claims cost the work asked for. Times are this process's CPU, on SQLite."""

import statistics
import time
import tracemalloc
from itertools import count

from tests.bench.harness import scratch, verdict
from tests.support.crowds import add_agents, add_alike_roles, add_tenures
from tests.support.tally import Tally
from tests.support.world import World
from watchbill.operations.catalog import AGENTS, ARCHIVE, CLAIM, HISTORY, INBOX, REPORT, SEND
from watchbill.store.sqlite import SqliteStore


def cpu_seconds(act):
    began = time.process_time()
    act()
    return time.process_time() - began


def compare(what, one, other, rounds, most):
    """The two take turns, and their medians are compared."""
    times = [(cpu_seconds(one), cpu_seconds(other)) for _ in range(rounds)]
    first, second = map(statistics.median, zip(*times, strict=True))
    measured = f"{first / second:.2f} times ({first * 1e3:.2f} against {second * 1e3:.2f} ms)"
    verdict(what, measured, f"at most {most}", first <= most * second)


def agents(many, few):
    add_agents(many, 100_000)
    add_agents(few, 10_000)
    compare(
        "agents, 100,000 and 10,000", lambda: many.call(AGENTS), lambda: few.call(AGENTS), 3, 12
    )


def alerts(many, few):
    for world, roles in ((many, 10_000), (few, 100)):
        add_alike_roles(world, roles)

    def lists(what, options=""):
        command = f"alerts list acme {options}"
        what = f"alerts list with {what}, 10,000 roles and 100"
        compare(what, lambda: many.ok(command), lambda: few.ok(command), 20, 2)

    lists("no incident")
    for world in (many, few):
        for number in range(10):
            world.ok(f"roles define acme dead-{number} --sla 1s")
        world.wait("2s")
        world.ok("escalate")
    lists("10 open incidents")
    for world in (many, few):
        for number in range(10):
            world.ok(f"roles claim acme dead-{number} --agent ann")
        world.ok("escalate")
    lists("10 past incidents", "--since 7d")


def history(long, short, **asked):
    def read(world):
        assert len(world.call(HISTORY, role="job", **asked)) == 100

    what = f"history with {asked}, 100,000 tenures and 2,000"
    compare(what, lambda: read(long), lambda: read(short), 30, 1.5)


def report_peak(world, tenures):
    tracemalloc.start()
    [row] = world.call(REPORT, roles=("job",))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (row.coverage, row.vacancies) == (0.75, tenures), row
    return peak


def long_histories(long, short):
    add_tenures(long, "job", 100_000)
    add_tenures(short, "job", 2_000)
    history(long, short, limit=100)
    history(long, short, since="200s")
    seconds = cpu_seconds(lambda: long.call(REPORT, roles=("job",)))
    many, few = report_peak(long, 100_000), report_peak(short, 2_000)
    measured = f"{many / few:.2f} times the Python heap ({many // 1000} KB), in {seconds:.1f} s"
    verdict("report, 100,000 tenures and 2,000", measured, "at most 1.5", many <= 1.5 * few)


def new_tenures(world):
    add_alike_roles(world, 1_000)
    undefined, defined = count(), count()

    def claim(numbers, ending):
        world.call(CLAIM, role=f"deploy-service-{5 * next(numbers):04}{ending}", agent="ann")

    # One transaction leaves out the disk flush, which would hide the difference.
    with world.store.transaction():
        what = "a new tenure among 1,000 alike roles, undefined and defined"
        compare(what, lambda: claim(undefined, "x"), lambda: claim(defined, ""), 200, 3)


def mail_beside(world, roles):
    """Ann holds one role more, which sorts first. Each of the others has its share of the mail."""
    tally = Tally(world.store)
    world.alter(store=tally)

    def post(to):
        return world.call(SEND, sender="bob", to=to, topic="news", body="Hello.").name

    def judge(what, own_messages):
        others = tally.read["inbox"] - own_messages
        measured = f"{others} of them read, in {len(tally.calls)} calls"
        what = f"{what} beside 10,000 messages to {roles} roles"
        verdict(what, measured, "only its own", others == 0)
        read = tally.read["role"]
        # An archive reads its own role to find the message, and again to change it.
        verdict("the same, reads of a role", f"{read}, among {roles + 1}", "at most 2", read <= 2)

    with world.store.transaction():
        add_alike_roles(world, roles)
        for number in range(10_000):
            post(f"@deploy-service-{number % roles:04}")
        world.call(CLAIM, role="approver", agent="ann")
        tally.clear()
        assert world.call(INBOX, member="ann") == []
        judge("an empty inbox", own_messages=0)
        name = post("@approver")
        tally.clear()
        world.call(ARCHIVE, member="ann", name=name)
        # Her one message is read to find her mailbox, and again to move it.
        judge("one archive", own_messages=2)


def run():
    with scratch() as folder:
        worlds = (World(SqliteStore(folder / f"{number}.db"), folder) for number in count())
        agents(next(worlds), next(worlds))
        alerts(next(worlds), next(worlds))
        long_histories(next(worlds), next(worlds))
        new_tenures(next(worlds))
        mail_beside(next(worlds), 500)
