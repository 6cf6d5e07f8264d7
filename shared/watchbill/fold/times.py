"""Instants and durations, as people type and read them. Every instant is in UTC."""

import re
from datetime import UTC, datetime, timedelta, tzinfo
from functools import lru_cache

from watchbill.fold.errors import BadInput

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
NEVER = datetime(9999, 1, 1, tzinfo=UTC)
MINUTE, HOUR, DAY = 60, 3_600, 86_400
# The least by which two times can differ.
INSTANT = timedelta(microseconds=1)
_MILLISECOND = timedelta(milliseconds=1)

_UNITS = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), MINUTE),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), HOUR),
    **dict.fromkeys(("d", "day", "days"), DAY),
    **dict.fromkeys(("w", "week", "weeks"), 7 * DAY),
}
_DATE = r"[0-9]{4}-?[0-9]{2}-?[0-9]{2}($|[T ])"
_AMOUNT = r"([0-9]+(?:\.[0-9]*)?|\.[0-9]+)\s*([a-z]+)\s*"


def after(start: datetime, seconds: float) -> datetime:
    """Stops at NEVER, since an SLA may be any positive number."""
    span, last_start = _span(seconds)
    return start + span if start < last_start else NEVER


@lru_cache(maxsize=1024)
def _span(seconds: float) -> tuple[timedelta, datetime]:
    """With the start from which it reaches NEVER. Most rules ask about the same few lengths."""
    span = timedelta(seconds=min(seconds, (NEVER - EPOCH).total_seconds()))
    return span, NEVER - max(span, timedelta())


def next_midnight(now: datetime) -> datetime:
    return after(now.replace(hour=0, minute=0, second=0, microsecond=0), DAY)


def epoch_ms(instant: datetime) -> int:
    return (instant - EPOCH) // _MILLISECOND


def parse_time(field: str, text: str, zone: tzinfo = UTC) -> datetime:
    """ISO 8601. A date alone means 00:00, and a time that names no zone is in `zone`."""
    spelled, says_utc = re.subn(r" ?(UTC|GMT)$", "", text.strip().upper())
    try:
        # fromisoformat takes any character between date and time, so it finds one in any digits.
        instant = datetime.fromisoformat(spelled if re.match(_DATE, spelled) else "")
        instant = instant.replace(tzinfo=instant.tzinfo or (UTC if says_utc else zone))
        instant = instant.astimezone(UTC)
    except (ValueError, OverflowError):
        raise BadInput(
            f"{field} {text[:60]!r} is not a time; write it as 2031-08-05 or 2031-08-05T09:00:00Z"
        ) from None
    return min(max(instant, EPOCH), NEVER)


def parse_duration(field: str, text: str) -> float:
    """Seconds in `90s`, `15m`, `1h30m` or `3 days`."""
    spelled = text.strip().lower()
    if len(spelled) <= 60 and re.fullmatch(f"(?:{_AMOUNT})+", spelled):
        parts = re.findall(_AMOUNT, spelled)
        if all(unit in _UNITS for _, unit in parts):
            seconds = sum(float(amount) * _UNITS[unit] for amount, unit in parts)
            if seconds > 0:
                return seconds
    raise BadInput(
        f"{field} {text[:60]!r} is not a positive duration; write it as 90s, 15m, 2h or 3d"
    )


def iso(instant: datetime) -> str:
    """To the microsecond, for documents."""
    return instant.isoformat().replace("+00:00", "Z")


def stamp(instant: datetime) -> str:
    """To the second, for messages."""
    return iso(instant.replace(microsecond=0))


def spell_duration(seconds: float) -> str:
    """The two largest units, such as `2d 3h` or `45s`."""
    # Hours are stored as a float, so 65 minutes come back a hair short.
    whole = max(0, int(round(seconds, 3)))
    for unit, size, minor, minor_size in (
        ("d", DAY, "h", HOUR),
        ("h", HOUR, "m", MINUTE),
        ("m", MINUTE, "s", 1),
    ):
        if whole >= size:
            rest = whole % size // minor_size
            return f"{whole // size}{unit}" + (f" {rest}{minor}" if rest else "")
    return f"{whole}s"


def spell_hours(hours: float) -> str:
    """In hours, such as `36h` or `0.5h`, down to quarters. Else exactly, as in `1h 5m`."""
    seconds = round(hours * HOUR, 3)
    if hours >= 1e6 or not seconds % (HOUR / 4):
        return f"{hours:g}h"
    parts = ((seconds // HOUR, "h"), (seconds % HOUR // MINUTE, "m"), (seconds % MINUTE, "s"))
    return " ".join(f"{amount:g}{unit}" for amount, unit in parts if amount)


def age(since: datetime, now: datetime) -> str:
    return spell_duration((now - since).total_seconds())


def spell_seconds(seconds: float) -> str:
    """Exactly, in the largest unit that divides it, such as `90m`."""
    for unit, size in (("h", HOUR), ("m", MINUTE)):
        if seconds % size == 0:
            return f"{seconds // size:.0f}{unit}"
    return f"{seconds:f}".rstrip("0").rstrip(".") + "s"


def apart(one: datetime, other: datetime) -> str:
    """How far apart two times are, whichever is first."""
    return spell_duration(abs((one - other).total_seconds()))
