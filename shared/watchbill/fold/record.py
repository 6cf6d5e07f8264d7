"""The base of everything that is stored."""

import math
from datetime import datetime, timedelta
from enum import StrEnum
from functools import cache
from typing import Self, TypeVar

import msgspec

from watchbill.fold.errors import BadInput
from watchbill.fold.times import EPOCH, NEVER


class OpenEnum(StrEnum):
    """A later release may add members. A client keeps one that it does not know, as its text."""

    @classmethod
    def _missing_(cls, value: object) -> Self | None:
        if not isinstance(value, str):
            return None
        unknown = str.__new__(cls, value)
        unknown._name_, unknown._value_ = value.upper(), value
        return unknown


class Record(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Defaults are left out of storage, so a field's name and default are part of the format."""


Shape = TypeVar("Shape", bound=msgspec.Struct)


def recast(record: msgspec.Struct, shape: type[Shape], **own: object) -> Shape:
    """A record of another shape. A field that `own` leaves out is taken from `record` by name."""
    return shape(**{name: getattr(record, name) for name in _shared(type(record), shape)} | own)


@cache
def _shared(source: type, shape: type[msgspec.Struct]) -> list[str]:
    return [name for name in shape.__struct_fields__ if hasattr(source, name)]


def require_in_range(value: object, field: str) -> None:
    if isinstance(value, msgspec.Struct):
        for name in value.__struct_fields__:
            require_in_range(getattr(value, name), name)
    elif isinstance(value, tuple):
        for item in value:
            require_in_range(item, field)
    elif isinstance(value, datetime):
        if value.utcoffset() != timedelta(0) or not EPOCH <= value <= NEVER:
            raise BadInput(f"{field} is not a time in UTC; write it as 2031-08-05T09:00:00Z")
    elif isinstance(value, int) and not 0 <= value < 2**53:
        raise BadInput(f"{field} is out of range; give a whole number from 0 to 2^53")
    elif isinstance(value, float) and not 0 < value < math.inf:
        raise BadInput(f"{field} is not a positive number; give one")
