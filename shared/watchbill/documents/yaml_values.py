"""Frontmatter values, read from YAML. Scalars are read as text, so `no` and `007` are as typed.

Each function imports PyYAML itself: most commands need none, and it would slow their start.
"""

import re
from collections.abc import Iterator
from typing import Any, TypeAlias

from watchbill.fold.errors import BadInput, PastLimit
from watchbill.fold.limits import FRONTMATTER_DEPTH

Value: TypeAlias = "str | list[Value] | dict[str, Value] | None"

NULLS = ("", "~", "null", "Null", "NULL")

# YAML reads 1:30:00 as a number in base 60, and a long one overflows or takes seconds.
_LONG_BASE_60 = re.compile(r"(?::[0-5]?[0-9]){20}")
# A value that does not fit its type, such as 2031-13-01, fails in any of these ways.
_MISFITS = (ValueError, LookupError, AttributeError, TypeError, ArithmeticError)
_NESTS = re.compile(r"[*\[{]|- +-|\? ")
_TOO_DEEP = f"nesting is past the limit of {FRONTMATTER_DEPTH} levels; flatten it"


class NotYaml(Exception):
    pass


def load(entry: str) -> Value:
    """The value of one `key: value` entry. Built from events, so a limit stops it early."""
    import yaml

    loader = yaml.CBaseLoader if yaml.__with_libyaml__ else yaml.BaseLoader
    events: Iterator[Any] = yaml.parse(entry, Loader=loader)

    def build(event: Any, depth: int) -> Value:
        if isinstance(event, yaml.ScalarEvent):
            text: str = event.value
            return None if not event.style and text in NULLS else text
        if isinstance(event, yaml.AliasEvent):
            aliases.append(str(event.anchor))
            return None
        if depth > FRONTMATTER_DEPTH:
            raise PastLimit(_TOO_DEEP)
        items = []
        while not isinstance(item := next(events), yaml.CollectionEndEvent):
            items.append(build(item, depth + 1))
        if isinstance(event, yaml.SequenceStartEvent):
            return items
        return {str(key): value for key, value in zip(items[::2], items[1::2], strict=True)}

    aliases: list[str] = []
    try:
        root = next(event for event in events if isinstance(event, yaml.NodeEvent))
        mapping = build(root, 0)
        list(events)
    except yaml.YAMLError as error:
        problem = getattr(error, "problem", None) or "it holds a control character"
        # libyaml reads ahead, and can meet its own limit before we see a single level.
        raise (PastLimit(_TOO_DEEP) if "nesting" in problem else NotYaml(problem)) from None
    # Aliases are refused last, since text such as `*very* urgent` starts like one but is not YAML.
    if aliases:
        raise BadInput(
            f"*{aliases[0][:40]} is a YAML alias, and aliases are not allowed;"
            " write the value out, or quote it if it is text"
        )
    if not isinstance(mapping, dict) or len(mapping) != 1:
        raise NotYaml("it is not one value")
    return next(iter(mapping.values()))


def may_pass_limits(text: str) -> bool:
    """Whether it could hold an alias or deep nesting. Other text need not be loaded to tell."""
    return len(text.splitlines()) > FRONTMATTER_DEPTH or bool(_NESTS.search(text))


def is_strict(block: str) -> bool:
    """Whether any YAML reader finds a `type` in this frontmatter."""
    import yaml

    # Readers disagree on where a tab may stand.
    if "\t" in block or _LONG_BASE_60.search(block):
        return False
    try:
        # First within our limits, since the library has none on nesting or aliases.
        if may_pass_limits(block):
            load("key:\n" + "".join(f" {line}" for line in block.splitlines(keepends=True)))
        loader = yaml.CSafeLoader if yaml.__with_libyaml__ else yaml.SafeLoader
        mapping = yaml.load(block, Loader=loader)
    except (NotYaml, BadInput, yaml.YAMLError, *_MISFITS):
        return False
    return isinstance(mapping, dict) and isinstance(mapping.get("type"), str)
