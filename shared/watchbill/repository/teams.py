"""What is stored for a team as a whole."""

from collections.abc import Iterable
from datetime import datetime

from watchbill.fold.record import Record
from watchbill.repository.context import Context
from watchbill.repository.layout import CONTENT, Partition, team_park_key
from watchbill.repository.records import encode, load, newest
from watchbill.store.protocol import Put


class TeamPark(Record, frozen=True, kw_only=True):
    until: datetime | None = None
    # It came with an export, each of whose roles says for itself whether the park covers it.
    imported: bool = False


def has_records(ctx: Context, team: str, kinds: Iterable[Partition] = CONTENT) -> bool:
    return any(newest(ctx.store, kind.of(team), "") for kind in kinds)


def load_team_park(ctx: Context, team: str) -> TeamPark:
    return load(ctx.store, team_park_key(team), TeamPark) or TeamPark()


def put_team_park(team: str, park: TeamPark, expect: str | None = None) -> Put:
    return Put(team_park_key(team), encode(park), expect)
