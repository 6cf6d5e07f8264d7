"""A role comes back from a backup or an export. Any of its leases may have ended since."""

from collections.abc import Iterable, Sequence
from datetime import datetime

from msgspec.structs import replace

from watchbill.fold.limits import FRESH_LEASES
from watchbill.fold.outages import Outage
from watchbill.fold.roles import claims, queue
from watchbill.fold.roles.change import RoleChange
from watchbill.fold.roles.ending import Cause, Ending
from watchbill.fold.roles.events import EventKind, Events
from watchbill.fold.roles.leaving import put_out
from watchbill.fold.roles.lifecycle import running_holds, set_back, still_working
from watchbill.fold.roles.role import Role
from watchbill.fold.roles.tenure import (
    Contending,
    Ended,
    Granted,
    Lease,
    Tenure,
    Unstopped,
    granted_phase,
)

DETAIL = "restored from a backup"


def restored(saved: Role, taken_at: datetime, current: Role | None, now: datetime) -> RoleChange:
    """`current` is the role in the store that is being replaced, if it can be read there."""
    then = RoleChange(set_back(saved, taken_at), taken_at)
    # What was taken then may have been finished since, and the restore is no fault of a message's.
    if then.role.mailbox.taken:
        then.update(mailbox=then.role.mailbox.kept_by((), None, taken_at, 0))
    if current is None:
        return _with_seats_emptied(then, now)
    live = RoleChange(set_back(current, now), now).role
    # Today's holders go on, unless they were granted under another limit than the backup's.
    fits = saved.exists and live.config.seats == saved.config.seats
    arriving = {(each.agent, each.token): each for each in live.fresh_leases if fits}
    for lease in then.role.fresh_leases:
        if going_on := arriving.pop((lease.agent, lease.token), None):
            then.renew(going_on)
        else:
            put_out(then, lease, Cause.EVICTED, DETAIL)
    then.update(last_token=max(saved.last_token, live.last_token))
    others: Sequence[Tenure] = live.waiting if fits else _cut_off(live, now)
    _replace_all_but_leases(then, [*live.unreported, *others])
    change = _brought_up_to(then, now)
    for lease in sorted(arriving.values(), key=lambda each: isinstance(each, Contending)):
        kind = EventKind.CLAIMED if isinstance(lease, Granted) else EventKind.CONTESTED
        change.record(kind, change.renew(lease), detail=DETAIL)
    for entry, _ in live.mailbox.taken:
        change.update(mailbox=change.role.mailbox.with_entry(entry))
    if fits and live.exists:
        change.update(unattended_since=max(change.role.unattended_since, live.unattended_since))
    if live.runs and live.schedule == saved.schedule:
        # The runs since the backup have happened.
        change.update(runs=live.runs)
    # The backup's SLA may be shorter than the one that these leases were granted under.
    change.settle(now)
    return change


def _with_seats_emptied(then: RoleChange, now: datetime) -> RoleChange:
    """Nothing says who has the seats and the mail today, so nobody keeps any."""
    if then.role.is_contended:
        stopping = [*then.role.stopping, *_cut_off(then.role, now)]
        for lease in then.role.fresh_leases:
            put_out(then, lease, Cause.EVICTED, DETAIL)
        _replace_all_but_leases(then, stopping)
        then.update()
    return _brought_up_to(then, now)


def _replace_all_but_leases(change: RoleChange, tenures: Iterable[Tenure]) -> None:
    for each in change.role.tenures:
        if not isinstance(each, Lease):
            change.end(each)
    for each in tenures:
        change.renew(each)


def _cut_off(role: Role, now: datetime) -> tuple[Unstopped, ...]:
    """Each hold, or a successor like it, may have renewed just before `now`."""
    holds = Events(role=role.name, events=(), holds=running_holds(role))
    return still_working(holds, now, Cause.EVICTED)


def _brought_up_to(then: RoleChange, now: datetime) -> RoleChange:
    # No hold could renew a lease in the backup.
    change = RoleChange(then.finished(), now, lambda: [Outage(then.now, now)])
    change.events[:0] = then.events
    change.changed = then.changed
    return change


def retire_tokens(change: RoleChange) -> None:
    """An imported holder of a seat gets a new token, as the old one may have ended since."""
    for lease in change.role.granted if change.role.config.seats else ():
        renewed = change.grant(lease, granted_phase(lease))
        change.record(EventKind.IMPORTED, renewed, detail="restored with a new token")


def admit(change: RoleChange, lease: Lease) -> str | None:
    """Take an imported lease as a claim that was made at its own time. If not, say why."""
    role, agent = change.role, lease.agent
    end = lease.lapsed_at if isinstance(lease, Ended) else role.own_expiry(lease)
    kind: EventKind | None = None
    if own := claims.fresh_lease(role, agent):
        # The tenure that runs here goes on, under its own session and token.
        lease = change.renew(replace(own, refreshed_at=lease.refreshed_at, summary=lease.summary))
    elif isinstance(lease, Ended) or end < change.now:
        if role.unread_import and role.unread_import.document:
            # The unreadable document may set a longer SLA, and a lapse cannot be undone.
            return None
        change.end(change.grant(lease, Contending), Cause.LAPSED, lapsed_at=end)
        if role.last_holder is None or role.last_holder.until < end:
            last = Ending(agent=agent, until=end, summary=lease.summary, lapsed=True)
            change.update(last_holder=last)
        else:
            change.update(reason=role.reason)
        lease, kind = change.role.leases[-1], EventKind.LAPSED
    elif not claims.has_room(role):
        return f"{agent}'s lease is past the limit of {FRESH_LEASES} fresh ones"
    elif claims.rival(role, agent) or role.awaited(agent):
        lease, kind = change.grant(lease, Contending), EventKind.CONTESTED
    elif queue.has_turn(change, agent, ""):
        terms = replace(lease, ends_by=None)
        lease, kind = change.grant(terms, granted_phase(lease)), EventKind.CLAIMED
    else:
        return f"{agent}'s lease was not imported: no seat is free for it"
    change.update(exists=True)
    if not isinstance(lease, Contending):
        change.update(unattended_since=max(role.unattended_since, lease.refreshed_at))
    if kind:
        change.record(kind, lease, detail="imported")
    return None
