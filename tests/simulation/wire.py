"""One attempt's way to the store, the sinks and the clock, with all that goes wrong on it."""

from contextlib import suppress
from datetime import timedelta
from functools import partial

from watchbill.fold.alerts.outbox import Refusal
from watchbill.fold.errors import Unreachable
from watchbill.repository.layout import outbox_key
from watchbill.store.protocol import Conflict, Put, Store

INJECTED = "injected fault"
FAULTS = (
    "crash",
    "stall",
    "throttle",
    "conflict",
    "lost reply",
    "late write",
    "resent write",
    "duplicate request",
    "out of time",
    "sink failure",
    "slow sink",
    "sink refusal",
    "sink throttle",
)
WORKING_SINKS, DEAD_SINK = ("pager", "chat", "phone"), "gone"
# These hear only what is meant for their owner.
OWN_SINKS = {"phone": "deputy"}
# A sweeper has a role's alerts for one sink to itself for a turn, and sends none in its last part.
TURN, SEND = timedelta(seconds=30), timedelta(seconds=10)


class Crash(BaseException):
    """Not an Exception, which the sweep would catch and a dead process cannot."""


class Wire(Store):
    def __init__(self, run, attempt, skew):
        self.run, self.attempt, self.skew = run, attempt, skew
        self._stopped, self._read_at = False, {}
        self._strikes, self._note = partial(run.strikes, attempt), partial(run.note, attempt)

    def clock(self):
        now = self.run.now + self.skew
        self.attempt.readings.append(now)
        return now

    def out_of_time(self):
        self._stopped = self._stopped or self._strikes("out of time")
        return self._stopped

    def get(self, key):
        item = self._read("get", key)
        self._read_at[key] = self.run.now
        self.run.referee.read(self.attempt, key, self.run.now + self.skew)
        return item

    def page(self, partition, *where, **options):
        return self._read("page", partition, *where, **options)

    def due(self, queue, *where):
        return self._read("due", queue, *where)

    def commit(self, writes):
        if not writes:
            return
        store, versions, context = self.run.store, [], self.run.referee.context(self.attempt)

        def arrive():
            # As on DynamoDB: a transaction knows its token, and a lone put its own version.
            own = versions == [store.version(writes[0].key)] and isinstance(writes[0], Put)
            if own or (versions and len(writes) > 1):
                return
            try:
                store.commit(writes)
            except Conflict:
                self.run.seen["conflict after landing" if versions else "lost race"] += 1
                self._note("conflict on", writes[0].key)
                raise
            versions[:] = [store.version(writes[0].key)]
            self._note("commits", *[write.key for write in writes])
            self.run.referee.committed(self.attempt, writes, context)

        if any(write.expect is not None for write in writes) and self._strikes("conflict"):
            raise Conflict(INJECTED)
        self._write(arrive)

    def merge(self, key, fields, first):
        def arrive():
            self._note("merges", key)
            self.run.referee.merged(self.attempt)
            return self.run.store.merge(key, fields, first)

        return self._write(arrive)

    def send(self, sink, alerts):
        sent_at = self.run.now
        self._travel()
        if sink.name == DEAD_SINK or self._strikes("sink refusal"):
            self.run.referee.alerts.refused[sink.name] |= {(incident_of(e), e.at) for e in alerts}
            return Refusal("404", permanent=True)
        if self._strikes("sink throttle"):
            wait = self.run.rng.choice((None, 1, 120))
            return Refusal("429", retry_after_seconds=wait, throttled=True)
        if self._strikes("slow sink"):
            self.run.scheduler.pause(self.run.rng.randrange(300))
        failing = self._strikes("sink failure")
        # A sink may take a message and still time out.
        if not failing or self.run.rng.random() < 0.3:
            self._note("tells", sink.name, *(f"{each.role}:{each.kind}" for each in alerts))
            for alert in alerts:
                picked_up_at = self._read_at[outbox_key(alert.team, alert.role, sink.name)]
                # As long as it may seem to the sweeper with the fastest clock.
                arrived_at = self.run.now + max(self.run.skews) - self.skew
                late = arrived_at - picked_up_at >= TURN and arrived_at - sent_at >= SEND
                self.run.referee.sent(self.attempt, sink.name, alert, late)
        self._travel()
        if failing:
            self.run.referee.alerts.failed(sink.name, alerts, self.attempt.readings)
            return Refusal("503", retry_after_seconds=self.run.rng.choice((None, None, 120)))
        return None

    def _read(self, call, where, *more, **options):
        self._travel()
        self._fail("throttle")
        self._note(call, where)
        return getattr(self.run.store, call)(where, *more, **options)

    def _write(self, arrive):
        self._travel()
        self._fail("throttle")
        if self._strikes("late write"):
            self._later(arrive)
            raise Unreachable(INJECTED)
        result = arrive()
        if self._strikes("resent write"):
            # The store's client heard nothing and sends it again; a third copy may straggle in.
            self._later(arrive)
            self.run.scheduler.pause(self.run.rng.randrange(40))
            result = arrive()
        self._fail("lost reply")
        self._travel()
        return result

    def _later(self, arrive):
        def land():
            with suppress(Conflict):
                arrive()
                self.run.seen["write landed late"] += 1

        self.run.scheduler.start(land, self.run.rng.choice((1, 5, 30, 200)))

    def _travel(self):
        self.run.scheduler.pause(self.run.rng.randrange(150) if self._strikes("stall") else 0)
        if self._strikes("crash"):
            raise Crash

    def _fail(self, fault):
        if self._strikes(fault):
            raise Unreachable(INJECTED)


def incident_of(alert):
    """0.1.0's alert of a contest names no incident, and receivers know it by its own id."""
    return alert.incident or alert.id


def skews(rng):
    """How far each machine's clock is off. A direct caller may be 60 s out, and no more."""
    most = rng.choice((0, 0, 2_000, 60_000))
    return [timedelta(milliseconds=rng.randint(-most, most)) for _ in range(3)]
