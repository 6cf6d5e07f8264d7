"""A fresh clone, deployed by `sam build` and `sam deploy --guided` to ministack with IAM enforced.

    def test_status(stack):
        env = stack.caller_env(stack.key("acme"))  # for a subprocess, or monkeypatch.setenv
        assert stack.watchbill("roles", "list", "acme", env=env).returncode == 0

Tests share one deployment, and each finds its table empty. Warm functions remember a key for 30
seconds, so make keys inside the test. The schedule is off; `scheduled_sweep` is one tick.
"""

import json
import os
import ssl
import subprocess
import sys
from functools import cached_property
from pathlib import Path

import boto3
import httpx
import pytest
import yaml

from tests.support.checkout import fresh_checkout
from tests.support.ministack import ROOT, running_ministack, tool
from tests.support.receiver import receiving
from tests.support.url_proxy import function_url_proxy
from watchbill.operations.base import Function

NAME = "watchbill"
REGION = "us-east-1"
ALERT_EMAIL = "oncall@example.com"
WATCHBILL = Path(sys.executable).with_name("watchbill")


def user_env():
    """This process's environment, less whatever would choose a backend, account or make option."""
    ours = ("AWS_", "WATCHBILL_", "FULCRA_", "GITHUB_", "MAKE", "MFLAGS")
    return {name: value for name, value in os.environ.items() if not name.startswith(ours)}


def run(*command, env, cwd=ROOT, check=False, typed=""):
    done = subprocess.run(command, env=env, cwd=cwd, input=typed, capture_output=True, text=True)
    assert not (check and done.returncode), f"{command} failed:\n{done.stdout}\n{done.stderr}"
    return done


class Stack:
    def __init__(self, endpoint, proxy_env, home):
        self.endpoint = endpoint
        self.proxy_env = proxy_env
        self.home = home
        self.clone = fresh_checkout(home / "clone")
        self.aws_env = {
            "AWS_ACCESS_KEY_ID": "test",  # ministack's account root
            "AWS_SECRET_ACCESS_KEY": "test",
            "AWS_DEFAULT_REGION": REGION,
            "AWS_ENDPOINT_URL": endpoint,
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "SAM_CLI_TELEMETRY": "0",
        }

    def deploy(self):
        template = yaml.load((self.clone / "template.yaml").read_text(), yaml.BaseLoader)
        answers = [NAME, REGION, ALERT_EMAIL, "duty officer"]
        answers += [""] * (len(template["Parameters"]) - 2)  # the other parameters
        answers += ["", "", ""]  # confirm changes, create roles, disable rollback
        answers += ["y"] * len(Function)  # each function's URL is public
        answers += ["", "", ""]  # save to samconfig.toml
        in_clone = {"env": user_env() | self.aws_env, "cwd": self.clone, "check": True}
        run(tool("sam"), "build", **in_clone)
        run(tool("sam"), "deploy", "--guided", typed="\n".join(answers) + "\n", **in_clone)
        # Later runs of make in the clone find SAM installed and up to date.
        (self.clone / ".tools" / "bin" / "sam").symlink_to(tool("sam"))
        os.utime(self.clone / "Makefile", (0, 0))
        self.read_outputs()

    def read_outputs(self):
        """After a deploy, which also turns the schedule on."""
        self.outputs = self.outputs_of(NAME)
        self.url, self.table = self.outputs["Url"], self.outputs["Table"]
        self.schedule = self.aws("scheduler").get_schedule(Name=self.resource("SweepEveryMinute"))
        self.stop_schedule()

    def stop_schedule(self):
        scheduler = self.aws("scheduler")
        kept = ("Name", "ScheduleExpression", "Target", "FlexibleTimeWindow")
        scheduler.update_schedule(State="DISABLED", **{name: self.schedule[name] for name in kept})

    @cached_property
    def deploy_log(self):
        """What a later `make deploy` in the same clone prints."""
        params = "PARAMS=LogRetentionDays=90 FallbackMaintainer='duty officer'"
        env = user_env() | self.aws_env
        done = run("make", "deploy", params, env=env, cwd=self.clone, check=True)
        self.stop_schedule()
        return done.stdout

    def aws(self, service, env=None):
        """A boto3 client, as the account's root or with the credentials in `env`."""
        env = env or self.aws_env
        return boto3.client(
            service,
            endpoint_url=self.endpoint,
            region_name=REGION,
            aws_access_key_id=env["AWS_ACCESS_KEY_ID"],
            aws_secret_access_key=env["AWS_SECRET_ACCESS_KEY"],
            aws_session_token=env.get("AWS_SESSION_TOKEN"),
        )

    def outputs_of(self, name):
        (found,) = self.aws("cloudformation").describe_stacks(StackName=name)["Stacks"]
        return {each["OutputKey"]: each["OutputValue"] for each in found["Outputs"]}

    def resource(self, logical_id):
        found = self.aws("cloudformation").describe_stack_resource(
            StackName=NAME, LogicalResourceId=logical_id
        )
        return found["StackResourceDetail"]["PhysicalResourceId"]

    def operator_env(self):
        """Straight to the table, with AWS credentials."""
        local = {"WATCHBILL_TABLE": self.table, "WATCHBILL_HOME": str(self.home)}
        return user_env() | self.aws_env | local

    def caller_env(self, key):
        """Through the function URLs, with a key and no AWS credentials."""
        local = {"WATCHBILL_URL": self.url, "WATCHBILL_KEY": key, "WATCHBILL_HOME": str(self.home)}
        return user_env() | self.proxy_env | local

    def watchbill(self, *args, env=None, check=False):
        return run(WATCHBILL, *args, env=env or self.operator_env(), check=check)

    def key(self, team, scope="admin", *options):
        made = self.watchbill(
            "keys", "create", team, "--scope", scope, *options, "--json", check=True
        )
        return json.loads(made.stdout)["key"]

    def http(self, key=None):
        return httpx.Client(
            base_url=self.url,
            headers={"Authorization": f"Bearer {key}"} if key else {},
            proxy=self.proxy_env["HTTPS_PROXY"],
            verify=ssl.create_default_context(cafile=self.proxy_env["SSL_CERT_FILE"]),
            timeout=60,
        )

    def scheduled_sweep(self, **changes):
        """Invoke the schedule's target with its input, and wait for the result."""
        target = self.schedule["Target"]
        event = json.loads(target["Input"]) | changes
        reply = self.aws("lambda").invoke(FunctionName=target["Arn"], Payload=json.dumps(event))
        result = reply["Payload"].read()
        assert "FunctionError" not in reply, result
        return json.loads(result)

    def empty_table(self, keep=()):
        dynamodb = self.aws("dynamodb")
        pages = dynamodb.get_paginator("scan")
        for key in pages.paginate(TableName=self.table, ProjectionExpression="pk, sk").search(
            "Items"
        ):
            if key["pk"]["S"] not in keep:
                dynamodb.delete_item(TableName=self.table, Key=key)

    def logs(self):
        pages = self.aws("logs").get_paginator("filter_log_events")
        events = pages.paginate(logGroupName=self.outputs["LogGroup"]).search("events[].message")
        return "\n".join(events)


@pytest.fixture(scope="session")
def deployment(tmp_path_factory):
    home = tmp_path_factory.mktemp("stack")
    with (
        running_ministack(enforce_iam=True) as endpoint,
        function_url_proxy(endpoint, REGION, home) as proxy_env,
    ):
        deployed = Stack(endpoint, proxy_env, home)
        deployed.deploy()
        yield deployed


@pytest.fixture
def stack(deployment):
    deployment.empty_table()
    return deployment


@pytest.fixture
def stack_webhook(stack):
    """A receiver on loopback that is one of the stack's sinks."""
    with receiving() as hook:
        stack.watchbill("sinks", "add", "hook", "--kind", "webhook", "--url", hook.url, check=True)
        yield hook


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Keep the stack's tests on one xdist worker, so that it is deployed once."""
    for item in items:
        if "deployment" in item.fixturenames:
            item.add_marker(pytest.mark.xdist_group("stack"))
