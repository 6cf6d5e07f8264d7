"""A job whose runs are short or long and mostly fail, and a person who sometimes acknowledges.

A storm seldom leaves a tenure alone for long enough to end a run of failures, or to fail after it.
"""

from datetime import timedelta
from itertools import count

from tests.simulation import calm
from tests.simulation.callers import AGENTS, ROLES
from tests.simulation.requests import Request

RUNS = 8
MINUTES = (0, 0, 11, 29, 31, 50, 130)


def play(run):
    rng, role, labels = run.rng, run.rng.choice(ROLES), count()

    def ask(verb, **fields):
        label = f"loop.{next(labels)}"
        calm.call(run, Request(verb, {"role": role, "request_id": label} | fields))

    def pass_time(minutes):
        run.now += timedelta(minutes=minutes)
        calm.sweep(run)
        if rng.random() < 0.3:
            ask("alerts/ack", agent="lead")

    ask("define", sla_hours=3, alert_after_failures=rng.choice((1, 2)))
    own = {"agent": AGENTS[0], "session": "loop"}
    for _ in range(RUNS):
        ask("claim", **own)
        pass_time(rng.choice(MINUTES))
        ask("release", **own, failed=rng.random() < 0.8)
        pass_time(rng.choice((1, 1, 181)))
    calm.heal(run)
