"""Once faults stop: what the next sweeps must put right, and what must still be stored."""

from collections import Counter
from datetime import timedelta
from functools import partial

from tests.simulation.callers import AGENTS, ROLES
from tests.simulation.model_pager import FALLBACK
from tests.simulation.promises import Promise, require
from tests.simulation.requests import Request, differences
from tests.simulation.wire import DEAD_SINK, WORKING_SINKS

# A sweep leaves a role with many alerts unfinished, and so may the next ones.
MOST_SWEEPS = 4
LONGEST_BACKOFF = timedelta(hours=1)
MEMBERS = (*AGENTS, *ROLES, "lead", "deputy", "boss", FALLBACK, *(f"@{role}" for role in ROLES))


def heal(run):
    referee = run.referee
    run.note(None, "CALM")
    # True time catches up with the fastest clock.
    run.now += max(*run.skews, timedelta())
    run.skews = [timedelta()]
    _check_role_mail(run)
    _answer_alerts_with_parks(run)
    sweep(run)
    if run.upgrades:
        # That sweep may have been the one to index 0.1.0's leases.
        _check_role_mail(run)
    for _ in range(run.rng.randrange(3)):
        run.now = run.edges()[0] + timedelta(milliseconds=1)
        sweep(run)

    run.now += LONGEST_BACKOFF
    sweep(run)
    # What a sink refused outright, or for a whole day, waits for an operator.
    for sink in WORKING_SINKS:
        run.scheduler.start(partial(run.retry_sink, sink))
    run.finish()
    swept = sweep(run)
    for name in ROLES:
        referee.compare(name, run.now)
        _check_history(run, name)
        for sink in WORKING_SINKS:
            referee.alerts.check_sink(sink, name)
    # A park may still hold back what the dead sink would have refused.
    heard = {name for _, name, _ in referee.alerts.last_word}
    pagers = referee.alerts.pagers
    missed = [name for name in heard if not any(e.quiet for e in pagers[name].by_id.values())]
    require(swept["undelivered"] >= len(missed), Promise.DELIVERED, DEAD_SINK, "is not reported")
    if run.theme == "mail":
        referee.queues.check_stored()
    _check_inboxes(run)
    _check_presence(run)


def _answer_alerts_with_parks(run):
    """A storm seldom parks a role just while a failed delivery waits."""
    for name in ROLES:
        role = run.referee.role(name)
        if (role.overdue or role.contested_since) and run.rng.random() < 0.4:
            until = run.now + timedelta(minutes=run.rng.choice((30, 180)))
            label = f"calm.{run.rng.getrandbits(64)}"
            park = {"role": name, "until": until.isoformat(), "request_id": label}
            call(run, Request("park", park))


def call(run, request):
    answers = []
    run.scheduler.start(lambda: answers.append(run.call("calm", request)))
    run.finish()
    return answers[0]


def sweep(run):
    """By the index, as the schedule does."""
    swept = call(run, Request("sweep", {"team": None}))
    for _ in range(MOST_SWEEPS):
        if run.referee.alerts.cut_short:
            swept = call(run, Request("sweep", {"team": None}))
    for name in ROLES:
        role = run.referee.role(name).at(run.now)
        require(not role.due, Promise.ESCALATED, name, "is still due:", role)
        run.referee.alerts.check_nothing_due(name, run.referee.role(name), role)
        run.referee.questions.check_nothing_due(name, role)
    return swept


def _check_history(run, name):
    events = run.observe(Request("history", {"role": name})).get("rows", [])
    numbers = [event["number"] for event in events]
    require(numbers == list(range(1, len(events) + 1)), Promise.NOTHING_LOST, name, numbers)
    granted = [each["token"] for each in events if each["kind"] in ("claimed", "taken_over")]
    issued = list(run.referee.tokens[name])
    require(granted == issued, Promise.NOTHING_LOST, name, "has grants", granted, "not", issued)


def _check_inboxes(run):
    lists = [{"member": member} for member in MEMBERS]
    lists += [{"member": f"@{role}", "archived": True} for role in ROLES]
    messages = [
        message
        for asked in lists
        for message in run.observe(Request("inbox", asked))["rows"]
        if message["to"] == asked["member"]
    ]
    run.referee.alerts.check_notices(messages)
    copies = Counter(
        (word, message["to"])
        for message in messages
        for word in message["body"].split()
        if word.startswith("<")
    )
    require(set(copies.values()) <= {1}, Promise.ONCE, "copies:", copies.most_common(1))
    for label, (to, wanted) in run.referee.mail.items():
        found = sum(copies[label, member] for member in (AGENTS if to == "*" else [to]))
        require(found >= wanted, Promise.NOTHING_LOST, "message", label, "is missing for", to)


def _check_role_mail(run):
    with_mail = {
        name: run.referee.role(name).at(run.now)
        for name in ROLES
        if run.observe(Request("inbox", {"member": f"@{name}"}))["rows"]
    }
    for agent in AGENTS if with_mail else ():
        wanted = {
            f"@{name}"
            for name, role in with_mail.items()
            if any(lease.agent == agent for lease in role.holders or role.fresh)
        }
        rows = run.observe(Request("inbox", {"member": agent}))["rows"]
        found = {message["to"] for message in rows} - {agent}
        require(found == wanted, Promise.ROLE_MAIL, agent, "has the mail of", found, "not", wanted)
        run.seen["read a role's mail"] += len(found)


def _check_presence(run):
    roster = {row["agent"]: row for row in run.observe(Request("presence", {}))["rows"]}
    for agent, said in run.referee.presence.items():
        wrong = differences(said, roster.get(agent, {}))
        require(not wrong, Promise.NOTHING_LOST, "the beats of", agent, wrong)
