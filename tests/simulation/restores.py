"""A machine dies under its holds, and a backup from any earlier moment is restored in a new home.

The work runs on to its deadline, while standbys ask the new service for its seats and mail.
"""

from collections import defaultdict
from copy import deepcopy
from datetime import timedelta

from tests.simulation import model
from tests.simulation.model_state import Role
from tests.simulation.promises import Promise, require
from tests.simulation.queues import blame
from tests.simulation.requests import Request, differences
from watchbill.service import backup

DOCUMENTS = ({"policy": "exclusive"}, {"max_holders": 2}, {})
TURNS = 8


def drill(run, seen):
    rng, role, document = run.rng, Role(), run.rng.choice(DOCUMENTS)
    # By agent: when its work will have been stopped.
    working = {}
    # By agent: the messages that its work has.
    taken = defaultdict(set)

    def desk(verb):
        return {"to": "@desk"} if verb == "inbox/send" else {"role": "desk"}

    def ask(verb, **fields):
        nonlocal role
        answer = run.observe(request := Request(verb, desk(verb) | fields))
        chosen = {"name": answer["name"]} if verb == "inbox/send" else {}
        role, expected = model.step(role, verb, request.fields | chosen, run.now)
        return answer, differences(expected, answer)

    def hold(agent):
        own = {"agent": agent, "session": agent, "request_id": f"{agent}.{rng.random()}"}
        answer, wrong = ask("claim", **own, supervised=True, ttl_seconds=rng.choice((20, 60)))
        if "error" not in answer:
            working[agent] = answer["expires_at"]
            running = [each for each, until in working.items() if until > run.now]
            require(len(running) <= (role.seats or len(running)), Promise.RESTORE, running)
        early = "error" in wrong and "error" not in answer
        require(
            not wrong,
            Promise.RESTORE if early else Promise.RULES,
            agent,
            "was answered wrongly:",
            wrong,
        )
        return "error" not in answer

    def work(agent, verb, **fields):
        own = {"agent": agent, "session": agent, "request_id": f"{agent}.{rng.random()}"}
        answer, wrong = ask(verb, **own, **fields)
        require(not wrong, blame(wrong, role, Request(verb, {})) or Promise.RULES, verb, wrong)
        return answer

    def take(agent):
        if name := work(agent, "inbox/take").get("name"):
            others = [e for e, until in working.items() if until > run.now and name in taken[e]]
            require(not others, Promise.RESTORE, agent, "was given", name, "beside", others)
            taken[agent].add(name)
            work(agent, "checkpoint/save", text=f"{agent} at {run.now}")
        return name

    backup_turn, defined_turn = rng.randrange(TURNS), rng.randrange(3)
    for turn in range(TURNS):
        if turn == backup_turn:
            saved = deepcopy(run.store, {id(rng): rng}), role.at(run.now), run.now
        agent = rng.choice(("ada", "bo"))
        if turn == defined_turn:
            ask("define", **document)
        elif agent in working and rng.random() < 0.6:
            ask("finish", agent=agent, session=agent)
            del working[agent]
            taken[agent].clear()
        else:
            if working.get(agent, run.now) < run.now:
                taken[agent].clear()
            if hold(agent) and run.theme == "mail":
                for _ in range(2):
                    ask("inbox/send", sender="dee", topic="job", body=f"<{turn}>")
                if (name := take(agent)) and rng.random() < 0.3:
                    work(agent, "inbox/done", name=name)
        run.now += timedelta(seconds=rng.choice((1, 5, 30)))

    run.store, role, taken_at = saved
    seen["restore"] += 1
    seen["restore of a free role"] += role.registered and not role.holders
    seen["restore that lacks the role"] += not role.registered
    seen["restore of a taken message"] += bool(role.desk.work("taken"))
    backup.reconcile_roles(run.context(), None, taken_at, model.HOLD_TTL.total_seconds())
    role, restored_at = model.restored(role, run.now), run.now
    if not role.registered:
        ask("define", **document)
        role = model.after_restore(role, restored_at) if role.seats else role
    while not hold("cy"):
        run.now += timedelta(seconds=rng.choice((1, 20)))
        require(run.now < restored_at + 2 * model.HOLD_TTL, Promise.NO_STARVING, "after a restore")
    while name := take("cy"):
        work("cy", "inbox/done", name=name)
    failures = run.observe(Request("status", {"role": "desk"}))["failures"]
    require(failures == role.at(run.now).failures, Promise.OUTAGE, failures, "after a restore")
