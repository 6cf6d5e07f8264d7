"""A stack of 0.2.0, with a team at work on it, is upgraded to this release."""

import json
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.ministack import running_ministack, tool
from tests.support.serving import eventually
from tests.support.stack import ALERT_EMAIL, NAME, REGION, WATCHBILL, Stack, run, user_env
from tests.support.url_proxy import function_url_proxy
from tests.upgrade.conftest import OLD, RELEASE
from watchbill.store.protocol import FORMAT


@pytest.fixture
def old_stack(tmp_path):
    """0.2.0 is deployed, and this release is built in `clone`."""
    with (
        running_ministack(enforce_iam=True) as endpoint,
        function_url_proxy(endpoint, REGION, tmp_path) as proxy_env,
        ThreadPoolExecutor() as pool,
    ):
        stack = Stack(endpoint, proxy_env, tmp_path)
        env = user_env() | stack.aws_env
        building = pool.submit(run, tool("sam"), "build", env=env, cwd=stack.clone, check=True)
        release = shutil.copytree(RELEASE, tmp_path / "0.2.0", ignore=shutil.ignore_patterns(".*"))
        run(tool("sam"), "build", env=env, cwd=release, check=True)
        deploy(stack, release, f"AlertEmail={ALERT_EMAIL}")
        stack.read_outputs()
        building.result()
        yield stack


def deploy(stack, folder, *parameters):
    command = [tool("sam"), "deploy", "--stack-name", NAME, "--resolve-s3", "--s3-prefix", NAME]
    command += ["--capabilities", "CAPABILITY_IAM", "CAPABILITY_AUTO_EXPAND"]
    command += ["--no-confirm-changeset"]
    command += ["--parameter-overrides", *parameters] if parameters else []
    env = user_env() | stack.aws_env | {"SAM_CLI_POLL_DELAY": "0.2"}
    run(*command, env=env, cwd=folder, check=True)


def test_a_hold_carries_on_and_nothing_is_lost(old_stack, receiver, tmp_path):
    stack = old_stack

    def call(program, line, env=None):
        done = run(program, *line.split(), "--json", env=env or stack.operator_env(), check=True)
        return json.loads(done.stdout)

    def stored():
        items = stack.aws("dynamodb").scan(TableName=stack.table)["Items"]
        return {(item["pk"]["S"], item["sk"]["S"]): item for item in items}

    def holder():
        (lease,) = call(OLD, "roles status acme job", caller)["leases"]
        return lease

    caller = stack.caller_env(call(OLD, "keys create acme --scope admin")["key"])
    call(OLD, f"sinks add hook --kind webhook --url {receiver.url}")
    call(OLD, "roles define acme job --policy exclusive --maintainer maya")
    call(OLD, "roles define acme pager --sla-hours 0.00001 --maintainer maya")
    receiver.status = 503
    stack.scheduled_sweep()
    (refused,) = (each.headers["webhook-id"] for each in receiver.requests)

    started, finish = tmp_path / "started", tmp_path / "finish"
    work = ["sh", "-c", 'touch "$0"; until [ -e "$1" ]; do sleep 0.1; done', started, finish]
    # On a busy machine, the emulator can answer nothing for half a minute while it deploys.
    holding = [OLD, "hold", "acme", "job", "--agent", "ann", "--ttl", "5m", "--", *work]
    with subprocess.Popen(holding, env=caller) as hold:
        try:
            eventually(started.exists)
            token, before, url = holder()["token"], stored(), stack.url
            assert {item["format"]["N"] for item in before.values()} == {"2"}

            deploy(stack, stack.clone)
            stack.read_outputs()
            assert stack.url == url
            assert stored().keys() >= before.keys()

            # The old hold's next renewal is stored by the new code.
            job = ("role#acme", "job")
            deployed = stored()[job]
            eventually(lambda: stored()[job] != deployed, 60)
            assert stored()[job]["format"]["N"] == str(FORMAT)
            assert holder()["token"] == token

            stack.scheduled_sweep()
            (incident,) = call(WATCHBILL, "alerts list acme", caller)
            assert (incident["role"], incident["state"]) == ("pager", "open")
            receiver.requests.clear()
            receiver.status = 200
            call(WATCHBILL, "sinks retry hook")
            stack.scheduled_sweep()
            assert refused in [each.headers["webhook-id"] for each in receiver.requests]

            assert hold.poll() is None
            finish.touch()
            assert hold.wait(30) == 0
        finally:
            hold.terminate()
    assert call(WATCHBILL, "roles claim acme job --agent bob", caller)["token"] > token
