"""Pings, by which a job reports its runs with nothing but a URL.

A start takes a free seat, as a hold does, and the end gives it up. An end with no start is a run
that took no time. If no seat is free, the ping still counts as a run, and displaces nobody.
"""

import re
from datetime import datetime
from enum import StrEnum
from typing import NamedTuple

from watchbill.fold.errors import NotFound, Unreadable
from watchbill.fold.names import same
from watchbill.fold.roles import claims, leaving, queue, runs
from watchbill.fold.roles.change import RoleChange
from watchbill.fold.roles.ending import Cause, Ending
from watchbill.fold.roles.events import EventKind
from watchbill.fold.roles.role import Role
from watchbill.fold.roles.tenure import Ended, Holding, Stopping
from watchbill.fold.roles.wanted import run_due_at

# Runs that overlap each need an agent's id of their own.
AGENTS = ("ping", *(f"ping-{number}" for number in range(2, 11)))
_SESSION = re.compile(r"ping:(.*)")


class Signal(StrEnum):
    START = "start"
    SUCCESS = "success"
    FAIL = "fail"
    LOG = "log"


class Ping(NamedTuple):
    signal: Signal
    exit_code: int | None = None
    # It pairs a start with its end.
    run_id: str = ""
    output: str = ""

    @property
    def failure(self) -> Cause | None:
        if self.signal is not Signal.FAIL:
            return None
        return Cause.EXITED if self.exit_code else Cause.FAILED


Run = Holding | Stopping | Ended


def receive(change: RoleChange, ping: Ping) -> None:
    role = change.role
    if role.unread_import:
        raise Unreadable(role.unread_import.cause)
    if role.defined is None:
        raise NotFound("the role of this ping URL has no document; define it")
    if ping.signal is Signal.LOG:
        change.record(EventKind.PINGED, detail="log", output=ping.output)
    elif ping.signal is Signal.START:
        _start(change, ping)
    else:
        _end(change, ping, _run_ended_by(change, ping) or _take_seat(change, ping))


def _start(change: RoleChange, ping: Ping) -> None:
    # A second start leaves the first one's clock running, so a job that keeps dying is noticed.
    again = any(_run_id(each) == ping.run_id for each in change.role.holders)
    if again or not _take_seat(change, ping):
        change.record(EventKind.PINGED, detail="start", **runs.begin(change))


def _take_seat(change: RoleChange, ping: Ping) -> Holding | None:
    role, session = change.role, f"ping:{ping.run_id}"
    busy = [each.agent for each in role.tenures if not isinstance(each, Ended)]
    agent = next((name for name in AGENTS if not any(same(name, each) for each in busy)), None)
    if not (agent and claims.has_room(role) and queue.has_turn(change, agent, session)):
        return None
    lease = claims.claim(change, claims.Claim(agent, session, supervised=True)).lease
    assert isinstance(lease, Holding)
    return lease


def _run_ended_by(change: RoleChange, ping: Ping) -> Run | None:
    """The run with the ping's id. If either has no id, the latest one that is going will do."""
    role = change.role
    going = [each for each in role.holders if _run_id(each) is not None]
    over = [each for each in role.tenures if isinstance(each, Stopping | Ended)]
    if not ping.run_id and _wants_run(role, change.now):
        # A lease that ran out is then an earlier run's.
        over = [each for each in over if isinstance(each, Stopping)]
    known: list[Run] = [*over, *going]
    exact = [each for each in known if _run_id(each) == ping.run_id]
    loose = [each for each in going if not (ping.run_id and _run_id(each))]
    return next(reversed(exact or loose), None)


def _wants_run(role: Role, now: datetime) -> bool:
    return role.schedule is None or run_due_at(role) <= role.schedule.counts_as(now)


def _run_id(tenure: Run) -> str | None:
    """None for a tenure that no ping began."""
    found = _SESSION.fullmatch(tenure.session) if tenure.agent in AGENTS else None
    return found[1] if found else None


def _end(change: RoleChange, ping: Ping, run: Run | None) -> None:
    output = ping.output if ping.failure else ""
    if isinstance(run, Holding | Stopping):
        token = run.token if isinstance(run, Holding) else run.ending.token
        report = leaving.Report(run.session, token, None, ping.failure, ping.exit_code, output)
        leaving.finish(change, run.agent, report)
        return
    ending = Ending(
        agent=run.agent if run else AGENTS[0],
        until=change.now,
        cause=ping.failure or Cause.RELEASED,
        token=run.token if run else None,
        exit_code=ping.exit_code,
        output=output,
    )
    if run:
        change.end(run)
    facts = {} if run else runs.begin(change)
    if ping.failure:
        change.count_late_failure(ending)
    else:
        change.update(failures=None)
    change.record(EventKind.PINGED, run, ending=ending, detail=ping.signal.value, **facts)
