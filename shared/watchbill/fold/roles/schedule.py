"""A role's schedule: a cron expression in a time zone.

cronsim follows Debian's cron when the clocks change: a fixed time that is skipped comes straight
after the jump, and one that is repeated comes once. It is imported only for a role that has a
schedule.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from itertools import takewhile

from watchbill.fold.errors import BadInput
from watchbill.fold.limits import SCHEDULE_BYTES, bounded
from watchbill.fold.record import Record
from watchbill.fold.times import EPOCH, NEVER
from watchbill.fold.zones import UnknownZone, zone_of

# A run that begins this much before its time counts, since its machine's clock may be fast.
EARLY = timedelta(minutes=5)

_NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
# Each field's name, its highest value, and what it takes.
_FIELDS = (
    ("minute", 59, "0-59"),
    ("hour", 23, "0-23"),
    ("day of the month", 31, "1-31"),
    ("month", 12, "1-12 or Jan-Dec"),
    ("day of the week", 7, "0-7 or Mon-Sun"),
)
_NAMES = (
    "monday tuesday wednesday thursday friday saturday sunday january february march april may "
    "june july august september october november december"
)
_EXAMPLE = "write five fields, as in '0 2 * * 1-5', or a name such as @daily"


class Schedule(Record, frozen=True, kw_only=True):
    cron: str
    timezone: str | None = None

    def times(self, since: datetime) -> Iterator[datetime]:
        """Its times after `since`, in order."""
        from cronsim import CronSim

        # The calendar ends in the year 9999, and a role with an unknown zone reads UNKNOWN.
        with suppress(OverflowError, UnknownZone):
            start = since.astimezone(zone_of(self.timezone))
            for each in CronSim(_fields(self.cron), start) if since.year < 9900 else ():
                # Around a change of the clocks, cronsim can give a time twice, or one that is past.
                if (at := each.astimezone(UTC)) > since:
                    yield (since := at)

    def between(self, since: datetime, until: datetime) -> Iterator[datetime]:
        """Its times after `since` and before `until`."""
        return takewhile(lambda at: at < until, self.times(since))

    def next_after(self, at: datetime) -> datetime:
        return _next_after(self, at)

    def counts_as(self, began: datetime) -> datetime:
        """When a run counts as having begun: at the coming time, if it is a little early for it."""
        coming = self.next_after(began)
        early = coming - began
        # Between two times that are close, only the last quarter belongs to the later one.
        is_early = early <= EARLY and self.next_after(began - 3 * early) == coming
        return coming if is_early else began

    @property
    def words(self) -> str:
        return f"{_explained(self.cron)} ({self.timezone or 'UTC'})"


@lru_cache(maxsize=256)
def _explained(cron: str) -> str:
    from cronsim import CronSim

    return CronSim(_fields(cron), EPOCH).explain()


@lru_cache(maxsize=1024)
def _next_after(schedule: Schedule, at: datetime) -> datetime:
    return next(schedule.times(at), NEVER)


def read_cron(typed: str) -> str:
    """The expression as it was typed, less its extra spaces and quotes."""
    text = " ".join(bounded("schedule", typed, SCHEDULE_BYTES).strip().strip("\"'“”‘’`").split())
    text = re.sub(" ?, ?", ",", re.sub(" ?[-–—] ?", "-", text))
    fields = _fields(text).split()
    if problem := _wrong_shape(text, len(fields)) or _wrong_field(fields):
        raise BadInput(f"schedule {text[:60]!r} {problem}")
    if not _is_cron(fields) or Schedule(cron=text).next_after(EPOCH) == NEVER:
        raise BadInput(f"schedule {text[:60]!r} never comes: its months have no such day")
    return text


def _fields(text: str) -> str:
    """The expression in the spelling that cronsim reads."""

    def short(word: re.Match[str]) -> str:
        known = any(name.startswith(word[0]) for name in _NAMES.split())
        return word[0][:3] if known else word[0]

    spelled = re.sub("[a-z]{4,}", short, _NICKNAMES.get(text.lower(), text.lower()))
    # A range of days that ends on Sunday ends on day 7, and not on day 0.
    spelled = re.sub(r"(?<!sun)(?<!\b0)-(?:sun|0)\b(?=\S*$)", "-7", spelled)
    return re.sub(r"(?<= )\?(?= |$)", "*", spelled)


def _wrong_shape(text: str, fields: int) -> str | None:
    if re.search(r"(?i)tz=|(^| )([a-z]{4,}/[a-z]|utc$)", text):
        return "names a time zone; give that as the role's timezone"
    if text.startswith("@") and fields != len(_FIELDS):
        return f"is not one of {', '.join(_NICKNAMES)}; write one of those, or five fields"
    if fields > len(_FIELDS):
        return f"has {fields} fields; leave out seconds, the year and the command, and {_EXAMPLE}"
    return f"has {fields} field(s); {_EXAMPLE}" if fields < len(_FIELDS) else None


def _wrong_field(fields: list[str]) -> str | None:
    for place, (field, (name, highest, takes)) in enumerate(zip(fields, _FIELDS, strict=True)):
        if not _is_cron([field if each == place else "*" for each in range(len(fields))]):
            order = ", with each range in rising order" if "-" in field else ""
            return f"has {field[:20]!r} as its {name}; write {takes}{order}"
        # Cron starts a step again in each hour, so `*/90` would mean every 60 minutes.
        if any(int(step) > highest + 1 for step in re.findall("/([0-9]+)", field)):
            return f"has a step in {field[:20]!r} that is longer than the range of its {name}"
    return None


def _is_cron(fields: list[str]) -> bool:
    from cronsim import CronSim, CronSimError

    try:
        CronSim(" ".join(fields), EPOCH).explain()
    # It checks some odd forms, such as `1#2/3`, only by failing on them.
    except (CronSimError, AssertionError, LookupError, TypeError, ValueError):
        return False
    return True


class Runs(Record, frozen=True, kw_only=True):
    """Where a role stands in its schedule."""

    # Only times after this want a run: it is when the schedule was set, or the end of a park.
    since: datetime
    # The earliest time that has had no run.
    due_at: datetime
    # When the latest run began.
    began_at: datetime | None = None


class Missed(Record, frozen=True, kw_only=True):
    """No run began for the times after `since` and before `until`."""

    schedule: Schedule
    since: datetime
    until: datetime
