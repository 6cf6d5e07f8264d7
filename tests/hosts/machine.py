"""A scratch machine for one agent host: a home, a project, a scripted model and nothing else.

The hosts are the copies that `make test-hosts` installs. PATH holds only links that are made here,
so no other copy can be found, and no variable of the caller's is passed on.
"""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from tests.hosts.model import Call, Model
from tests.hosts.terminal import Terminal

PACKAGES = Path(__file__).parents[2] / ".tools/hosts/node_modules"
UTILITIES = "bash cat date dirname env git grep ls mkdir node ps sed sh sleep touch uname"


class Machine:
    program: str
    # Where npm puts the host's executable for this platform.
    pattern: str

    def __init__(self, variables=()):
        # Both hosts make sockets here, and the path of a socket must be short.
        self.root = Path(tempfile.mkdtemp(prefix="host-", dir="/tmp")).resolve()
        self.home, self.project = self.root / "home", self.root / "project"
        links, temporary = self.root / "bin", self.root / "tmp"
        for folder in (self.home, self.project, links, temporary):
            folder.mkdir(mode=0o700)
        installed = next(PACKAGES.glob(self.pattern), None)
        assert installed, f"{self.program} is not under .tools; run `make test-hosts`"
        (links / self.program).symlink_to(installed.resolve())
        (links / "watchbill").symlink_to(Path(sys.executable).with_name("watchbill"))
        for name in UTILITIES.split():
            if found := shutil.which(name):
                (links / name).symlink_to(found)
        # A login shell would otherwise get the system's PATH.
        (self.home / ".profile").write_text(f"export PATH={links}\n")
        self.model, self._processes, self._terminals = Model(), [], []
        self.env = {
            "PATH": str(links),
            "HOME": str(self.home),
            "SHELL": str(links / "bash"),
            "TERM": "xterm-256color",
            "LANG": "C.UTF-8",
            "TMPDIR": str(temporary),
            "XDG_RUNTIME_DIR": str(temporary),
            "AWS_EC2_METADATA_DISABLED": "true",
            # Nothing listens there, so a request for any other machine fails on loopback.
            "HTTPS_PROXY": "http://127.0.0.1:9",
            "HTTP_PROXY": "http://127.0.0.1:9",
            "NO_PROXY": "127.0.0.1,localhost",
            **dict(variables),
        }
        self.run("git", "init", "-q", check=True)
        self.set_up()

    def run(self, *command, **options):
        options = self._place | {"stdin": subprocess.DEVNULL, "timeout": 90} | options
        return subprocess.run(command, capture_output=True, text=True, **options)

    def start(self, *command, **options):
        self._processes.append(subprocess.Popen(command, text=True, **self._place | options))
        return self._processes[-1]

    def terminal(self, *command, **options):
        terminal = Terminal(command, **self._place | options)
        self._processes.append(terminal.process)
        self._terminals.append(terminal)
        return terminal

    def pids(self):
        """Every process that has this machine's home, which includes a host's daemons."""
        mark, found = f"HOME={self.home}".encode(), []
        for folder in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                if mark in (folder / "environ").read_bytes().split(b"\0"):
                    found.append(int(folder.name))
        return found

    def kill(self):
        for process in self._processes:
            process.kill()
        while pids := self.pids():
            for pid in pids:
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
        for process in self._processes:
            process.wait()

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        if failure:
            print(*(each.text for each in self._terminals[-2:]), sep="\n\n")
            for request in self.model.requests[-3:]:
                print("The model was shown:", request.news[-1500:])
        self.kill()
        self.model.close()
        shutil.rmtree(self.root, ignore_errors=True)

    @property
    def _place(self):
        return {"env": self.env, "cwd": self.project}


class ClaudeCode(Machine):
    name, program, pattern = "claude-code", "claude", "@anthropic-ai/claude-code-*/claude"

    def set_up(self):
        self.env |= {
            "ANTHROPIC_BASE_URL": self.model.url,
            "ANTHROPIC_API_KEY": "dummy",
            "CLAUDE_CODE_TMPDIR": self.env["TMPDIR"],
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "DISABLE_AUTOUPDATER": "1",
        }
        # These are a person's answers to the questions of the first start.
        answers = {
            "hasCompletedOnboarding": True,
            "theme": "dark",
            "customApiKeyResponses": {"approved": ["dummy"], "rejected": []},
            "projects": {str(self.project): {"hasTrustDialogAccepted": True}},
        }
        (self.home / ".claude.json").write_text(json.dumps(answers))

    def shell(self, line):
        return Call("Bash", {"command": line})

    def mcp(self, server, tool, /, **arguments):
        return Call(f"mcp__{server}__{tool}", arguments)


class Codex(Machine):
    name, program, pattern = "codex", "codex", "@openai/codex-*/vendor/*/bin/codex"

    def set_up(self):
        self.env["SCRIPTED_KEY"] = "dummy"
        self.settings = self.home / ".codex/config.toml"
        self.settings.parent.mkdir()
        self.settings.write_text(
            'model = "scripted"\n'
            'model_provider = "scripted"\n'
            "check_for_update_on_startup = false\n"
            "[analytics]\n"
            "enabled = false\n"
            "[model_providers.scripted]\n"
            'name = "scripted"\n'
            f'base_url = "{self.model.url}/v1"\n'
            'env_key = "SCRIPTED_KEY"\n'
            'wire_api = "responses"\n'
            f'[projects."{self.project}"]\n'
            'trust_level = "trusted"\n'
        )

    def shell(self, line, **options):
        return Call("exec_command", {"cmd": line, **options})

    def mcp(self, server, tool, /, **arguments):
        return Call(tool, arguments, f"mcp__{server}")
