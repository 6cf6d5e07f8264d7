"""The kinds of trouble that a role can have, with one row for each.

A row says when its trouble holds and how to put it in words. Alerts, sinks, `status`, `check`,
metrics and the board all read the rows, so a new kind is a class here and an entry in `CONDITIONS`.
"""

from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import NamedTuple

from watchbill.fold.alerts.chain import AGENTS_NAMED
from watchbill.fold.alerts.incident import SUBJECT_MARK
from watchbill.fold.inbox import role_address
from watchbill.fold.names import agent_key, same
from watchbill.fold.presence import Activity
from watchbill.fold.record import recast
from watchbill.fold.roles.ending import Ending, failure_words
from watchbill.fold.roles.failures import recovers_at
from watchbill.fold.roles.question import EXCERPT_CHARACTERS, Asking
from watchbill.fold.roles.role import Role, Status
from watchbill.fold.roles.wanted import (
    after_active,
    needed_from,
    next_run_overdue_at,
    overdue_at,
    run_due_at,
    wanted,
)
from watchbill.fold.text import excerpt
from watchbill.fold.times import MINUTE, NEVER, after, age, apart, spell_duration, stamp

# A contest is paged once it has lasted this long.
CONTEST = timedelta(minutes=15)
CONTENDERS_SHOWN = 3
# By default mail must be done within the SLA, but a short SLA is about liveness and not about work.
LEAST_RESPONSE_SECONDS = 15.0 * MINUTE

# The board's sentences have our words and users' text by turns, so that it can keep them apart.
Phrase = tuple[str, ...]


class Facts(NamedTuple):
    """What a page says about the trouble."""

    detail: str = ""
    agents: tuple[str, ...] = ()
    # The tenure whose end caused the trouble, if one did.
    ending: Ending | None = None
    # The page counts from this time, or else from the start of its incident.
    since: datetime | None = None
    question: Asking | None = None


class Condition:
    """A row's defaults. Every method takes a role that is settled up to `now`."""

    severity = "error"
    # Whether its alerts are held back while the role is not wanted.
    suppressible = True
    # If False, it pages in spite of an acknowledgement, and does not keep one from ending.
    acknowledgeable = True
    # Whether a `github` sink starts an agent for it.
    starts_replacement = False
    # While the role has that worse kind of trouble, this one is neither paged nor shown.
    covered_by: str | None = None
    # The `roles` command that `check` suggests. With None, it says to start the role's agent.
    command: str | None = "history"
    # False if the usual lines of `roles status` and `roles list` show the trouble already.
    needs_remark = True
    # A class in the board's style sheet.
    look = "alarm"
    # If False, the role is well although the row pages: `check` and the report leave it out.
    is_trouble = True

    def __init__(self, kind: str, subject: str = "") -> None:
        """A kind that can hold several times at once has a row for each `subject`."""
        self.kind, self.subject = kind, subject
        # The kind under which its incident is stored.
        self.key = f"{kind}{SUBJECT_MARK}{subject}" if subject else kind

    def rows_for(self, role: Role) -> Iterable["Condition"]:
        return (self,)

    def keeps_out(self, role: Role, name: str) -> bool:
        """Whether its pages must pass over that name of the chain."""
        return False

    # When the trouble holds.

    def applies_to(self, role: Role) -> bool:
        return role.defined is not None and not role.unread_import

    def depends_on_mail(self, role: Role) -> bool:
        return False

    def condition_since(self, role: Role, now: datetime) -> datetime | None:
        """When the present trouble became worth an alert, or None if it is not."""
        return None

    def first_sign_at(self, role: Role) -> datetime | None:
        """When the trouble began, if that was before it was worth an alert."""
        return None

    def could_begin_at(self, role: Role, now: datetime) -> datetime:
        """No later than the first moment at which the condition could hold, if nobody acts."""
        return NEVER

    def is_resolved(self, role: Role, now: datetime) -> bool:
        return self.condition_since(role, now) is None

    def could_end_at(self, role: Role) -> datetime:
        """No later than the first moment at which it could be resolved, if nobody acts."""
        return NEVER

    def worsens_at(self, role: Role, paged_at: datetime) -> datetime:
        """When another run of a role with a schedule has gone wrong since that page."""
        return paged_at

    def is_covered(self, role: Role, now: datetime) -> bool:
        return bool(self.covered_by and condition(self.covered_by).condition_since(role, now))

    def troubled_since(self, role: Role, now: datetime) -> datetime | None:
        """As `condition_since`, but None if the row does not apply or worse trouble covers it."""
        since = self.condition_since(role, now) if self.applies_to(role) else None
        return since if since and not self.is_covered(role, now) else None

    def suppressed_until(self, role: Role, at: datetime) -> datetime:
        """The first moment from `at` on when an alert may go out."""
        return wanted(role, at).quiet_until if self.suppressible else at

    def is_suppressed(self, role: Role, at: datetime) -> bool:
        return self.suppressed_until(role, at) > at

    def is_shown(self, role: Role, status: Status, now: datetime) -> bool:
        """Whether `status`, `check`, metrics and the board report it."""
        return bool(self.troubled_since(role, now)) and not self.is_suppressed(role, now)

    # What alerts say. A headline follows "Role R in team/T".

    def facts(self, role: Role) -> Facts:
        return Facts()

    @property
    def predicate(self) -> str:
        return f"is {self.kind}"

    def headline(self, lasted: str, agents: str, detail: str) -> str:
        return f"{self.predicate}: {detail}"

    def explanation(self, cause: str, detail: str) -> str | None:
        """A line that follows the headline."""
        return None

    def recovery_detail(self, role: Role) -> str:
        return ""

    def recovery_headline(self, lasted: str, holder: str, detail: str) -> str:
        return f"is no longer {self.kind}, after {lasted}"

    # What the command and the board say.

    @property
    def word(self) -> str:
        """Its name in `check`'s findings and on the board."""
        return self.kind

    def check_words(self, role: Role, now: datetime) -> str:
        """These follow "role R is"."""
        return f"{self.kind}: {self.facts(role).detail}"

    def remark(self, role: Role) -> str | None:
        """What `roles status` and `roles list` add."""
        return f"{self.kind.upper()}: {self.facts(role).detail}" if self.needs_remark else None

    def board_words(self, role: Role, now: datetime) -> Phrase:
        """These follow the role's name."""
        return (f"{self.predicate}: ", self.facts(role).detail, ".")

    def board_hint(self, role: Role, now: datetime) -> Phrase:
        """What the board adds while the trouble has no incident."""
        return ()


class Unknown(Condition):
    """The role's record cannot be read, so neither can a park be trusted."""

    suppressible = False
    command = "status"
    needs_remark = False
    look = "unknown"
    predicate = "cannot be judged"

    def applies_to(self, role: Role) -> bool:
        return True

    def condition_since(self, role: Role, now: datetime) -> datetime | None:
        return now if role.unread_import else None

    def facts(self, role: Role) -> Facts:
        return Facts(role.unread_import.cause if role.unread_import else "")

    def check_words(self, role: Role, now: datetime) -> str:
        return f"UNKNOWN: {self.facts(role).detail}"

    def board_words(self, role: Role, now: datetime) -> Phrase:
        return (f"{self.predicate}: ", self.facts(role).detail)


class Vacant(Condition):
    """Nobody has attended the role for its SLA."""

    severity = "critical"
    starts_replacement = True
    # Claiming the role by hand would only hide that its agent is down.
    command = None
    needs_remark = False
    look = "overdue"
    word = "overdue"

    def depends_on_mail(self, role: Role) -> bool:
        return role.config.min_holders == 0

    def condition_since(self, role: Role, now: datetime) -> datetime | None:
        if role.fresh_leases or now <= (due := overdue_at(role)):
            return None
        return max(due, role.last_holder.until) if role.last_holder else due

    def first_sign_at(self, role: Role) -> datetime:
        return needed_from(role)

    def could_begin_at(self, role: Role, now: datetime) -> datetime:
        return max(overdue_at(role), _first_lapse(role, now))

    def is_resolved(self, role: Role, now: datetime) -> bool:
        """A longer SLA or a park stops a vacancy's pages, but only a holder ends it."""
        return not role.exists or bool(role.granted) or needed_from(role) == NEVER

    def could_end_at(self, role: Role) -> datetime:
        """The end of stopping work may set aside the mail for which the role is needed."""
        return min((each.until for each in role.stopping if role.mailbox.taken), default=NEVER)

    def facts(self, role: Role) -> Facts:
        last, sla = role.last_holder, spell_duration(role.sla_seconds)
        return Facts(f"its SLA is {sla}", (last.agent,) if last else (), last, needed_from(role))

    def headline(self, lasted: str, agents: str, detail: str) -> str:
        last = f"last held by {agents}" if agents else "never claimed"
        return f"is vacant: unattended for {lasted}, {last}"

    def explanation(self, cause: str, detail: str) -> str:
        return f"Cause: {cause}; {detail}." if cause else f"Cause: {detail}."

    def recovery_detail(self, role: Role) -> str:
        return "no longer needs a holder" if needed_from(role) == NEVER else ""

    def recovery_headline(self, lasted: str, holder: str, detail: str) -> str:
        outcome = f"is held again by {holder}" if holder else detail or "was deleted"
        return f"{outcome}, after {lasted} unattended"

    def check_words(self, role: Role, now: datetime) -> str:
        return f"VACANT and overdue: unattended for {age(needed_from(role), now)}"

    def board_words(self, role: Role, now: datetime) -> Phrase:
        lasted, sla = apart(needed_from(role), now), spell_duration(role.sla_seconds)
        return (f"has been unattended for {lasted}, past its SLA of {sla}.",)

    def board_hint(self, role: Role, now: datetime) -> Phrase:
        told = " Escalated today" if role.marker == now.date() else " Nobody has been paged yet"
        maintainer = role.config.maintainer
        return (f"{told}; its maintainer is ", maintainer, ".") if maintainer else (f"{told}.",)


class Contested(Condition):
    """More than one agent claims an exclusive role."""

    severity = "warning"
    command = "evict --agent WRONG_ID"
    needs_remark = False
    look = "contested"

    def condition_since(self, role: Role, now: datetime) -> datetime | None:
        return due if now >= (due := self.could_begin_at(role, now)) else None

    def first_sign_at(self, role: Role) -> datetime | None:
        return role.contested_since

    def could_begin_at(self, role: Role, now: datetime) -> datetime:
        return role.contested_since + CONTEST if role.contested_since else NEVER

    def is_resolved(self, role: Role, now: datetime) -> bool:
        return role.contested_since is None

    def could_end_at(self, role: Role) -> datetime:
        return _first_lapse(role, NEVER)

    def is_shown(self, role: Role, status: Status, now: datetime) -> bool:
        """A contest shows at once and even during a park, although its page waits."""
        return status is Status.CONTESTED

    def facts(self, role: Role) -> Facts:
        holder_first = sorted(role.fresh_leases, key=lambda lease: lease.token is None)
        return Facts(agents=tuple(each.agent for each in holder_first[:AGENTS_NAMED]))

    def headline(self, lasted: str, agents: str, detail: str) -> str:
        return f"has been contested for {lasted} by {agents}"

    def check_words(self, role: Role, now: datetime) -> str:
        return f"CONTESTED by {', '.join(_claimants(role))}"

    def board_words(self, role: Role, now: datetime) -> Phrase:
        holder = next((each.agent for each in role.granted), "")
        others = [agent for agent in _claimants(role) if agent != holder]
        shown, rest = others[:CONTENDERS_SHOWN], others[CONTENDERS_SHOWN:]
        lead, joint = ("held by ", " and also") if holder else ("has no holder", ", and is")
        end = f" +{len(rest)} more." if rest else "."
        return (f"is exclusive, {lead}", holder, f"{joint} claimed by ", ", ".join(shown), end)


class Understaffed(Condition):
    """The role has had fewer holders than `min_holders` for its SLA."""

    starts_replacement = True
    covered_by = "vacant"
    needs_remark = False

    def condition_since(self, role: Role, now: datetime) -> datetime | None:
        due = overdue_at(role, role.short_since) if role.short_since else NEVER
        return due if now > due else None

    def first_sign_at(self, role: Role) -> datetime | None:
        return role.short_since

    def could_begin_at(self, role: Role, now: datetime) -> datetime:
        if role.config.min_holders <= 1:
            return NEVER
        return overdue_at(role, role.short_since or _first_lapse(role, now))

    def is_resolved(self, role: Role, now: datetime) -> bool:
        return role.short_since is None

    def facts(self, role: Role) -> Facts:
        agents = tuple(each.agent for each in role.granted)
        detail = f"it has {len(agents)} of the {role.config.min_holders} holders that it needs"
        return Facts(detail, agents[:AGENTS_NAMED])

    def check_words(self, role: Role, now: datetime) -> str:
        return f"understaffed: it has {len(role.granted)} of {role.config.min_holders} holders"

    def board_words(self, role: Role, now: datetime) -> Phrase:
        return (f"{self.facts(role).detail.removeprefix('it ')}.",)


class Late(Condition):
    """A scheduled run has not begun within the SLA, or has gone on for too long."""

    def condition_since(self, role: Role, now: datetime) -> datetime | None:
        return due if now > (due := self.could_begin_at(role, now)) else None

    def could_begin_at(self, role: Role, now: datetime) -> datetime:
        return self._first(role)[0] if role.runs else NEVER

    def could_end_at(self, role: Role) -> datetime:
        return _first_lapse(role, NEVER)

    def worsens_at(self, role: Role, paged_at: datetime) -> datetime:
        return next_run_overdue_at(role, after(paged_at, -role.sla_seconds))

    def facts(self, role: Role) -> Facts:
        return self._first(role)[1]

    def _first(self, role: Role) -> tuple[datetime, Facts]:
        """The earliest of the role's deadlines, and what a page says once that has passed."""
        deadlines = [self._too_long(role, each.agent, each.since) for each in role.holders]
        if role.failures and (last := role.failures.last).since:
            # A run that hung and then failed is one trouble, which lasts until another run ends.
            deadline = self._too_long(role, last.agent, last.since, last)
            deadlines += [deadline] if deadline[0] <= last.until else []
        due, sla = run_due_at(role), spell_duration(role.sla_seconds)
        missed = Facts(f"the run due at {stamp(due)} has not begun within its SLA of {sla}")
        return min([*deadlines, (overdue_at(role, due), missed)], key=lambda each: each[0])

    def _too_long(
        self, role: Role, agent: str, began: datetime, ending: Ending | None = None
    ) -> tuple[datetime, Facts]:
        schedule, limit = role.schedule, role.config.max_run
        at = next_run_overdue_at(role, schedule.counts_as(began) if schedule else began)
        what = f"{'was' if ending else 'is'} still going, with the next one overdue"
        if limit and after(began, limit) <= at:
            at, what = after(began, limit), f"has passed its max_run of {spell_duration(limit)}"
        end = f", and then failed ({ending.how})" if ending else ""
        return at, Facts(f"the run that began at {stamp(began)} {what}{end}", (agent,), ending)


class Failing(Condition):
    """As many tenures in a row as `alert_after_failures` have failed."""

    covered_by = "late"
    needs_remark = False

    def condition_since(self, role: Role, now: datetime) -> datetime | None:
        # A new document can set a limit on failures that a holder has outlasted already.
        if role.failing and role.failures and recovers_at(role) > now:
            return role.failures.last.until
        return None

    def first_sign_at(self, role: Role) -> datetime | None:
        return role.failures.since if role.failures else None

    def could_begin_at(self, role: Role, now: datetime) -> datetime:
        if role.failing:
            return now
        return _first_lapse(role, now) if _lapses_could_fail(role) else NEVER

    def is_resolved(self, role: Role, now: datetime) -> bool:
        return not role.failing

    def could_end_at(self, role: Role) -> datetime:
        return recovers_at(role)

    def worsens_at(self, role: Role, paged_at: datetime) -> datetime:
        failed_again = role.failures and role.failures.last.until > paged_at
        return paged_at if failed_again else _first_lapse(role, NEVER)

    def facts(self, role: Role) -> Facts:
        assert role.failures
        last = role.failures.last
        return Facts(failure_words(role.failures.count, last), (last.agent,), last)


class Unserved(Condition):
    """The role is held, but its mail is not getting done."""

    covered_by = "vacant"
    command = "status"

    def applies_to(self, role: Role) -> bool:
        return super().applies_to(role) and role.config.respond_within != "never"

    def depends_on_mail(self, role: Role) -> bool:
        return True

    def condition_since(self, role: Role, now: datetime) -> datetime | None:
        late = self._mail_due(role)
        # A holder that comes and goes without doing the mail must not hide it.
        held = role.granted or (role.last_holder and role.last_holder.until > late)
        times = (late if held else NEVER, self._stuck_due(role))
        return role.mailbox.set_aside_since or (due if now > (due := min(times)) else None)

    def could_begin_at(self, role: Role, now: datetime) -> datetime:
        if since := self.condition_since(role, now):
            return since
        times = [self._mail_due(role), self._stuck_due(role)] if role.granted else []
        # The end of a tenure may set a message aside, or leave only holders that are stuck.
        last_try = role.config.max_attempts - 1
        if any(entry.failures >= last_try for entry, _ in role.mailbox.taken):
            times += [_first_lapse(role, NEVER), *(each.until for each in role.stopping)]
        if stuck := _stuck_since(role):
            times.append(max(self._due(role, min(stuck)), _first_lapse(role, NEVER)))
        return min(times, default=NEVER)

    def is_resolved(self, role: Role, now: datetime) -> bool:
        """Late mail is still late when its holder has left."""
        late = now > self._mail_due(role)
        return not (self.applies_to(role) and (late or self.condition_since(role, now)))

    def could_end_at(self, role: Role) -> datetime:
        return _first_lapse(role, NEVER) if _stuck_since(role) else NEVER

    def facts(self, role: Role) -> Facts:
        box, causes = role.mailbox, []
        if box.set_aside:
            causes.append(f"{_messages_are(box.set_aside)} set aside after failing too often")
        if self._stuck_due(role) < NEVER:
            said = {f"{a.state}{f' ({a.reason})' * bool(a.reason)}" for a in _activities(role)}
            causes.append(f"every holder is {' or '.join(sorted(said)[:CONTENDERS_SHOWN])}")
        if oldest := box.oldest_at:
            causes.append(
                f"{_messages_are(box.undone)} not done, the oldest sent at {stamp(oldest)}"
            )
        agents = tuple(each.agent for each in role.holders[:AGENTS_NAMED])
        return Facts("; ".join(causes), agents)

    def _due(self, role: Role, since: datetime) -> datetime:
        if (schedule := role.schedule) and role.config.respond_within is None:
            # Mail waits for the next run.
            since = schedule.next_after(since)
        within = role.config.respond_within or max(role.sla_seconds, LEAST_RESPONSE_SECONDS)
        return NEVER if within == "never" else after_active(role, since, within)

    def _mail_due(self, role: Role) -> datetime:
        return self._due(role, oldest) if (oldest := role.mailbox.oldest_at) else NEVER

    def _stuck_due(self, role: Role) -> datetime:
        stuck = _stuck_since(role)
        return self._due(role, max(stuck)) if stuck and len(stuck) == len(role.holders) else NEVER


class Asked(Condition):
    """A holder has a question for a person. Each question has its own row and incident."""

    severity = "warning"
    is_trouble = False
    # A park or the role's hours excuse an absence, and whoever asks is at work and waiting.
    suppressible = False
    acknowledgeable = False
    predicate = "has a question"

    def rows_for(self, role: Role) -> Iterable[Condition]:
        ids = [each.subject for each in role.incidents] + [each.id for each in role.open_questions]
        return [Asked(self.kind, each) for each in dict.fromkeys(ids) if each]

    def keeps_out(self, role: Role, name: str) -> bool:
        """A page has the link that answers, so it must not reach the asker or its role."""
        question = role.question(self.subject)
        own = (role.name, role_address(role.name), *([question.agent] if question else ()))
        return any(same(name, each) for each in own)

    def applies_to(self, role: Role) -> bool:
        return not role.unread_import

    def condition_since(self, role: Role, now: datetime) -> datetime | None:
        question = role.question(self.subject)
        return question.at if question and not question.closed else None

    def could_begin_at(self, role: Role, now: datetime) -> datetime:
        return self.condition_since(role, now) or NEVER

    def facts(self, role: Role) -> Facts:
        if (question := role.question(self.subject)) is None:
            return Facts()
        brief = excerpt(question.text, EXCERPT_CHARACTERS)
        return Facts(brief, (question.agent,), question=recast(question, Asking))

    def headline(self, lasted: str, agents: str, detail: str) -> str:
        return f'{self.predicate} from {agents}: "{detail}"'

    def recovery_detail(self, role: Role) -> str:
        question = role.question(self.subject)
        if not (question and (closed := question.closed)):
            return f"question {self.subject} is gone"
        said = f": {excerpt(closed.answer, EXCERPT_CHARACTERS)}" if closed.answer else ""
        return f"{closed.by} has {question.state} question {question.id}{said}"

    def recovery_headline(self, lasted: str, holder: str, detail: str) -> str:
        return f"needs no answer any more, after {lasted}; {detail}"


# A vacancy also has a marker and a notice each day, which no other kind has.
VACANT = Vacant("vacant")
# The most urgent is first. Sweeps raise them, and every interface lists them, in this order.
CONDITIONS: dict[str, Condition] = {
    row.kind: row
    for row in (
        Unknown("unknown"),
        VACANT,
        Contested("contested"),
        Understaffed("understaffed"),
        Late("late"),
        Failing("failing"),
        Unserved("unserved"),
        Asked("question"),
    )
}


def condition(kind: str) -> Condition:
    """A kind that has no row never holds, so an incident of that kind ends."""
    kind, _, subject = kind.partition(SUBJECT_MARK)
    row = CONDITIONS.get(kind) or Condition(kind)
    return type(row)(kind, subject) if subject else row


def conditions_of(role: Role) -> list[Condition]:
    """The rows that a sweep goes through for this role."""
    return [each for row in CONDITIONS.values() for each in row.rows_for(role)]


def _first_lapse(role: Role, default: datetime) -> datetime:
    return min(map(role.expiry, role.fresh_leases), default=default)


def _lapses_could_fail(role: Role) -> bool:
    """Whether the role would be failing if every hold or run on it vanished."""
    limit = role.config.alert_after_failures
    holds = sum(each.supervised or bool(role.runs) for each in role.granted)
    count = role.failures.count if role.failures else 0
    return limit != "never" and holds > 0 and count + holds >= limit


def _messages_are(count: int) -> str:
    return "1 message is" if count == 1 else f"{count:,} messages are"


def _activities(role: Role) -> list[Activity]:
    return [each.activity for each in role.holders if each.activity]


def _stuck_since(role: Role) -> list[datetime]:
    """Since when each holder that is blocked or limited has been so."""
    return [each.since for each in _activities(role) if each.is_stuck]


def _claimants(role: Role) -> list[str]:
    return sorted(
        (each.agent for each in role.fresh_leases), key=lambda agent: (agent_key(agent), agent)
    )
