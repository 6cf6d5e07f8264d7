"""Mail that is not getting done."""

from datetime import datetime

from watchbill.fold.alerts.chain import AGENTS_NAMED
from watchbill.fold.alerts.conditions.row import NAMES_SHOWN, Condition, Facts, first_lapse
from watchbill.fold.alerts.conditions.staffing import VACANT
from watchbill.fold.presence import Activity
from watchbill.fold.roles.role import Role
from watchbill.fold.roles.wanted import (
    after_active,
)
from watchbill.fold.times import MINUTE, NEVER, stamp

# By default mail must be done within the SLA, but a short SLA is about liveness and not about work.
LEAST_RESPONSE_SECONDS = 15.0 * MINUTE


class Unserved(Condition):
    """The role is held, but its mail is not getting done."""

    covered_by = VACANT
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
            times += [first_lapse(role, NEVER), *(each.until for each in role.stopping)]
        if stuck := _stuck_since(role):
            times.append(max(self._due(role, min(stuck)), first_lapse(role, NEVER)))
        return min(times, default=NEVER)

    def is_resolved(self, role: Role, now: datetime) -> bool:
        """Late mail is still late when its holder has left."""
        late = now > self._mail_due(role)
        return not (self.applies_to(role) and (late or self.condition_since(role, now)))

    def could_end_at(self, role: Role) -> datetime:
        return first_lapse(role, NEVER) if _stuck_since(role) else NEVER

    def facts(self, role: Role) -> Facts:
        box, causes = role.mailbox, []
        if box.set_aside:
            why = f" (last failure: {box.set_aside_for})" if box.set_aside_for else ""
            causes.append(f"{_messages_are(box.set_aside)} set aside after failing too often{why}")
        if self._stuck_due(role) < NEVER:
            said = {f"{a.state}{f' ({a.reason})' * bool(a.reason)}" for a in _activities(role)}
            causes.append(f"every holder is {' or '.join(sorted(said)[:NAMES_SHOWN])}")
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


def _messages_are(count: int) -> str:
    return "1 message is" if count == 1 else f"{count:,} messages are"


def _activities(role: Role) -> list[Activity]:
    return [each.activity for each in role.holders if each.activity]


def _stuck_since(role: Role) -> list[datetime]:
    """Since when each holder that is blocked or limited has been so."""
    return [each.since for each in _activities(role) if each.is_stuck]
