"""A program that plays 0.1.0's own simulation on 0.1.0's service, and kills both in mid-storm.

It runs with that release on its path, so the imports below are that release's. For each request
on its input it writes what was left, as plain data. See `upgrade.py`.
"""

import pickle
import random
import sys
from contextlib import suppress
from datetime import timedelta
from itertools import count

from msgspec import msgpack

from tests.simulation import calm, run
from tests.simulation.promises import Broken

MOST_STORMS = 3
CONTEST = timedelta(minutes=15)
# A seed waits for a role or an outbox like this, since a random moment seldom has one.
WANTED = (
    lambda record: "pending" in record,
    lambda record: "failed" in record,
    lambda record: "incident" in record,
    *[lambda record: "parked" in record.get("incident", ())] * 2,
    *[lambda record: "contested_since" in record and "contest_alerted" in record] * 3,
    lambda record: _only_contenders(record.get("leases", ())),
)


class Killed(Exception):
    pass


def play(seed, start):
    rng, run.START = random.Random(seed), start
    old, heard = run.Run(seed), {}
    wanted, earliest = rng.choice(WANTED), rng.randrange(run.STORM_STEPS)
    step, received = old.scheduler.step, old.referee.alerts.received

    def step_or_die():
        steps = old.scheduler.steps
        records = list(_records(old)) if steps >= earliest and steps % 10 == 0 else []
        if any(map(wanted, records)) or steps >= MOST_STORMS * run.STORM_STEPS:
            raise Killed
        # Its clock seldom leaps to the time when a contest is alerted.
        contests = [each["contested_since"] for each in records if "contested_since" in each]
        old.now = max([old.now, *(since + CONTEST for since in contests)])
        step()

    def note_contests(sink, alert, late):
        received(sink, alert, late)
        if alert.kind == "contested":
            heard[sink, alert.role] = alert

    old.scheduler.step, old.referee.alerts.received = step_or_die, note_contests
    # No calm comes between the storms, so alerts pile up.
    calm.heal = _catch_up
    with suppress(Killed):
        old.play()
    referee = old.referee
    last_words = [*referee.alerts.last_word.items(), *heard.items()]
    return {
        "now": old.now,
        "skews": old.skews,
        "items": [
            (tuple(item.key), item.body, item.due and tuple(item.due))
            for partition in old.store._partitions.values()
            for item in partition.values()
        ],
        "tokens": referee.tokens,
        "presence": referee.presence,
        "mail": referee.mail,
        "escalations": {key: (e.since, e.told) for key, e in referee.alerts.escalations.items()},
        "last_words": [(sink, msgpack.encode(alert)) for (sink, _), alert in last_words],
    }


def _catch_up(old):
    """Only the last storm's skews are handed on, so no earlier write may be left in the future."""
    old.now += max(*old.skews, timedelta())


def _records(old):
    for partition in ("role#acme", "outbox#acme"):
        for item in old.store._partitions[partition].values():
            yield msgpack.decode(item.body)


def _only_contenders(leases):
    fresh = [each for each in leases if "lapsed_at" not in each]
    return fresh and not any("token" in each for each in fresh)


def serve():
    while sys.stdin.buffer.peek():
        seed, start = pickle.load(sys.stdin.buffer)
        for number in count():
            # A fault of 0.1.0's can no longer be mended, so another history takes its place.
            with suppress(Broken):
                left = play(f"{seed}.{number}", start)
                break
        pickle.dump(left, sys.stdout.buffer)
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    serve()
