"""What a store must do. Any call may raise `Unreachable`."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from datetime import UTC, datetime
from typing import NamedTuple, Protocol

import msgspec

from watchbill.fold.errors import NewerFormat, Unreachable

# The version of everything stored. A release reads its own and earlier ones.
FORMAT = 3
# The version of an item that is not there. Others are opaque, and never used twice.
ABSENT = ""
PAGE_ITEMS = 1_000
PAGE_BYTES = 1024 * 1024
# What one DynamoDB transaction holds. Callers keep to it on every store.
COMMIT_WRITES = 100
COMMIT_BYTES = 4 * 1024 * 1024
# How long a write to a local store waits for another process's to end.
LOCK_SECONDS = 10.0


class Key(NamedTuple):
    partition: str
    sort: str


class Due(NamedTuple):
    """A place in the index: which queue, and when, in epoch milliseconds."""

    queue: str
    at: int


class Item(msgspec.Struct, frozen=True):
    key: Key
    # A MessagePack map.
    body: bytes
    version: str
    due: Due | None = None
    format: int = FORMAT


class Put(msgspec.Struct, frozen=True):
    """`expect` is the version that must be there, or None to write regardless.

    The item gets today's format number, so `body` must be freshly encoded and never a stored one.
    """

    key: Key
    body: bytes
    expect: str | None
    due: Due | None = None
    # Epoch seconds after which the store may drop the item. No rule depends on that happening.
    expires: int | None = None
    # The writer's time, in epoch milliseconds. If that was far ahead, `due` lists the item.
    written: int | None = None


class Delete(msgspec.Struct, frozen=True):
    key: Key
    expect: str | None


class Reschedule(msgspec.Struct, frozen=True):
    """Move an item in the index and leave the rest of it alone, its version too."""

    key: Key
    expect: str
    due: Due


Write = Put | Delete | Reschedule


class Conflict(Exception):
    """An item was not at the expected version, so this call wrote nothing."""


class Corrupt(Unreachable):
    """The store itself is damaged, so trying again cannot help."""


class Locked(Unreachable):
    """Another process has the write lock, so this call wrote nothing."""


class Items(NamedTuple):
    """A page can be empty and still have more after it."""

    items: list[Item]
    # The sort key to go on from, or None at the end.
    after: str | None


class DueEntry(NamedTuple):
    at: int
    key: Key


class DuePage(NamedTuple):
    entries: list[DueEntry]
    after: DueEntry | None


# Gets the key that this process wrote, or None when any item may have changed.
Listener = Callable[[Key | None], None]


class Store(Protocol):
    """Stores inherit from this. The defaults suit one that is reached over a network."""

    # How many calls are worth making at once.
    concurrency: int = 1
    # The store is on this machine: its calls are quick enough for an event loop, `transaction`
    # groups them, and `watch` reports changes. Long polls and group commits need all three.
    local: bool = False

    def get(self, key: Key) -> Item | None:
        """Read the item as last committed, never a stale copy."""

    def page(
        self,
        partition: str,
        prefix: str = "",
        *,
        after: str | None = None,
        limit: int = PAGE_ITEMS,
        backwards: bool = False,
    ) -> Items:
        """Items in the order of their sort keys' bytes. `after` must start with `prefix`."""

    def due(self, queue: str, until: int, after: DueEntry | None = None) -> DuePage:
        """Keys due at or before `until`, earliest first. The index may lag, so reread them.

        A store that lets a fast clock write also lists the keys written well after `until`.
        """

    def page_due(self, partition: str, due: Due, after: str | None = None) -> Items:
        """As `page`, but a store may leave out what `due` would not list. This never lags."""
        return self.page(partition, after=after)

    def partitions(self) -> list[str]:
        """The name of every partition, in order. On DynamoDB this reads the whole table."""

    def commit(self, writes: Sequence[Write]) -> None:
        """Store all the writes durably, or none of them and raise `Conflict`."""

    def merge(self, key: Key, fields: Mapping[str, bytes], first: Mapping[str, bytes]) -> Item:
        """Set `fields` in the body, and those of `first` that it lacks, in one round trip.

        The other fields stay as they are, though the item gets today's format number. So merge
        only records whose fields mean the same in every format.
        """

    def first_versions(self, starts: Sequence[Key]) -> list[str | None]:
        """For each key, the version of the first item whose key starts with it, if there is one.

        A watcher compares these to learn which of its items an outside change touched.
        """
        return [self._first_version(start) for start in starts]

    def _first_version(self, start: Key) -> str | None:
        items, after = self.page(*start, limit=1)
        while not items and after is not None:
            items, after = self.page(*start, after=after, limit=1)
        return items[0].version if items else None

    def transaction(self, *, wait: bool = True) -> AbstractContextManager[object]:
        """On a local store, this thread's calls in the block share one disk flush.

        Nobody else writes meanwhile. Nothing is durable until the block ends, and an exception
        undoes all of it. Blocks may nest. On other stores, each commit stands by itself.
        It raises `Locked` after waiting `LOCK_SECONDS` for another process, or without `wait` at
        once. Other threads can read while it waits.
        """
        return nullcontext()

    def write_fault(self) -> str | None:
        """Why a local store cannot be written just now, in words that name no file."""
        return None

    def watch(self, listener: Listener) -> AbstractContextManager[object]:
        """On a local store, `listener` hears of every change for as long as the block lasts.

        It gets the key of each write made through this object, on the writer's thread, before
        the write is durable. It gets None when another process has written, or the store has
        been replaced or has failed. That comes within `changes.POLL_SECONDS`, on the store's own
        thread, and always before the body of a transaction that could see the change.

        Listeners run under the store's lock, so they must only take a note or wake a thread.
        Start watching before you read, and expect some calls for which nothing has changed.
        A thread that wants to block until a change watches with `StoreChanges.announce`.
        """
        return nullcontext()

    def now(self) -> datetime:
        """The time by which all who share the store go."""
        return datetime.now(UTC)

    def close(self) -> None:
        """Close the connection, if the store keeps one. A later call opens it again."""
        return

    def unfiltered(self) -> "Store":
        """The whole store, if this one hides part of it. Show the caller nothing that is hidden."""
        return self


class StoreWrapper(Store):
    """Passes every call to another store. A subclass changes the calls that it cares about."""

    def __init__(self, inner: Store) -> None:
        self.inner, self.concurrency, self.local = inner, inner.concurrency, inner.local

    def get(self, key: Key) -> Item | None:
        return self.inner.get(key)

    def page(
        self,
        partition: str,
        prefix: str = "",
        *,
        after: str | None = None,
        limit: int = PAGE_ITEMS,
        backwards: bool = False,
    ) -> Items:
        return self.inner.page(partition, prefix, after=after, limit=limit, backwards=backwards)

    def due(self, queue: str, until: int, after: DueEntry | None = None) -> DuePage:
        return self.inner.due(queue, until, after)

    def page_due(self, partition: str, due: Due, after: str | None = None) -> Items:
        return self.inner.page_due(partition, due, after)

    def partitions(self) -> list[str]:
        return self.inner.partitions()

    def commit(self, writes: Sequence[Write]) -> None:
        self.inner.commit(writes)

    def merge(self, key: Key, fields: Mapping[str, bytes], first: Mapping[str, bytes]) -> Item:
        return self.inner.merge(key, fields, first)

    def transaction(self, *, wait: bool = True) -> AbstractContextManager[object]:
        return self.inner.transaction(wait=wait)

    def write_fault(self) -> str | None:
        return self.inner.write_fault()

    def watch(self, listener: Listener) -> AbstractContextManager[object]:
        return self.inner.watch(listener)

    def now(self) -> datetime:
        return self.inner.now()

    def close(self) -> None:
        self.inner.close()

    def unfiltered(self) -> Store:
        return self.inner.unfiltered()


def newer_format(what: str, found: int) -> NewerFormat:
    return NewerFormat(
        f"{what} has format {found} and this Watchbill reads up to {FORMAT}; upgrade Watchbill"
    )


def overlay(body: bytes, fields: Mapping[str, bytes], first: Mapping[str, bytes]) -> bytes:
    """The body that `Store.merge` leaves. A damaged body counts as empty."""
    try:
        stored = msgspec.msgpack.decode(body, type=dict[str, msgspec.Raw])
    except (msgspec.DecodeError, UnicodeDecodeError):
        stored = {}
    below = {name: msgspec.Raw(value) for name, value in first.items()}
    above = {name: msgspec.Raw(value) for name, value in fields.items()}
    return msgspec.msgpack.encode(below | stored | above)
