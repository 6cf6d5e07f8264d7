"""Opening the SQLite file: creating it, upgrading it, and following it when it is replaced."""

import os
import sqlite3
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from watchbill.fold.errors import Unreachable, WatchbillError
from watchbill.private_file import sync_folder
from watchbill.store.backoff import attempts
from watchbill.store.protocol import FORMAT, newer_format

BUSY_SECONDS = 10
# Long enough for a short command of an earlier release to end.
UPGRADE_SECONDS = 1
# The write-ahead log is copied into the file once it is longer than this, as in SQLite's default.
LOG_BYTES = 4 * 1024 * 1024

# What each format adds to the one before it.
_SCHEMA = (
    """CREATE TABLE item (
        pk TEXT NOT NULL, sk TEXT NOT NULL, version TEXT NOT NULL, format INTEGER NOT NULL,
        queue TEXT, due INTEGER, expires INTEGER, body BLOB NOT NULL, PRIMARY KEY (pk, sk));
    CREATE INDEX due ON item (queue, due, pk, sk) WHERE queue IS NOT NULL;
    CREATE INDEX expires ON item (expires) WHERE expires IS NOT NULL;""",
    """ALTER TABLE item ADD COLUMN written INTEGER;
    CREATE INDEX written ON item (queue, written) WHERE written IS NOT NULL;""",
    # Format 3 changes records, and leaves the table as it is.
    "",
)


class SqliteFile:
    """A connection to whichever file has the path now. For one thread at a time.

    SQLite finds its write-ahead log by name, so it would apply the log of a replaced file to the
    new one. Each connection therefore keeps a shared lock on the log, and `NAME-lock` says which
    file that log belongs to.
    """

    def __init__(self, path: Path) -> None:
        self.path, self._name = path, os.fsencode(path)
        self._db: sqlite3.Connection | None = None
        self._checkpointer: sqlite3.Connection | None = None
        self._log: BinaryIO | None = None
        self._opened: tuple[int, int] | None = None

    def connection(self) -> sqlite3.Connection:
        if self._db and self.replaced():
            # SQLite sees that the file has moved, and leaves the files at its old path alone.
            self._disconnect()
        self._db = self._db or self._open()
        return self._db

    def try_begin(self, db: sqlite3.Connection) -> bool:
        """Take the write lock, unless another connection has it."""
        db.execute("PRAGMA busy_timeout = 0")
        try:
            db.execute("BEGIN IMMEDIATE")
        except sqlite3.OperationalError as error:
            if not error.sqlite_errorname.startswith("SQLITE_BUSY"):
                raise
        finally:
            db.execute(f"PRAGMA busy_timeout = {BUSY_SECONDS * 1000:.0f}")
        return db.in_transaction

    def checkpoint_if_due(self) -> None:
        """Copy a long log into the file, while holding the write lock.

        Before SQLite 3.51.3, a checkpoint can lose committed pages if another connection restarts
        the log at that instant (sqlite.org/wal.html#walresetbug). Only a writer restarts it.
        SQLite's own checkpoints run without the lock, or in its stricter modes go on without it
        when it is taken, so one connection holds the lock here while the other copies.
        """
        assert self._db and self._checkpointer and self._log
        # The commit is stored whatever happens here, and the next one tries again.
        with suppress(sqlite3.Error, OSError):
            if os.fstat(self._log.fileno()).st_size > LOG_BYTES and self.try_begin(self._db):
                try:
                    self._checkpointer.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()
                finally:
                    self._db.rollback()

    def replaced(self) -> bool:
        return self._identity() != self._opened

    def close(self) -> None:
        if self._db:
            # If the file was replaced, this clears its log out of the new one's way.
            with suppress(WatchbillError, OSError, sqlite3.Error):
                self.connection()
        self._release()

    def copy_to(self, path: Path) -> None:
        """A snapshot that holds up no writer. A file of an earlier format is not upgraded."""
        path.touch(mode=0o600)
        with ExitStack() as opened:
            with self._turn_to_open() as log_owner:
                if log_owner.read() not in (b"", str(self._identity()).encode()):
                    self._drop_log_in_use()
                db = opened.enter_context(closing(sqlite3.connect(self.path, timeout=BUSY_SECONDS)))
                self._format(db)
            db.backup(opened.enter_context(closing(sqlite3.connect(path))))

    def swap(self, incoming: Path, aside: Path, companions: Sequence[str]) -> None:
        """Move this file and its companions to the folder `aside`, and `incoming`'s into place."""
        here, name = self.path.parent, self.path.name
        real = self.path.resolve()
        leaving = [*(here / each for each in companions), *map(self._beside, ("wal", "shm")), real]
        moves = [(path, aside / path.name.replace(real.name, name)) for path in leaving]
        moves += [*((incoming / each, here / each) for each in companions), (incoming / name, real)]
        # No process can open the store meanwhile, which would make an empty one.
        with self._turn_to_open(), ExitStack() as undo:
            for source, destination in moves:
                if source.exists():
                    source.rename(destination)
                    undo.callback(destination.rename, source)
            undo.pop_all()
        sync_folder(here)

    def _disconnect(self) -> None:
        for db in filter(None, (self._checkpointer, self._db)):
            db.close()
        self._db = self._checkpointer = None

    def _release(self) -> None:
        self._disconnect()
        if self._log:
            self._log.close()
        self._log = self._opened = None

    def _identity(self) -> tuple[int, int] | None:
        try:
            found = os.stat(self._name)  # noqa: PTH116 - every call pays for this, and Path is slower
        except FileNotFoundError:
            return None
        return found.st_dev, found.st_ino

    def _beside(self, suffix: str) -> Path:
        return Path(f"{self.path.resolve()}-{suffix}")

    def _open(self) -> sqlite3.Connection:
        if self._opened and not (self.path.exists() and self.path.stat().st_size):
            # An empty store would grant every role, and be in the way of the backup.
            raise Unreachable(
                f"the store at {self.path} was removed; put it back, or restart for an empty one"
            )
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with self._turn_to_open() as log_owner:
            if not self.path.exists():
                self.path.touch(mode=0o600)
            identity = self._identity()
            owner = str(identity).encode()
            if log_owner.read() not in (b"", owner):
                self._drop_log_in_use()
            db, checkpointer = self._connect(), self._connect()
            log = self._beside("wal").open("rb", buffering=0)
            _try_lock(log, shared=True)
            log_owner.seek(0)
            log_owner.write(owner)
            log_owner.truncate()
        self._release()
        self._checkpointer, self._log, self._opened = checkpointer, log, identity
        return db

    @contextmanager
    def _turn_to_open(self) -> Iterator[BinaryIO]:
        descriptor = os.open(self._beside("lock"), os.O_RDWR | os.O_CREAT, 0o600)
        with os.fdopen(descriptor, "r+b", buffering=0) as file:
            if not any(_try_lock(file) for _ in attempts(BUSY_SECONDS)):
                raise Unreachable(f"another process is stuck opening the store at {self.path}")
            yield file

    def _drop_log_in_use(self) -> None:
        """A log that nobody has open came with the file, as in a copy of the whole folder."""
        with suppress(FileNotFoundError), self._beside("wal").open("rb") as log:
            if not _try_lock(log):
                self._beside("shm").unlink(missing_ok=True)
                self._beside("wal").unlink()

    def _connect(self) -> sqlite3.Connection:
        for _ in attempts(UPGRADE_SECONDS):
            db = self._connect_if_current()
            if db is None and self._upgrade():
                db = self._connect_if_current()
            if db:
                return db
        raise Unreachable(
            f"an earlier Watchbill has the store at {self.path} open, and could not read what "
            "this one writes, so nothing was written; upgrade or stop that `serve`, `hold` or "
            "`mcp` first"
        )

    def _connect_if_current(self) -> sqlite3.Connection | None:
        db = sqlite3.connect(
            self.path, timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False
        )
        if self._format(db) < FORMAT:
            db.close()
            return None
        # A weaker setting could lose an acknowledged write when the power fails.
        db.execute("PRAGMA synchronous = FULL")
        # A copy made with VACUUM INTO has lost this mode.
        db.execute("PRAGMA journal_mode = WAL")
        # `checkpoint_if_due` does this instead, and reads the log's length from its file.
        db.execute("PRAGMA wal_autocheckpoint = 0")
        db.execute(f"PRAGMA journal_size_limit = {LOG_BYTES}")
        db.execute("PRAGMA user_version").fetchone()
        return db

    def _format(self, db: sqlite3.Connection) -> int:
        found: int = db.execute("PRAGMA user_version").fetchone()[0]
        if found > FORMAT:
            db.close()
            raise newer_format(f"the store at {self.path}", found)
        return found

    def _upgrade(self) -> bool:
        """False if another connection is open: even an idle one keeps a shared lock on the file."""
        with closing(sqlite3.connect(self.path, timeout=0, isolation_level=None)) as db:
            try:
                db.execute("PRAGMA locking_mode = EXCLUSIVE")
                db.execute("BEGIN EXCLUSIVE")
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                    raise
                return False
            steps = "".join(_SCHEMA[self._format(db) :])
            db.executescript(f"BEGIN; {steps} PRAGMA user_version = {FORMAT}; COMMIT")
        return True


def _try_lock(file: BinaryIO, *, shared: bool = False) -> bool:
    if sys.platform == "win32":
        # Windows has no such locks, and lets nobody replace a file that is open.
        return True
    import fcntl

    try:
        fcntl.flock(file, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
