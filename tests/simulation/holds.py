"""Holds that run work, and the check that no grant is made beside earlier work.

The check goes by what the work is doing and by what the service stores, and never by the model.
"""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import count

from tests.simulation.callers import AGENTS, FAILURES, ROLES
from tests.simulation.model_state import UNKNOWN_HOLDER
from tests.simulation.promises import Promise, require
from tests.simulation.requests import Request


@dataclass(eq=False)
class Work:
    agent: str
    session: str
    token: int | None = None
    # In true time. The work is killed then, even if its hold has vanished.
    deadline: datetime | None = None
    # What the slowest clock could show for the deadline. No promise covers skew.
    protected_until: datetime | None = None
    stopped: bool = False
    # It gave the role up by itself, or an operator said not to wait for it.
    excused: bool = False
    # If false, it runs on past its deadline unless it has a message.
    seat_at_stake: bool = True
    # What its next renewal confirms.
    staked_at: datetime | None = None
    # The message that it is working on, and which attempt that is.
    letter: str | None = None
    attempt: int = 0

    @property
    def at_stake(self):
        return self.seat_at_stake or bool(self.letter)

    def overlaps(self, granted_at, now):
        """Whether it is running now, beside a grant that the service dated `granted_at`."""
        in_time = self.token and now < self.deadline and granted_at < self.protected_until
        return bool(in_time or not self.seat_at_stake) and not self.stopped


class Workplace:
    """All the work on every role."""

    def __init__(self, run):
        self.run = run
        self.works = {role: [] for role in ROLES}
        # By role and token: when the service let that token act, and whether alone.
        self.grants = defaultdict(dict)
        # By role, who had each valid token after its last write.
        self.seated = defaultdict(dict)

    def inherit(self, name, role):
        """These tenures began before the run did."""
        for lease in role.holders:
            self.seated[name][lease.token] = lease.agent
            if not lease.offered:
                self.grants[name][lease.token] = lease.since, role.exclusive

    def took_effect(self, name, request, status, now):
        """`status` is the role's just after the request's commit."""
        verb, asked = request
        for work in self.works[name]:
            gave_up = verb in ("release", "handoff") and asked.get("session") == work.session
            forced = asked.get("force", False) and asked["agent"] in (work.agent, UNKNOWN_HOLDER)
            work.excused |= gave_up or forced
        self._check_seats(name, status, now)
        for lease in status["leases"]:
            if lease.token and not lease.offered and lease.token not in self.grants[name]:
                self.grants[name][lease.token] = now, status["policy"] == "exclusive"
                for work in self.works[name]:
                    self._check(name, work, lease.token)

    def _check_seats(self, name, status, now):
        before = self.seated[name]
        held = {each.token: each for each in status["leases"] if each.token}
        self.seated[name] = {token: each.agent for token, each in held.items()}
        seats = status["max_holders"]
        if not seats or status["policy"] == "exclusive":
            return
        # A takeover keeps its id's seat, even in a pool whose maximum was lowered.
        joined = {each.agent for each in held.values()} - set(before.values())
        require(len(held) <= seats or not joined, Promise.SEATS, name, joined, "joined", held)
        self.run.seen["pool filled"] += bool(joined) and len(held) == seats
        self.run.seen["pool over its maximum"] += len(held) > seats
        acting = {token for token, each in held.items() if not each.offered}
        stopping = [
            work
            for work in self.works[name]
            if work.token and work.token not in held and not work.excused
            if work.overlaps(now, self.run.now)
        ]
        if stopping and acting - self.grants[name].keys():
            require(len(acting) + len(stopping) <= seats, Promise.SEATS, name, acting, stopping)

    def granted(self, name, work, answer, sent_at):
        """Start the work or put its deadline off, unless the answer comes too late."""
        deadline = sent_at + timedelta(seconds=answer["expires_in_seconds"])
        if work.at_stake and self.run.now >= (work.deadline or deadline):
            return False
        work.token, work.deadline = answer["token"], deadline
        work.seat_at_stake, work.staked_at = answer["seat_at_stake"], answer["staked_at"]
        work.protected_until = deadline + min(self.run.skews)
        for token in self.grants[name]:
            self._check(name, work, token)
        return True

    def _check(self, name, work, token):
        at, alone = self.grants[name][token]
        if alone and work.token and work.token < token:
            overlaps = work.overlaps(at, self.run.now)
            self.run.seen["grant beside excused work"] += overlaps and work.excused
            require(work.excused or not overlaps, Promise.ONE_ACTOR, name, token, "beside", work)


class Hold:
    """One `hold`, from its claim to its last call."""

    rounds = 0

    def __init__(self, run, session, failure_chance):
        self.run, self.rng, self.failure_chance = run, run.rng, failure_chance
        self.role, self.work = run.rng.choice(ROLES), Work(run.rng.choice(AGENTS), session)
        self.numbers = count(1)

    def play(self):
        run, rng, work = self.run, self.rng, self.work
        run.workplace.works[self.role].append(work)
        waits, takes_over = {"wait_seconds": 20}, {"takeover": True}
        mode = rng.choice(({"if_free": True}, waits, waits, takes_over, takes_over | waits))
        ttl = rng.choice((45, 900, 3600))
        claim = self._request("claim", supervised=True, runs_on=True, ttl_seconds=ttl, **mode)
        report = {"claim_id": claim.fields["request_id"]}
        if self._wait_for(claim):
            self._work(claim.fields["request_id"], ttl)
            failed = rng.random() < self.failure_chance
            if rng.random() < (0.3 if failed else 0.03):
                run.seen["hold vanished"] += 1
                return
            # Work takes a while to stop.
            run.scheduler.pause(rng.choice((0, 0, 10, 80)))
            work.stopped = True
            report["token"] = work.token
            if failed:
                report |= {"failure": rng.choice(FAILURES), "exit_code": rng.choice((1, 137))}
        run.workplace.works[self.role].remove(work)
        run.insist(work.session, self._request("finish", **report))

    def _wait_for(self, claim):
        waits = "wait_seconds" in claim.fields
        for _ in range(self.rng.choice((1, 2, 5)) * (1 + waits)):
            kept = {"waited": 5} if waits and self.rng.random() < 0.3 else {}
            if self._claim(Request("claim", claim.fields | kept)):
                return True
            self.run.scheduler.pause(self.rng.randrange(20))
        return False

    def _work(self, claim_id, ttl):
        run, rng, work = self.run, self.rng, self.work
        for _ in range(rng.choice((0, 1, 3, 8))):
            run.scheduler.pause(rng.randrange(60))
            if work.at_stake and run.now >= work.deadline:
                run.seen["work killed at its deadline"] += 1
                return
            resumes = {} if work.at_stake else {"resumes": claim_id, "ttl_seconds": ttl}
            resumes |= {"staked_at": work.staked_at} if work.staked_at else {}
            if rng.random() < 0.25:
                run.insist(work.session, self._leaving())
            elif self._claim(self._request("claim", token=work.token, **resumes)) is False:
                return
            if not all(self._round() for _ in range(self.rounds)):
                return

    def _round(self):
        """What the work asks of the service between renewals. Returns whether it goes on."""
        return True

    def _leaving(self):
        """The work may give the role up and run on. So may another who has only its token."""
        rng, work = self.rng, self.work
        proof = {"token": work.token, "session": rng.choice((work.session, "another"))}
        if rng.random() < 0.5:
            return self._request("release", **proof)
        heir = rng.choice([agent for agent in AGENTS if agent != work.agent])
        note = f"<{work.session}.note{next(self.numbers)}>"
        return self._request("handoff", **proof, to=heir, note=note)

    def _claim(self, request):
        """Whether the work may run, or None if that is unknown."""
        sent_at = self.run.now
        answer = self.run.insist(self.work.session, request)
        if "error" in answer:
            return None if answer["error"] == "unreachable" else False
        return self.run.workplace.granted(self.role, self.work, answer, sent_at)

    def _request(self, verb, **fields):
        agent, session = self.work.agent, self.work.session
        label = f"{session}.{next(self.numbers)}"
        own = {"role": self.role, "agent": agent, "session": session, "request_id": label}
        return Request(verb, own | fields)
