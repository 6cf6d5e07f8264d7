"""The hosts under test are the pinned ones, and they follow the script."""

import shutil
from pathlib import Path

import pytest

from tests.hosts.machine import PACKAGES, ClaudeCode, Codex


@pytest.mark.parametrize(
    ("kind", "headless"),
    [(ClaudeCode, ["-p", "go", "--allowedTools", "Bash"]), (Codex, ["exec", "go"])],
)
def test_a_host_sees_only_its_scratch_machine(kind, headless, monkeypatch):
    monkeypatch.setenv("CALLERS_SECRET", "leaked")
    with kind() as host:
        found = {shutil.which(name, path=host.env["PATH"]) for name in ("claude", "codex")}
        (only,) = found - {None}
        assert Path(only).resolve().is_relative_to(PACKAGES.resolve())
        host.model.will(host.shell('echo "home=$HOME secret=$CALLERS_SECRET."'))
        host.run(host.program, *headless, check=True)
        host.model.shown(f"home={host.home} secret=.")
