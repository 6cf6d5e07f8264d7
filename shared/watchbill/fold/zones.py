"""Time zones, by their IANA names."""

import re
from datetime import UTC, tzinfo
from functools import cache

from watchbill.fold.errors import BadInput

# Each of these is one offset all year, or means different places to different people.
_ABBREVIATED = {
    "America/New_York": "et est edt eastern",
    "America/Chicago": "ct cdt central",
    "America/Chicago or Asia/Shanghai": "cst",
    "America/Denver or America/Phoenix": "mt mst mdt mountain",
    "America/Los_Angeles": "pt pst pdt pacific",
    "Pacific/Honolulu": "hst",
    "Europe/London or UTC": "gmt bst",
    "Europe/Berlin": "cest mez mesz",
    "Asia/Kolkata, Asia/Jerusalem or Europe/Dublin": "ist",
    "Asia/Tokyo": "jst",
    "Australia/Sydney": "aest aedt",
}
_MEANT = {word: zones for zones, words in _ABBREVIATED.items() for word in words.split()}


def zone_name(field: str, typed: str) -> str:
    """The zone's own spelling. It must be one that every machine with Watchbill knows."""
    spelled = re.sub(r"\s+", "_", typed.strip()[:80].lower())
    if meant := _MEANT.get(re.sub("(_standard)?_time$", "", spelled)):
        raise BadInput(
            f"{field} has {typed.strip()!r}, which does not say when the clocks change;"
            f" write a place, such as {meant}"
        )
    if name := _names().get(spelled):
        return name
    raise BadInput(
        f"{field} has {typed[:40]!r}, which is not an IANA time zone;"
        f" write one such as {_nearest(spelled)}"
    )


def zone_of(name: str | None) -> tzinfo:
    """The zone of a stored name, and UTC for none."""
    if name is None or name.upper() in ("UTC", "Z"):
        return UTC
    # Most roles have no zone, and their commands need not wait for this to load.
    from zoneinfo import ZoneInfo

    try:
        return ZoneInfo(name)
    except (LookupError, ValueError, OSError):
        raise UnknownZone(f"{name[:40]!r} is not a time zone that this machine knows") from None


class UnknownZone(BadInput):
    pass


@cache
def _names() -> dict[str, str]:
    """The tzdata package is installed with Watchbill. A system's own list has names of its own."""
    from importlib.resources import files

    listed = files("tzdata").joinpath("zones").read_text().split()
    return {name.lower(): name for name in listed if name != "Factory"} | {"z": "UTC"}


def _nearest(spelled: str) -> str:
    import difflib

    # `Etc/GMT+2` is two hours behind UTC, so it is no answer to `GMT+2`.
    places = {
        key.rpartition("/")[2]: name
        for key, name in _names().items()
        if "/" in key and not key.startswith("etc/")
    }
    close = difflib.get_close_matches(spelled.rpartition("/")[2], places, 1, 0.75)
    return places[close[0]] if close else "Europe/Berlin"
