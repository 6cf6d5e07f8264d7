"""A role's mail through `serve`, beside Celery and RQ on a Redis that flushes every write."""

import os
import shutil
import signal
import statistics
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests.bench.harness import scratch, verdict
from tests.support.ministack import ROOT, free_port
from tests.support.serving import WATCHBILL, eventually, serving
from watchbill import Client
from watchbill.operations.catalog import SEND
from watchbill.service.deployment import Deployment

WORKERS, ROUNDS = 4, 3
MESSAGES, TRIPS, COMMANDS, BACKLOG = 2_000, 200, 400, 100_000
PEERS = ROOT / ".tools" / "queue-peers" / "bin"
HERE = Path(__file__).parent

WORKER = """
import sys, watchbill
with watchbill.Client.from_env(agent=sys.argv[1]).hold("acme", sys.argv[2]) as lease:
    for message in lease.messages():
        message.reply = message.body
"""


@contextmanager
def running(*commands, env=None):
    options = {"cwd": HERE, "env": os.environ | (env or {}), "start_new_session": True}
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    processes = [subprocess.Popen(each, **options, **quiet) for each in commands]
    try:
        yield
    finally:
        for each in processes:
            os.killpg(each.pid, signal.SIGKILL)
            each.wait()


@contextmanager
def redis(folder):
    """Gives its port."""
    port = str(free_port())
    durable = ("--appendonly", "yes", "--appendfsync", "always", "--save", "", "--dir", folder)
    ping = ["redis-cli", "-p", port, "ping"]
    with running(["redis-server", "--bind", "127.0.0.1", "--port", port, *durable]):
        eventually(lambda: subprocess.run(ping, capture_output=True).returncode == 0)
        yield port


@contextmanager
def workers(served, client, role, command):
    client.define("acme", role)
    env = {"WATCHBILL_URL": served.url, "WATCHBILL_KEY": served.key()}
    with running(*(command(f"worker-{n}", role) for n in range(WORKERS)), env=env):
        eventually(lambda: len(client.status("acme", role).holding) == WORKERS, 60)
        yield


def rate(client, role, count):
    began = time.perf_counter()
    for number in range(count):
        client.inbox_send("acme", f"@{role}", "job", str(number))
    while client.status("acme", role).mail.oldest_at:
        time.sleep(0.02)
    return count / (time.perf_counter() - began)


def replied_rate(served, role, count):
    """Each round has a sender of its own, which reads every reply before the clock stops."""
    with Client(served.url, served.key(), agent=os.urandom(4).hex()) as client:
        began = time.perf_counter()
        rate(client, role, count)
        assert sorted(int(each.body) for each in client.inbox("acme")) == list(range(count))
        return count / (time.perf_counter() - began)


def round_trip(client, role, count):
    times = []
    for _ in range(count):
        began = time.perf_counter()
        assert client.inbox_send("acme", f"@{role}", "job", "ping", wait=60).reply == "ping"
        times.append(time.perf_counter() - began)
        time.sleep(0.005)
    return statistics.median(times)


def alternating(ours, theirs):
    """The medians of some rounds of each, after one that warms both up."""
    rounds = [(ours(), theirs()) for _ in range(ROUNDS + 1)][1:]
    return map(statistics.median, zip(*rounds, strict=True))


def against_peers(folder):
    with ExitStack() as stack:
        env = {"BENCH_REDIS": f"redis://127.0.0.1:{stack.enter_context(redis(folder))}"}
        served = stack.enter_context(serving(folder / "home"))
        client = stack.enter_context(Client(served.url, served.key(), agent="sender"))

        def peer(measure, count):
            command = [PEERS / "python", "-P", HERE / "queue_peers.py", measure, str(count)]
            return float(subprocess.check_output(command, env=os.environ | env))

        celery = [PEERS / "celery", "-A", "queue_peers", "worker", "-c", str(WORKERS)]
        with (
            running(celery, env=env),
            workers(served, client, "py", lambda *ids: [sys.executable, "-P", "-c", WORKER, *ids]),
        ):
            ours, theirs = alternating(
                lambda: replied_rate(served, "py", MESSAGES), lambda: peer("celery_rate", MESSAGES)
            )
            measured = (
                f"{ours / theirs:.2f} times Celery ({ours:,.0f} against {theirs:,.0f} a second)"
            )
            verdict("messages done and replied to", measured, "at least 2", ours >= 2 * theirs)
            ours, theirs = alternating(
                lambda: round_trip(client, "py", TRIPS), lambda: peer("celery_round_trip", TRIPS)
            )
            measured = (
                f"{ours / theirs:.2f} times Celery ({ours * 1e3:.2f} and {theirs * 1e3:.2f} ms)"
            )
            verdict("a round trip to an idle worker", measured, "at most 1", ours <= theirs)

        def work(agent, role):
            return [*WATCHBILL, "work", "acme", role, "--agent", agent, "--", "true"]

        rq = [PEERS / "rq", "worker", "--quiet", "--url", env["BENCH_REDIS"]]
        with running(*[rq] * WORKERS), workers(served, client, "sh", work):
            ours, theirs = alternating(
                lambda: rate(client, "sh", COMMANDS), lambda: peer("rq_rate", COMMANDS)
            )
        measured = f"{ours / theirs:.2f} times RQ ({ours:,.0f} against {theirs:,.0f} a second)"
        verdict("work -- true", measured, "at least 3", ours >= 3 * theirs)


def behind_a_backlog(folder):
    """Processor time straight on SQLite, for roles that differ only in their backlog."""
    service = Deployment(folder / "backlog").service
    client, backlogs = Client(backend=service, agent="ann"), {"short": 10, "long": BACKLOG}

    def send(role):
        service.call(SEND, SEND.request(team="acme", sender="bo", to=f"@{role}", body="Do it"))

    with service.context.store.transaction():
        for role, count in {**backlogs, "empty": 0}.items():
            client.claim("acme", role)
            for _ in range(count):
                send(role)
        times = {}
        for _ in range(500):
            for role in (*backlogs, "empty"):
                send(role) if role in backlogs else None
                began = time.process_time()
                client.claim("acme", role)
                refreshed = time.process_time()
                if role in backlogs:
                    client.inbox_done("acme", role, client.inbox_take("acme", role).name, "Done")
                times.setdefault(role, []).append(
                    (refreshed - began, time.process_time() - refreshed)
                )
    (_, short), (busy, long), (idle, _) = (
        map(statistics.median, zip(*each, strict=True)) for each in times.values()
    )
    what = f"a take and a done behind {BACKLOG:,} messages"
    verdict(what, f"{long / short:.2f} times that behind ten", "at most 1.2", long <= 1.2 * short)
    verdict(
        "a refresh of that role",
        f"{busy / idle:.2f} times one with no mail",
        "at most 1.2",
        busy <= 1.2 * idle,
    )


def run(*parts):
    with scratch() as folder:
        if not parts or "backlog" in parts:
            behind_a_backlog(folder)
        if not shutil.which("redis-server"):
            print("not measured: the peers need Redis (on Debian: apt-get install redis-server)")
        elif not parts or "peers" in parts:
            against_peers(folder)
