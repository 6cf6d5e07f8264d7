"""A store in memory that takes every liberty the protocol allows: its index lags, its pages are
short, and some are empty."""

import sys
from bisect import bisect_left, insort
from collections import defaultdict, deque

from msgspec.structs import replace

from watchbill.store.protocol import (
    ABSENT,
    COMMIT_WRITES,
    PAGE_ITEMS,
    Conflict,
    Delete,
    DueEntry,
    DuePage,
    Item,
    Items,
    Key,
    Put,
    Store,
    overlay,
)

LAST_CHARACTER = chr(sys.maxunicode)


class MemoryStore(Store):
    def __init__(self, rng, seen):
        self.rng, self.seen = rng, seen
        self._partitions = defaultdict(dict)
        self._sorted = defaultdict(list)
        # By queue and key.
        self._index = defaultdict(dict)
        self._unindexed = deque()
        self._versions = 0

    def get(self, key):
        return self._partitions[key.partition].get(key.sort)

    def page(self, partition, prefix="", *, after=None, limit=PAGE_ITEMS, backwards=False):
        items = self._partitions[partition]
        keys = self._sorted[partition]
        keys = keys[bisect_left(keys, prefix) : bisect_left(keys, prefix + LAST_CHARACTER)]
        if backwards:
            keys.reverse()
        if after is not None:
            keys = [key for key in keys if (key < after if backwards else key > after)]
        size = min(limit, self._page_size())
        # A briefing reads its mailboxes backwards in no fixed order, which must not steer the run.
        if size == 0 and not backwards:
            self.seen["empty page"] += 1
            return Items([], after or prefix + "\x00")
        found = keys[: max(size, 1)]
        return Items([items[key] for key in found], found[-1] if found != keys else None)

    def partitions(self):
        return sorted(name for name, items in self._partitions.items() if items)

    def due(self, queue, until, after=None):
        self.seen["index behind"] += bool(self._unindexed)
        start = after or DueEntry(-1, Key("", ""))
        waiting = self._index[queue].values()
        entries = sorted([each for each in waiting if each.at <= until and each > start])
        found = entries[: self._page_size()]
        return DuePage(found, (found[-1] if found else start) if found != entries else None)

    def commit(self, writes):
        assert len({write.key for write in writes}) == len(writes) <= COMMIT_WRITES
        for write in writes:
            if write.expect is not None and write.expect != self.version(write.key):
                raise Conflict(write.key)
        for write in writes:
            if isinstance(write, Put):
                item = Item(write.key, write.body, self._new_version(), write.due)
            elif isinstance(write, Delete):
                item = None
            else:
                item = replace(self.get(write.key), due=write.due)
            self._store(write.key, item)

    def merge(self, key, fields, first):
        item = self.get(key)
        self.commit([Put(key, overlay(item.body if item else b"\x80", fields, first), None)])
        return self.get(key)

    def inherit(self, key, body, due):
        self._store(key, Item(key, body, self._new_version(), due, format=1))

    def _new_version(self):
        self._versions += 1
        return str(self._versions)

    def version(self, key):
        item = self.get(key)
        return item.version if item else ABSENT

    def catch_up(self, changes=None):
        """Let the index see its oldest changes, or all of them."""
        if not self._unindexed:
            return
        for _ in range(min(changes or len(self._unindexed), len(self._unindexed))):
            key, due = self._unindexed.popleft()
            for queue in self._index.values():
                queue.pop(key, None)
            if due:
                self._index[due.queue][key] = DueEntry(due.at, key)

    def _store(self, key, item):
        was = self._partitions[key.partition].pop(key.sort, None)
        if item:
            self._partitions[key.partition][key.sort] = item
        if item and not was:
            insort(self._sorted[key.partition], key.sort)
        elif was and not item:
            self._sorted[key.partition].remove(key.sort)
        if (was and was.due) != (item and item.due):
            self._unindexed.append((key, item and item.due))

    def _page_size(self):
        return self.rng.choice((0, 1, 2, 5, PAGE_ITEMS, PAGE_ITEMS, PAGE_ITEMS, PAGE_ITEMS))
