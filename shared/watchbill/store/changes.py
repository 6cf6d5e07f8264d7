"""Waking threads when the store has changed, whichever process changed it."""

import threading

from watchbill.store.protocol import Key

# How often a store that is being watched looks for other processes' writes.
POLL_SECONDS = 0.02


class StoreChanges:
    """Counts a store's changes, so that threads can wait for the next one.

        changes = StoreChanges()
        with store.watch(changes.announce):
            seen = changes.count
            ...  # Read the store.
            changes.wait(seen, seconds)

    No change is missed in that order. The thread's own writes count too.
    """

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self.count = 0

    def announce(self, _key: Key | None = None) -> None:
        """Wake all who wait."""
        with self._changed:
            self.count += 1
            self._changed.notify_all()

    def wait(self, count: int, seconds: float) -> bool:
        """False if the time ran out with no change since `count` was read."""
        with self._changed:
            return self._changed.wait_for(lambda: self.count != count, seconds)
