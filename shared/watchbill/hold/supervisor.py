"""Starts the watchdog that runs the command, sends it orders, and steps in if it fails."""

import json
import math
import os
import select
import socket
import subprocess
import sys
import tempfile
import termios
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from watchbill.client.deadlines import PROGRESS_VARIABLE, TICK_SECONDS, Deadlines, now
from watchbill.hold import watchdog
from watchbill.hold.process_tree import Tree, adopt_orphans, descendants, reap
from watchbill.hold.signals import Received, in_foreground
from watchbill.hold.streams import Streams
from watchbill.hold.tail import Tail
from watchbill.hold.witness import Witness

SURVEY_SECONDS = 1.0
EXIT_SECONDS = 1.0
# The command was killed, because the watchdog died.
UNGUARDED = "unguarded"


class Supervisor:
    """Once the command has been started, orders may come from any thread."""

    def __init__(
        self,
        command: Sequence[str],
        progress_seconds: float | None,
        streams: Streams | None = None,
        tail: Tail | None = None,
    ) -> None:
        """With `streams`, the command may be run again each time that it has ended."""
        self._streams, self._tail = streams, tail
        # When the lease stops the command, and when this run of it must end in any case.
        self._stop_at = self._ends_at = math.inf
        self._grace = 0.0
        self._command, self._progress_seconds = command, progress_seconds
        self._watchdog: subprocess.Popen[bytes] | None = None
        self._witness: Witness | None = None
        self._variables: dict[str, str] = {}
        self._lock = threading.RLock()
        # Descendants that are not the command's, as after `job & exec watchbill hold …`.
        self._bystanders: list[int] = []

    def prepare(self) -> None:
        """Start the watchdog early, since it needs far longer to load than a hand-over takes."""
        if self._watchdog and self._watchdog.poll() is None:
            return
        adopt_orphans()
        self._bystanders = descendants()
        self._channel, its_end = socket.socketpair()
        with its_end:
            its_end.set_inheritable(True)
            folder = self._streams.folder if self._streams else ""
            settings = map(str, (its_end.fileno(), self._progress_seconds or "", folder))
            # Without -P, a file in the working folder could stand in for a module.
            self._watchdog = subprocess.Popen(
                [sys.executable, "-P", "-m", watchdog.__name__, *settings, *self._command],
                stdout=self._tail.stdout if self._tail else None,
                stderr=self._tail.stderr if self._tail else None,
                close_fds=False,
            )
        if not self._streams:
            self._witness = self._witness or Witness()

    def launch(self, variables: Mapping[str, str], seconds: float = math.inf) -> None:
        """Run the command under the deadlines that it has been given, for that long at most."""
        self.prepare()
        if self._bystanders:
            self._bystanders = descendants(spared=[self._process.pid])
        self._variables, self._modes = dict(variables), _terminal_modes()
        if self._progress_seconds:
            descriptor, self._variables[PROGRESS_VARIABLE] = tempfile.mkstemp(
                prefix="watchbill-progress-"
            )
            os.close(descriptor)
        self._ends_at = math.inf
        self.limit(seconds)
        self._order(watchdog.START, json.dumps(self._variables | _callers_locale()))

    def extend(self, deadlines: Deadlines) -> None:
        with self._lock:
            self._stop_at, self._grace = deadlines.stop_at, deadlines.grace
            self.limit(math.inf)

    def limit(self, seconds: float) -> None:
        """Stop this run of the command after that long, or at its deadline if that is sooner."""
        with self._lock:
            self._ends_at = min(self._ends_at, now() + seconds)
            self._order(watchdog.UNTIL, min(self._stop_at, self._ends_at), self._grace)

    def stop(self, after_seconds: float = 0) -> None:
        """The lease is over, so this also holds for any run that has yet to begin."""
        with self._lock:
            self._stop_at = min(now() + after_seconds, self._stop_at)
            self.limit(math.inf)

    def forward(self, received: Received) -> None:
        if (self._witness and self._witness.saw(received.number)) or received.typed:
            self._order(watchdog.GROUP, received.number, received.at)
        else:
            self._order(watchdog.SIGNAL, received.number)

    def wait(self) -> int | str:
        """Returns once the whole tree is gone: the exit code, or a word for why there is none."""
        report = self._report()
        if report.isalpha() and self._modes and _terminal_modes():
            # A full-screen command that is killed leaves the terminal without echo.
            termios.tcsetattr(0, termios.TCSANOW, self._modes)
        return report if report.isalpha() else int(report)

    def close(self) -> None:
        """Dismiss the watchdog. If the command is running, the watchdog ends it first."""
        if path := self._variables.get(PROGRESS_VARIABLE):
            # The watchdog removes it too, since either process may be killed.
            with suppress(OSError):
                Path(path).unlink()
        if self._witness:
            self._witness.close()
        if self._watchdog:
            with suppress(OSError):
                self._channel.shutdown(socket.SHUT_WR)
            with suppress(subprocess.TimeoutExpired):
                self._watchdog.wait(EXIT_SECONDS)
            # In a container with no init, nothing else would reap the witness and the guard.
            reap()

    @property
    def _process(self) -> subprocess.Popen[bytes]:
        assert self._watchdog
        return self._watchdog

    def _report(self) -> str:
        listed_at = now()
        while not self._answered(min(TICK_SECONDS, self._grace / 4)):
            if now() > min(self._stop_at, self._ends_at) + 1.25 * self._grace:
                return self._step_in(watchdog.STOPPED)
            if self._bystanders and now() > listed_at + SURVEY_SECONDS:
                # Bystanders' orphans are adopted too. List them while the watchdog still has ours.
                listed_at, outside = now(), descendants(spared=[self._process.pid])
                if not self._answered(0):
                    self._bystanders = outside
        report = ""
        with suppress(ConnectionResetError):
            report = self._channel.recv(64).decode().strip()
        return report or self._step_in(UNGUARDED)

    def _step_in(self, report: str) -> str:
        """The watchdog is dead or late, so the command is this process's to end."""
        self._process.kill()
        self._process.wait()
        tree = Tree(watchdog.mark(self._variables["WATCHBILL_SESSION"]), self._bystanders)
        return watchdog.SURVIVED if tree.end(kill_at=now()) else report

    def _answered(self, within_seconds: float) -> bool:
        sources = [each.fileno() for each in (self._channel, self._streams) if each]
        ready = select.select(sources, [], [], within_seconds)[0]
        if self._streams and self._streams.fileno() in ready:
            self._streams.drain()
        return self._channel.fileno() in ready

    def _order(self, *words: object) -> None:
        # The watchdog may have finished.
        with self._lock, suppress(OSError):
            self._channel.sendall(f"{' '.join(map(str, words))}\n".encode())


@cache
def _callers_locale() -> dict[str, str | None]:
    """Python sets LC_CTYPE for itself in the C locale. Linux still has what the caller gave."""
    with suppress(OSError):
        entries = os.fsdecode(Path("/proc/self/environ").read_bytes()).split("\0")
        return {"LC_CTYPE": dict(each.partition("=")[::2] for each in entries).get("LC_CTYPE")}
    return {}


def _terminal_modes() -> list[Any] | None:
    """The terminal's settings, or None if this job is not in its foreground."""
    with suppress(termios.error):
        return termios.tcgetattr(0) if in_foreground() else None
    return None
