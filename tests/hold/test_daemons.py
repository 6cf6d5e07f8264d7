"""An agent host under `hold` does its work in its own processes."""

import pytest

from watchbill.fold.errors import BadInput
from watchbill.hold.daemons import kept_below


@pytest.mark.parametrize(
    ("typed", "run"),
    [
        ("codex", "codex --no-daemon"),
        ("/opt/bin/codex exec go", "/opt/bin/codex --no-daemon exec go"),
        ("npx -y @openai/codex@latest go", "npx -y @openai/codex@latest --no-daemon go"),
        ("env A=1 timeout 1h codex", "env A=1 timeout 1h codex --no-daemon"),
        ("env CODEX_HOME=/srv/codex codex", "env CODEX_HOME=/srv/codex codex --no-daemon"),
        ("env grep codex notes", "env grep codex notes"),
        ("node build.js codex", "node build.js codex"),
        ("codex --no-daemon", "codex --no-daemon"),
        ("codex -- --remote", "codex --no-daemon -- --remote"),
        ("echo codex", "echo codex"),
        ("claude -p go", "claude -p go"),
    ],
)
def test_only_codex_is_kept_off_its_daemon(typed, run):
    assert kept_below(typed.split()) == tuple(run.split())


@pytest.mark.parametrize("typed", ["codex --remote=unix://", "codex exec --cloud", "claude --bg"])
def test_work_that_could_not_be_stopped_is_refused(typed):
    with pytest.raises(BadInput, match="could not stop it"):
        kept_below(typed.split())
