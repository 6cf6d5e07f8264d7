"""A role comes from another store, where holds that no export names may still be working."""

from collections.abc import Iterable

from msgspec.structs import replace

from watchbill.fold.record import recast
from watchbill.fold.roles.change import RoleChange
from watchbill.fold.roles.claims import ADOPTION_SECONDS
from watchbill.fold.roles.ending import Running
from watchbill.fold.roles.events import EventKind
from watchbill.fold.roles.lifecycle import wait_for_unknown_work
from watchbill.fold.roles.role import Role
from watchbill.fold.roles.tenure import Holding, Offered, RunningOn
from watchbill.fold.times import after, stamp

# A role's latest commits show how long the leases of its holds are.
RECENT_COMMITS = 100


def longest_lease(holds: Iterable[Running], at_least: float) -> float:
    """How long a hold like any of these may work after its last renewal."""
    return max([at_least, *(each.seconds for each in holds)])


def is_ahead(exported: Role, here: Role) -> bool:
    """Whether the export has news of the role, which only another store can have written."""
    return (
        exported.written_at > here.written_at
        or exported.last_token > here.last_token
        or exported.events > here.events
    )


def keep_running_on(change: RoleChange, exported: Role) -> None:
    """Work that may be running on beside the old store may be doing so beside this one."""
    for each in exported.running_on:
        if each not in change.role.running_on:
            change.renew(each)


def wait_for_old_store(change: RoleChange, before: Role, seconds: float) -> None:
    """Grant no seat and give no message for that long. `before` is the role as it was here.

    An imported holder may have lost the role since the export, so it waits too: its seat is kept
    as an offer, under a new token. A hold that keeps no deadline may run on all the same.
    """
    until = after(change.now, seconds)
    wait_for_unknown_work(change, until)
    # A repair learns of the wait from the history.
    change.record(EventKind.IMPORTED, detail=f"holds elsewhere may run until {stamp(until)}")
    granted_here = {each.token for each in before.granted}
    for lease in change.role.granted:
        if lease.token not in granted_here:
            if isinstance(lease, Holding) and lease.seatless_at:
                change.renew(recast(lease, RunningOn))
            left = (change.role.expiry(lease) - change.now).total_seconds()
            ttl = max(left, seconds + ADOPTION_SECONDS)
            kept = replace(lease, refreshed_at=change.now, ttl_seconds=ttl, ends_by=None)
            offer = change.grant(kept, Offered)
            change.record(EventKind.IMPORTED, offer, detail="offered with a new token")
