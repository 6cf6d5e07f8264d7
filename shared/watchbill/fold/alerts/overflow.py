"""What an outbox leaves out when its alerts do not fit, and how that is counted."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime

import msgspec
from msgspec.structs import replace

from watchbill.fold.alerts.alert import Alert, LeftOut


def collapsed(
    pending: tuple[Alert, ...], room: int, retried_at: datetime | None
) -> tuple[tuple[Alert, ...], list[list[Alert]]]:
    """The alerts that stay, and the incidents that go.

    What later alerts supersede goes first and then whole incidents, oldest first, until the rest
    fit. The last alert of those incidents stays, to tell the sink how many they were.
    """
    excess = size(pending) - room
    if excess <= 0:
        return pending, []
    incidents, dropped, gone = by_incident(pending), set(), []
    for alert in _superseded(incidents):
        if excess > 0:
            excess -= size(alert)
            dropped.add(alert)
    for incident in _droppable(incidents, retried_at):
        if excess > 0:
            excess -= sum(map(size, set(incident) - dropped))
            dropped.update(incident)
            gone.append(incident)
    last = max((each[-1] for each in gone), key=lambda alert: alert.at, default=None)
    told = _total(each[-1].left_out or _counted(each) for each in gone)
    kept = (alert for alert in pending if alert is last or alert not in dropped)
    return tuple(replace(each, left_out=told) if each is last else each for each in kept), gone


def without_text(alert: Alert) -> Alert:
    """Its headline needs the start of the detail."""
    return replace(alert, detail=alert.detail[:40], summary="", output="")


def by_incident(alerts: Iterable[Alert]) -> list[list[Alert]]:
    incidents: dict[tuple[str, str], list[Alert]] = {}
    for alert in alerts:
        incidents.setdefault((alert.trouble, alert.incident or alert.id), []).append(alert)
    return list(incidents.values())


def _superseded(incidents: list[list[Alert]]) -> Iterator[Alert]:
    """All but each incident's last page and its latest alert."""
    for alerts in incidents:
        kept = [*[each for each in alerts if each.is_page][-1:], alerts[-1]]
        yield from (each for each in alerts if each not in kept)


def _droppable(incidents: list[list[Alert]], retried_at: datetime | None) -> list[list[Alert]]:
    """All but the first and the last incident of each kind of trouble.

    The sink may have heard the first begin, and the last is the present state.
    """
    later = [each for each in incidents if retried_at is None or each[0].at > retried_at]
    first = {each[0].trouble: each for each in reversed(later)}
    last = {each[0].trouble: each for each in later}
    return [each for each in later if each not in (*first.values(), *last.values())]


def counted_out(before: LeftOut | None, gone: Iterable[list[Alert]]) -> LeftOut | None:
    """An incident whose alert carries a count has been counted before."""
    return _total([before, *(_counted(each) for each in gone if not each[-1].left_out)])


def _counted(incident: Sequence[Alert]) -> LeftOut:
    return LeftOut(incidents=1, since=incident[0].since or incident[0].at, until=incident[-1].at)


def _total(counts: Iterable[LeftOut | None]) -> LeftOut | None:
    if not (found := [each for each in counts if each]):
        return None
    return LeftOut(
        incidents=sum(each.incidents for each in found),
        since=min(each.since for each in found),
        until=max(each.until for each in found),
    )


def size(value: object) -> int:
    return len(msgspec.msgpack.encode(value))
