"""`hold --tail`: pass the command's output on as it comes, and keep the end of it.

Where the command would have written to a terminal, it writes to a pseudo-terminal, and otherwise
to a pipe. Standard output and error share one if they share a file, which keeps their order.
"""

import os
import select
import signal
import termios
import threading
from collections.abc import Callable
from contextlib import suppress

from watchbill.fold.roles.output import READ_BYTES, kept_output

STDOUT, STDERR = 1, 2
# No pipe holds more. What comes after that is from a process that has outlived the command.
_LEFT_BYTES = 1024 * 1024
_SLOW_SECONDS = 1.0


class Tail:
    """Make it on the main thread, once `signals.listen` has been called."""

    def __init__(self) -> None:
        self._printed = b""
        self._lock = threading.Lock()
        self._ended, self._end = os.pipe()
        self._terminals: dict[int, int] = {}
        self._copiers: list[threading.Thread] = []
        # The command's ends of the channels.
        self.stdout = self._open(STDOUT)
        self.stderr = self.stdout if os.path.sameopenfile(STDOUT, STDERR) else self._open(STDERR)
        if self._terminals:
            signal.signal(signal.SIGWINCH, lambda *_: self._resize())

    def text(self, hiding: str) -> str:
        """Call it when the command has ended. A slow reader delays the release only briefly."""
        self.flush(give_up=lambda: True)
        return kept_output(self._printed.replace(hiding.encode(), "…".encode()))

    def flush(self, give_up: Callable[[], bool]) -> None:
        """Pass on what the command left unread. `give_up` is asked while a reader is slow."""
        os.write(self._end, b".")
        for copier in self._copiers:
            copier.join(_SLOW_SECONDS)
            while copier.is_alive() and not give_up():
                copier.join(_SLOW_SECONDS)

    def _open(self, target: int) -> int:
        source, commands_end = os.openpty() if os.isatty(target) else os.pipe()
        if os.isatty(target):
            modes = termios.tcgetattr(target)
            # The real terminal processes the output, and that must not happen twice.
            modes[1] &= ~termios.OPOST
            termios.tcsetattr(commands_end, termios.TCSANOW, modes)
            self._terminals[commands_end] = target
            self._resize()
        self._copiers.append(
            threading.Thread(target=self._copy, args=(source, target), daemon=True)
        )
        self._copiers[-1].start()
        return commands_end

    def _resize(self) -> None:
        for pseudo, real in self._terminals.items():
            with suppress(termios.error):
                termios.tcsetwinsize(pseudo, termios.tcgetwinsize(real))

    def _copy(self, source: int, target: int) -> None:
        left = _LEFT_BYTES
        # If the reader has left, closing the source lets the command find that out for itself.
        with suppress(OSError):
            while left > 0 and source in (ready := select.select([source, self._ended], [], [])[0]):
                part = os.read(source, READ_BYTES)
                with self._lock:
                    self._printed = (self._printed + part)[-READ_BYTES:]
                left -= len(part) if self._ended in ready else 0
                _write_all(target, part)
        os.close(source)


def _write_all(target: int, data: bytes) -> None:
    while data:
        try:
            data = data[os.write(target, data) :]
        except BlockingIOError:
            select.select([], [target], [])
