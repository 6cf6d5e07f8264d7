"""Seats, and the queue for them: who may be granted the role next.

The service never hands a role to a waiter. It keeps a free seat for the first in line, which takes
it with its own next claim, and a waiter that stops asking loses its place.
"""

from collections.abc import Collection, Iterator, Sequence
from datetime import datetime, timedelta

from msgspec.structs import replace

from watchbill.fold.errors import PastLimit
from watchbill.fold.limits import WAITERS
from watchbill.fold.names import identity, same
from watchbill.fold.roles.change import RoleChange
from watchbill.fold.roles.role import Role
from watchbill.fold.roles.tenure import Waiting

# With the next waiter's second between asks, one that dies costs at most 15 seconds.
PLACE = timedelta(seconds=14)
# A place is stored again only when this little of it is left, so most asks write nothing.
RENEW_WITH = timedelta(seconds=6)
# A waiter that asks this much later than it was told to still has its place.
LATE_ASK = timedelta(seconds=3)
# Each place further back adds about the least that a turn takes on a stack, so a waiter that has
# come to the front since it last asked is no later than one that was there all along.
FIRST_ASK_SECONDS, LATER_ASK_SECONDS, LONGEST_ASK_SECONDS = 1.0, 0.1, 5.0


def admitted(role: Role, line: Sequence[Waiting]) -> Iterator[Waiting]:
    """Those in line for whom there is a seat now. One that waits for its own id holds up nobody."""
    stopping = role.unstopped
    if any(each.exclusive for each in stopping):
        return
    seated = [each.agent for each in role.granted] + [each.agent for each in stopping]
    free = role.config.seats - len(seated) if role.config.seats else len(line)
    busy = set(map(identity, seated))
    for waiter in line:
        if free <= 0:
            return
        if (name := identity(waiter.agent)) not in busy:
            busy.add(name)
            free -= 1
            yield waiter


def has_turn(change: RoleChange, agent: str, session: str) -> bool:
    """A caller that is not waiting counts as the last in line."""
    role = change.role
    own = place_of(role, agent, session)
    line = role.waiting if own else [*role.waiting, own := _new_waiter(change, agent, session)]
    return any(each is own for each in admitted(role, line))


def place_of(role: Role, agent: str, session: str) -> Waiting | None:
    for each in role.tenures:
        if each.session == session and isinstance(each, Waiting) and same(each.agent, agent):
            return each
    return None


def wait(change: RoleChange, agent: str, session: str, claim_id: str | None = None) -> None:
    """Join the queue, or keep a place in it."""
    role = change.role
    if own := place_of(role, agent, session):
        next_ask = timedelta(seconds=_usual_ask(position(role, agent, session)))
        keep_places(change, [own], max(RENEW_WITH, next_ask + LATE_ASK))
    elif len(role.waiting) >= WAITERS:
        raise PastLimit(f"role {role.name} has {WAITERS} waiters, which is the limit; try later")
    else:
        change.grant(replace(_new_waiter(change, agent, session), claim_id=claim_id), Waiting)


def keep_places(
    change: RoleChange, alive: Collection[Waiting], within: timedelta = RENEW_WITH
) -> None:
    """One write renews them all, as soon as any needs it."""
    if any(each.until - change.now <= within for each in alive):
        kept = set(alive)
        for each in change.role.waiting:
            if each in kept:
                change.renew(replace(each, until=change.now + PLACE))


def leave(change: RoleChange, agent: str, session: str) -> Waiting | None:
    if own := place_of(change.role, agent, session):
        change.end(own)
    return own


def withdraw(change: RoleChange, agent: str, session: str) -> bool:
    """Leave for good. Returns whether the session was waiting."""
    own = leave(change, agent, session)
    if own and own.claim_id:
        change.spent_keys.append(own.claim_id)
    return own is not None


def position(role: Role, agent: str, session: str) -> int | None:
    """From 1."""
    own = place_of(role, agent, session)
    return role.waiting.index(own) + 1 if own else None


def ask_again_in(change: RoleChange, place: int | None) -> float:
    """Seconds until a waiter should ask again, where no server can tell it of a change."""
    usual, soonest = _usual_ask(place), next_change(change.role)
    if soonest is None:
        return usual
    return min(usual, max((soonest - change.now).total_seconds(), FIRST_ASK_SECONDS))


def next_change(role: Role) -> datetime | None:
    """After this instant, time alone may have freed a seat or moved the queue."""
    ends = [role.expiry(lease) for lease in role.fresh_leases]
    return min(
        [*ends, *(each.until for each in role.stopping), *(w.until for w in role.waiting)],
        default=None,
    )


def is_free(role: Role) -> bool:
    """Nobody has a lease, and no earlier holder's work may still be running."""
    return not (role.fresh_leases or role.unstopped)


def _usual_ask(place: int | None) -> float:
    seconds = round(FIRST_ASK_SECONDS + LATER_ASK_SECONDS * ((place or 1) - 1), 3)
    return min(seconds, LONGEST_ASK_SECONDS)


def _new_waiter(change: RoleChange, agent: str, session: str) -> Waiting:
    return Waiting(agent=agent, session=session, since=change.now, until=change.now + PLACE)
