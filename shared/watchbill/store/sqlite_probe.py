"""Finding out whether the SQLite file can be written, cheaply enough to ask every second."""

import math
import shutil
import time
from pathlib import Path

from watchbill.fold.errors import WatchbillError
from watchbill.store.protocol import Locked
from watchbill.store.sqlite_database import Database

# No command that is running keeps the write lock for this long.
STUCK_SECONDS = 2.0
# Small writes still fit in the write-ahead log for a while after the disk has filled.
LEAST_FREE_BYTES = 1024 * 1024
# For the same reason, a write that succeeds this soon after one that failed proves nothing.
DOUBT_SECONDS = 3.0
# A trial write flushes the disk, so it is repeated only this often while all is well.
TRUST_SECONDS = 60.0

FULL = "its disk is full or failing"
LOCKED = "another process keeps it locked, as a command does that was stopped with Ctrl-Z"


class Probe:
    def __init__(self, database: Database, path: Path) -> None:
        self._database, self._path = database, path
        self._written_at = -math.inf
        self._fault: str | None = None

    def write_fault(self) -> str | None:
        try:
            self._fault = self._try()
        except Locked:
            self._fault = LOCKED
        except (WatchbillError, OSError) as error:
            # Only SQLite's own errors have a name, and their text holds no path.
            name = getattr(error.__cause__, "sqlite_errorname", None)
            cause = str(error.__cause__) if name else "its file cannot be opened"
            self._fault = FULL if self._failed_lately() else cause
        return self._fault

    def _try(self) -> str | None:
        if self._failed_lately():
            return FULL
        now, failed_at = time.monotonic(), self._database.disk_failed_at or -math.inf
        doubted = failed_at > self._written_at or now > self._written_at + TRUST_SECONDS
        # Once the lock is known to be stuck, no caller waits to learn that again.
        with self._database.transaction(0 if self._fault == LOCKED else STUCK_SECONDS) as db:
            if doubted:
                # This rewrites the file's first page as it is.
                (found,) = db.execute("PRAGMA user_version").fetchone()
                db.execute(f"PRAGMA user_version = {found}")
        if doubted:
            self._written_at = now
        disk = shutil.disk_usage(self._path)
        # Some file systems report no size at all.
        return FULL if disk.total and disk.free < LEAST_FREE_BYTES else None

    def _failed_lately(self) -> bool:
        failed_at = self._database.disk_failed_at
        return failed_at is not None and time.monotonic() < failed_at + DOUBT_SECONDS
