"""How well a role was attended during a window of time."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta

import msgspec

from watchbill.fold.names import identity
from watchbill.fold.roles.change import RoleChange
from watchbill.fold.roles.events import Event, EventKind
from watchbill.fold.roles.role import Role, Status
from watchbill.fold.roles.run_counts import RunCounts
from watchbill.fold.roles.timeline import follows, spans_backwards

# What time in each status adds to coverage, which is the mean of these over the window. Time in
# any other status is left out, and None means that there is no coverage to give.
CREDIT = {Status.HELD: 1, Status.CONTESTED: 1, Status.VACANT: 0, Status.UNKNOWN: None}
ATTENDED = tuple(status for status, credit in CREDIT.items() if credit)
UNATTENDED = (Status.VACANT, Status.DORMANT)
# A release or eviction may remove a lease that had already lapsed, and its event does not say so.
REMOVALS = (EventKind.RELEASED, EventKind.EVICTED)
ENDINGS = (*REMOVALS, EventKind.LAPSED, EventKind.HANDED_OFF)


class Coverage(msgspec.Struct, frozen=True, kw_only=True):
    """When the role's record cannot be read, all its figures are null."""

    team: str
    role: str
    status: Status
    # Held over held plus vacant. Null if there was neither, or if any of the window is unknown.
    coverage: float | None = None
    # Includes the contested time.
    held_seconds: float | None = None
    contested_seconds: float | None = None
    vacant_seconds: float | None = None
    parked_seconds: float | None = None
    unknown_seconds: float
    longest_gap_seconds: float | None = None
    # Each stretch of vacant time counts, whether or not it raised an alert.
    vacancies: int | None = None
    escalations: int | None = None
    recoveries: int | None = None
    mean_recovery_seconds: float | None = None
    holders: tuple[str, ...] | None = None
    warnings: tuple[str, ...] = ()
    since: datetime
    at: datetime
    # The incidents of any kind that were open in the window, and the pages that went out in it.
    # They stand last, so that the earlier columns of the CSV keep their places.
    incidents: int | None = None
    pages: int | None = None
    # The rest are for a role with a schedule. Each time of it had a run that began within the SLA,
    # or one that began later, or none. A run that failed is also one of the first two.
    runs_on_time: int | None = None
    runs_late: int | None = None
    runs_failed: int | None = None
    runs_missed: int | None = None
    mean_run_seconds: float | None = None
    longest_run_seconds: float | None = None
    # The end of the window. `status` is as of `at`.
    until: datetime | None = None


def needed_events(newest_first: Iterable[Event], since: datetime) -> Iterator[Event]:
    """The window's events, and earlier ones about a vacancy or lease that began before it."""
    reach, deleted_while_held = since, False
    for event in newest_first:
        yield event
        if event.at >= since and event.kind in REMOVALS:
            reach = min(reach, event.refreshed_at or reach)
        if event.at >= since and event.kind is EventKind.DELETED:
            deleted_while_held = event.was in ATTENDED
        deleted_while_held &= event.was in ATTENDED
        mid_vacancy = event.was in UNATTENDED and event.status in UNATTENDED
        if event.at < reach and not mid_vacancy and not deleted_while_held:
            return


def coverage(
    role: Role, change: RoleChange, newest_first: Iterable[Event], since: datetime, until: datetime
) -> Coverage:
    """`newest_first` is what `needed_events` picks. It is read once, and none of it is kept."""
    until = max(since, min(until, change.now))
    recoveries, holders = _Recoveries(since), _Holders(since)
    runs = RunCounts(change.role, since, until, change.now)
    counts: Counter[EventKind] = Counter()

    def tallied(event: Event) -> Event:
        went_nowhere = event.kind is EventKind.PAGED and not event.told
        # A later event counts only for a lease or an incident that had begun by the window's end.
        if min(event.at, event.since or event.at) <= until:
            counts[event.kind] += event.at >= since and not went_nowhere
            holders.add(event)
        if event.at <= until:
            recoveries.add(event)
        runs.add(event)
        return event

    for event in reversed(change.events):
        tallied(event)
    lengths: defaultdict[Status | None, timedelta] = defaultdict(timedelta)
    longest_gap, vacancies, vacant = 0.0, 0, False
    for span in spans_backwards(role, change, map(tallied, newest_first), since):
        if (span := span._replace(end=min(span.end, until))).seconds <= 0:
            continue
        lengths[span.status] += span.end - span.start
        if span.status is Status.VACANT:
            longest_gap = max(longest_gap, span.seconds)
            vacancies += not vacant
        # A vacancy that a park or a night interrupts is still one.
        if span.status is not Status.DORMANT:
            vacant = span.status is Status.VACANT
    recoveries.close()

    def total(*statuses: Status) -> float:
        return sum((lengths[status] for status in statuses), timedelta()).total_seconds()

    held, counted, unknown = total(*ATTENDED), total(*CREDIT), total(Status.UNKNOWN)
    return Coverage(
        team=role.team,
        role=role.name,
        status=change.status or Status.VACANT,
        coverage=held / counted if counted and not unknown else None,
        held_seconds=held,
        contested_seconds=total(Status.CONTESTED),
        vacant_seconds=total(Status.VACANT),
        parked_seconds=total(Status.DORMANT),
        unknown_seconds=unknown,
        longest_gap_seconds=longest_gap,
        vacancies=vacancies,
        escalations=recoveries.escalations,
        recoveries=recoveries.count,
        mean_recovery_seconds=recoveries.seconds / recoveries.count if recoveries.count else None,
        holders=holders.names(change.role, until),
        since=since,
        until=until,
        at=change.now,
        incidents=counts[EventKind.RECOVERED]
        + sum(not each.subject and each.opened_at <= until for each in change.role.incidents),
        pages=counts[EventKind.PAGED],
        **runs.fields(),
    )


class _Recoveries:
    """The vacant time from each vacancy's first escalation to the claim that ended it.

    Events are added newest first.
    """

    def __init__(self, since: datetime) -> None:
        self.escalations, self.count, self.seconds = 0, 0, 0.0
        self._since = since
        self._later: Event | None = None
        # The vacant time from the last event added, and from the earliest escalation, to the claim.
        self._vacant: timedelta | None = None
        self._waited: timedelta | None = None

    def add(self, event: Event) -> None:
        later, self._later = self._later, event
        escalated = event.kind is EventKind.ESCALATED
        self.escalations += escalated and event.at >= self._since
        if later is None or event.status not in UNATTENDED or not follows(event, later):
            self.close()
            return
        if later.status in ATTENDED and later.at >= self._since:
            self._vacant = timedelta()
        if self._vacant is not None and event.status is Status.VACANT:
            self._vacant += later.at - event.at
            if escalated:
                self._waited = self._vacant

    def close(self) -> None:
        """No earlier event belongs to the vacancy."""
        if self._waited is not None:
            self.count += 1
            self.seconds += self._waited.total_seconds()
        self._vacant = self._waited = None


class _Holders:
    """Everyone who had a valid token at some time in the window. Events are added newest first."""

    def __init__(self, since: datetime) -> None:
        self._since = since
        # The newest event that settles it decides for each agent. None means not a holder.
        self._settled: dict[str, str | None] = {}
        # These tokens' agents count, unless an earlier event shows that the lease had lapsed.
        self._removed: dict[int | None, str] = {}
        self._deleted = False

    def add(self, event: Event) -> None:
        if event.kind is EventKind.LAPSED:
            self._removed.pop(event.token, None)
        before = event.at < self._since
        if event.agent and not self._deleted and identity(event.agent) not in self._settled:
            if before and (event.kind in ENDINGS or event.token is None):
                self._settled[identity(event.agent)] = None
            elif _had_token(event) and event.kind not in REMOVALS:
                self._settled[identity(event.agent)] = event.agent
            # The lapse may have been pruned, but a role that was unattended had no fresh lease.
            elif _had_token(event) and event.was not in UNATTENDED:
                self._removed[event.token] = event.agent
        self._deleted |= before and event.kind is EventKind.DELETED

    def names(self, role: Role, until: datetime) -> tuple[str, ...]:
        found = {key: name for key, name in self._settled.items() if name}
        found |= {identity(name): name for name in reversed(self._removed.values())}
        found |= {
            identity(lease.agent): lease.agent for lease in role.granted if lease.since <= until
        }
        return tuple(found[key] for key in sorted(found))


def _had_token(event: Event) -> bool:
    # If the lease is older than this event, it had a token until the role turned exclusive.
    demoted = event.kind is EventKind.CONTESTED and (event.since or event.at) < event.at
    return event.token is not None or demoted
