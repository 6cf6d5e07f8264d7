"""A job over all of a team's records, done a bounded piece in each request."""

from collections.abc import Callable, Sequence

import msgspec

from watchbill.fold.errors import BadInput
from watchbill.fold.times import epoch_ms
from watchbill.repository.bulk import write_each
from watchbill.repository.context import Context
from watchbill.repository.layout import Partition
from watchbill.repository.records import from_cursor, to_cursor
from watchbill.store.protocol import Item, Write

# Few enough for one function call, and for others not to wait long on SQLite's write lock.
ITEMS_PER_REQUEST = 200
_FOREIGN_CURSOR = "cursor is not one that this call gave; start again without it"


class Position(msgspec.Struct, array_like=True, omit_defaults=True):
    """What a cursor holds."""

    # When the job's first request came, in epoch milliseconds.
    started: int
    stage: int = 0
    after: str | None = None
    # While `prune` is in the middle of a role's history, the number of its first event to keep.
    keep_from: int | None = None


class Walk:
    def __init__(self, ctx: Context, team: str, cursor: str | None) -> None:
        self.ctx, self.team, self.spent = ctx, team, 0
        now, text = epoch_ms(ctx.clock()), from_cursor(cursor)
        try:
            self.position = msgspec.json.decode(text, type=Position) if text else Position(now)
        except msgspec.DecodeError:
            raise BadInput(_FOREIGN_CURSOR) from None
        self.position.started = max(0, min(self.position.started, now))

    def page(self, partition: Partition, prefix: str = "") -> list[Item]:
        """The stage's next items. The stage is over once `position.after` is None."""
        start = self.position.after
        if start and not start.startswith(prefix):
            raise BadInput(_FOREIGN_CURSOR)
        items, self.position.after = self.ctx.store.page(
            partition.of(self.team), prefix, after=start, limit=ITEMS_PER_REQUEST
        )
        self.spent += len(items)
        return items

    def commit_each(self, commits: Sequence[Sequence[Write]]) -> None:
        write_each(self.ctx, self.ctx.store.commit, commits)

    def run(self, stages: Sequence[Callable[[], None]]) -> str | None:
        """Returns the cursor to go on from, or None at the end."""
        position = self.position
        while 0 <= position.stage < len(stages):
            if self.spent >= ITEMS_PER_REQUEST:
                return to_cursor(msgspec.json.encode(position).decode())
            stages[position.stage]()
            position.stage += position.after is None
        return None
