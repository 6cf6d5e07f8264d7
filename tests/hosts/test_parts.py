"""What would take a real host too long to show."""

import sys

import pytest

from watchbill.hosts import words
from watchbill.hosts.host import IDLE, WORKING, Event
from watchbill.hosts.turns import SILENCE_SECONDS, Turns


def test_a_turn_that_has_long_been_silent_is_blocked_but_an_idle_session_is_not():
    turns = Turns()
    turns.hear(Event(hook_event_name="UserPromptSubmit"), at=0)
    assert turns.report(SILENCE_SECONDS - 1) == WORKING
    assert turns.report(SILENCE_SECONDS).state == "blocked"
    turns.hear(Event(hook_event_name="Stop"), at=SILENCE_SECONDS)
    assert turns.report(100 * SILENCE_SECONDS) == IDLE


def test_a_subagent_that_outlasts_the_turn_keeps_its_call_open():
    turns = Turns()
    turns.hear(Event(hook_event_name="PreToolUse", agent_id="helper", tool_use_id="1"), at=0)
    turns.hear(Event(hook_event_name="Stop"), at=1)
    assert (turns.report(2), turns.calls_open) == (WORKING, True)
    turns.hear(Event(hook_event_name="SubagentStop", agent_id="helper"), at=2)
    assert (turns.report(3), turns.calls_open) == (IDLE, False)


def test_long_duties_do_not_crowd_out_the_rest_of_a_briefing():
    fitted = words.fitted(["d" * 100_000, "The checkpoint.", "m" * 50_000], "/the/whole")
    assert "The checkpoint." in fitted
    assert fitted.count("/the/whole") == 2
    assert len(fitted) < words.BRIEFING_CHARACTERS + 200


@pytest.mark.parametrize(
    ("command", "cause"),
    [(["claude", "--bare"], "would not load"), ([sys.executable], "use `hold`")],
)
def test_run_refuses_to_start_half_wired(claude, command, cause):
    refused = claude.run("watchbill", "run", "acme", "desk", "--agent", "ada", "--", *command)
    assert (refused.returncode, cause in refused.stderr) == (2, True)
