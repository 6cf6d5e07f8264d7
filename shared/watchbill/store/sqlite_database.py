"""One SQLite connection, shared by threads: its transactions, its cache and its listeners."""

import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from watchbill.fold.errors import Unreachable, WatchbillError
from watchbill.store.changes import POLL_SECONDS
from watchbill.store.protocol import LOCK_SECONDS, Corrupt, Item, Key, Listener, Locked
from watchbill.store.sqlite_file import SqliteFile

CACHED_ITEMS = 4096
LARGEST_CACHED_BYTES = 2048
# An import leaves the write lock free for only a few of these at a time.
RETRY_LOCK_SECONDS = 0.002


class Database:
    """A `with` block has the connection to itself, and its failures are raised as `Unreachable`."""

    def __init__(self, file: SqliteFile) -> None:
        self._file, self._lock = file, threading.RLock()
        # The connection, once for each block that is using it.
        self._in_use: list[sqlite3.Connection] = []
        # The thread that is inside `transaction`.
        self._writer: int | None = None
        # The error that made SQLite roll back a transaction whose `with` block is still running.
        self._rolled_back_by: BaseException | None = None
        # Items that were rewritten lately, so that a refresh need not read them back. They are
        # used only inside a transaction, which keeps other writers out.
        self._cache: dict[Key, Item] = {}
        self._outside_mark: object = None
        self._own_changes = 0
        self._listeners: tuple[Listener, ...] = ()
        self._stop_polling = threading.Event()
        # When the disk last failed a call, by the monotonic clock.
        self.disk_failed_at: float | None = None

    def __enter__(self) -> sqlite3.Connection:
        self._lock.acquire()
        try:
            db = self._in_use[-1] if self._in_use else self._file.connection()
        except BaseException as error:
            self._lock.release()
            self._raise_as_unreachable(error)
            raise
        self._in_use.append(db)
        return db

    def __exit__(self, _kind: object, error: BaseException | None, _trace: object) -> None:
        try:
            db = self._in_use.pop()
            if error:
                self._cache.clear()
                # SQLite rolls back by itself after some errors, such as a full disk.
                if self._writer and not db.in_transaction:
                    self._rolled_back_by = self._rolled_back_by or error
                self._raise_as_unreachable(error)
        finally:
            self._lock.release()

    @contextmanager
    def transaction(self, patience: float = LOCK_SECONDS) -> Iterator[sqlite3.Connection]:
        """Calls made inside share one disk flush, and none is durable before the block ends.

        It waits for another process's write without the connection, so other threads can read.
        """
        deadline = time.monotonic() + patience
        while True:
            with self as db:
                self._require_not_rolled_back()
                nested = db.in_transaction
                if db.execute("SAVEPOINT nested") if nested else self._file.try_begin(db):
                    with self._until_commit(db, nested):
                        yield db
                    return
            if time.monotonic() >= deadline:
                raise Locked(
                    f"another process keeps the store at {self._file.path} locked; resume or end "
                    "any command that was stopped with Ctrl-Z, and try again"
                )
            time.sleep(RETRY_LOCK_SECONDS)

    @contextmanager
    def _until_commit(self, db: sqlite3.Connection, nested: bool) -> Iterator[None]:
        outer, self._writer = self._writer, threading.get_ident()
        try:
            if not nested:
                self._notice_outside_writes(db)
                if db.total_changes != self._own_changes:
                    self._cache.clear()
            yield
            self._require_not_rolled_back()
            db.execute("RELEASE nested" if nested else "COMMIT")
        except BaseException:
            if db.in_transaction and nested:
                db.execute("ROLLBACK TO nested")
                db.execute("RELEASE nested")
            elif db.in_transaction:
                db.execute("ROLLBACK")
            raise
        finally:
            self._writer = outer
            if not outer:
                self._rolled_back_by = None
        if not nested:
            self._own_changes = db.total_changes
            if self._file.replaced():
                path = self._file.path
                raise Unreachable(f"the store at {path} was replaced in mid-write; try again")
            self._file.checkpoint_if_due()

    def recall(self, key: Key) -> Item | None:
        """The item as it is stored, if that is known without a read."""
        return self._cache.get(key) if self._writer == threading.get_ident() else None

    def written(self, key: Key, item: Item | None) -> None:
        """Every write is reported here, with None if its result is not worth caching."""
        self._cache.pop(key, None)
        if item and len(item.body) <= LARGEST_CACHED_BYTES:
            if len(self._cache) >= CACHED_ITEMS:
                self._cache.clear()
            self._cache[key] = item
        self._notify(key)

    @contextmanager
    def watch(self, listener: Listener) -> Iterator[None]:
        with self._lock:
            if not self._listeners:
                stop = self._stop_polling = threading.Event()
                threading.Thread(target=self._poll, args=(stop,), daemon=True).start()
            self._listeners += (listener,)
        try:
            yield
        finally:
            with self._lock:
                index = self._listeners.index(listener)
                self._listeners = self._listeners[:index] + self._listeners[index + 1 :]
                if not self._listeners:
                    self._stop_polling.set()

    def _poll(self, stop: threading.Event) -> None:
        """SQLite does not tell one process of another's writes, so it is asked."""
        while not stop.wait(POLL_SECONDS):
            with self._lock:
                if stop.is_set():
                    return
                try:
                    with self as db:
                        self._notice_outside_writes(db)
                except WatchbillError:
                    # Those who are woken meet the same failure, and report it.
                    self._notify(None)

    def _notice_outside_writes(self, db: sqlite3.Connection) -> None:
        # The mark differs after a write by another connection, or if the file was replaced.
        mark = db, db.execute("PRAGMA data_version").fetchone()[0]
        if mark != self._outside_mark:
            self._outside_mark = mark
            self._cache.clear()
            self._notify(None)

    def _notify(self, key: Key | None) -> None:
        for listener in self._listeners:
            listener(key)

    def one_write(self) -> AbstractContextManager[sqlite3.Connection]:
        """A single write cannot fail half way, so inside a transaction it needs no savepoint."""
        if self._writer != threading.get_ident():
            return self.transaction()
        self._require_not_rolled_back()
        return self

    def close(self) -> None:
        with self._lock:
            self._file.close()

    def _require_not_rolled_back(self) -> None:
        """After a rollback, the rest of the block must not be stored without its beginning."""
        if self._rolled_back_by:
            self._raise_as_unreachable(self._rolled_back_by)
            raise self._rolled_back_by

    def _raise_as_unreachable(self, error: BaseException) -> None:
        if isinstance(error, sqlite3.Error | OSError):
            # A full disk is also reported as an I/O error, depending on which file met it.
            kind = getattr(error, "sqlite_errorname", "")
            full = kind.startswith(("SQLITE_FULL", "SQLITE_IOERR"))
            if full:
                self.disk_failed_at = time.monotonic()
            advice = "; check that its disk has free space" if full else ""
            failure = (
                Corrupt if kind.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")) else Unreachable
            )
            raise failure(f"the store at {self._file.path} failed: {error}{advice}") from error
