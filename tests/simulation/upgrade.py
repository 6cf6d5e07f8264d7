"""A run that begins from the store that the real 0.1.0 left when it was killed in mid-storm.

The model takes its first state from the stored bytes, and not from the product's reading of them.
"""

import atexit
import os
import pickle
import subprocess
import sys
from datetime import UTC, date, datetime, time, timedelta
from functools import cache, lru_cache
from pathlib import Path

from msgspec import msgpack

from tests.simulation import model
from tests.simulation.alerts import Escalation
from tests.simulation.callers import ROLES
from tests.simulation.model_pager import Incident
from tests.simulation.model_state import Ending, Lease, Role
from tests.simulation.promises import Promise, require
from tests.simulation.requests import TEAM, Request, differences
from watchbill.fold.alerts.alert import Alert, alert_id
from watchbill.repository.layout import Partition, role_key
from watchbill.store.protocol import Due, Key

HERE = Path(__file__).parent
RELEASE = HERE.parents[1] / ".tools" / "watchbill-0.1.0"
DOWNTIMES = tuple(timedelta(seconds=each) for each in (0, 0, 5, 120, 1_200, 90_000))


def inherit(run):
    left = pickle.loads(_left_by_0_1_0(run.seed, run.now))
    referee, alerts = run.referee, run.referee.alerts
    run.skews = left["skews"]
    run.now = left["now"] + run.rng.choice(DOWNTIMES)
    for key, body, due in left["items"]:
        run.store.inherit(Key(*key), body, due and Due(*due))
    run.store.catch_up()
    referee.tokens, referee.presence, referee.mail = map(left.get, ("tokens", "presence", "mail"))
    for key, (since, told) in left["escalations"].items():
        alerts.escalations[key] = Escalation(since, told, noticed=set(told))
    for name in ROLES:
        if item := run.store.get(role_key(TEAM, name)):
            record = msgpack.decode(item.body)
            run.note(None, "INHERITED", record)
            _inherit_role(run, name, record)
    outboxes = [
        msgpack.decode(body)
        for (partition, _), body, _ in left["items"]
        if partition == Partition.OUTBOX.of(TEAM)
    ]
    _inherit_alerts(run, outboxes, left["last_words"])


def _inherit_role(run, name, record):
    role, seen = _role(record), run.seen
    run.referee.states[name] = [role]
    pager = run.referee.alerts.pagers[name]
    for incident in _incidents(record, role):
        pager.incidents[incident.kind] = pager.by_id[incident.id] = incident
        state = "ended" if incident.ended_by else "parked" if incident.quiet else "open"
        seen[f"inherited: {state} {incident.kind} incident"] += 1
    # It takes the role as stored, since a slow clock may still find a lapsed lease fresh.
    run.workplace.inherit(name, role)
    role = role.at(run.now)
    seen["inherited: live lease"] += len(role.holders)
    seen["inherited: contender alone"] += any(each.ends_by for each in role.leases)
    for caller in run.agents:
        caller.tokens[name] += [each.token for each in role.holders]

    status = run.observe(Request("status", {"role": name}))
    status["incidents"] = {each["kind"]: each["id"] for each in status["incidents"]}
    incidents = {kind: each.id for kind, each in pager.incidents.items()}
    wrong = differences(model.view(role) | {"incidents": incidents}, status)
    require(not wrong, Promise.UPGRADE, name, "reads wrongly:", wrong)


def _role(record):
    charter, last = record.get("charter", {}), record.get("last_holder")
    return Role(
        now=record["written_at"],
        exists=record.get("exists", True),
        deleted=not record.get("exists", True),
        registered="charter" in record,
        policy=charter.get("policy", "shared"),
        sla=timedelta(hours=charter.get("sla_hours", 24)),
        maintainer=charter.get("maintainer"),
        parked_until=charter.get("dormant_until"),
        leases=tuple(map(_lease, record.get("leases", ()))),
        last_token=record.get("last_token", 0),
        unattended_since=record["unattended_since"] if record.get("exists", True) else None,
        contested_since=record.get("contested_since"),
        reason=record.get("reason", "never_claimed"),
        marked=_day(record, "marker"),
        # It recorded neither the token nor the cause.
        last=last and Ending(last["agent"], None, None, last["until"], "lapsed" in last),
    ).tidied()


def _lease(record):
    return Lease(
        agent=record["agent"],
        session=record.get("session", ""),
        since=record["since"],
        refreshed=record["refreshed_at"],
        ttl=timedelta(seconds=record["ttl_seconds"]) if "ttl_seconds" in record else None,
        summary=record.get("summary", ""),
        token=record.get("token"),
        displaced=frozenset(record.get("displaced", ())),
        offered="offered" in record,
        fresh="lapsed_at" not in record,
        begun_by=record.get("claim_id"),
    )


def _incidents(record, role):
    """0.1.0 paged once in a UTC day, so each counts as paged when its last such day began."""

    def paged_on(day, incident_id, kind, **facts):
        paged_at = datetime.combine(day, time(), UTC)
        open_at = facts.get("ended_by") or role.now
        return Incident(incident_id, kind, False, open_at, pages=1, paged_at=paged_at, **facts)

    if vacancy := record.get("incident"):
        parked = "parked" in vacancy
        yield paged_on(
            role.marked,
            vacancy["id"],
            "vacant",
            heard=set(vacancy["recipients"]),
            open="ended_at" not in vacancy,
            ended_by=vacancy.get("ended_at"),
            must_restart=parked,
            quiet=int(parked),
            held_since=1 if parked and role.parked and "ended_at" not in vacancy else None,
        )
    day = _day(record, "contest_alerted")
    if day and role.contested_since and day >= role.contested_since.date():
        contest_id = alert_id(TEAM, record["name"], "contested", day)
        yield paged_on(day, contest_id, "contested", must_restart=False)


def _inherit_alerts(run, outboxes, last_words):
    alerts = run.referee.alerts
    for sink, body in last_words:
        alert = msgpack.decode(body, type=Alert)
        alerts.inherit_word(sink, alert)
    waiting = {}
    for outbox in outboxes:
        run.note(None, "INHERITED", outbox)
        failed = [each["alert"] for each in outbox.get("failed", ())]
        held = {key: outbox.get(key, ()) for key in ("overtaken_by", "pending")}
        stored = [*failed, *held["overtaken_by"], *held["pending"]]
        accounted_for = {each.get("incident") for each in stored if each["kind"] == "recovered"}
        accounted_for |= {each.id for each in alerts.pagers[outbox["role"]].incidents.values()}
        # Under skewed clocks, 0.1.0's retry could send a recovery before its page and forget it.
        lost = {each.get("incident") for each in held["pending"]} - accounted_for
        alerts.recovery_lost |= {(outbox["sink"], each) for each in lost}
        for how, records in ({"failed": failed} | held).items():
            for record in records:
                alert = msgpack.decode(msgpack.encode(record), type=Alert)
                waiting.setdefault(alert, {})[outbox["sink"]] = how
                run.seen[f"inherited: {how} alert"] += 1
    for alert in sorted(waiting, key=lambda each: each.at):
        alerts.inherit(alert, waiting[alert])


def _day(record, field):
    return date.fromisoformat(record[field]) if field in record else None


@lru_cache(maxsize=128)
def _left_by_0_1_0(seed, start):
    """Pickled, so that each run of a seed has a copy of its own."""
    old = _old_release(os.getpid())
    pickle.dump((seed, start), old.stdin)
    old.stdin.flush()
    return pickle.dumps(pickle.load(old.stdout))


@cache
def _old_release(pid):
    """One for each process. It ends when its input closes."""
    assert RELEASE.is_dir(), "0.1.0 is not installed; run make tools"
    path = os.pathsep.join(map(str, (RELEASE / "shared", RELEASE)))
    old = subprocess.Popen(
        [sys.executable, "-P", HERE / "old_release.py"],
        env=os.environ | {"PYTHONPATH": path},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        # Ctrl-C must not end it under a seed, which would then seem to have failed.
        start_new_session=True,
    )
    atexit.register(old.communicate)
    return old
