"""What `hold` records about how its command ended, and `--progress`."""

import os
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.hold.holding import COMMAND, WORKER, Hold, kinds, suspended
from tests.support.serving import WATCHBILL, eventually
from tests.support.world import run_command
from watchbill.client import deadlines
from watchbill.client.waiting import Outcome
from watchbill.fold.names import agent_key
from watchbill.hold.run import outcome_of
from watchbill.hold.signals import Received
from watchbill.hold.watchdog import ProgressFile

ROLE = ("acme", "deployer")
TOUCHING = 'for i in $(seq 15); do touch "$WATCHBILL_PROGRESS"; sleep 0.1; done'


def test_a_crash_loop_is_unhealthy_until_a_run_ends_well(hold):
    assert run_command("escalate --every 1h").code == 0
    assert [hold("exit 7").wait() for _ in range(3)] == [7, 7, 7]
    assert run_command("check acme").code == 3
    status = run_command("roles status acme deployer").out
    assert "FAILING: 3 tenures in a row have failed, the last by ada (exit code 7)" in status
    assert "FAILING: 3 failed in a row" in run_command("roles list acme").out
    assert run_command("roles history acme deployer").out.count("exited; exit code 7") == 3
    assert hold("true").wait() == 0
    assert run_command("check acme").code == 0
    assert "last tenure: ada (released, exit code 0)" in (
        run_command("roles status acme deployer").out
    )


@pytest.mark.parametrize(
    ("report", "signals", "outcome"),
    [
        (0, [], (None, 0)),
        (-9, [], ("exited", 137)),
        (-15, [], ("exited", 143)),
        (-15, [(signal.SIGTERM, 0)], (None, 143)),
        (129, [(signal.SIGHUP, 0)], (None, 129)),
        (1, [(signal.SIGTERM, 99)], (None, 1)),
        (1, [(signal.SIGINT, 0)], ("exited", 1)),
        (1, [(signal.SIGHUP, 99)], ("exited", 1)),
        ("stalled", [], ("stalled", None)),
        ("unguarded", [], ("failed", None)),
        ("stopped", [], None),
    ],
)
def test_only_a_signal_that_was_passed_on_excuses_an_exit_code(report, signals, outcome):
    received = [Received(number, False, at) for number, at in signals]
    assert outcome_of(report, received, at=100) == (outcome and Outcome(*outcome))


def test_a_term_ends_a_stopped_command_and_is_no_failure(hold, operator):
    held = hold("echo $$ >> pids; kill -STOP $$; sleep 300").running()
    eventually(lambda: suspended(held.pids[0]))
    held.process.terminate()
    assert held.wait() == 128 + signal.SIGTERM
    assert operator.status(*ROLE).failures == 0


SLOW_TO_HEAR = """
import runpy, time
from watchbill.hold import signals
hear = signals._next
signals._next = lambda wanted: (hear(wanted), time.sleep(0.2))[0]
runpy.run_module("watchbill", run_name="__main__")
"""


def test_a_term_to_the_group_is_no_failure_though_the_command_gets_it_first(operator, tmp_path):
    command = ["sh", "-c", "echo $$ >> pids; exec sleep 300"]
    arguments = [sys.executable, "-c", SLOW_TO_HEAR, "hold", *ROLE, "--agent", "ada", "--"]
    held = Hold(tmp_path / "hold", [*arguments, *command], dict(os.environ))
    try:
        os.killpg(held.running().process.pid, signal.SIGTERM)
        assert held.wait() == 128 + signal.SIGTERM
    finally:
        held.clean_up()
    assert operator.status(*ROLE).failures == 0


def test_a_command_that_deletes_its_own_lease_keeps_its_code_and_its_failure(hold, operator):
    lease = f"team/acme/roles/deployer/leases/{agent_key('ada')}.md"
    held = hold(f"WATCHBILL_AGENT=bo {COMMAND} file delete {lease} && exit 5")
    assert (held.wait(), held.read("err")) == (5, "")
    assert operator.status(*ROLE).last_failure.exit_code == 5


def test_a_command_that_stalls_is_ended_and_a_standby_takes_over(hold, operator):
    script = f"echo $WATCHBILL_PROGRESS; echo $$ >> pids; {TOUCHING}; echo > worked; {WORKER}"
    held = hold(script, "--progress", "1s").running()
    standby = hold("true", "--wait", agent="bo")
    assert (held.wait(), standby.wait(), held.survivors) == (4, 0, [])
    assert held.read("worked") and "lost deployer (stalled)" in held.read("err")
    assert operator.history(*ROLE)[2].cause == "stalled"
    assert not Path(held.read("out").strip()).exists()


def test_the_progress_file_is_removed_when_hold_is_killed(hold):
    held = hold(f"echo $WATCHBILL_PROGRESS; {WORKER}", "--progress", "1h").running()
    path = Path(held.read("out").strip())
    assert path.exists()
    held.process.kill()
    eventually(lambda: not path.exists())


@pytest.mark.parametrize("inner", [[], ["--progress", "1h"]])
def test_progress_under_an_inner_hold_counts_for_the_outer(hold, operator, inner):
    operator.define("acme", "scribe")
    script = f"{TOUCHING}; {TOUCHING}; {TOUCHING}"
    command = [*WATCHBILL, "hold", "acme", "scribe", *inner, "--", "sh", "-c", script]
    held = hold(command, "--progress", "4s")
    assert held.wait() == 0, held.read("err")


def test_neither_the_wall_clock_nor_a_sleep_changes_the_deadline(tmp_path, monkeypatch):
    awake = [0]
    monkeypatch.setattr(deadlines, "time", SimpleNamespace(monotonic=lambda: awake[0]))
    monkeypatch.setattr(deadlines, "now", lambda: 1e12)
    (path := tmp_path / "progress").touch()
    watched = ProgressFile(path, 10)
    for dated in (1, 4e9):
        awake[0] += 9
        os.utime(path, (dated, dated))
        assert not watched.stalled()
    awake[0] += 11
    assert watched.stalled()
    path.unlink()
    assert watched.stalled()


@pytest.mark.parametrize("verb", ["hold", "roles claim --if-free"])
def test_a_mutex_on_a_mistyped_role_is_refused(operator, verb):
    arguments = [*verb.split(), "acme", "deploye", *(["--", "true"] if verb == "hold" else [])]
    ran = subprocess.run([*WATCHBILL, *arguments], capture_output=True, text=True)
    assert ran.returncode == 2
    assert "did you mean deployer" in ran.stderr and "watchbill roles define" in ran.stderr
    assert [each.role for each in operator.roles("acme")] == ["deployer"]
    assert kinds(operator) == ["defined"]
