"""Work that is late, or that keeps failing."""

from datetime import datetime

from watchbill.fold.alerts.conditions.row import Condition, Facts, first_lapse
from watchbill.fold.roles.ending import Ending, failure_words
from watchbill.fold.roles.failures import recovers_at
from watchbill.fold.roles.role import Role
from watchbill.fold.roles.wanted import (
    next_run_overdue_at,
    overdue_at,
    run_due_at,
)
from watchbill.fold.times import NEVER, after, spell_duration, stamp


class Late(Condition):
    """A scheduled run has not begun within the SLA, or has gone on for too long."""

    def condition_since(self, role: Role, now: datetime) -> datetime | None:
        return due if now > (due := self.could_begin_at(role, now)) else None

    def could_begin_at(self, role: Role, now: datetime) -> datetime:
        return self._first(role)[0] if role.runs else NEVER

    def could_end_at(self, role: Role) -> datetime:
        return first_lapse(role, NEVER)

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


LATE = Late("late")


class Failing(Condition):
    """As many tenures in a row as `alert_after_failures` have failed."""

    covered_by = LATE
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
        return first_lapse(role, now) if _lapses_could_fail(role) else NEVER

    def is_resolved(self, role: Role, now: datetime) -> bool:
        return not role.failing

    def could_end_at(self, role: Role) -> datetime:
        return recovers_at(role)

    def worsens_at(self, role: Role, paged_at: datetime) -> datetime:
        failed_again = role.failures and role.failures.last.until > paged_at
        return paged_at if failed_again else first_lapse(role, NEVER)

    def facts(self, role: Role) -> Facts:
        assert role.failures
        last = role.failures.last
        return Facts(failure_words(role.failures.count, last), (last.agent,), last)


def _lapses_could_fail(role: Role) -> bool:
    """Whether the role would be failing if every hold or run on it vanished."""
    limit = role.config.alert_after_failures
    holds = sum(each.supervised or bool(role.runs) for each in role.granted)
    count = role.failures.count if role.failures else 0
    return limit != "never" and holds > 0 and count + holds >= limit
