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
# Each key is one request, and all of an alert's must fit in the time for one send.
NEARBY_KEYS = 3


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
    yield from (event("resolve", number) for number in _stale_keys(alert))


def _stale_keys(alert: Alert) -> list[int]:
    """The numbers of the incident's other keys that may still be open.

    Every alert resolves the one before its own, because a sink of a later step may have had no page
    under the new key. A recovery looks further back, since a park or a full outbox drops alerts,
    and ahead too if a store that was lost may have moved the incident on.
    """
    own, reach = alert.acks_expired, NEARBY_KEYS if alert.kind == RECOVERED else 1
    last = own + reach if alert.restored and alert.kind == RECOVERED else own
    return [number for number in range(max(own - reach, 0), last + 1) if number != own]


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
