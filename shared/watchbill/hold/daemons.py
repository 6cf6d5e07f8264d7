"""Agent hosts that would pass their work to a process that `hold` cannot stop."""

import re
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path

from watchbill.fold.errors import BadInput

# Each of these runs a command that is among its arguments.
_LAUNCHERS = ("env", "nice", "nohup", "timeout", "caffeinate", "npx", "bunx", "pnpx", "node")
# A launcher's option, number or variable comes before the command.
_LAUNCHERS_OWN = re.compile(r"-|\d|\w+=")
_ELSEWHERE = {
    "codex": ("--remote", "--cloud"),
    "claude": ("--bg", "--background", "--cloud", "--desktop", "--environment", "--tmux"),
}


def program_name(word: str) -> str:
    """A path, or a package such as `@openai/codex@latest`, gives the name of its program."""
    name = Path(word).name.partition("@")[0].removesuffix(".js").removesuffix(".exe")
    return "claude" if name == "claude-code" else name


def host_index(command: Sequence[str]) -> int | None:
    """Which word of the command names an agent host, if the command starts one."""
    for at, word in enumerate(command):
        if not (program_name(word) in _LAUNCHERS or _LAUNCHERS_OWN.match(word)):
            return at if program_name(word) in _ELSEWHERE else None
    return None


def option_names(arguments: Sequence[str]) -> set[str]:
    options = takewhile(lambda word: word != "--", arguments)
    return {word.partition("=")[0] for word in options if word.startswith("-")}


def kept_below(command: Sequence[str]) -> tuple[str, ...]:
    """The command, changed if need be so that its own descendants do all of its work."""
    if (at := host_index(command)) is None:
        return tuple(command)
    name, arguments = program_name(command[at]), command[at + 1 :]
    given = option_names(arguments)
    for option in given.intersection(_ELSEWHERE[name]):
        raise BadInput(
            f"with {option}, {name} works where a loss of the role could not stop it; leave it out"
        )
    # Codex would work through a daemon that all its windows share, and that outlives them.
    added = ["--no-daemon"] if name == "codex" and "--no-daemon" not in given else []
    return (*command[: at + 1], *added, *arguments)
