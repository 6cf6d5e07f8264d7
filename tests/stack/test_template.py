"""What the template and the build make."""

import tomllib

import pytest
import yaml

from tests.stack.function_readmes import readme
from tests.support.ministack import ROOT
from tests.support.stack import ALERT_EMAIL, run, user_env
from tests.support.stores import TABLE_SCHEMA
from watchbill.operations.base import Function


def test_the_table_is_the_one_that_the_store_is_tested_on():
    # BaseLoader reads CloudFormation's tags, and every scalar, as text.
    template = yaml.load((ROOT / "template.yaml").read_text(), yaml.BaseLoader)
    table = template["Resources"]["Table"]
    assert table["Properties"] == TABLE_SCHEMA | {
        "TimeToLiveSpecification": {"AttributeName": "expires", "Enabled": "true"},
        "PointInTimeRecoverySpecification": {"PointInTimeRecoveryEnabled": "true"},
    }
    assert (table["DeletionPolicy"], table["UpdateReplacePolicy"]) == ("Retain", "Retain")


def test_no_sweep_waits_for_a_new_queues_metrics():
    template = yaml.load((ROOT / "infra" / "monitoring.yaml").read_text(), yaml.BaseLoader)
    alarm = template["Resources"]["NoSweep"]["Properties"]
    window = int(alarm["Period"]) * int(alarm["EvaluationPeriods"]) / 60
    # SQS's metrics can start 15 minutes after a queue does.
    assert int(alarm["WarmUpConfiguration"]["WarmUpPeriodDurationInMinutes"]) >= 15 + window


def test_alert_email_subscribes_the_address(stack):
    listed = stack.aws("sns").list_subscriptions_by_topic(TopicArn=stack.outputs["AlertTopic"])
    subscribers = [(each["Protocol"], each["Endpoint"]) for each in listed["Subscriptions"]]
    assert ("email", ALERT_EMAIL) in subscribers


def test_the_layer_has_bytecode_both_architectures_and_no_command_line(stack):
    layer = stack.clone / ".aws-sam" / "build" / "Shared" / "python"
    names = [path.relative_to(layer).as_posix() for path in layer.rglob("*")]
    assert "watchbill/fold/roles/__pycache__/claims.cpython-313.pyc" in names
    for machine in ("aarch64", "x86_64"):
        assert f"msgspec/_core.cpython-313-{machine}-linux-gnu.so" in names
    unwanted = (
        "watchbill/cli/",
        "click/",
        "mcp/",
        "pydantic/",
        "httptools/",
        "uvicorn/",
        "uvloop/",
        "rich/",
        "awscrt/",
        "botocore/data/ec2/",
    )
    assert [name for name in names if name.startswith(unwanted)] == []


@pytest.mark.parametrize("function", Function)
def test_each_functions_folder_lists_what_it_serves(function):
    path = ROOT / "functions" / function / "README.md"
    assert path.read_text() == readme(function), "run `make format`"


def test_a_parameter_changed_by_make_deploy_is_not_put_back_by_sam_deploy(stack):
    assert "Watchbill is deployed" in stack.deploy_log
    config = tomllib.loads((stack.clone / "samconfig.toml").read_text())
    saved = config["default"]["deploy"]["parameters"]["parameter_overrides"]
    assert 'LogRetentionDays="90"' in saved
    assert 'FallbackMaintainer="duty officer"' in saved
    assert f'AlertEmail="{ALERT_EMAIL}"' in saved


def test_concurrency_is_reserved_only_when_asked_for(stack):
    def reserved():
        ask = stack.aws("lambda").get_function_concurrency
        replies = (ask(FunctionName=stack.resource(each.title())) for each in Function)
        return {each.get("ReservedConcurrentExecutions") for each in replies}

    assert reserved() == {None}
    template = yaml.load((ROOT / "template.yaml").read_text(), yaml.BaseLoader)
    for_all = template["Globals"]["Function"]["ReservedConcurrentExecutions"]
    assert for_all == ["Reserves", "ReservedConcurrency", "AWS::NoValue"]


def test_a_mistyped_parameter_is_refused_before_anything_is_deployed(stack):
    command = (".venv/bin/python", "-m", "infra.deploy", "false", "typo", "AlertMail=a@example.com")
    done = run(*command, env=user_env() | stack.aws_env)
    assert done.returncode == 1
    assert "AlertMail" in done.stderr
    assert "AlertEmail" in done.stderr
