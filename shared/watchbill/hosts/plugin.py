"""The plugin's files, and the note of which project's sessions take which role."""

import hashlib
import json
import os
import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path

import msgspec
import platformdirs

from watchbill.client.sessions import Tenure, variables_for
from watchbill.client.settings import BACKEND_VARIABLES
from watchbill.fold.errors import WatchbillError
from watchbill.fold.limits import HOLD_TTL_SECONDS
from watchbill.hosts.claude_code import ClaudeCode
from watchbill.hosts.codex import Codex
from watchbill.hosts.host import NAME, Host, Json
from watchbill.private_file import write_private

HOSTS: dict[str, Host] = {host.name: host for host in (ClaudeCode(), Codex())}
SKILL = Path(__file__).with_name("SKILL.md")
# Without -P, a file in the project could stand in for a module.
_WATCHBILL = (sys.executable, "-P", "-m", "watchbill")


class Binding(msgspec.Struct, frozen=True, kw_only=True):
    """The role that a project's sessions take. It has the key, so it is kept out of the project."""

    project: str
    team: str
    role: str
    agent: str
    ttl: float = HOLD_TTL_SECONDS
    # Whether to keep a headless host from exiting after its turn.
    stay: bool = False
    # These choose the backend, since an editor seldom has the variables of the user's shell.
    variables: dict[str, str] = {}

    def exports(self, tenure: Tenure | None) -> str:
        """The shell script that has the model's commands act as its session does."""
        variables = {"WATCHBILL_AGENT": self.agent, **self.variables}
        variables |= variables_for(tenure) if tenure else {}
        lines = [f"export {name}={shlex.quote(value)}\n" for name, value in variables.items()]
        return "".join([*(f"unset {name}\n" for name in self._replaced), *lines])

    @contextmanager
    def backend(self) -> Iterator[None]:
        """In this block, the environment names the sessions' backend and no other."""
        before = dict(os.environ)
        for name in self._replaced:
            os.environ.pop(name, None)
        os.environ.update(self.variables)
        try:
            yield
        finally:
            os.environ.clear()
            os.environ.update(before)

    @property
    def _replaced(self) -> tuple[str, ...]:
        """A URL that was left in the environment would win over the table or home named here."""
        return BACKEND_VARIABLES if self.variables else ()


class Plugin:
    """A folder that is a marketplace with one plugin, made for one host and this Python."""

    def __init__(self, host: Host, root: Path | None = None) -> None:
        data = platformdirs.user_data_path(NAME, appauthor=False)
        self.host, self.root = host, root or data / "plugins" / host.name
        self.folder = self.root / NAME
        # Under a hold, an attendant writes its pid here once it has heard a hook.
        self.started = self.root / "started"

    def write(self) -> None:
        for path, text in self._files().items():
            write_private(path, text)
        (self.folder / "bin" / NAME).chmod(0o700)

    def is_current(self) -> bool:
        files = self._files().items()
        return all(path.is_file() and path.read_text() == text for path, text in files)

    def bind(self, binding: Binding) -> None:
        write_private(self._note_for(binding.project), msgspec.json.encode(binding).decode())

    def unbind(self, binding: Binding) -> None:
        self._note_for(binding.project).unlink()

    def binding_for(self, folder: Path) -> Binding | None:
        """That of the nearest project that the folder is in."""
        notes = (self._note_for(str(each)) for each in (folder, *folder.parents))
        return next((_read(path) for path in notes if path.exists()), None)

    def bindings(self) -> Iterator[Binding]:
        return map(_read, self.root.glob("projects/*.json"))

    def _note_for(self, project: str) -> Path:
        return self.root / "projects" / f"{hashlib.sha256(os.fsencode(project)).hexdigest()}.json"

    def _files(self) -> dict[Path, str]:
        about = {"name": NAME, "description": "Holds a Watchbill role for this session."}
        maker = {"name": "Watchbill"}
        attend = (*_WATCHBILL, "plugin", "attend", self.host.name, str(self.root))
        market = about | {"owner": maker, "plugins": [about | {"source": f"./{NAME}"}]}
        settings: dict[Path, Json] = {
            self.root / ".claude-plugin/marketplace.json": market,
            self.folder / ".claude-plugin/plugin.json": {**about, "version": version(NAME)},
            self.folder / ".mcp.json": {"mcpServers": {NAME: self.host.server(attend)}},
            self.folder / "hooks/hooks.json": {"hooks": self.host.hooks()},
        }
        return {
            **{path: json.dumps(each, indent=2) for path, each in settings.items()},
            self.folder / "skills" / NAME / SKILL.name: SKILL.read_text(),
            self.folder / "bin" / NAME: f'#!/bin/sh\nexec {shlex.join(_WATCHBILL)} "$@"\n',
        }


def _read(path: Path) -> Binding:
    try:
        return msgspec.json.decode(path.read_bytes(), type=Binding)
    except msgspec.DecodeError:
        raise WatchbillError(
            f"{path} is damaged; run `watchbill plugin install` again in its project"
        ) from None
