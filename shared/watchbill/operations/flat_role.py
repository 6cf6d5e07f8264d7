"""A role with flags for its phases and states. Exports have this shape, as formats 1 and 2 do.

The fold never sees it: a record is converted as it is read or imported.
"""

from datetime import UTC, date, datetime, time
from typing import Self

import msgspec
from msgspec.structs import replace

from watchbill.fold.alerts.alert import alert_id
from watchbill.fold.alerts.incident import (
    Acknowledge,
    Acknowledged,
    Acknowledgement,
    Due,
    Incident,
    IncidentFacts,
    Open,
    Paging,
    Recovering,
    Resolve,
)
from watchbill.fold.presence import Activity
from watchbill.fold.record import recast
from watchbill.fold.roles.role import Role, RoleFacts
from watchbill.fold.roles.tenure import (
    Contending,
    Ended,
    Holding,
    Lease,
    LeaseTerms,
    Offered,
    RunningOn,
    Stopping,
    Waiting,
)


class FlatLease(LeaseTerms, frozen=True, kw_only=True):
    token: int | None = None
    offered: bool = False
    lapsed_at: datetime | None = None
    promised_until: datetime | None = None
    runs_on: bool = False
    seatless_at: datetime | None = None
    activity: Activity | None = None

    @classmethod
    def of(cls, lease: Lease) -> Self:
        if isinstance(lease, Ended) and lease.supervised:
            return recast(lease, cls, promised_until=lease.lapsed_at)
        return recast(lease, cls)

    def to_tenure(self) -> Lease:
        if self.lapsed_at:
            return recast(self, Ended, supervised=self.promised_until is not None)
        if self.token is None:
            return recast(self, Contending)
        return recast(self, Offered) if self.offered else recast(self, Holding)


class FlatAcknowledgement(Acknowledgement, frozen=True, kw_only=True):
    told: bool = False


class FlatIncident(IncidentFacts, frozen=True, kw_only=True):
    kind: str = "vacant"
    passed: tuple[str, ...] | None = None
    returned_at: datetime | None = None
    acknowledged: Acknowledged | None = None
    # Format 2 stored an acknowledgement in each incident.
    ack: FlatAcknowledgement | None = None
    parked: bool = False
    ended_at: datetime | None = None
    ended_by: str | None = None

    @classmethod
    def of(cls, incident: Incident) -> Self:
        flat = recast(incident, cls, parked=incident.suppressed)
        if isinstance(paging := incident.open_state, Paging):
            flat = replace(flat, passed=paging.passed, returned_at=paging.returned_at)
        if isinstance(ended := incident.state, Recovering):
            flat = replace(flat, ended_at=ended.at, ended_by=ended.by)
        return flat

    def to_incident(self) -> Incident:
        state: Open = Due()
        if self.acknowledged:
            state = self.acknowledged
        elif self.ack:
            untold = None if self.ack.told else recast(self.ack, Acknowledgement)
            state = Acknowledged(at=self.ack.at, untold=untold)
        elif self.passed is not None:
            state = Paging(passed=self.passed, returned_at=self.returned_at)
        incident = recast(self, Incident, state=state, suppressed=self.parked)
        return incident.after(Resolve(self.ended_at, self.ended_by)) if self.ended_at else incident


class FlatRole(RoleFacts, frozen=True, kw_only=True):
    leases: tuple[FlatLease, ...] = ()
    stopping: tuple[Stopping, ...] = ()
    running_on: tuple[RunningOn, ...] = ()
    waiting: tuple[Waiting, ...] = ()
    incidents: tuple[FlatIncident, ...] = ()
    # Only format 1 stored these two, in place of incidents.
    vacancy: FlatIncident | None = msgspec.field(default=None, name="incident")
    contest_alerted: date | None = None

    @classmethod
    def of(cls, role: Role) -> Self:
        return recast(
            role,
            cls,
            leases=tuple(map(FlatLease.of, role.leases)),
            stopping=tuple(role.stopping),
            running_on=tuple(role.running_on),
            waiting=tuple(role.waiting),
            incidents=tuple(map(FlatIncident.of, role.incidents)),
        )

    def to_role(self) -> Role:
        leases = (each.to_tenure() for each in self.leases)
        tenures = (*leases, *self.stopping, *self.running_on, *self.waiting)
        flat = (*self.incidents, *self._format_1_incidents())
        incidents = tuple(each.to_incident() for each in flat)
        role = recast(self, Role, tenures=tenures, incidents=incidents)
        return _with_format_2_ack(role, [each for each in flat if each.ack and not each.ended_at])

    def _format_1_incidents(self) -> list[FlatIncident]:
        incidents = []
        if self.vacancy:
            # Format 1 alerted with each day's marker, and kept no time for that.
            paged_at = datetime.combine(self.marker or self.vacancy.since.date(), time(), UTC)
            incidents.append(replace(self.vacancy, pages=1, passed=(), paged_at=paged_at))
        day = self.contest_alerted
        if day and self.contested_since and day >= self.contested_since.date():
            # PagerDuty knows the contest by the id of its alert, so the recovery must have that id.
            contest = FlatIncident(
                id=alert_id(self.team, self.name, "contested", day),
                kind="contested",
                since=self.contested_since,
                recipients=(),
                pages=1,
                passed=(),
                paged_at=datetime.combine(day, time(), UTC),
            )
            incidents.append(contest)
        return incidents


def _with_format_2_ack(role: Role, acknowledged: list[FlatIncident]) -> Role:
    """The latest acknowledgement of an open incident becomes the role's, and covers them all."""
    acks = (each.ack for each in acknowledged if each.ack)
    if not (ack := max(acks, key=lambda each: each.at, default=None)):
        return role
    missed = [each for each in role.incidents if not each.acknowledged]
    covered = tuple(
        each.after(Acknowledge(ack.at)) if each in missed and ack.until > role.written_at else each
        for each in role.incidents
    )
    return replace(role, ack=recast(ack, Acknowledgement), incidents=covered)
