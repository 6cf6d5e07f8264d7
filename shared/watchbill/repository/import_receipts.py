"""What keeps an import from bringing back something that was changed or removed here."""

import hashlib
from contextlib import suppress
from datetime import date

from watchbill.fold.errors import Unreadable
from watchbill.fold.inbox import Message
from watchbill.fold.names import identity
from watchbill.fold.record import Record
from watchbill.repository.context import Context
from watchbill.repository.layout import Partition, imported_key
from watchbill.repository.mailboxes import message_of
from watchbill.repository.records import encode
from watchbill.store.protocol import Item, Key, Put, Write


class ImportReceipt(Record, frozen=True, kw_only=True):
    """Stored for each record that an import has seen, so that no later import brings it back.

    A restored role's receipt has the last numbers of the records that its export may fill in.
    """

    events: int = 0
    revision: int = 0
    checkpoint: int = 0


def import_receipt_key(team: str, *what: object) -> Key:
    return imported_key(team, hashlib.sha256(encode(what)).hexdigest())


def put_import_receipt(key: Key) -> Put:
    return Put(key, encode(ImportReceipt()), None)


def keep_receipt(ctx: Context, key: Key) -> None:
    """Skip a record for good, so that one dated in the future does not win later."""
    if not ctx.store.get(key):
        ctx.store.commit([put_import_receipt(key)])


def marker_receipt_key(team: str, role: str, day: date) -> Key:
    """While this is stored, no import stores that marker."""
    return import_receipt_key(team, Partition.MARKER, identity(role), day)


def message_receipt_key(team: str, partition: Partition, message: Message) -> Key:
    return import_receipt_key(team, partition, identity(message.member), message.name, message.body)


def removal_receipt_key(team: str, message: Message) -> Key:
    """Stored when a message is pruned or deleted. It has no name, which archiving may change."""
    facts = (message.at, message.sender, message.topic, message.body)
    return import_receipt_key(team, "removed", identity(message.member), *facts)


def bar_message(ctx: Context, team: str, texts: dict[str, str], item: Item) -> list[Write]:
    """An older export may have this message, and these writes keep it from coming back."""
    with suppress(Unreadable):
        return [put_import_receipt(removal_receipt_key(team, message_of(ctx, item, texts)))]
    return []


def origin_key(team: str, role: str, revision: int) -> Key:
    """Where `prune` keeps the events that say whether an import made the revision in force."""
    return import_receipt_key(team, "origin", identity(role), revision)
