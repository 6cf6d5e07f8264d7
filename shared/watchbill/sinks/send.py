"""One message to one sink, within a deadline."""

import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from functools import lru_cache, partial

from watchbill.fold.alerts.alert import Alert
from watchbill.fold.alerts.outbox import SEND_SECONDS, Refusal
from watchbill.fold.alerts.sinks import Sink, SinkKind
from watchbill.fold.errors import WatchbillError
from watchbill.lazy import load
from watchbill.sinks.https import TOO_SLOW
from watchbill.sinks.secret import SecretOf, stored_address

# A burst of alerts would otherwise read one secret more often than SSM allows.
CACHE_SECONDS = 30

# A destination takes the alerts and a deadline on the monotonic clock.
Destination = Callable[[Sequence[Alert], float], Refusal | None]

# One thread reads a sink's secret, and the others then find it in the cache.
_TURNS: dict[Sink, threading.Lock] = {}


def send(
    sink: Sink, alerts: Sequence[Alert], secret_of: SecretOf, seconds: float = SEND_SECONDS
) -> Refusal | None:
    """A sink that people read takes several alerts in one message; the others take exactly one."""
    started = time.monotonic()
    outcome: Future[Refusal | None] = Future()

    def attempt() -> None:
        try:
            with _TURNS.setdefault(sink, threading.Lock()):
                destination = _destination(sink, secret_of, started // CACHE_SECONDS)
            outcome.set_result(destination(alerts, started + seconds))
        except WatchbillError as error:
            outcome.set_result(Refusal(str(error)))
        except Exception as error:  # noqa: BLE001 - its message might quote the URL
            outcome.set_result(Refusal(f"sending raised {type(error).__name__}"))

    # A DNS lookup or an AWS call cannot be cancelled, so it runs on a thread that can be abandoned.
    threading.Thread(target=attempt, daemon=True).start()
    try:
        return outcome.result(seconds)
    except TimeoutError:
        return TOO_SLOW


@lru_cache(maxsize=256)
def _destination(sink: Sink, secret_of: SecretOf, _period: float) -> Destination:
    # Each kind is loaded by name, so that a webhook does not wait for boto3.
    if sink.kind is SinkKind.SNS:
        publish: Destination = load("sinks.sns:Topic")(sink.target).send
        return publish
    return partial(load(f"sinks.{sink.kind}:send"), stored_address(sink, secret_of))
