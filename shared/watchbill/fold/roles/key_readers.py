"""From the text that a person typed for a role's key to its value."""

import math
import re
from collections.abc import Sequence
from enum import StrEnum

from watchbill.fold.errors import BadInput, PastLimit
from watchbill.fold.inbox import address
from watchbill.fold.limits import CHAIN_NAMES, FRESH_LEASES, LONGEST_SLA_HOURS, RUNBOOK_BYTES
from watchbill.fold.names import plain_name
from watchbill.fold.roles.hours import stored_form
from watchbill.fold.times import HOUR, parse_duration

_NUMBER = re.compile(r"\+?([0-9]+\.?[0-9]*|\.[0-9]+)(e[+-]?[0-9]+)?")
_SEVERAL = re.compile(r"[,;，；、\n]|\s(and|or|[&/+|])\s|\s@|^(- |[\[{])", re.IGNORECASE)
_THEN = re.compile(r" ?(?:[-=–—]{1,3}>|[→⇒➔]) ?| > | (?:and )?then ", re.IGNORECASE)
_JOINING = re.compile(r"^(?:(?:and|then|finally|&|[1-5][.)])\s+)+", re.IGNORECASE)
_NO_NAME = ("none", "n/a", "-")
_NO_CHAIN = (*_NO_NAME, "nobody", "no one", "no-one", "never", "false")


class Policy(StrEnum):
    SHARED = "shared"
    EXCLUSIVE = "exclusive"


class Severity(StrEnum):
    CRITICAL = "critical"
    ERROR = "error"
    WARNING = "warning"
    INFO = "info"


def policy(typed: str) -> Policy:
    try:
        return Policy(typed.lower())
    except ValueError:
        raise BadInput(f"policy {typed[:40]!r} is unknown; write shared or exclusive") from None


def sla_hours(typed: str) -> float:
    # `1,5` can only be one and a half. `1,500` could be either, and is refused.
    spelled = re.sub(r"^([0-9]+),([0-9]{1,2})(?![0-9])", r"\1.\2", typed.strip()[:61].lower())
    try:
        number = len(spelled) <= 60 and _NUMBER.fullmatch(spelled)
        found = float(spelled) if number else parse_duration("sla_hours", spelled) / HOUR
    except BadInput:
        found = 0
    if not 0 < found < math.inf:
        raise BadInput(
            f"sla_hours {typed[:40]!r} is not a positive number of hours;"
            " write it as 12, 1.5, 90m or 2d"
        )
    if found > LONGEST_SLA_HOURS:
        raise PastLimit(
            f"sla_hours {typed[:40]!r} is past the limit of {LONGEST_SLA_HOURS:,} hours",
            value=found,
        )
    return found


def count_or_never(field: str, typed: str) -> int | str:
    spelled = typed.strip().lower()
    if spelled != "never" and not re.fullmatch("[1-9][0-9]{0,5}", spelled):
        raise BadInput(f"{field} {typed[:40]!r} is not a count; write a number from 1, or never")
    return spelled if spelled == "never" else int(spelled)


def require_one_maintainer(typed: str) -> None:
    require_one_name(typed)
    if typed.strip().lower() in _NO_NAME or _THEN.search(typed):
        raise BadInput(
            f"maintainer {typed[:40]!r} does not read as one name; name one and put the rest in"
            " escalate_to, or leave the key out, or if this is a name, put it in quotes"
        )


def require_one_name(typed: str) -> None:
    """Several names would be taken for one agent's, whose inbox nobody reads."""
    unclosed = typed.count("[") != typed.count("]") or typed.count("{") != typed.count("}")
    if unclosed or _SEVERAL.search(typed):
        raise BadInput(
            f"maintainer {typed[:40]!r} reads as a list, and a role has one maintainer; name one,"
            " or if this is one name, put it in quotes on one line of the document"
        )


def chain(typed: str | Sequence[str]) -> tuple[str, ...]:
    """A list, or names between commas or arrows, the last of which may follow `and`."""
    items = between_commas(_THEN.sub(",", typed)) if isinstance(typed, str) else typed
    names = [_JOINING.sub("", name.strip()) for item in items for name in _THEN.split(item)]
    if word := next((name for name in names if name.lower() in _NO_CHAIN), None):
        if len(names) > 1:
            raise BadInput(f"escalate_to has {word!r} among its names; remove it")
        return ()
    return addresses(names)


def require_names_apart(typed: str) -> None:
    for name in between_commas(_THEN.sub(",", typed).replace("\n", ",")):
        if name.lower().startswith("or "):
            raise _several(name)


def between_commas(typed: str) -> list[str]:
    """`[deputy, @duty]` is not YAML, so it comes as text."""
    listed = re.sub(r"^\[(.*)\]$", r"\1", typed.strip())
    names = [each.strip().strip("\"'“”‘’") for each in re.split("[,，、]", listed) if each.strip()]
    if slip := next((name for name in names if _SEVERAL.search(_JOINING.sub("", name))), None):
        raise _several(slip)
    return names


def _several(slip: str) -> BadInput:
    return BadInput(
        f"escalate_to has {slip[:40]!r}, which reads as several names; write them as "
        '[deputy, "@duty"]'
    )


def addresses(names: Sequence[str]) -> tuple[str, ...]:
    if len(names) > CHAIN_NAMES:
        raise PastLimit(f"escalate_to has more than {CHAIN_NAMES} names, the limit; name fewer")
    return tuple(address("a name in escalate_to", name) for name in names)


def duration_or_never(field: str, typed: str) -> float | str:
    return "never" if typed.strip().lower() == "never" else parse_duration(field, typed)


def runbook(typed: str) -> str:
    return plain_name("runbook", typed, RUNBOOK_BYTES)


def severity(typed: str) -> Severity:
    try:
        return Severity(typed.strip().lower())
    except ValueError:
        known = ", ".join(Severity)
        raise BadInput(f"severity {typed[:40]!r} is unknown; write one of {known}") from None


def active_hours(typed: str | Sequence[str]) -> str:
    return stored_form(on_one_line(typed), listed=not isinstance(typed, str))


def on_one_line(hours: str | Sequence[str]) -> str:
    text = hours.strip() if isinstance(hours, str) else "; ".join(hours)
    # Days on a new line are a new group. Otherwise they would share the next line's range.
    return " ".join(re.sub(r"(?<=\w)(?<!\bto)\s*\n\s*(?=[^\W\d])", "; ", text).split())


def count(field: str, typed: str, least: int = 1) -> int:
    if not re.fullmatch("0|[1-9][0-9]{0,5}", typed.strip()) or int(typed) < least:
        raise BadInput(f"{field} {typed[:40]!r} is not a count; write a number from {least}")
    return int(typed)


def holders(field: str, typed: str, least: int = 1) -> int:
    if count(field, typed, least) > FRESH_LEASES:
        raise PastLimit(f"{field} is past the limit of {FRESH_LEASES}; split the role")
    return int(typed)
