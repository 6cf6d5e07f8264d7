"""What a sink that has just been added must hear of the incidents that are open."""

from collections.abc import Iterator

from msgspec.structs import replace

from watchbill.fold.alerts.alert import Alert
from watchbill.fold.alerts.conditions import condition
from watchbill.fold.alerts.incident import Incident
from watchbill.fold.alerts.pages import acknowledgement, page
from watchbill.fold.alerts.sinks import Sink, hears
from watchbill.fold.alerts.trouble import covering_ack
from watchbill.fold.names import identity
from watchbill.fold.roles.change import RoleChange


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
