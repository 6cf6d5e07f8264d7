"""A lost secret shows through the stack's URL, though only the sweep function may read one."""

import json

import pytest

from tests.stack.test_policies import Policy
from watchbill.operations.base import Function


def test_doctor_with_a_read_key_finds_a_lost_secret(stack, stack_webhook):
    env = stack.caller_env(stack.key("acme", "read"))

    def problems():
        done = stack.watchbill("doctor", "acme", "--json", env=env)
        assert stack_webhook.url not in done.stdout
        return done.returncode, [each["kind"] for each in json.loads(done.stdout)["problems"]]

    assert problems() == (0, [])
    stack.aws("ssm").delete_parameter(Name=f"/watchbill/{stack.table}/sinks/hook")
    assert problems() == (3, ["secret"])
    assert stack_webhook.requests == []


def test_check_with_a_read_key_finds_an_alert_email_that_gets_nothing(stack):
    env, sns = stack.caller_env(stack.key("acme", "read")), stack.aws("sns")
    topic = stack.outputs["AlertTopic"]
    stack.watchbill("roles", "define", "acme", "pager", check=True)
    stack.scheduled_sweep()
    stack.watchbill("check", "acme", env=env, check=True)
    listed = sns.list_subscriptions_by_topic(TopicArn=topic)["Subscriptions"]
    (email,) = (each for each in listed if each["Protocol"] == "email")
    sns.unsubscribe(SubscriptionArn=email["SubscriptionArn"])
    try:
        done = stack.watchbill("check", "acme", "--json", env=env)
    finally:
        sns.subscribe(TopicArn=topic, Protocol="email", Endpoint=email["Endpoint"])
    assert done.returncode == 3
    assert [each["kind"] for each in json.loads(done.stdout)["problems"]] == ["subscription"]


@pytest.mark.parametrize("function", Function)
def test_only_the_sweep_function_may_read_secrets(stack, function):
    statements = Policy(stack, function).document["Statement"]
    services = {action.partition(":")[0] for each in statements for action in each["Action"]}
    more = {Function.SWEEP: {"ssm", "sns"}, Function.MCP: {"lambda"}}
    assert services == {"dynamodb", *more.get(function, ())}
