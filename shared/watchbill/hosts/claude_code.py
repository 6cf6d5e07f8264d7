"""Claude Code, which loads a plugin from a folder, and is woken by a hook that waits."""

import json
import os
import shlex
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from watchbill.fold.errors import BadInput
from watchbill.hold.daemons import option_names
from watchbill.hosts import channel
from watchbill.hosts.host import (
    IDLE,
    LONGEST_HOOK_SECONDS,
    NAME,
    PLUGIN_ID,
    Event,
    Host,
    Json,
    Problem,
    Report,
)

_WITHOUT_PLUGINS = ("--bare", "--safe-mode", "--strict-mcp-config")
# The project's own settings, which git ignores.
_SCOPE = ("--scope", "local")


class ClaudeCode(Host):
    name, title, program = "claude-code", "Claude Code", "claude"
    allow_by_option = f"--allowedTools mcp__plugin_{NAME}_{NAME}"
    allow_by_setting = f"allow mcp__plugin_{NAME}_{NAME} under /permissions"
    events = {  # noqa: RUF012
        "UserPromptSubmit": ("prompt", "transcript_path"),
        "PreToolUse": ("agent_id", "tool_use_id"),
        # Unlike PostToolUse, it also follows a call that failed or was refused.
        "PostToolBatch": ("agent_id",),
        "PermissionRequest": ("agent_id", "tool_name"),
        "Notification": ("notification_type",),
        "PostCompact": ("agent_id", "compact_summary"),
        "SubagentStop": ("agent_id",),
        "Stop": (),
        "StopFailure": ("agent_id", "error"),
    }

    def hooks(self) -> Json:
        hooks = {each: [self.tool_hook(f"plugin:{NAME}:{NAME}", each)] for each in self.events}
        hooks["PreToolUse"][0]["onFailure"] = "block"
        waiter = _command_hook(channel.WAIT) | {
            "asyncRewake": True,
            "timeout": LONGEST_HOOK_SECONDS,
            "rewakeMessage": "From the Watchbill plugin:",
            "rewakeSummary": "Watchbill has news",
        }
        # An MCP tool cannot answer SessionStart. A wake uses up its waiter, and submits a prompt.
        hooks["SessionStart"] = [_command_hook(channel.START), waiter]
        hooks["UserPromptSubmit"].append(waiter)
        return {event: [{"hooks": each}] for event, each in hooks.items()}

    def with_plugin(self, launcher: Sequence[str], given: Sequence[str], plugin: Path) -> list[str]:
        for option in option_names(given).intersection(_WITHOUT_PLUGINS):
            raise BadInput(f"with {option}, claude would not load Watchbill's plugin; leave it out")
        for problem in _hooks_switched_off(Path.cwd()):
            raise BadInput(f"{problem.detail}; {problem.fix}")
        return [*launcher, "--plugin-dir", str(plugin), *given]

    def install(self, marketplace: Path, project: Path) -> None:
        self.call(project, "plugin", "marketplace", "add", str(marketplace), *_SCOPE)
        self.call(project, "plugin", "install", PLUGIN_ID, *_SCOPE)

    def uninstall(self, project: Path, others_remain: bool) -> None:
        if self._installed(project):
            self.call(project, "plugin", "uninstall", PLUGIN_ID, *_SCOPE)
        if not others_remain:
            self.call(project, "plugin", "marketplace", "remove", NAME, check=False)

    def problems(self, project: Path) -> Iterator[Problem]:
        if not any(each["enabled"] for each in self._installed(project)):
            yield Problem(
                "Claude Code does not have the plugin enabled here",
                "run `watchbill plugin install` again",
            )
        yield from _hooks_switched_off(project)

    def session_key(self, pid: int, event: Event | None) -> str:
        # The session's id changes at /clear, and its MCP servers stay.
        return str(pid)

    def mark(self, pid: int, session_id: str) -> tuple[str, str]:
        return "CLAUDE_PID", str(pid)

    def stays_open(self, arguments: Sequence[str]) -> bool:
        streams = "--input-format stream-json" in " ".join(arguments).replace("=", " ")
        return streams or _in_terminal()

    def silent_ending(self, record: Json) -> Report | None:
        match record:
            case {"type": "user", "message": {"content": [{"text": str(text)}]}}:
                return IDLE if text.startswith("[Request interrupted by user") else None
        return None

    def can_close_dialog(self, event: Event) -> bool:
        return _in_terminal() and not event.agent_id

    def _installed(self, project: Path) -> list[Json]:
        listed = json.loads(self.call(project, "plugin", "list", "--json"))
        ours = (each for each in listed if each["id"] == PLUGIN_ID)
        return [each for each in ours if each.get("projectPath") == str(project)]


def _command_hook(verb: str) -> Json:
    # The file needs only the standard library, so it can skip the slow parts of Python's start.
    command = shlex.join([sys.executable, "-I", "-S", channel.__file__, verb])
    return {"type": "command", "command": f"exec {command}"}


def _in_terminal() -> bool:
    return os.environ.get("CLAUDE_CODE_ENTRYPOINT") == "cli"


def _hooks_switched_off(project: Path) -> Iterator[Problem]:
    user = Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude")
    own = project / ".claude"
    # The first file that has the key decides.
    for path in (own / "settings.local.json", own / "settings.json", user / "settings.json"):
        with suppress(OSError, ValueError, KeyError, TypeError):
            if json.loads(path.read_bytes())["disableAllHooks"]:
                yield Problem(f"{path} turns all hooks off", "remove its disableAllHooks")
            return
