"""Agents, operators and holds that work on roles' mail."""

from tests.simulation.callers import FAILURES, ROLES, Agent, Operator
from tests.simulation.holds import Hold
from tests.simulation.requests import UNKNOWN, Request

ACTIVITIES = ("working", "idle", "blocked", "blocked", "limited", "limited")
NO_SUCH_MESSAGE = "20300101-000000_nobody_job.md"


class MailAgent(Agent):
    """It mostly stays with the last role that it got. `names` has the work sent to each role."""

    def __init__(self, *identity, names, **options):
        super().__init__(*identity, **options)
        self.names, self.home, self.taken = names, None, {role: [] for role in ROLES}
        self.usual = {"release": 1, "handoff": 1, "finish": self.supervises, "inbox/send": 4}

    def request(self, now):
        has = bool(self.home and self.taken[self.home])
        self.mix = self.usual | {
            "claim": 2 if self.home else 20,
            "beat": 5 if self.home else 0,
            "inbox/take": 12 if self.home else 1,
            "inbox/done": 12 if has else 0.3,
            "inbox/return": 10 if has else 0.3,
            "checkpoint/save": 4 if self.home else 1,
        }
        return super().request(now)

    def hear(self, request, answer):
        super().hear(request, answer)
        role, verb = request.fields.get("role"), request.verb
        if "error" in answer:
            # A former holder often goes on for a while.
            if answer["error"] == "lease_lost" and role and self.rng.random() < 0.7:
                self.home, self.taken[role] = None, []
        elif verb == "claim":
            self.home = role
        elif verb == "inbox/take":
            self.taken[role].append(answer["name"])
        elif verb == "inbox/send" and request.roles:
            self.names[request.roles[0]].append(answer["name"])
        elif verb in ("inbox/done", "inbox/return") and self.rng.random() < 0.8:
            self.taken[role] = [e for e in self.taken[role] if e != request.fields["name"]]

    def fields(self, verb, role, label, now):
        rng = self.rng
        role = self.home if self.home and rng.random() < 0.85 else role
        own = {"role": role, "agent": self.agent, "session": self.name}
        own |= self.maybe(0.4, token=self.tokens[role][-1:])
        name = rng.choice(self.taken[role][-2:] or self.names[role][-3:] or [NO_SUCH_MESSAGE])
        match verb:
            case "inbox/take":
                return own | self.maybe(0.3, one_at_a_time=[True])
            case "inbox/done":
                return own | {"name": name} | self.maybe(0.7, reply=[f"<{label}>"])
            case "inbox/return":
                return own | {"name": name} | self.maybe(0.8, failed=[True])
            case "checkpoint/save":
                return own | {"text": label}
            case "inbox/send" if rng.random() < 0.9:
                return {
                    "sender": self.agent,
                    "to": f"@{role}",
                    "topic": "job",
                    "body": f"<{label}>",
                }
            case "beat":
                said = self.maybe(0.8, activity=ACTIVITIES) | {"roles": [role]}
                return super().fields(verb, role, label, now) | said
        return super().fields(verb, role, label, now)


class MailOperator(Operator):
    def __init__(self, *identity, names, **options):
        super().__init__(*identity, **options)
        self.names = names
        self.mix |= {"inbox/retry": 5, "inbox/archive": 4, "park": 1, "delete": 0.5}

    def fields(self, verb, role, label, now):
        name = self.rng.choice(self.names[role][-6:] or [NO_SUCH_MESSAGE])
        match verb:
            case "inbox/retry":
                return {"role": role, "name": name}
            case "inbox/archive":
                return {"member": f"@{role}", "name": name}
            case "define":
                return (
                    super().fields(verb, role, label, now)
                    | self.maybe(0.4, min_holders=[0])
                    | self.maybe(0.6, max_attempts=(1, 1, 2, 3))
                    | self.maybe(0.5, respond_within=("1m", "10m", "45m", "never"))
                )
        return super().fields(verb, role, label, now)


class Worker(Hold):
    """A hold whose work is one message at a time, and is at stake while it has one."""

    rounds = 2

    def _round(self):
        run, rng, work = self.run, self.rng, self.work
        if not work.letter:
            if rng.random() < 0.5:
                self._send()
            answer = self._ask("inbox/take", one_at_a_time=True)
            if "error" not in answer and run.now < work.deadline:
                run.referee.queues.begin_work(self.role, work, answer)
            return True
        if rng.random() < 0.5:
            self._ask("checkpoint/save", text=f"{work.session}.saved{next(self.numbers)}")
            return True
        name, work.letter = work.letter, None
        if rng.random() < self.failure_chance:
            answer = self._ask("inbox/return", name=name, failed=True, reason=rng.choice(FAILURES))
        else:
            answer = self._ask("inbox/done", name=name, reply=f"<{work.session}.{name}>")
        # If it took the message again, a return that is still on its way would free it.
        return answer != UNKNOWN

    def _send(self):
        label = f"{self.work.session}.{next(self.numbers)}"
        job = {"sender": self.work.agent, "to": f"@{self.role}", "topic": "job"}
        job |= {"body": f"<{label}>", "request_id": label}
        answer = self.run.insist(self.work.session, Request("inbox/send", job))
        self.run.names[self.role] += [answer["name"]] if "name" in answer else []

    def _ask(self, verb, **fields):
        request = self._request(verb, token=self.work.token, **fields)
        return self.run.insist(self.work.session, request)
