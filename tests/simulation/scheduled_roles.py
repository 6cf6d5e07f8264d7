"""A job on a schedule that runs early, late, badly or not at all, while an operator meddles.

The real service runs on a stepped clock. After each step and its sweep, the role's status and
incidents must be the model's, and at the end so must its report.
"""

import random
import sys
from collections import Counter
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.simulation.model_schedule import COUNTS, CRONS, MINUTE, Model
from tests.support.world import World
from watchbill.fold.roles import pings
from watchbill.operations import catalog
from watchbill.repository.roles import change_role
from watchbill.store.sqlite import SqliteStore

STEPS = 60
ZONES = ("Europe/Berlin", "America/New_York", "UTC")
# Each is a day or so before the clocks change in one of the zones.
STARTS = ((3, 8), (3, 29), (10, 25), (11, 1))
# Most of a seed's time would go to flushing a disk.
IN_MEMORY = "/dev/shm" if Path("/dev/shm").is_dir() else None
SECOND = timedelta(seconds=1)
ROLE = {"role": "nightly"}
BOT = ROLE | {"agent": "bot", "session": "bot"}


class Broken(AssertionError):
    pass


def require(promise, found, expected):
    if found != expected:
        raise Broken(f"{promise}: found {found}, and the model has {expected}")


class Play:
    def __init__(self, seed, home):
        self.rng = rng = random.Random(seed)
        start = datetime(2031, *rng.choice(STARTS), rng.randrange(24), 7, 7, 1, tzinfo=UTC)
        self.world = World(SqliteStore(home / "watchbill.db"), home, start)
        sla, max_run = rng.choice((5, 60, 180)), rng.choice((None, None, 30, 240))
        cron, zone = rng.choice(list(CRONS)), rng.choice(ZONES)
        self.model = Model(start, cron, zone, sla * MINUTE, max_run and max_run * MINUTE, start)
        keys = {"schedule": cron, "timezone": zone, "max_run": max_run and max_run * 60}
        self.world.call(catalog.DEFINE, **ROLE, **keys, sla_hours=sla / 60)
        # The job reports in one of these ways throughout.
        self.by_ping = rng.random() < 0.4
        # How often it gets on with a run that is due or going.
        self.diligence = rng.choice((0, 0.6, 0.9))
        self.seen = Counter()

    def play(self):
        for _ in range(STEPS):
            self.pass_time()
            self.check()
            self.act()
            self.check()
        (row,) = self.world.call(catalog.REPORT, since="400d")
        found = {name: getattr(row, f"runs_{name}") for name in COUNTS}
        require("the report is right", found, self.model.report)
        require("the history has no gap", row.unknown_seconds, 0)
        self.seen.update(found)

    def pass_time(self):
        """Mostly to just before or after a moment at which something should change."""
        model, rng = self.model, self.rng
        coming = model.next_time(model.now)
        moments = [coming, coming, coming - 5 * MINUTE, coming + model.sla, model.now + 9 * MINUTE]
        moments += [at + model.sla for at in model.waiting[:1]]
        if model.run:
            moments += [model.run.lapses, model.run.began + (model.max_run or MINUTE)] * 2
        if (model.run or model.waiting) and rng.random() < self.diligence:
            moments = [model.now + 2 * MINUTE]
        near = rng.choice(moments) + rng.choice((-100, -1, 1, 100)) * SECOND
        # No two moments tie, so the model need not say which of them comes first.
        self.world.now = max(near, model.now) + timedelta(microseconds=rng.randrange(1, 999))
        model.pass_time(self.world.now)

    def act(self):
        model, rng, call = self.model, self.rng, self.world.call
        roll = rng.random()
        if roll < 0.04:
            seconds = rng.choice((600, 7_200, 90_000))
            call(catalog.PARK, **ROLE, for_seconds=seconds)
            model.park(model.now + seconds * SECOND)
        elif roll < 0.08:
            call(catalog.UNPARK, **ROLE)
            model.park(None)
        elif roll < 0.12:
            cron, zone = rng.choice((model.cron, *CRONS)), rng.choice((model.zone, *ZONES))
            call(catalog.DEFINE, **ROLE, schedule=cron, timezone=zone, runbook=str(roll))
            model.reschedule(cron, zone)
        elif roll < 0.55 and not model.run:
            self.send(pings.Signal.START, catalog.CLAIM)
            model.begin()
        elif roll < 0.55:
            failed = rng.random() < 0.3
            signal = pings.Signal.FAIL if failed else pings.Signal.SUCCESS
            self.send(signal, catalog.RELEASE, failed=failed)
            model.end(failed)
        elif roll < 0.8 and model.run and not self.by_ping:
            call(catalog.CLAIM, **BOT)
            model.refresh()

    def send(self, signal, operation, **fields):
        if self.by_ping:
            ping = pings.Ping(signal)
            change_role(
                self.world.ctx, "acme", "nightly", lambda it: pings.receive(it.change, ping)
            )
        else:
            self.world.call(operation, **BOT, **fields)

    def check(self):
        """A sweep reads only the roles that are due, so this tests the index too."""
        model = self.model
        self.world.call(catalog.SWEEP, team=None)
        status = self.world.call(catalog.STATUS, **ROLE)
        trouble = None if model.parked else model.trouble
        self.seen.update((model.status, trouble, "hanging" if model.run and trouble else None))
        require("the status is right", status.status, model.status)
        shown = [each.kind for each in status.troubles]
        require("the trouble is right", shown, [trouble] if trouble else [])
        paging = [each.kind for each in status.incidents if each.state == "open" and each.paged_at]
        require("trouble is paged, and nothing else is", paging, shown)
        if not model.trouble:
            still_open = [each.kind for each in status.incidents if each.state != "recovering"]
            require("a role that is well has recovered", still_open, [])


def play(seed):
    """Returns a count of the states that the seed reached."""
    with TemporaryDirectory(dir=IN_MEMORY) as home:
        played = Play(seed, Path(home))
        try:
            played.play()
        except Broken as broken:
            raise Broken(f"seed {seed}, at {played.model.now}: {broken}") from None
        finally:
            played.world.service.close()
        return played.seen


if __name__ == "__main__":
    print(dict(sum(map(play, range(int(sys.argv[1]))), Counter())))
