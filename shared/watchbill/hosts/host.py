"""What differs from one agent host to the next. `claude_code.py` and `codex.py` fill it in."""

import shutil
import subprocess
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from watchbill.fold.errors import BadInput, WatchbillError
from watchbill.fold.presence import ActivityState

# This names the plugin, its marketplace and its MCP server.
NAME = "watchbill"
PLUGIN_ID = f"{NAME}@{NAME}"
# The hosts call this MCP tool for their hooks. It is not listed, so a model cannot call it.
HOOK_TOOL = "hook"
# Some hooks wait for mail. Claude Code's timers overflow a little above this.
LONGEST_HOOK_SECONDS = 2_000_000
COMMAND_SECONDS = 60

Json = dict[str, Any]


class Event(msgspec.Struct, kw_only=True):
    """A hook's input, under the names that both hosts use."""

    hook_event_name: str
    session_id: str = ""
    transcript_path: str | None = None
    # It is empty for the main conversation.
    agent_id: str = ""
    prompt: str = ""
    tool_name: str = ""
    tool_use_id: str = ""
    error: str = ""
    notification_type: str = ""
    compact_summary: str = ""


class Report(NamedTuple):
    state: ActivityState
    reason: str = ""


IDLE, WORKING = Report(ActivityState.IDLE), Report(ActivityState.WORKING)


class Problem(NamedTuple):
    detail: str
    fix: str


class Host(ABC):
    name: str
    title: str
    program: str
    # Each event that the attendant answers, and what it needs to know of it.
    events: Mapping[str, tuple[str, ...]]

    # What a person does to let the model use Watchbill's tools unasked.
    allow_by_option: str
    allow_by_setting: str
    # Whether `ring` can wake it. If not, a hook waits until there is a reason to.
    rings_by_command = False

    # Setting it up

    @abstractmethod
    def hooks(self) -> Json:
        """The hooks of the plugin, by event."""

    def server(self, command: Sequence[str]) -> Json:
        """The entry for the plugin's MCP server."""
        return {"command": command[0], "args": list(command[1:])}

    @abstractmethod
    def with_plugin(self, launcher: Sequence[str], given: Sequence[str], plugin: Path) -> list[str]:
        """The command that loads the plugin for one session. It raises if that would not work."""

    @abstractmethod
    def install(self, marketplace: Path, project: Path) -> None: ...

    @abstractmethod
    def uninstall(self, project: Path, others_remain: bool) -> None: ...

    @abstractmethod
    def problems(self, project: Path) -> Iterator[Problem]:
        """What keeps the installed plugin from working in this project."""

    # Within a session, where `pid` and `arguments` are those of the host's process

    @abstractmethod
    def session_key(self, pid: int, event: Event | None) -> str | None:
        """What all the processes of one session have in common, if it is known yet."""

    @abstractmethod
    def mark(self, pid: int, session_id: str) -> tuple[str, str]:
        """A variable that the session's shell commands have, and its MCP servers do not."""

    @abstractmethod
    def stays_open(self, arguments: Sequence[str]) -> bool:
        """Whether it waits for another prompt after a turn, and so can be woken."""

    @abstractmethod
    def silent_ending(self, record: Json) -> Report | None:
        """How a turn ended, if this line of the transcript shows an end that has no hook."""

    def ring(self, arguments: Sequence[str], session_id: str, text: str) -> None:
        """Begin a turn with this prompt."""
        raise NotImplementedError

    def can_close_dialog(self, event: Event) -> bool:
        """Whether the dialog is shown while its hook waits, so that the hook can still refuse."""
        return False

    def tool_hook(self, server: str, event: str) -> Json:
        fields = ("hook_event_name", "session_id", *self.events[event])
        hook = {"type": "mcp_tool", "server": server, "tool": HOOK_TOOL}
        waits = {"timeout": LONGEST_HOOK_SECONDS} if event in ("Stop", "PermissionRequest") else {}
        return {**hook, "input": {field: f"${{{field}}}" for field in fields}, **waits}

    def executable(self) -> str:
        if found := shutil.which(self.program):
            return found
        raise BadInput(f"{self.program} is not on PATH; install {self.title}'s command first")

    def call(self, project: Path, *arguments: str, check: bool = True) -> str:
        """Run one of the host's own commands, and give its output."""
        return output_of([self.executable(), *arguments], project, check)


def output_of(command: Sequence[str], folder: Path | None = None, check: bool = True) -> str:
    name = " ".join([Path(command[0]).name, *command[1:3]])
    try:
        done = subprocess.run(
            command,
            cwd=folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=COMMAND_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise WatchbillError(f"`{name}` failed: {error}") from None
    if check and done.returncode:
        raise WatchbillError(f"`{name}` failed: {(done.stderr or done.stdout).strip()}")
    return done.stdout
