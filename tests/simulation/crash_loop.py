"""A job whose runs are short or long and mostly fail, and a person who sometimes acknowledges.

A storm seldom leaves a tenure alone for long enough to end a run of failures, or to fail after it.
"""

from datetime import timedelta
from itertools import count

from tests.simulation import calm
from tests.simulation.callers import AGENTS, ROLES
from tests.simulation.requests import Request

# The failures that a run must outlast grow longer, so the later runs do too.
MINUTES = ((0,), (0, 7, 11), (29, 31, 50), (0, 130), (0, 11), (31, 130))


def play(run):
    rng, role, labels = run.rng, run.rng.choice(ROLES), count()

    def ask(verb, **fields):
        label = f"loop.{next(labels)}"
        return calm.call(run, Request(verb, {"role": role, "request_id": label} | fields))

    def pass_time(minutes):
        run.now += timedelta(minutes=minutes)
        calm.sweep(run)
        if rng.random() < 0.3:
            ask("alerts/ack", agent="lead")

    ask("define", sla_hours=3, alert_after_failures=rng.choice((1, 2)))
    own = {"agent": AGENTS[0], "session": "loop"}
    for choices in MINUTES:
        held, failed = {"supervised": rng.random() < 0.5}, rng.random() < 0.85
        token = ask("claim", **own, **held).get("token")
        pass_time(rng.choice(choices))
        if token and held["supervised"]:
            ask("claim", **own, **held, token=token)
            ask("finish", **own, token=token, **({"failure": "exited"} if failed else {}))
        else:
            ask("release", **own, failed=failed)
        pass_time(rng.choice((1, 1, 181)))
    calm.heal(run)
