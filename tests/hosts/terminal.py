"""A program in a terminal, as a person sees it and types into it."""

import os
import subprocess
import sys
import termios
import threading
import time
from contextlib import suppress

import pyte

from tests.support.serving import eventually

ROWS, COLUMNS = 50, 200
DOWN = "\x1b[B"
_LOG_IN = "import os, sys; os.login_tty(0); os.execvp(sys.argv[1], sys.argv[1:])"


class _Screen(pyte.Screen):
    def report_device_status(self, mode, private=False):
        if not private:
            super().report_device_status(mode)

    def select_graphic_rendition(self, *attributes, private=False):
        pass


class Terminal:
    def __init__(self, command, **popen):
        self._keyboard, line = os.openpty()
        termios.tcsetwinsize(line, (ROWS, COLUMNS))
        self.process = subprocess.Popen(
            [sys.executable, "-c", _LOG_IN, *command], stdin=line, **popen
        )
        os.close(line)
        self._screen, self._lock = _Screen(COLUMNS, ROWS), threading.Lock()
        self._screen.write_process_input = self.press
        threading.Thread(target=self._draw, daemon=True).start()

    @property
    def text(self):
        with self._lock:
            return "\n".join(filter(None, map(str.rstrip, self._screen.display)))

    def shows(self, text, seconds=30):
        try:
            eventually(lambda: text in self.text or time.sleep(0.1), seconds)
        except AssertionError:
            raise AssertionError(f"{text!r} is not on the screen:\n{self.text}") from None

    def press(self, keys):
        os.write(self._keyboard, keys.encode())

    def choose(self, number):
        """Pick an item in a menu of Codex's, which ignores keys for its first moments."""
        eventually(lambda: f"› {number}." in self.text or self.press(DOWN) or time.sleep(0.5))
        self.press("\r")

    def enter(self, line):
        before = set(self.text.splitlines())
        self.press(line)
        self.shows(line)
        # The words may have been on the screen before, so only a new row shows they were read.
        eventually(lambda: any(line in row for row in set(self.text.splitlines()) - before))
        # A host takes a Return that follows the text at once for part of a paste.
        time.sleep(0.3)
        self.press("\r")

    def _draw(self):
        stream = pyte.ByteStream(self._screen)
        with suppress(OSError):
            while output := os.read(self._keyboard, 65536):
                with self._lock:
                    stream.feed(output)
