"""What a command under `hold` gets, and what `hold` does when it ends."""

import os
import shlex
import signal
import subprocess
import sys
import time
from contextlib import suppress

import pytest

from tests.hold.holding import COMMAND, FAMILY, FAMILY_SIZE, WORKER, Hold, alive, kinds, pending
from tests.support.serving import WATCHBILL, eventually
from tests.support.world import run_command
from watchbill import Client
from watchbill.hold import process_tree
from watchbill.hold.supervisor import SURVEY_SECONDS


def test_it_gets_its_identity_streams_and_arguments_and_gives_its_code(hold, operator, tmp_path):
    (tmp_path / "input").write_text("piped\n")
    script = f"""
        echo "$WATCHBILL_TEAM|$WATCHBILL_ROLE|$WATCHBILL_AGENT|$WATCHBILL_TOKEN|$0|$1"
        cat; cat "/dev/fd/$2"
        yes | head -n 1
        {COMMAND} roles claim acme deployer > /dev/null
        exit 7
    """
    with (tmp_path / "input").open() as stdin, (tmp_path / "input").open() as extra:
        command = ["sh", "-c", script, "--json", "a b;*", str(extra.fileno())]
        held = hold(command, "-s", "v2", agent="Zoë", stdin=stdin, pass_fds=[extra.fileno()])
    assert held.wait() == 7

    _, claimed, released = operator.history("acme", "deployer")
    identity = f"acme|deployer|Zoë|{claimed.token}|--json|a b;*"
    assert held.read("out").splitlines() == [identity, "piped", "piped", "y"]
    assert held.read("err") == ""
    assert (released.kind, released.token, released.summary) == ("released", claimed.token, "v2")
    assert released.refreshes >= 1
    assert [(each.agent, each.summary) for each in operator.presence("acme")] == [("Zoë", "v2")]


def test_what_it_leaves_running_is_ended(hold, operator):
    held = hold(f"{WORKER} & until [ -s pids ]; do sleep 0.01; done")
    assert held.wait() == 0
    assert held.pids and held.survivors == []
    assert kinds(operator)[-1] == "released"


def test_signals_are_forwarded_and_death_by_one_is_128_more(hold, operator):
    names = ["HUP", "INT", "QUIT", "USR1", "USR2"]
    traps = "".join(f"trap 'echo {name}' {name}; " for name in names)

    def defaults():
        # A shell ignores these two in what it starts in the background, such as this test run.
        for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
            signal.signal(number, signal.SIG_DFL)

    held = hold(f"{traps} echo $$ >> pids; while :; do sleep 0.02; done", preexec_fn=defaults)
    held.running()
    for count, name in enumerate(names, 1):
        held.process.send_signal(signal.Signals[f"SIG{name}"])
        eventually(lambda count=count: held.read("out").split() == names[:count])
    held.process.terminate()
    assert held.wait() == 128 + signal.SIGTERM
    assert kinds(operator)[-1] == "released"


def test_under_nohup_a_hangup_ends_nothing(hold):
    held = hold("kill -HUP 0; echo on", preexec_fn=lambda: signal.signal(1, signal.SIG_IGN))
    assert (held.wait(), held.read("out")) == (0, "on\n")


def test_killing_the_whole_process_group_ends_those_that_left_it(hold):
    held = hold(FAMILY).running(FAMILY_SIZE)
    os.killpg(held.process.pid, signal.SIGKILL)
    eventually(lambda: not held.survivors)


def test_killing_the_watchdog_ends_the_tree_and_releases(hold, operator):
    held = hold(f"echo $PPID; {FAMILY}").running(FAMILY_SIZE)
    os.kill(int(held.read("out")), signal.SIGKILL)
    assert held.wait() == 1
    assert held.survivors == []
    assert "the process that guards it died" in held.read("err")
    assert kinds(operator)[-1] == "released"


def test_killing_the_watchdog_spares_what_hold_was_started_beside(operator, tmp_path):
    # A child, a grandchild, and one that is born and orphaned while the command runs.
    job = "sh -c 'echo $$ >> others; exec sleep 300'"
    late = f"until [ -s pids ]; do sleep 0.02; done; ({job} &)"
    command = shlex.join(["sh", "-c", f"echo $PPID; {FAMILY}"])
    holding = f"exec {COMMAND} hold acme deployer --agent ada -- {command}"
    script = f"{job} & ({job} & wait) & ({late}) & {holding}"
    held = Hold(tmp_path / "hold", ["sh", "-c", script], dict(os.environ))
    try:
        held.running(FAMILY_SIZE)
        eventually(lambda: len(held.read("others").split()) == 3)
        time.sleep(3 * SURVEY_SECONDS)
        os.kill(int(held.read("out")), signal.SIGKILL)
        assert (held.wait(), held.survivors) == (1, [])
        assert all(map(alive, held.read("others").split()))
    finally:
        with suppress(ProcessLookupError):
            os.killpg(held.process.pid, signal.SIGKILL)
        held.clean_up()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux signals a child as its parent dies")
def test_killing_hold_and_the_watchdog_at_once_still_kills_the_command(hold):
    held = hold("echo $PPID; echo $$ >> pids; exec sleep 300").running()
    held.process.send_signal(signal.SIGSTOP)
    os.kill(int(held.read("out")), signal.SIGKILL)
    held.process.kill()
    eventually(lambda: not held.survivors)


def test_where_orphans_cannot_be_adopted_ps_finds_them_by_their_mark(hold):
    held = hold(f"echo $WATCHBILL_SESSION; {FAMILY}").running(FAMILY_SIZE)
    parents = dict(process_tree._from_ps(f"WATCHBILL_SESSION={held.read('out').strip()}"))
    assert parents[held.process.pid] == os.getpid()
    assert set(held.pids) <= set(parents)

    mark = f"MARK={os.urandom(8).hex()}"
    script = ["env", mark, "sh", "-c", "sleep 300 > /dev/null & echo $!"]
    orphan = int(subprocess.run(script, stdout=subprocess.PIPE).stdout)
    try:
        assert eventually(lambda: dict(process_tree._from_ps(mark))[orphan] == os.getpid())
        assert dict(process_tree._from_ps("MARK=another"))[orphan] != os.getpid()
    finally:
        os.kill(orphan, signal.SIGKILL)


def test_it_may_release_the_role_itself(hold, operator):
    held = hold(f"{COMMAND} roles release acme deployer --token $WATCHBILL_TOKEN && exit 5")
    assert (held.wait(), held.read("err")) == (5, "")
    assert kinds(operator) == ["defined", "claimed", "released", "stopped"]


def test_after_its_own_handoff_it_has_time_to_finish(hold, operator):
    # The sleep outlasts a renewal, which is refused.
    handoff = f"{COMMAND} roles handoff acme deployer --to bo --token $WATCHBILL_TOKEN"
    beat = f"{COMMAND} presence beat acme --agent bo"
    held = hold(f"{beat} && {handoff} && sleep 3.2 && exit 5", "--ttl", "12s")
    assert (held.wait(), held.read("err")) == (5, "")
    assert operator.status("acme", "deployer").fresh_holders == ("bo",)


def test_one_that_hands_off_and_runs_on_is_stopped(hold, operator):
    held = hold(f"echo $WATCHBILL_TOKEN; {WORKER}", "--ttl", "3s").running()
    operator.agent = "ada"
    operator.handoff("acme", "deployer", "bo", token=int(held.read("out")))
    assert held.wait() == 4
    assert "lost deployer (handed off to bo); stopped the command" in held.read("err")
    assert held.survivors == []


def test_another_sessions_release_is_a_loss_even_if_the_command_exits_well(hold):
    held = hold("echo $$ >> pids; until [ -e done ]; do sleep 0.02; done", "--ttl", "10m").running()
    Client.from_env(agent="ada").release("acme", "deployer")
    (held.folder / "done").touch()
    assert held.wait() == 4
    assert "lost deployer (released by another session)" in held.read("err")


def test_after_another_sessions_handoff_it_gets_no_time_to_finish(hold):
    # A renewal comes within 3 s. With time to wind down, it would have until 8 s after the last.
    script = f"trap 'exit 0' TERM; {WORKER} & until [ -e go ]; do sleep 0.02; done; sleep 5"
    held = hold(f"{script}; echo finished", "--ttl", "12s").running()
    Client.from_env(agent="ada").handoff("acme", "deployer", "bo")
    (held.folder / "go").touch()
    assert (held.wait(), held.read("out"), held.survivors) == (4, "", [])
    assert "(handed off to bo by another session); stopped the command" in held.read("err")


def test_under_nested_holds_each_role_is_refreshed_and_the_innermost_is_named(hold, operator):
    operator.define("acme", "scribe")
    script = f"""
        echo $WATCHBILL_ROLE $WATCHBILL_TOKEN
        {COMMAND} roles claim acme deployer && {COMMAND} roles claim acme scribe &&
        {COMMAND} presence beat acme --role deployer --role scribe
    """
    held = hold([*WATCHBILL, "hold", "acme", "scribe", "--", "sh", "-c", script])
    assert held.wait() == 0, held.read("err")
    _, claimed, released = operator.history("acme", "scribe")
    assert held.read("out").startswith(f"scribe {claimed.token}\n") and released.refreshes >= 2
    assert kinds(operator) == ["defined", "claimed", "released"]


def test_a_loss_just_before_it_ends_is_reported_and_leaves_no_lease(hold, operator):
    evict, claim = (
        f"{COMMAND} roles {verb} acme deployer --agent ada" for verb in ("evict", "claim")
    )
    held = hold(f"{evict}; {claim}; true", "--ttl", "10m")
    assert held.wait() == 4
    assert "lost deployer (evicted)" in held.read("err")
    assert operator.status("acme", "deployer").status == "VACANT"


def test_a_claim_that_has_to_wait_for_the_hold_it_ended_says_that_it_did(hold, operator):
    held = hold("echo $$ >> pids; exec sleep 300").running()
    agent = operator.status("acme", "deployer").fresh_holders[0]
    ran = run_command(f"roles claim acme deployer --agent {agent}")
    assert ran.code == held.wait() == 4 and "takeover: another session" in ran.err


def test_a_file_that_cannot_be_executed_releases_the_role(hold, operator, tmp_path):
    (script := tmp_path / "job").write_text("#!/no/such/shell\n")
    script.chmod(0o755)
    held = hold([str(script)])
    assert held.wait() == 126
    assert "cannot run" in held.read("err")
    assert kinds(operator)[-1] == "released"


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ("acme deployer", "CMD"),
        ("acme deployer -- no-such-program", "no-such-program"),
        ("acme deployer -- 'make test'", "sh -c"),
        ("acme deployer -- ''", "cannot run"),
        ("acme deployer --ttl 0s -- true", "--ttl"),
        ("acme deployer --wait soon -- true", "--wait"),
        ("acme a/b -- true", "role"),
    ],
)
def test_bad_input_is_named_and_writes_nothing(operator, arguments, named):
    ran = run_command(f"hold {arguments}")
    assert ran.code == 2 and named in ran.err
    assert kinds(operator) == ["defined"]


def test_windows_is_refused_with_a_way_on(monkeypatch):
    run_command("hold --help")
    monkeypatch.setattr(sys, "platform", "win32")
    ran = run_command("hold acme deployer -- true")
    assert ran.code == 2 and "WSL" in ran.err


def test_a_damaged_list_of_tenures_is_named_and_writes_nothing(hold, operator):
    held = hold("true", env=os.environ | {"WATCHBILL_TENURES": "[1"})
    assert held.wait() == 2 and "WATCHBILL_TENURES" in held.read("err")
    assert kinds(operator) == ["defined"]


COUNT_SIGNALS = """
import os, signal
wanted = {signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1}
signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
print(os.getpid(), file=open("pids", "w"), flush=True)
while (number := signal.sigwait(wanted)) != signal.SIGUSR1:
    print(number.name, flush=True)
"""


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_reaches_the_command_once_however_it_is_addressed(hold, number):
    held = hold([sys.executable, "-c", COUNT_SIGNALS]).running()
    for count, send in enumerate((os.killpg, os.kill, os.killpg), 1):
        send(held.process.pid, number)
        eventually(lambda count=count: len(held.read("out").split()) >= count)
        # The kernel would merge the next signal with one that `hold` has yet to take.
        eventually(lambda: not pending(held.process.pid, number))
        # A second copy would come in this time.
        time.sleep(0.3)
    os.kill(held.process.pid, signal.SIGUSR1)
    assert (held.wait(), held.read("out").split()) == (0, [number.name] * 3)


@pytest.mark.parametrize("locale", [{}, {"LANG": "C"}, {"LC_CTYPE": "C"}, {"LC_CTYPE": "C.UTF-8"}])
def test_the_command_has_the_callers_environment_plus_ours(hold, locale):
    env = {name: os.environ[name] for name in ("PATH", "WATCHBILL_HOME")} | locale
    held = hold(["env"], env=env)
    assert held.wait() == 0
    seen = dict(line.split("=", 1) for line in held.read("out").splitlines())
    assert {k: v for k, v in seen.items() if k in env or not k.startswith("WATCHBILL_")} == env


@pytest.mark.parametrize(
    ("text", "code", "said"),
    [("echo ran $1", 0, "ran it"), ("\ufeff#!/bin/sh\n", 126, "#! line"), ("\0", 126, "format")],
)
@pytest.mark.parametrize("on_path", [True, False])
def test_a_script_with_no_first_line_runs_under_sh(hold, tmp_path, text, code, said, on_path):
    (script := tmp_path / "job").write_text(text)
    script.chmod(0o755)
    env = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    held = hold(["job" if on_path else str(script), "it"], env=env)
    assert held.wait() == code
    assert said in held.read("out") + held.read("err")
