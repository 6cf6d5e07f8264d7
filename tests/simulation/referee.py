"""Keeps the model in step with the store, and holds every write and answer against it.

A request takes effect at the commit that changes its role. One that changes nothing must be right
for some state that the role was in, and some time that its clock showed, while it ran.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime
from unittest.mock import ANY

from msgspec import msgpack

from tests.simulation import model, model_hours
from tests.simulation.callers import ROLES
from tests.simulation.model_hours import BERLIN
from tests.simulation.model_state import ALONE, Role
from tests.simulation.promises import Promise, require
from tests.simulation.questions import Questions
from tests.simulation.queues import Queues, blame
from tests.simulation.requests import TEAM, UNKNOWN, Request, about, differences
from tests.simulation.schedule import check_schedule
from watchbill.repository.layout import Partition, parts, role_key, team_park_key
from watchbill.store.protocol import Put, Reschedule

# The requests that are not harmless twice.
ONCE_ONLY = ("release", "finish", "handoff", "define", "evict", "delete", "park", "unpark")
ONCE_ONLY += ("inbox/send", "inbox/done", "inbox/return", "inbox/archive", "checkpoint/save")
ONCE_ONLY += ("inbox/retry",)
ONCE_ONLY += ("ask", "answer", "questions/withdraw")
ACKS = ("alerts/ack", "link")
TEAM_PARK, ROLE_KEYS = team_park_key(TEAM), {role_key(TEAM, name) for name in ROLES}


@dataclass(eq=False)
class Attempt:
    """One sending of a request. Its retries and duplicates are other attempts."""

    name: str
    request: Request
    # How many states each role had been in when it began.
    began: dict
    readings: list = field(default_factory=list)
    # By role, the model's answer to each commit that it made.
    effects: dict = field(default_factory=lambda: defaultdict(list))
    markers: set = field(default_factory=set)
    beat_stored: bool = False
    # What it last read: the team's park, and by role, its state and the time.
    team_park: datetime | None = None
    roles_read: dict = field(default_factory=dict)


class Referee:
    def __init__(self, run, alerts):
        self.run, self.alerts, self.seen = run, alerts, run.seen
        self.states = {role: [Role()] for role in ROLES}
        # By role, who was given each token.
        self.tokens = {role: {} for role in ROLES}
        # By request id: the number of the state that it made, and its answer.
        self.done = {}
        self.presence, self.team_park = {}, None
        # By the label in a message's text: its addressee, and how many copies it must have.
        self.mail = {}
        self.queues, self.questions = Queues(run, self.states), Questions(alerts)

    def role(self, name):
        return self.states[name][-1]

    def outage(self, since, until):
        for states in self.states.values():
            states[:] = [each._replace(outages=(*each.outages, (since, until))) for each in states]

    def begin(self, name, request):
        return Attempt(name, request, {role: len(each) for role, each in self.states.items()})

    def read(self, attempt, key, now):
        if key == TEAM_PARK:
            attempt.team_park = self.team_park
        elif key in ROLE_KEYS:
            attempt.roles_read[key.sort] = self.role(key.sort), now

    def context(self, attempt):
        """What the attempt has read of other records. A write that lands late goes by this."""
        return attempt.team_park, dict(attempt.roles_read)

    def committed(self, attempt, writes, context):
        request, (team_park, roles_read) = attempt.request, context
        shelves = defaultdict(list)
        # To move a role in the index changes nothing that the model knows.
        for write in (each for each in writes if not isinstance(each, Reschedule)):
            shelves[write.key.partition.partition("#")[0]].append(write)
            if write.key == TEAM_PARK:
                until = request.fields.get("until")
                self.team_park = until and datetime.fromisoformat(until)
        mail = [msgpack.decode(e.body) for e in shelves[Partition.INBOX] if isinstance(e, Put)]
        if request.verb == "ask" and Partition.RECEIPT not in shelves:
            # Once its question is stored, it sweeps that role.
            request = Request("sweep", {})
        for write in shelves[Partition.ROLE]:
            name, record = write.key.sort, msgpack.decode(write.body)
            chosen = self.queues.chosen(attempt, name, record, mail) | {"team_park": team_park}
            chosen |= self.questions.chosen(request, record, mail)
            self._take_effect(attempt, request, name, record["written_at"], chosen)
            role = self.role(name)
            for marker in shelves[Partition.MARKER]:
                self.alerts.marked(name, parts(marker.key)[1], role)
                self.states[name][-1] = role._replace(marked=role.now.date())
                attempt.markers.add(name)
            # Delivery notes a page that it gave up on, and does not judge the role.
            noted = any(each["kind"] == "undelivered" for each in _events(shelves))
            if request.verb == "sweep" and not noted:
                asked = self.questions.swept(name, role, shelves[Partition.OUTBOX])
                events, holders = _events(shelves), _holders(roles_read)
                self.alerts.swept(name, role, record, events, mail, holders, asked)
                if name not in self.alerts.cut_short:
                    self.questions.check_nothing_due(name, role)
            elif request.verb in ACKS:
                kinds = {each["about"] for each in _events(shelves) if each["about"]}
                seconds, linked = map(request.fields.get, ("for_seconds", "incident"))
                self.alerts.pagers[name].acknowledged(role, kinds, seconds, linked)
            self._check_write(request, write.key, mail)
        self.queues.noticed(each for each in mail if not each.get("counted"))

    def merged(self, attempt):
        said = attempt.request.fields
        kept = self.presence.setdefault(said["agent"], {"summary": "", "workstreams": ()})
        kept |= {name: said[name] for name in kept if name in said}
        attempt.beat_stored = True

    def sent(self, attempt, sink, alert, late):
        self.alerts.received(sink, alert, late, attempt.began[alert.role])

    def answered(self, attempt, answer):
        request = attempt.request
        if answer == UNKNOWN:
            return
        if request.verb == "sweep":
            said = {each["role"] for each in answer["escalated"]}
            require(said <= attempt.markers, Promise.NOTHING_LOST, "no marker was stored for", said)
        if request.verb == "beat":
            require(attempt.beat_stored, Promise.NOTHING_LOST, "the beat was not stored")
        if request.verb == "inbox/send":
            copies = answer["reached"] if request.fields["to"] == "*" else 1
            self.mail[request.fields["body"]] = request.fields["to"], copies
        if request.verb in ACKS:
            stored = any(attempt.effects.values()) or request.fields.get("request_id") in self.done
            require(stored or "error" in answer, Promise.NOTHING_LOST, request, "was not stored")
            return
        for name in request.roles:
            if (part := about(name, request, answer)) != UNKNOWN:
                self._explain(attempt, name, part)

    def compare(self, name, now, request=None):
        """The role as the service now reads it, after the commit of `request` if there is one."""
        status = self.run.observe(Request("status", {"role": name}), now)
        require(status.get("leases") is not None, Promise.RULES, name, "reads as", status)
        valid = sorted((each.token, each.agent) for each in status["leases"] if each.token)
        known = self.tokens[name]
        exclusive = status.get("policy") == "exclusive"
        require(len(valid) <= 1 or not exclusive, Promise.ONE_TOKEN, name, status["leases"])
        for token, agent in valid:
            if known.get(token) != agent:
                last = max(known, default=0)
                require(token > last, Promise.TOKENS_GROW, name, "gave", token, "after", last)
                known[token] = agent
        if request:
            self.run.workplace.took_effect(name, request, status, now)
            self.queues.check_workers(name, status, now)
        if status["fresh_until"] and not valid:
            require(status["fresh_until"] <= now + ALONE, Promise.CONTENDER, name, status)
        if request and "wait_seconds" in request.fields:
            contenders = {each.agent for each in status["leases"] if each.fresh and not each.token}
            earlier = {each.agent for each in self.states[name][-2].fresh if not each.token}
            require(contenders <= earlier, Promise.ONLY_WAITS, name, request, status["leases"])
        wrong = differences(model.view(self.role(name).at(now)), status)
        blamed = "last_ending" in wrong and "'outage'" in str(wrong["last_ending"]["model"])
        require(not blamed, Promise.OUTAGE, name, "reads wrongly:", wrong)
        miscounted = wrong.keys() & {"failures", "failing"}
        require(not miscounted, Promise.FAILURES, name, "reads wrongly:", wrong)
        if line := wrong.get("waiting"):
            more = len(line["service"]) - len(line["model"])
            broken = Promise.DEAD_WAITER if more > 0 else Promise.NO_STARVING
            require(False, broken if more else Promise.IN_ORDER, name, "has the queue", line)
        if wrong:
            promise = blame(wrong, self.role(name), request) or Promise.RULES
            require(False, promise, name, "reads wrongly:", wrong)

    def _check_write(self, request, key, mail):
        before, role = self.states[key.sort][-2:]
        self.compare(key.sort, role.now, request)
        alone = _left_alone(role) - _left_alone(before)
        told = {each["member"] for each in mail if each["topic"] == f"role-free-{key.sort}"}
        require(told == {agent for agent, _ in alone}, Promise.CONTENDER, key.sort, "told", told)
        self.seen["contender left alone"] += len(alone)
        coming = [edge for edge in role.edges if edge >= role.now]
        check_schedule(self.run.store.get(key), self.run.rng.choice(coming or [role.now]))

    def _take_effect(self, attempt, request, name, now, chosen):
        before = self.role(name)
        fields = request.fields | chosen
        settled = before.at(now)
        after, answer = model.apply(settled, request.rule, fields)
        times = [max(reading, before.now) for reading in attempt.readings]
        if now not in times:
            # A broken promise about tokens says more than a wrong time does.
            self.compare(name, before.now)
        require(now in times, Promise.RULES, name, "was written at", now, "not one of", times)
        revived = "resumes" in fields and "error" in answer
        require(not revived, Promise.RESUMES, request, "should have had", answer)
        require(answer != model.SPENT, Promise.LATE_CLAIM, request)
        undefined = request.verb == "claim" and answer.get("error") == "bad_input"
        require(not undefined, Promise.MUTEX, request)
        jumped = answer == model.BEHIND
        require(not jumped, Promise.IN_ORDER, request, "went before", before.line)
        self.queues.took_effect(request, before, settled, after, answer)
        self.questions.took_effect(request, after, answer)
        self.states[name].append(after)
        attempt.effects[name].append(answer)
        pager = self.alerts.pagers[name]
        pager.follow(before, settled)
        pager.follow(settled, after, request.verb, len(self.states[name]))
        if request.verb in (*ONCE_ONLY, "alerts/ack"):
            label = request.fields["request_id"]
            require(label not in self.done, Promise.ONCE, request)
            self.done[label] = len(self.states[name]), answer
        if request.verb == "handoff":
            self.mail[request.fields["note"]] = request.fields["to"], 1
        self._count(request, before, settled, after, answer)

    def _explain(self, attempt, name, answer):
        request = attempt.request
        deleted = any(state.deleted for state in self._states_during(attempt, name))
        if deleted and "is missing; save a new one" in str(answer.get("warnings")):
            # A claim is briefed after its commit, and a deletion in between takes the checkpoint.
            answer = answer | {"checkpoint": ANY}
        made, first_answer = self.done.get(request.fields.get("request_id"), (None, None))
        if made and not differences(first_answer, answer):
            self.seen["retry answered from its receipt"] += not attempt.effects[name]
            return
        if made and (made <= attempt.began[name] or attempt.effects[name]):
            wrong = differences(first_answer, answer)
            promise = attempt.effects[name] and blame(wrong, self.role(name), request)
            require(False, promise or Promise.ONCE, request, wrong)
        if any(not differences(effect, answer) for effect in attempt.effects[name]):
            return
        if not differences(model.SPENT, answer):
            # The service reads the role first, so the release may be later than the role it saw.
            label = request.fields.get("resumes", request.fields["request_id"])
            require(label in self.role(name).spent, Promise.RULES, request)
            self.seen["late claim refused"] += 1
            return
        unstored, wrong = False, [differences(each, answer) for each in attempt.effects[name]]
        readings = sorted(set(attempt.readings)) or [self.run.now]
        for state in self._states_during(attempt, name):
            for now in readings:
                settled = state.at(now)
                after, expected = model.apply(settled, request.rule, request.fields)
                wrong.append(differences(expected, answer))
                if not wrong[-1] and after == settled:
                    self.seen[f"{request.rule}: {answer.get('error', 'read')}"] += 1
                    self.seen["refused while work stops"] += expected == model.WAIT
                    self.seen["refused while work runs on"] += expected == model.STRAYS
                    self.seen["refused for a waiter's sake"] += expected == model.BEHIND
                    return
                unstored = unstored or not wrong[-1]
        require(not unstored, Promise.NOTHING_LOST, request, "was answered and not stored")
        nearest = min(wrong, key=len, default={})
        promise = blame(nearest, self.role(name), request) or Promise.RULES
        require(False, promise, request, "answered wrongly:", nearest)

    def _states_during(self, attempt, name):
        return self.states[name][attempt.began[name] - 1 :]

    def _count(self, request, before, settled, after, answer):
        seen = self.seen
        outcome = answer.get("outcome", "contending" if "error" in answer else "stored")
        outcome = "queued" if "position" in answer else outcome
        seen["place lapsed"] += len(settled.line) < len(before.line)
        seen[f"place left by {request.rule}"] += len(after.line) < len(settled.line)
        seen["short grant lapsed"] += any(
            each.ends_by and each.ends_by < after.now for each in before.holders
        )
        seen[f"{request.rule}: {'waiting' if answer == model.WAIT else outcome}"] += 1
        seen["lapse"] += len(settled.fresh) < len(before.fresh)
        if after.last and after.last != before.last:
            seen[f"ended: {after.last.cause}"] += 1
        for stop in after.waits:
            known = any(stop.ending.token == each.ending.token for each in before.stops)
            seen[f"wait: {stop.ending.cause}{' by a lapse' * stop.ending.silent}"] += not known
        seen["wait ran out"] += len(settled.waits) < len(before.waits)
        seen[f"wait ended by {request.verb}"] += len(after.waits) < len(settled.waits)
        seen[f"running on ended by {request.verb}"] += len(after.strays) < len(settled.strays)
        seen["began failing"] += after.failing and not before.failing
        seen["failed after outlasting"] += bool(settled.outlasted) and after.failing
        seen["recovered by lasting"] += before.failing and not settled.failing
        seen["recovered by renewing"] += (
            outcome == "refreshed" and settled.failing and not after.failing
        )
        seen["turned exclusive with several holders"] += (
            before.policy != after.policy and after.status == "CONTESTED"
        )
        seen["out of hours"] += not model_hours.active(after.active_hours, after.now)
        if after.active_hours and not (after.holders or after.idle):
            ends = (each.astimezone(BERLIN) for each in (after.unattended_since, after.overdue_at))
            seen["SLA across a change of the clocks"] += len({at.utcoffset() for at in ends}) > 1
        seen["clock behind the last write"] += after.now == before.now
        seen["token from the counter"] += after.last_token == before.last_token + 1


def _events(shelves):
    commits = (msgpack.decode(write.body) for write in shelves[Partition.HISTORY])
    return [event for commit in commits for event in commit["events"]]


def _holders(roles_read):
    return {
        name: {lease.agent for lease in role.at(now).holders if not lease.offered}
        for name, (role, now) in roles_read.items()
    }


def _left_alone(role):
    return {
        (lease.agent, lease.ends_by) for lease in role.fresh if lease.ends_by and not lease.token
    }
