"""`watch` on SQLite, where this process's writes and other processes' arrive by different ways."""

from contextlib import closing

import pytest

from tests.support.serving import eventually
from watchbill.store import sqlite_database
from watchbill.store.changes import StoreChanges
from watchbill.store.protocol import Key, Put
from watchbill.store.sqlite import SqliteStore

KEY, OTHER = Key("a", "b"), Key("a", "c")


@pytest.fixture
def store(sqlite_store):
    write(sqlite_store)
    return sqlite_store


def write(store):
    store.commit([Put(KEY, b"\x80", None)])


def write_from_outside(store):
    with closing(SqliteStore(store.path)) as other:
        write(other)


def test_a_listener_hears_the_keys_of_own_writes_until_its_block_ends(store):
    first, second = [], []
    with store.watch(first.append):
        with store.watch(second.append):
            write(store)
        store.merge(OTHER, {}, {})
    write(store)
    assert (first, second) == ([KEY, OTHER], [KEY])


def test_an_outside_write_wakes_a_thread_that_waits(store):
    changes = StoreChanges()
    for _ in range(2):
        with store.watch(changes.announce):
            seen = changes.count
            assert not changes.wait(seen, 0.1)
            write_from_outside(store)
            assert changes.wait(seen, 30)


def test_an_outside_write_is_heard_before_a_transaction_can_see_it(store, monkeypatch):
    monkeypatch.setattr(sqlite_database, "POLL_SECONDS", 3600)
    heard = []
    with store.watch(heard.append):
        write_from_outside(store)
        with store.transaction():
            assert heard == [None]


def test_a_store_that_is_removed_wakes_its_listeners(store):
    heard = []
    with store.watch(heard.append):
        store.path.unlink()
        assert eventually(lambda: heard)[0] is None
