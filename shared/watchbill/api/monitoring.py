"""`/healthz` and `/metrics`, which only `serve` has."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric, SummaryMetricFamily
from prometheus_client.process_collector import PROCESS_COLLECTOR

from watchbill.api.app import App
from watchbill.api.exchange import HttpRequest, HttpResponse, json_response
from watchbill.api.write_watch import WriteWatch
from watchbill.fold.alerts.conditions import CONDITIONS
from watchbill.fold.errors import Unreachable, WatchbillError
from watchbill.fold.roles.role import Status
from watchbill.fold.roles.status import RoleStatus
from watchbill.operations.base import TeamAtRequest, TeamPageRequest, all_rows
from watchbill.operations.catalog import BACKLOGS, ROLES
from watchbill.repository.layout import KEYS
from watchbill.service.alerts.sweeper import ResidentSweeper
from watchbill.service.dispatch import Service

# For each path and status, the number of requests and their seconds. The library's own metrics
# take a lock for each update, which every lease refresh would pay for.
Traffic = dict[tuple[str | None, int], list[float]]


def _count(rows: tuple[object, ...] | None) -> int | None:
    return None if rows is None else len(rows)


def _age(role: RoleStatus, at: datetime | None) -> float | None:
    return (role.at - at).total_seconds() if at else None


ROLE_GAUGES: dict[str, tuple[str, Callable[[RoleStatus], float | None]]] = {
    "holders": ("Agents that hold the role", lambda role: len(role.holding)),
    "waiting": ("Agents in the role's queue", lambda role: _count(role.waiting)),
    "incidents": ("The role's open incidents", lambda role: _count(role.incidents)),
    "questions": ("Questions that wait for a person", lambda role: _count(role.questions)),
    "overdue": ("1 if the role has been vacant for longer than its SLA", lambda role: role.overdue),
    "mail_waiting": (
        "Messages that nobody has taken",
        lambda r: r.mail.waiting if r.mail else None,
    ),
    "mail_taken": ("Messages that a holder has", lambda r: len(r.mail.taken) if r.mail else None),
    "mail_set_aside": (
        "Messages that failed too often",
        lambda r: r.mail.set_aside if r.mail else None,
    ),
    "mail_oldest_seconds": (
        "The age of the oldest message that is not done",
        lambda r: _age(r, r.mail.oldest_at) or 0 if r.mail else None,
    ),
    "checkpoint_age_seconds": (
        "The age of the latest checkpoint",
        lambda r: _age(r, r.checkpoint.at) if r.checkpoint else None,
    ),
    "holders_stuck": (
        "Holders that are blocked or limited",
        lambda r: sum(bool(each.activity and each.activity.is_stuck) for each in r.holding),
    ),
}


@dataclass
class _Scrape:
    families: Iterable[Metric]

    def collect(self) -> Iterable[Metric]:
        return self.families


class Monitoring:
    def __init__(
        self, app: App, sweeper: ResidentSweeper, writes: WriteWatch, traffic: Traffic
    ) -> None:
        self._app, self._sweeper, self._writes, self._traffic = app, sweeper, writes, traffic

    def health(self, request: HttpRequest) -> HttpResponse:
        if failing := [part for part, works in self._parts().items() if not works]:
            raise Unreachable(f"not working: {', '.join(failing)}; see the log", failing=failing)
        return json_response({"status": "ok"})

    def metrics(self, request: HttpRequest) -> HttpResponse:
        """A key that is refused fails the scrape, so that its roles do not just go missing."""
        families = [*self._service_metrics(), *PROCESS_COLLECTOR.collect()]
        if request.authorization:
            key = self._app.admit(request)
            families += _team_metrics(self._app.service.with_key(key), key.team)
        return HttpResponse(200, generate_latest(_Scrape(families)), CONTENT_TYPE_LATEST)

    def _parts(self) -> dict[str, bool]:
        others = {"writes": not self._writes.fault, "sweeper": self._sweeper.healthy}
        try:
            self._app.service.context.store.page(KEYS, limit=1)
        except WatchbillError:
            return {"store": False, **others}
        return {"store": True, **others}

    def _service_metrics(self) -> Iterator[Metric]:
        parts = {(part,): works for part, works in self._parts().items()}
        yield _gauge("healthy", "1 if the part works", "part", parts)
        if swept_at := self._sweeper.swept_at:
            name = "watchbill_last_sweep_timestamp_seconds"
            yield GaugeMetricFamily(name, "When a scheduled sweep last ran", swept_at.timestamp())
        requests = SummaryMetricFamily(
            "watchbill_request_seconds", "Time taken to answer", labels=["path", "status"]
        )
        for (path, status), (count, seconds) in self._traffic.copy().items():
            requests.add_metric([path or "other", str(status)], int(count), seconds)
        yield requests


def _team_metrics(service: Service, team: str) -> Iterator[Metric]:
    """A role that cannot be read has the status UNKNOWN, that trouble, and no other series."""
    roles = list(all_rows(service, ROLES, TeamAtRequest(team=team)))
    statuses = {(team, r.role, each.value): r.status is each for r in roles for each in Status}
    yield _gauge("role_status", "1 for the role's status", "team role status", statuses)
    kinds, troubles = [row.kind for row in CONDITIONS.values() if row.is_trouble], {}
    for role in roles:
        present = [each.kind for each in role.all_troubles]
        for kind in present if role.status is Status.UNKNOWN else kinds:
            troubles[team, role.role, kind] = kind in present
    yield _gauge("role_trouble", "1 if the role has that trouble", "team role kind", troubles)
    for name, (meaning, read) in ROLE_GAUGES.items():
        values = {(team, r.role): read(r) for r in roles if r.status is not Status.UNKNOWN}
        yield _gauge(f"role_{name}", meaning, "team role", values)
    backlogs = {(team,): len(list(all_rows(service, BACKLOGS, TeamPageRequest(team=team))))}
    yield _gauge("alert_backlogs", "Pairs of role and sink with alerts waiting", "team", backlogs)


def _gauge(name: str, meaning: str, labels: str, values: Mapping[Any, float | None]) -> Metric:
    """`values` is by a tuple with one text for each word of `labels`. None gives no series."""
    gauge = GaugeMetricFamily(f"watchbill_{name}", meaning, labels=labels.split())
    for texts, value in values.items():
        if value is not None:
            gauge.add_metric(texts, value)
    return gauge
