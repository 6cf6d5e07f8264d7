"""The schedule, its alerts, and what watches the schedule."""

import json
import threading

import pytest

from tests.stack.subscriber import subscribed
from tests.support.serving import eventually
from tests.support.stack import run, user_env
from watchbill.api.aws_lambda import ZEROS
from watchbill.operations.base import Function


def test_the_schedule_takes_an_overdue_role_to_a_webhook_and_the_email_topic(stack, stack_webhook):
    assert stack.schedule["State"] == "ENABLED"
    assert stack.schedule["ScheduleExpression"] == "rate(1 minute)"
    with subscribed(stack, stack.outputs["AlertTopic"]) as published:
        stack.watchbill("roles", "define", "acme", "pager", "--sla-hours", "0.000001", check=True)
        sweeps = stack.logs().count("UndeliveredAlerts")
        # The real schedule's target, role and input, brought forward to fire once, now.
        stack.aws("scheduler").create_schedule(
            Name="once",
            ScheduleExpression="at(2020-01-01T00:00:00)",
            ActionAfterCompletion="DELETE",
            Target=stack.schedule["Target"],
            FlexibleTimeWindow=stack.schedule["FlexibleTimeWindow"],
        )
        eventually(lambda: stack.logs().count("UndeliveredAlerts") > sweeps, 120)
        (request,) = stack_webhook.requests
        (message,) = published()
    assert "pager" in request.body.decode()
    assert "pager" in message
    inbox = stack.watchbill("inbox", "list", "acme", "duty officer", "--json", check=True)
    assert [notice["topic"] for notice in json.loads(inbox.stdout)] == ["role-vacant-pager"]


@pytest.mark.parametrize(("topic", "undelivered"), [("watchbill-ops", 0), ("payments", 1)])
def test_a_sweeper_publishes_only_to_topics_with_the_prefix(stack, topic, undelivered):
    arn = stack.aws("sns").create_topic(Name=topic)["TopicArn"]
    stack.watchbill("sinks", "add", "ops", "--kind", "sns", "--url", arn, check=True)
    stack.watchbill("roles", "define", "acme", "pager", "--sla-hours", "0.000001", check=True)
    with subscribed(stack, arn) as published:
        assert stack.scheduled_sweep()["undelivered"] == undelivered
        assert len(published()) == 1 - undelivered


def test_the_alarms_watch_what_the_sweep_emits_and_every_function(stack):
    stack.scheduled_sweep()
    record = json.loads([line for line in stack.logs().splitlines() if '"_aws"' in line][-1])
    (directive,) = record["_aws"]["CloudWatchMetrics"]
    (dimensions,) = directive["Dimensions"]
    emitted = {
        (directive["Namespace"], metric["Name"], *((name, record[name]) for name in dimensions))
        for metric in directive["Metrics"]
    }
    config = stack.aws("lambda").get_function_event_invoke_config(
        FunctionName=stack.resource("Sweep"), Qualifier="$LATEST"
    )
    # ministack keeps this destination and sends nothing to it.
    queue = config["DestinationConfig"]["OnSuccess"]["Destination"]
    completed = ("AWS/SQS", "NumberOfMessagesSent", ("QueueName", queue.rpartition(":")[2]))
    assert queue != config["DestinationConfig"]["OnFailure"]["Destination"]
    policy = stack.aws("iam").get_role_policy(
        RoleName=stack.resource("SweepRole"), PolicyName="RecordSweeps"
    )
    (statement,) = policy["PolicyDocument"]["Statement"]
    assert queue in statement["Resource"]

    alarms = {
        (
            alarm["Namespace"],
            alarm["MetricName"],
            *((each["Name"], each["Value"]) for each in alarm["Dimensions"]),
        ): alarm
        for alarm in stack.aws("cloudwatch").describe_alarms()["MetricAlarms"]
    }
    group = stack.outputs["LogGroup"]
    (failures,) = stack.aws("logs").describe_metric_filters(logGroupName=group)["metricFilters"]
    (counted,) = failures["metricTransformations"]
    assert alarms.keys() == emitted | {
        completed,
        (counted["metricNamespace"], counted["metricName"]),
        ("AWS/Logs", "IncomingLogEvents", ("LogGroupName", group)),
        ("AWS/Lambda", "Url5xxCount", ("FunctionName", stack.resource("Claim"))),
        *(
            ("AWS/Lambda", "Throttles", ("FunctionName", stack.resource(each.title())))
            for each in Function
        ),
    }
    functions = stack.aws("lambda").list_functions()["Functions"]
    assert {each["LoggingConfig"]["LogGroup"] for each in functions} == {group}
    no_sweep = alarms[completed]
    # CloudWatch's guide shows it looking two periods further back than it is told to.
    assert no_sweep["Period"] * (no_sweep["EvaluationPeriods"] + 2) <= 600
    assert no_sweep["TreatMissingData"] == "breaching"
    for alarm in map(alarms.get, emitted):
        assert alarm["TreatMissingData"] == "ignore"
        assert alarm["Period"] * alarm["EvaluationPeriods"] <= ZEROS * 60
    assert all(alarm["AlarmActions"] == [stack.outputs["AlertTopic"]] for alarm in alarms.values())


def test_an_alarm_reaches_the_topics_subscribers(stack):
    cloudwatch = stack.aws("cloudwatch")
    alarms = cloudwatch.describe_alarms()["MetricAlarms"]
    (name,) = (each["AlarmName"] for each in alarms if each["Namespace"] == "AWS/SQS")
    with subscribed(stack, stack.outputs["AlertTopic"]) as published:
        cloudwatch.set_alarm_state(AlarmName=name, StateValue="ALARM", StateReason="A drill")
        (message,) = eventually(published)
    assert "No scheduled sweep of watchbill" in message


def test_a_scheduled_sweep_that_fails_is_kept_in_the_queue(stack):
    stack.aws("lambda").invoke(
        FunctionName=stack.resource("Sweep"),
        Qualifier="$LATEST",
        InvocationType="Event",
        Payload='{"every_seconds": -1}',
    )
    sqs, queue = stack.aws("sqs"), stack.outputs["FailedSweeps"]
    (failure,) = eventually(lambda: sqs.receive_message(QueueUrl=queue).get("Messages"))
    assert "every_seconds" in json.loads(failure["Body"])["responsePayload"]["errorMessage"]


def test_make_smoke_passes_and_leaves_nothing_that_would_alert(stack, stack_webhook):
    finished = threading.Event()

    def tick():
        while not finished.wait(0.5):
            stack.scheduled_sweep()

    schedule = threading.Thread(target=tick)
    schedule.start()
    try:
        # Without its install step, since the proxy leads only to the stack.
        env = user_env() | stack.aws_env | stack.proxy_env
        done = run("make", "--old-file=install", "smoke", env=env, check=True)
    finally:
        finished.set()
        schedule.join()

    assert "smoke: passed" in done.stdout
    heard = [request.json["type"] for request in stack_webhook.requests]
    assert (heard[0], heard[-1]) == ("role.vacant", "role.recovered")
    (key,) = json.loads(stack.watchbill("keys", "list", "--json").stdout)
    assert key["revoked_at"]
    assert json.loads(stack.watchbill("roles", "list", key["team"], "--json").stdout) == []


def test_make_smoke_names_a_stack_that_is_not_there(stack):
    done = run("make", "smoke", "STACK=absent", env=user_env() | stack.aws_env)
    assert done.returncode != 0
    assert "Cannot read the stack absent" in done.stderr
