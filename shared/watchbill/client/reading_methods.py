"""The client's methods that read a team's roles, agents and alerts."""

from collections.abc import Sequence
from datetime import timedelta

from watchbill.client.base import BaseClient, method
from watchbill.client.requests import Instant
from watchbill.client.steps import Steps
from watchbill.fold.alerts.incident import IncidentStatus
from watchbill.fold.alerts.monitoring import MonitoringState
from watchbill.fold.alerts.outbox import Backlog
from watchbill.fold.audit import AuditEntry
from watchbill.fold.presence import AgentPresence
from watchbill.fold.roles.coverage import Coverage
from watchbill.fold.roles.events import Event
from watchbill.fold.roles.status import RoleStatus
from watchbill.fold.workload import AgentWorkload
from watchbill.operations import board, catalog
from watchbill.operations.reports import Timeline


class ReadingMethods(BaseClient):
    @method
    def status(self, team: str, role: str, *, at: Instant | None = None) -> Steps[RoleStatus]:
        """Who holds a role, now or as it would be at a later time."""
        return self._call(catalog.STATUS, team=team, role=role, at=at)

    @method
    def roles(self, team: str, *, at: Instant | None = None) -> Steps[list[RoleStatus]]:
        return self._rows(catalog.ROLES, team=team, at=at)

    @method
    def history(
        self,
        team: str,
        role: str,
        *,
        limit: int | None = None,
        since: Instant | timedelta | None = None,
    ) -> Steps[list[Event]]:
        """Oldest first. `limit` keeps only the latest events, and `since` those from then on."""
        return self._rows(catalog.HISTORY, team=team, role=role, limit=limit, since=since)

    @method
    def audit(
        self, team: str, *, since: Instant | timedelta | None = None
    ) -> Steps[list[AuditEntry]]:
        """Who changed the team's roles, keys and sinks, oldest first. It needs an admin key."""
        return self._rows(catalog.AUDIT, team=team, since=since)

    @method
    def presence(self, team: str, *, at: Instant | None = None) -> Steps[list[AgentPresence]]:
        """The roster."""
        return self._rows(catalog.ROSTER, team=team, at=at)

    @method
    def agents(self, team: str, *, at: Instant | None = None) -> Steps[list[AgentWorkload]]:
        """Each agent's liveness, roles and open work."""
        rows = yield from self._rows(catalog.AGENTS, team=team, at=at)
        return sorted(rows, key=lambda row: row.agent)

    @method
    def report(
        self,
        team: str,
        *,
        since: Instant | timedelta | None = None,
        until: Instant | timedelta | None = None,
        roles: Sequence[str] = (),
    ) -> Steps[list[Coverage]]:
        """How well each role was attended, by default over seven days."""
        return self._rows(catalog.REPORT, team=team, since=since, until=until, roles=roles)

    @method
    def timelines(
        self, team: str, *, since: Instant | timedelta | None = None, roles: Sequence[str] = ()
    ) -> Steps[list[Timeline]]:
        """Each role's changes of status, by default over seven days."""
        return self._rows(catalog.TIMELINES, team=team, since=since, roles=roles)

    @method
    def alerts(
        self, team: str, *, since: Instant | timedelta | None = None
    ) -> Steps[list[IncidentStatus]]:
        """The open incidents and, with `since`, those that have ended since then."""
        rows = yield from self._rows(catalog.ALERTS, team=team, since=since)
        return list({each.id: each for each in rows}.values())

    @method
    def watch(self, team: str | None = None) -> Steps[MonitoringState]:
        """The service's clock, the client's key, the latest sweeps and a team's sinks."""
        state = yield from self._call(catalog.WATCH, team=team)
        if state.secrets_unchecked:
            return (yield from self._call(catalog.WATCH_SECRETS, team=team))
        return state

    @method
    def watch_secrets(self, team: str | None = None) -> Steps[MonitoringState]:
        """As `watch`, from the one function of a stack that may read the sinks' secrets."""
        return self._call(catalog.WATCH_SECRETS, team=team)

    @method
    def backlogs(self, team: str) -> Steps[list[Backlog]]:
        """Alerts that have not reached their sinks."""
        return self._rows(catalog.BACKLOGS, team=team)

    @method
    def board_viewer(self, team: str | None = None) -> Steps[board.Viewer]:
        """The team and scope of the client's key."""
        return self._call(catalog.VIEWER, team=team)

    @method
    def board_roles(self, team: str) -> Steps[list[board.RoleRow]]:
        """As `roles`, with the length of each history."""
        return self._rows(catalog.ROWS, team=team)

    @method
    def board_alerting(self, team: str) -> Steps[board.Alerting]:
        """What `check` finds wrong with the sweeps and the sinks."""
        return self._call(catalog.ALERTING, team=team)

    @method
    def board_secrets(self, team: str) -> Steps[board.Alerting]:
        """What `check` finds wrong with the sinks' secrets."""
        return self._call(catalog.SECRETS, team=team)

    @method
    def board_role(
        self, team: str, role: str, *, events: int | None = None
    ) -> Steps[board.RoleDetail]:
        """A role's duties and latest events, newest first."""
        return self._call(catalog.DETAIL, team=team, role=role, events=events)
