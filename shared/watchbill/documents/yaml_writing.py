"""Frontmatter values, written as YAML that any reader takes the same way."""

import re
from collections.abc import Mapping
from datetime import datetime
from functools import lru_cache
from typing import TYPE_CHECKING

from watchbill.fold.times import iso

if TYPE_CHECKING:
    import yaml

# Text that needs no quotes for any reader. PyYAML's own choice would suit only YAML 1.1.
_OTHER_TYPE = r"(?i:null|true|false|yes|no|on|off|[yn])\Z|[0-9][\w.:+-]*(?: |\Z)"
_TEXT = rf"(?!{_OTHER_TYPE}|.*: )\w[\w.,()/@+:—' -]*(?<![: ])"
_NUMBER_OR_TIME = r"(0|[1-9][0-9]*)(\.[0-9]+)?|[0-9]{4}-[0-9]{2}-[0-9]{2}(T[0-9:.]+Z)?"
PLAIN_TEXT = re.compile(_TEXT)
PLAIN_VALUE = re.compile(f"{_NUMBER_OR_TIME}|{_TEXT}")
PLAIN_WORD = re.compile(rf"(?=[\w.]+\Z)(?:{PLAIN_VALUE.pattern})")
_EMOJI = re.compile("[\U00010000-\U0010ffff]")


def dump(
    fields: Mapping[str, object], plain: re.Pattern[str] = PLAIN_TEXT, *, flow: bool = False
) -> str:
    """YAML with each scalar on one line. Text is quoted unless it matches `plain`."""
    # Most commands need no PyYAML, and it would slow their start.
    import yaml

    events: list[yaml.Event] = [yaml.StreamStartEvent(), yaml.DocumentStartEvent()]

    def add(value: object, flow_style: bool = flow) -> None:
        if isinstance(value, str):
            events.append(_scalar(value, plain))
        elif isinstance(value, datetime):
            events.append(_scalar(iso(value), None))
        elif isinstance(value, Mapping):
            events.append(yaml.MappingStartEvent(None, None, True, flow_style=flow_style))
            for key, item in value.items():
                add(key)
                add(item)
            events.append(yaml.MappingEndEvent())
        elif isinstance(value, list | tuple):
            events.append(yaml.SequenceStartEvent(None, None, True, flow_style=flow_style))
            for item in value:
                add(item)
            events.append(yaml.SequenceEndEvent())
        else:
            events.append(_scalar("null" if value is None else str(value), None))

    add(fields, False)
    events += [yaml.DocumentEndEvent(), yaml.StreamEndEvent()]
    # libyaml is much faster, but it escapes emoji, and coord-engine would not unescape them.
    for dumper in (yaml.CSafeDumper if yaml.__with_libyaml__ else yaml.SafeDumper, yaml.SafeDumper):
        text = yaml.emit(events, Dumper=dumper, width=2**30, allow_unicode=True)
        if "\\U" not in text:
            break
    return text


@lru_cache(maxsize=64)
def _scalar(text: str, plain: re.Pattern[str] | None) -> "yaml.ScalarEvent":
    """Keys and many values come again in each file of an export."""
    import yaml

    style = None if plain is None or plain.fullmatch(text) else _quote_for(text)
    return yaml.ScalarEvent(None, None, (True, True), text, style=style)


def inline(value: object, plain: re.Pattern[str] = PLAIN_VALUE) -> str:
    """A value on one line. By default numbers and times have no quotes, as people write them."""
    if isinstance(value, list):
        # Quotes say that an item such as `R and D` is one name.
        plain = re.compile(rf"(?!.* )(?:{plain.pattern})")
    return dump({"key": value}, plain, flow=True).removeprefix("key: ").removesuffix("\n")


def _quote_for(text: str) -> str:
    """Double quotes keep a line break on one line, and only single quotes keep emoji unescaped."""
    return "'" if _EMOJI.search(text) and text.splitlines() == [text] else '"'
