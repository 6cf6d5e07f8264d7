"""An action may name the state that it was chosen on, and is refused if that has changed.

A reply gives a mark for each state that can be acted on, and a request sends it back as `seen`.
A mark changes only with its state, so a refresh or another page does not spoil it.
"""

import hashlib
from collections.abc import Collection
from datetime import datetime
from typing import NamedTuple

import msgspec

from watchbill.fold.alerts.incident import Acknowledgement, Incident
from watchbill.fold.errors import Changed
from watchbill.fold.names import same
from watchbill.fold.roles.role import Role
from watchbill.fold.roles.tenure import Lease, Stopping
from watchbill.fold.times import epoch_ms, iso, stamp

NO_PARK = "none"


class Present(NamedTuple):
    """What an action would act on: its name, the marks that stand for it, and its state."""

    subject: str
    marks: Collection[str]
    words: str

    def require(self, seen: str | None) -> None:
        if seen is not None and seen not in self.marks:
            raise Changed(f"nothing was done, because {self.subject} has changed: {self.words}")


def tenure_mark(tenure: Lease | Stopping) -> str:
    """The fencing token. A contender has none, so its start stands in."""
    if isinstance(tenure, Stopping):
        return str(tenure.ending.token)
    return str(tenure.token or f"c{epoch_ms(tenure.since)}")


def tenure(role: Role, agent: str) -> Present:
    subject = f"the tenure of {agent} in role {role.name}"
    if lease := role.lease_of(agent):
        words = f"{lease.agent} has another, which began at {stamp(lease.since)}"
        return Present(subject, [tenure_mark(lease)], words)
    stopping = [tenure_mark(each) for each in role.stopping if same(each.agent, agent)]
    holders = ", ".join(each.agent for each in role.granted) or "nobody"
    return Present(subject, stopping, f"it has ended, and {holders} holds the role")


def incident_mark(incident: Incident, ack: Acknowledgement | None) -> str:
    """The incident's id and, once it has been acknowledged, a digest of how that stands.

    So the mark does not come back when an acknowledgement ends.
    """
    if not (ack or incident.acks):
        return incident.id
    digest = hashlib.sha256(msgspec.json.encode((incident.acks, ack))).hexdigest()
    return f"{incident.id}.{digest[:8]}"


def alert(role: Role, incidents: Collection[Incident], now: datetime) -> Present:
    """`incidents` are the open ones that an acknowledgement would cover."""
    ack = role.ack if role.ack and role.ack.until > now else None
    if not incidents:
        words = "it is over"
    elif ack:
        note = f": {ack.note}" if ack.note else ""
        words = f"{ack.by} has acknowledged it until {stamp(ack.until)}{note}"
    else:
        since = " and ".join(f"{each.kind} since {stamp(each.since)}" for each in incidents)
        words = f"it is {since}, and not acknowledged"
    marks = [incident_mark(each, ack) for each in incidents]
    return Present(f"the alert of role {role.name}", marks, words)


def park_mark(now: datetime, *ends: datetime | None) -> str:
    """The ends of the parks that still run."""
    return "+".join(iso(end) for end in ends if end and end > now) or NO_PARK


def role_park_mark(role: Role, now: datetime) -> str:
    return park_mark(now, role.config.dormant_until, role.team_parked_until)


def role_park(role: Role, now: datetime) -> Present:
    parks = {"parked": role.config.dormant_until, "parked with its team": role.team_parked_until}
    return _park(f"role {role.name}", parks, now)


def team_park(team: str, until: datetime | None, now: datetime) -> Present:
    return _park(f"team/{team}", {"parked": until}, now)


def _park(owner: str, parks: dict[str, datetime | None], now: datetime) -> Present:
    running = (f"{how} until {stamp(end)}" for how, end in parks.items() if end and end > now)
    words = f"it is {', and '.join(running) or 'not parked'}"
    return Present(f"the park of {owner}", [park_mark(now, *parks.values())], words)
