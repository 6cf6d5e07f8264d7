"""How the watchdog starts the command: once for `hold`, and again and again for `work`."""

import errno
import json
import os
import shutil
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NoReturn, TypeVar

from watchbill.hold.process_tree import die_with_parent

CANNOT_RUN = 126
STDIN, STDOUT = "stdin", "stdout"
# Python ignores these, and a command expects them as they usually are.
_RESET = (signal.SIGPIPE, signal.SIGXFSZ)
Started = TypeVar("Started")


class Launcher:
    """The process that becomes the command. It is forked ahead of the grant, to save time then.

    Signals that reach it before `launch` stay pending, and then act as on the command.
    """

    def __init__(self, command: list[str]) -> None:
        gate, self._opener = os.pipe()
        self.pid = os.fork()
        if self.pid == 0:
            os.close(self._opener)
            _become(command, gate)
        os.close(gate)

    def launch(self, variables: bytes) -> None:
        """`variables` is a JSON object on one line."""
        unsent = variables + b"\n"
        # If the process has been killed, its exit status says so.
        with suppress(BrokenPipeError):
            while unsent:
                unsent = unsent[os.write(self._opener, unsent) :]


class Spawner:
    """Starts the command many times, which a fork of Python is too slow for.

    Its stdin and stdout are the files of those names in `folder`. Each run joins the process
    group `group`.
    """

    def __init__(self, command: list[str], folder: Path, group: int) -> None:
        self.pid, self._group = 0, group
        self._command, self._environment = command, dict(os.environ)
        self._streams = [
            (os.POSIX_SPAWN_OPEN, 0, folder / STDIN, os.O_RDONLY, 0),
            (os.POSIX_SPAWN_OPEN, 1, folder / STDOUT, os.O_WRONLY, 0),
        ]

    def launch(self, variables: bytes) -> None:
        """Raises `OSError`, after saying why, if the command cannot be started."""
        merged = self._environment | json.loads(variables)
        environment = {name: value for name, value in merged.items() if value is not None}

        def spawn(program: str, command: list[str]) -> int:
            return os.posix_spawnp(
                program,
                command,
                environment,
                file_actions=self._streams,
                setpgroup=self._group,
                setsigmask=(),
                setsigdef=_RESET,
            )

        try:
            self.pid = _execute(self._command[0], self._command, spawn)
        except OSError as error:
            _say_why(self._command[0], error)
            raise


def warm_up() -> None:
    """Run the code that a launch needs, so that its page faults come before the hand-over."""
    json.loads(b'{"name": "value"}')
    signal.pthread_sigmask(signal.SIG_BLOCK, ())


def _execute(
    program: str, command: list[str], start: Callable[[str, list[str]], Started]
) -> Started:
    """A script with no #! line is run by `sh`, as it is by a shell, `env` and `flock`."""
    try:
        return start(program, command)
    except OSError as error:
        if error.errno != errno.ENOEXEC:
            raise
        program = shutil.which(program) or program
        with Path(program).open("rb") as file:
            first_line = file.readline(256)
        if b"\0" in first_line:
            raise
        if b"#!" in first_line[:8]:
            raise OSError(
                error.errno, "its #! line must start at its first byte and name a program"
            ) from None
        return start("/bin/sh", ["sh", "--", program, *command[1:]])


def why_unrunnable(name: str) -> str | None:
    if shutil.which(name):
        return None
    if shutil.which(name, os.F_OK):
        return "it is not executable; run `chmod +x` on it"
    return "there is no such executable file; to run a line of shell, write -- sh -c 'LINE'"


def _say_why(name: str, error: OSError) -> None:
    # If the file is there, what is missing is usually the program that it names.
    missing = isinstance(error, FileNotFoundError)
    hint = "; check its #! line, which must not end in CRLF" if missing else ""
    fault = why_unrunnable(name) or f"{error.strerror}{hint}"
    print(f"cannot run {name!r}: {fault}", file=sys.stderr, flush=True)


def _become(command: list[str], gate: int) -> NoReturn:
    try:
        die_with_parent()
        # Undo what Python did to these signals when it started.
        for number in _RESET:
            signal.signal(number, signal.SIG_DFL)
        if signal.getsignal(signal.SIGINT) is not signal.SIG_IGN:
            signal.signal(signal.SIGINT, signal.SIG_DFL)
        # In a process this fresh from a fork, searching the path takes milliseconds.
        paths = (f"{folder or '.'}/{command[0]}" for folder in os.get_exec_path())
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
            # The watchdog itself keeps signals blocked, as `hold` started it.
            signal.pthread_sigmask(signal.SIG_SETMASK, ())
            # The file may have been moved since it was found.
            if found and "/" not in command[0]:
                with suppress(FileNotFoundError, PermissionError):
                    _execute(found, command, os.execvp)
            _execute(command[0], command, os.execvp)
    except OSError as error:
        _say_why(command[0], error)
    finally:
        os._exit(CANNOT_RUN)
