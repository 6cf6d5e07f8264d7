"""A role's active hours, such as `Mon-Fri 09:00-17:00 Europe/Berlin`."""

import re
from collections.abc import Iterator
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from functools import lru_cache
from itertools import groupby, pairwise
from typing import NamedTuple

from watchbill.fold.errors import BadInput
from watchbill.fold.limits import HOURS_BYTES, bounded
from watchbill.fold.times import DAY, HOUR, MINUTE, NEVER, after
from watchbill.fold.zones import zone_name, zone_of

_DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_GROUPS = {"daily": range(7), "weekdays": range(5), "weekends": range(5, 7)}
_RANGE = re.compile(r"([0-9]{1,2})[:.]([0-5][0-9])-([0-9]{1,2})[:.]([0-5][0-9])")
# A longer SLA in very few hours a week counts as over by then, so that the sum is quick.
_HORIZON_SECONDS = 3 * 366 * DAY
_EXAMPLE = "write it as Mon-Fri 09:00-17:00 Europe/Berlin"


class Window(NamedTuple):
    """It starts on one of `days`. Times are seconds after that day's midnight on the wall clock."""

    days: frozenset[int]
    start: int
    end: int
    zone: tzinfo

    def on(self, day: date) -> tuple[datetime, datetime]:
        """When clocks go back, a start is the first such time and an end the second."""
        midnight = datetime.combine(day, time(), self.zone)
        start, end = (midnight + timedelta(seconds=each) for each in (self.start, self.end))
        latest_end = max(end.replace(fold=fold).astimezone(UTC) for fold in (0, 1))
        return start.astimezone(UTC), latest_end


class Hours(NamedTuple):
    windows: tuple[Window, ...]

    def periods(self, since: datetime) -> Iterator[tuple[datetime, datetime]]:
        """Active time from `since` on, in order. A period includes its start and not its end."""
        day = since.date() - timedelta(days=2)
        while day < NEVER.date():
            for start, end in _periods_on(self, day):
                if end > since:
                    yield max(start, since), end
                    since = end
            day += timedelta(days=1)
        yield max(since, NEVER), datetime.max.replace(tzinfo=UTC)

    def next_active(self, at: datetime) -> datetime:
        """`at` itself, if that is within the hours."""
        return next(self.periods(at))[0]

    def next_inactive(self, at: datetime) -> datetime:
        """NEVER, if the hours are the whole week."""
        until = at
        for start, end in self.periods(at):
            if start > until:
                return until
            if (end - at).days > 8:
                break
            until = end
        return NEVER

    def after(self, since: datetime, seconds: float) -> datetime:
        """When that much active time has passed."""
        horizon = after(since, max(seconds, _HORIZON_SECONDS))
        for start, end in self.periods(since):
            if seconds <= (end - start).total_seconds() or start >= horizon:
                break
            seconds -= (end - start).total_seconds()
        return min(after(start, seconds), horizon)


@lru_cache(maxsize=4096)
def _periods_on(hours: Hours, day: date) -> list[tuple[datetime, datetime]]:
    """Those that start on a day in UTC, which may be the day before or after in their own zone."""
    days = [day + timedelta(days=offset) for offset in (-1, 0, 1)]
    periods = (
        each.on(local) for each in hours.windows for local in days if local.weekday() in each.days
    )
    return sorted((start, end) for start, end in periods if start.date() == day and start < end)


@lru_cache(maxsize=256)
def parse_hours(text: str, timezone: str | None = None) -> Hours:
    """The stored form: days, their ranges, more days and ranges, and then the zone of them all.

    Without a zone of their own they are in `timezone`, or else in UTC.
    """
    windows: list[Window] = []
    # Each group is its days and its ranges. A zone applies to the groups since the last one.
    groups: list[tuple[set[int], list[tuple[int, int]]]] = []

    def close(zone: tzinfo) -> None:
        for days, ranges in groups:
            for start, end in ranges or [(0, DAY)]:
                windows.append(Window(frozenset(days or range(7)), start, end, zone))
        groups.clear()

    for word in _words(text):
        if word == ";":
            if groups and not groups[-1][1]:
                groups[-1][1].append((0, DAY))
        elif days := _days(word.lower()):
            if not groups or groups[-1][1]:
                groups.append((set(), []))
            groups[-1][0].update(days)
        elif word[0].isdigit():
            groups += [] if groups else [(set(), [])]
            groups[-1][1].append(_range(word))
        elif groups:
            close(zone_of(word))
        else:
            raise BadInput(f"active_hours has {word[:40]!r} where a day should be; {_EXAMPLE}")
    if groups and windows:
        raise BadInput("active_hours has a range after its time zone; put the zone last")
    close(zone_of(timezone))
    if not windows:
        raise BadInput(f"active_hours names no time; {_EXAMPLE}")
    return Hours(tuple(windows))


def stored_form(text: str, *, listed: bool = False) -> str:
    """Hours as they were typed, with days before their ranges and each zone spelled properly.

    `listed` says that each `;` was a comma between brackets, which may have meant no new group.
    """
    words = _words(text)
    named = [_zone(word) if _kind(word) == "zone" else word for word in words]
    clauses = [list(each) for ends, each in groupby(named, ";".__eq__) if not ends]
    for one, other in pairwise(clauses):
        first, second = _kinds(one), _kinds(other)
        if first == ["days"] and "range" in second[: 2 if listed else 1]:
            raise _days_apart(one)
        if first[:1] == ["range"] and second == ["days"]:
            raise _days_apart(other)
        if first == ["range"] and second[:2] == ["range", "days"]:
            raise _days_apart(other)
    ordered = list(map(_days_first, clauses))
    if (named, ordered) != (words, clauses):
        text = "; ".join(map(" ".join, ordered))
    parse_hours(text)
    return text


def _days_first(clause: list[str]) -> list[str]:
    """Every group of one clause has its days on the same side of its ranges."""
    runs = [list(each) for _, each in groupby(clause, _kind)]
    timed = [index for index, run in enumerate(runs) if _kind(run[0]) != "zone"]
    if len(timed) > 1 and len(timed) % 2:
        raise BadInput(
            f"active_hours does not say what {' '.join(runs[timed[-1]])[:40]!r} goes with; put a ;"
            " between groups, as in Mon-Fri 09:00-17:00; Sat 10:00-14:00"
        )
    for one, other in zip(timed[::2], timed[1::2], strict=False):
        if other != one + 1:
            raise BadInput("active_hours has a zone within a group; put the zone last")
        if _kinds(clause)[0] == "range":
            runs[one], runs[other] = runs[other], runs[one]
    return [word for run in runs for word in run]


def _days_apart(clause: list[str]) -> BadInput:
    days = " ".join(word for word in clause if _kind(word) == "days")[:40]
    return BadInput(
        f"active_hours has {days!r} apart from the range beside it; write days and their range"
        f" together, as in {days} 09:00-17:00, or {days} 00:00-24:00 for whole days"
    )


def _words(text: str) -> list[str]:
    spelled = re.sub(r"\s*[-–—]\s*|\s+to\s+", "-", bounded("active_hours", text, HOURS_BYTES))
    return re.findall(r"[^\s,;]+|;", spelled)


def _kind(word: str) -> str:
    if word == ";":
        return "end"
    return "days" if _days(word.lower()) else "range" if word[0].isdigit() else "zone"


def _kinds(clause: list[str]) -> list[str]:
    return [kind for kind, _ in groupby(map(_kind, clause)) if kind != "zone"]


def _zone(word: str) -> str:
    if _days(word.lower().partition("-")[0]) or word.lower() in ("and", "from", "am", "pm"):
        raise BadInput(f"active_hours has {word[:40]!r}, which is not a day; {_EXAMPLE}")
    return zone_name("active_hours", word)


def _days(word: str) -> list[int]:
    if word in _GROUPS:
        return list(_GROUPS[word])
    ends = [
        [number for number, name in enumerate(_DAYS) if len(end) > 1 and name.startswith(end)]
        for end in word.split("-")
    ]
    if len(ends) > 2 or not all(ends):
        return []
    first, last = ends[0][0], ends[-1][0]
    return [(first + offset) % 7 for offset in range((last - first) % 7 + 1)]


def _range(word: str) -> tuple[int, int]:
    found = _RANGE.fullmatch(word)
    start, end = (int(found[n]) * HOUR + int(found[n + 1]) * MINUTE if found else 0 for n in (1, 3))
    # `9:00-5:00` is more likely a slip for 17:00 than twenty hours across midnight.
    slip = found and end < start <= 12 * HOUR and len(found[3]) == 1
    if slip or start == end or start >= DAY or end > DAY:
        raise BadInput(
            f"active_hours has {word[:40]!r}, which is not a range on a 24-hour clock; {_EXAMPLE}"
        )
    return start, end if end > start else end + DAY
