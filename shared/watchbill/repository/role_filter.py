"""The store as a key with role patterns sees it, so that no handler can forget the patterns.

A list leaves out the records of other roles, and asking for one by name is refused. Writes pass,
since a handler reads a role or its mailbox before it writes there.
"""

from watchbill.fold import access
from watchbill.fold.access import AccessKey
from watchbill.fold.alerts.markers import VACANCY_TOPIC
from watchbill.fold.inbox import HANDED_YOU, SENDER, Message, addressed_role
from watchbill.repository.layout import SEPARATOR, Owner, parts, row_of
from watchbill.repository.records import if_readable
from watchbill.store.protocol import (
    PAGE_ITEMS,
    Due,
    DueEntry,
    DuePage,
    Item,
    Items,
    Key,
    Store,
    StoreWrapper,
)


class RoleFilter(StoreWrapper):
    def __init__(self, store: Store, key: AccessKey) -> None:
        super().__init__(store)
        self._key = key

    def get(self, key: Key) -> Item | None:
        access.require_role(self._key, _owner(key))
        item = self.inner.get(key)
        access.require_role(self._key, _subject(item) if item else None)
        return item

    def page(
        self,
        partition: str,
        prefix: str = "",
        *,
        after: str | None = None,
        limit: int = PAGE_ITEMS,
        backwards: bool = False,
    ) -> Items:
        """A page ends on a record that the key may see, since a cursor spells out that place."""
        if SEPARATOR in prefix:
            access.require_role(self._key, _owner(Key(partition, prefix)))
        size = limit
        while True:
            items, after = self.inner.page(
                partition, prefix, after=after, limit=size, backwards=backwards
            )
            seen = list(filter(self._sees, items))
            if after is None and len(seen) <= limit:
                return Items(seen, None)
            if seen := seen[:limit]:
                return Items(seen, seen[-1].key.sort)
            size = min(4 * size, PAGE_ITEMS)

    def due(self, queue: str, until: int, after: DueEntry | None = None) -> DuePage:
        access.require_every_role(self._key, "reading what is due")
        return self.inner.due(queue, until, after)

    def page_due(self, partition: str, due: Due, after: str | None = None) -> Items:
        return self.page(partition, after=after)

    def partitions(self) -> list[str]:
        access.require_every_role(self._key, "listing the partitions")
        return self.inner.partitions()

    def _sees(self, item: Item) -> bool:
        return all(map(self._key.covers, filter(None, (_owner(item.key), _subject(item)))))


def _owner(key: Key) -> str | None:
    """The role whose record or mailbox this is."""
    row = row_of(key.partition)
    match row.owner if row else None:
        case Owner.ROLE:
            return parts(key)[0]
        case Owner.MAILBOX:
            return addressed_role(parts(key)[0])
        case Owner.HOLDER:
            return parts(key)[-1] or None
    return None


def _subject(item: Item) -> str | None:
    """The role that a notice, with the topic `role-KIND-ROLE`, or a handoff's note is about."""
    row = row_of(item.key.partition)
    message = if_readable(item, Message) if row and row.owner is Owner.MAILBOX else None
    if message is None:
        return None
    if message.role:
        return message.role
    # An agent that escalates by hand writes a vacancy's notice itself.
    if message.topic.startswith("role-" if message.sender == SENDER else VACANCY_TOPIC):
        return message.topic.split("-", 2)[-1]
    role = message.topic.removeprefix("handoff-")
    return role if message.body.startswith(f"{message.sender} {HANDED_YOU} {role} ") else None
