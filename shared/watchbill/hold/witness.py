"""Tells a signal to the whole process group, which the command has had too, from one to `hold`.

A signal does not say how it was addressed. So an idle shell stands in the group and reports what
reaches it. It is no copy of `hold`, so that `pkill watchbill` does not reach it.
"""

import os
import socket
import time
from contextlib import suppress

from watchbill.hold.signals import FORWARDED

# A service manager signals a unit's processes one after another.
SPREAD_SECONDS = 0.02
ANSWER_SECONDS = 1.0
_TRAPS = "".join(f"trap 'echo {each:d}; woken=1' {each:d}; " for each in FORWARDED)
# It answers each line with a dot, and ends with its input. A signal also makes `read` fail.
_SCRIPT = _TRAPS + 'while woken=; do if read -r _; then echo .; else [ "$woken" ] || exit; fi; done'


class Witness:
    def __init__(self) -> None:
        self._seen: set[bytes] = set()
        self._channel, its_end = socket.socketpair()
        self._channel.settimeout(ANSWER_SECONDS)
        # With no shell there is no witness, and every signal is passed on.
        with its_end, suppress(FileNotFoundError):
            streams = [(os.POSIX_SPAWN_DUP2, its_end.fileno(), each) for each in (0, 1, 2)]
            os.posix_spawn(
                "/bin/sh", ["sh", "-c", _SCRIPT], {}, file_actions=streams, setsigmask=()
            )

    def saw(self, number: int) -> bool:
        """Whether that signal has reached the witness since this was last asked."""
        time.sleep(SPREAD_SECONDS)
        said = b""
        with suppress(OSError):
            self._channel.sendall(b"\n")
            while b"." not in said and (part := self._channel.recv(4096)):
                said += part
        self._seen.update(said.split())
        seen = (word := b"%d" % number) in self._seen
        self._seen.discard(word)
        return seen

    def close(self) -> None:
        self._channel.close()
