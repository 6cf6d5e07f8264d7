"""A role with no holder, too few, or too many."""

from datetime import datetime, timedelta

from watchbill.fold.alerts.chain import AGENTS_NAMED
from watchbill.fold.alerts.conditions.row import NAMES_SHOWN, Condition, Facts, Phrase, first_lapse
from watchbill.fold.names import agent_key
from watchbill.fold.roles.role import Role, Status
from watchbill.fold.roles.wanted import (
    needed_from,
    overdue_at,
)
from watchbill.fold.times import NEVER, age, apart, spell_duration

# A contest is paged once it has lasted this long.
CONTEST = timedelta(minutes=15)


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
        return max(overdue_at(role), first_lapse(role, now))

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
        return f"Cause: {cause}; {detail}." if cause else f"Nobody has claimed it, and {detail}."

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


# A vacancy also has a marker and a notice each day, which no other kind has.
VACANT = Vacant("vacant")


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
        return first_lapse(role, NEVER)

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
        shown, rest = others[:NAMES_SHOWN], others[NAMES_SHOWN:]
        lead, joint = ("held by ", " and also") if holder else ("has no holder", ", and is")
        end = f" +{len(rest)} more." if rest else "."
        return (f"is exclusive, {lead}", holder, f"{joint} claimed by ", ", ".join(shown), end)


class Understaffed(Condition):
    """The role has had fewer holders than `min_holders` for its SLA."""

    starts_replacement = True
    covered_by = VACANT
    needs_remark = False

    def condition_since(self, role: Role, now: datetime) -> datetime | None:
        due = overdue_at(role, role.short_since) if role.short_since else NEVER
        return due if now > due else None

    def first_sign_at(self, role: Role) -> datetime | None:
        return role.short_since

    def could_begin_at(self, role: Role, now: datetime) -> datetime:
        if role.config.min_holders <= 1:
            return NEVER
        return overdue_at(role, role.short_since or first_lapse(role, now))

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


def _claimants(role: Role) -> list[str]:
    return sorted(
        (each.agent for each in role.fresh_leases), key=lambda agent: (agent_key(agent), agent)
    )
