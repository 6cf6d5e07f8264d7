"""Before 3.51.3, SQLite can lose pages if a checkpoint runs while another connection writes."""

import sqlite3
from contextlib import closing

import pytest

from watchbill.store.protocol import Key, Put
from watchbill.store.sqlite_file import LOG_BYTES


def write(store, number):
    store.commit([Put(Key("p", str(number)), bytes(300_000), None)])


def test_the_file_changes_only_while_writers_are_shut_out_and_the_log_stays_short(sqlite_store):
    write(sqlite_store, 0)
    path, file = sqlite_store.path, sqlite_store._file
    checkpointer, sizes = file._checkpointer, [path.stat().st_size]

    class Watched:
        close = checkpointer.close

        def execute(self, statement):
            assert path.stat().st_size == sizes[-1], "SQLite made a checkpoint by itself"
            with (
                closing(sqlite3.connect(path, timeout=0)) as rival,
                pytest.raises(sqlite3.OperationalError, match="locked"),
            ):
                rival.execute("BEGIN IMMEDIATE")
            done = checkpointer.execute(statement)
            sizes.append(path.stat().st_size)
            return done

    file._checkpointer = Watched()
    for number in range(1, 60):
        write(sqlite_store, number)
        assert path.with_name(f"{path.name}-wal").stat().st_size < LOG_BYTES + 400_000
    assert len(sizes) == 5 and sizes == sorted(set(sizes))
    assert sqlite_store.damage() is None
