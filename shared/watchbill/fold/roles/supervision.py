"""What a role promises to a hold, and what it remembers of work that may still be running."""

from datetime import datetime
from itertools import chain

from msgspec.structs import replace

from watchbill.fold.limits import FRESH_LEASES
from watchbill.fold.names import same
from watchbill.fold.roles.change import RoleChange
from watchbill.fold.roles.ending import Cause, Ending, Failures
from watchbill.fold.roles.role import Role
from watchbill.fold.roles.tenure import UNKNOWN_HOLDER, Ended, Holding, Lease, RunningOn
from watchbill.fold.times import epoch_ms

RUNNING_ON_KEPT = 8


def seat_at_stake(role: Role, agent: str) -> bool:
    """Whether a lapse would give another its seat, or a message that it has taken.

    Sessions of one agent take turns on any role.
    """
    if role.config.seats:
        return True
    names = [each.agent for each in role.waiting] + [by.agent for _, by in role.mailbox.taken]
    return any(same(each, agent) for each in names)


def promised_until(change: RoleChange, lease: Holding) -> datetime:
    """The hold may never hear of a shorter lease, so an earlier promise still stands."""
    return max(lease.promised_until or change.now, change.role.own_expiry(lease))


def seatless_at(change: RoleChange, lease: Holding, staked_at: datetime | None) -> datetime | None:
    """`staked_at` is the time of an answer that told the hold of a seat limit."""
    if not change.role.config.seats:
        return change.now
    # A late copy of a renewal may confirm an answer that a later one has overruled.
    confirmed = staked_at and lease.seatless_at and staked_at > lease.seatless_at
    return None if confirmed else lease.seatless_at


def stake_to_confirm(change: RoleChange, lease: Holding) -> datetime | None:
    """A hold that has run with no seat limit is asked to confirm that it has heard of one."""
    return change.now if lease.seatless_at and change.role.config.seats else None


def may_resume(
    change: RoleChange, agent: str, session: str, token: int, ending: Ending | None
) -> bool:
    """The role may have forgotten the lease. An end on purpose has then retired its claim's id."""
    role = change.role
    if role.defined is None or role.unread_import or role.config.seats:
        return False
    if own := role.lease_of(agent):
        lapsed = isinstance(own, Ended) and (own.token, own.session) == (token, session)
    else:
        # After a restore, the token may be later than any that the role knows.
        issued = token <= max(role.last_token, epoch_ms(change.now))
        lapsed = issued and all(each.token != token for each in role.leases)
    meant = ending and not (ending.resumable and same(ending.agent, agent))
    return lapsed and not (meant or role.awaited(agent))


def welcome_back(change: RoleChange, lapsed: Lease | None, token: int) -> None:
    """A hold that resumes had not vanished, and is no longer out of reach."""
    failures = change.role.failures
    if failures and _counted_in(failures, lapsed):
        count = failures.count - 1
        change.update(failures=replace(failures, count=count) if count else None)
    heard_from(change, token)
    change.update(last_token=max(change.role.last_token, token))


def heard_from(change: RoleChange, token: int) -> None:
    """The hold with this token is no longer running on."""
    for each in change.role.running_on:
        if token == each.token or (token,) == each.merged:
            change.end(each)
        elif token in each.merged:
            change.renew(replace(each, merged=tuple(e for e in each.merged if e != token)))


def _counted_in(failures: Failures, lease: Lease | None) -> bool:
    if isinstance(lease, Ended):
        return lease.vanished and failures.since <= lease.lapsed_at
    # The role forgets a lease when many lapse together, and then they all ended alike.
    return failures.last.cause is Cause.VANISHED


def forget_old_work(change: RoleChange) -> None:
    """Holds that never report must not fill the record.

    Work that nobody waits for goes first. Other work goes only if enough outlasts it to fill every
    seat that a role can have.
    """
    for each in sorted(change.role.stopping, key=lambda e: (e.awaited, e.exclusive, e.until)):
        leases = 0 if each.awaited else len(change.role.fresh_leases) + 1
        if len(change.role.stopping) + leases > FRESH_LEASES:
            change.end(each)


def merge_running_on(change: RoleChange) -> None:
    """Holds that were killed never report, and listing them all would make every refresh dearer."""
    running_on = change.role.running_on
    if old := [each for each in running_on if each.token][:-RUNNING_ON_KEPT]:
        earlier = [each.merged for each in running_on if not each.token]
        tokens = (*chain(*earlier), *(each.token for each in old if each.token))
        known = all(earlier) and len(tokens) <= FRESH_LEASES
        for each in old:
            change.end(each)
        change.renew(RunningOn(agent=UNKNOWN_HOLDER, merged=tokens if known else ()))
