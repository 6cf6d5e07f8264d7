"""Codex, which runs only the hooks that a person has trusted, and is woken through its queue."""

import json
import os
import subprocess
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path

from watchbill.client.sessions import VARIABLES
from watchbill.client.settings import BACKEND_VARIABLES
from watchbill.fold.errors import BadInput, WatchbillError
from watchbill.fold.presence import ActivityState
from watchbill.hosts.host import (
    COMMAND_SECONDS,
    NAME,
    PLUGIN_ID,
    Event,
    Host,
    Json,
    Problem,
    Report,
    output_of,
)

# Codex starts no thread, and so runs no hook, until it has a prompt.
FIRST_PROMPT = "[Watchbill] This session has been started in a role. Read your briefing."
_TRUST = "choose “Trust all and continue”, or review Watchbill's hooks one by one"
_HEADLESS = ("exec", "e", "review")
_TAKE_A_VALUE = (
    *("-c", "--config", "--enable", "--disable", "-i", "--image", "-m", "--model", "-p"),
    *("--profile", "--local-provider", "-s", "--sandbox", "-C", "--cd", "--add-dir", "-a"),
    "--ask-for-approval",
)
# Codex passes an MCP server few variables, apart from those that its entry names.
_PASSED_ON = (
    *BACKEND_VARIABLES,
    *VARIABLES,
    *("AWS_PROFILE", "AWS_REGION", "AWS_DEFAULT_REGION", "AWS_ENDPOINT_URL", "AWS_CONFIG_FILE"),
    *("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_ROLE_ARN"),
    *("AWS_SHARED_CREDENTIALS_FILE", "AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_EC2_METADATA_DISABLED"),
    *("WATCHBILL_PROGRESS", "CODEX_HOME", "SSL_CERT_FILE", "HTTPS_PROXY", "HTTP_PROXY", "NO_PROXY"),
)


class Codex(Host):
    name, title, program = "codex", "Codex", "codex"
    allow_by_option = f"-c mcp_servers.{NAME}.default_tools_approval_mode=approve"
    allow_by_setting = (
        'put default_tools_approval_mode = "approve" in its config.toml, under '
        f'[plugins."{PLUGIN_ID}".mcp_servers.{NAME}]'
    )
    rings_by_command = True
    # A person's trust is tied to these, so a change here asks every user to give it again.
    events = {  # noqa: RUF012
        "SessionStart": (),
        "UserPromptSubmit": ("prompt", "transcript_path"),
        "PreToolUse": ("tool_use_id",),
        "PostToolUse": ("tool_use_id",),
        "PermissionRequest": ("tool_name",),
        "SubagentStop": (),
        "Stop": (),
        "Interrupt": (),
    }

    def hooks(self) -> Json:
        return {event: [{"hooks": [self.tool_hook(NAME, event)]}] for event in self.events}

    def server(self, command: Sequence[str]) -> Json:
        # Without `required`, Codex would go on with no gate if the server did not start.
        start = {"required": True, "startup_timeout_sec": COMMAND_SECONDS}
        return super().server(command) | start | {"env_vars": list(_PASSED_ON)}

    def with_plugin(self, launcher: Sequence[str], given: Sequence[str], plugin: Path) -> list[str]:
        server = json.loads((plugin / ".mcp.json").read_bytes())["mcpServers"][NAME]
        wired = [*launcher, *self.hook_options()]
        # Key by key, so that what the user has set for this server, such as approvals, is kept.
        wired += (f"-cmcp_servers.{NAME}.{key}={_toml(value)}" for key, value in server.items())
        if "--dangerously-bypass-hook-trust" not in given:
            fix = f"run `watchbill plugin trust codex` once in a terminal, and {_TRUST}"
            for problem in self._unready(wired, Path.cwd(), fix):
                raise BadInput(f"{problem.detail}; {problem.fix}")
        return [*wired, *given, *_first_prompt(given)]

    def hook_options(self) -> list[str]:
        """Codex loads only installed plugins, so one session gets the same hooks as options."""
        hooks = (f"-chooks.{event}={_toml(each)}" for event, each in self.hooks().items())
        return [*hooks, f"-cplugins.{PLUGIN_ID}.enabled=false"]

    def install(self, marketplace: Path, project: Path) -> None:
        self.call(project, "plugin", "marketplace", "add", str(marketplace))
        self.call(project, "plugin", "add", PLUGIN_ID)

    def uninstall(self, project: Path, others_remain: bool) -> None:
        if not others_remain:
            self.call(project, "plugin", "remove", PLUGIN_ID)
            self.call(project, "plugin", "marketplace", "remove", NAME, check=False)

    def problems(self, project: Path) -> Iterator[Problem]:
        return self._unready([self.executable()], project, f"start `codex` once, and {_TRUST}")

    def session_key(self, pid: int, event: Event | None) -> str | None:
        if all(name in os.environ for name in VARIABLES):
            # Under a hold, all the conversations of the process have the one tenure.
            return str(pid)
        # One process may serve many sessions, and each subagent has an MCP server of its own.
        return event.session_id if event else None

    def mark(self, pid: int, session_id: str) -> tuple[str, str]:
        return "CODEX_SESSION_ID", session_id

    def stays_open(self, arguments: Sequence[str]) -> bool:
        return not any(word in _HEADLESS for word in _positional(arguments[1:])[:1])

    def silent_ending(self, record: Json) -> Report | None:
        match record:
            case {"payload": {"type": "task_complete", "error": {"message": str(words)} as error}}:
                kind = json.dumps(error.get("codex_error_info"))
                limited = "429" in kind or "limit" in kind or "overloaded" in kind
                return Report(ActivityState.LIMITED if limited else ActivityState.BLOCKED, words)
        return None

    def ring(self, arguments: Sequence[str], session_id: str, text: str) -> None:
        output_of([arguments[0], "queue", "--thread", session_id, "--message", text])

    def _unready(self, codex: Sequence[str], project: Path, trust: str) -> Iterator[Problem]:
        ours = [each for each in _listed_hooks(codex, project) if each.get("server") == NAME]
        if sum(each["enabled"] for each in ours) < len(self.events):
            yield Problem(
                "Codex does not have all of Watchbill's hooks switched on",
                "turn on its `hooks` feature, any installed plugin, and each hook under /hooks",
            )
        elif any(each["trustStatus"] not in ("trusted", "managed") for each in ours):
            yield Problem("Codex skips Watchbill's hooks until a person trusts them", trust)


def _listed_hooks(codex: Sequence[str], project: Path) -> list[Json]:
    """Only Codex's app server can say which hooks are trusted."""
    hello = {"clientInfo": {"name": NAME, "version": "1"}}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([*codex, "app-server"], text=True, **pipes) as server:  # type: ignore[call-overload]
        limit = threading.Timer(COMMAND_SECONDS, server.kill)
        limit.start()
        try:
            for method, params in (("initialize", hello), ("hooks/list", {"cwds": [str(project)]})):
                request = {"id": method, "method": method, "params": params}
                print(json.dumps(request), file=server.stdin, flush=True)
                replies = map(json.loads, server.stdout)
                reply = next(each for each in replies if each.get("id") == method)
            return list(reply["result"]["data"][0]["hooks"])
        except (OSError, ValueError, LookupError, StopIteration):
            raise WatchbillError(
                "`codex app-server` did not list its hooks; check that `codex` starts, or update it"
            ) from None
        finally:
            limit.cancel()


def _first_prompt(given: Sequence[str]) -> list[str]:
    words = _positional(given)
    resumes = words[:1] in (["resume"], ["fork"])
    before_prompt = (1 if "--last" in given else 2) if resumes else 0
    if len(words) != before_prompt:
        return []
    return [FIRST_PROMPT] if "--" in given else ["--", FIRST_PROMPT]


def _positional(arguments: Sequence[str]) -> list[str]:
    found, words = list[str](), iter(arguments)
    for word in words:
        if word == "--":
            found += words
        elif word in _TAKE_A_VALUE:
            next(words, None)
        elif not word.startswith("-"):
            found.append(word)
    return found


def _toml(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}={_toml(each)}" for key, each in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(_toml, value)) + "]"
    return json.dumps(value, ensure_ascii=False)
