"""`watchbill work` as real processes, straight on SQLite."""

import os
import shlex
import signal
import sys
from pathlib import Path

import pytest

from tests.hold.holding import COMMAND, FAMILY, FAMILY_SIZE, STUBBORN, WORKER, children, holds
from tests.support.serving import eventually
from watchbill import Client
from watchbill.fold.limits import DOCUMENT_BYTES
from watchbill.hold.work import CUT_SHORT

ROLE = ("acme", "deployer")
DRY = "--exit-when-idle"


@pytest.fixture
def work(tmp_path, operator):
    operator.define(*ROLE, document="---\ntype: Role\nmaintainer: maya\n---\nShip it.\n")
    with holds(tmp_path, dict(os.environ), "work") as start:
        yield start


def send(client, *bodies):
    return [client.inbox_send("acme", "@deployer", "a topic", body).name for body in bodies]


def replies(client):
    return {each.reply_to: each.body for each in client.inbox("acme")}


def waiting(client):
    return client.inbox("acme", "@deployer")


def test_each_message_is_run_once_in_order_and_idleness_runs_nothing(work, operator):
    first, second = send(operator, "one", "two\n")
    said = "$WATCHBILL_SENDER|$WATCHBILL_TOPIC|$WATCHBILL_ATTEMPT|$WATCHBILL_MESSAGE|"
    worker = work(f'echo $$ >> pids; printf %s "{said}"; cat > /dev/stdout; echo aside >&2')
    third = operator.inbox_send("acme", "@deployer", "t", "é", wait=30)
    assert third.reply == f"operator|t|1|{third.name}|é"
    assert replies(operator) == {
        first: f"operator|a topic|1|{first}|one",
        second: f"operator|a topic|1|{second}|two\n",
    }
    worker.process.terminate()
    assert worker.wait() == 0
    assert (len(worker.pids), worker.read("out"), worker.read("err")) == (3, "", "aside\n" * 3)
    assert operator.status(*ROLE).reason == "released"


def test_awkward_commands_and_replies_hold_up_nothing(work, operator):
    script = f"""read kind; case $kind in
        long) yes é | head -c 3000000;;
        control) head -c 250000 /dev/zero;;
        bytes) printf 'a\\377b';;
        child) {WORKER} & until [ -s pids ]; do sleep 0.01; done; echo left;;
        group) trap '' TERM; kill 0; echo alone;;
    esac"""
    kinds = ["long", "control", "bytes", "child", "group", "unread\n" + "x" * 250_000]
    long, control, raw, child, group, _ = send(operator, *kinds)
    worker = work(script, DRY)
    assert worker.wait() == 0 and not waiting(operator) and worker.pids and not worker.survivors
    got = replies(operator)
    assert DOCUMENT_BYTES - 2 <= len(got[long].encode()) <= DOCUMENT_BYTES
    assert got.pop(long).endswith(CUT_SHORT) and got.pop(control).endswith("\0" + CUT_SHORT)
    assert got == {raw: "a\ufffdb", child: "left\n", group: "alone\n"}
    assert worker.read("err").count("warning: the reply") == 3


def test_a_command_may_deal_with_its_message_itself(work, operator):
    own = 'acme deployer "$WATCHBILL_MESSAGE"'
    script = f"""case $(cat)$WATCHBILL_ATTEMPT in
        done1) {COMMAND} inbox done {own} --reply own; exit 1;;
        twice1) {COMMAND} inbox done {own} --reply own;;
        back1) {COMMAND} inbox return {own};;
        *) echo second;;
    esac"""
    done, twice, back = send(operator, "done", "twice", "back")
    worker = work(script, DRY)
    assert worker.wait() == 0 and not waiting(operator)
    assert replies(operator) == {done: "own", twice: "own", back: "second\n"}
    assert len(operator.inbox("acme")) == 3


def test_a_command_that_cannot_start_fails_no_message(work, operator, tmp_path):
    script = tmp_path / "job"
    script.write_bytes(b"#!/bin/sh\r\necho hi\r\n")
    script.chmod(0o755)
    send(operator, "one", "two")
    worker = work([str(script)])
    assert worker.wait() == 1 and "CRLF" in worker.read("err")
    left = [(each.state, each.attempt, each.last_failure) for each in waiting(operator)]
    assert left == [("waiting", 1, None), ("waiting", 0, None)]


@pytest.mark.parametrize(("option", "why"), [("--timeout", "timed out"), ("--progress", "touch")])
def test_a_slow_command_gets_term_then_kill_and_the_worker_goes_on(work, operator, option, why):
    operator.define(*ROLE, max_attempts=1)
    _, quick = send(operator, "slow", "quick")
    script = f'[ "$(cat)" = quick ] && echo ok && exit; {STUBBORN}'
    worker = work(script, option, "1s", "--ttl", "5s", DRY)
    assert worker.wait() == 0 and worker.read("termed") and not worker.survivors
    [slow] = waiting(operator)
    assert slow.state == "set_aside" and why in slow.last_failure
    assert replies(operator) == {quick: "ok\n"}


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_lets_the_current_message_finish(work, operator, number):
    first, second = send(operator, "one", "two")
    worker = work("echo $$ >> pids; until [ -e go ]; do sleep 0.02; done; cat").running()
    os.killpg(worker.process.pid, number)
    eventually(lambda: "stopping after this message" in worker.read("err"))
    (worker.folder / "go").touch()
    assert worker.wait() == 0 and replies(operator) == {first: "one"}
    assert [(each.name, each.attempt) for each in waiting(operator)] == [(second, 0)]


def test_an_attempt_that_term_cuts_short_is_no_failure(work, operator):
    send(operator, "one")
    worker = work(WORKER, "--drain", "0.2s").running()
    worker.process.terminate()
    assert worker.wait() == 0 and not worker.survivors
    assert [(each.state, each.last_failure) for each in waiting(operator)] == [("waiting", None)]


def test_eviction_stops_the_worker_and_all_of_its_command(work, operator):
    send(operator, "one")
    worker = work(FAMILY).running(FAMILY_SIZE)
    operator.evict(*ROLE, "ada")
    assert worker.wait() == 4 and not worker.survivors
    assert "lost deployer (evicted)" in worker.read("err")


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
@pytest.mark.parametrize("verb", ["hold", "work"])
def test_the_command_dies_even_if_the_watchdog_is_killed_too(work, operator, tmp_path, verb):
    send(operator, "one")
    (folder := tmp_path / verb).mkdir()
    # The guard must not depend on the caller's path, which here has nothing but a shell.
    (folder / "sh").symlink_to("/bin/sh")
    with holds(folder, os.environ | {"PATH": str(folder)}, verb) as start:
        held = start(f"export PATH={os.defpath}; {FAMILY}").running(FAMILY_SIZE)
        [watchdog] = filter(children, children(held.process.pid))
        for number in (signal.SIGSTOP, signal.SIGKILL):
            for pid in (watchdog, held.process.pid):
                os.kill(pid, number)
        eventually(lambda: not held.survivors)


def test_a_script_needs_no_first_line_and_may_ask_a_person(work, operator, tmp_path):
    script = tmp_path / "job"
    script.write_text(f"{COMMAND} ask acme deployer 'Ship?' --option yes --option no --wait\n")
    script.chmod(0o755)
    [name] = send(operator, "one")
    worker = work([str(script)], DRY)
    eventually(lambda: operator.questions(*ROLE))
    operator.answer(*ROLE, "yes")
    assert worker.wait() == 0 and not waiting(operator)
    assert {each: body.strip() for each, body in replies(operator).items()} == {name: "yes"}


def test_the_command_can_tell_a_persons_answer_from_a_job(work, operator):
    operator.claim(*ROLE)
    asked = operator.ask(*ROLE, "Ship it?")
    operator.release(*ROLE)
    with Client.from_env(agent="maya") as maya:
        maya.answer(*ROLE, "yes")
    send(operator, f"yes, to question {asked.id}")
    worker = work('echo "<$WATCHBILL_ANSWERS>" >&2', DRY)
    assert worker.wait() == 0 and worker.read("err").split() == [f"<{asked.id}>", "<>"]


def test_a_standby_finishes_a_killed_agents_message_from_its_checkpoint(work, operator):
    operator.define(*ROLE, policy="exclusive")
    script = f"""
        if [ -s "$WATCHBILL_CHECKPOINT" ]; then cat "$WATCHBILL_BRIEFING"; exit; fi
        echo "$WATCHBILL_BRIEFING" > where
        echo 'half done' | {COMMAND} checkpoint save acme deployer -
        {FAMILY}"""
    [name] = send(operator, "a long job")
    first = work(script, "--ttl", "4s").running(FAMILY_SIZE)
    standby = work(script, "--wait", DRY, agent="bo").waiting()
    first.process.kill()
    assert standby.wait() == 0 and not first.survivors and not standby.pids
    duties, saved = replies(operator)[name].split("# Checkpoint of this message, saved by ada")
    assert "Ship it." in duties and saved.endswith("\n\nhalf done\n")
    assert not Path(first.read("where").strip()).parent.exists()


def test_the_briefing_follows_the_roles_duties_and_checkpoint(work, operator):
    save = f"{COMMAND} checkpoint save acme deployer - > /dev/null"
    work(f'cat "$WATCHBILL_BRIEFING" "$WATCHBILL_CHECKPOINT"; {save}')
    first = operator.inbox_send("acme", "@deployer", "t", "remember me", wait=30).reply
    operator.define(*ROLE, document="---\ntype: Role\n---\nNew duties.\n")
    second = operator.inbox_send("acme", "@deployer", "t", "next", wait=30).reply
    assert first == "# Duties of deployer\n\nShip it.\n"
    assert "New duties." in second and "Latest checkpoint of the role" in second
    assert second.count("remember me") == 1


def test_a_message_that_always_crashes_pages_once_and_holds_up_no_other(work, operator):
    operator.define(*ROLE, max_attempts=2)
    poison, *others = send(operator, "poison", "a", "b")
    crash = shlex.join([sys.executable, "-c", "import os; os.kill(os.getpid(), 9)"])
    script = f"body=$(cat); echo $body >> order; [ $body != poison ] || exec {crash}; echo ok"
    worker = work(script, DRY)
    assert worker.wait() == 0 and worker.read("order").split() == ["poison", "a", "b", "poison"]
    assert set(replies(operator)) == set(others)
    [left] = waiting(operator)
    assert (left.name, left.state, left.last_failure) == (poison, "set_aside", "killed by signal 9")
    for _ in range(3):
        operator.sweep("acme")
    [page] = operator.inbox("acme", "maya")
    assert "set aside" in page.body
    assert [each.kind for each in operator.alerts("acme")] == ["unserved"]
