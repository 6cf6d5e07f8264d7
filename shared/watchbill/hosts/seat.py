"""A session's standing in its role, and the thread that keeps the lease.

    IN_DOUBT -> HELD      The claim is granted, or the tenure turns out to stand.
    IN_DOUBT -> OUTSIDE   Someone else has the role, and this session has never had it.
    HELD -> IN_DOUBT      The lease could not be renewed, or has run out.
    HELD -> OUTSIDE       The session itself released the role or handed it off.
    HELD -> LOST          Someone ended the tenure. Only a person can undo that, by `ask_again`.
    IN_DOUBT -> LOST      The role moved on meanwhile.

Under a hold, the tenure is the hold's. This then only follows it, and never claims or finishes.
"""

import threading
from collections.abc import Callable
from contextlib import suppress
from enum import Enum, auto
from typing import NamedTuple

import msgspec

from watchbill.client import steps
from watchbill.client.client import Client, Lease
from watchbill.client.deadlines import Deadlines, now
from watchbill.client.renewal import RenewalFailed
from watchbill.client.sessions import Tenure, lease_key
from watchbill.client.waiting import (
    CLEAN_UP_SECONDS,
    Grant,
    Outcome,
    deadlines_of,
    finish_request,
    supervised_claim,
    take_turn,
)
from watchbill.fold.errors import LeaseLost, NotGranted, WatchbillError
from watchbill.fold.notes import Remark
from watchbill.fold.roles.ending import Ending
from watchbill.hosts.plugin import Binding
from watchbill.operations.catalog import CLAIM, FINISH
from watchbill.operations.leases import ClaimRequest

RETRY_SECONDS = 1.0
# A session that finds the role taken tries for this many leases, in case its holder has just died.
STANDBY_LEASES = 2


class State(Enum):
    IN_DOUBT = auto()
    HELD = auto()
    OUTSIDE = auto()
    LOST = auto()


class Standing(NamedTuple):
    state: State
    why: str = ""
    # It stays after a loss, so that nothing acts on a successor's lease under the same agent id.
    tenure: Tenure | None = None


STARTING = Standing(State.IN_DOUBT, "Watchbill has not answered yet")


class Seat:
    """`stop_work` is given a deadline, and returns whether all of the session's work has ended."""

    def __init__(
        self,
        client: Client,
        binding: Binding,
        on_change: Callable[[Standing], None],
        stop_work: Callable[[float], bool],
    ) -> None:
        self._client, self._binding = client, binding
        self._on_change, self._stop_work = on_change, stop_work
        self._key = lease_key(binding.team, binding.role, binding.agent)
        inherited = client.sessions.held.get(self._key)
        self.under_hold = inherited is not None
        self._standing = STARTING._replace(tenure=inherited)
        # The tenure that may still stand, and so must be looked for before any new claim.
        self._unfinished = inherited
        self._lease: Lease | None = None
        self._deadlines = Deadlines(now(), binding.ttl)
        self._try_until = now() + STANDBY_LEASES * binding.ttl
        self._asked, self._closed = threading.Event(), False

    @property
    def standing(self) -> Standing:
        """It reads the lease's clock, so it is right even just after the machine has slept."""
        standing, lease = self._standing, self._lease
        if standing.state is State.HELD and not (lease and lease.held):
            return standing._replace(state=State.IN_DOUBT, why="the lease has just ended")
        return standing

    def start(self, earlier: Standing | None) -> None:
        """`earlier` is where an attendant before this one left the same session."""
        if earlier and not self.under_hold:
            if earlier.state is State.LOST:
                self._try_until = 0
                self._become(State.LOST, earlier.why, earlier.tenure)
            elif earlier.state is not State.OUTSIDE:
                self._unfinished = earlier.tenure
        threading.Thread(target=self._keep, daemon=True).start()

    def ask_again(self) -> None:
        """A person has told the session to take the role."""
        if not self.under_hold and self._standing.state in (State.LOST, State.OUTSIDE):
            self._try_until = now() + STANDBY_LEASES * self._binding.ttl
            self._standing = STARTING
            self._asked.set()

    def close(self, outcome: Outcome | None) -> None:
        """With no outcome, work may still be running, so the lease is left to run out."""
        self._closed = True
        if outcome and self._unfinished:
            self._finish(self._unfinished, outcome)

    def _keep(self) -> None:
        while not self._closed:
            state = self._standing.state
            if state is State.IN_DOUBT or (state is State.OUTSIDE and now() < self._try_until):
                try:
                    self._hold(self._resumed(self._unfinished) if self._unfinished else self._won())
                except (LeaseLost, NotGranted) as refusal:
                    self._refused(refusal)
                except WatchbillError as error:
                    if state is State.IN_DOUBT:
                        self._become(state, str(error))
            self._asked.wait(RETRY_SECONDS)
            self._asked.clear()

    def _won(self) -> Grant:
        role = self._binding
        claim = supervised_claim(role.team, role.role, role.agent, role.ttl, None)
        claim = msgspec.structs.replace(claim, runs_on=False)
        return steps.run(take_turn(claim, 0, lambda obstacle: None), self._client.backend)

    def _resumed(self, tenure: Tenure) -> Grant:
        sent, refresh = now(), ClaimRequest(**tenure._asdict())
        reply = steps.run(steps.call(CLAIM, refresh), self._client.backend)
        return Grant(refresh, reply, deadlines_of(reply, sent))

    def _hold(self, grant: Grant) -> None:
        """Returns or raises once the lease has ended and the work has been stopped."""
        self._unfinished = self._client.sessions.held[self._key] = Tenure.of(grant.reply)
        self._lease = lease = Lease(self._client.backend, grant, lambda line: None)
        self._deadlines = grant.deadlines
        lease.keep(on_renewal=lambda deadlines: setattr(self, "_deadlines", deadlines))
        # The session may take mail at any time, so it never rides out an outage.
        lease.stake()
        self._become(State.HELD, tenure=self._unfinished)
        lease.wait()
        if not isinstance(lease.loss, RenewalFailed):
            raise lease.loss or LeaseLost("the role has been given up")
        self._become(State.IN_DOUBT, str(lease.loss))
        self._stop_work(self._deadline)

    def _refused(self, refusal: WatchbillError) -> None:
        if self._closed:
            return
        if (tenure := self._unfinished) is None:
            acted = self._standing.tenure and self._standing.state is not State.OUTSIDE
            taken = refusal.note and refusal.note.remark is Remark.TAKEN
            why = f"it is held by {refusal.facts.get('holder')}" if taken else str(refusal)
            self._become(State.LOST if acted else State.OUTSIDE, why)
            return
        ending = msgspec.convert(refusal.facts.get("ending"), Ending | None)
        self._try_until = 0
        if ending and ending.resumable:
            self._become(State.IN_DOUBT, "its lease ran out")
            if self.under_hold:
                # The hold either resumes the tenure or ends the host.
                return
        elif ending and ending.proven:
            self._become(State.OUTSIDE, f"this session has given it up ({ending.how})")
        else:
            self._become(State.LOST, ending.how if ending else "its tenure is over")
        if self._stop_work(self._deadline):
            self._finish(tenure, Outcome() if ending and ending.proven else None)
        self._unfinished = None

    @property
    def _deadline(self) -> float:
        """Until then, the service keeps a successor waiting."""
        return self._deadlines.overdue_at + self._deadlines.grace / 2

    def _finish(self, tenure: Tenure, outcome: Outcome | None) -> None:
        if not self.under_hold:
            request = finish_request(ClaimRequest(**tenure._asdict()), tenure.token, outcome)
            # If this fails, the lease runs out instead.
            with suppress(WatchbillError):
                steps.run(steps.call(FINISH, request, limit=CLEAN_UP_SECONDS), self._client.backend)

    def _become(self, state: State, why: str = "", tenure: Tenure | None = None) -> None:
        self._standing = Standing(state, why, tenure or self._standing.tenure)
        if state is not State.HELD:
            self._client.sessions.held.pop(self._key, None)
        self._on_change(self._standing)
