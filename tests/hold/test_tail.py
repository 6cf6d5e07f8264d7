"""`hold --tail` keeps the end of a failed command's output, and changes nothing else."""

import os
import signal
import subprocess
import sys
import termios

import pytest

from tests.support.serving import eventually


def kept(operator):
    failure = operator.status("acme", "deployer").last_failure
    return failure and failure.output


def test_nothing_is_kept_unless_it_is_asked_for_and_the_command_fails(hold, operator):
    assert hold("echo secret", "--tail").wait() == 0
    assert hold("echo secret; exit 3").wait() == 3
    assert "secret" not in str(operator.history("acme", "deployer")) and kept(operator) == ""


def test_the_holds_session_is_not_kept(hold, operator):
    run = hold("echo $WATCHBILL_SESSION; env | grep ^WATCHBILL_TENURES; exit 1", "--tail")
    assert run.wait() == 1
    assert "WATCHBILL_TENURES=" in kept(operator) and run.read("out").split()[0] not in kept(
        operator
    )


@pytest.mark.parametrize(("there", "cause"), [(False, "no such executable"), (True, "chmod +x")])
def test_a_scheduled_run_whose_script_cannot_be_run_fails_with_that_cause(
    hold, operator, tmp_path, there, cause
):
    operator.define("acme", "deployer", schedule="@daily")
    if there:
        (tmp_path / "job.sh").write_text("true\n")
    assert hold([str(tmp_path / "job.sh")], "--tail").wait() == 126
    assert operator.status("acme", "deployer").failing and cause in kept(operator)


def test_each_stream_gets_its_own_bytes(hold, operator):
    run = hold(r"printf 'a\0\377\r\n'; seq 200000 >&2; exit 3", "--tail")
    assert run.wait() == 3
    assert (run.folder / "out").read_bytes() == b"a\0\xff\r\n"
    assert run.read("err").split() == [str(number) for number in range(1, 200_001)]
    assert kept(operator).endswith("\n199999\n200000") and len(kept(operator)) > 3_990


def test_streams_that_share_a_file_keep_their_order(hold, operator):
    script = "for n in $(seq 200); do echo $n; echo $n. >&2; done; exit 1"
    run = hold(script, "--tail", stderr=subprocess.STDOUT)
    assert run.wait() == 1
    assert (
        run.read("out") == "".join(f"{n}\n{n}.\n" for n in range(1, 201)) == kept(operator) + "\n"
    )


def test_a_command_sees_a_terminal_where_it_would_have(hold, operator):
    screen, terminal = os.openpty()
    termios.tcsetwinsize(terminal, (33, 99))
    script = "import os; print(os.isatty(1), os.isatty(2), *os.get_terminal_size()); exit(1)"
    assert hold([sys.executable, "-c", script], "--tail", stdout=terminal).wait() == 1
    assert os.read(screen, 100) == b"True False 99 33\r\n"
    assert kept(operator) == "True False 99 33"
    os.close(screen)
    os.close(terminal)


def test_a_command_learns_that_its_reader_has_left(hold):
    run = hold(["yes"], "--tail", stdout=subprocess.PIPE)
    assert run.process.stdout.read(2) == b"y\n"
    run.process.stdout.close()
    assert run.wait() == 128 + signal.SIGPIPE


def test_a_slow_reader_gets_everything_and_does_not_keep_the_role_held(hold, operator):
    run = hold("head -c 100000 /dev/zero; exit 1", "--tail", stdout=subprocess.PIPE)
    eventually(lambda: operator.status("acme", "deployer").failures)
    assert run.process.communicate()[0] == bytes(100_000)


def test_a_scheduled_run_that_is_stopped_has_failed(hold, operator):
    operator.define("acme", "deployer", schedule="@yearly")
    run = hold("echo half way; echo $$ >> pids; exec sleep 300", "--tail").running()
    eventually(lambda: run.read("out"))
    run.process.terminate()
    assert run.wait() == 143
    assert operator.status("acme", "deployer").failing and kept(operator) == "half way"
