"""Holds each role's mail and checkpoints against the model, and against the running work."""

from collections import Counter, defaultdict

from msgspec import msgpack

from tests.simulation.callers import AGENTS, ROLES
from tests.simulation.model_desk import Letter
from tests.simulation.promises import Promise, require
from tests.simulation.requests import TEAM, Request
from watchbill.repository.layout import Partition, under
from watchbill.repository.records import scan

BY_HOLDERS = (
    "inbox/take",
    "inbox/done",
    "inbox/return",
    "checkpoint/save",
    "ask",
    "questions/collect",
)
# The promise that a wrong field breaks. The first that is wrong tends to explain the others.
FIELDS = {
    "mail_aside": Promise.ATTEMPTS,
    "mail_taken": Promise.FREED,
    "name": Promise.OLDEST_FIRST,
    **dict.fromkeys(("mail_attempts", "attempt", "retry_at"), Promise.ATTEMPTS),
    **dict.fromkeys(("mail_waiting", "mail_oldest_at"), Promise.MAIL_COUNTS),
    **dict.fromkeys(("last_checkpoint", "checkpoint", "number"), Promise.CHECKPOINT),
    "replied": Promise.DONE_ONCE,
    "activities": Promise.UNSERVED,
    **dict.fromkeys(("answers", "answer", "closed_by"), Promise.FIRST_ANSWER),
}


def blame(wrong, role, request=None):
    """The promise about mail that these differences break, if they break one."""
    verb = request and request.verb
    if verb == "inbox/take" and ("mail_taken" in wrong or "no_mail" in str(wrong.get("error"))):
        return Promise.OLDEST_FIRST
    if verb in BY_HOLDERS and wrong.get("error", {}).get("model") == "lease_lost":
        return Promise.FORMER_HOLDER
    if "error" in wrong:
        return None
    if found := [promise for field, promise in FIELDS.items() if field in wrong]:
        return found[0]
    if not role.min_holders and wrong.keys() & {"status", "overdue_at"}:
        return Promise.ON_DEMAND
    return Promise.UNSERVED if wrong.keys() == {"unserved"} else None


class Queues:
    def __init__(self, run, states):
        self.run, self.states, self.seen = run, states, run.seen
        # By role and name: the time of each attempt, by its number.
        self.takes = defaultdict(dict)

    def inherit(self):
        for name in ROLES:
            self.noticed(self._stored(Partition.INBOX, f"@{name}"))

    def noticed(self, messages):
        """A notice comes with no write of its role."""
        for message in messages:
            states = self.states.get(message["member"][1:])
            if states and not states[-1].desk.letter(message["name"]):
                facts = map(message.get, ("name", "body", "at"))
                letter = Letter(*facts, wants_reply=message["sender"] != "watchbill")
                states.append(states[-1]._replace(desk=states[-1].desk.putting(letter)))

    def chosen(self, attempt, name, record, mail):
        """What the model leaves to the service, as fields to add to the request."""
        verb, states = attempt.request.verb, self.states[name]
        desk = states[-1].desk
        if verb == "inbox/send":
            earlier = [each.name for each in (*desk.letters, *desk.closed) if each.counted]
            last, sent = max(earlier, default=""), mail[0]["name"]
            require(sent > last, Promise.OLDEST_FIRST, sent, "was sent after", last)
            return {"name": sent}
        if verb != "inbox/take":
            return {}
        begun = {each["name"] for each in record.get("mailbox", {}).get("begun", ())}
        first = states[attempt.began[name] - 1].desk
        new = {e.name for e in desk.letters if not (e.counted or first.letter(e.name))}
        return {"unseen": new - begun}

    def took_effect(self, request, before, settled, after, answer):
        name = request.fields.get("name")
        if request.verb in BY_HOLDERS and answer.get("error") == "lease_lost":
            again = request.verb == "inbox/done" and settled.desk.letter(name).state == "done"
            promise = Promise.DONE_ONCE if again else Promise.FORMER_HOLDER
            require(False, promise, request, "was stored on", settled)
        late = request.verb == "inbox/take" and answer.get("error") == "changed"
        require(not late, Promise.ONCE, request, "took a second message")
        self._count(request, before, settled, after, answer)

    def begin_work(self, role, work, answer):
        work.letter, work.attempt = answer["name"], answer["attempt"]
        self.seen["worker began a message"] += 1
        self._check_alone(role, work)

    def check_workers(self, role, status, now):
        """This goes by what the service stores and what the work is doing, and not by the model."""
        for name, attempt in status["mail_attempts"]:
            self.takes[role, name].setdefault(attempt, now)
        for work in self.run.workplace.works[role]:
            self._check_alone(role, work)

    def _check_alone(self, role, work):
        if not work.letter or work.stopped or work.excused or self.run.now >= work.deadline:
            return
        takes = self.takes[role, work.letter].items()
        rivals = [at for number, at in takes if number > work.attempt and at < work.protected_until]
        require(not rivals, Promise.ONE_WORKER, role, "gave it again at", rivals, "beside", work)

    def check_stored(self):
        """For when nothing is on its way. Each message is in one place, and has its reply."""
        replies = Counter(
            message["reply_to"]
            for agent in (*AGENTS, "watchbill")
            for message in self._stored(Partition.INBOX, agent)
            if message.get("reply_to")
        )
        owed = Counter()
        for name in ROLES:
            role = self.states[name][-1].at(self.run.now)
            owed.update(each.name for each in role.desk.closed if each.replied)
            self._check_listed(name, role)
            saved = self.run.observe(Request("checkpoints", {"role": name, "limit": 1}))
            latest = [
                (each["number"], each["agent"], each["text"]) for each in saved.get("rows", ())
            ]
            wanted = [role.desk.checkpoint] if role.desk.checkpoint else []
            require(latest == wanted, Promise.CHECKPOINT, name, "has", latest, "not", wanted)
        require(replies == owed, Promise.DONE_ONCE, "replies:", replies - owed, owed - replies)

    def _check_listed(self, name, role):
        found = sorted(
            (each["name"], each["body"], each["state"])
            for archived in (False, True)
            for each in self.run.observe(
                Request("inbox", {"member": f"@{name}", "archived": archived})
            )["rows"]
        )
        wanted = sorted(
            (each.name, each.body, _state(each, role.now))
            for each in (*role.desk.letters, *role.desk.closed)
        )
        kept = [each[:2] for each in found] == [each[:2] for each in wanted]
        promise = Promise.MAIL_COUNTS if kept else Promise.MAIL_KEPT
        require(found == wanted, promise, name, "differs in", sorted({*found} ^ {*wanted}))

    def _stored(self, partition, member):
        items = scan(self.run.store, partition.of(TEAM), under(member))
        return [msgpack.decode(item.body) for item in items]

    def _count(self, request, before, settled, after, answer):
        seen = self.seen
        for was, role, by in ((before, settled, "time"), (settled, after, request.verb)):
            for old in (each for each in was.desk.letters if each.state == "taken"):
                new = role.desk.letter(old.name)
                how = "set aside" if new.state == "aside" else "freed"
                seen[f"message {how} by {by}"] += new.state in ("free", "aside")
                stops = any(stop.ending.token == old.token for stop in role.waits)
                seen["message kept while work stops"] += stops
        if request.verb == "inbox/take" and "name" in answer:
            seen["message done and the next taken"] += "done" in request.fields
            seen["message taken again"] += answer["attempt"] > 1
            seen["message taken with its checkpoint"] += bool(answer.get("checkpoint"))
            seen["notice taken"] += not after.desk.letter(answer["name"]).counted
            backing_off = (e for e in settled.desk.work("free") if not e.is_free(settled.now))
            seen["backoff passed over"] += any(each.name < answer["name"] for each in backing_off)
        if request.verb == "inbox/retry":
            seen["message brought back"] += after.desk.work("aside") != settled.desk.work("aside")
        seen["claim given a checkpoint"] += request.verb == "claim" and bool(
            answer.get("checkpoint")
        )
        seen["woken by mail"] += (settled.status, after.status) == ("DORMANT", "VACANT") and (
            request.verb == "inbox/send"
        )
        if request.verb == "sweep" and after.unserved:
            seen["unserved: set aside"] += bool(after.desk.work("aside"))
            seen["unserved: late"] += after.now > after.mail_due_at
            seen["unserved: stuck"] += after.now > after.stuck_due_at


def _state(letter, now):
    if letter.state == "free":
        return "waiting" if letter.is_free(now) else "retrying"
    return "set_aside" if letter.state == "aside" else letter.state
