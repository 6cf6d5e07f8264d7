"""A session's shell commands. They are not the attendant's children, so a variable marks them."""

import time
from collections.abc import Iterable
from contextlib import suppress

import psutil

from watchbill.hosts import channel

POLL_SECONDS = 0.05


def commands(mark: tuple[str, str]) -> set[psutil.Process]:
    """Each process that has the variable, and its descendants."""
    name, value = mark
    found: set[psutil.Process] = set()
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if process.environ().get(name) == value and channel.__file__ not in process.cmdline():
                found |= {process, *process.children(recursive=True)}
    return found


def any_since(mark: tuple[str, str], instant: float) -> bool:
    """Whether a command has been started since then. What a command starts does not count."""
    found = commands(mark)
    with suppress(psutil.Error):
        return any(each.create_time() > instant and each.parent() not in found for each in found)
    return False


def end(processes: Iterable[psutil.Process], grace: float) -> bool:
    """TERM, and KILL after `grace` seconds. It returns whether all have ended."""
    # Parents come first, so that no script goes on to its next line when its child is killed.
    left = sorted(filter(is_alive, processes), key=lambda each: (each.create_time(), each.pid))
    for send, seconds in ((psutil.Process.terminate, grace), (psutil.Process.kill, 1.0)):
        for process in left:
            with suppress(psutil.Error):
                send(process)
        give_up_at = time.monotonic() + seconds
        while (left := list(filter(is_alive, left))) and time.monotonic() < give_up_at:
            time.sleep(POLL_SECONDS)
    return not left


def is_alive(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False
