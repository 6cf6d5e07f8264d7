"""The real service, put together for one machine or for a DynamoDB table."""

import os
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from watchbill.fold.alerts.alert import Alert
from watchbill.fold.alerts.chain import DEFAULT_FALLBACK
from watchbill.fold.alerts.outbox import Refusal
from watchbill.fold.alerts.sinks import Sink
from watchbill.fold.names import agent_name
from watchbill.repository.context import Context
from watchbill.service.dispatch import Service
from watchbill.store.protocol import Store

if TYPE_CHECKING:
    from watchbill.store.vault import Vault

STORE_FILE = "watchbill.db"


def _fallback() -> str:
    for name in ("WATCHBILL_FALLBACK", "FULCRA_COORD_HUMAN"):
        if value := os.environ.get(name, "").strip():
            return agent_name(name, value)
    return DEFAULT_FALLBACK


def open_store(place: Path | str, trust_clock: bool = False) -> Store:
    """Open a folder's store or a table. No other code outside `store` knows which there are."""
    if isinstance(place, Path):
        from watchbill.store.sqlite import SqliteStore

        return SqliteStore(place / STORE_FILE)
    from watchbill.repository.heartbeats import require_no_older_stack
    from watchbill.store.dynamodb import DynamoStore

    # A Lambda function of this release is the upgraded stack.
    guard = None if trust_clock else require_no_older_stack
    return DynamoStore(place, trust_clock=trust_clock, before_upgrade=guard)


class Deployment(msgspec.Struct, frozen=True, dict=True):
    """Where the records and secrets are: a folder, or a table. Imports wait until they are used."""

    place: Path | str
    # For Lambda, whose clock is the service's.
    trust_clock: bool = False

    @cached_property
    def service(self) -> Service:
        store = open_store(self.place, self.trust_clock)
        context = Context(
            store=store,
            clock=store.now,
            send=self._send,
            secret_of=lambda name: self.vault.get(name),
            fallback=_fallback(),
            alert_topic=os.environ.get("WATCHBILL_ALERT_TOPIC"),
        )
        return Service(context)

    @cached_property
    def vault(self) -> "Vault":
        from watchbill.store.vault import FileVault, SsmVault

        return FileVault(self.place) if isinstance(self.place, Path) else SsmVault(self.place)

    def _send(self, sink: Sink, alerts: Sequence[Alert]) -> Refusal | None:
        from watchbill.sinks.send import send

        return send(sink, alerts, self.vault.get)
