"""What a restore does about alerts, since it unsends none of them.

If the store that went on serving is lost, so are the ids of the incidents that it opened after the
backup, and PagerDuty resolves an incident only by its id. So a home that has been backed up takes
the ids for PagerDuty from a series. The backup holds the place in that series, and a restore
resolves the ids that follow it. PagerDuty ignores those that were never used.
"""

from collections.abc import Iterable
from datetime import datetime

from msgspec.structs import replace

from watchbill.fold.alerts.alert import RECOVERED, Alert, alert_id
from watchbill.fold.alerts.escalation import Sweeper, review
from watchbill.fold.alerts.incident import Due, Restart
from watchbill.fold.alerts.sinks import Sink
from watchbill.fold.record import Record
from watchbill.fold.roles.change import RoleChange
from watchbill.fold.roles.lifecycle import running_holds, set_back
from watchbill.fold.roles.role import Role

# Each takes a few events, and PagerDuty's rate limit must soon be free for real pages again.
IDS_RESOLVED = 100
# The resolves wait in an outbox under this name, which no role can have.
LOST_INCIDENTS = "restore/lost-incidents"


class IdSeries(Record, frozen=True, kw_only=True):
    seed: str
    used: int = 0

    def next_id(self, ahead: int = 0) -> str:
        return alert_id("", "", self.seed, self.used + ahead)


def recall_incidents(
    change: RoleChange, saved: Role, current: Role | None, copied: Role | None, fallback: str
) -> None:
    """Give a restored role the incidents that sinks know of.

    The store that is replaced has them, in the `current` role or, if that is damaged, `copied`
    beside it. Without either, the role gets those that a sweep would have opened if nothing had
    changed. A hold is sure to have renewed its lease, so its role gets none.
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
    elif saved.exists and not running_holds(saved) and not saved.unread_import:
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


def lost_ids(saved: Iterable[Role], series: IdSeries | None, kept: set[str]) -> dict[str, int]:
    """The incidents that may be open although no role has `kept` them, with `acks_expired`."""
    ids = {each.id: each.acks_expired for role in saved for each in role.incidents}
    if series:
        ids |= {series.next_id(ahead): 0 for ahead in range(IDS_RESOLVED)}
    return {each: acks_expired for each, acks_expired in ids.items() if each not in kept}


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
