"""Alerts, and a way to send them without a store."""

import base64
from datetime import timedelta

import msgspec

from tests.support.world import START
from watchbill.fold.alerts.alert import Alert, alert_id
from watchbill.fold.alerts.sinks import Sink, SinkKind
from watchbill.fold.roles.ending import Cause
from watchbill.sinks.address import checked_address, target_of
from watchbill.sinks.send import send

SIGNING_SECRET = "whsec_" + base64.b64encode(b"thirty-two bytes of dummy secret").decode()
ROUTING_KEY = "dummyroutingkey0dummyroutingkey0"
SECRETS = {"webhook": SIGNING_SECRET, "pagerduty": ROUTING_KEY}


PUBLIC_URL = "https://watchbill.example"


def alert(role="pager", kind="vacant", **fields):
    usual = {
        "id": alert_id("acme", role, kind),
        "team": "acme",
        "at": START,
        "since": START - timedelta(hours=26),
        "incident": alert_id("acme", role) if kind in ("vacant", "recovered") else None,
        "recipients": ("maya",),
        "agents": ("ada",),
    }
    return Alert(role=role, kind=kind, **usual | fields)


def page(role="pager", **fields):
    """A vacancy with everything that an alert can say."""
    usual = {
        "step": 1,
        "cause": Cause("exited"),
        "exit_code": 7,
        "detail": "its SLA is 1h",
        "summary": "rotating keys",
        "runbook": "https://wiki.example/run?a=1&b=2",
        "severity": "error",
        "next": "omar",
        "next_at": START + timedelta(minutes=15),
        "ack_token": "t0k-e_n",
        "public_url": PUBLIC_URL,
    }
    return alert(role, **usual | fields)


def send_to(kind, url, *alerts, **options):
    address = checked_address(SinkKind(kind), url, SECRETS.get(kind))
    sink = Sink(name="ops", kind=SinkKind(kind), target=target_of(SinkKind(kind), address))
    stored = {"ops": msgspec.json.encode(address).decode()}
    return send(sink, alerts or [alert()], lambda name: stored[name], **options)
