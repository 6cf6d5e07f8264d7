"""The signals that `hold` passes on, and whether the terminal sent each."""

import os
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from watchbill.client.deadlines import now

KEYS = (signal.SIGINT, signal.SIGQUIT)
FORWARDED = (*KEYS, signal.SIGHUP, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2)
# This is sent to the listening thread alone, which answers once it has caught up.
_ROLL_CALL = signal.SIGVTALRM
ROLL_CALL_SECONDS = 5.0


class Received(NamedTuple):
    number: int
    # True for a key press, which the terminal sends to its whole foreground group.
    typed: bool
    at: float


def listen(on_signal: Callable[[Received], object]) -> Callable[[], None]:
    """Call it before any thread starts, since each inherits the mask that this sets.

    It gives a function that waits until `on_signal` has had every signal that has come so far.
    """
    # A signal that is ignored, as under nohup, stays ignored for the command too.
    wanted = {each for each in FORWARDED if signal.getsignal(each) is not signal.SIG_IGN}
    signal.pthread_sigmask(signal.SIG_BLOCK, {*wanted, _ROLL_CALL})
    caught_up = threading.Event()

    def run() -> None:
        while True:
            if (received := _next({*wanted, _ROLL_CALL})).number != _ROLL_CALL:
                on_signal(received)
                continue
            # The roll call may overtake a signal that was sent to the whole process.
            while wanted & signal.sigpending():
                on_signal(_next(wanted))
            caught_up.set()

    def catch_up() -> None:
        assert thread.ident
        caught_up.clear()
        signal.pthread_kill(thread.ident, _ROLL_CALL)
        caught_up.wait(ROLL_CALL_SECONDS)

    thread = threading.Thread(target=run, name="signals", daemon=True)
    thread.start()
    return catch_up


def die_of(number: int) -> None:
    signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [number])
    signal.raise_signal(number)


def in_foreground() -> bool:
    with suppress(OSError), Path("/dev/tty").open("rb", buffering=0) as terminal:
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False


def _next(wanted: set[signal.Signals]) -> Received:
    if sys.platform == "linux":
        info = signal.sigwaitinfo(wanted)
        # A positive code means that the kernel sent it, and not a process.
        return Received(info.si_signo, info.si_signo in KEYS and info.si_code > 0, now())
    number = signal.sigwait(wanted)
    return Received(number, number in KEYS and in_foreground(), now())
