"""Records in and out of the store, and the loop that every write goes through."""

import base64
from collections.abc import Callable, Iterator
from datetime import datetime
from functools import cache
from itertools import chain
from typing import TypeVar, cast

import msgspec
from msgspec.structs import replace

from watchbill.fold.errors import BadInput, Unreachable, Unreadable
from watchbill.fold.roles.role import Role
from watchbill.fold.times import NEVER, epoch_ms
from watchbill.operations.flat_role import FlatRole
from watchbill.repository.context import Context
from watchbill.repository.layout import parts
from watchbill.store.protocol import (
    ABSENT,
    FORMAT,
    Conflict,
    DueEntry,
    Item,
    Key,
    Store,
    StoreWrapper,
    newer_format,
)

SORT_KEY_BYTES = 1024
# Earlier formats stored a role in its flat shape.
TENURES_FORMAT = 3

Stored = TypeVar("Stored")
Result = TypeVar("Result")

encode = msgspec.msgpack.encode


def decode(item: Item, kind: type[Stored]) -> Stored:
    _require_known_format(item)
    try:
        if kind is Role and item.format < TENURES_FORMAT:
            return cast(Stored, msgspec.msgpack.decode(item.body, type=FlatRole).to_role())
        return msgspec.msgpack.decode(item.body, type=kind)
    except (ValueError, msgspec.DecodeError) as error:
        raise Unreadable(f"{_label(item.key)} is damaged ({error})") from None


def if_readable(item: Item, kind: type[Stored]) -> Stored | None:
    try:
        return decode(item, kind)
    except Unreadable:
        return None


def unless_damaged(item: Item, kind: type[Stored]) -> Stored | None:
    """For a caller that would replace a damaged record. A later release's is still refused."""
    _require_known_format(item)
    return if_readable(item, kind)


def load(store: Store, key: Key, kind: type[Stored]) -> Stored | None:
    item = store.get(key)
    return decode(item, kind) if item else None


class _CachedReads(StoreWrapper):
    def __init__(self, store: Store) -> None:
        super().__init__(store)
        self._get = cache(store.get)

    def get(self, key: Key) -> Item | None:
        return self._get(key)


def reading_once(ctx: Context) -> Context:
    """For a request that only reads, and whose parts get the same items."""
    return replace(ctx, store=_CachedReads(ctx.store))


def version_of(item: Item | None) -> str:
    """For a write that replaces the item, which must not be a later release's."""
    if item is None:
        return ABSENT
    _require_known_format(item)
    return item.version


def pages(
    store: Store, partition: str, prefix: str = "", after: str | None = None
) -> Iterator[list[Item]]:
    while True:
        items, after = store.page(partition, prefix, after=after)
        yield items
        if after is None:
            return


def scan(
    store: Store, partition: str, prefix: str = "", after: str | None = None
) -> Iterator[Item]:
    return chain.from_iterable(pages(store, partition, prefix, after))


def newest(
    store: Store, partition: str, prefix: str, count: int = 1, *, before: str | None = None
) -> list[Item]:
    """The last items by sort key, last first."""
    found, after = store.page(partition, prefix, after=before, limit=count, backwards=True)
    while after and not found:
        found, after = store.page(partition, prefix, after=after, limit=count, backwards=True)
    return found


def retrying(ctx: Context, attempt: Callable[[], Result]) -> Result:
    """Load, decide and commit in `attempt`; this runs it again if another writer came first."""
    for _ in ctx.attempts():
        try:
            return attempt()
        except Conflict:
            continue
    raise Unreachable("too many others are writing to the same record; try again")


def to_cursor(after: str | None) -> str | None:
    return None if after is None else base64.urlsafe_b64encode(after.encode()).decode().rstrip("=")


def from_cursor(cursor: str | None, *prefixes: str) -> str | None:
    """The sort key that a cursor stands for. It must start with one of `prefixes`, if given."""
    if cursor is None:
        return None
    try:
        after = base64.urlsafe_b64decode(cursor + "==").decode()
    except ValueError:
        after = ""
    if not 0 < len(after.encode()) <= SORT_KEY_BYTES or not after.startswith(prefixes or ""):
        raise BadInput("cursor is not one that this list gave; start again without it")
    return after


def _require_known_format(item: Item) -> None:
    if item.format > FORMAT:
        raise newer_format(_label(item.key), item.format)


def _label(key: Key) -> str:
    return f"the stored record {key.partition}/{'/'.join(parts(key))}"


def due_pages(ctx: Context, queue: str, until: datetime = NEVER) -> Iterator[list[DueEntry]]:
    """What is due in one queue of the index, a page at a time."""
    after = None
    while True:
        entries, after = ctx.store.due(queue, epoch_ms(until), after)
        yield entries
        if after is None:
            return
