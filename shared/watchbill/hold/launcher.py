"""The process that becomes the command. It is forked ahead of the grant, to save time then."""

import errno
import json
import os
import signal
import sys
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from watchbill.hold.process_tree import die_with_parent

CANNOT_RUN = 126
STDIN, STDOUT = "stdin", "stdout"


class Launcher:
    """Signals that reach it before `launch` stay pending, and then act as on the command."""

    def __init__(self, command: list[str], folder: Path | None = None) -> None:
        """With a `folder`, the command's stdin and stdout are the files of those names in it."""
        gate, self._opener = os.pipe()
        # Running the command closes this pipe, so only a failure to run it is ever written there.
        self._failures, failure = os.pipe()
        self.pid = os.fork()
        if self.pid == 0:
            os.close(self._opener)
            _become(command, gate, failure, folder)
        os.close(gate)
        os.close(failure)

    def launch(self, variables: bytes) -> None:
        """`variables` is a JSON object on one line."""
        unsent = variables + b"\n"
        # If the process has been killed, its exit status says so.
        with suppress(BrokenPipeError):
            while unsent:
                unsent = unsent[os.write(self._opener, unsent) :]

    def could_not_start(self) -> bool:
        """Ask once the process has ended."""
        return bool(os.read(self._failures, 1))

    def close(self) -> None:
        os.close(self._opener)
        os.close(self._failures)


def warm_up() -> None:
    """Run the code that a launch needs, so that its page faults come before the hand-over."""
    json.loads(b'{"name": "value"}')
    signal.pthread_sigmask(signal.SIG_BLOCK, ())


def _execute(program: str, command: list[str]) -> None:
    """A script with no #! line is run by `sh`, as it is by a shell, `env` and `flock`."""
    try:
        os.execvp(program, command)
    except OSError as error:
        if error.errno != errno.ENOEXEC:
            raise
        with Path(program).open("rb") as file:
            first_line = file.readline(256)
        if b"\0" in first_line:
            raise
        if b"#!" in first_line[:8]:
            raise OSError(
                error.errno, "its #! line must start at its first byte and name a program"
            ) from None
        os.execv("/bin/sh", ["sh", "--", program, *command[1:]])


def _become(command: list[str], gate: int, failure: int, folder: Path | None) -> NoReturn:
    try:
        die_with_parent()
        # Undo what Python did to these signals when it started.
        for number in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(number, signal.SIG_DFL)
        if signal.getsignal(signal.SIGINT) is not signal.SIG_IGN:
            signal.signal(signal.SIGINT, signal.SIG_DFL)
        # In a process this fresh from a fork, searching the path takes milliseconds.
        paths = (f"{each or '.'}/{command[0]}" for each in os.get_exec_path())
        found = next((each for each in paths if os.access(each, os.X_OK)), None)
        warm_up()
        line = b""
        while not line.endswith(b"\n") and (part := os.read(gate, 65536)):
            line += part
        # The pipe also closes if the watchdog dies, and then nothing may run.
        if line.endswith(b"\n"):
            for name, value in json.loads(line).items():
                if value is None:
                    os.unsetenv(name)
                else:
                    os.putenv(name, value)
            if folder:
                # A command that signals its own process group must not reach the watchdog.
                os.setpgid(0, 0)
                os.dup2(os.open(folder / STDIN, os.O_RDONLY), 0)
                os.dup2(os.open(folder / STDOUT, os.O_WRONLY), 1)
            # The watchdog itself keeps signals blocked, as `hold` started it.
            signal.pthread_sigmask(signal.SIG_SETMASK, ())
            # The file may have been moved since it was found.
            if found and "/" not in command[0]:
                with suppress(FileNotFoundError, PermissionError):
                    _execute(found, command)
            _execute(command[0], command)
    except OSError as error:
        os.write(failure, b"!")
        # `hold` has found the file, so what is missing is the program that it names.
        missing = isinstance(error, FileNotFoundError)
        hint = "; check its #! line, which must not end in CRLF" if missing else ""
        print(f"cannot run {command[0]!r}: {error.strerror}{hint}", file=sys.stderr, flush=True)
    finally:
        os._exit(CANNOT_RUN)
