"""A sink's pace, which is its rate limit and its circuit breaker. All sweepers share it.

The sink is paused when it asks for fewer messages, or when several in a row have failed. The first
message after a pause shows whether to resume or to pause for longer.
"""

from datetime import datetime

from msgspec.structs import replace

from watchbill.fold.alerts.outbox import FIRST_RETRY_SECONDS, TAKEN_SECONDS, Refusal
from watchbill.fold.alerts.sinks import Sink, SinkKind
from watchbill.fold.record import Record
from watchbill.fold.roles.change import FUTURE_WRITE
from watchbill.fold.times import DAY, after

# One or two messages that fail may be at fault themselves. This many show that the sink is down.
FAILURES_IN_A_ROW = 3
FIRST_THROTTLE_SECONDS = 1
# It is under a minute, so that each of the stack's sweeps tries the sink again.
LONGEST_PAUSE_SECONDS = 40
# SNS suspends an email subscription that gets more than ten messages a second.
EMAIL_GAP_SECONDS = 0.11


class Pace(Record, frozen=True, kw_only=True):
    # The sink's revision. A sink that is replaced starts afresh.
    revision: str = ""
    paused_at: datetime | None = None
    paused_until: datetime | None = None
    # The pauses since the sink last took a message. Each is twice as long as the one before.
    pauses: int = 0
    throttled: bool = False
    # What the messages that have failed since then were about, without repeats.
    failures: tuple[str, ...] = ()
    # Whether the pause is another sweeper's turn to send.
    in_use: bool = False

    @property
    def down(self) -> bool:
        return len(self.failures) >= FAILURES_IN_A_ROW

    def seconds_left(self, now: datetime) -> float:
        # A pause that a fast clock set could otherwise silence the sink for years.
        if not (self.paused_at and self.paused_until) or self.paused_at - now > FUTURE_WRITE:
            return 0
        return max((self.paused_until - now).total_seconds(), 0)


def gap_seconds(sink: Sink | None) -> float:
    """The least time between two messages. Sweepers take turns at a sink that has one."""
    return EMAIL_GAP_SECONDS if sink and sink.kind is SinkKind.SNS else 0


def take_turn(pace: Pace, now: datetime) -> Pace:
    return replace(_pause(pace, now, TAKEN_SECONDS), in_use=True)


def end_turn(pace: Pace, gap: float, now: datetime) -> Pace:
    return replace(pace, paused_at=now, paused_until=after(now, gap), in_use=False)


def answered(
    pace: Pace, refusal: Refusal | None, subject: str, sent: datetime, now: datetime
) -> Pace:
    """Messages are sent side by side, so one answer never shortens the pause that another set."""
    left = pace.seconds_left(now)
    paused = left > EMAIL_GAP_SECONDS
    if refusal is None:
        return replace(pace, pauses=0, failures=()) if left else Pace(revision=pace.revision)
    if refusal.permanent and not refusal.throttled:
        return pace
    if not refusal.throttled and subject not in pace.failures:
        pace = replace(pace, failures=(*pace.failures, subject)[-FAILURES_IN_A_ROW:])
    if refusal.retry_after_seconds:
        seconds = min(max(refusal.retry_after_seconds, FIRST_THROTTLE_SECONDS), DAY)
    elif not paused and (refusal.throttled or pace.down):
        first = FIRST_THROTTLE_SECONDS if refusal.throttled else FIRST_RETRY_SECONDS
        seconds = min(first * 2 ** min(pace.pauses, 20), LONGEST_PAUSE_SECONDS)
        # The time that the answer took counts towards the pause, for up to half of it.
        seconds -= min(max((now - sent).total_seconds(), 0), seconds / 2)
    else:
        return pace
    pauses = pace.pauses if paused else pace.pauses + 1
    return replace(_pause(pace, now, seconds), pauses=pauses, throttled=refusal.throttled)


def _pause(pace: Pace, now: datetime, seconds: float) -> Pace:
    until = after(now, max(seconds, pace.seconds_left(now)))
    return replace(pace, paused_at=now, paused_until=until)
