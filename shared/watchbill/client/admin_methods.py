"""The client's methods that change roles and alerts, and that tidy a team."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Any, TypeVar

from msgspec.structs import replace

from watchbill.client import settings
from watchbill.client.base import BaseClient, method
from watchbill.client.requests import Duration, Instant, request_for, seconds, seconds_if_given
from watchbill.client.steps import Steps, call
from watchbill.fold.alerts.heartbeat import Source
from watchbill.fold.roles.config import Policy
from watchbill.fold.roles.status import RoleStatus
from watchbill.operations import catalog
from watchbill.operations.alerts import AckManyReply, AckReply
from watchbill.operations.base import Operation
from watchbill.operations.batches import batches
from watchbill.operations.roles import DeleteReply, TeamParkReply
from watchbill.operations.sweep import SweepReply
from watchbill.operations.tidying import ForgetReply, PruneReply, Team, TeamDeleteReply

PartT = TypeVar("PartT", PruneReply, TeamDeleteReply, TeamParkReply)


class AdminMethods(BaseClient):
    @method
    def define(
        self,
        /,
        team: str,
        role: str,
        *,
        document: str | None = None,
        policy: Policy | str | None = None,
        sla_hours: float | timedelta | str | None = None,
        maintainer: str | None = None,
        **keys: object,
    ) -> Steps[RoleStatus]:
        """Create a role or, with an admin key, edit any of its keys. What is not named is kept."""
        keys.update(policy=policy, sla_hours=sla_hours, maintainer=maintainer)
        return self._call(catalog.DEFINE, team=team, role=role, document=document, **keys)

    @method
    def park(
        self,
        team: str,
        role: str,
        until: Instant | None = None,
        *,
        for_: Duration | None = None,
        seen: str | None = None,
    ) -> Steps[RoleStatus]:
        """With a status's `park_seen` as `seen`, it raises `Changed` if the park has changed."""
        end = {"until": until, "for_seconds": seconds_if_given("for_", for_)}
        return self._call(catalog.PARK, team=team, role=role, seen=seen, **end)

    @method
    def unpark(self, team: str, role: str, *, seen: str | None = None) -> Steps[RoleStatus]:
        return self._call(catalog.UNPARK, team=team, role=role, seen=seen)

    @method
    def teams_park(
        self,
        team: str,
        until: Instant | None = None,
        *,
        for_: Duration | None = None,
        seen: str | None = None,
    ) -> Steps[TeamParkReply]:
        """Park every role, even one defined later. The reply lists those that are unreadable."""
        end = {"until": until, "for_seconds": seconds_if_given("for_", for_)}
        return _in_parts(catalog.TEAM_PARK, team=team, seen=seen, **end)

    @method
    def teams_unpark(self, team: str, *, seen: str | None = None) -> Steps[TeamParkReply]:
        """End the team's park. A role's own park goes on."""
        return _in_parts(catalog.TEAM_UNPARK, team=team, seen=seen)

    @method
    def alerts_ack(
        self,
        team: str,
        role: str,
        *,
        for_: Duration | None = None,
        note: str = "",
        incident: str | None = None,
        seen: str | None = None,
    ) -> Steps[AckReply]:
        """Stop a role's pages, by default for 4 hours. With no agent id, the login name is used."""
        ack = {"agent": settings.acknowledger(self.agent), "note": note, "incident": incident}
        lasts = seconds_if_given("for_", for_)
        return self._call(catalog.ACK, team=team, role=role, for_seconds=lasts, seen=seen, **ack)

    @method
    def alerts_ack_many(
        self,
        team: str,
        roles: Mapping[str, str | None],
        *,
        for_: Duration | None = None,
        note: str = "",
    ) -> Steps[AckManyReply]:
        """`roles` has each role's `seen`, or None. The reply lists the roles that were refused."""
        ack = {"team": team, "agent": settings.acknowledger(self.agent), "note": note}
        lasts, parts = seconds_if_given("for_", for_), list[AckManyReply]()
        for alerts in batches({"role": role, "seen": seen} for role, seen in roles.items()):
            parts += [
                (yield from self._call(catalog.ACK_MANY, alerts=alerts, for_seconds=lasts, **ack))
            ]
        return AckManyReply(
            team=team,
            incidents=tuple(each for part in parts for each in part.incidents),
            refused=tuple(each for part in parts for each in part.refused),
        )

    @method
    def alerts_unack(self, team: str, role: str, *, seen: str | None = None) -> Steps[AckReply]:
        """Take back the role's acknowledgement. The next sweep pages its maintainer."""
        agent = settings.acknowledger(self.agent)
        return self._call(catalog.UNACK, team=team, role=role, agent=agent, seen=seen)

    @method
    def evict(
        self, team: str, role: str, agent: str, *, force: bool = False, seen: str | None = None
    ) -> Steps[RoleStatus]:
        """End a lease. With `force`, the next holder does not wait for supervised work to stop."""
        return self._call(catalog.EVICT, team=team, role=role, agent=agent, force=force, seen=seen)

    @method
    def repair(self, team: str, role: str) -> Steps[RoleStatus]:
        """Repair a role whose record is damaged, or was written by a clock that was ahead."""
        return self._call(catalog.REPAIR, team=team, role=role)

    @method
    def delete(self, team: str, role: str) -> Steps[DeleteReply]:
        return self._call(catalog.DELETE, team=team, role=role)

    @method
    def sweep(
        self,
        team: str | None = None,
        *,
        dry_run: bool = False,
        source: Source | str | None = None,
        every: Duration | None = None,
    ) -> Steps[SweepReply]:
        """Escalate overdue roles, and deliver waiting alerts. A scheduler gives its period."""
        sweeper = {"source": source, "every_seconds": every and seconds("every", every)}
        return self._call(catalog.SWEEP, team=team, dry_run=dry_run, **sweeper)

    @method
    def teams(self, team: str | None = None) -> Steps[list[Team]]:
        """Without a team, the key's own or, straight on the store, every team."""
        return self._rows(catalog.TEAMS, team=team)

    @method
    def teams_delete(self, team: str) -> Steps[TeamDeleteReply]:
        """Delete a team with all of its records. If it raises, calling again goes on."""
        return _in_parts(catalog.TEAM_DELETE, team=team)

    @method
    def prune(self, team: str, older_than: Duration, *, dry_run: bool = False) -> Steps[PruneReply]:
        """Remove old history, markers, archived mail and agents. Calling again is safe."""
        age = seconds("older_than", older_than)
        return _in_parts(catalog.PRUNE, team=team, older_than_seconds=age, dry_run=dry_run)

    @method
    def presence_forget(self, team: str, agent: str) -> Steps[ForgetReply]:
        """Take an agent off the roster, until its next beat. Its leases and mail stay."""
        return self._call(catalog.FORGET, team=team, agent=agent)


def _in_parts(operation: Operation[Any, PartT], /, **fields: object) -> Steps[PartT]:
    """Follow the cursor, and return one reply with the counts and lists of all parts added up."""
    request = request_for(operation, **fields)
    total = yield from call(operation, request)
    while total.cursor:
        part = yield from call(operation, replace(request, cursor=total.cursor))
        sums = {
            name: getattr(total, name) + getattr(part, name)
            for name in part.__struct_fields__
            if type(getattr(part, name)) in (int, tuple)
        }
        total = replace(part, **sums)
    return total
