"""Keeping track of whether `serve` can write, so that it can say so before anyone tries."""

import logging
import threading
import time

from watchbill.fold.times import spell_duration
from watchbill.store.protocol import Store

log = logging.getLogger(__name__)

EVERY_SECONDS = 1.0


class WriteWatch:
    """Callers with no key read `fault`, and so cannot make the store do any work for it."""

    def __init__(self, store: Store, stopping: threading.Event) -> None:
        self._store, self._stopping = store, stopping
        self.fault: str | None = None
        self._failing_since = 0.0

    def start(self) -> None:
        threading.Thread(target=self._repeat, daemon=True).start()

    def _repeat(self) -> None:
        while not self._stopping.is_set():
            self._note(self._store.write_fault())
            self._stopping.wait(EVERY_SECONDS)

    def _note(self, fault: str | None) -> None:
        before, self.fault = self.fault, fault
        if fault and not before:
            self._failing_since = time.monotonic()
        if fault and fault != before:
            log.error("store: writes fail, so no lease is renewed and no alert goes out: %s", fault)
        elif before and not fault:
            # The cause is repeated, since a log on the same full disk has lost the first line.
            lasted = spell_duration(round(time.monotonic() - self._failing_since))
            log.info("store: writes work again after %s; the cause was: %s", lasted, before)
