"""`export` of a large team beside `cp -r` of what it wrote. Both are whole processes."""

import os
import random
import statistics
import subprocess
import sys
from datetime import UTC, datetime

from msgspec.structs import replace

from tests.bench.callers import WATCHBILL, environment
from tests.bench.harness import scratch, verdict
from tests.bench.team import AREAS, TEAM, document, prose
from tests.support.world import World
from watchbill.fold.inbox import Message
from watchbill.operations.catalog import CLAIM, DEFINE, INBOX, SEND
from watchbill.repository.layout import Partition, message_key
from watchbill.repository.records import decode, encode, scan
from watchbill.store.protocol import Put
from watchbill.store.sqlite import SqliteStore

# A child's peak memory starts from its parent's, so a small process does the measuring.
MEASURE = """
import resource, subprocess, sys, time
began = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.perf_counter() - began, used.ru_utime + used.ru_stime, used.ru_maxrss / 1024)
"""


def fill(home, roles):
    """Each role has a document and a holder, who has ten messages. Half of those are archived."""
    chance, store = random.Random(roles), SqliteStore(home / "watchbill.db")
    world = World(store, home, datetime.now(UTC))
    with store.transaction():
        for _ in range(10):
            world.wait(1)
            topic, body = chance.choice(AREAS), prose(chance, 50)
            world.call(SEND, sender="maya", to="agent-0", topic=topic, body=body)
        sent = [decode(item, Message) for item in scan(store, Partition.INBOX.of(TEAM))]
        for number in range(roles):
            role, agent = f"{chance.choice(AREAS)}-{number}", f"agent-{number}"
            world.call(DEFINE, role=role, document=document(chance))
            world.call(CLAIM, role=role, agent=agent, summary=prose(chance, 8))
            for turn, message in enumerate(sent if number else ()):
                box = Partition.ARCHIVE if turn % 2 else Partition.INBOX
                key = message_key(box, TEAM, agent, message.name)
                copy = replace(message, member=agent, topic=f"{message.topic}-{number}")
                store.commit([Put(key, encode(copy), None)])
    assert len(world.call(INBOX, member="agent-1")) == 5
    store.close()


def measured(command, env):
    """Seconds on the clock, seconds of processor time and peak MB."""
    os.sync()
    printed = subprocess.check_output([sys.executable, "-c", MEASURE, *command], env=env)
    return tuple(map(float, printed.split()))


def run(roles=10_000, again=None):
    """`export:2000,again` takes a smaller team, and also times an export over the first."""
    with scratch() as folder:
        fill(folder / "home", int(roles))
        env = environment(folder / "home")
        export = [WATCHBILL, "export", TEAM, folder / "out"]
        seconds, cpu, peak = measured(export, env)
        files = sum(len(names) for _, _, names in os.walk(folder / "out"))
        assert files > 13 * int(roles)
        copies = [measured(["cp", "-r", folder / "out", folder / name], env) for name in "ab"]
        copy, copy_cpu, _ = map(statistics.mean, zip(*copies, strict=True))
        what = f"export of {int(roles):,} roles and {10 * int(roles):,} messages"
        times = f"{seconds / copy:.2f} times cp -r of its {files:,} files"
        times += f" ({seconds:.1f} and {copy:.1f} s; processor time {cpu:.1f} and {copy_cpu:.1f} s)"
        verdict(what, times, "at most 3", seconds <= 3 * copy)
        verdict("its peak memory", f"{peak:.0f} MB", "at most 100", peak <= 100)
        if again:
            seconds, _, peak = measured(export, env)
            print(f"again, over that export: {seconds / copy:.2f} times cp -r, in {peak:.0f} MB")
