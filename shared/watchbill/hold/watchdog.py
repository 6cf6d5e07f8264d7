"""The process between `hold` and its command.

It makes no calls and has a session of its own, so it ends the command in time even if `hold`
hangs, is paused or is killed. The command stays in `hold`'s process group, where the terminal,
pipelines and job control treat it as they would without `hold`.

For `work` it is given a folder, and runs the command once for each `start`. That command is outside
the group, so a Ctrl-C that is meant for the worker does not cut a message short.

Each order is one line. Each run is answered with one line: the command's exit code, or a word for
why it has none.
"""

import json
import math
import os
import select
import shutil
import signal
import socket
import sys
from contextlib import suppress
from enum import Enum, auto
from pathlib import Path

from watchbill.client.deadlines import PROGRESS_VARIABLE, Progress, now, tick_until
from watchbill.hold.guard import Guard
from watchbill.hold.launcher import Launcher, Spawner, warm_up
from watchbill.hold.process_tree import Tree, adopt_orphans, descendants, reap
from watchbill.hold.signals import KEYS

# `until STOP_AT GRACE`: when to send the command's tree TERM, and how much later KILL.
UNTIL = "until"
# `start JSON`: run the command with these variables, less the null ones. An `until` comes first.
START = "start"
# `signal NUMBER`: pass it to the command.
SIGNAL = "signal"
# `group NUMBER AT`: it was sent to the whole process group, which may include the command.
GROUP = "group"
STOPPED = "stopped"
STALLED = "stalled"
# The command had to be stopped, and some of its processes could not be.
SURVIVED = "survived"
# Only `work` is told this. For `hold` it is the exit code 126, as in a shell.
UNSTARTED = "unstarted"

# Processes that outlive the command, such as a `tee` of its output, get this long to end.
LINGER_SECONDS = 0.5
_ENDING_SIGNALS = (*KEYS, signal.SIGTERM, signal.SIGHUP)


class Stage(Enum):
    """How far one run of the command has come."""

    IDLE = auto()
    ORDERED = auto()
    LAUNCHED = auto()


def mark(session: str) -> str:
    return f"WATCHBILL_SESSION={session}"


class ProgressFile:
    """The command touches it to show progress. Any change counts, since the clock may be set."""

    def __init__(self, path: Path, seconds: float) -> None:
        self.path, self._progress = path, Progress(seconds)
        self._seen = self._stamp()

    def stalled(self) -> bool:
        if (stamp := self._stamp()) not in (None, self._seen):
            self._seen = stamp
            self._progress.show()
        return self._progress.overdue

    def _stamp(self) -> tuple[int, int] | None:
        try:
            found = self.path.stat()
        except OSError:
            return None
        return found.st_mtime_ns, found.st_ctime_ns


class Watchdog:
    def __init__(
        self,
        channel: socket.socket,
        progress_seconds: float | None,
        folder: Path | None,
        command: list[str],
    ) -> None:
        self._channel, self._progress_seconds = channel, progress_seconds
        self._folder = folder
        self._stop_at, self._grace = math.inf, 0.0
        self._unread, self._dismissed = b"", False
        self._group = os.getpgrp()
        self._launcher: Launcher | Spawner
        if folder:
            os.setsid()
            self._guard = Guard()
            self._launcher = Spawner(command, folder, self._guard.group)
            adopt_orphans()
        else:
            self._guard = Guard()
            adopt_orphans()
            self._launcher = Launcher(command)
            os.setsid()
        self._forked_at = now()
        self._get_ready()
        warm_up()
        self._woken, self._wake = socket.socketpair()
        self._wake.setblocking(False)
        signal.set_wakeup_fd(self._wake.fileno(), warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        # The launcher may have died already, with no handler to say so.
        self._wake.send(b".")

    def run(self) -> None:
        self._run_once()
        while self._folder and not self._dismissed:
            self._get_ready()
            self._run_once()
        self._guard.watch_for("")
        if self._folder:
            shutil.rmtree(self._folder, ignore_errors=True)
        # Exiting would compete with the hand-over for the processor, so wait for `hold` first.
        with suppress(OSError):
            while self._stage is not Stage.IDLE and self._channel.recv(65536):
                pass
        # It then ends before this process does, in time for `hold` to reap it.
        self._guard.close()

    def _get_ready(self) -> None:
        self._progress: ProgressFile | None = None
        self._stage, self._session, self._variables = Stage.IDLE, "-", b""

    def _run_once(self) -> None:
        report = self._watch()
        tree = Tree(mark(self._session))
        if isinstance(report, int):
            tree.wait(min(now() + LINGER_SECONDS, self._stop_at))
        grace = self._grace if self._stage is Stage.LAUNCHED else 0
        survivors = tree.end(min(self._stop_at, now()) + grace)
        if survivors and (self._folder or not isinstance(report, int)):
            report = SURVIVED
        if self._progress:
            with suppress(OSError):
                self._progress.path.unlink()
        if self._stage is Stage.IDLE:
            return
        with suppress(OSError):
            self._channel.sendall(f"{report}\n".encode())
            if survivors:
                print(f"warning: could not end the processes {survivors}", file=sys.stderr)

    def _watch(self) -> int | str:
        """The command's exit code, or why it has to be stopped."""
        woken = self._woken
        while True:
            tick = tick_until(self._stop_at) if self._stage is Stage.LAUNCHED else None
            ready = select.select([self._channel, woken], [], [], tick)[0]
            if woken in ready:
                woken.recv(4096)
            if self._channel in ready and not self._obey():
                self._dismissed = True
                return STOPPED
            if self._stage is not Stage.IDLE and now() >= self._stop_at:
                return STOPPED
            if (status := reap().get(self._launcher.pid)) is not None:
                return os.waitstatus_to_exitcode(status)
            if self._stage is Stage.ORDERED:
                self._stage = Stage.LAUNCHED
                try:
                    self._launcher.launch(self._variables)
                except OSError:
                    return UNSTARTED
            if self._progress and self._progress.stalled():
                return STALLED

    def _obey(self) -> bool:
        """Carry out the orders that have arrived. It returns False once `hold` is gone."""
        received = b""
        # A `hold` that dies with a report unread resets the connection.
        with suppress(ConnectionResetError):
            received = self._channel.recv(65536)
        *orders, self._unread = (self._unread + received).split(b"\n")
        for order in orders:
            verb, _, rest = order.decode().partition(" ")
            if verb == UNTIL:
                self._stop_at, self._grace = map(float, rest.split())
            elif verb == START:
                self._stage, self._variables = Stage.ORDERED, rest.encode()
                variables = json.loads(rest)
                self._session = variables["WATCHBILL_SESSION"]
                self._guard.watch_for(mark(self._session))
                if seconds := self._progress_seconds:
                    self._progress = ProgressFile(Path(variables[PROGRESS_VARIABLE]), seconds)
            elif self._stage is Stage.LAUNCHED or not self._folder:
                self._pass_on(verb, *rest.split())
        return bool(received)

    def _pass_on(self, verb: str, number: str, sent_at: str = "") -> None:
        with suppress(ProcessLookupError, PermissionError):
            if verb == SIGNAL or not self._got_it_too(float(sent_at)):
                os.kill(self._launcher.pid, int(number))
            elif int(number) in KEYS:
                # A Ctrl-Z may have followed the key by now, and waking the job would undo it.
                return
        if int(number) in _ENDING_SIGNALS:
            _wake_descendants()

    def _got_it_too(self, sent_at: float) -> bool:
        """Whether a signal to the group reached the command. A second one may kill it."""
        return sent_at > self._forked_at and os.getpgid(self._launcher.pid) == self._group


def _wake_descendants() -> None:
    """A stopped process must run to act on a signal, and the command may be waiting for one."""
    for pid in descendants():
        with suppress(ProcessLookupError, PermissionError):
            os.kill(pid, signal.SIGCONT)


if __name__ == "__main__":
    descriptor, seconds, streams, *arguments = sys.argv[1:]
    os.set_inheritable(int(descriptor), False)
    orders = socket.socket(fileno=int(descriptor))
    progress = float(seconds) if seconds else None
    Watchdog(orders, progress, Path(streams) if streams else None, arguments).run()
    # Nothing is left to flush, and `hold` is waiting.
    os._exit(0)
