"""The alerts about one role that one sink has yet to get.

They queue in one record so that they arrive in order: a vacancy that came after its own recovery
would leave the sink wrong for good.
"""

from collections.abc import Collection, Sequence
from datetime import datetime

import msgspec
from msgspec.structs import replace

from watchbill.fold.alerts.alert import ACKNOWLEDGED, RECOVERED, Alert, LeftOut
from watchbill.fold.alerts.incident import Undelivered
from watchbill.fold.alerts.overflow import by_incident, collapsed, counted_out, size, without_text
from watchbill.fold.record import OpenEnum, Record
from watchbill.fold.roles.change import FUTURE_WRITE
from watchbill.fold.roles.role import Role
from watchbill.fold.times import DAY, HOUR, NEVER, after

FIRST_RETRY_SECONDS = 5
LONGEST_RETRY_SECONDS = HOUR
GIVE_UP_SECONDS = DAY
TAKEN_SECONDS = 30
SEND_SECONDS = 10
# Past these, older alerts make room, so that an outbox fits in one DynamoDB item.
PENDING_BYTES = 64 * 1024
FAILED_BYTES = 48 * 1024
FAILED_KEPT = 10
OUTBOX_BYTES = 380_000


class Refusal(msgspec.Struct, frozen=True):
    """Why a sink did not take a message. `error` is shown to users, so it holds no secret."""

    error: str
    permanent: bool = False
    retry_after_seconds: float | None = None
    # The sink is healthy, and asks for fewer messages.
    throttled: bool = False
    # Digests of the sink's addresses that did take it. They must not get it again.
    reached: tuple[str, ...] = ()


class Failed(Record, frozen=True, kw_only=True):
    alert: Alert
    error: str


class Outbox(Record, frozen=True, kw_only=True):
    team: str
    role: str
    sink: str
    pending: tuple[Alert, ...] = ()
    # None while a park suppresses the alerts.
    next_attempt: datetime | None = None
    # Since when the sink has taken nothing, though it could have. A park does not count.
    waiting_since: datetime | None = None
    taken_by: str | None = None
    attempts: int = 0
    failing_since: datetime | None = None
    error: str | None = None
    # Dead letters are alerts that were given up on. They stay until they are retried or dismissed.
    failed: tuple[Failed, ...] = ()
    # Dead letters for which there was no room are only counted.
    left_out: LeftOut | None = None
    # The latest alerts that reached the sink after a failed one. A retry sends them again after it.
    overtaken_by: tuple[Alert, ...] = ()
    # When failures were last queued again, which puts old alerts ahead of newer ones.
    retried_at: datetime | None = None
    # For a fan-out only: the incidents whose park has ended, and the last sink that was served.
    resumed: tuple[str, ...] = ()
    fanned_out_to: str = ""

    @property
    def has_dead_letters(self) -> bool:
        return bool(self.failed or self.left_out)

    @property
    def empty(self) -> bool:
        return not (self.pending or self.has_dead_letters or self.resumed)

    @property
    def suppressed(self) -> bool:
        return bool(self.pending) and self.next_attempt is None

    @property
    def failing(self) -> bool:
        return self.has_dead_letters or (self.attempts > 0 and not self.suppressed)

    @property
    def due(self) -> datetime | None:
        """An outbox with only failures is due at the end of time, so every sweep counts it."""
        if (self.pending or self.resumed) and self.next_attempt:
            return self.next_attempt
        return NEVER if self.has_dead_letters else None

    def ready(self, now: datetime) -> bool:
        return bool(self.pending) and self.next_attempt is not None and self.next_attempt <= now


class BacklogState(OpenEnum):
    """In order, from the best to the worst."""

    PARKED = "parked"
    WAITING = "waiting"
    RETRYING = "retrying"
    FAILED = "failed"
    DAMAGED = "damaged"


class Backlog(msgspec.Struct, frozen=True, kw_only=True):
    """An outbox, as `check` and `sinks list` show it."""

    team: str
    role: str
    sink: str
    standing: BacklogState
    pending: int | None = None
    failed: int | None = None
    since: datetime | None = None
    next_attempt: datetime | None = None
    error: str | None = None


def backlog_of(outbox: Outbox) -> Backlog:
    if outbox.has_dead_letters:
        standing = BacklogState.FAILED
    elif outbox.suppressed:
        standing = BacklogState.PARKED
    else:
        standing = BacklogState.RETRYING if outbox.failing else BacklogState.WAITING
    errors = (outbox.failed[-1].error if outbox.failed else outbox.error, outbox.left_out)
    return Backlog(
        team=outbox.team,
        role=outbox.role,
        sink=outbox.sink,
        standing=standing,
        pending=len(outbox.pending),
        failed=len(outbox.failed),
        since=outbox.waiting_since if outbox.pending else None,
        next_attempt=outbox.next_attempt if outbox.pending else None,
        error="; ".join(str(each) for each in errors if each) or None,
    )


def undelivered(outbox: Outbox, incident: str) -> Undelivered | None:
    """Why the sink lacks a page of that incident, if it does."""
    for each in reversed(outbox.failed):
        if each.alert.is_page and each.alert.incident == incident:
            return Undelivered(sink=outbox.sink, given_up=True, error=each.error)
    if any(each.is_page and each.incident == incident for each in outbox.pending):
        return Undelivered(sink=outbox.sink, given_up=False, error=outbox.error)
    return None


def catch_up(outbox: Outbox, alerts: Sequence[Alert], now: datetime) -> Outbox:
    """Add what a new sink must hear of open incidents, unless their pages are on their way.

    It takes the place of those incidents' dead letters, which a retry would only repeat.
    """
    coming = {each.incident for each in outbox.pending if each.is_page}
    alerts = [each for each in alerts if each.incident not in coming]
    told = {each.incident for each in alerts}
    outbox = replace(
        outbox,
        pending=tuple(each for each in outbox.pending if each.incident not in told),
        failed=tuple(each for each in outbox.failed if each.alert.incident not in told),
    )
    return enqueue(outbox, alerts, now) if alerts else outbox


def enqueue(
    outbox: Outbox, alerts: Sequence[Alert], now: datetime, resumed: Sequence[str] = ()
) -> Outbox:
    """Add alerts. Of each incident whose park has ended (`resumed`), only the latest is kept."""
    pending = (*outbox.pending, *alerts)
    latest = {alert.incident: alert for alert in pending if alert.incident in resumed}
    pending = tuple(each for each in pending if latest.get(each.incident, each) is each)
    # Its times may be from a clock that was ahead.
    if outbox.waiting_since and outbox.waiting_since - now > FUTURE_WRITE:
        outbox = _reset_attempts(outbox, now)
    if outbox.suppressed or not outbox.pending:
        outbox = _reset_attempts(outbox, now)
    pending, gone = collapsed(pending, PENDING_BYTES, outbox.retried_at)
    outbox = replace(outbox, pending=pending, left_out=counted_out(outbox.left_out, gone))
    return _fitted(outbox)


def _fitted(outbox: Outbox) -> Outbox:
    """Each kind of trouble keeps a few alerts whatever their size, and together they may not fit.

    Then their free text goes, and after that the dead letters are only counted.
    """
    if size(outbox) > OUTBOX_BYTES:
        outbox = replace(
            outbox,
            pending=tuple(map(without_text, outbox.pending)),
            failed=tuple(replace(each, alert=without_text(each.alert)) for each in outbox.failed),
            overtaken_by=tuple(map(without_text, outbox.overtaken_by)),
        )
    if size(outbox) > OUTBOX_BYTES:
        gone = by_incident(each.alert for each in outbox.failed)
        outbox = replace(dismiss(outbox), left_out=counted_out(outbox.left_out, gone))
    return outbox


def sendable(outbox: Outbox, role: Role | None) -> tuple[Alert, ...]:
    """The pending alerts, without a parked incident's first page and all its later alerts."""
    incidents = role.incidents if role else ()
    parked = {each.kind: each.id for each in incidents if each.suppressed}
    ended = {each.incident for each in outbox.pending if each.kind == RECOVERED}
    suppressed, alerts = set(), []
    for alert in outbox.pending:
        # Format 1's page of a contest names no incident, and must not fall behind its recovery.
        incident = alert.incident or (alert.id if alert.id in ended else parked.get(alert.kind))
        if alert.is_page and incident in parked.values():
            suppressed.add(incident)
        if incident not in suppressed:
            alerts.append(alert)
    return tuple(alerts)


def suppress(outbox: Outbox) -> Outbox:
    return replace(outbox, next_attempt=None, waiting_since=None, taken_by=None)


def take(outbox: Outbox, taker: str, now: datetime) -> Outbox:
    return replace(outbox, taken_by=taker, next_attempt=after(now, TAKEN_SECONDS))


def time_to_send(taken: Outbox, now: datetime) -> bool:
    """Whether a send would end while this sweeper still has the outbox to itself.

    After that another sweeper may send newer alerts, and this one must not arrive behind them.
    """
    return taken.next_attempt is not None and after(now, SEND_SECONDS) <= taken.next_attempt


def put_back(outbox: Outbox, taker: str, now: datetime) -> Outbox | None:
    """Free an outbox whose alerts were not judged by the sink, so nothing counts against them."""
    if outbox.taken_by != taker:
        return None
    return replace(outbox, taken_by=None, next_attempt=now)


def hasten(outbox: Outbox, now: datetime) -> Outbox | None:
    """A sink that was down is back, so what failed meanwhile need not wait any longer."""
    if outbox.taken_by or outbox.suppressed or not outbox.attempts:
        return None
    return replace(outbox, next_attempt=now)


def delivered(outbox: Outbox, sent: Sequence[Alert], taker: str, now: datetime) -> Outbox | None:
    """None if another sweeper has taken the outbox meanwhile. It will send the alerts again."""
    if outbox.taken_by != taker:
        return None
    # An acknowledgement does not say that the trouble is back, so its page is kept too.
    verdicts = {
        (each.incident, each.kind == ACKNOWLEDGED): each
        for each in (*outbox.overtaken_by, *sent)
        if each.incident
    }
    failed = {each.alert.incident for each in outbox.failed}
    heard = sorted(verdicts.values(), key=lambda each: each.at)
    latest = {each.trouble: each.incident for each in heard}
    kept = {*failed, *latest.values()} if failed else ()
    overtaken_by = tuple(each for each in verdicts.values() if each.incident in kept)
    outbox = replace(outbox, pending=_without(outbox.pending, sent), overtaken_by=overtaken_by)
    return _reset_attempts(outbox, now)


def refused(
    outbox: Outbox, sent: Sequence[Alert], refusal: Refusal, taker: str, now: datetime
) -> Outbox | None:
    if outbox.taken_by != taker:
        return None
    if refusal.throttled:
        return put_back(replace(outbox, failing_since=None, error=refusal.error), taker, now)
    since = outbox.failing_since or now
    lost = [
        alert
        for alert in outbox.pending
        if alert in sent
        and (refusal.permanent or now >= after(max(since, alert.at), GIVE_UP_SECONDS))
    ]
    outbox = replace(_give_up(outbox, lost, refusal), pending=_without(outbox.pending, lost))
    if refusal.permanent or not outbox.pending:
        return _reset_attempts(outbox, now)
    backoff = min(FIRST_RETRY_SECONDS * 2 ** min(outbox.attempts, 20), LONGEST_RETRY_SECONDS)
    asked = min(refusal.retry_after_seconds or 0, GIVE_UP_SECONDS)
    return replace(
        outbox,
        taken_by=None,
        next_attempt=after(now, max(backoff, asked)),
        attempts=outbox.attempts + 1,
        failing_since=since,
        error=refusal.error,
    )


def retry(outbox: Outbox, now: datetime) -> Outbox:
    """Queue the dead letters again, and then the newer alerts, so the sink ends up to date."""
    again = _in_order([*(failed.alert for failed in outbox.failed), *outbox.overtaken_by])
    queued = replace(_reset_attempts(dismiss(outbox), now), pending=(*again, *outbox.pending))
    queued = replace(queued, retried_at=now) if again else queued
    # A send that is under way must end before the next begins, so the due time stays.
    in_flight = outbox.taken_by and not outbox.ready(now)
    return replace(queued, next_attempt=outbox.next_attempt) if in_flight else queued


def dismiss(outbox: Outbox) -> Outbox:
    return replace(outbox, failed=(), left_out=None, overtaken_by=())


def _reset_attempts(outbox: Outbox, now: datetime) -> Outbox:
    return replace(
        outbox,
        next_attempt=now,
        waiting_since=now,
        taken_by=None,
        attempts=0,
        failing_since=None,
        error=None,
    )


def _in_order(alerts: Collection[Alert]) -> list[Alert]:
    """A page, its recovery and the next incident's page can all bear one time."""
    ended = {each.incident for each in alerts if each.kind == RECOVERED}

    def place(alert: Alert) -> tuple[datetime, bool, bool, bool]:
        # Format 1's page of a contest names no incident, and gives its id to the upgraded one.
        still_open = (alert.incident or alert.id) not in ended
        return alert.at, still_open, alert.kind == RECOVERED, not alert.is_page

    return sorted(alerts, key=place)


def _without(alerts: Sequence[Alert], gone: Sequence[Alert]) -> tuple[Alert, ...]:
    return tuple(alert for alert in alerts if alert not in gone)


def _give_up(outbox: Outbox, alerts: Sequence[Alert], refusal: Refusal) -> Outbox:
    lost = (replace(each, reached=refusal.reached or each.reached) for each in alerts)
    failed = (*outbox.failed, *(Failed(alert=each, error=refusal.error) for each in lost))
    # Without an incident's last page or recovery, a retry would leave the sink wrong about it.
    verdicts = (each for each in failed if each.alert.kind != ACKNOWLEDGED)
    latest = {each.alert.incident: each for each in verdicts if each.alert.incident}
    wanted = {*failed[-FAILED_KEPT:], *latest.values()}
    kept = tuple(each for each in failed if each in wanted)
    while len(kept) > 1 and size(kept) > FAILED_BYTES:
        kept = kept[1:]
    remembered = {each.alert for each in kept}
    gone = filter(remembered.isdisjoint, by_incident(each.alert for each in failed))
    return replace(outbox, failed=kept, left_out=counted_out(outbox.left_out, gone))
