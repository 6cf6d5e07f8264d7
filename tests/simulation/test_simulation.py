import ast
import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from tests.simulation.seeds import SEEDS, seen_in
from tests.simulation.wire import FAULTS
from tests.support.ministack import ROOT

HERE = Path(__file__).parent
MODEL = (*sorted(HERE.glob("model*.py")), HERE / "promises.py")
HEARD = ("sent:", "sent: no longer", "last word:", "last word: no longer")
# A run that never got to these would prove little.
COMMON = (
    *FAULTS,
    *(f"claim: {each}" for each in ("granted", "refreshed", "taken_over", "contending")),
    *(f"{each}: stored" for each in ("release", "handoff", "renew", "evict", "delete", "park")),
    *(f"{each}: lease_lost" for each in ("claim", "release", "handoff", "renew", "verify")),
    *(f"{heard} {each}" for heard in HEARD for each in ("vacant", "failing")),
    "claim: queued",
    "place lapsed",
    "place left by finish",
    "pool filled",
    "turn taken in order",
    "read a role's mail",
    *(f"ended: {each}" for each in ("released", "handed_off", "lapsed", "evicted", "taken_over")),
    *(f"ended: {each}" for each in ("failed", "vanished")),
    "acknowledged by key",
    "out of hours",
    "sent: acknowledged",
    "step paged",
    "began failing",
    "claim: bad_input",
    "claim: waiting",
    "finish: stored",
    "hold vanished",
    "refused while work stops",
    "refused while work runs on",
    "running on ended by finish",
    "seat limit confirmed",
    "wait ended by finish",
    "wait ran out",
    "work killed at its deadline",
    "claim: not_granted",
    "clock behind the last write",
    "empty page",
    "escalation",
    "index behind",
    "lapse",
    "lost race",
    "one vacancy escalated on two days",
    "retry answered from its receipt",
    "sent again",
    "token from the counter",
    "write landed late",
    *(f"inbox/{each}: stored" for each in ("send", "take", "done", "return", "archive")),
    *(f"{each}: lease_lost" for each in ("inbox/take", "inbox/done", "checkpoint/save")),
    *(f"{heard} unserved" for heard in HEARD),
    *(f"unserved: {each}" for each in ("late", "set aside")),
    "checkpoint/save: stored",
    "claim given a checkpoint",
    "message kept while work stops",
    "message taken again",
    "worker began a message",
    "ask: stored",
    "sent: question",
    "sent: no longer question",
)
RARE = (
    "message done and the next taken",
    "inbox/take: changed",
    *(f"{heard} understaffed" for heard in HEARD),
    "place left by claim",
    "place left by release",
    "pool over its maximum",
    "refused for a waiter's sake",
    "short grant lapsed",
    "waiter died",
    "claim: resumed",
    "running on ended by evict",
    "unnamed holds forced",
    "ended: outage",
    "restore of a free role",
    "restore that lacks the role",
    *(f"{heard} contested" for heard in HEARD),
    *(f"ended: {each}" for each in ("exited", "raised", "stalled", "redefined")),
    *(f"wait: {each}" for each in ("evicted", "taken_over", "released", "handed_off", "deleted")),
    *(f"wait: {each}" for each in ("redefined", "redefined by a lapse")),
    *(f"recovered by {each}" for each in ("lasting", "renewing")),
    *(f"paged after {each}" for each in ("a quiet time", "a relapse", "an acknowledgement")),
    "acknowledged by link",
    "acknowledgement ended by recovery",
    "opened under an acknowledgement",
    "failed after outlasting",
    "old link refused",
    "flapping",
    "flapping settled",
    "repeated",
    "SLA across a change of the clocks",
    "step paged to a role's holder",
    "vacant step skipped",
    "teams/park: stored",
    "teams/unpark: stored",
    "contender left alone",
    "grant beside excused work",
    "late claim refused",
    "wait ended by evict",
    "alert held by a park",
    "claim: adopted",
    "conflict after landing",
    "operator retried a sink",
    "turned exclusive with several holders",
    *(f"message freed by {each}" for each in ("time", "finish", "release", "handoff", "claim")),
    *(f"message set aside by {each}" for each in ("time", "inbox/return")),
    "message brought back",
    "message taken with its checkpoint",
    "backoff passed over",
    "notice taken",
    "unserved: stuck",
    "woken by mail",
    "restore of a taken message",
    *(f"{each}: stored" for each in ("answer", "answer by link")),
    *(f"answer: {each}" for each in ("already_exists", "forbidden")),
    *(f"questions/{each}: stored" for each in ("collect", "withdraw")),
    "answer outlived its asker",
    "question paged in a quiet time",
    *(f"inherited: {each}" for each in ("live lease", "pending alert", "failed alert")),
)
# Few seeds begin from a store of 0.1.0's, and each has three roles.
INHERITED = ("open vacant", "parked vacant", "ended vacant", "open contested")


def test_every_promise_holds_in_runs_that_reach_the_hard_cases():
    seen = sum(map(seen_in, range(SEEDS)), Counter())
    assert {what: seen[what] for what in COMMON if seen[what] < 50} == {}
    assert {what: seen[what] for what in RARE if seen[what] < 5} == {}
    assert [what for what in INHERITED if not seen[f"inherited: {what} incident"]] == []


def test_a_seed_plays_the_same_in_any_process():
    def trace(seed, hash_seed):
        command = [sys.executable, "-m", "tests.simulation", "--seed", seed, "--trace"]
        env = os.environ | {"PYTHONHASHSEED": hash_seed}
        return subprocess.run(command, env=env, cwd=ROOT, capture_output=True, check=True).stdout

    # This one begins from a store that 0.1.0 made in a process of its own.
    first = trace("4", "1")
    assert b"INHERITED" in first and first == trace("4", "2")
    assert first != trace("2", "1")


@pytest.mark.parametrize("part", MODEL, ids=lambda path: path.stem)
def test_the_model_imports_only_the_standard_library(part):
    nodes = list(ast.walk(ast.parse(part.read_text())))
    modules = [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    modules += [each.name for node in nodes if isinstance(node, ast.Import) for each in node.names]
    own = {f"tests.simulation.{each.stem}" for each in MODEL}
    assert set(modules) - own <= sys.stdlib_module_names
