"""All that an operation may touch. Tests and the simulation replace any part of it."""

import os
import time
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime, timedelta
from typing import TypeVar

import msgspec

from watchbill.fold.access import AccessKey
from watchbill.fold.alerts.alert import Alert
from watchbill.fold.alerts.chain import DEFAULT_FALLBACK
from watchbill.fold.alerts.outbox import Refusal
from watchbill.fold.alerts.sinks import Sink
from watchbill.fold.errors import BadInput
from watchbill.fold.notes import Remark
from watchbill.fold.outages import Outage
from watchbill.fold.times import parse_time, stamp
from watchbill.store.backoff import attempts
from watchbill.store.protocol import Store

CONFLICT_SECONDS = 20

Job = TypeVar("Job")
Result = TypeVar("Result")
Send = Callable[[Sink, Sequence[Alert]], Refusal | None]


def new_id() -> str:
    return os.urandom(16).hex()


def login() -> str:
    """This process's user and host."""
    import getpass
    import platform

    try:
        user = getpass.getuser()
    except (KeyError, OSError):
        # A container's user often has no name.
        user = f"uid {os.getuid()}"
    return f"{user}@{platform.node()}".encode(errors="replace").decode()


class Context(msgspec.Struct, frozen=True, kw_only=True):
    store: Store
    # Gives a sink one message about the alerts.
    send: Send
    # Reads a sink's secret by the identity of its name. None where this process may not.
    secret_of: Callable[[str], str | None] | None = None
    clock: Callable[[], datetime] = lambda: datetime.now(UTC)
    sleep: Callable[[float], None] = time.sleep
    new_id: Callable[[], str] = new_id
    # Paces the tries of a write that meets a conflict.
    attempts: Callable[[], Iterable[int]] = lambda: attempts(CONFLICT_SECONDS)
    out_of_time: Callable[[], bool] = lambda: False
    threads: bool = True
    fallback: str = DEFAULT_FALLBACK
    # Set by a server that has just come back.
    outage: Outage | None = None
    # Where people reach the service, with no final slash. Alerts' links start with it.
    public_url: str | None = None
    # How long the long poll that is being answered has waited.
    waited_seconds: float = 0.0
    alert_topic: str | None = None
    # The caller's key. There is none for an operator who works straight on the store.
    key: AccessKey | None = None
    # Who the audit log names when there is no key.
    login: Callable[[], str] = login

    def instant(self, at: str | None) -> datetime:
        """Now, or the later time at which a reader wants today's records folded."""
        now = self.clock()
        asked = now if at is None else parse_time("at", at)
        # A caller that means "now" is always a little behind.
        if asked < now - timedelta(minutes=5):
            raise BadInput(Remark.TIME_IN_THE_PAST(now=stamp(now)))
        return max(asked, now)

    def each(
        self, work: Callable[[Job], Result], jobs: Sequence[Job], workers: int | None = None
    ) -> list[Result]:
        """Do the jobs side by side, by default as many at once as the store gains from."""
        workers = min(workers or self.store.concurrency, len(jobs))
        if workers <= 1 or not self.threads:
            return [work(job) for job in jobs]
        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor(workers) as pool:
            return list(pool.map(work, jobs))
