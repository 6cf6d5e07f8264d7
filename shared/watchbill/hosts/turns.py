"""What a session is doing, as its hooks tell it. It has no I/O."""

from watchbill.fold.presence import ActivityState
from watchbill.fold.times import MINUTE, spell_duration
from watchbill.hosts.host import IDLE, WORKING, Event, Report

SILENCE_SECONDS = 30 * MINUTE
MAIN = ""
_QUOTAS = ("rate_limit", "overloaded")


class Turns:
    def __init__(self) -> None:
        # Each agent that is in a turn, with the tool calls that it has open.
        self._calls: dict[str, set[str]] = {}
        self._dialogs: dict[str, str] = {}
        self._last_ending = IDLE
        self.heard_at = 0.0

    @property
    def calls_open(self) -> bool:
        return any(self._calls.values())

    @property
    def in_dialog(self) -> bool:
        return bool(self._dialogs)

    @property
    def between_turns(self) -> bool:
        return MAIN not in self._calls

    def report(self, at: float) -> Report:
        for tool in self._dialogs.values():
            return Report(ActivityState.BLOCKED, f"a dialog asks whether to allow {tool}")
        if not self._calls:
            return self._last_ending
        if at - self.heard_at < SILENCE_SECONDS:
            return WORKING
        silence = spell_duration(SILENCE_SECONDS)
        return Report(ActivityState.BLOCKED, f"its host has been silent in a turn for {silence}")

    def hear(self, event: Event, at: float) -> None:
        agent, self.heard_at = event.agent_id, at
        match event.hook_event_name:
            case "UserPromptSubmit":
                self._calls.setdefault(agent, set())
            case "PreToolUse":
                self._calls.setdefault(agent, set()).add(event.tool_use_id)
            case "PermissionRequest":
                self._dialogs[agent] = event.tool_name
            case "PostToolUse":
                self.close(event)
            case "PostToolBatch":
                self._calls.get(agent, set()).clear()
                self._dialogs.pop(agent, None)
            case "Stop" | "SubagentStop" | "Interrupt":
                self.end(agent, IDLE)
            case "StopFailure":
                state = ActivityState.LIMITED if event.error in _QUOTAS else ActivityState.BLOCKED
                self.end(agent, Report(state, f"the model's service gave {event.error}"))
            case "Notification" if event.notification_type == "idle_prompt":
                self.end(MAIN, self._last_ending)

    def close(self, event: Event) -> None:
        self._calls.get(event.agent_id, set()).discard(event.tool_use_id)
        self._dialogs.pop(event.agent_id, None)

    def end(self, agent: str, how: Report) -> None:
        self._calls.pop(agent, None)
        self._dialogs.pop(agent, None)
        if agent == MAIN:
            self._last_ending = how

    def cut_short(self, how: Report) -> None:
        """The turn has ended with no hook, and its subagents may have ended with it."""
        for agent in (MAIN, *self._calls):
            self.end(agent, how)

    def approve(self) -> None:
        self._dialogs.clear()
