"""Who is on a team, whether they are alive, and what they have on their hands."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime
from heapq import merge
from itertools import groupby
from operator import itemgetter

import msgspec

from watchbill.fold.inbox import Message
from watchbill.fold.names import identity
from watchbill.fold.presence import Activity, AgentPresence, Liveness
from watchbill.fold.roles.change import RoleChange
from watchbill.fold.tasks import OPEN, PROPOSED, Task


class AgentWorkload(msgspec.Struct, frozen=True, kw_only=True):
    agent: str
    liveness: Liveness
    summary: str
    workstreams: tuple[str, ...]
    last_seen: datetime | None
    roles: tuple[str, ...]
    open: dict[str, int]
    activity: Activity | None = None
    warnings: tuple[str, ...] = ()


def workloads(
    roster: Iterable[AgentPresence],
    roles: Iterable[RoleChange],
    tasks: Iterable[Task],
    inboxes: Iterable[Message],
    after: str = "",
) -> Iterator[tuple[str, AgentWorkload]]:
    """Everyone who has beaten or has open work, with the identity of their name, in that order.

    `roster` is in that order too and starts past `after`. It is read only as far as the result is.
    """
    names: dict[str, str] = {}
    work: defaultdict[str, Counter[str]] = defaultdict(Counter)

    def count(name: str, status: str) -> None:
        if (key := identity(name)) > after:
            names.setdefault(key, name)
            work[key][status] += 1

    for task in tasks:
        if task.status in OPEN:
            for name in task.people:
                count(name, task.status)

    held: defaultdict[str, list[str]] = defaultdict(list)
    incidents: set[str] = set()
    for change in roles:
        for lease in change.role.mail_recipients:
            held[identity(lease.agent)].append(change.role.name)
        incidents |= {each.id for each in change.role.incidents if each.is_open}
    for message in inboxes if incidents else ():
        if message.incident in incidents:
            count(message.member, PROPOSED)

    def row(key: str, presence: AgentPresence | None) -> AgentWorkload:
        counts = work.get(key)
        return AgentWorkload(
            agent=presence.agent if presence else names[key],
            liveness=presence.liveness if presence else Liveness.UNKNOWN,
            summary=presence.summary if presence else "",
            workstreams=presence.workstreams if presence else (),
            last_seen=presence.last_seen if presence else None,
            roles=tuple(held.get(key, ())),
            open={status: counts[status] for status in OPEN if counts[status]} if counts else {},
            activity=presence.activity if presence else None,
            warnings=presence.warnings if presence else (),
        )

    # The roster is given first, so an agent's presence leads the entries of that agent.
    everyone: Iterable[tuple[str, AgentPresence | None]] = merge(
        ((identity(each.agent), each) for each in roster),
        ((key, None) for key in sorted(names)),
        key=itemgetter(0),
    )
    return ((key, row(*next(entries))) for key, entries in groupby(everyone, itemgetter(0)))
