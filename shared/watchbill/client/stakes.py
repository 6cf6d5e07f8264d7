"""Telling a hold that its work is about to take a message.

Work with no seat at stake runs on through an outage, but work that has a message must not. The
service says so only at the next renewal, so a taker tells the hold first. A hold in another
process listens on a local socket, whose name comes from the tenure's session.
"""

import hashlib
import socket
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path

from watchbill.client.renewal import BaseLease
from watchbill.client.steps import in_background

ANSWER_SECONDS = 5.0
_NOTHING_TAKEN = b"nothing\n"


class OuterHold:
    """A `watchbill hold` that this process runs under. It serves for one take."""

    def __init__(self, session: str) -> None:
        """Raises `OSError` if the hold is out of reach, as from a container."""
        self._session, self._channel = session, socket.socket(socket.AF_UNIX)
        self._channel.settimeout(ANSWER_SECONDS)
        try:
            self._channel.connect(_address(session))
        except OSError:
            self._channel.close()
            raise

    def begin_take(self) -> float:
        """As `BaseLease.begin_take`."""
        with suppress(OSError, ValueError):
            self._channel.sendall(f"{self._session}\n".encode())
            if seconds := float(self._channel.recv(64)):
                return seconds
        self.end_take(took=False)
        return 0

    def end_take(self, took: bool) -> None:
        with self._channel, suppress(OSError):
            if not took:
                self._channel.sendall(_NOTHING_TAKEN)


@contextmanager
def listening(session: str, hold: BaseLease) -> Iterator[None]:
    """Let other processes reach the hold. If they cannot, their takes are refused."""
    address = _address(session)
    with closing(socket.socket(socket.AF_UNIX)) as listener:
        with suppress(OSError):
            listener.bind(address)
            listener.listen()
            in_background(partial(_accept, listener, session, hold))
        try:
            yield
        finally:
            with suppress(OSError):
                listener.shutdown(socket.SHUT_RDWR)
            with suppress(OSError, ValueError):
                Path(address).unlink()


def _accept(listener: socket.socket, session: str, hold: BaseLease) -> None:
    with suppress(OSError):
        while True:
            in_background(partial(_answer, listener.accept()[0], session, hold))


def _answer(taker: socket.socket, session: str, hold: BaseLease) -> None:
    with taker, taker.makefile("rb") as lines:
        # Any user of the machine can connect, but only the work knows the session.
        if lines.readline(len(session) + 1) != f"{session}\n".encode():
            return
        took = True
        if seconds := hold.begin_take():
            try:
                taker.sendall(f"{seconds}".encode())
                took = lines.readline(len(_NOTHING_TAKEN)) != _NOTHING_TAKEN
            finally:
                hold.end_take(took)


def _address(session: str) -> str:
    name = f"watchbill-{hashlib.sha256(session.encode()).hexdigest()[:32]}"
    # On Linux the name needs no file, so a hold that is killed leaves none behind.
    return f"\0{name}" if sys.platform == "linux" else f"/tmp/{name}"
