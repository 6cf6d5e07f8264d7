"""Bringing sinks and incidents back into agreement, after a sink is added or a backup restored."""

from collections.abc import Iterator

from msgspec.structs import replace

from watchbill.fold.alerts.alert import Alert
from watchbill.fold.alerts.conditions import condition
from watchbill.fold.alerts.escalation import Sweeper, review
from watchbill.fold.alerts.incident import Due, Incident
from watchbill.fold.alerts.pages import acknowledgement, page
from watchbill.fold.alerts.sinks import Sink, hears
from watchbill.fold.alerts.trouble import covering_ack
from watchbill.fold.names import identity
from watchbill.fold.roles.change import RoleChange
from watchbill.fold.roles.lifecycle import running_holds, set_back
from watchbill.fold.roles.role import Role


def missed_by(sink: Sink, change: RoleChange, fallback: str) -> Iterator[Alert]:
    """For each open incident, the last page that the sink would have had, and who has taken it on.

    Those whom it serves no longer count as lacking a sink. A parked role's incidents are left out,
    since the park's end pages everyone again.
    """
    role, now = change.role, change.now
    for incident in role.incidents:
        if not incident.is_open or condition(incident.kind).is_suppressed(role, now):
            continue
        last = next(filter(sink.hears, _pages(change, incident, fallback)), None)
        ack = covering_ack(role, incident.kind, now)
        news = [acknowledgement(role, incident, ack, fallback)] if ack else []
        # A sink that starts a replacement cannot be told that someone has taken the trouble on.
        if last and all(map(sink.hears, news)):
            unreached = (each for each in incident.unreached if not hears(sink.maintainer, [each]))
            change.put_incident(replace(incident, unreached=tuple(unreached)))
            yield from (last, *news)


def _pages(change: RoleChange, incident: Incident, fallback: str) -> Iterator[Alert]:
    """A page for each who has heard of the incident, the latest first."""
    chain = [identity(name) for name in change.role.config.escalate_to]
    for name in incident.recipients:
        step = chain.index(identity(name)) + 1 if identity(name) in chain else 0
        alert = page(change, incident, (name,), fallback, step)
        # Receivers order alerts by their times, so it keeps its place before any later news.
        yield replace(alert, at=incident.paged_at or alert.at, unreached=())


def recall_incidents(change: RoleChange, saved: Role, current: Role | None, fallback: str) -> None:
    """Give a restored role the incidents that sinks know of, because a restore unsends nothing.

    The store that is replaced has them. Without it, the role gets those that a sweep would have
    opened if nothing had changed, under the same ids. A hold is sure to have renewed its lease, so
    its role gets none. They are paged again if they last.
    """
    now = change.now
    if current:
        known = set_back(current, now)
        change.update(incidents=known.incidents, ack=known.ack, recoveries=known.recoveries)
        if change.role.exists:
            # An answer that was given since the backup still stands.
            change.update(questions=known.questions)
    elif saved.exists and not running_holds(saved) and not saved.unread_import:
        swept = RoleChange(set_back(saved, now), now)
        review(swept, Sweeper(fallback, holders_of=lambda role: (), new_secret=str))
        for incident in swept.role.incidents:
            if not change.role.incident(incident.kind):
                change.put_incident(replace(incident, state=Due()))
    change.follow_incidents(now)
