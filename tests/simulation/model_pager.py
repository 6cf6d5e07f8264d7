"""Who must be paged about a role and when, and who must not. It imports nothing from the product.

It sees the role only when that is written, so it keeps bounds on what happened in between. A page
is wrong only if it is wrong for all of them.
"""

from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta

from tests.simulation.model_hours import next_turn
from tests.simulation.promises import Promise, require

FALLBACK = "human"
KINDS = ("vacant", "understaffed", "failing", "contested", "unserved")
CONTEST = RELAPSE = timedelta(minutes=15)
SETTLING = timedelta(hours=1)
ACK = timedelta(hours=4)


def troubled(role, kind):
    """Whether it is worth an alert, if the role is not quiet."""
    if kind == "contested":
        return bool(role.contested_since) and role.now - role.contested_since >= CONTEST
    if kind == "failing":
        return role.failing
    if kind == "understaffed":
        return role.understaffed
    if kind == "unserved":
        return role.unserved
    return role.registered and not role.fresh and role.now > role.overdue_at


def needs_alert(role, kind):
    return not role.parked and troubled(role, kind)


def mended(before, role, kind):
    """Whether that trouble was over at some time after `before`. Only a holder ends a vacancy."""
    if kind == "contested":
        return not role.contested_since or role.contested_since != before.contested_since
    if kind == "failing":
        return not role.failing or role.runs != before.runs
    if kind == "understaffed":
        return not role.short_since or role.short_since != before.short_since
    if kind == "unserved":
        return not (role.mail_neglected or role.ill_served)
    return not role.exists or bool(role.holders) or role.idle


def may_have_paused(before, role, kind, verb):
    """Whether that trouble may have ended and begun anew, in one request or between two."""
    if kind == "unserved" and not before.mail_neglected:
        return {each.token for each in before.acting} != {each.token for each in role.acting}
    return verb in ("define", "finish") and kind != "vacant"


def returned(before, role, kind, verb):
    """As `troubled`, even if a vacancy covers it."""
    if kind == "unserved":
        # A new document is in force before it takes the tokens of a role that turns exclusive.
        held_late = verb == "define" and before.holders and role.now > role.mail_due_at
        return role.ill_served or bool(held_late)
    return role.short_too_long if kind == "understaffed" else troubled(role, kind)


def first_told(role, name):
    if role.maintainer is None:
        return {FALLBACK}
    lease, silent = role.lease(role.maintainer), role.last and role.last.silent and role.last.agent
    gone = role.maintainer in (name, silent) or (lease and not lease.fresh)
    return {role.maintainer, FALLBACK} if gone or "@" in role.maintainer else {role.maintainer}


@dataclass(eq=False)
class Incident:
    id: str
    kind: str
    flapping: bool
    # The bounds of its end. `open` says that it is known not to have ended.
    open_at: datetime
    open: bool = True
    ended_by: datetime | None = None
    pages: int = 0
    paged_at: datetime | None = None
    heard: set = field(default_factory=set)
    inboxes: set = field(default_factory=set)
    # The names that this round has paged or skipped. A step forgets those that left the chain.
    passed: set = field(default_factory=set)
    must_restart: bool = True
    may_restart: bool = False
    # Since the last page: whether it was seen mended or may have been, and when it was back.
    was_mended: bool = False
    may_have_mended: bool = False
    returned_by: datetime | None = None
    # Whether it has been under an acknowledgement since its last page.
    acked: bool = False
    untold_ack: datetime | None = None
    # How often the role has been seen quiet.
    quiet: int = 0
    # The number of the role's state since which its pages must not leave.
    held_since: int | None = None


class Pager:
    """One role's incidents."""

    def __init__(self, name, seen):
        self.name, self.seen = name, seen
        self.incidents, self.by_id = {}, {}
        # By kind, the last incident that ended.
        self.recovered = {}
        # The role's acknowledgement stands until then, unless the role has been well since.
        self.acked_until, self.may_have_been_well = None, False

    def copy(self):
        pager = Pager(self.name, self.seen)
        pager.incidents = {kind: replace(each) for kind, each in self.incidents.items()}
        pager.acked_until, pager.may_have_been_well = self.acked_until, self.may_have_been_well
        return pager

    def follow(self, before, role, verb=None, state=None):
        """The role went from `before` to `role`, by a request or else by time alone."""
        hours = before.active_hours
        was_open = {kind for kind, each in self.incidents.items() if each.open}
        for each in self.incidents.values():
            over = mended(before, role, each.kind)
            if over:
                each.ended_by, each.was_mended = each.ended_by or role.now, True
            if over or may_have_paused(before, role, each.kind, verb):
                each.open, each.may_have_mended = False, True
            if each.flapping and not each.open and returned(before, role, each.kind, verb):
                each.open = role.now < each.open_at + SETTLING
                if each.ended_by:
                    each.ended_by, each.returned_by = None, role.now
            if each.open:
                each.open_at = role.now
            if before.parked or role.parked or (hours and next_turn(hours, before.now) <= role.now):
                each.quiet, each.may_restart = each.quiet + 1, True
            if each.open and role.parked and (verb == "sweep" or (verb and not before.parked)):
                each.must_restart, each.held_since = True, each.held_since or state
            elif verb == "sweep":
                each.held_since = None
            each.must_restart |= role.maintainer != before.maintainer and role.exists
        self._follow_acknowledgement(before, role, verb, was_open)
        if not role.exists:
            self.recovered.clear()
            for each in self.incidents.values():
                each.may_restart = True

    def _follow_acknowledgement(self, before, role, verb, was_open):
        """It ends once the role is well, and stands while one kind of trouble has had no break."""
        ended = all(each.ended_by for each in self.incidents.values())
        if self.acked_until and ended and not any(troubled(role, kind) for kind in KINDS):
            self.seen["acknowledgement ended by recovery"] += role.now < self.acked_until
            self.acked_until = None
        unbroken = (
            kind
            for kind in KINDS
            if (troubled(before, kind) or (kind in was_open and self.incidents[kind].open))
            and not mended(before, role, kind)
        )
        lasts = any(not may_have_paused(before, role, kind, verb) for kind in unbroken)
        if not lasts or (verb == "define" and "vacant" not in self.incidents):
            self.may_have_been_well = True

    def _silenced(self, now):
        """Whether an acknowledgement may stand."""
        return bool(self.acked_until) and now < self.acked_until

    def acknowledged(self, role, kinds, seconds, linked):
        """`linked` is the id of the incident whose link was used."""
        known = list(self.incidents.values())
        least = {each.kind for each in known if each.open}
        most = {each.kind for each in known if each.flapping or not each.ended_by}
        require(kinds and least <= kinds <= most, Promise.ACK, self.name, kinds, "not", known)
        own = [each.kind for each in known if linked in (None, each.id)]
        require(kinds & set(own), Promise.ACK, self.name, "took the link of", linked)
        self.acked_until = role.now + (timedelta(seconds=seconds) if seconds else ACK)
        self.may_have_been_well = False
        for each in known:
            each.acked, each.returned_by = True, None
            each.untold_ack = role.now if each.pages else None
        self.seen[f"acknowledged by {'link' if linked else 'key'}"] += 1

    def ended(self, role, kind):
        each = self.incidents.pop(kind, None)
        require(each and not each.open, Promise.TRUE_ALERT, self.name, "has not recovered:", each)
        if each.flapping and role.exists:
            require(role.now >= each.open_at + SETTLING, Promise.SETTLED, self.name, each)
            self.seen["flapping settled"] += 1
        each.ended_by, each.held_since = each.ended_by or role.now, None
        if role.exists:
            self.recovered[kind] = each
        return each

    def opened(self, role, kind, incident_id, flapping):
        last = self.recovered.get(kind)
        must = last and role.now < last.open_at + SETTLING
        may = last and (kind != "vacant" or role.overdue_at < last.ended_by + SETTLING)
        require(may if flapping else not must, Promise.SETTLED, self.name, flapping, "after", last)
        require(incident_id not in self.by_id, Promise.DELIVERED, incident_id, "is used again")
        self.incidents[kind] = Incident(incident_id, kind, flapping, role.now)
        self.by_id[incident_id] = self.incidents[kind]
        self.seen["flapping"] += flapping

    def opened_in_silence(self, role, kind):
        about = self.name, kind, "opened with no page", role
        require(needs_alert(role, kind), Promise.TRUE_ALERT, *about)
        require(self._silenced(role.now), Promise.ACK_ENDS, *about)
        self.incidents[kind].acked, self.incidents[kind].paged_at = True, role.now
        self.seen["opened under an acknowledgement"] += 1

    def paged(self, role, kind, told, holders):
        """`holders` is by role, as the sweep read them. Returns whose inboxes hear."""
        each, now, about = self.incidents[kind], role.now, (self.name, kind, "paged", told)
        require(troubled(role, kind), Promise.TRUE_ALERT, *about, role)
        require(not role.parked, Promise.QUIET_PARK, *about, role)
        require(self.may_have_been_well or not self._silenced(now), Promise.ACK, *about, each)
        if self._silenced(now):
            self.acked_until = None
        left = [name for name in role.escalate_to if name not in each.passed]
        name, reached, passed = _first_reached(left, holders)
        first, inboxes, passed_first = self._first_step(role, kind, holders)
        restarts = each.must_restart or each.acked
        due = each.pages and now >= each.paged_at + role.escalate_after
        if not restarts and told == {name, *reached} and (due or told != first):
            require(due, Promise.CHAIN, *about, "early:", each)
            each.passed = (each.passed | passed) & set(role.escalate_to)
            inboxes = reached
            self.seen["step paged"] += 1
            self.seen["step paged to a role's holder"] += "@" in name
            self.seen["vacant step skipped"] += len(passed) > 1
        else:
            require(told == first, Promise.CHAIN, *about, "not", first, "or", name, each)
            self.seen[self._why_again(role, each, bool(left) and not (due and name is None))] += 1
            each.passed = passed_first
        each.pages, each.paged_at, each.open, each.open_at = each.pages + 1, now, True, now
        each.must_restart = each.may_restart = each.was_mended = each.may_have_mended = False
        each.acked, each.returned_by, each.ended_by, each.untold_ack = False, None, None, None
        each.heard |= told
        each.inboxes |= inboxes
        return inboxes

    def swept(self, role, holders):
        """A sweep has just judged the role, so nothing may be left due."""
        now = role.now
        for kind in KINDS:
            each = self.incidents.get(kind)
            if each and each.ended_by:
                waits = each.flapping and role.exists and now < each.ended_by + SETTLING
                require(waits, Promise.RECOVERY, self.name, "has recovered:", each)
            if not needs_alert(role, kind) or self._silenced(now):
                continue
            about = self.name, kind, "is not paged:", each, role
            require(each, Promise.ESCALATED, *about)
            if each.acked:
                ran_out = self.acked_until and not self.may_have_been_well
                require(not ran_out, Promise.PAGED_AGAIN, *about)
                relapsed = each.returned_by and now >= each.returned_by + RELAPSE
                require(each.flapping and not relapsed, Promise.ACK_ENDS, *about)
                continue
            require(not each.must_restart, Promise.PAGED_AGAIN, *about)
            left = [name for name in role.escalate_to if name not in each.passed]
            if left and now >= each.paged_at + role.escalate_after:
                require(_first_reached(left, holders)[0] is None, Promise.CHAIN, *about)
                each.passed, left = set(role.escalate_to), []
                self.seen["vacant step skipped"] += 1
            relapsed = each.was_mended and each.returned_by and now >= each.returned_by + RELAPSE
            require(left or not (relapsed or _repeats(role, each)), Promise.PAGED_AGAIN, *about)

    def times(self, role):
        """When a page or a recovery may fall due."""
        for each in self.incidents.values():
            yield self.acked_until or each.paged_at + role.escalate_after
            if each.flapping and (since := each.ended_by or each.returned_by):
                yield since + (SETTLING if each.ended_by else RELAPSE)
            if role.repeat_after:
                yield each.paged_at + role.repeat_after

    def _first_step(self, role, kind, holders):
        told = first_told(role, self.name)
        maintainer = role.maintainer or FALLBACK
        name, reached, passed = _first_reached([maintainer, *role.escalate_to], holders)
        inboxes = (set() if kind == "vacant" else told) | (reached if name != maintainer else set())
        return told | reached | {name} - {None}, inboxes, passed - {maintainer}

    def _why_again(self, role, each, steps_left):
        """The reason that lets a round begin now."""
        if not each.pages:
            return "incident"
        if each.acked:
            return "paged after an acknowledgement"
        if each.must_restart or each.may_restart:
            return "paged after a quiet time"
        require(not steps_left, Promise.CHAIN, self.name, "began again too soon:", each, role)
        if _repeats(role, each):
            return "repeated"
        relapsed = each.flapping and each.may_have_mended and role.now >= each.paged_at + RELAPSE
        require(relapsed, Promise.CHAIN, self.name, "was repeated early:", each, role)
        return "paged after a relapse"


def _repeats(role, incident):
    return role.repeat_after and role.now >= incident.paged_at + role.repeat_after


def _first_reached(names, holders):
    """The first name that reaches someone, who that is, and the names up to it."""
    for number, name in enumerate(names, 1):
        # A sweep that has not read a role cannot know it to be vacant.
        if reached := holders.get(name[1:], {"?"}) if name[0] == "@" else {name}:
            return name, reached, set(names[:number])
    return None, set(), set(names)
