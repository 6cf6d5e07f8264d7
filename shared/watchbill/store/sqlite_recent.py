"""The items that one connection rewrote lately, so that a refresh need not read them back."""

import sqlite3

from watchbill.store.protocol import Item, Key

MOST_ITEMS = 4096
LARGEST_BODY_BYTES = 2048


def outside_mark(db: sqlite3.Connection) -> object:
    return db, db.execute("PRAGMA data_version").fetchone()[0]


class RecentItems:
    """They are true only inside a transaction, which keeps other writers out."""

    def __init__(self) -> None:
        self._items: dict[Key, Item] = {}
        self.get, self.clear = self._items.get, self._items.clear
        self._outside_mark: object = None
        self._own_changes = 0

    def transaction_began(self, db: sqlite3.Connection) -> None:
        """Any write since the last one ended could be to any item."""
        mark = outside_mark(db)
        if mark != self._outside_mark or db.total_changes != self._own_changes:
            self._items.clear()
        self._outside_mark = mark

    def transaction_committed(self, db: sqlite3.Connection) -> None:
        self._own_changes = db.total_changes

    def written(self, key: Key, item: Item | None) -> None:
        """Every write must be told here, with None if its result is not worth keeping."""
        if item is None or len(item.body) > LARGEST_BODY_BYTES:
            self._items.pop(key, None)
            return
        if len(self._items) >= MOST_ITEMS and key not in self._items:
            self._items.clear()
        self._items[key] = item
