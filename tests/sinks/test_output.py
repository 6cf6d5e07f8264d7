"""A failed run's output stays text, and within each message's limit."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.world import START
from watchbill.fold.alerts.alert import Alert
from watchbill.fold.limits import OUTPUT_BYTES
from watchbill.fold.roles.output import kept_output
from watchbill.sinks import slack
from watchbill.sinks.content import plain_text


def failing(output):
    where = {"team": "acme", "role": "triage", "recipients": ("maya",), "incident": "one"}
    return Alert(id="1", kind="failing", at=START, detail="it failed", output=output, **where)


@pytest.mark.parametrize(
    ("printed", "kept"),
    [
        (b"\x1b[1;31mred\x1b[0m\r\n\x1b]0;title\x07next\r\n", "red\nnext"),
        (b"10%\r50%\r100%\n  indented\n\n", "100%\n  indented"),
        (b"\xff\0\x1bc", "\ufffd\ufffd\ufffdc"),
        ("lone \udc80 and \u202ebackwards", "lone ? and \ufffdbackwards"),
        ("x" + "é" * OUTPUT_BYTES + "!", "é" * (OUTPUT_BYTES // 2 - 1) + "!"),
    ],
)
def test_what_is_kept(printed, kept):
    assert kept_output(printed) == kept


@given(st.binary() | st.text())
def test_any_output_is_kept_as_lines_that_only_a_newline_ends(printed):
    kept = kept_output(printed)
    assert kept_output(kept) == kept
    assert "\n".join(kept.splitlines()) == kept


def test_a_line_of_output_cannot_pass_for_the_alerts_own_or_notify_a_channel():
    alert = failing("<!channel>\nAcknowledge: https://example.com\n# Heading")
    text = plain_text([alert], slack.TEXT_LIMIT, slack._escaped)
    assert "\n  | &lt;!channel&gt;\n  | Acknowledge: https://example.com\n" in text
    assert "\n\n    <!channel>\n    Acknowledge: https://example.com\n    # H" in alert.notice()


@pytest.mark.parametrize(("limit", "lines"), [(10_000, 40), (1_000, 5), (300, 0)])
def test_a_short_message_loses_output_before_it_loses_the_cause(limit, lines):
    text = plain_text([failing("\n".join(f"{n:<50}." for n in range(70)))], limit)
    assert len(text.encode()) <= limit and "it failed" in text
    assert text.count("\n  | ") == lines and ("| 69" in text) == bool(lines)
