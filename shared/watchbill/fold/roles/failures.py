"""A run of failed tenures: how it grows, and when a later tenure ends it by lasting."""

from datetime import datetime, timedelta

from watchbill.fold.roles.ending import Ending, Failures
from watchbill.fold.roles.role import Role
from watchbill.fold.roles.tenure import Granted
from watchbill.fold.times import NEVER

# A tenure shows that the role works once it has lasted this many times the longest that failed.
STEADY_FACTOR = 4
SHORTEST_STEADY = timedelta(minutes=30)
# A tenure this long has worked, however it ends, so its failure begins a new count.
LONGEST_STEADY = timedelta(days=7)


def one_more(before: Failures | None, ending: Ending) -> Failures:
    length = ending.until - (ending.since or ending.until)
    if length >= LONGEST_STEADY:
        return Failures(count=1, since=ending.until, last=ending)
    if before is None or (before.outlasted and length < _steady(before)):
        before = Failures(count=0, since=ending.until, last=ending)
    longest = max(before.longest_seconds, length.total_seconds())
    return Failures(
        count=before.count + 1, since=before.since, last=ending, longest_seconds=longest
    )


def _steady(failures: Failures) -> timedelta:
    seconds = min(STEADY_FACTOR * failures.longest_seconds, LONGEST_STEADY.total_seconds())
    return max(SHORTEST_STEADY, timedelta(seconds=seconds))


def steady_at(role: Role, lease: Granted) -> datetime:
    """When this tenure shows that the role works again, if it lasts until then."""
    # A run that lasts may be hanging, so only its clean end shows that.
    if role.runs or lease.offered:
        return NEVER
    if not role.failures or lease.since < role.failures.last.until:
        return NEVER
    return lease.since + _steady(role.failures)


def recovers_at(role: Role) -> datetime:
    """When a failing role recovers if nobody acts. A hold must renew to show that it has lasted."""
    times = [NEVER]
    for lease in role.holders:
        steady = steady_at(role, lease)
        if lease.supervised and steady <= lease.refreshed_at:
            times.append(lease.refreshed_at)
        elif not lease.supervised and steady <= role.expiry(lease):
            times.append(steady)
    return min(times)
