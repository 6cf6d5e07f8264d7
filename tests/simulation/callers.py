"""Agents and operators who make random requests, and crowd onto a few roles so that they meet."""

from datetime import timedelta
from itertools import count

from tests.simulation.model_hours import HOURS
from tests.simulation.requests import Request, about, tokens_in

AGENTS = ("ada", "bo", "cy", "dee")
ROLES = ("deployer", "reviewer", "triage")
FAILURES = ("exited", "raised", "stalled", "failed")
# No name is a maintainer too, so that a page shows which step it is.
CHAINS = (
    "",
    ("deputy",),
    ("deputy", "boss"),
    ("@reviewer", "boss"),
    ("boss", "@deployer", "@reviewer", "deputy"),
    ("@deployer", "deputy"),
    ("@reviewer", "@deployer"),
)
ALONE = {"policy": "exclusive", "max_holders": "", "min_holders": 1}
POOLS = tuple(
    {"policy": "shared", "max_holders": most, "min_holders": least}
    for most, least in (("", 1), (1, 1), (1, 1), (2, 1), ("", 2), (2, 2), (3, 2))
)
# The last three may contradict what the role has.
SEATING = (
    *[ALONE] * 12,
    *POOLS,
    {"policy": "exclusive"},
    {"max_holders": 1},
    {"min_holders": 3},
)


class Caller:
    """With `lapses` false nothing asked for runs out within a test, for runs on a real clock."""

    def __init__(self, name, rng, *, lapses=True, theme="mixed"):
        self.name, self.rng, self.lapses, self.theme = name, rng, lapses, theme
        self.tokens = {role: [1] for role in ROLES}
        self.numbers = count(1)

    def request(self, now):
        return self.request_about(self.rng.choice(ROLES), now)

    def request_about(self, role, now):
        verb = self.rng.choices(list(self.mix), list(self.mix.values()))[0]
        label = f"{self.name}.{next(self.numbers)}"
        fields = self.fields(verb, role, label, now)
        return Request(verb, fields | {"request_id": label})

    def hear(self, request, answer):
        for role in request.roles:
            self.tokens[role] = [*self.tokens[role], *tokens_in(about(role, request, answer))][-2:]

    def maybe(self, chance, **choices):
        """Each field with that chance, set to one of its choices."""
        rng = self.rng
        return {name: rng.choice(among) for name, among in choices.items() if rng.random() < chance}


class Agent(Caller):
    """One session of an agent id. If it `supervises`, it makes a hold's calls too, in any order."""

    def __init__(self, agent, session, rng, supervises=False, **options):
        super().__init__(f"{agent}{session}", rng, **options)
        self.agent, self.supervises = agent, supervises
        self.mix = {
            "claim": 10,
            "release": 4,
            "finish": 6 * supervises,
            "handoff": 6 if self.theme == "pools" else 2,
            "beat": 2,
            "verify": 2,
            "status": 1,
            "inbox/send": 1,
        }

    def fields(self, verb, role, label, now):
        rng, own = self.rng, {"role": role, "agent": self.agent, "session": self.name}
        token = self.maybe(0.4, token=self.tokens[role])
        match verb:
            case "claim":
                mode = rng.choice([{}, {}, {}, {"if_free": True}, {"takeover": True}, token])
                if "if_free" in mode and rng.random() < 0.3:
                    del own["session"]
                ttl = self.maybe(0.3 * self.lapses, ttl_seconds=(1, 45, 600))
                mode |= self.maybe(0.2 * ("if_free" in mode), undefined_ok=[True])
                hold = self.maybe(0.4 * (self.supervises and "session" in own), supervised=[True])
                if self.lapses and "session" in own and rng.random() < 0.25:
                    mode |= {"wait_seconds": 20} | self.maybe(0.3, waited=(0.5, 5))
                return own | mode | ttl | hold | self.maybe(0.6, summary=[label])
            case "release":
                return own | token | self.maybe(0.3, failed=[True])
            case "finish":
                return own | token | self.maybe(0.5, failure=FAILURES, exit_code=(0, 1))
            case "handoff":
                heir = rng.choice([agent for agent in AGENTS if agent != self.agent])
                return own | token | {"to": heir, "note": f"<{label}>"}
            case "beat":
                del own["role"]
                said = self.maybe(0.5, summary=[label], workstreams=[(label,)])
                return own | said | {"roles": rng.sample(ROLES, rng.randint(1, 2))}
            case "verify":
                return {"role": role, "token": rng.choice(self.tokens[role])}
            case "status":
                return {"role": role}
        to = rng.choice([rng.choice(AGENTS), f"@{role}", "*"])
        # A notice is no work, so it raises no alert.
        topic = "role-vacant-elsewhere" if "@" in to else "news"
        return {"sender": self.agent, "to": to, "topic": topic, "body": f"<{label}>"}


class Operator(Caller):
    def __init__(self, name, rng, **options):
        super().__init__(name, rng, **options)
        self.mix = {"define": 8, "evict": 5, "park": 3, "unpark": 2, "status": 1, "delete": 1}
        if self.theme == "pools":
            self.mix["define"] *= 2
        if self.lapses:
            self.mix |= {"alerts/ack": 3, "teams/park": 0.5, "teams/unpark": 2}
        self.evicted = []

    def hear(self, request, answer):
        super().hear(request, answer)
        if strays := sorted(answer.get("running_on") or ()):
            self.evicted = [{"role": request.fields["role"], "agent": strays[0]}]
        elif request.verb == "evict":
            done = "error" not in answer and "force" not in request.fields
            self.evicted = [{name: request.fields[name] for name in ("role", "agent")}] * done

    def fields(self, verb, role, label, now):
        match verb:
            case "define":
                paging = self.maybe(
                    (0.7 if self.theme == "alerts" else 0.3) * self.lapses,
                    escalate_to=CHAINS,
                    escalate_after=("1m", "10m", "45m"),
                    repeat_after=("10m", "180m", "never"),
                    active_hours=(*HOURS, *[""] * 8),
                )
                seating = POOLS if self.theme == "pools" else SEATING
                paging |= self.maybe(0.2, maintainer=("lead", AGENTS[0], role, "@triage"))
                return (
                    {"role": role}
                    | paging
                    | (self.rng.choice(seating) if self.rng.random() < 0.6 else {})
                    | self.maybe(
                        0.6,
                        sla_hours=(0.125, 0.5, 2, 6) if self.lapses else (24, 48),
                        alert_after_failures=(1, 1, 2, 3, "never"),
                    )
                )
            case "alerts/ack":
                return {"role": role, "agent": "lead"} | self.maybe(0.8, for_seconds=(60, 1_200))
            case "teams/park":
                return {"until": (now + timedelta(minutes=self.rng.choice((1, 30)))).isoformat()}
            case "teams/unpark":
                return {}
            case "evict" if self.evicted:
                # An operator who is told to wait for the work often goes on to force it.
                return self.evicted[0] | {"force": True}
            case "evict":
                force = self.maybe(0.5, force=[True])
                return {"role": role, "agent": self.rng.choice(AGENTS)} | force
            case "park":
                minutes = self.rng.choice((1, 30, 180, 1500) if self.lapses else (1500,))
                return {"role": role, "until": (now + timedelta(minutes=minutes)).isoformat()}
        return {"role": role}
