"""PagerDuty's Events API v2: one of its incidents for each of ours, resolved by the recovery.

PagerDuty wakes nobody for a trigger on an incident that is acknowledged. Each time that an
acknowledgement runs out, the alerts therefore move to a new key, and the old key is resolved. To
resolve and trigger one key would not be safe, since PagerDuty handles events asynchronously.
"""

from collections.abc import Iterator, Sequence

import msgspec

from watchbill.fold.alerts.alert import ACKNOWLEDGED, RECOVERED, TEST, Alert
from watchbill.fold.alerts.outbox import Refusal
from watchbill.fold.times import stamp
from watchbill.sinks.address import Address
from watchbill.sinks.content import cut, facts, links, severity_of
from watchbill.sinks.https import post

SUMMARY_LIMIT = 1_024
# A store that was lost may have moved an incident on by this many keys since its backup.
LOST_KEYS = 3


def send(address: Address, alerts: Sequence[Alert], deadline: float) -> Refusal | None:
    (alert,) = alerts
    for event in _events(alert):
        body = msgspec.json.encode({"routing_key": address.secret, **event})
        if refusal := post(address.url, body, deadline):
            return refusal
    return None


def _events(alert: Alert) -> Iterator[dict[str, object]]:
    def event(action: str, acks_expired: int = alert.acks_expired) -> dict[str, object]:
        key = (alert.incident or alert.id) + (f"-{acks_expired}" if acks_expired else "")
        return {"dedup_key": key, "event_action": action}

    # A resolve carries no text, so only a trigger can say that incidents were left out.
    if alert.is_page or alert.left_out:
        yield event("trigger") | _trigger(alert)
    if alert.kind == ACKNOWLEDGED:
        yield event("acknowledge")
    if alert.kind in (RECOVERED, TEST):
        yield event("resolve")
    if alert.kind == RECOVERED and alert.restored:
        yield from (event("resolve", alert.acks_expired + 1 + n) for n in range(LOST_KEYS))
    # Every alert does this, because a sink of a later step may have had no page under the new key.
    if alert.acks_expired:
        yield event("resolve", alert.acks_expired - 1)


def _trigger(alert: Alert) -> dict[str, object]:
    return {
        "client": "Watchbill",
        "links": [{"href": url, "text": label} for label, url in links(alert).items()],
        "payload": {
            "summary": cut(alert.headline, SUMMARY_LIMIT),
            "source": f"team/{alert.team}",
            "severity": severity_of(alert),
            "timestamp": stamp(alert.at),
            "component": alert.role,
            "class": alert.kind,
            "custom_details": facts(alert),
        },
    }
