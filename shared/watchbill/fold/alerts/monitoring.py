"""What watches over a team, as a caller may see it: the sweeps, the sinks and its own key."""

from datetime import datetime

import msgspec

from watchbill.fold.alerts.heartbeat import Source
from watchbill.fold.record import OpenEnum


class Secret(OpenEnum):
    """Whether a sweeper could use a sink's secret."""

    USABLE = "usable"
    # It is missing, damaged, or from another time that the sink was added.
    UNUSABLE = "unusable"
    # The place where secrets are kept did not answer, or refused.
    UNREADABLE = "unreadable"
    # The function that answered may not read secrets.
    UNCHECKED = "unchecked"


class Subscription(OpenEnum):
    """Whether any address gets what is published to the stack's alert topic."""

    CONFIRMED = "confirmed"
    PARTLY_CONFIRMED = "partly_confirmed"
    # SNS shows a suspended address as unconfirmed, and after two days forgets either.
    UNCONFIRMED = "unconfirmed"
    UNREADABLE = "unreadable"
    UNCHECKED = "unchecked"


# A scope, a sink's kind and a sweep's source are plain text below, since a later service may have
# more of each than its client knows.
class KeySeen(msgspec.Struct, frozen=True, kw_only=True):
    id: str
    scope: str
    agent_pattern: str | None
    expires_at: datetime | None
    role_patterns: tuple[str, ...] = ()


class SinkSeen(msgspec.Struct, frozen=True, kw_only=True):
    name: str
    kind: str
    maintainer: str | None
    # Null for a kind that has none.
    secret: Secret | None = None
    # The same as `kind`, except from a 0.2.0 service, whose `kind` may only say `webhook`.
    service: str | None = None
    # Null for all but the stack's own `alert-email`.
    subscription: Subscription | None = None


class SweepSeen(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    source: str
    at: datetime
    team: str | None = None
    every_seconds: float | None = None
    degraded: bool = False


class MonitoringState(msgspec.Struct, frozen=True, kw_only=True):
    """What watches over a team: the latest sweep from each source, and the sinks."""

    at: datetime
    key: KeySeen | None
    sweeps: tuple[SweepSeen, ...]
    sinks: tuple[SinkSeen, ...]
    unreadable_sweeps: tuple[str, ...]
    # Only a count, since they could be any team's.
    unreadable_sinks: int
    # The fallback of the scheduled sweep, or else of another. Null before any has run.
    fallback: str | None = None
    # Why the store cannot be written. A stack has alarms for that, and always gives null.
    write_fault: str | None = None
    # Whether alerts carry links, which takes a public address. A 0.2.0 service does not say.
    has_links: bool | None = None

    def last(self, source: Source) -> SweepSeen | None:
        return next((heartbeat for heartbeat in self.sweeps if heartbeat.source == source), None)

    @property
    def secrets_unchecked(self) -> bool:
        return any(
            sink.secret is Secret.UNCHECKED or sink.subscription is Subscription.UNCHECKED
            for sink in self.sinks
        )
