"""The stdin, stdout and files of a command that `work` runs, in a folder of the worker's own."""

import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

from watchbill.fold.limits import DOCUMENT_BYTES
from watchbill.hold.launcher import STDIN, STDOUT


class Streams:
    """Stdin is a file, so the command need not read it. Stdout is a pipe, so it fills no disk."""

    def __init__(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="watchbill-work-"))
        self._pipe, self._output = -1, b""

    def begin(self, stdin: str) -> None:
        """A worker may be idle for weeks, and meanwhile its files may be tidied away."""
        if not (self.folder / STDOUT).is_fifo():
            self.close()
            self.folder.mkdir(mode=0o700)
            os.mkfifo(self.folder / STDOUT)
            # With a writer of its own, the pipe never reads as ended between two commands.
            self._pipe = os.open(self.folder / STDOUT, os.O_RDWR | os.O_NONBLOCK)
        self.write(STDIN, stdin)

    def write(self, name: str, text: str) -> str:
        """Returns the file's path."""
        path = self.folder / name
        # Some file systems flush a file to disk when it is overwritten.
        path.unlink(missing_ok=True)
        path.write_bytes(text.encode())
        return str(path)

    def fileno(self) -> int:
        return self._pipe

    def drain(self) -> None:
        """Read what has been written, and keep just enough to tell that it is too long."""
        with suppress(BlockingIOError):
            part = os.read(self._pipe, 1024 * 1024)
            self._output += part[: DOCUMENT_BYTES + 1 - len(self._output)]

    def output(self) -> bytes:
        """What the command wrote. Ask once it has ended."""
        self.drain()
        output, self._output = self._output, b""
        return output

    def close(self) -> None:
        if self._pipe >= 0:
            os.close(self._pipe)
            self._pipe = -1
        shutil.rmtree(self.folder, ignore_errors=True)
