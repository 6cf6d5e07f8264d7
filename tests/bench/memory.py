"""The built sweep function's peak memory when every role is overdue at once."""

import os
import ssl
import subprocess
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from pathlib import Path

import certifi
import trustme

from tests.bench.harness import scratch, verdict
from tests.bench.quick_aws import quick_aws
from tests.support.ministack import ROOT, tool
from tests.support.receiver import receiving
from tests.support.world import World
from watchbill.operations.catalog import DEFINE
from watchbill.store.dynamodb import DynamoStore
from watchbill.store.vault import SsmVault

ROLES, SWEEPS = 1_000, 3
KINDS = ["webhook"] * 12 + ["slack"] * 4 + ["sns"] * 4

# One warm function, whose invocations each have the template's 60 s.
FUNCTION = """
import sys, time, types
from functions.sweep.app import handler

delivered = 0
for _ in range(int(sys.argv[1])):
    end = time.monotonic() + 60
    context = types.SimpleNamespace(
        function_name="sweep", memory_limit_in_mb=512, invoked_function_arn="", aws_request_id="",
        get_remaining_time_in_millis=lambda: (end - time.monotonic()) * 1000,
    )
    delivered += handler({"every_seconds": 60}, context)["delivered"]
print(open("/proc/self/status").read(), "Delivered:", delivered)
"""


def run():
    built, authority = ROOT / ".aws-sam" / "build", trustme.CA()
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    with scratch() as folder, quick_aws(tls) as endpoint, ExitStack() as stack:
        # The usual authorities stay in, since they are most of a TLS context's size.
        trusted = folder / "authorities.pem"
        trusted.write_bytes(Path(certifi.where()).read_bytes() + authority.cert_pem.bytes())
        os.environ.update(AWS_ENDPOINT_URL=endpoint, AWS_CA_BUNDLE=str(trusted))
        store = DynamoStore("watchbill")
        world = World(store, folder, datetime.now(UTC) - timedelta(hours=2))
        world.site.__dict__["vault"] = SsmVault(store.table)
        receivers = []
        for number, kind in enumerate(KINDS):
            if kind == "sns":
                url = f"arn:aws:sns:us-east-1:000000000000:watchbill-{number}"
            else:
                receivers.append(stack.enter_context(receiving(tls)))
                url = receivers[-1].url
            world.ok(f"sinks add sink-{number} --kind {kind} --url {url}")
        world.ctx.each(
            lambda n: world.call(DEFINE, role=f"role-{n}", sla_hours=1, maintainer=f"m{n % 7}"),
            range(ROLES),
        )
        env = os.environ | {
            "PYTHONPATH": os.pathsep.join(map(str, (built / "Sweep", built / "Shared" / "python"))),
            "PYTHONDONTWRITEBYTECODE": "1",
            "MALLOC_ARENA_MAX": "1",  # as in template.yaml
            "SSL_CERT_FILE": str(trusted),
            "WATCHBILL_TABLE": store.table,
        }
        command = [tool("python3.13"), "-P", "-c", FUNCTION, str(SWEEPS)]
        out = subprocess.check_output(command, env=env, text=True)
    assert all(each.requests for each in receivers), (
        "the sweeps ended before each sink had an alert"
    )
    sent = sum(len(each.requests) for each in receivers)
    peak = int(out.partition("VmHWM:")[2].split()[0]) / 1000
    alerts = int(out.rpartition("Delivered:")[2])
    measured = f"{peak:.0f} MB over {SWEEPS} sweeps ({alerts:,} alerts, {sent:,} HTTPS messages)"
    verdict(f"{ROLES:,} overdue roles, {len(KINDS)} sinks", measured, "under 150 MB", peak < 150)
