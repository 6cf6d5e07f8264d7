"""Lease refreshes through `serve`, beside etcd's transactions through its HTTP gateway."""

import base64
import csv
import json
import os
import platform
import re
import shutil
import statistics
import subprocess
from contextlib import contextmanager, suppress

import httpx

from tests.bench.harness import scratch, verdict
from tests.bench.queues import redis
from tests.support.ministack import free_port
from tests.support.serving import eventually, serving

CONNECTIONS, SECONDS, ROUNDS = 16, 5, 7
LEASES = 100

# Goes round the bodies in turn. wrk counts any reply but a 2xx, and `load` refuses those.
SCRIPT = """
wrk.method = "POST"
wrk.headers["Content-Type"] = "application/json"
local bodies, requests, turn = {%s}, {}, 0
function init()
  for n, body in ipairs(bodies) do requests[n] = wrk.format(nil, nil, nil, body) end
end
function request() turn = turn %% #requests + 1; return requests[turn] end
"""


def load(folder, url, bodies, *headers):
    script = folder / "load.lua"
    script.write_text(SCRIPT % ", ".join(f"[==[{json.dumps(body)}]==]" for body in bodies))
    command = ["wrk", "-t1", f"-c{CONNECTIONS}", f"-d{SECONDS}s", "-s", script, *headers, url]
    report = subprocess.check_output(command, text=True)
    assert "Non-2xx" not in report and "Socket errors" not in report, report
    return float(re.search(r"Requests/sec:\s*([0-9.]+)", report)[1])


@contextmanager
def etcd(folder):
    url, peer = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    process = subprocess.Popen(
        [
            *("etcd", "--data-dir", folder / "etcd", "--initial-cluster", f"default={peer}"),
            *("--listen-client-urls", url, "--advertise-client-urls", url),
            *("--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer),
        ],
        env=os.environ
        | ({"ETCD_UNSUPPORTED_ARCH": "arm64"} if platform.machine() == "aarch64" else {}),
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )

    def healthy():
        with suppress(httpx.TransportError):
            return httpx.get(f"{url}/health").is_success

    try:
        eventually(healthy)
        yield url
    finally:
        process.kill()
        process.wait()


def etcd_refresh(number):
    """Compare the holder and write it again: the nearest thing to a refresh."""
    key, value = (
        base64.b64encode(f"{word}-{number}".encode()).decode() for word in ("role", "agent")
    )
    put = [{"requestPut": {"key": key, "value": value}}]
    compare = [{"key": key, "target": "VALUE", "result": "EQUAL", "value": value}]
    return {"compare": compare, "success": put, "failure": put}


def run():
    if not (shutil.which("etcd") and shutil.which("wrk")):
        print("not measured: it needs etcd and wrk (on Debian: apt-get install etcd-server wrk)")
        return
    claims = [{"team": "acme", "role": f"role-{n}", "agent": f"agent-{n}"} for n in range(LEASES)]
    with scratch() as folder, etcd(folder) as theirs, serving(folder / "home") as served:
        bearer = f"Bearer {served.key()}"
        with httpx.Client(base_url=served.url, headers={"authorization": bearer}) as client:
            for claim in claims:
                role = {"team": "acme", "role": claim["role"], "policy": "exclusive"}
                client.post("/v1/define", json=role).raise_for_status()
        rounds = [
            (
                load(folder, f"{served.url}/v1/claim", claims, "-H", f"Authorization: {bearer}"),
                load(folder, f"{theirs}/v3/kv/txn", map(etcd_refresh, range(LEASES))),
            )
            for _ in range(ROUNDS)
        ]
    ours, etcds = map(statistics.median, zip(*rounds, strict=True))
    measured = f"{ours / etcds:.2f} times etcd ({ours:,.0f} against {etcds:,.0f} a second)"
    verdict("durable refreshes", measured, "at least 2", ours >= 2 * etcds)
    if shutil.which("redis-benchmark"):
        print(f"a Redis script that does a bare conditional SET: {redis_sets():,.0f} a second")


def redis_sets():
    script = (
        "if (redis.call('get', KEYS[1]) or 'a') == 'a' then redis.call('set', KEYS[1], 'a') end"
    )
    with scratch() as folder, redis(folder) as port:
        load = ("-c", str(CONNECTIONS), "-n", "100000", "-r", str(LEASES), "--csv")
        command = ["redis-benchmark", "-p", port, *load, "eval", script, "1", "role-__rand_int__"]
        report = subprocess.check_output(command, text=True)
    return float(list(csv.reader(report.splitlines()))[-1][1])
