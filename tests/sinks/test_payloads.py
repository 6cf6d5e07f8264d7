"""What each destination gets."""

import html
import json
import os
import re

import pytest
from standardwebhooks import Webhook, WebhookVerificationError

from tests.sinks.samples import ROUTING_KEY, SIGNING_SECRET, alert, page, send_to
from watchbill.fold.alerts.alert import LeftOut
from watchbill.sinks import sns
from watchbill.store.aws import aws_client

LOUD = "<!channel> *a* & <https:x|y>"


def many(count, name="role"):
    return [alert(f"{name}-{number:05}") for number in range(count)]


def test_a_webhook_is_signed_and_keeps_its_id(receiver):
    sent = page("値班")
    for _ in range(2):
        assert send_to("webhook", receiver.url, sent) is None
    first, again = receiver.requests
    assert first.headers["webhook-id"] == again.headers["webhook-id"] == sent.id
    assert Webhook(SIGNING_SECRET).verify(first.body, first.headers) == {
        "type": "role.vacant",
        "timestamp": "2031-03-03T09:00:00Z",
        "data": {
            "id": sent.id,
            "kind": "vacant",
            "team": "acme",
            "role": "値班",
            "at": "2031-03-03T09:00:00Z",
            "since": "2031-03-02T07:00:00Z",
            "incident": sent.incident,
            "about": "vacant",
            "recipients": ["maya"],
            "agents": ["ada"],
            "text": "Role 値班 in team/acme is vacant: unattended for 1d 2h, last held by ada",
            "advice": "watchbill alerts ack acme '値班'",
            "severity": "error",
            "cause": "exited",
            "exit_code": 7,
            "summary": "rotating keys",
            "output": None,
            "detail": "its SLA is 1h",
            "question": None,
            "runbook": "https://wiki.example/run?a=1&b=2",
            "step": 1,
            "flapping": False,
            "left_out": None,
            "next": "omar",
            "next_at": "2031-03-03T09:15:00Z",
            "board_url": sent.board_url,
            "ack_url": sent.ack_url,
        },
    }
    with pytest.raises(WebhookVerificationError):
        Webhook(SIGNING_SECRET).verify(first.body.replace(b"ada", b"eve"), first.headers)


def test_pagerduty_gets_one_incident_for_a_vacancy_and_its_end(receiver):
    vacancy = alert()
    for each in (vacancy, alert(id="wb_next_day"), alert(kind="recovered")):
        assert send_to("pagerduty", receiver.url, each) is None
    events = [request.json for request in receiver.requests]
    assert [event["event_action"] for event in events] == ["trigger", "trigger", "resolve"]
    keys = {(event["routing_key"], event["dedup_key"]) for event in events}
    assert keys == {(ROUTING_KEY, vacancy.incident)}
    payload = events[0]["payload"]
    assert (payload["summary"], payload["source"]) == (vacancy.headline, "team/acme")
    assert (payload["severity"], payload["custom_details"]["id"]) == ("critical", vacancy.id)


def test_pagerduty_keys_a_contest_by_its_id_and_cuts_a_long_summary(receiver):
    contest = alert("審" * 66, "contested", team="t" * 200, agents=("a" * 200,) * 4)
    send_to("pagerduty", receiver.url, contest)
    (event,) = (request.json for request in receiver.requests)
    assert event["dedup_key"] == contest.id
    assert len(event["payload"]["summary"].encode()) == 1_024


def test_a_test_leaves_no_pagerduty_incident_open(receiver):
    send_to("pagerduty", receiver.url, alert(kind="test"))
    trigger, resolve = (request.json for request in receiver.requests)
    assert (resolve["event_action"], resolve["dedup_key"]) == ("resolve", trigger["dedup_key"])


def test_pagerduty_is_told_of_incidents_that_were_left_out(receiver):
    ended = alert(kind="recovered")
    count = LeftOut(incidents=7, since=ended.since, until=ended.at)
    send_to("pagerduty", receiver.url, alert(kind="recovered", left_out=count))
    trigger, resolve = (request.json for request in receiver.requests)
    assert "left out 7 incident(s)" in trigger["payload"]["summary"]
    assert trigger["payload"]["custom_details"]["left_out"] == 7
    assert (resolve["event_action"], resolve["dedup_key"]) == ("resolve", trigger["dedup_key"])


def test_pagerduty_gets_the_links(receiver):
    send_to("pagerduty", receiver.url, sent := page())
    assert {each["text"]: each["href"] for each in receiver.requests[0].json["links"]} == {
        "Runbook": sent.runbook,
        "Acknowledge": sent.ack_url,
        "Board": sent.board_url,
    }


def test_only_an_alerts_own_links_are_links_in_slack(receiver):
    sent = page(LOUD, summary=f"{LOUD}\n  Acknowledge: x", runbook="https://a.example|b>")
    send_to("slack", receiver.url, sent)
    text = receiver.requests[0].json["text"]
    links = [html.unescape(each) for each in re.findall("<(.*?)>", text)]
    assert links == [sent.ack_url, sent.board_url]
    assert text.count("\n  Acknowledge: ") == 1
    assert "Runbook: https://a.example|b&gt;" in text


def test_a_long_batch_keeps_its_links_when_it_gives_up_detail(receiver):
    alerts = [page(f"role-{number}", ack_token=f"t{number}") for number in range(150)]
    send_to("slack", receiver.url, *alerts)
    text = receiver.requests[0].json["text"]
    assert "rotating keys" not in text
    assert all(f"<{each.ack_url}>" in text for each in alerts)


@pytest.mark.parametrize(("status", "throttled"), [(429, True), (503, False)])
def test_only_a_429_is_pacing(receiver, status, throttled):
    receiver.status = status
    assert send_to("webhook", receiver.url).throttled is throttled


def test_names_stay_text_in_slack(receiver):
    send_to("slack", receiver.url, alert(LOUD, agents=("<@U123>",), recipients=("<!here>",)))
    message = receiver.requests[0].json
    assert not re.search("[<>]", message["text"])
    assert LOUD in html.unescape(message["text"])
    assert (message["mrkdwn"], message["link_names"], message["parse"]) == (False, False, "none")


@pytest.mark.parametrize(("count", "detailed"), [(50, True), (500, False)])
def test_slack_gives_up_detail_before_it_gives_up_a_role(receiver, count, detailed):
    alerts = many(count)
    send_to("slack", receiver.url, *alerts)
    (text,) = (request.json["text"] for request in receiver.requests)
    assert len(text) <= 40_000
    assert all(each.role in text and each.id in text for each in alerts)
    assert ("alerts ack" in text) is detailed


def test_slack_counts_the_roles_that_one_message_cannot_name(receiver):
    alerts = many(300, "&" * 190)
    send_to("slack", receiver.url, *alerts)
    (text,) = (request.json["text"] for request in receiver.requests)
    named = sum(each.id in text for each in alerts)
    assert len(text) <= 40_000
    assert 0 < named < 300
    assert "300 role alerts: 300 vacant" in text
    assert text.splitlines()[-1].startswith(f"and {300 - named} more")


@pytest.fixture
def topic(ministack, monkeypatch):
    """Its ARN, and a function that gives what an SQS subscriber has got."""
    monkeypatch.setenv("AWS_ENDPOINT_URL", ministack)
    name, sqs, topics = f"watchbill-{os.urandom(6).hex()}", aws_client("sqs"), aws_client("sns")
    arn = topics.create_topic(Name=name)["TopicArn"]
    queue = sqs.create_queue(QueueName=name)["QueueUrl"]
    attributes = sqs.get_queue_attributes(QueueUrl=queue, AttributeNames=["QueueArn"])["Attributes"]
    topics.subscribe(TopicArn=arn, Protocol="sqs", Endpoint=attributes["QueueArn"])

    def published():
        reply = sqs.receive_message(QueueUrl=queue, MaxNumberOfMessages=10)
        return [json.loads(each["Body"]) for each in reply.get("Messages", [])]

    return arn, published


@pytest.mark.xdist_group("alerts-ministack")
def test_a_program_that_subscribes_to_a_topic_gets_json(topic):
    arn, published = topic
    alerts = many(50)
    assert send_to("sns", arn, *alerts) is None
    (message,) = published()
    assert message["Subject"] == "Watchbill: 50 role alerts: 50 vacant"
    assert [each["id"] for each in json.loads(message["Message"])["alerts"]] == [
        a.id for a in alerts
    ]

    refusal = send_to("sns", arn + "-deleted")
    assert (refusal.error, refusal.permanent) == ("SNS answered NotFound", True)


def test_email_is_plain_text_under_a_subject_that_sns_takes():
    sent = page("審" * 66)
    ((subject, message),) = sns._messages([sent])
    assert len(subject.encode()) < 100
    assert json.loads(message)["email"].splitlines() == [
        "Watchbill, for maya",
        "",
        f"{sent.headline}. [{sent.id}]",
        "  Step 2 of the chain, for maya. Severity: error.",
        f"  {sent.particulars[0]}",
        "  Last summary: rotating keys",
        f"  {sent.particulars[-1]}",
        f"  {sent.advice}",
        f"  Runbook: {sent.runbook}",
        f"  Acknowledge: {sent.ack_url}",
        f"  Board: {sent.board_url}",
    ]


def test_a_batch_past_the_size_of_an_sns_message_is_split_and_loses_nothing():
    alerts = many(400, '"' * 190)
    messages = list(sns._messages(alerts))
    assert len(messages) > 1
    assert all(len((subject + message).encode()) <= 256 * 1024 for subject, message in messages)
    bodies = [json.loads(json.loads(message)["default"]) for _, message in messages]
    assert [each["id"] for body in bodies for each in body["alerts"]] == [a.id for a in alerts]
