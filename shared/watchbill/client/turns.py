"""The turns that a lease's loops have given to messages, and that have no stored result yet."""

import threading
from enum import Enum, auto
from typing import Generic, TypeVar

import msgspec

# A thread, or under asyncio a task.
Worker = TypeVar("Worker")


class TurnState(Enum):
    UNDER_WAY = auto()
    # Its loop ended or went on without saying how it had gone.
    LEFT = auto()
    # It is done, failed or given back.
    SETTLED = auto()


class Turn(msgspec.Struct, Generic[Worker], eq=False):
    name: str
    worker: Worker
    state: TurnState = TurnState.UNDER_WAY

    def leave(self) -> None:
        """It takes no lock, since the garbage collector may call it at any moment."""
        if self.state is TurnState.UNDER_WAY:
            self.state = TurnState.LEFT


class Turns(Generic[Worker]):
    def __init__(self) -> None:
        self._turns: list[Turn[Worker]] = []
        self._lock = threading.Lock()
        self.closed = False

    def begin(self, name: str, worker: Worker) -> Turn[Worker] | None:
        """None once they are closed."""
        with self._lock:
            if self.closed:
                return None
            self._turns = [*self.unsettled, turn := Turn(name, worker)]
            return turn

    def close(self) -> None:
        """The tenure is about to end, so no other turn may begin."""
        with self._lock:
            self.closed = True

    def settle(self, turn: Turn[Worker]) -> bool:
        """True for only one caller, since a second failure could hit the message's next attempt."""
        with self._lock:
            was, turn.state = turn.state, TurnState.SETTLED
            return was is not TurnState.SETTLED

    def unsettle(self, turn: Turn[Worker]) -> None:
        """The failure could not be stored, so the turn is left for the next caller."""
        with self._lock:
            turn.state, self._turns = TurnState.LEFT, [*self.unsettled, turn]

    @property
    def unsettled(self) -> list[Turn[Worker]]:
        return [each for each in self._turns if each.state is not TurnState.SETTLED]

    @property
    def under_way(self) -> list[Turn[Worker]]:
        return [each for each in self._turns if each.state is TurnState.UNDER_WAY]

    @property
    def left(self) -> list[Turn[Worker]]:
        return [each for each in self._turns if each.state is TurnState.LEFT]
