"""Fetching mail for a session that is idle. Each function is one long poll."""

import math
import time
from collections.abc import Callable

from watchbill.client import steps
from watchbill.client.client import Client
from watchbill.client.waiting import LONG_POLL_SECONDS, until_met
from watchbill.fold.errors import NoMail
from watchbill.fold.inbox import addressed_role
from watchbill.fold.roles.mail import ASK_SECONDS
from watchbill.hosts.plugin import Binding
from watchbill.operations.inbox import InboxMessage
from watchbill.operations.waiting import WaitRequest

# While any mail lies in an inbox, a wait for mail ends at once, so the inbox is polled instead.
# The pause doubles while nothing is new, since each request to a stack is billed.
POLL_SECONDS, LONGEST_POLL_SECONDS = 2.0, 10.0
# A take asks once more as its wait ends. With whole pauses in the wait, that is no extra request.
TAKE_SECONDS = LONG_POLL_SECONDS - LONG_POLL_SECONDS % ASK_SECONDS
# A wait gives no more messages than this.
FIRST_FEW = 10


class Postman:
    """`deliver` returns False if the session has found other work meanwhile."""

    def __init__(
        self, client: Client, role: Binding, deliver: Callable[[list[InboxMessage]], bool]
    ) -> None:
        self._client, self._role, self._deliver = client, role, deliver
        # The role's messages that were delivered, each with the failure that it had by then.
        self._tried: dict[str, str | None] = {}
        self._told: set[str] = set()
        self._pause = POLL_SECONDS

    def fetch_for_role(self) -> None:
        client, team, role = self._client, self._role.team, self._role.role
        try:
            message = client.inbox_take(team, role, wait=TAKE_SECONDS)
        except NoMail as empty:
            time.sleep(empty.facts.get("retry_after_seconds") or 0)
            return
        if (message.name, message.last_failure) in self._tried.items():
            # Without a failure there is no pause, and the model would be woken for it without end.
            del self._tried[message.name]
            reason = f"{client.agent} gave it back"
            client.inbox_return(team, role, message.name, failed=True, reason=reason)
        elif self._deliver([message]):
            self._tried[message.name] = message.last_failure
        else:
            client.inbox_return(team, role, message.name)

    def fetch_for_agent(self) -> None:
        team = self._role.team
        request = WaitRequest(team=team, until="own_mail", member=self._client.agent)
        own = list(steps.run(until_met(request, math.inf), self._client.backend).messages)
        if len(own) >= FIRST_FEW:
            own = [each for each in self._client.inbox(team) if not addressed_role(each.to)]
        new = [each for each in own if each.name not in self._told][:FIRST_FEW]
        if new and self._deliver(new):
            self._told.update(each.name for each in new)
        self._pause = POLL_SECONDS if new else min(2 * self._pause, LONGEST_POLL_SECONDS)
        time.sleep(self._pause)

    def forget_tenure(self) -> None:
        """What the last tenure had taken was freed by its end, and not by the model."""
        self._tried.clear()
