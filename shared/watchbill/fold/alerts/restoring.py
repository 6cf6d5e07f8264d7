"""What a restore does about alerts, since it unsends none of them."""

from collections.abc import Iterable
from datetime import datetime

from msgspec.structs import replace

from watchbill.fold.alerts.alert import RECOVERED, Alert
from watchbill.fold.alerts.escalation import Sweeper, review
from watchbill.fold.alerts.incident import Due, Restart
from watchbill.fold.alerts.sinks import Sink
from watchbill.fold.roles.change import RoleChange
from watchbill.fold.roles.lifecycle import running_holds, set_back
from watchbill.fold.roles.role import Role

# The resolves wait in an outbox under this name, which no role can have.
LOST_INCIDENTS = "restore/lost-incidents"


def recall_incidents(change: RoleChange, current: Role | None, copied: Role | None) -> None:
    """Give a restored role the incidents that sinks know of.

    The store that is replaced has them, in the `current` role or, if that is damaged, `copied`
    beside it.
    """
    now = change.now
    if current:
        known = set_back(current, now)
        change.update(incidents=known.incidents, ack=known.ack, recoveries=known.recoveries)
        if change.role.exists:
            # An answer that was given since the backup still stands.
            change.update(questions=known.questions)
    elif copied:
        known = set_back(copied, now)
        change.update(incidents=known.incidents, ack=known.ack)
    change.follow_incidents(now)


def assume_incidents(change: RoleChange, saved: Role, fallback: str) -> None:
    """Add those that a sweep would have opened, under the same ids, if the role had not changed.

    A hold is sure to have renewed its lease, so its role gets none.
    """
    if not saved.exists or running_holds(saved) or saved.unread_import:
        return
    now = change.now
    swept = RoleChange(set_back(saved, now), now)
    review(swept, Sweeper(fallback, holders_of=lambda role: (), new_secret=str))
    for incident in swept.role.incidents:
        if not change.role.incident(incident.kind):
            change.put_incident(replace(incident, state=Due()))
    change.follow_incidents(now)


def page_again(change: RoleChange) -> None:
    """A lost store may have told sinks that these incidents ended, so their chains start again."""
    for incident in change.role.incidents:
        change.put_incident(replace(incident.after(Restart()), restored=True))


def lost_ids(saved: Iterable[Role], kept: set[str]) -> dict[str, int]:
    """The incidents that may be open although no role has `kept` them, with `acks_expired`."""
    return {
        each.id: each.acks_expired
        for role in saved
        for each in role.incidents
        if each.id not in kept
    }


def resolves(sink: Sink, team: str, lost: dict[str, int], now: datetime) -> list[Alert]:
    return [
        Alert(
            id=each,
            kind=RECOVERED,
            team=team,
            role=LOST_INCIDENTS,
            at=now,
            recipients=(sink.maintainer or sink.name,),
            incident=each,
            acks_expired=acks_expired,
            restored=True,
        )
        for each, acks_expired in lost.items()
    ]
