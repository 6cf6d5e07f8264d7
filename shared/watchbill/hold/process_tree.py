"""Finding and ending every process below this one."""

import ctypes
import os
import signal
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from watchbill.client.deadlines import now

POLL_SECONDS = 0.02
UNKILLABLE_SECONDS = 5.0
_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36


def adopt_orphans() -> None:
    """From now on a descendant whose parent ends becomes this process's child."""
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)


def die_with_parent() -> None:
    _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def reap() -> dict[int, int]:
    """The wait status of each child that has ended."""
    ended = {}
    with suppress(ChildProcessError):
        while (child := os.waitpid(-1, os.WNOHANG))[0]:
            ended[child[0]] = child[1]
    return ended


def descendants(spared: Collection[int] = (), mark: str = "") -> list[int]:
    """Parents come first, so that no script goes on to its next line when its child is killed."""
    children = defaultdict(list)
    for pid, parent in _from_proc() if sys.platform == "linux" else _from_ps(mark):
        if pid not in spared:
            children[parent].append(pid)
    found = children.pop(os.getpid(), [])
    for pid in found:
        found.extend(children.pop(pid, ()))
    return found


class Tree:
    """Every descendant but those that are `spared`, and theirs.

    `mark` is an entry of their environment, for systems that cannot adopt orphans.
    """

    def __init__(self, mark: str, spared: Collection[int] = ()) -> None:
        self._mark, self._spared = mark, spared

    def end(self, kill_at: float) -> list[int]:
        """TERM now and KILL at `kill_at`. Returns any that are beyond this user's signals."""
        if not self._alive():
            return []
        if now() < kill_at:
            # A stopped process must run to act on TERM.
            self._send(signal.SIGTERM, signal.SIGCONT)
            self.wait(kill_at)
        give_up_at = now() + UNKILLABLE_SECONDS
        while self._alive() and now() < give_up_at:
            self._send(signal.SIGKILL)
            time.sleep(POLL_SECONDS)
        return self.members()

    def wait(self, until: float) -> None:
        while self._alive() and (left := until - now()) > 0:
            time.sleep(min(left, POLL_SECONDS))

    def members(self) -> list[int]:
        return descendants(self._spared, self._mark)

    def _alive(self) -> bool:
        reap()
        try:
            # Where orphans are adopted this is exact, and a listing can miss a fork.
            os.waitpid(-1, os.WNOHANG)
        except ChildProcessError:
            return sys.platform != "linux" and bool(self.members())
        return not self._spared or bool(self.members())

    def _send(self, *signals: int) -> None:
        for pid in self.members():
            with suppress(ProcessLookupError, PermissionError):
                for each in signals:
                    os.kill(pid, each)


def _prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0)))


def _from_proc() -> Iterator[tuple[int, int]]:
    """Each process and its parent."""
    for folder in Path("/proc").iterdir():
        if folder.name.isdecimal():
            with suppress(OSError, IndexError):
                # The name before these fields may itself hold spaces and brackets.
                fields = (folder / "stat").read_bytes().rpartition(b")")[2].split()
                yield int(folder.name), int(fields[1])


def _from_ps(mark: str) -> Iterator[tuple[int, int]]:
    """An orphan that bears the mark is given as this process's child."""
    command = ["/bin/ps", "axeww", "-o", "pid=", "-o", "ppid=", "-o", "command="]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as ps:
        listing = ps.communicate()[0]
    for fields in map(bytes.split, listing.splitlines()):
        if len(fields) > 1 and fields[0].isdigit() and fields[1].isdigit():
            pid, parent = int(fields[0]), int(fields[1])
            if pid not in (ps.pid, os.getpid()):
                yield pid, os.getpid() if parent == 1 and mark.encode() in fields else parent
