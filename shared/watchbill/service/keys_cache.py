"""Checking bearer keys through a cache, which spares most requests a read of the store."""

import hmac
from datetime import datetime, timedelta

from watchbill.fold import access
from watchbill.fold.access import AccessKey
from watchbill.repository.context import Context
from watchbill.repository.layout import access_key
from watchbill.repository.records import load

REMEMBERED = timedelta(seconds=30)
# A key's id is random and is shown only once it is stored, so a new key is never among the unknown.
UNKNOWN_REMEMBERED = timedelta(seconds=10)
MOST_UNKNOWN = 10_000


class Authenticator:
    """Remembers briefly both the stored keys and the ids that the store does not have."""

    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        self._known: dict[str, tuple[datetime, AccessKey]] = {}
        # These are kept apart, so that a stranger's ids cannot push out the real keys.
        self._unknown: dict[str, datetime] = {}

    def admit(self, presented: str) -> AccessKey:
        key_id, now = access.id_of(presented), self._ctx.clock()
        read_at, key = self._known.get(key_id, (None, None))
        if read_at is None or not read_at <= now < read_at + REMEMBERED:
            key = self._read(key_id, now)
        return access.admit(key, presented, now)

    def last_seen(self, presented: str) -> AccessKey | None:
        """The key's record as last read, however long ago. It admits nobody and reads nothing."""
        _, key = self._known.get(access.id_of(presented), (None, None))
        return key if key and hmac.compare_digest(key.digest, access.hash_key(presented)) else None

    def forget(self, key_id: str) -> None:
        self._known.pop(key_id, None)
        self._unknown.pop(key_id, None)

    def _read(self, key_id: str, now: datetime) -> AccessKey | None:
        missed_at = self._unknown.get(key_id)
        if missed_at and missed_at <= now < missed_at + UNKNOWN_REMEMBERED:
            return None
        key = load(self._ctx.store, access_key(key_id), AccessKey)
        if key:
            self._known[key_id] = now, key
        else:
            if len(self._unknown) >= MOST_UNKNOWN:
                self._unknown.clear()
            self._unknown[key_id] = now
        return key
