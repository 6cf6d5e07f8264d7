"""One role and a clock, for reading the rules as short stories."""

from datetime import timedelta

from tests.support.world import START
from watchbill.fold.roles import claims, leaving, lifecycle
from watchbill.fold.roles.change import RoleChange
from watchbill.fold.roles.config import Policy, RoleConfig
from watchbill.fold.roles.ending import Cause
from watchbill.fold.roles.role import unused
from watchbill.fold.roles.status import describe


class Story:
    def __init__(self, policy=None, **terms):
        self.now, self.role, self.events = START, unused("acme", "reviewer", START), []
        if policy:
            self.define(policy, **terms)

    def wait(self, **duration):
        self.now += timedelta(**duration)

    def apply(self, rule, *arguments, **options):
        change = RoleChange(self.role, self.now)
        result = rule(change, *arguments, **options)
        self.role = change.finished()
        self.events += change.events
        return result

    def define(self, policy, **terms):
        self.apply(lifecycle.define, RoleConfig(policy=Policy(policy), **terms))

    def claim(self, agent, session="", **options):
        return self.apply(claims.claim, claims.Claim(agent, session, **options))

    def token(self, agent, session="", **options):
        return self.claim(agent, session, **options).lease.token

    def release(self, agent, **options):
        return self.apply(leaving.release, agent, **options)

    @property
    def status(self):
        return describe(RoleChange(self.role, self.now))

    @property
    def valid_tokens(self):
        return {lease.agent: lease.token for lease in self.status.leases if lease.token}

    @property
    def kinds(self):
        return [event.kind for event in self.events]

    def hold(self, agent, session="hold", **options):
        """Claim as `watchbill hold` does, and give the token."""
        usual = {"if_free": True, "supervised": True, "runs_on": True, "ttl_seconds": 60}
        return self.token(agent, session, **usual | options)

    def finish(self, agent, token, session="hold", **report):
        return self.apply(leaving.finish, agent, leaving.Report(session, token, **report))

    def crash(self, times=1):
        for _ in range(times):
            self.finish("ann", self.hold("ann"), failure=Cause.EXITED, exit_code=7)
            self.wait(seconds=1)
