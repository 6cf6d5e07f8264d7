"""The embedded store: one SQLite file, which any number of processes may share."""

import json
import os
import sqlite3
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from datetime import timedelta
from pathlib import Path

from watchbill.fold.errors import Unreachable
from watchbill.fold.roles.change import FUTURE_WRITE
from watchbill.store.protocol import (
    ABSENT,
    FORMAT,
    LOCK_SECONDS,
    PAGE_BYTES,
    PAGE_ITEMS,
    Conflict,
    Corrupt,
    Delete,
    Due,
    DueEntry,
    DuePage,
    Item,
    Items,
    Key,
    Listener,
    Put,
    Reschedule,
    Store,
    Write,
    newer_format,
    overlay,
)
from watchbill.store.sqlite_database import Database
from watchbill.store.sqlite_file import SqliteFile
from watchbill.store.sqlite_probe import Probe

_AHEAD_MS = FUTURE_WRITE // timedelta(milliseconds=1)
_COLUMNS = "CAST(body AS BLOB), version, queue, due, format"
_GET = f"SELECT {_COLUMNS} FROM item WHERE pk = ? AND sk = ?"
_PUT_IN_PLACE = (
    f"UPDATE item SET version = ?, format = {FORMAT}, body = ? WHERE pk = ? AND sk = ? "
    "AND version = ? AND queue IS ? AND due IS ? AND written IS ? AND expires IS NULL"
)


class SqliteStore(Store):
    # Writers queue for one lock, so more threads would only wait.
    concurrency = 1
    local = True

    def __init__(self, path: Path) -> None:
        self.path = path
        self._file = SqliteFile(path)
        self._database = Database(self._file)
        self._probe = Probe(self._database, path)

    def get(self, key: Key) -> Item | None:
        if item := self._database.recall(key):
            return item
        with self._database as db:
            row = db.execute(_GET, key).fetchone()
        return _item(key, *row) if row else None

    def page(
        self,
        partition: str,
        prefix: str = "",
        *,
        after: str | None = None,
        limit: int = PAGE_ITEMS,
        backwards: bool = False,
    ) -> Items:
        # Bounds are cast from bytes, because 0xFF sorts after all text and is not text itself.
        low, high = prefix.encode(), prefix.encode() + b"\xff"
        if after is not None:
            low, high = (low, after.encode()) if backwards else (after.encode() + b"\x00", high)
        query = (
            f"SELECT sk, {_COLUMNS} FROM item "
            "WHERE pk = :pk AND sk >= CAST(:low AS TEXT) AND sk < CAST(:high AS TEXT) "
            f"ORDER BY sk {'DESC' if backwards else 'ASC'}"
        )
        return self._page(partition, limit, query, {"pk": partition, "low": low, "high": high})

    def page_due(self, partition: str, due: Due, after: str | None = None) -> Items:
        # The plus keeps SQLite from walking the partition.
        query = (
            f"SELECT sk, {_COLUMNS} FROM item WHERE pk = :pk AND +sk > :after AND sk IN ("
            "SELECT sk FROM item INDEXED BY due "
            "WHERE queue = :queue AND due <= :at AND pk = :pk UNION "
            "SELECT sk FROM item INDEXED BY written "
            "WHERE queue = :queue AND written > :ahead AND pk = :pk) ORDER BY sk"
        )
        values = {"pk": partition, "after": after or "", "ahead": due.at + _AHEAD_MS}
        return self._page(partition, PAGE_ITEMS, query, values | due._asdict())

    def _page(self, partition: str, limit: int, query: str, values: Mapping[str, object]) -> Items:
        items: list[Item] = []
        size = 0
        with self._database as db:
            for sort, *row in db.execute(query, values):
                if len(items) >= limit or size >= PAGE_BYTES:
                    return Items(items, items[-1].key.sort)
                items.append(_item(Key(partition, sort), *row))
                size += len(items[-1].body)
        return Items(items, None)

    def due(self, queue: str, until: int, after: DueEntry | None = None) -> DuePage:
        start = (after.at, *after.key) if after else (-1, "", "")
        with self._database as db:
            rows = db.execute(
                "SELECT due, pk, sk FROM item WHERE queue = ? AND due <= ? "
                "AND (due, pk, sk) > (?, ?, ?) ORDER BY due, pk, sk LIMIT ?",
                (queue, until, *start, PAGE_ITEMS),
            ).fetchall()
            rows += db.execute(
                "SELECT due, pk, sk FROM item INDEXED BY written WHERE queue = ? AND written > ? "
                "AND due > ? AND (due, pk, sk) > (?, ?, ?) ORDER BY due, pk, sk LIMIT ?",
                (queue, until + _AHEAD_MS, until, *start, PAGE_ITEMS - len(rows)),
            ).fetchall()
        entries = [DueEntry(at, Key(partition, sort)) for at, partition, sort in rows]
        return DuePage(entries, entries[-1] if len(entries) == PAGE_ITEMS else None)

    def commit(self, writes: Sequence[Write]) -> None:
        with self._database.one_write() if len(writes) == 1 else self.transaction() as db:
            for write in writes:
                rewritten = _put_in_place(db, write) if isinstance(write, Put) else None
                self._database.written(write.key, rewritten)
                if rewritten is None:
                    if write.expect is not None and write.expect != _version(db, write.key):
                        raise Conflict(write.key)
                    _apply(db, write)

    def merge(self, key: Key, fields: Mapping[str, bytes], first: Mapping[str, bytes]) -> Item:
        with self.transaction() as db:
            item = self.get(key)
            if item and item.format > FORMAT:
                raise newer_format(f"the record of {key.sort}", item.format)
            body = overlay(item.body if item else b"\x80", fields, first)
            self._database.written(key, None)
            return Item(key, body, _put(db, Put(key, body, None)))

    def first_versions(self, starts: Sequence[Key]) -> list[str | None]:
        query = (
            "SELECT (SELECT version FROM item WHERE pk = start.pk AND sk >= start.sk "
            "AND sk < start.sk || x'ff' ORDER BY sk LIMIT 1) FROM (SELECT "
            "json_extract(value, '$[0]') AS pk, json_extract(value, '$[1]') AS sk, key "
            "FROM json_each(?)) AS start ORDER BY key"
        )
        with self._database as db:
            return [row[0] for row in db.execute(query, (json.dumps(starts, ensure_ascii=False),))]

    def partitions(self) -> list[str]:
        """One look in the index for each, where DISTINCT would read every item's entry."""
        query, found = "SELECT min(pk) FROM item WHERE pk > ?", [""]
        with self._database as db:
            while name := db.execute(query, found[-1:]).fetchone()[0]:
                found.append(name)
        return found[1:]

    def damage(self) -> str | None:
        """The first fault in the file's structure. This reads the whole file."""
        try:
            with self._database as db:
                (found,) = db.execute("PRAGMA integrity_check(1)").fetchone()
        except Corrupt as error:
            found = str(error.__cause__)
        return None if found == "ok" else " ".join(found.split())

    def copy_to(self, path: Path) -> None:
        try:
            self._file.copy_to(path)
        except sqlite3.Error as error:
            raise Unreachable(f"cannot copy the store at {self.path}: {error}") from error

    @contextmanager
    def writers_held(self) -> Iterator[None]:
        """Nobody writes until the block ends. Unlike a transaction, it may replace the file."""
        with self._database as db:
            db.execute("BEGIN IMMEDIATE")
        try:
            yield
        finally:
            db.rollback()

    def transaction(self, *, wait: bool = True) -> AbstractContextManager[sqlite3.Connection]:
        return self._database.transaction(LOCK_SECONDS if wait else 0)

    def write_fault(self) -> str | None:
        return self._probe.write_fault()

    def watch(self, listener: Listener) -> AbstractContextManager[None]:
        return self._database.watch(listener)

    def close(self) -> None:
        self._database.close()


def _version(db: sqlite3.Connection, key: Key) -> str:
    row = db.execute("SELECT version FROM item WHERE pk = ? AND sk = ?", key).fetchone()
    return str(row[0]) if row else ABSENT


def _apply(db: sqlite3.Connection, write: Write) -> None:
    match write:
        case Put():
            _put(db, write)
        case Delete():
            db.execute("DELETE FROM item WHERE pk = ? AND sk = ?", write.key)
        case Reschedule():
            db.execute(
                "UPDATE item SET queue = ?, due = ? WHERE pk = ? AND sk = ?",
                (*write.due, *write.key),
            )


def _put(db: sqlite3.Connection, put: Put) -> str:
    version = os.urandom(8).hex()
    if put.expires:
        # SQLite has no expiry, so each write of an expiring item deletes the expired ones.
        db.execute("DELETE FROM item WHERE expires < ?", (int(time.time()),))
    db.execute(
        # SQLite before 3.35 needs the columns of the conflict to be named.
        "INSERT INTO item VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (pk, sk) DO UPDATE SET "
        "version = excluded.version, format = excluded.format, queue = excluded.queue, "
        "due = excluded.due, expires = excluded.expires, body = excluded.body, "
        "written = excluded.written",
        (
            *put.key,
            version,
            FORMAT,
            *(put.due or (None, None)),
            put.expires,
            put.body,
            _written(put),
        ),
    )
    return version


def _put_in_place(db: sqlite3.Connection, put: Put) -> Item | None:
    """Most refreshes change no indexed column, and SQLite rewrites the index of any that is set."""
    if not put.expect or put.expires:
        return None
    version, (queue, due) = os.urandom(8).hex(), put.due or (None, None)
    values = (version, put.body, *put.key, put.expect, queue, due, _written(put))
    changed = db.execute(_PUT_IN_PLACE, values)
    return Item(put.key, put.body, version, put.due) if changed.rowcount == 1 else None


def _written(put: Put) -> int | None:
    """It is rounded up to the minute, so that it seldom changes."""
    return put.written and put.written + -put.written % 60_000


def _item(key: Key, body: bytes, version: str, queue: str | None, due: int, format_: int) -> Item:
    return Item(key, body, version, Due(queue, due) if queue else None, format_)
