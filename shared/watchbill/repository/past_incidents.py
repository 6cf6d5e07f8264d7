"""Incidents that are over. Each is stored by its end, for a list, and by its role, for a link."""

from collections.abc import Iterable, Iterator
from datetime import datetime

from watchbill.fold.alerts.incident import PastIncident
from watchbill.fold.names import identity
from watchbill.repository.audit import audit_position
from watchbill.repository.context import Context
from watchbill.repository.layout import Partition, under
from watchbill.repository.records import encode, if_readable, newest
from watchbill.store.protocol import Items, Put, Write

# Anyone can send a link, so the search for its incident has a limit.
SEARCHED_FOR_A_LINK = 50


def past_writes(ended: Iterable[PastIncident]) -> Iterator[Write]:
    for past in ended:
        role, place = identity(past.role), (audit_position(past.ended_at), past.incident.id)
        yield Put(Partition.ENDED.key(past.team, *place, role), encode(past), None)
        yield Put(Partition.PAST.key(past.team, role, *place), encode(past), None)


def ended_since(ctx: Context, team: str, since: datetime, after: str | None) -> Items:
    return ctx.store.page(Partition.ENDED.of(team), after=after or audit_position(since))


def latest_of(ctx: Context, team: str, role: str) -> list[PastIncident]:
    items = newest(ctx.store, Partition.PAST.of(team), under(role), SEARCHED_FOR_A_LINK)
    return [past for item in items if (past := if_readable(item, PastIncident))]
