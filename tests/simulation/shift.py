"""Two agents keep one role through a quiet shift, and time goes from one due moment to the next.

A storm seldom leaves holders alone for long enough to be stuck, or to fail at one message often.
"""

from datetime import timedelta
from itertools import count

from tests.simulation import calm
from tests.simulation.callers import AGENTS, ROLES
from tests.simulation.promises import Promise, require
from tests.simulation.requests import Request

TURNS = 50
STEADY_JOBS = 5
TICK = timedelta(milliseconds=1)


def play(run):
    rng, role, labels = run.rng, run.rng.choice(ROLES), count()

    def ask(verb, **fields):
        label = f"shift.{next(labels)}"
        calm.call(run, Request(verb, {"role": role, "request_id": label} | fields))

    limits = {"max_attempts": rng.choice((2, 4)), "respond_within": rng.choice(("1m", "10m"))}
    seats = {"policy": "shared", "max_holders": "", "min_holders": rng.choice((0, 1))}
    ask("define", sla_hours=6, active_hours="", **limits, **seats)
    ask("unpark")
    crew = [*rng.sample(run.agents[::3], rng.choice((1, 2))), run.operators[0]]
    for _ in range(TURNS):
        caller = rng.choice([*crew, *crew[:-1]])
        request = caller.request_about(role, run.now)
        caller.hear(request, answer := calm.call(run, request))
        if request.verb == "ask" and "id" in answer and not run.referee.alerts.cut_short:
            paged = answer["id"] in run.referee.questions.paged[role]
            require(paged, Promise.ASKED, request, "waits for a sweep")
        if rng.random() < 0.25:
            soon = [each for each in run.edges() if each < run.now + timedelta(minutes=20)]
            run.now = (soon or [run.now])[0] + rng.choice((0, 1)) * TICK
            run.referee.compare(role, run.now)
            calm.sweep(run)
    _steady_work(run, role)
    calm.heal(run)


def wake_a_role(run):
    """After a storm, a role on demand is seldom without both holders and mail."""
    role = run.rng.choice(ROLES)
    calm.call(run, Request("define", {"role": role, "min_holders": 0, "request_id": "on-demand"}))
    job = {"sender": AGENTS[1], "to": f"@{role}", "topic": "job", "body": "<first>"}
    calm.call(run, Request("inbox/send", job | {"request_id": "first"}))


def _steady_work(run, role):
    """A worker finishes each message as it takes the next, and copies of its takes come late."""
    own, takes, done = {"role": role, "agent": AGENTS[0], "session": "steady"}, [], {}
    calm.call(run, Request("claim", own | {"request_id": "steady"}))
    for number in range(STEADY_JOBS + 1):
        job = {"sender": AGENTS[1], "to": f"@{role}", "topic": "job", "body": f"<job{number}>"}
        calm.call(run, Request("inbox/send", job | {"request_id": f"job{number}"}))
    for number in range(STEADY_JOBS):
        takes.append(Request("inbox/take", own | done | {"request_id": f"steady.{number}"}))
        name = calm.call(run, takes[-1]).get("name")
        done = {"done": {"name": name}} if name else {}
    for late in takes[:-1]:
        calm.call(run, late)
