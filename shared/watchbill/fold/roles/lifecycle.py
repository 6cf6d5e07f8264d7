"""What an operator does to a role: give it a document, park it, delete it."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

import msgspec
from msgspec.structs import replace

from watchbill.fold.alerts.incident import Restart
from watchbill.fold.errors import BadInput, NotFound, Unreadable
from watchbill.fold.names import identity
from watchbill.fold.notes import Note, Remark
from watchbill.fold.record import recast
from watchbill.fold.roles import leaving
from watchbill.fold.roles.change import RoleChange
from watchbill.fold.roles.config import RoleConfig
from watchbill.fold.roles.ending import Cause, Ending, Running
from watchbill.fold.roles.events import EventKind, Events
from watchbill.fold.roles.role import Role, unused
from watchbill.fold.roles.runs import first_runs, follow_schedule
from watchbill.fold.roles.tenure import (
    UNKNOWN_HOLDER,
    Contending,
    Granted,
    RunningOn,
    Stopping,
    Unstopped,
    granted_phase,
)
from watchbill.fold.times import after, parse_time, stamp
from watchbill.fold.zones import zone_of

# A deletion retires the claims of this many leases, as it is one write, which has a limit.
LEASES_SPENT = 25


def define(
    change: RoleChange, config: RoleConfig, kind: EventKind = EventKind.DEFINED, detail: str = ""
) -> None:
    """Put the next revision of the role's document in force."""
    role = change.role
    if config.dormant_until != role.config.dormant_until:
        change.update(parked_by_command=False)
    if identity(config.maintainer or "") != identity(role.config.maintainer or ""):
        # The new maintainer has yet to hear of the open incidents.
        change.update(incidents=tuple(each.after(Restart()) for each in role.incidents))
    change.update(exists=True, defined=config, revision=role.revision + 1, unread_import=None)
    missed = follow_schedule(change, role)
    if role.defined is None or (role.runs and not change.role.runs):
        change.update(unattended_since=change.now)
    change.record(kind, detail=detail or f"revision {change.role.revision}", missed=missed)
    turned_exclusive = change.role.exclusive and not role.exclusive
    if turned_exclusive:
        end_tokens(change)
    # A shorter SLA may have ended leases just now.
    change.settle(change.now)
    if turned_exclusive:
        grant_newest(change)


def side_effects(before: Role, change: RoleChange) -> Iterator[Note]:
    """What a new document did that its writer may not have meant."""
    role = change.role
    if role.exclusive and not before.exclusive and role.granted:
        yield Remark.TOKENS_ENDED(holder=role.granted[0].agent, status=change.status)
    lapses = (each for each in change.events if each.kind is EventKind.LAPSED)
    if agents := ", ".join(str(each.agent) for each in lapses if each.at == change.now):
        yield Remark.SLA_ENDED_LEASES(agents=agents)
    parked_until = before.config.dormant_until
    if parked_until and parked_until > change.now and role.config.dormant_until is None:
        yield Remark.NO_LONGER_PARKED()


def end_tokens(change: RoleChange) -> None:
    """Make every fresh lease a contender.

    A hold ends with its token, so its lease goes. So does that of a waiter that may have died.
    """
    for lease in change.role.fresh_leases:
        if lease.supervised or (isinstance(lease, Granted) and lease.ends_by):
            leaving.put_out(change, lease, Cause.REDEFINED, "the role turned exclusive")
        else:
            change.grant(lease, Contending)


def grant_newest(change: RoleChange) -> None:
    """Pick the one holder of a role that has become exclusive."""
    fresh = sorted(change.role.fresh_leases, key=lambda lease: lease.refreshed_at)
    if not fresh:
        return
    if change.role.awaited(fresh[-1].agent):
        for contender in fresh:
            change.record(EventKind.CONTESTED, contender, detail="an earlier holder is stopping")
        leaving.tell_contenders(change)
        return
    holder = change.grant(replace(fresh[-1], ends_by=None), granted_phase(fresh[-1]))
    change.update(unattended_since=max(change.role.unattended_since, holder.refreshed_at))
    change.record(EventKind.CLAIMED, holder, detail="the newest lease of a role turned exclusive")
    for contender in fresh[:-1]:
        change.record(EventKind.CONTESTED, contender, detail=f"held by {holder.agent}")
    change.forgive_failures(change.now)


def park(change: RoleChange, until: datetime) -> None:
    """Leave the role unattended, without alerts. Such a park outlasts a new document."""
    _require_future(until, change.now)
    _set_park(change, until, EventKind.PARKED, f"until {stamp(until)}")
    change.update(parked_by_command=True)


def unpark(change: RoleChange) -> None:
    _set_park(change, None, EventKind.UNPARKED)
    park_with_team(change, None)


def park_end(
    until: str | None, for_seconds: float | None, now: datetime, timezone: str | None = None
) -> datetime:
    zone = zone_of(timezone)
    end = after(now, for_seconds or 0) if until is None else parse_time("until", until, zone)
    _require_future(end, now)
    return end


def _require_future(until: datetime, now: datetime) -> None:
    if until <= now:
        raise BadInput(f"until is in the past (it is now {stamp(now)}); give a later time")


def park_with_team(change: RoleChange, until: datetime | None) -> None:
    """Follow the team's park, or its end if `until` is None. The role's own park is apart."""
    role, before, now = change.role, change.role.team_parked_until, change.now
    if max(before or now, now) != max(until or now, now):
        change.update(team_parked_until=until)
        kind, detail = EventKind.UNPARKED, "the team's park no longer covers it"
        if until and until > now:
            kind, detail = EventKind.PARKED, f"with its team, until {stamp(until)}"
        change.record(kind, detail=detail, missed=follow_schedule(change, role))


def _set_park(
    change: RoleChange, until: datetime | None, kind: EventKind, detail: str = ""
) -> None:
    role = change.role
    if role.unread_import:
        raise Unreadable(role.unread_import.cause)
    if role.defined is None:
        raise NotFound(Remark.NOTHING_TO_PARK(role=role.name, team=role.team))
    if until != role.defined.dormant_until:
        define(change, replace(role.defined, dormant_until=until), kind, detail)


def standing_park(change: RoleChange) -> datetime | None:
    """The end of a park that was set by command and still runs, and so survives a new document."""
    until = change.role.config.dormant_until
    return until if change.role.parked_by_command and until and until > change.now else None


def delete(change: RoleChange) -> None:
    """End the document and every lease. The counters stay, so that nothing is ever reused."""
    role = change.role
    if not role.exists:
        hint = "; it is listed until its mail is archived" if role.is_listed else ""
        raise NotFound(f"no role {role.name} in team/{role.team}{hint}")
    for holder in role.granted:
        change.end(holder, Cause.DELETED)
    for lease in role.leases[-LEASES_SPENT:]:
        change.spend_claims(lease)
    change.role = _tombstone(change.role)
    change.record(EventKind.DELETED)


def _tombstone(role: Role) -> Role:
    return replace(
        unused(role.team, role.name, role.written_at),
        revision=role.revision,
        last_token=role.last_token,
        marker=role.marker,
        incidents=role.incidents,
        tenures=tuple(role.unreported),
        events=role.events,
        mailbox=role.mailbox,
    )


def running_holds(role: Role) -> tuple[Running, ...]:
    """What the history keeps of the holds on a role, in case its record is damaged."""
    holding = (
        Running(
            agent=lease.agent,
            token=lease.token,
            session=lease.session,
            # The refresh that lifts `ends_by` is no event, so the history allows for it now.
            seconds=(
                max(lease.promised_until, role.own_expiry(replace(lease, ends_by=None)))
                - lease.refreshed_at
            ).total_seconds(),
            exclusive=role.exclusive,
            runs_on=bool(lease.seatless_at) or (lease.runs_on and not role.config.seats),
        )
        for lease in role.holders
        if lease.promised_until
    )
    return (*holding, *(recast(each, Running, runs_on=True) for each in role.running_on))


def still_working(
    last: Events, now: datetime, cause: Cause = Cause.REDEFINED
) -> tuple[Unstopped, ...]:
    """The work that a repaired role waits for. Any hold may have renewed just before `now`."""
    cut_off = (
        Stopping(
            ending=Ending(agent=hold.agent, until=now, cause=cause, token=hold.token),
            session=hold.session,
            until=after(now, hold.seconds),
            exclusive=hold.exclusive,
        )
        for hold in last.holds
        if hold.seconds
    )
    running_on = (recast(hold, RunningOn) for hold in last.holds if hold.runs_on)
    return (*last.stopping, *cut_off, *running_on)


def wait_for_unknown_work(change: RoleChange, until: datetime | None) -> None:
    """After a restore or an import, work that the store never saw may have any seat or message."""
    ending = Ending(agent=UNKNOWN_HOLDER, until=change.now, cause=Cause.RESTORED)
    waits_until = (each.until for each in change.role.stopping if each.ending == ending)
    if until and until > max(waits_until, default=change.now) and change.role.is_contended:
        change.renew(Stopping(ending=ending, session="", until=until, exclusive=True))


def set_back(role: Role, now: datetime) -> Role:
    """The record as if a clock that was ahead had written it now. What had time left keeps it."""
    if role.written_at <= now:
        return role
    ahead = role.written_at - now

    def moved(value: Any) -> Any:
        if isinstance(value, datetime):
            return max(now, value - ahead) if value > now else value
        if isinstance(value, tuple):
            return tuple(map(moved, value))
        if isinstance(value, msgspec.Struct) and not isinstance(value, RoleConfig):
            fields = msgspec.structs.asdict(value)
            return replace(value, **{name: moved(each) for name, each in fields.items()})
        return value

    # A marker for a day to come would mute that day's notice.
    marker = role.marker if role.marker and role.marker <= now.date() else None
    # The times of a schedule do not move with the clock.
    runs = role.runs if role.runs and role.runs.due_at <= now else first_runs(role, now)
    shifted: Role = moved(role)
    return replace(shifted, marker=marker, team_parked_until=role.team_parked_until, runs=runs)
