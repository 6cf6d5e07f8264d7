"""Whatever a file holds, each reader gives a record that can be stored, or a message."""

from contextlib import suppress

import msgspec
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from tests.support.world import START
from watchbill.documents import role_document, task_document
from watchbill.documents.frontmatter import read_duties
from watchbill.fold.errors import BadInput
from watchbill.transfer import file_formats

STAMP = "timestamp: 2031-03-03T09:00:00Z\n"
READERS = {
    "role": (
        lambda text: (role_document.read_config(text, "f"), read_duties(text)),
        "---\ntype: Role\npolicy: shared # or not\nsla_hours: 2\nmaintainer: ash\n"
        "dormant_until: 2031-04-01\ntags: [a, b]\nnotes: |\n  text\n---\nBody\n",
    ),
    "lease": (
        lambda text: file_formats.read_lease(text, "f"),
        f'---\ntype: Lease\nagent: ann\n{STAMP}nonce: ab\nsummary: "x"\n---\n',
    ),
    "presence": (
        lambda text: file_formats.read_presence(text, "f"),
        f"---\ntype: Presence\nagent: ann\nworkstreams:\n  - web\n{STAMP}"
        "engagement:\n  mode: session\n  until: 2031-04-01\n---\n",
    ),
    "marker": (
        lambda text: file_formats.read_marker(text, "f", "pager", START.date()),
        f"---\ntype: Escalation\nrole: pager\n{STAMP}---\n",
    ),
    "message": (
        lambda text: file_formats.read_message(text, "f", "ann", "20310303-090000_a_b.md", START),
        f"---\ntype: Message\nsender: a\ntopic: b\n{STAMP}---\nHello\n",
    ),
    "task": (
        lambda text: task_document.read_task(text, "f", "fix.md"),
        f"---\ntype: Task\ntitle: Fix\nstatus: active\nowner: ann\nassignee: bob\n{STAMP}---\n",
    ),
    "aggregate": (
        lambda text: task_document.read_aggregate(text, "f"),
        '{"rows": [{"name": "fix", "title": "Fix", "status": "active", "owner": "ann"}]}',
    ),
}
TROUBLE = [
    *"\n\r\t :#-[]{}\"'|>&*!%@`\\,?\0\x85\u2028\ufeff",
    *("---\n", "...\n", "\n  ", "\n- ", "<!--", "-->", "null", "!!binary ", "!!int ", "<<: "),
    *('"\\ud800"', '"\\UFFFFFFFF"', "1e999", "9" * 5000, "0000-00-00", "9999-12-31T23:59-23:00"),
]


@st.composite
def mangled(draw, text):
    for _ in range(draw(st.integers(1, 4))):
        values = [index + 2 for index in range(len(text)) if text.startswith(": ", index)]
        start = draw(st.integers(0, len(text)) | st.sampled_from(values or [0]))
        to_line_end = len(text[start:].partition("\n")[0])
        cut = draw(st.integers(0, 6) | st.just(to_line_end))
        pieces = draw(st.lists(st.sampled_from(TROUBLE) | st.text(max_size=3), max_size=3))
        text = text[:start] + "".join(pieces) + text[start + cut :]
    return text


@pytest.mark.parametrize("kind", READERS)
def test_a_reader_reads_or_refuses(kind):
    read, sample = READERS[kind]
    assert read(sample)

    @settings(max_examples=400)
    @given(mangled(sample))
    def attempt(text):
        with suppress(BadInput):
            assert msgspec.msgpack.encode(read(text))

    attempt()


@settings(max_examples=300)
@given(mangled(READERS["role"][1]))
def test_parking_any_document_that_reads_changes_only_its_park(text):
    try:
        before = role_document.read_config(text, "f")
    except BadInput:
        assume(False)
    after = role_document.read_config(role_document.with_park(text, "f", START), "f")
    assert msgspec.structs.replace(before, dormant_until=START, warnings=after.warnings) == after
