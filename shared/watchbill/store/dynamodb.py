"""The cloud store: one DynamoDB table with a sparse index of due times."""

import os
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any

from botocore.exceptions import BotoCoreError, ClientError

from watchbill.fold.errors import ClockSkew, Unreachable
from watchbill.store.aws import CONDITION_FAILED, CONNECTIONS, aws_client, error_codes, with_retries
from watchbill.store.protocol import (
    ABSENT,
    FORMAT,
    PAGE_ITEMS,
    Conflict,
    Delete,
    Due,
    DueEntry,
    DuePage,
    Item,
    Items,
    Key,
    Put,
    Store,
    Write,
    newer_format,
    overlay,
)

RETRY_SECONDS = 5
SKEW_SECONDS = 60
# Reading any key gives the time, and every sweeper may read this one.
_CLOCK_KEY = Key("sweep", "clock")


# An update cannot change part of `body`, so `merge` stores each field as its own attribute. On a
# read, a `set_` attribute overrides the body's field, and a `first_` attribute is its default.
_OVERRIDE, _DEFAULT = "set_", "first_"

Attributes = dict[str, Any]


class DynamoStore(Store):
    concurrency = 16

    def __init__(
        self,
        table: str,
        *,
        trust_clock: bool = False,
        before_upgrade: Callable[[Store], None] | None = None,
    ) -> None:
        """`trust_clock` is for Lambda, whose clock is the service's.

        `before_upgrade` may refuse a write that could be the table's first in today's format.
        """
        self.table = table
        self.client = aws_client("dynamodb")
        # Threads take turns at the pool. Past its size, each call would open a new connection.
        self._connections = threading.Semaphore(CONNECTIONS)
        self._trust_clock = trust_clock
        self._clock_checked_at = 0.0
        # How far DynamoDB's clock is ahead of this machine's, in seconds.
        self._offset = 0.0
        self._before_upgrade = before_upgrade

    def now(self) -> datetime:
        """DynamoDB's time, to within a second and a round trip, so that all callers agree."""
        self._check_clock(_CLOCK_KEY)
        return datetime.fromtimestamp(time.time() + self._offset, UTC)

    def get(self, key: Key) -> Item | None:
        reply = self._call("get_item", TableName=self.table, Key=_key(key), ConsistentRead=True)
        return self._read(reply["Item"]) if "Item" in reply else None

    def page(
        self,
        partition: str,
        prefix: str = "",
        *,
        after: str | None = None,
        limit: int = PAGE_ITEMS,
        backwards: bool = False,
    ) -> Items:
        query: Attributes = {
            "KeyConditionExpression": "pk = :pk",
            "ExpressionAttributeValues": {":pk": {"S": partition}},
        }
        if prefix:
            query["KeyConditionExpression"] += " AND begins_with(sk, :prefix)"
            query["ExpressionAttributeValues"][":prefix"] = {"S": prefix}
        return self._page(partition, after, Limit=limit, ScanIndexForward=not backwards, **query)

    def page_due(self, partition: str, due: Due, after: str | None = None) -> Items:
        """The index may lag, so DynamoDB filters the partition itself, a megabyte in each call.

        An earlier release may still be writing, with due times that follow its own rules.
        """
        return self._page(
            partition,
            after,
            KeyConditionExpression="pk = :pk",
            FilterExpression="#due <= :due OR #format < :format",
            ExpressionAttributeNames={"#due": "due", "#format": "format"},
            ExpressionAttributeValues={
                ":pk": {"S": partition},
                ":due": {"N": str(due.at)},
                ":format": {"N": str(FORMAT)},
            },
        )

    def _page(self, partition: str, after: str | None, **query: Any) -> Items:
        if after:
            query["ExclusiveStartKey"] = _key(Key(partition, after))
        reply = self._call("query", TableName=self.table, ConsistentRead=True, **query)
        last = reply.get("LastEvaluatedKey")
        return Items(list(map(self._read, reply["Items"])), last["sk"]["S"] if last else None)

    def due(self, queue: str, until: int, after: DueEntry | None = None) -> DuePage:
        start = {"ExclusiveStartKey": _key(after.key) | _due(Due(queue, after.at))} if after else {}
        reply = self._call(
            "query",
            TableName=self.table,
            IndexName="due",
            KeyConditionExpression="#queue = :queue AND #due <= :until",
            ExpressionAttributeNames={"#queue": "queue", "#due": "due"},
            ExpressionAttributeValues={":queue": {"S": queue}, ":until": {"N": str(until)}},
            Limit=PAGE_ITEMS,
            **start,
        )
        last = reply.get("LastEvaluatedKey")
        return DuePage([_due_entry(each) for each in reply["Items"]], last and _due_entry(last))

    def partitions(self) -> list[str]:
        """It scans the table, which only an operator's own credentials may do."""
        found: set[str] = set()
        scan: Attributes = {"ProjectionExpression": "pk", "ConsistentRead": True}
        while True:
            reply = self._call("scan", TableName=self.table, **scan)
            found |= {each["pk"]["S"] for each in reply["Items"]}
            if "LastEvaluatedKey" not in reply:
                return sorted(found)
            scan["ExclusiveStartKey"] = reply["LastEvaluatedKey"]

    def commit(self, writes: Sequence[Write]) -> None:
        if not writes:
            return
        self._before_write(writes[0].key)
        version = os.urandom(8).hex()
        actions = [self._action(write, version) for write in writes]
        if len(actions) == 1:
            verb, action = actions[0]
            self._call(f"{verb.lower()}_item", **action)
        else:
            self._call(
                "transact_write_items",
                TransactItems=[{verb: action} for verb, action in actions],
                # Resent under one token, a transaction whose reply was lost succeeds again.
                ClientRequestToken=os.urandom(16).hex(),
            )

    def merge(self, key: Key, fields: Mapping[str, bytes], first: Mapping[str, bytes]) -> Item:
        self._before_write(key)
        values: Attributes = {
            "version": {"S": os.urandom(8).hex()},
            "format": {"N": str(FORMAT)},
            **{_OVERRIDE + name: {"B": value} for name, value in fields.items()},
        }
        defaults = {_DEFAULT + name: {"B": value} for name, value in first.items()}
        assignments = [f"#{name} = :{name}" for name in values]
        assignments += [f"#{name} = if_not_exists(#{name}, :{name})" for name in defaults]
        values |= defaults
        try:
            reply = self._call(
                "update_item",
                TableName=self.table,
                Key=_key(key),
                UpdateExpression="SET " + ", ".join(assignments),
                ConditionExpression="attribute_not_exists(#format) OR #format <= :format",
                ExpressionAttributeNames={f"#{name}": name for name in values},
                ExpressionAttributeValues={f":{name}": value for name, value in values.items()},
                ReturnValues="ALL_NEW",
            )
        except Conflict:
            found = self.get(key)
            raise newer_format(f"the record of {key.sort}", found.format if found else 0) from None
        return _item(reply["Attributes"])

    def _action(self, write: Write, version: str) -> tuple[str, Attributes]:
        action: Attributes = {"TableName": self.table}
        names, values, conditions = {}, {}, []
        if write.expect == ABSENT:
            conditions.append("attribute_not_exists(#version)")
        elif write.expect is not None:
            conditions.append("#version = :expect")
            values[":expect"] = {"S": write.expect}

        if isinstance(write, Put):
            verb, action["Item"] = "Put", _attributes(write, version)
            if conditions:
                # A put that is resent after a lost reply finds its own version, and succeeds.
                conditions.append("#version = :own")
                values[":own"] = {"S": version}
        elif isinstance(write, Delete):
            verb, action["Key"] = "Delete", _key(write.key)
        else:
            verb, action["Key"] = "Update", _key(write.key)
            action["UpdateExpression"] = "SET #queue = :queue, #due = :due"
            names = {"#queue": "queue", "#due": "due"}
            values |= {f":{name}": value for name, value in _due(write.due).items()}

        if conditions:
            action["ConditionExpression"] = " OR ".join(conditions)
            action["ExpressionAttributeNames"] = {"#version": "version", **names}
        if values:
            action["ExpressionAttributeValues"] = values
        return verb, action

    def _call(self, operation: str, **parameters: Any) -> Attributes:
        def call() -> Any:
            with self._connections:
                return getattr(self.client, operation)(**parameters)

        sent = time.time()
        try:
            reply: Attributes = with_retries(RETRY_SECONDS, call)
        except (BotoCoreError, ClientError) as error:
            if isinstance(error, ClientError) and error_codes(error) & CONDITION_FAILED:
                raise Conflict(operation) from None
            raise Unreachable(f"DynamoDB table {self.table} failed: {error}") from error
        self._compare_clocks(reply, sent)
        return reply

    def _read(self, attributes: Attributes) -> Item:
        item = _item(attributes)
        if item.format >= FORMAT:
            self._before_upgrade = None
        return item

    def _before_write(self, key: Key) -> None:
        if before_upgrade := self._before_upgrade:
            before_upgrade(self)
            self._before_upgrade = None
        self._check_clock(key)

    def _check_clock(self, key: Key) -> None:
        # A read compares clocks, and is needed unless a recent reply has shown them to agree.
        if not self._trust_clock and abs(time.time() - self._clock_checked_at) > SKEW_SECONDS:
            self.get(key)

    def _compare_clocks(self, reply: Attributes, sent: float) -> None:
        if self._trust_clock:
            return
        header = reply["ResponseMetadata"]["HTTPHeaders"].get("date")
        received = time.time()
        stated = parsedate_to_datetime(header).timestamp() if header else received
        skew = received - stated
        if abs(skew) > SKEW_SECONDS:
            raise ClockSkew(
                f"this machine's clock is {abs(skew):.0f}s {'ahead of' if skew > 0 else 'behind'} "
                f"DynamoDB's and the limit is {SKEW_SECONDS}s; set the clock, or use WATCHBILL_URL"
            )
        # The header is in whole seconds, and was written while the call was under way. The offset
        # moves only as far as that requires, so a clock that is right is left alone.
        self._offset = min(max(self._offset, stated - received), stated + 1 - sent)
        self._clock_checked_at = received


def _key(key: Key) -> Attributes:
    return {"pk": {"S": key.partition}, "sk": {"S": key.sort}}


def _due(due: Due) -> Attributes:
    return {"queue": {"S": due.queue}, "due": {"N": str(due.at)}}


def _attributes(put: Put, version: str) -> Attributes:
    return {
        **_key(put.key),
        "version": {"S": version},
        "format": {"N": str(FORMAT)},
        "body": {"B": put.body},
        **(_due(put.due) if put.due else {}),
        **({"expires": {"N": str(put.expires)}} if put.expires else {}),
    }


def _due_entry(attributes: Attributes) -> DueEntry:
    key = Key(attributes["pk"]["S"], attributes["sk"]["S"])
    return DueEntry(int(float(attributes["due"]["N"])), key)


def _item(attributes: Attributes) -> Item:
    """An attribute that is missing or of the wrong type makes an item that cannot be decoded."""

    def value(name: str, kind: str, otherwise: Any) -> Any:
        return attributes.get(name, {}).get(kind, otherwise)

    def merged(prefix: str) -> dict[str, bytes]:
        names = (name for name in attributes if name.startswith(prefix))
        return {name.removeprefix(prefix): value(name, "B", b"\xc0") for name in names}

    body, overrides = value("body", "B", b""), merged(_OVERRIDE)
    queued = "queue" in attributes and "due" in attributes
    return Item(
        Key(attributes["pk"]["S"], attributes["sk"]["S"]),
        overlay(body, overrides, merged(_DEFAULT)) if overrides else body,
        value("version", "S", ABSENT),
        Due(attributes["queue"]["S"], _due_entry(attributes).at) if queued else None,
        int(float(value("format", "N", 0))),
    )
