"""Agents, operators and holds that work on roles' mail and questions."""

from tests.simulation.callers import AGENTS, FAILURES, ROLES, Agent, Operator
from tests.simulation.holds import Hold
from tests.simulation.requests import UNKNOWN, Request

ACTIVITIES = ("working", "idle", "blocked", "blocked", "limited", "limited")
ANSWERS, PEOPLE = ("yes", "yes", "no", "maybe"), ("lead", "boss", AGENTS[0])
NO_SUCH_MESSAGE = "20300101-000000_nobody_job.md"


class Heard:
    """What all callers know: by role, the names of its work and the ids of its questions."""

    def __init__(self, rng, question_pages):
        self.rng, self.question_pages = rng, question_pages
        self.names, self.questions = ({role: [] for role in ROLES} for _ in range(2))

    def note(self, request, answer):
        if request.verb == "inbox/send" and request.roles and "name" in answer:
            self.names[request.roles[0]].append(answer["name"])
        elif request.verb == "ask" and "id" in answer:
            self.questions[request.roles[0]].append(answer["id"])

    def name(self, role):
        return self.rng.choice(self.names[role][-6:] or [NO_SUCH_MESSAGE])

    def question(self, role):
        return self.rng.choice(self.questions[role][-3:] or ["none"])


class MailAgent(Agent):
    """It mostly stays with the last role that it got, and with the messages that it took."""

    def __init__(self, *identity, heard, **options):
        super().__init__(*identity, **options)
        self.heard, self.home, self.taken = heard, None, []

    def request(self, now):
        stays = self.home and self.rng.random() < 0.85
        return self.request_about(self.home if stays else self.rng.choice(ROLES), now)

    def request_about(self, role, now):
        holds = role == self.home
        has, asked = holds and bool(self.taken), bool(self.heard.questions[role])
        self.mix = {
            "claim": 2 if holds else 20,
            "release": 1,
            "handoff": 1,
            "finish": self.supervises,
            "beat": 6 * holds,
            "inbox/send": 4,
            "inbox/take": 12 if holds else 1,
            "inbox/done": 12 if has else 0.3,
            "inbox/return": 12 if has else 0.3,
            "checkpoint/save": 4 if holds else 1,
            "ask": 3 if holds else 0.5,
            "questions/collect": 5 * asked,
            "questions/withdraw": 0.5 * asked,
            "answer": 1.5 * asked,
        }
        return super().request_about(role, now)

    def hear(self, request, answer):
        super().hear(request, answer)
        self.heard.note(request, answer)
        role, verb = request.fields.get("role"), request.verb
        if "error" in answer:
            # A former holder often goes on for a while.
            if answer["error"] == "lease_lost" and role == self.home and self.rng.random() < 0.7:
                self.home, self.taken = None, []
        elif verb == "claim" and role != self.home:
            self.home, self.taken = role, []
        elif verb == "inbox/take":
            finished = request.fields.get("done", {}).get("name")
            self.taken = [*(each for each in self.taken if each != finished), answer["name"]]
        elif verb in ("inbox/done", "inbox/return") and self.rng.random() < 0.8:
            self.taken = [each for each in self.taken if each != request.fields["name"]]

    def fields(self, verb, role, label, now):
        rng, own = self.rng, {"role": role, "agent": self.agent, "session": self.name}
        own |= self.maybe(0.4, token=self.tokens[role][-1:])
        name = rng.choice(self.taken[-2:] or [self.heard.name(role)])
        match verb:
            case "inbox/take":
                done = {"name": name} | self.maybe(0.7, reply=[f"<{label}>"])
                own |= self.maybe(0.4 if self.taken else 0.02, done=[done])
                return own | self.maybe(0.3, one_at_a_time=[True])
            case "inbox/done":
                return own | {"name": name} | self.maybe(0.7, reply=[f"<{label}>"])
            case "inbox/return":
                return own | {"name": name} | self.maybe(0.8, failed=[True])
            case "checkpoint/save":
                return own | {"text": label}
            case "inbox/send" if rng.random() < 0.9:
                job = {"topic": "job", "body": f"<{label}>"}
                return {"sender": self.agent, "to": f"@{role}"} | job
            case "beat":
                said = self.maybe(0.8, activity=ACTIVITIES) | {"roles": [role]}
                return super().fields(verb, role, label, now) | said
            case "ask":
                terms = self.maybe(0.5, options=[("yes", "no")], awaited_seconds=(5, 600))
                return own | {"text": rng.choice(("Ship it?", f"{label}?"))} | terms
            case "questions/collect" | "questions/withdraw":
                return own | {"question": self.heard.question(role)}
            case "answer":
                said = {"question": self.heard.question(role), "text": rng.choice(ANSWERS)}
                return {"role": role, "agent": self.agent} | said
        return super().fields(verb, role, label, now)


class MailOperator(Operator):
    def __init__(self, *identity, heard, **options):
        super().__init__(*identity, **options)
        self.heard = heard
        self.mix |= {"inbox/retry": 5, "inbox/archive": 4, "park": 1, "delete": 0.5}

    def request_about(self, role, now):
        self.pages = [each for each in self.heard.question_pages[-12:] if each.role == role]
        self.mix["answer"] = 6 * bool(self.heard.questions[role])
        self.mix["answer by link"] = 6 * bool(self.pages)
        return super().request_about(role, now)

    def fields(self, verb, role, label, now):
        rng = self.rng
        said = {"role": role, "agent": rng.choice(PEOPLE), "text": rng.choice(ANSWERS)}
        match verb:
            case "inbox/retry":
                return {"role": role, "name": self.heard.name(role)}
            case "inbox/archive":
                return {"member": f"@{role}", "name": self.heard.name(role)}
            case "answer":
                return said | {"question": self.heard.question(role)}
            case "answer by link":
                page = rng.choice(self.pages)
                return said | {"question": page.question.id, "token": page.ack_token}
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
    last_take = None

    def _round(self):
        rng, work = self.rng, self.work
        if not work.letter:
            if rng.random() < 0.5:
                self._send()
            self._take()
            return True
        if rng.random() < 0.5:
            self._ask("checkpoint/save", text=f"{work.session}.saved{next(self.numbers)}")
            return True
        name, work.letter = work.letter, None
        done = {"name": name, "reply": f"<{work.session}.{name}>"}
        if rng.random() < self.failure_chance:
            answer = self._ask("inbox/return", name=name, failed=True, reason=rng.choice(FAILURES))
        elif rng.random() < 0.5:
            answer = self._take(done=done)
        else:
            answer = self._ask("inbox/done", **done)
        if answer != UNKNOWN and not work.letter and rng.random() < 0.7:
            # A copy of the take that got this message arrives only now.
            self._send()
            self.run.call(work.session, self.last_take)
        # If it took the message again, a return that is still on its way would free it.
        return answer != UNKNOWN

    def _take(self, **fields):
        self.last_take = self._request(
            "inbox/take", token=self.work.token, one_at_a_time=True, **fields
        )
        answer = self.run.insist(self.work.session, self.last_take)
        if "error" not in answer and self.run.now < self.work.deadline:
            self.run.referee.queues.begin_work(self.role, self.work, answer)
        return answer

    def _send(self):
        label = f"{self.work.session}.{next(self.numbers)}"
        job = {"sender": self.work.agent, "to": f"@{self.role}", "topic": "job"}
        request = Request("inbox/send", job | {"body": f"<{label}>", "request_id": label})
        self.run.heard.note(request, self.run.insist(self.work.session, request))

    def _ask(self, verb, **fields):
        request = self._request(verb, token=self.work.token, **fields)
        return self.run.insist(self.work.session, request)
