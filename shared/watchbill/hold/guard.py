"""Ends the command if the watchdog dies, even along with `hold`, as by `pkill -9 -f watchbill`.

It is a small shell whose command line does not name Watchbill. When its input ends, it kills its
own process group and, on Linux, every process whose environment has the last line that it read.
"""

import os
import subprocess
from contextlib import suppress

# The outer shell exits, to make the inner one an orphan. A process may fork while it is being
# killed, so the search is repeated.
_SCRIPT = """
trap '' HUP INT QUIT TERM USR1 USR2
exec 3<&0
{
    while read -r line <&3; do mark=$line; done
    for _ in ${mark:+1 2 3 4 5}; do
        kill -9 $(grep -lsxzF -e "$mark" /proc/[0-9]*/environ | cut -d/ -f3)
    done
    kill -9 0
} &
"""


class Guard:
    """Make it before this process adopts orphans, or it would count as part of the command."""

    def __init__(self) -> None:
        # A command that joins this process group is killed on any system.
        self.group = 0
        self._mark = ""
        its_end, self._input = os.pipe()
        nowhere = subprocess.DEVNULL
        # An image with no shell has no guard.
        with suppress(FileNotFoundError):
            shell = subprocess.Popen(
                ["/bin/sh", "-c", _SCRIPT],
                stdin=its_end,
                stdout=nowhere,
                stderr=nowhere,
                env={"PATH": os.pathsep.join([os.defpath, *os.get_exec_path()])},
                process_group=0,
            )
            shell.wait()
            self.group = shell.pid
        os.close(its_end)

    def watch_for(self, mark: str) -> None:
        """`mark` is an entry of the command's environment, or empty once it has ended."""
        if mark != self._mark:
            self._mark = mark
            with suppress(BrokenPipeError):
                os.write(self._input, f"{mark}\n".encode())

    def close(self) -> None:
        os.close(self._input)
