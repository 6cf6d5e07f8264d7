"""One seed's run: storms of requests and faults, each followed by a calm in which all must heal."""

import gc
import random
from collections import Counter
from contextlib import suppress
from datetime import timedelta
from functools import partial
from itertools import count

from tests.simulation import calm, crash_loop, restores, running_on, shift, succession, upgrade
from tests.simulation.alerts import Alerts
from tests.simulation.callers import AGENTS, ROLES, Agent, Operator
from tests.simulation.holds import Hold, Workplace
from tests.simulation.model_hours import STARTS
from tests.simulation.promises import Broken, Promise, require
from tests.simulation.referee import Referee
from tests.simulation.requests import TEAM, UNKNOWN, Request, ask
from tests.simulation.scheduler import Scheduler
from tests.simulation.store import MemoryStore
from tests.simulation.wire import (
    DEAD_SINK,
    FAULTS,
    INJECTED,
    OWN_SINKS,
    WORKING_SINKS,
    Crash,
    Wire,
    skews,
)
from tests.simulation.workers import Heard, MailAgent, MailOperator, Worker
from watchbill.fold.alerts.sinks import Sink, SinkKind
from watchbill.fold.errors import Unreachable
from watchbill.fold.outages import Outage
from watchbill.repository.context import Context
from watchbill.repository.layout import SEPARATOR, sink_key
from watchbill.repository.outages import record_outage
from watchbill.repository.records import encode
from watchbill.service.alerts.sinks import retry_sink
from watchbill.service.dispatch import Service
from watchbill.store.protocol import Key, Put

STORMS = 4
STORM_STEPS = 800
SINKS = (*WORKING_SINKS, DEAD_SINK)
# Each seed leans towards one kind of trouble, since an even mix seldom gets deep into any.
THEMES = ("mixed", "alerts", "pools", "mail")
# The last of every so many seeds begins from a store of 0.1.0's.
UPGRADE_EVERY = 5
# Past every number that 0.1.0's simulation gave an id or a request.
FIRST_AFTER_UPGRADE = 100_000
# Four storms have no more than the store remembers.
OUTAGES_PER_STORM = 3
TICK = timedelta(milliseconds=1)
TICKS = [number * TICK for number in range(200)]


class Run:
    def __init__(self, seed):
        self.seed, self.rng = seed, random.Random(seed)
        # Each theme meets each start.
        lap, theme = divmod(seed, len(THEMES))
        self.now, self.skews, self.theme = STARTS[lap % 2], [timedelta()], THEMES[theme]
        self.upgrades = seed % UPGRADE_EVERY == UPGRADE_EVERY - 1
        self.chances = {}
        self.trace = []
        self.seen = Counter()
        self.scheduler = Scheduler(self.rng)
        self.store = MemoryStore(self.rng, self.seen)
        self.workplace = Workplace(self)
        self.referee = Referee(self, Alerts(self.seen))
        self._ids, self._attempts, self._holds = count(1), count(1), count(1)
        self._storming = False
        self.heard = Heard(self.rng, self.referee.alerts.question_pages)
        self._hold, new_agent, new_operator = Hold, Agent, Operator
        if self.theme == "mail":
            self._hold = Worker
            new_agent, new_operator = (
                partial(e, heard=self.heard) for e in (MailAgent, MailOperator)
            )
        self.agents = [
            new_agent(agent, each, self.rng, each == "3", theme=self.theme)
            for agent in AGENTS
            for each in "123"
        ]
        self.operators = [new_operator(f"op{each}", self.rng, theme=self.theme) for each in "12"]

    def play(self, storms=STORMS):
        """Raises `Broken` at the first broken promise."""
        # A run keeps most of what it makes, so looking for garbage meanwhile finds little.
        gc.disable()
        try:
            if self.upgrades:
                self._upgrade()
            self.add_sinks()
            # Most storms would soon write over what was inherited.
            if self.upgrades and (self.rng.random() < 0.3 or not storms):
                calm.heal(self)
            # A shift of work on mail takes the place of one storm.
            works = bool(storms) and self.theme == "mail"
            if works and self.rng.random() < 0.5:
                shift.wake_a_role(self)
            for _ in range(storms - works):
                self._storm()
                calm.heal(self)
            if works:
                shift.play(self)
            if storms and self.seed % 7 in (1, 4):
                crash_loop.play(self)
            if storms and self.seed % 7 in (3, 6):
                succession.drill(Run(self.seed), self.seen)
            if storms:
                restores.drill(Run(self.seed), self.seen)
                running_on.drill(Run(self.seed), self.seen)
        except Broken as broken:
            self.note(None, "BROKEN", broken)
            raise
        finally:
            gc.enable()
            self.scheduler.abandon()
        return self

    def call(self, caller, request):
        attempt, service = self._attempt(caller, request)
        try:
            answer = ask(service, request)
        except Crash:
            answer = UNKNOWN
        self.note(attempt, "hears", answer)
        self.referee.answered(attempt, answer)
        if request.verb == "sweep" and answer != UNKNOWN:
            for error in (*answer["errors"], *answer["unknown"]):
                expected = INJECTED in str(error) or "too many others" in str(error)
                require(expected, Promise.ESCALATED, "the sweep failed by itself:", error)
        return answer

    def insist(self, caller, request):
        """Call as a client does, which may send a request again."""
        if self.strikes(None, "duplicate request"):
            again = partial(self.call, caller, request)
            self.scheduler.start(again, self.rng.choice((0, 5, 30, 200)))
        for _ in range(self.rng.choice((1, 3, 3))):
            if (answer := self.call(caller, request)) != UNKNOWN:
                break
        return answer

    def retry_sink(self, sink):
        _, service = self._attempt("op", Request("sinks retry", {"name": sink}))
        with suppress(Crash, Unreachable):
            retried = retry_sink(service.context, sink)
            self.seen["operator retried a sink"] += retried

    def observe(self, request, now=None):
        """Ask with no fault or delay in the way."""
        waited = request.fields.get("waited", 0.0)
        return ask(self._service(self.store, lambda: now or self.now, waited=waited), request)

    def context(self):
        return self._service(self.store, lambda: self.now).context

    def finish(self):
        while not self.scheduler.idle:
            self.scheduler.step()
        self.store.catch_up()

    def strikes(self, attempt, fault):
        if fault not in self.chances or self.rng.random() >= self.chances[fault]:
            return False
        self.seen[fault] += 1
        self.note(attempt, "FAULT", fault)
        return True

    def note(self, attempt, *what):
        self.trace.append((self.scheduler.steps, self.now, attempt and attempt.name, what))

    def lines(self):
        for step, now, name, what in self.trace:
            words = " ".join(map(_spell, what))
            yield f"{step:5} {now:%d %H:%M:%S}.{now.microsecond // 1000:03} {name or '':12} {words}"

    def edges(self):
        """The coming instants at which some rule changes its answer."""
        found = [self.now.replace(hour=0, minute=0, second=0, microsecond=0) + timedelta(days=1)]
        for name in ROLES:
            role = self.referee.role(name)
            found += role.edges + self.referee.alerts.times(name, role)
        return sorted(each for each in found if each > self.now)

    def _upgrade(self):
        self._ids = count(FIRST_AFTER_UPGRADE)
        for caller in (*self.agents, *self.operators):
            caller.numbers = count(FIRST_AFTER_UPGRADE)
        upgrade.inherit(self)
        self.referee.queues.inherit()

    def add_sinks(self):
        for name in SINKS:
            # Slack gets its alerts in batches, and a webhook one by one.
            kind = SinkKind.SLACK if name == "chat" else SinkKind.WEBHOOK
            sink = Sink(name=name, kind=kind, target="sink.example", maintainer=OWN_SINKS.get(name))
            if not self.store.get(sink_key(name)):
                self.store.commit([Put(sink_key(name), encode(sink), None)])

    def _storm(self):
        """Each has its own mix: a fault that is always on would hide the bugs that need it off."""
        rng = self.rng
        self.skews = skews(rng)
        self.chances = {fault: rng.choice((0, 0.003, 0.01, 0.04)) for fault in FAULTS}
        self.chances["sink failure"] = rng.choice((0, 0.2, 0.7))
        self.chances["sink refusal"] = rng.choice((0, 0, 0.3))
        self.chances["sink throttle"] = rng.choice((0, 0, 0.3))
        self.chances["slow sink"] = rng.choice((0, 0, 0.3))
        self.chances["duplicate request"] = rng.choice((0, 0.05, 0.2))
        leaps, ticks = rng.choice((0.003, 0.01, 0.03)), rng.choice((0.05, 0.9))
        if self.theme == "alerts":
            leaps, ticks = 0.03, 0.05
        elif self.theme == "mail":
            leaps = rng.choice((0.001, 0.003, 0.02))
        indexing = rng.choice((0.02, 0.5))
        self.note(None, "STORM", self.chances, "skews", [s.total_seconds() for s in self.skews])
        self.chances = {fault: chance for fault, chance in self.chances.items() if chance}
        self._storming = True
        crowds = {"alerts": (0, 0, 1, 2), "pools": (1, 4, 8), "mail": (1, 2, 4, 6)}
        agents = rng.sample(self.agents, rng.choice(crowds.get(self.theme, (0, 1, 2, 4, 8))))
        # Operators who never rest would not let a chain climb.
        busy = (0, 0, 1) if self.theme == "alerts" else (0, 1, 2, 2)
        operators = rng.choice(busy) if self.scheduler.steps or self.upgrades else 2
        for caller in (*agents, *self.operators[:operators]):
            self.scheduler.start(partial(self._keep_calling, caller, rng.choice((1, 30, 120))))
        failure_chance = rng.choice((0.1, 0.9))
        for _ in range(rng.choice((0, 0, 1) if self.theme == "alerts" else (0, 2, 5))):
            self.scheduler.start(partial(self._keep_holding, failure_chance))
        for name in ("sweeper1", "sweeper2"):
            self.scheduler.start(partial(self._keep_sweeping, name, rng.choice((1, 60))))
        self.scheduler.start(self._follow_link, rng.randrange(STORM_STEPS))
        for sink in WORKING_SINKS:
            self.scheduler.start(partial(self.retry_sink, sink), rng.randrange(STORM_STEPS))
        step, chance = self.scheduler.step, rng.random
        outages = rng.sample(range(STORM_STEPS), rng.choice((0, 1, OUTAGES_PER_STORM)))
        for number in range(STORM_STEPS):
            step()
            if number in outages:
                self._outage()
            if chance() < indexing:
                self.store.catch_up(2)
            if chance() < leaps:
                self._leap()
            elif chance() < ticks:
                self.now += TICKS[int(chance() * len(TICKS))]
        self._storming = False
        self.chances = {}
        self.finish()

    def _outage(self):
        """The service answers nothing for a while, and on its return records that."""
        since = self.now + max(*self.skews, timedelta()) + TICK
        self.now = until = since + timedelta(seconds=self.rng.choice((5, 30, 120, 1_200)))
        # No clock shows a time before the outage once it is over.
        self.now -= min(*self.skews, timedelta())
        self.note(None, "OUTAGE", since, until)
        self.seen["outage"] += 1
        record_outage(self.context(), Outage(since, until))
        self.referee.outage(since, until)

    def _leap(self):
        rng = self.rng
        if rng.random() < 0.6:
            self.now = rng.choice(self.edges()[:3]) + rng.choice((-1, 0, 1)) * TICK
        else:
            self.now += timedelta(seconds=rng.choice((10, 40, 300, 3_000)))

    def _keep_calling(self, caller, rest):
        while self._storming:
            request = caller.request(self.now)
            caller.hear(request, self.insist(caller.name, request))
            self.scheduler.pause(self.rng.randrange(rest))

    def _follow_link(self):
        """From one of the latest pages, whose incident may be over by now."""
        if pages := self.referee.alerts.pages[-8:]:
            page = self.rng.choice(pages)
            link = {"role": page.role, "token": page.ack_token, "incident": page.incident}
            answer = self.insist("reader", Request("link", link))
            self.seen["old link refused"] += answer.get("error") == "not_found"

    def _keep_holding(self, failure_chance):
        while self._storming:
            self._hold(self, f"hold{next(self._holds)}", failure_chance).play()
            self.scheduler.pause(self.rng.randrange(30))

    def _keep_sweeping(self, name, rest):
        while self._storming:
            self.call(name, Request("sweep", {"team": self.rng.choice((None, None, TEAM))}))
            self.scheduler.pause(self.rng.randrange(rest))

    def _attempt(self, caller, request):
        """On any of the machines."""
        attempt = self.referee.begin(f"{caller}#{next(self._attempts)}", request)
        wire = Wire(self, attempt, self.rng.choice(self.skews))
        self.note(attempt, "asks", request)
        waited = request.fields.get("waited", 0.0)
        return attempt, self._service(wire, wire.clock, wire.send, wire.out_of_time, waited)

    def _new_id(self):
        """The service cuts short ids from either end."""
        half = f"{next(self._ids):016x}"
        return half[::-1] + half

    def _sleep(self, seconds):
        self.now += round(seconds * 1_000) * TICK

    def _service(self, store, clock, send=None, out_of_time=lambda: False, waited=0.0):
        context = Context(
            store=store,
            send=send,
            clock=clock,
            new_id=self._new_id,
            attempts=lambda: range(5),
            out_of_time=out_of_time,
            threads=False,
            login=lambda: "operator",
            sleep=self._sleep,
            waited_seconds=waited,
        )
        return Service(context)


def _spell(value):
    if isinstance(value, Key):
        return f"{value.partition}/{value.sort.replace(SEPARATOR, '/')}"
    if isinstance(value, dict):
        # A briefing is long, and no promise is about it.
        shown = {
            k: v for k, v in value.items() if v and k not in ("messages", "warnings", "duties")
        }
        return " ".join(f"{name}={each}" for name, each in shown.items())
    return str(value)
