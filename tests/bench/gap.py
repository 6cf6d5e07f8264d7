"""From one queued command's end to the next one's start, beside `etcdctl lock`."""

import os
import shutil
import statistics
import subprocess
import tempfile
import time
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from unittest.mock import patch

from tests.bench.harness import scratch, verdict
from tests.bench.throughput import etcd
from tests.support.ministack import running_ministack
from tests.support.serving import WATCHBILL, eventually, serving
from tests.support.stack import REGION, Stack
from tests.support.url_proxy import function_url_proxy
from watchbill import Client

COMMANDS, ROUNDS, EVICTIONS = 8, 15, 10
ROLE = ("acme", "deployer")
# Bash reads the clock itself, so that no program's start is counted but the command's own.
WORK = """
    began=$EPOCHREALTIME
    sleep 0.1
    until [ -e "$1" ]; do sleep 0.1; done
    echo $0 $began $EPOCHREALTIME >> "$1"
"""
UNTIL_TERM = "trap 'echo $EPOCHREALTIME; exit' TERM; echo ready; sleep 60 & wait"


@contextmanager
def started():
    processes = []

    def start(arguments, env, **streams):
        options = {"env": env | {"LC_ALL": "C"}, "stderr": subprocess.DEVNULL, "text": True}
        processes.append(subprocess.Popen(arguments, **options, **streams))
        return processes[-1]

    try:
        yield start
    finally:
        for each in processes:
            each.kill()
            each.wait()


def gaps(log, lock, env, joined):
    """In seconds. `lock(n)` goes before a command, and `joined()` counts holder and waiters."""
    log.unlink(missing_ok=True)
    with started() as start:
        queued = []
        for n in range(COMMANDS + 1):
            command = [*lock(n), "bash", "-c", WORK, str(n), log]
            queued.append(start(command, env))
            eventually(lambda: joined() == len(queued), 60)
        # The last to join has time to finish loading.
        time.sleep(0.5)
        log.touch()
        assert [each.wait(120) for each in queued] == [0] * len(queued)
    runs = [line.split() for line in log.read_text().splitlines()]
    assert [int(number) for number, _, _ in runs] == list(range(COMMANDS + 1)), runs
    found = [float(began) - float(ended) for (_, _, ended), (_, began, _) in pairwise(runs)]
    assert min(found) > 0, runs
    return found


def hold(number):
    return [*WATCHBILL, "hold", *ROLE, "--agent", f"agent-{number}", "--wait", "--"]


def hold_gaps(folder, client, env):
    def joined():
        status = client.status(*ROLE)
        return len(status.fresh_holders) + len(status.waiting)

    return gaps(folder / "log", hold, env, joined)


def etcd_gaps(folder, url):
    etcdctl, env = ["etcdctl", "--endpoints", url], os.environ | {"ETCDCTL_API": "3"}

    def joined():
        keys = [*etcdctl, "get", "--prefix", "--keys-only", "deployer"]
        return len(subprocess.check_output(keys, env=env).split())

    return gaps(folder / "log", lambda _: [*etcdctl, "lock", "deployer", "--"], env, joined)


def eviction_to_term(client, env):
    with started() as start:
        held = start([*hold(0), "bash", "-c", UNTIL_TERM], env, stdout=subprocess.PIPE)
        assert held.stdout.readline() == "ready\n"
        time.sleep(0.3)
        asked = time.time()
        client.evict(*ROLE, "agent-0")
        termed = float(held.stdout.readline())
        assert held.wait(60) == 4
    return termed - asked


def on_serve(folder):
    with etcd(folder) as url, serving(folder / "home") as served:
        env = os.environ | served.env("agent")
        with Client(served.url, served.key(), agent="operator") as client:
            client.define(*ROLE, policy="exclusive")
            rounds = [
                (hold_gaps(folder, client, env), etcd_gaps(folder, url)) for _ in range(ROUNDS)
            ]
            delays = [eviction_to_term(client, env) * 1000 for _ in range(EVICTIONS)]
    ours, etcds = (
        statistics.median(gap for each in side for gap in each) * 1000
        for side in zip(*rounds, strict=True)
    )
    measured = f"{ours / etcds:.2f} times etcdctl lock ({ours:.1f} against {etcds:.1f} ms)"
    verdict(
        "the gap between commands on serve, in order", measured, "at most 1.5", ours <= 1.5 * etcds
    )
    measured = f"{statistics.median(delays):.1f} ms, the slowest {max(delays):.1f} ms"
    verdict("from an eviction to TERM", measured, "under 100 ms", max(delays) < 100)


def on_the_stack(folder):
    with (
        running_ministack(enforce_iam=True) as endpoint,
        function_url_proxy(endpoint, REGION, folder) as proxy_env,
    ):
        stack = Stack(endpoint, proxy_env, folder)
        stack.deploy()
        key = stack.key("acme")
        with patch.dict(os.environ, proxy_env), Client(stack.url, key, agent="operator") as client:
            client.define(*ROLE, policy="exclusive")
            env = stack.caller_env(key)
            found = [gap for _ in range(3) for gap in hold_gaps(folder, client, env)]
    measured = f"{statistics.median(found):.2f} s, the longest {max(found):.2f} s"
    verdict("the gap on the test stack, in order", measured, "under 1.5 s", max(found) < 1.5)


def run():
    with scratch() as folder:
        if shutil.which("etcd") and shutil.which("etcdctl"):
            on_serve(folder)
        else:
            print("serve is not measured (on Debian: apt-get install etcd-server etcd-client)")
    # The stack copies the checkout, so its folder must be outside it.
    with tempfile.TemporaryDirectory() as outside:
        on_the_stack(Path(outside))
