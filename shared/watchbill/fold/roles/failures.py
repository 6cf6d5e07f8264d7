"""A run of failed tenures: how it grows, and when a later tenure ends it by lasting."""

from datetime import datetime, timedelta

from watchbill.fold.roles.ending import Ending, Failures
from watchbill.fold.roles.role import Role
from watchbill.fold.roles.tenure import Granted
from watchbill.fold.times import NEVER

STEADY = timedelta(minutes=10)


def one_more(before: Failures | None, ending: Ending) -> Failures:
    count, since = (before.count + 1, before.since) if before else (1, ending.until)
    return Failures(count=count, since=since, last=ending)


def steady_at(role: Role, lease: Granted) -> datetime:
    """When this tenure shows that the role works again, if it lasts until then."""
    if lease.offered or (role.failures and lease.since < role.failures.last.until):
        return NEVER
    return lease.since + STEADY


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
