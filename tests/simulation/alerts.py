"""What sweeps stored, and what inboxes and sinks were told, held against the model."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from tests.simulation.callers import ROLES
from tests.simulation.model_pager import CONTEST, KINDS, Incident, Pager, first_told
from tests.simulation.promises import Promise, require
from tests.simulation.wire import OWN_SINKS, WORKING_SINKS, incident_of

# Past this many messages and recoveries, a sweep leaves its other incidents for the next.
MESSAGES_AT_ONCE = 8
# Of the alerts about a role that were given up on, this many are kept for a retry, and so is every
# recovery.
REFUSED_KEPT = 10
GIVE_UP = timedelta(days=1)


@dataclass
class Escalation:
    since: datetime
    told: set
    noticed: set = field(default_factory=set)


@dataclass
class Owed:
    """An alert that a sweep stored."""

    incident: Incident
    kind: str
    at: datetime | None
    told: set
    quiet_before: int

    @property
    def key(self):
        return self.incident.id, self.kind, self.at, frozenset(self.told)


class Alerts:
    def __init__(self, seen):
        self.seen = seen
        self.pagers = {name: Pager(name, seen) for name in ROLES}
        # By role and day.
        self.escalations = {}
        self.owed = defaultdict(list)
        # How many alerts were stored with each key, and the ids that they were sent under.
        self.stored, self.ids, self.keys = Counter(), defaultdict(set), {}
        # By sink, the keys of the alerts that it got.
        self.got = defaultdict(set)
        # By sink, the incident and time of each alert that it refused outright.
        self.refused = defaultdict(set)
        # By sink, incident and time: the clock readings of each sweep whose send of it failed.
        self.failures = defaultdict(list)
        # By sink, role and kind of trouble.
        self.last_word = {}
        # By sink, the incidents whose page 0.1.0 left waiting, with no record of their end.
        self.recovery_lost = set()
        # The pages that sinks got, whose links a person could open.
        self.pages, self.question_pages = [], []
        # The roles that their last sweep may have left unfinished.
        self.cut_short = set()

    def times(self, name, role):
        """When an alert may fall due, if the role's leases stay as they are."""
        times = [role.overdue_at] if role.registered and not role.idle else []
        times += [role.contested_since + CONTEST] if role.contested_since else []
        times += [role.understaffed_at] if role.short_since else []
        return times + list(self.pagers[name].times(role))

    def inherit(self, alert, places):
        """An alert of 0.1.0's. `places` says, by sink, which part of its outbox has it."""
        recovery, known = alert.kind == "recovered", self.pagers[alert.role].by_id
        if incident_of(alert) not in known:
            kind = "vacant" if recovery else alert.kind
            known[incident_of(alert)] = Incident(incident_of(alert), kind, False, alert.at, False)
        at = None if recovery else alert.at
        owed = Owed(known[incident_of(alert)], alert.kind, at, set(alert.recipients), 0)
        self.owed[alert.role].append(owed)
        self.stored[owed.key] += 1
        self.ids[owed.key].add(alert.id)
        for sink in WORKING_SINKS:
            if places.get(sink) == "failed":
                self.refused[sink].add((incident_of(alert), alert.at))
            elif places.get(sink) != "pending":
                self.got[sink].add(owed.key)

    def inherit_word(self, sink, alert):
        self.last_word[_subject(sink, alert)] = alert

    def marked(self, name, day, role):
        require((name, day) not in self.escalations, Promise.ONE_MARKER, name, "again on", day)
        require(role.due and day == str(role.now.date()), Promise.ONE_MARKER, name, day, role)
        since = role.unattended_since
        self.seen["escalation"] += 1
        self.seen["one vacancy escalated on two days"] += any(
            each.since == since for each in self.escalations.values()
        )
        self.escalations[name, day] = Escalation(since, first_told(role, name))

    def owe(self, name, incident, kind, at, told, quiet=0):
        self.owed[name].append(owed := Owed(incident, kind, at, set(told), quiet))
        self.stored[owed.key] += 1

    def swept(self, name, role, record, events, mail, holders, asked):
        """A sweep wrote the role's `record`, with those events and messages.

        `asked` has its alerts about questions, which `questions.py` checks.
        """
        pager, wanted = self.pagers[name], []
        stored = {each.get("kind", "vacant"): each for each in record.get("incidents", ())}
        stored = {kind: each for kind, each in stored.items() if kind in KINDS}

        def owe(incident, kind, at, told, inboxes):
            # An acknowledgement may wait behind a page that is held already.
            quiet = 0 if kind == "acknowledged" else incident.quiet
            # 0.1.0 did not record who heard of a contest.
            told = set(told) or first_told(role, name)
            self.owe(name, incident, kind, at, told, quiet)
            wanted.extend((kind, member) for member in inboxes)

        for kind, incident in pager.incidents.items():
            now_stored = stored.get(kind, {})
            state = now_stored.get("state", {})
            told = "untold" not in state.get("before", state)
            if incident.untold_ack and now_stored.get("id") == incident.id and told:
                owe(incident, "acknowledged", incident.untold_ack, incident.heard, incident.inboxes)
                incident.untold_ack = None
        for event in events:
            kind = event["about"]
            if event["kind"] == "recovered":
                if (incident := pager.ended(role, kind)).pages:
                    owe(incident, "recovered", None, incident.heard, incident.inboxes)
            elif event["kind"] == "paged" and kind != "question":
                if kind not in pager.incidents:
                    pager.opened(role, kind, stored[kind]["id"], bool(stored[kind].get("flapping")))
                inboxes = pager.paged(role, kind, set(event["told"]), holders)
                owe(pager.incidents[kind], kind, role.now, event["told"], inboxes)
        for kind in stored.keys() - pager.incidents.keys():
            pager.opened(role, kind, stored[kind]["id"], bool(stored[kind].get("flapping")))
            pager.opened_in_silence(role, kind)
        others = [each for each in mail if not _is_daily(each)]
        for notice in filter(_is_daily, mail):
            self._noticed(notice)
        trouble = (each for each in others if not any(each["name"][-9:-3] in e.id for e in asked))
        found = sorted((each["topic"].split("-")[1], each["member"]) for each in trouble)
        require(found == sorted(wanted), Promise.INBOXES, name, "wrote", found, "not", wanted)
        kinds = [each["kind"] for each in events] + [each.kind for each in asked]
        if len(others) + kinds.count("recovered") > MESSAGES_AT_ONCE:
            self.cut_short.add(name)
        else:
            self.cut_short.discard(name)
            pager.swept(role, holders)
            untold = [each for each in pager.incidents.values() if each.untold_ack]
            require(not untold, Promise.ACK, name, "told nobody of", untold)

    def check_nothing_due(self, name, written, role):
        """A sweep has passed by, and may not have looked at the role."""
        pager = self.pagers[name].copy()
        pager.follow(written, role)
        pager.swept(role, holders={})

    def _noticed(self, notice):
        member, found = notice["member"], (notice["role"], str(notice["at"].date()))
        escalation = self.escalations.get(found)
        expected = escalation and member in escalation.told - escalation.noticed
        require(expected, Promise.ONE_MARKER, member, "got a notice about", found, escalation)
        escalation.noticed.add(member)

    def received(self, sink, alert, late, began):
        """`began` is how many states the role had been in when the sender's sweep began."""
        recovery, incident = alert.kind == "recovered", self.pagers[alert.role].by_id
        key = (
            incident_of(alert),
            alert.kind,
            None if recovery else alert.at,
            frozenset(alert.recipients),
        )
        require(self.stored[key], Promise.RECOVERY if recovery else Promise.CHAIN, "unowed", alert)
        self.seen[f"sent: {_words(alert)}"] += 1
        self.seen["sent again"] += key in self.got[sink]
        self.got[sink].add(key)
        self.ids[key].add(alert.id)
        one_id = len(self.ids[key]) <= self.stored[key]
        require(one_id and self.keys.setdefault(alert.id, key) == key, Promise.DELIVERED, alert)
        if alert.kind == "acknowledged":
            return
        if not recovery:
            held_since = incident[incident_of(alert)].held_since
            require(not held_since or held_since > began, Promise.QUIET_PARK, alert)
            if alert.ack_token:
                (self.question_pages if alert.question else self.pages).append(alert)
        subject = _subject(sink, alert)
        last = self.last_word.get(subject)
        if last and late and _order(alert, incident) < _order(last, incident):
            # It outlasted its sender's turn. Only the receiver can tell that it is old.
            self.seen["overtaken in flight"] += 1
        else:
            self.last_word[subject] = alert

    def failed(self, sink, alerts, readings):
        """`readings` goes on growing, as the sweep decides what to give up on only afterwards."""
        for alert in alerts:
            self.failures[sink, incident_of(alert), alert.at].append(readings)

    def _given_up(self, sink, owed):
        failures = self.failures.get((sink, owed.incident.id, owed.at), ())
        a_day_late = any(max(readings) >= owed.at + GIVE_UP for readings in failures)
        return a_day_late or (owed.incident.id, owed.at) in self.refused[sink]

    def check_notices(self, inboxes):
        for (name, day), escalation in self.escalations.items():
            found = sorted(
                message["to"]
                for message in inboxes
                if message["name"].endswith(f"role-vacant-{name}.md")
                and str(message["at"].date()) == day
            )
            wanted = sorted(escalation.told)
            require(found == wanted, Promise.ONE_MARKER, name, day, "told", found, "not", wanted)

    def check_sink(self, sink, name):
        """For when nothing is left to deliver."""
        owner = OWN_SINKS.get(sink)
        for kind in KINDS:
            last, incident = self.last_word.get((sink, name, kind)), self.pagers[name].incidents
            incident = incident.get(kind)
            about = sink, kind, "last heard", last, "of", incident
            if last and not last.incident:
                # 0.1.0 told no end of a contest, so one that ended in its time has none.
                # Nor has a later one that began under an acknowledgement, and never paged.
                paged = (each for each in self.pagers[name].by_id.values() if each.pages)
                recovered = any(each.kind == kind and each.ended_by for each in paged)
                require(incident or not recovered, Promise.LAST_WORD, *about)
            elif last and last.kind == kind:
                is_open = incident and incident.id == last.incident
                lost = (sink, last.incident) in self.recovery_lost
                require(is_open or lost, Promise.LAST_WORD, *about)
            elif incident and incident.pages and (not owner or owner in incident.heard):
                require(incident.quiet, Promise.LAST_WORD, *about)
            self.seen[f"last word: {last and _words(last)}"] += 1
        for number, owed in enumerate(self.owed[name], 1):
            old = len(self.owed[name]) - number >= REFUSED_KEPT
            if old and self._given_up(sink, owed):
                continue
            if (not owner or owner in owed.told) and owed.key not in self.got[sink]:
                require(owed.kind != "recovered", Promise.RECOVERY, sink, "never heard", owed)
                # A park holds an alert back, and newer news of that incident replaces it.
                quiet_since = owed.incident.quiet > owed.quiet_before
                require(quiet_since, Promise.DELIVERED, sink, "never heard", owed)
                self.seen["alert held by a park"] += 1


def _is_daily(message):
    """The other messages' names end in part of their alert's id."""
    return message["name"].endswith(f"role-vacant-{message['role']}.md")


def _subject(sink, alert):
    return sink, alert.role, alert.about if alert.kind == "recovered" else alert.kind


def _words(alert):
    return f"no longer {alert.about}" if alert.kind == "recovered" else alert.kind


def _order(alert, incidents):
    """One incident's recovery and the next one's page can bear the same time."""
    known = list(incidents)
    opened = known.index(incident_of(alert)) if incident_of(alert) in known else -1
    return alert.at, opened, alert.kind == "recovered"
