"""Idempotency keys, for requests that are not safe to do twice.

A request's `request_id` is its key. Its reply is committed with its change as a receipt, and a
retry gets that reply again.
"""

import hashlib
from typing import Generic

import msgspec

from watchbill.fold.names import identity
from watchbill.fold.times import DAY
from watchbill.operations.base import Operation, ReplyT, RequestT
from watchbill.repository.context import Context
from watchbill.repository.layout import receipt_key
from watchbill.repository.records import encode, load
from watchbill.store.protocol import ABSENT, Key, Put, Write

KEPT_SECONDS = 7 * DAY
# A field at its default is left out of a receipt's key, so that a request keeps its key after an
# upgrade that adds a field. Stored receipts count these fields even at their defaults.
_ALWAYS_COUNTED = {
    "/v1/release": ("session", "token"),
    "/v1/handoff": ("session", "token", "note"),
    "/v1/define": ("document", "policy", "sla_hours", "maintainer"),
}


class Receipt(msgspec.Struct, Generic[ReplyT], frozen=True):
    """A request without an id has no key, and leaves no receipt."""

    ctx: Context
    key: Key | None
    reply: type[ReplyT]

    def earlier(self) -> ReplyT | None:
        """The reply that the request got before, if it has taken effect.

        Read the record first and this second. The other way round, an earlier copy of the request
        could commit between the two reads, and then take effect twice.
        """
        return load(self.ctx.store, self.key, self.reply) if self.key else None

    def writes(self, reply: ReplyT) -> list[Write]:
        expires = int(self.ctx.clock().timestamp()) + KEPT_SECONDS
        return [Put(self.key, encode(reply), ABSENT, expires=expires)] if self.key else []


def receipt(
    ctx: Context, operation: Operation[RequestT, ReplyT], request: RequestT, step: str = ""
) -> Receipt[ReplyT]:
    fields = msgspec.structs.asdict(request)
    if not fields["request_id"]:
        return Receipt(ctx, None, operation.reply)
    counted = {*_ALWAYS_COUNTED.get(operation.path, ()), *msgspec.to_builtins(request)}
    fields = {name: value for name, value in fields.items() if name in counted}
    # The whole request is in the key, so an id reused for something else cannot swallow it.
    fingerprint = hashlib.sha256(encode([operation.path, step, fields])).hexdigest()
    return Receipt(ctx, receipt_key(fields["team"], fingerprint), operation.reply)


def spent_key(team: str, role: str, request_id: str) -> Key:
    """Where a released claim or an answered take is noted, so that a late copy does nothing."""
    return receipt_key(team, hashlib.sha256(encode([identity(role), request_id])).hexdigest())


def spend_key(ctx: Context, team: str, role: str, request_id: str) -> Put:
    expires = int(ctx.clock().timestamp()) + KEPT_SECONDS
    return Put(spent_key(team, role, request_id), encode({}), None, expires=expires)
