"""Holds lose touch with a role whose seat limit comes and goes.

Each acts only on the answers that reach it, and copies of its renewals arrive much later. Every
grant is held against the work that is running, and every answer against the model.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import count

from tests.simulation import model
from tests.simulation.callers import AGENTS
from tests.simulation.model_state import NEVER, UNKNOWN_HOLDER, Role
from tests.simulation.promises import Promise, require
from tests.simulation.requests import Request, differences

NO_LIMIT = {"policy": "shared", "max_holders": ""}
LIMITS = [NO_LIMIT | each for each in ({"max_holders": 1}, {"max_holders": 2})] * 2
LIMITS += [NO_LIMIT | {"policy": "exclusive"}]
ROUNDS = 4


@dataclass(eq=False)
class Hold:
    agent: str
    session: str
    token: int
    stops_at: datetime
    staked_at: datetime | None = None
    # It has been cut off for good.
    lost: bool = False


class Drill:
    def __init__(self, run, seen):
        self.run, self.rng, self.seen, self.role = run, run.rng, seen, Role()
        self.holds, self.sent, self.numbers = [], [], count(1)
        self.wrong = {}

    def play(self):
        rng = self.rng
        self.ask("define", **NO_LIMIT)
        for _ in range(rng.choice((0, 0, 0, 11))):
            self.claim(lost=True)
            self.wait(61)
        for _ in range(ROUNDS):
            self.claim(lost=rng.random() < 0.1)
            for _ in range(rng.randint(1, 4)):
                self.ask("define", **(NO_LIMIT if self.role.seats else rng.choice(LIMITS)))
                for turn in rng.choices((self.renew, self.renew, self.copy), k=rng.randrange(5)):
                    turn()
                    self.wait(rng.choice((0, 1, 1)))
            self.wait(rng.choice((20, 61, 61)))
            while not self.claim(lost=False) and rng.random() < 0.8:
                self.force()

    def ask(self, verb, **fields):
        request = Request(verb, {"role": "desk"} | fields)
        answer = self.run.observe(request)
        self.role, expected = model.step(self.role, verb, request.fields, self.run.now)
        if answer.get("outcome") == "granted" and self.role.seats:
            require(
                len(self.holds) < self.role.seats, Promise.RUNS_ON, request, "beside", self.holds
            )
        # A planted bug must show in the running work, so a difference waits for the drill's end.
        self.wrong = self.wrong or differences(expected, answer)
        return answer

    def wait(self, seconds):
        self.run.now += timedelta(seconds=seconds)
        self.holds = [each for each in self.holds if each.stops_at > self.run.now]

    def claim(self, lost):
        agent, session = self.rng.choice(AGENTS), f"hold{next(self.numbers)}"
        own = {"agent": agent, "session": session, "request_id": session}
        answer = self.ask("claim", **own, supervised=True, runs_on=True, ttl_seconds=60)
        self.seen["refused while work runs on"] += answer.get("why") == "running_on"
        if granted := "error" not in answer:
            self.holds.append(Hold(agent, session, answer["token"], _stops_at(answer), lost=lost))
        return granted

    def renew(self):
        if not (holds := [each for each in self.holds if not each.lost]):
            return
        hold = self.rng.choice(holds)
        own = {"agent": hold.agent, "session": hold.session, "token": hold.token}
        told = {"resumes": hold.session} if hold.stops_at == NEVER else {}
        told |= {"staked_at": hold.staked_at} if hold.staked_at else {}
        self.sent.append(own | told | {"ttl_seconds": 60})
        answer = self.ask("claim", **self.sent[-1])
        if self.rng.random() < 0.25:
            return
        if "error" in answer:
            self.holds.remove(hold)
            self.ask("finish", **own, claim_id=hold.session)
        else:
            self.seen["seat limit confirmed"] += bool(hold.staked_at and not answer["staked_at"])
            hold.stops_at, hold.staked_at = _stops_at(answer), answer["staked_at"]

    def copy(self):
        if sent := [each for each in self.sent if "staked_at" in each] or self.sent:
            self.ask("claim", **self.rng.choice(sent))

    def force(self):
        """The operator has made sure that an agent's work is gone, or that of the unnamed holds."""
        if agents := sorted(self.ask("status")["running_on"]):
            named = {each.token for each in (*self.role.strays, *self.role.fresh)}
            self.ask("evict", agent=(agent := self.rng.choice(agents)), force=True)
            spared = {each.token for each in self.role.fresh}
            self.holds = [e for e in self.holds if e.agent != agent or e.token in spared]
            if agent == UNKNOWN_HOLDER:
                self.seen["unnamed holds forced"] += 1
                self.holds = [each for each in self.holds if each.token in named]


def drill(run, seen):
    played = Drill(run, seen)
    played.play()
    require(
        not played.wrong, Promise.RULES, "work that runs on was answered wrongly:", played.wrong
    )


def _stops_at(answer):
    return answer["expires_at"] if answer["seat_at_stake"] else NEVER
