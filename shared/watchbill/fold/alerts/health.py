"""What makes a team unhealthy, and what fixes it. `check` decides from here."""

import shlex
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from enum import StrEnum

import msgspec

from watchbill.fold.alerts.heartbeat import MISSED_INTERVALS, STAND_IN_SECONDS, Source, gone_quiet
from watchbill.fold.alerts.incident import IncidentState, IncidentStatus
from watchbill.fold.alerts.monitoring import MonitoringState, Secret, SinkSeen, Subscription
from watchbill.fold.alerts.outbox import Backlog, BacklogState
from watchbill.fold.alerts.sinks import Reach
from watchbill.fold.inbox import addressed_role, role_address
from watchbill.fold.names import arguments, distinct, identity
from watchbill.fold.roles.role import Status
from watchbill.fold.roles.status import RoleStatus, RoleTrouble
from watchbill.fold.times import HOUR, after, age, spell_duration, stamp

UNDELIVERED_SECONDS = HOUR
TEAM_PARKED = "team_parked"
GET_A_SCHEDULE = (
    "run `watchbill serve`, or `watchbill escalate --every 1m` from cron, or deploy the stack and "
    "allow a minute for its first sweep"
)


class Level(StrEnum):
    """In order, from the mildest to the worst."""

    WARNING = "warning"
    UNHEALTHY = "unhealthy"
    UNKNOWN = "unknown"


class Finding(msgspec.Struct, frozen=True, kw_only=True):
    level: Level
    kind: str
    detail: str
    fix: str
    role: str | None = None
    sink: str | None = None


class TeamSnapshot(msgspec.Struct, frozen=True, kw_only=True):
    """All that was read about a team."""

    team: str
    watch: MonitoringState
    roles: tuple[RoleStatus, ...]
    backlogs: tuple[Backlog, ...]

    @property
    def checked(self) -> int:
        """A name that has only mail is listed, but is no role."""
        return sum(role.exists for role in self.roles)


class Health(msgspec.Struct, frozen=True, kw_only=True):
    team: str
    at: datetime
    healthy: bool
    # False if it could not tell. Then it is not healthy either.
    known: bool
    checked: int
    problems: tuple[Finding, ...]
    warnings: tuple[Finding, ...]


def check(snapshot: TeamSnapshot, required: Sequence[str] = ()) -> Health:
    found = [*no_roles(snapshot, Level.UNKNOWN), *trouble_findings(snapshot, required)]
    return health_of(snapshot.team, snapshot.watch.at, snapshot.checked, found)


def schedule_finding(watch: MonitoringState, could_page: bool = True) -> Finding | None:
    heartbeat = watch.last(Source.SCHEDULE)
    fix = "look at the stack's schedule and logs, or start `watchbill serve` or the cron job again"
    if Source.SCHEDULE in watch.unreadable_sweeps:
        level, detail = Level.UNKNOWN, "the record of the scheduled sweep cannot be read"
    elif heartbeat is None:
        stand_in, fix = _stand_in(watch), GET_A_SCHEDULE
        level = Level.UNHEALTHY if could_page and not stand_in else Level.WARNING
        detail = "no scheduled sweep has ever run, so " + (
            f"alerts wait for the next {stand_in} sweep"
            if stand_in
            else "no alert goes out by itself"
        )
    elif gone_quiet(heartbeat.at, heartbeat.every_seconds, watch.at):
        level = Level.UNHEALTHY
        detail = (
            f"the scheduled sweep last ran {age(heartbeat.at, watch.at)} ago, and has missed "
            f"{MISSED_INTERVALS} or more intervals of "
            f"{spell_duration(heartbeat.every_seconds or 0)}"
        )
    else:
        return None
    return Finding(level=level, kind="schedule", detail=detail, fix=fix)


def _stand_in(watch: MonitoringState) -> Source | None:
    """A sweeper that is not the schedule, and has run lately."""
    for source, seconds in STAND_IN_SECONDS.items():
        if (last := watch.last(source)) and watch.at <= after(last.at, seconds):
            return source
    return None


def health_of(team: str, at: datetime, checked: int, findings: Sequence[Finding]) -> Health:
    problems = tuple(each for each in findings if each.level is not Level.WARNING)
    return Health(
        team=team,
        at=at,
        healthy=not problems,
        known=all(each.level is not Level.UNKNOWN for each in problems),
        checked=checked,
        problems=problems,
        warnings=tuple(each for each in findings if each.level is Level.WARNING),
    )


def no_roles(snapshot: TeamSnapshot, level: Level) -> Iterator[Finding]:
    if not snapshot.checked:
        fix = f"check the name, or run `watchbill roles define {arguments(snapshot.team, 'ROLE')}`"
        yield Finding(
            level=level, kind="no_roles", detail=f"team/{snapshot.team} has no roles", fix=fix
        )


def trouble_findings(snapshot: TeamSnapshot, required: Sequence[str]) -> Iterator[Finding]:
    if fault := snapshot.watch.write_fault:
        yield Finding(
            level=Level.UNHEALTHY,
            kind="store",
            detail=f"the store cannot be written, so no alert goes out: {fault}",
            fix="free space on the disk of WATCHBILL_HOME, or resume or end the stopped command",
        )
    yield from _team_park(snapshot)
    missing = {identity(name): name for name in required}
    reach = Reach(snapshot.watch.sinks)
    for role in snapshot.roles:
        yield from _role_findings(role, missing.pop(identity(role.role), None) is not None)
        yield from _unheard(role, reach, snapshot.watch.fallback)
    for name in missing.values():
        yield Finding(
            level=Level.UNHEALTHY,
            kind="required",
            role=name,
            detail=f"required role {name} does not exist",
            fix=f"check the name, or run `watchbill roles define {arguments(snapshot.team, name)}`",
        )
    yield from secret_findings(snapshot.watch)
    yield from _undelivered(snapshot)
    if damaged := snapshot.watch.unreadable_sinks:
        yield Finding(
            level=Level.UNHEALTHY,
            kind="damaged",
            detail=f"{damaged} of the sinks cannot be read, so get no alerts",
            fix="run `watchbill sinks list`",
        )
    if found := schedule_finding(snapshot.watch, any(role.registered for role in snapshot.roles)):
        yield found


def _team_park(snapshot: TeamSnapshot) -> Iterator[Finding]:
    """A team that raises no alerts reads as healthy, so a forgotten park must not be silent."""
    ends = filter(None, (role.team_parked_until for role in snapshot.roles))
    if (until := max(ends, default=snapshot.watch.at)) > snapshot.watch.at:
        yield Finding(
            level=Level.WARNING,
            kind=TEAM_PARKED,
            detail=f"team/{snapshot.team} is parked until {stamp(until)}, so its alerts are held",
            fix=f"to end that, run `watchbill teams unpark {arguments(snapshot.team)}`",
        )


def _role_findings(role: RoleStatus, required: bool) -> Iterator[Finding]:
    ongoing = [each for each in role.incidents or () if each.state is not IncidentState.RECOVERING]
    for trouble in role.all_troubles:
        own = [each for each in ongoing if each.kind == trouble.kind]
        yield _role_finding(role, trouble, own, required)
    for agent in role.running_on or ():
        target = arguments(role.team, role.role)
        yield Finding(
            level=Level.WARNING if role.holding else Level.UNHEALTHY,
            kind="running_on",
            role=role.role,
            detail=f"role {role.role} keeps a seat for a hold of {agent} that never reported",
            fix="if that hold is gone, run "
            f"`watchbill roles evict --force --agent={shlex.quote(agent)} {target}`",
        )
    if role.registered is False and not role.holding:
        yield from _unwatched_mail(role)
    if required and not role.all_troubles and not role.holding:
        unheld = RoleTrouble(kind="required", word="required", detail=_why_unheld(role))
        yield _role_finding(role, unheld, ongoing, required)


def _unwatched_mail(role: RoleStatus) -> Iterator[Finding]:
    """A role with no document never pages, so only this shows that its work is not being done."""
    if role.mail and (oldest := role.mail.oldest_at):
        late = role.at > after(oldest, (role.sla_hours or 0) * HOUR)
        yield Finding(
            level=Level.UNHEALTHY if late else Level.WARNING,
            kind="unwatched_mail",
            role=role.role,
            detail=f"role {role.role} has no document and no holder, and mail to it has waited "
            f"{age(oldest, role.at)}",
            fix=f"run `watchbill roles define {arguments(role.team, role.role)}` or, if the name "
            f"is a slip, send the mail again and archive that of {role_address(role.role)}",
        )


def _why_unheld(role: RoleStatus) -> str:
    if offers := ", ".join(each.agent for each in role.granted):
        return f"not taken up: it is kept for {offers}, who has yet to claim it"
    refused = role.status is Status.HELD
    return "not taken up: its only claim was refused" if refused else role.status


def _unheard(role: RoleStatus, reach: Reach, fallback: str | None) -> Iterator[Finding]:
    """Names in the chain with no sink. An `@ROLE` is left to `doctor`, as its holders change."""
    places = [("has maintainer", role.maintainer, "--maintainer NAME")] + [
        ("escalates to", name, "--escalate-to NAME,...")
        for name in distinct(*role.escalate_to or ())
    ]
    if role.registered and not role.maintainer and not role.escalate_to:
        places = [("has no maintainer, so pages", fallback, "--maintainer NAME")]
    for place, name, option in places:
        if name and not addressed_role(name) and not reach.has_sink(name):
            yield Finding(
                level=Level.UNHEALTHY,
                kind="unheard",
                role=role.role,
                detail=f"role {role.role} {place} {name}, who has no sink",
                fix=f"run `watchbill roles define {option} {arguments(role.team, role.role)}`, or "
                f"add a sink with `--maintainer={shlex.quote(name)}`",
            )


def _role_finding(
    role: RoleStatus, trouble: RoleTrouble, incidents: Sequence[IncidentStatus], required: bool
) -> Finding:
    detail, target = trouble.detail, arguments(role.team, role.role)
    fix = f"run `watchbill roles {trouble.command} {target}`" if trouble.command else _restart(role)
    if ack := next((each.ack for each in incidents if each.ack), None):
        detail += f", acknowledged by {ack.by} until {stamp(ack.until)}"
    elif incidents and not trouble.command:
        fix += f", and meanwhile run `watchbill alerts ack {target}`"
    return Finding(
        level=Level.UNKNOWN if role.status is Status.UNKNOWN else Level.UNHEALTHY,
        kind=trouble.word,
        role=role.role,
        detail=f"{'required ' if required else ''}role {role.role} is {detail}",
        fix=fix,
    )


def _restart(role: RoleStatus) -> str:
    last = f" (last held by {role.last_ending.agent})" if role.last_ending else ""
    return f"start its agent{last}" + (f" as {role.runbook} says" if role.runbook else "")


def secret_findings(watch: MonitoringState) -> Iterator[Finding]:
    """What only a sweeper can find out: whether each sink has an address that works."""
    for sink in watch.sinks:
        yield from _subscription_findings(sink)
        if sink.secret is Secret.UNUSABLE:
            level = Level.UNHEALTHY
            detail = f"no alert can leave for sink {sink.name}: its secret is missing or damaged"
            fix = (
                f"restore the secret, or run `watchbill sinks add {sink.name} --replace` with its "
                "kind, URL and other options"
            )
        elif sink.secret is Secret.UNREADABLE:
            level, detail = Level.UNKNOWN, f"the secret of sink {sink.name} cannot be read"
            fix = (
                "check the permissions on the folder `sinks` in WATCHBILL_HOME, or on the stack's "
                "SSM parameters"
            )
        else:
            continue
        yield Finding(level=level, kind="secret", sink=sink.name, detail=detail, fix=fix)


def _subscription_findings(sink: SinkSeen) -> Iterator[Finding]:
    fix = (
        "follow the link in the email from AWS, or get a new one with `aws sns subscribe "
        "--protocol email --topic-arn ALERT_TOPIC --notification-endpoint ADDRESS`"
    )
    if sink.subscription is Subscription.UNCONFIRMED:
        level = Level.UNHEALTHY
        detail = "emails no alert or alarm: its address is unconfirmed, suspended or unsubscribed"
    elif sink.subscription is Subscription.PARTLY_CONFIRMED:
        level, detail = Level.WARNING, "has an address that is unconfirmed or suspended"
    elif sink.subscription is Subscription.UNREADABLE:
        level, detail = Level.UNKNOWN, "may reach nobody: SNS did not list its addresses"
        fix = "allow sns:ListSubscriptionsByTopic on the stack's AlertTopic, or use WATCHBILL_URL"
    else:
        return
    detail = f"sink {sink.name} {detail}"
    yield Finding(level=level, kind="subscription", sink=sink.name, detail=detail, fix=fix)


def _undelivered(snapshot: TeamSnapshot) -> Iterator[Finding]:
    """One finding for each sink and kind of failure, however many roles it touches."""
    now = snapshot.watch.at
    parked = {identity(role.role) for role in snapshot.roles if _is_suppressed(role)}
    groups: dict[tuple[str, BacklogState, Level], list[Backlog]] = defaultdict(list)
    for each in snapshot.backlogs:
        held = each.standing is BacklogState.PARKED or identity(each.role) in parked
        waiting = each.since is not None and not held
        late = waiting and now >= after(each.since or now, UNDELIVERED_SECONDS)
        if late or each.standing in (BacklogState.FAILED, BacklogState.DAMAGED):
            groups[each.sink, each.standing, Level.UNHEALTHY].append(each)
        elif waiting and each.standing is BacklogState.RETRYING:
            groups[each.sink, each.standing, Level.WARNING].append(each)
    for (sink, standing, level), backlogs in groups.items():
        about = f"alerts about {_some(each.role for each in backlogs)}"
        waited = age(min(each.since or now for each in backlogs), now)
        mend = f"mend the sink, then run `watchbill sinks retry {sink}`"
        dismiss = f"`watchbill sinks dismiss {sink} --team={shlex.quote(snapshot.team)}`"
        detail, fix = {
            BacklogState.WAITING: (f"has waited {waited} for {about}", "run `watchbill escalate`"),
            BacklogState.RETRYING: (f"has not taken {about} for {waited}", mend),
            BacklogState.FAILED: (f"never got {about}", f"{mend}, or {dismiss}"),
            BacklogState.DAMAGED: (f"may have missed {about}", f"run {dismiss}"),
        }[standing]
        why = f": {backlogs[0].error}" if backlogs[0].error else ""
        yield Finding(
            level=level, kind="undelivered", sink=sink, detail=f"sink {sink} {detail}{why}", fix=fix
        )


def _is_suppressed(role: RoleStatus) -> bool:
    """Whether a park or its hours hold its alerts back. A role that is held can be failing."""
    return role.status is Status.DORMANT or bool(role.quiet_until and role.incidents)


def _some(names: Iterable[str]) -> str:
    first, *rest = names
    return f"{first} and {len(rest)} more" if rest else first
