"""Sending to one sink at its pace: take an outbox, send, and only then remove the alerts."""

import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from functools import partial
from hashlib import sha256
from typing import NamedTuple

import msgspec

from watchbill.fold.alerts import outbox as rules
from watchbill.fold.alerts import pace as pacing
from watchbill.fold.alerts.alert import Alert
from watchbill.fold.alerts.outbox import Outbox, Refusal
from watchbill.fold.alerts.pace import Pace
from watchbill.fold.alerts.sinks import Sink
from watchbill.fold.errors import Unreadable, WatchbillError
from watchbill.fold.names import identity
from watchbill.fold.roles.role import Role
from watchbill.fold.times import after
from watchbill.repository import layout
from watchbill.repository.context import Context, Result
from watchbill.repository.outboxes import change_outbox
from watchbill.repository.records import decode, load
from watchbill.repository.sinks import change_pace, load_pace
from watchbill.repository.undelivered import record_given_up
from watchbill.store.protocol import Item, Key

log = logging.getLogger(__name__)

MESSAGES_AT_ONCE = 8
# A burst is read this many outboxes at a time, so that sending starts soon and memory stays small.
OUTBOXES_AT_ONCE = 100
# People's outboxes are read for this long at most, or a sweep could end before it sent them any.
READ_SECONDS = 5

# The outboxes that a sweeper has taken for one message, each with the alerts to send.
Taken = dict[Key, tuple[Outbox, tuple[Alert, ...]]]


class _Ready(NamedTuple):
    """What is needed of an outbox to choose its message, and that message's place in line."""

    attempts: int
    recipient: str


class Delivered(msgspec.Struct):
    # How many alerts each message had. Threads can append to a list without a lock.
    sent: list[int] = []
    behind: set[Key] = set()
    errors: list[str] = []
    complete: bool = True

    def guarded(self, keys: Iterable[Key], step: Callable[[], Result]) -> Result | None:
        """If the step fails, count these outboxes as behind, so that the others can go on."""
        try:
            return step()
        except WatchbillError as error:
            self.behind.update(keys)
            self.errors.append(str(error))
            return None


class SinkSender(msgspec.Struct):
    """Serves one sink, so a slow or dead sink holds up no other."""

    ctx: Context
    name: str
    sink: Sink | None
    # The outboxes to serve, in order.
    keys: list[Key]
    # A sink that asks for fewer messages is waited for until then.
    deadline: datetime
    result: Delivered
    # Lists a sink's outboxes that wait for a later attempt.
    postponed: Callable[[str], list[Key]]
    # The outboxes that it has done all that it can for.
    finished: set[Key] = set()
    # Set when the sink's pace has stopped the sending.
    paused: bool = False
    # The pause that this sender has slept through, and the length of all its sleeps.
    waited_out: Pace | None = None
    slept: float = 0
    # Outboxes as they were read to see if they are ready, which spares reading them to take them.
    seen: dict[Key, Item] = {}

    @property
    def batching(self) -> bool:
        return self.sink is not None and self.sink.read_by_people

    @property
    def messages_at_once(self) -> int:
        """Slack takes about one message a second, so sinks that people read get theirs in turn."""
        return 1 if self.batching else MESSAGES_AT_ONCE

    def survey(self) -> None:
        ready = self._on_each(self._if_ready, self.keys)
        pace = self.result.guarded(ready, self.pace) if ready else None
        if pace and pace.pauses and pace.seconds_left(self.ctx.clock()):
            self._leave(list(ready), pace)

    def serve(self) -> None:
        began, keys = self.ctx.clock(), self.keys.copy()
        while keys:
            self._serve_some(self._read_some(keys), began)
            self.seen.clear()

    def _read_some(self, keys: list[Key]) -> dict[Key, _Ready]:
        """Read the first outboxes, and remove their keys from the list.

        For a sink that people read, it goes on while time allows, so that one message covers all.
        """
        ready: dict[Key, _Ready] = {}
        until = after(self.ctx.clock(), READ_SECONDS)
        while True:
            ready |= self._on_each(self._if_ready, keys[:OUTBOXES_AT_ONCE])
            self.finished.update(key for key in keys[:OUTBOXES_AT_ONCE] if key not in ready)
            del keys[:OUTBOXES_AT_ONCE]
            if not (keys and self.batching and self.ctx.clock() < until):
                return ready

    def _serve_some(self, ready: dict[Key, _Ready], began: datetime) -> None:
        ctx = self.ctx
        messages: dict[object, list[Key]] = defaultdict(list)
        # What has failed before goes last, because it may be the reason why the sink fails.
        for key in sorted(teams_in_turn(ready), key=lambda key: ready[key].attempts):
            only_for = self.sink and self.sink.maintainer
            maintainer = identity(only_for or ready[key].recipient)
            messages[maintainer if self.batching else key].append(key)
        groups = list(messages.values())
        while left := [key for group in groups for key in group]:
            wait = partial(self._wait_for_pace, left, began)
            if self._out_of_time(left) or not self.result.guarded(left, wait):
                return
            unsent = ctx.each(self._serve_group, groups, self.messages_at_once)
            groups = [group for group in unsent if group]

    def pace(self) -> Pace:
        return load_pace(self.ctx, self.name, self.sink)

    def _may_send(self, pace: Pace) -> bool:
        return pace == self.waited_out or not pace.seconds_left(self.ctx.clock())

    def _wait_for_pace(self, keys: list[Key], began: datetime) -> bool:
        """Sleep through the sink's pause. Return False if the outboxes must be left for later."""
        pace, now = self.pace(), self.ctx.clock()
        seconds = pace.seconds_left(now)
        ends = after(max(now, after(began, self.slept)), seconds)
        in_time = pace.throttled and not pace.in_use and ends <= self.deadline
        self.paused = seconds > pacing.gap_seconds(self.sink) and not in_time
        if self.paused:
            self._leave([] if pace.in_use else keys, pace)
            return False
        if seconds:
            self.ctx.sleep(seconds)
            self.waited_out, self.slept = pace, self.slept + seconds
        return True

    def _leave(self, keys: list[Key], pace: Pace) -> None:
        """Leave outboxes unsent, and suppress those of parked roles.

        A sink that is down may stay so for hours, and a parked role's alerts must not look late.
        """
        self.result.behind.update(keys)

        def if_parked(outbox: Outbox) -> Outbox | None:
            if not outbox.ready(self.ctx.clock()) or rules.sendable(outbox, self._role(outbox)):
                return None
            return rules.suppress(outbox)

        def suppress(key: Key) -> None:
            if not self.ctx.out_of_time() and (outbox := change_outbox(self.ctx, key, if_parked)):
                self._count_if_failing(key, outbox)

        if not pace.throttled:
            self._on_each(suppress, keys)

    def _on_each(
        self, step: Callable[[Key], Result | None], keys: Sequence[Key]
    ) -> dict[Key, Result]:
        """Run the step for each key, side by side, and return the results that are not None."""
        results: dict[Key, Result | None] = dict.fromkeys(keys)
        untouched = iter(keys)

        # Threads draw keys from one iterator, since a job for each key takes too much memory.
        def work(_: int) -> None:
            for key in untouched:
                results[key] = self.result.guarded([key], partial(step, key))

        most = len(keys) if self.batching else min(len(keys), MESSAGES_AT_ONCE)
        self.ctx.each(work, range(min(most, self.ctx.store.concurrency)))
        return {key: each for key, each in results.items() if each is not None}

    def _if_ready(self, key: Key) -> _Ready | None:
        if self._out_of_time([key]):
            return None
        outbox = None
        if item := self.ctx.store.get(key):
            outbox, self.seen[key] = decode(item, Outbox), item
        self._count_if_failing(key, outbox)
        if outbox is None or not outbox.ready(self.ctx.clock()):
            return None
        return _Ready(outbox.attempts, outbox.pending[-1].recipients[0])

    def _serve_group(self, group: list[Key]) -> list[Key]:
        """Returns the outboxes that must wait for the sink's pace."""
        keys = group
        while keys and not self.paused and not self._out_of_time(keys):
            keys = self.result.guarded(keys, partial(self._send_once, keys)) or []
        self.finished.update(set(group) - set(keys))
        return keys

    def _send_once(self, keys: list[Key]) -> list[Key]:
        """Send one message, and return the outboxes that have more to send."""
        if not self._may_send(self.pace()):
            self.paused = True
            return keys
        ctx, taker = self.ctx, self.ctx.new_id()
        offers = self._on_each(lambda key: self._take(key, taker), keys)
        my_turn = bool(offers) and self._take_turn()
        now = ctx.clock()
        taken = {key: each for key, each in offers.items() if rules.time_to_send(each[0], now)}
        self.result.behind.update(offers.keys() - taken.keys())
        answers = self._offer(taken) if my_turn and taken else {}
        recovered = my_turn and self.result.guarded((), partial(self._store_pace, answers, now))

        def rule(key: Key, outbox: Outbox) -> Outbox | None:
            if key not in answers:
                return rules.put_back(outbox, taker, ctx.clock())
            if refusal := answers[key]:
                return rules.refused(outbox, taken[key][1], refusal, taker, ctx.clock())
            return rules.delivered(outbox, taken[key][1], taker, ctx.clock())

        def settle(key: Key) -> Outbox | None:
            outbox = change_outbox(ctx, key, partial(rule, key))
            self._count_if_failing(key, outbox)
            if outbox:
                lost = [each for each in outbox.failed if each not in taken[key][0].failed]
                record_given_up(ctx, outbox, lost)
            return outbox if outbox and outbox.ready(ctx.clock()) else None

        more = self._on_each(settle, list(taken))
        if recovered:
            hasten = partial(rules.hasten, now=ctx.clock())
            self._on_each(lambda key: change_outbox(ctx, key, hasten), self.postponed(self.name))
        # People get one message a sweep, so what was queued meanwhile waits for the next.
        return [key for key in more if not self.batching or key not in answers or answers[key]]

    def _take_turn(self) -> bool:
        if not pacing.gap_seconds(self.sink):
            return True

        def rule(pace: Pace) -> Pace:
            return pacing.take_turn(pace, self.ctx.clock()) if self._may_send(pace) else pace

        before, now = change_pace(self.ctx, self.name, self.sink, rule)
        self.paused = before == now
        return not self.paused

    def _offer(self, taken: Taken) -> dict[Key, Refusal | None]:
        """A batch that is refused is sent again in halves, so a bad alert blocks no other.

        Only a message about one role can be refused for good, or show that the sink is down.
        """
        answers: dict[Key, Refusal | None] = {}
        batches, failures, is_up = [list(taken)], 0, False
        while batches and (is_up or failures < pacing.FAILURES_IN_A_ROW):
            keys = batches.pop()
            if answers:
                self.ctx.sleep(pacing.gap_seconds(self.sink))
                in_time = all(rules.time_to_send(taken[key][0], self.ctx.clock()) for key in keys)
                if not in_time or self.ctx.out_of_time():
                    break
            alerts = [alert for key in keys for alert in taken[key][1]]
            refusal = self._send(alerts)
            if refusal is None or refusal.reached:
                answers |= dict.fromkeys(keys, refusal)
                self.result.sent.append(len(alerts))
                is_up = True
                continue
            answers |= dict.fromkeys(keys, _retryable(refusal, len(keys) > 1))
            if refusal.throttled or refusal.retry_after_seconds:
                return answers | {
                    key: _retryable(refusal, True) for each in batches for key in each
                }
            if half := len(keys) // 2:
                # The halves differ at each attempt, so the same bad alerts cannot always go first.
                keys.sort(
                    key=lambda key: sha256(f"{taken[key][0].attempts}{key}".encode()).digest()
                )
                batches += (keys[half:], keys[:half])
            else:
                failures += 1
        return answers

    def _store_pace(self, answers: dict[Key, Refusal | None], sent: datetime) -> bool:
        """Store what the answers say of the sink. True if it was down, and is back."""
        now, gap = self.ctx.clock(), pacing.gap_seconds(self.sink)

        def rule(pace: Pace) -> Pace:
            pace = pacing.end_turn(pace, gap, now) if gap else pace
            for refusal in dict.fromkeys(sorted(answers.values(), key=bool)):
                pace = pacing.answered(pace, refusal, "/".join(min(answers)), sent, now)
            return pace

        before, pace = change_pace(self.ctx, self.name, self.sink, rule)
        if pace.seconds_left(now) and (gap or any(answers.values())):
            self.paused, self.waited_out = True, None
        return before.down and not pace.down

    def _take(self, key: Key, taker: str) -> tuple[Outbox, tuple[Alert, ...]] | None:
        if self._out_of_time([key]):
            return None
        alerts: tuple[Alert, ...] = ()

        def rule(outbox: Outbox) -> Outbox | None:
            nonlocal alerts
            if not outbox.ready(self.ctx.clock()):
                return None
            # The role is read after the outbox: a sweep that ends the park rewrites the outbox,
            # so this write fails rather than suppress the alerts for ever.
            alerts = rules.sendable(outbox, self._role(outbox))
            return rules.take(outbox, taker, self.ctx.clock()) if alerts else rules.suppress(outbox)

        outbox = change_outbox(self.ctx, key, rule, self.seen.pop(key, None))
        if outbox is None:
            return None
        self._count_if_failing(key, outbox)
        return (outbox, alerts if self.batching else alerts[:1]) if alerts else None

    def _role(self, outbox: Outbox) -> Role | None:
        try:
            return load(self.ctx.store, layout.role_key(outbox.team, outbox.role), Role)
        except Unreadable:
            return None

    def _send(self, alerts: list[Alert]) -> Refusal | None:
        if self.sink is None:
            return Refusal("this sweeper knows no sink of that name")
        try:
            return self.ctx.send(self.sink, alerts)
        except Exception as error:  # noqa: BLE001 - one sink's fault must not stop the others
            # Only the type: the message might quote a secret URL.
            log.error("sending to sink %s raised %s", self.sink.name, type(error).__name__)
            return Refusal(f"sending raised {type(error).__name__}")

    def _count_if_failing(self, key: Key, outbox: Outbox | None) -> None:
        if outbox and outbox.failing:
            self.result.behind.add(key)
        else:
            self.result.behind.discard(key)

    def _out_of_time(self, keys: list[Key]) -> bool:
        if not self.ctx.out_of_time():
            return False
        self.result.complete = False
        self.result.behind.update(keys)
        return True


def teams_in_turn(keys: Iterable[Key]) -> list[Key]:
    """Each team's first, then each team's second, so that one team's burst delays no other."""
    seen: Counter[str] = Counter()
    places = {}
    for key in keys:
        places[key] = seen[key.partition]
        seen[key.partition] += 1
    return sorted(places, key=places.__getitem__)


def _retryable(refusal: Refusal | None, untried: bool) -> Refusal | None:
    """Alerts that were only refused along with others may be sound, so they are tried again."""
    return msgspec.structs.replace(refusal, permanent=False) if refusal and untried else refusal
