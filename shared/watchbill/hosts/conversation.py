"""The host's side of a session: its process, its turns and its shell commands."""

import json
import math
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import psutil

from watchbill.client.deadlines import now
from watchbill.hosts import processes
from watchbill.hosts.host import Event, Host, Json, Report
from watchbill.hosts.turns import Turns

# A command that has passed the gate needs a moment before it can be found.
SPAWN_SECONDS = 0.3
TERM_SECONDS = 1.0
# While hooks come more often than this, they say all that there is to know.
QUIET_SECONDS = 1.0
TRANSCRIPT_BYTES = 65_536


class Conversation:
    """`changed` guards the state of the whole session. Nothing slow is done while it is held."""

    def __init__(self, host: Host, process: psutil.Process) -> None:
        self.host, self.process = host, process
        self.arguments = [process.exe(), *process.cmdline()[1:]]
        self.turns, self.changed = Turns(), threading.Condition()
        self.id, self.closed = "", False
        self._transcript, self._heard_on = "", datetime.now(UTC)

    @property
    def report(self) -> Report:
        with self.changed:
            return self.turns.report(time.monotonic())

    def hear(self, event: Event) -> None:
        with self.changed:
            before = (self.report, self.turns.between_turns)
            self.turns.hear(event, time.monotonic())
            self._heard_on = datetime.now(UTC)
            if not (event.agent_id and self.id):
                self.id = event.session_id
                self._transcript = event.transcript_path or self._transcript
            # Most hooks change neither, and threads that woke for them would slow the gate.
            if before != (self.report, self.turns.between_turns):
                self.changed.notify_all()

    def until(self, condition: Callable[[], object], seconds: float = math.inf) -> None:
        with self.changed:
            limit = min(seconds, threading.TIMEOUT_MAX)
            self.changed.wait_for(lambda: self.closed or condition(), limit)

    def notify(self) -> None:
        with self.changed:
            self.changed.notify_all()

    def look(self) -> None:
        """Find what no hook reports: a turn that was cut short, or a dialog that was approved."""
        heard_on = self._heard_on
        if time.monotonic() - self.turns.heard_at < QUIET_SECONDS:
            return
        ending = None if self.turns.between_turns else next(self._endings(heard_on), None)
        approved = self.turns.in_dialog and processes.any_since(self._mark, heard_on.timestamp())
        with self.changed:
            if heard_on == self._heard_on and (ending or approved):
                self.turns.cut_short(ending) if ending else self.turns.approve()
                self.changed.notify_all()

    def end_commands(self, grace: float = TERM_SECONDS) -> bool:
        return processes.end(processes.commands(self._mark), grace)

    def stop_work(self, deadline: float) -> bool:
        """End the shell commands, and wait for other tool calls. False if any may run on."""
        soonest = now() + SPAWN_SECONDS
        while True:
            quiet = not self.turns.calls_open and now() >= soonest
            if self.end_commands() and quiet:
                return True
            if now() >= max(deadline, soonest + TERM_SECONDS):
                return False
            time.sleep(processes.POLL_SECONDS)

    @property
    def _mark(self) -> tuple[str, str]:
        return self.host.mark(self.process.pid, self.id)

    def _endings(self, since: datetime) -> Iterator[Report]:
        for record in _last_records(Path(self._transcript)):
            if (ending := self.host.silent_ending(record)) and (
                datetime.fromisoformat(record["timestamp"]) > since
            ):
                yield ending


def _last_records(transcript: Path) -> Iterator[Json]:
    with suppress(OSError), transcript.open("rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - TRANSCRIPT_BYTES))
        for line in file:
            with suppress(ValueError):
                yield json.loads(line)
