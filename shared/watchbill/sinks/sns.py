"""An SNS topic. Email subscribers get plain text, and programs get JSON."""

import time
from collections.abc import Iterator, Sequence

import msgspec
from botocore.exceptions import BotoCoreError, ClientError

from watchbill.fold.alerts.alert import Alert
from watchbill.fold.alerts.monitoring import Subscription
from watchbill.fold.alerts.outbox import Refusal
from watchbill.fold.alerts.pace import EMAIL_GAP_SECONDS
from watchbill.fold.errors import Unreachable
from watchbill.sinks.content import EMAIL_LIMIT, facts, plain_text, subject
from watchbill.sinks.https import TOO_SLOW
from watchbill.store.aws import shared_client, with_retries

# SNS takes 256 KiB, subject included.
MESSAGE_LIMIT = 255 * 1024
RETRY_SECONDS = 1
# A refused permission is not permanent, because another sweeper's role may have it.
_PERMANENT = ("InvalidParameter", "InvalidParameterValue", "NotFound", "ParameterValueInvalid")


class Topic:
    def __init__(self, arn: str) -> None:
        self.arn = arn
        self.client = shared_client("sns", region=arn.split(":")[3])

    def send(self, alerts: Sequence[Alert], deadline: float) -> Refusal | None:
        for number, (heading, message) in enumerate(_messages(alerts)):
            if number:
                time.sleep(EMAIL_GAP_SECONDS)
            if time.monotonic() > deadline:
                return TOO_SLOW
            try:
                self.client.publish(
                    TopicArn=self.arn, Subject=heading, Message=message, MessageStructure="json"
                )
            except ClientError as error:
                code = error.response.get("Error", {}).get("Code", "")
                return Refusal(
                    f"SNS answered {code}",
                    permanent=code in _PERMANENT,
                    throttled="Throttl" in code,
                )
            except BotoCoreError as error:
                return Refusal(f"cannot reach SNS ({type(error).__name__})")
        return None


def email_subscription(arn: str) -> Subscription:
    """Publishing succeeds even when no address gets the message, so SNS must be asked."""

    def confirmations() -> set[bool]:
        pages = Topic(arn).client.get_paginator("list_subscriptions_by_topic")
        # An address that is unconfirmed, suspended or unsubscribed has a word in place of an ARN.
        return {
            each["SubscriptionArn"].startswith("arn:")
            for each in pages.paginate(TopicArn=arn).search("Subscriptions")
            if each["Protocol"] == "email"
        }

    try:
        confirmed = with_retries(RETRY_SECONDS, confirmations)
    except (BotoCoreError, ClientError, Unreachable):
        return Subscription.UNREADABLE
    if True not in confirmed:
        return Subscription.UNCONFIRMED
    return Subscription.PARTLY_CONFIRMED if False in confirmed else Subscription.CONFIRMED


def _messages(alerts: Sequence[Alert]) -> Iterator[tuple[str, str]]:
    """Split a message that is too large for SNS, because a program must get every alert."""
    by_protocol = {
        "default": msgspec.json.encode({"alerts": [facts(alert) for alert in alerts]}).decode(),
        "email": plain_text(alerts, EMAIL_LIMIT),
        "sms": subject(alerts),
    }
    message = msgspec.json.encode(by_protocol)
    if len(message) <= MESSAGE_LIMIT or len(alerts) == 1:
        yield subject(alerts), message.decode()
    else:
        half = len(alerts) // 2
        yield from _messages(alerts[:half])
        yield from _messages(alerts[half:])
