"""The store keeps to what SQLite 3.34 knows, which is the version of Rocky Linux 9.

This reads the statements that a newer SQLite runs, so it catches only the syntax listed here. To
run the store on a real 3.34, put that library's folder in LD_LIBRARY_PATH and run tests/store.
"""

import re
import sqlite3

from watchbill.store.protocol import Delete, Due, Key, Put, Reschedule
from watchbill.store.sqlite import SqliteStore

NEWER_SYNTAX = re.compile(
    r"ON CONFLICT\s+DO UPDATE|ON CONFLICT.*ON CONFLICT|->|\b(RETURNING|STRICT|MATERIALIZED"
    r"|DROP COLUMN|DISTINCT FROM|(RIGHT|FULL)( OUTER)? JOIN)\b",
    re.IGNORECASE | re.DOTALL,
)
# Add a name only if 3.34 has it. SQLite ignores a pragma that it does not know.
PRAGMAS = {
    "busy_timeout",
    "journal_size_limit",
    "wal_autocheckpoint",
    "data_version",
    "integrity_check",
    "journal_mode",
    "locking_mode",
    "synchronous",
}
PRAGMAS |= {"user_version"}
FUNCTIONS = {"json_extract", "min"}
# ALTER TABLE calls these by itself.
FUNCTIONS |= {"length", "printf", "substr"}


def test_no_statement_needs_a_later_version(tmp_path, monkeypatch):
    statements, used = [], {sqlite3.SQLITE_PRAGMA: set(), sqlite3.SQLITE_FUNCTION: set()}
    connect = sqlite3.connect

    def note(action, pragma, function, *_):
        used.get(action, set()).add(pragma or function)
        return sqlite3.SQLITE_OK

    def watched(*arguments, **options):
        db = connect(*arguments, **options)
        db.set_trace_callback(statements.append)
        db.set_authorizer(note)
        return db

    monkeypatch.setattr(sqlite3, "connect", watched)
    store, key = SqliteStore(tmp_path / "store.db"), Key("p", "a")
    store.commit([Put(key, b"\x80", None, Due("q", 1), expires=2**40)])
    with store.transaction():
        store.commit([Reschedule(key, store.get(key).version, Due("q", 2))])
    store.merge(key, {}, {})
    store.page("p")
    store.due("q", 2)
    store.first_versions([key])
    store.partitions()
    store.damage()
    store.copy_to(tmp_path / "copy.db")
    store.commit([Delete(key, None)])

    assert any("ON CONFLICT" in each for each in statements)
    assert [each for each in statements if NEWER_SYNTAX.search(each)] == []
    assert used[sqlite3.SQLITE_PRAGMA] == PRAGMAS
    assert used[sqlite3.SQLITE_FUNCTION] <= FUNCTIONS
