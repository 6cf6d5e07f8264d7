"""Frontmatter values, written as YAML that any reader takes the same way."""

import re
from collections.abc import Iterator, Mapping
from datetime import datetime

from watchbill.fold.times import iso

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

    def events(value: object, flow_style: bool) -> Iterator[yaml.Event]:
        if isinstance(value, Mapping):
            yield yaml.MappingStartEvent(None, None, True, flow_style=flow_style)
            for key, item in value.items():
                yield from (*events(key, flow), *events(item, flow))
            yield yaml.MappingEndEvent()
        elif isinstance(value, list | tuple):
            yield yaml.SequenceStartEvent(None, None, True, flow_style=flow_style)
            for item in value:
                yield from events(item, flow)
            yield yaml.SequenceEndEvent()
        elif isinstance(value, str):
            style = None if plain.fullmatch(value) else _quote_for(value)
            yield yaml.ScalarEvent(None, None, (True, True), value, style=style)
        else:
            text = iso(value) if isinstance(value, datetime) else "null" if value is None else value
            yield yaml.ScalarEvent(None, None, (True, True), str(text))

    stream = [yaml.StreamStartEvent(), yaml.DocumentStartEvent(), *events(fields, False)]
    stream += [yaml.DocumentEndEvent(), yaml.StreamEndEvent()]
    # libyaml is much faster, but it escapes emoji, and coord-engine would not unescape them.
    fast = yaml.__with_libyaml__ and not _EMOJI.search(str(fields))
    dumper = yaml.CSafeDumper if fast else yaml.SafeDumper
    return yaml.emit(stream, Dumper=dumper, width=2**30, allow_unicode=True)


def inline(value: object, plain: re.Pattern[str] = PLAIN_VALUE) -> str:
    """A value on one line. By default numbers and times have no quotes, as people write them."""
    if isinstance(value, list):
        # Quotes say that an item such as `R and D` is one name.
        plain = re.compile(rf"(?!.* )(?:{plain.pattern})")
    return dump({"key": value}, plain, flow=True).removeprefix("key: ").removesuffix("\n")


def _quote_for(text: str) -> str:
    """Double quotes keep a line break on one line, and only single quotes keep emoji unescaped."""
    return "'" if _EMOJI.search(text) and text.splitlines() == [text] else '"'
