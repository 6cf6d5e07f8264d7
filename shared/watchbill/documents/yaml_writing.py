"""Frontmatter values, written as YAML that any reader takes the same way."""

import re
from datetime import datetime

from watchbill.fold.times import iso

# Text that needs no quotes for any reader. PyYAML's own choice would suit only YAML 1.1.
_OTHER_TYPE = r"(?i:null|true|false|yes|no|on|off|[yn])\Z|[0-9][\w.:+-]*(?: |\Z)"
_TEXT = rf"(?!{_OTHER_TYPE}|.*: )\w[\w.,()/@+:—' -]*(?<![: ])"
_NUMBER_OR_TIME = r"(0|[1-9][0-9]*)(\.[0-9]+)?|[0-9]{4}-[0-9]{2}-[0-9]{2}(T[0-9:.]+Z)?"
PLAIN_TEXT = re.compile(_TEXT)
PLAIN_VALUE = re.compile(f"{_NUMBER_OR_TIME}|{_TEXT}")
PLAIN_WORD = re.compile(rf"(?=[\w.]+\Z)(?:{PLAIN_VALUE.pattern})")
_TAG = "tag:yaml.org,2002:"
_EMOJI = re.compile("[\U00010000-\U0010ffff]")


def inline(value: object, plain: re.Pattern[str] = PLAIN_VALUE) -> str:
    """A value on one line. Text is quoted unless it matches `plain`.

    By default numbers and times have no quotes, as people write them.
    """
    if isinstance(value, datetime):
        return iso(value)
    if isinstance(value, str) and plain.fullmatch(value):
        return value
    # Most commands need no PyYAML, and it would slow their start.
    import yaml

    if isinstance(value, list):
        # Quotes say that an item such as `R and D` is one name.
        plain = re.compile(rf"(?!.* )(?:{plain.pattern})")

    def node(value: object, flow: bool = True) -> yaml.Node:
        if isinstance(value, dict):
            pairs = [(node(key), node(item)) for key, item in value.items()]
            return yaml.MappingNode(f"{_TAG}map", pairs, flow_style=flow)
        if isinstance(value, list | tuple):
            return yaml.SequenceNode(f"{_TAG}seq", list(map(node, value)), flow_style=True)
        if isinstance(value, str) and not plain.fullmatch(value):
            return yaml.ScalarNode(f"{_TAG}str", value, style=_quote_for(value))
        return yaml.ScalarNode(f"{_TAG}str", "null" if value is None else str(value))

    entry = node({"key": value}, flow=False)
    # libyaml is much faster, but it escapes emoji, and coord-engine would not unescape them.
    for dumper in (yaml.CBaseDumper if yaml.__with_libyaml__ else yaml.BaseDumper, yaml.BaseDumper):
        text: str = yaml.serialize(entry, Dumper=dumper, width=2**30, allow_unicode=True)
        if "\\U" not in text:
            break
    return text.removeprefix("key: ").removesuffix("\n")


def _quote_for(text: str) -> str:
    """Double quotes keep a line break on one line, and only single quotes keep emoji unescaped."""
    return "'" if _EMOJI.search(text) and text.splitlines() == [text] else '"'
