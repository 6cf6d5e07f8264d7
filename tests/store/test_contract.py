"""What every store must do."""

from concurrent.futures import ThreadPoolExecutor

import msgspec
import pytest

from watchbill.store.protocol import ABSENT, Conflict, Delete, Due, Key, Put, Reschedule

A, B = Key("p", "a"), Key("p", "b")
encode, decode = msgspec.msgpack.encode, msgspec.msgpack.decode


@pytest.fixture(params=["sqlite", "moto", "ministack"])
def store(request):
    return request.getfixturevalue(f"{request.param}_store")


def fill(store, sorts, partition="p"):
    store.commit([Put(Key(partition, sort), b"x", None) for sort in sorts])


def walk(store, *where, **options):
    sorts, after = [], None
    while True:
        items, after = store.page(*where, after=after, **options)
        sorts += [item.key.sort for item in items]
        if after is None:
            return sorts


def test_an_item_comes_back_as_it_was_put(store):
    assert store.get(A) is None
    store.commit([Put(A, bytes(range(256)), ABSENT, Due("q", 5))])
    item = store.get(A)
    assert (item.key, item.body, item.due, item.format) == (A, bytes(range(256)), Due("q", 5), 3)


def test_a_write_needs_the_version_that_it_expects(store):
    store.commit([Put(A, b"1", ABSENT)])
    first = store.get(A).version
    store.commit([Put(A, b"2", first)])
    for late in (
        Put(A, b"3", first),
        Put(A, b"3", ABSENT),
        Put(B, b"3", first),
        Delete(A, first),
        Reschedule(A, first, Due("q", 1)),
    ):
        with pytest.raises(Conflict):
            store.commit([late])
    assert (store.get(A).body, store.get(B)) == (b"2", None)


def test_a_version_is_not_reused_after_a_deletion(store):
    store.commit([Put(A, b"1", ABSENT)])
    first = store.get(A).version
    store.commit([Delete(A, first)])
    store.commit([Put(A, b"1", ABSENT)])
    with pytest.raises(Conflict):
        store.commit([Put(A, b"2", first)])


def test_a_commit_is_all_or_nothing(store):
    fill(store, ["b", "c"])
    with pytest.raises(Conflict):
        store.commit([Put(A, b"1", ABSENT), Delete(Key("p", "c"), None), Put(B, b"1", ABSENT)])
    assert walk(store, "p") == ["b", "c"]


def test_pages_follow_the_order_of_bytes_and_keep_to_their_prefix(store):
    sorts = ["r\x1fZ", "r\x1fa", "r\x1fa%", "r\x1fé", "r\x1f审", "r\x1f\U0010ffff!"]
    fill(store, [*sorts, "r", "r2\x1fa", "q"])
    fill(store, ["r\x1fother"], partition="p2")
    assert walk(store, "p", "r\x1f", limit=2) == sorts
    assert walk(store, "p", "r\x1f", limit=4, backwards=True) == sorts[::-1]
    assert walk(store, "p", "%") == walk(store, "nothing") == []


def test_a_page_can_start_from_a_key_that_is_not_there(store):
    fill(store, ["a", "c"])
    assert [item.key.sort for item in store.page("p", after="b").items] == ["c"]


def test_the_index_nominates_what_is_due_earliest_first(store):
    times = {"late": 30, "early": 10, "exact": 20}
    store.commit([Put(Key("p", name), b"x", None, Due("q", at)) for name, at in times.items()])
    store.commit([Put(A, b"x", None, Due("other", 1)), Put(B, b"x", None)])
    entries, _ = store.due("q", 20)
    assert [(each.at, each.key.sort) for each in entries] == [(10, "early"), (20, "exact")]
    assert [each.key.sort for each in store.due("q", 99, entries[0]).entries] == ["exact", "late"]


def test_a_partitions_due_items_come_in_the_order_of_their_keys(store):
    times = {"a": 20, "b": 21, "c": 10}
    store.commit([Put(Key("p", name), b"x", None, Due("q", at)) for name, at in times.items()])
    store.commit([Put(Key("other", "b"), b"x", None, Due("q", 1)), Put(Key("p", "d"), b"x", None)])
    a, c = store.get(Key("p", "a")), store.get(Key("p", "c"))
    assert store.page_due("p", Due("q", 20)) == ([a, c], None)
    assert store.page_due("p", Due("q", 20), "a") == ([c], None)


def test_a_put_without_a_due_time_leaves_the_index(store):
    store.commit([Put(A, b"x", None, Due("q", 1))])
    store.commit([Put(A, b"x", None)])
    assert store.due("q", 9).entries == []


@pytest.mark.parametrize("alongside", [[], [Put(B, b"x", None)]])
def test_rescheduling_changes_only_the_due_time(store, alongside):
    store.commit([Put(A, b"x", None, Due("q", 1))])
    before = store.get(A)
    store.commit([Reschedule(A, before.version, Due("q", 7)), *alongside])
    after = store.get(A)
    assert (after.body, after.version, after.due) == (b"x", before.version, Due("q", 7))


def test_a_merge_keeps_what_it_does_not_name(store):
    store.merge(A, {"x": encode(1), "y": encode(1)}, first={"name": encode("Ann")})
    merged = store.merge(A, {"x": encode(2)}, first={"name": encode("ANN")})
    assert decode(merged.body) == decode(store.get(A).body) == {"name": "Ann", "x": 2, "y": 1}


def test_merges_and_puts_see_each_other(store):
    store.commit([Put(A, encode({"name": "Ann", "x": 1, "y": 1}), None)])
    put = store.get(A).version
    merged = store.merge(A, {"x": encode(2)}, first={"name": encode("ANN")})
    assert decode(merged.body) == {"name": "Ann", "x": 2, "y": 1}
    with pytest.raises(Conflict):
        store.commit([Put(A, encode({}), put)])
    store.commit([Put(A, encode({"y": 3}), merged.version)])
    assert decode(store.get(A).body) == {"y": 3}


def test_racing_commits_lose_no_update(racing_store):
    racing_store.commit([Put(A, b"0", None)])

    def add_one(number):
        while True:
            item = racing_store.get(A)
            total = Put(A, b"%d" % (int(item.body) + 1), item.version)
            try:
                return racing_store.commit([total, Put(Key("log", str(number)), b"x", ABSENT)])
            except Conflict:
                continue

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(add_one, range(24)))
    assert (racing_store.get(A).body, len(walk(racing_store, "log"))) == (b"24", 24)
