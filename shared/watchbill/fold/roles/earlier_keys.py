"""The keys of a role as an earlier format read them, since a stored document keeps its meaning."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cache

from watchbill.fold.roles import key_readers as read
from watchbill.fold.roles.config import KEYS, RoleKey
from watchbill.fold.roles.hours import parse_hours
from watchbill.fold.zones import UnknownZone

# The readers here are those of the formats before this one.
_CHANGED_IN = 3


@cache
def keys_of(format_: int) -> dict[str, RoleKey]:
    keys = dict(KEYS)
    if format_ < _CHANGED_IN:
        keys["maintainer"] = KEYS["maintainer"]._replace(unless_quoted=read.require_one_name)
        keys["active_hours"] = KEYS["active_hours"]._replace(read=_active_hours)
        keys["escalate_to"] = KEYS["escalate_to"]._replace(
            read=_chain, unless_quoted=lambda typed: None
        )
    return {name: key for name, key in keys.items() if key.format <= format_}


def _chain(typed: str | Sequence[str]) -> tuple[str, ...]:
    return read.addresses(read.between_commas(typed) if isinstance(typed, str) else typed)


def _active_hours(typed: str | Sequence[str]) -> str:
    text = read.on_one_line(typed)
    # The machine that stored it may have known the zone. Here the role then reads UNKNOWN.
    with suppress(UnknownZone):
        parse_hours(text)
    return text
