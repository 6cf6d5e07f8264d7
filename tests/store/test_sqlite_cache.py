"""A transaction that does not read back what it rewrote still sees just what is stored."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import pytest

from watchbill.store import sqlite_database
from watchbill.store.protocol import ABSENT, Conflict, Delete, Due, Key, Put, Reschedule
from watchbill.store.sqlite import SqliteStore

A, B = Key("p", "a"), Key("p", "b")
DUE = Due("q", 5)
FIRST, SECOND = b"\x81\xa1n\x01", b"\x81\xa1n\x02"


def rewrite(store, body=SECOND, key=A):
    store.commit([Put(key, body, store.get(key).version, DUE)])


def stored(store):
    """A page is always read from the file."""
    return next(iter(store.page("p", "a").items), None)


def reads(store, *keys):
    statements = []
    with store.transaction() as db:
        db.set_trace_callback(statements.append)
        assert all(map(store.get, keys))
        db.set_trace_callback(None)
    return len(statements)


@pytest.fixture
def store(sqlite_store):
    sqlite_store.commit([Put(key, FIRST, None, DUE) for key in (A, B)])
    rewrite(sqlite_store, FIRST)
    assert reads(sqlite_store, A) == 0
    return sqlite_store


def conflict_after_a_rewrite(store):
    with pytest.raises(Conflict):
        store.commit([Put(A, SECOND, store.get(A).version, DUE), Put(B, SECOND, ABSENT)])


def rolled_back(store):
    with suppress(ZeroDivisionError), store.transaction():
        rewrite(store)
        raise ZeroDivisionError


WRITES = {
    "rewrite": rewrite,
    "long rewrite": lambda store: rewrite(store, bytes(sqlite_database.LARGEST_CACHED_BYTES + 1)),
    "put": lambda store: store.commit([Put(A, SECOND, None)]),
    "delete": lambda store: store.commit([Delete(A, None)]),
    "reschedule": lambda store: store.commit([Reschedule(A, store.get(A).version, Due("q", 9))]),
    "merge": lambda store: store.merge(A, {"n": b"\x02"}, {}),
    "conflict": conflict_after_a_rewrite,
    "rollback": rolled_back,
}


@pytest.mark.parametrize("write", WRITES)
def test_after_a_write_in_the_same_transaction(store, write):
    with store.transaction():
        WRITES[write](store)
        assert store.get(A) == stored(store)


@pytest.mark.parametrize("write", WRITES)
@pytest.mark.parametrize("own", [True, False], ids=["own", "another connection's"])
def test_after_an_earlier_write(store, write, own):
    with closing(SqliteStore(store.path)) as other:
        WRITES[write](store if own else other)
    assert store.get(A) == stored(store)
    with store.transaction():
        assert store.get(A) == stored(store)


def test_after_the_file_is_replaced(store, tmp_path):
    store.copy_to(tmp_path / "copy")
    rewrite(store)
    (tmp_path / "copy").replace(store.path)
    with store.transaction():
        assert store.get(A).body == FIRST


def test_another_thread_sees_nothing_that_is_not_committed(store):
    with ThreadPoolExecutor() as pool:
        with suppress(ZeroDivisionError), store.transaction():
            rewrite(store)
            seen = pool.submit(store.get, A)
            with pytest.raises(TimeoutError):
                seen.result(0.05)
            raise ZeroDivisionError
        assert seen.result().body == FIRST


def test_only_so_many_are_kept(store, monkeypatch):
    monkeypatch.setattr(sqlite_database, "CACHED_ITEMS", 1)
    rewrite(store, key=B)
    assert reads(store, A, B) == 1
