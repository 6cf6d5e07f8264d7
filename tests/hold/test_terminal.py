"""An interactive command, started from a real shell on a real terminal."""

import os
import re
import select
import shlex
import signal
import subprocess
import sys
import termios

import pytest

from tests.hold.holding import COMMAND, alive, kinds, suspended
from tests.support.serving import eventually

HOLD = f"{COMMAND} hold acme deployer --agent ada"
CTRL_C, CTRL_Z = "\x03", "\x1a"
# Answers each line with it in capitals, and with how many interrupts it has had. A thread counts
# them, since Python puts off a handler whose signal comes just before a read.
CHAT = """
import os, signal, sys, threading
interrupts = []
def count():
    while True:
        interrupts.append(signal.sigwait([signal.SIGINT]))
        os.write(1, b"interrupted\\n")
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
threading.Thread(target=count, daemon=True).start()
print("pid", os.getpid(), flush=True)
for line in sys.stdin:
    print(line.strip().upper(), len(interrupts), flush=True)
"""


class Terminal:
    def __init__(self, folder):
        self.master, self.slave = os.openpty()
        self.unread = ""
        (folder / "chat.py").write_text(CHAT)

        def log_in():
            for number in (signal.SIGINT, signal.SIGHUP, signal.SIGTSTP):
                signal.signal(number, signal.SIG_DFL)
            os.login_tty(self.slave)

        # Unlike bash, dash does not mend the terminal's modes after a job.
        self.shell = subprocess.Popen(
            ["sh", "-i"], cwd=folder, env=os.environ | {"ENV": "", "PS1": ""}, preexec_fn=log_in
        )

    def type(self, keys):
        os.write(self.master, keys.encode())

    def expect(self, pattern):
        def found():
            while select.select([self.master], [], [], 0)[0]:
                self.unread += os.read(self.master, 4096).decode()
            return re.search(pattern, self.unread)

        match = eventually(found, 60)
        self.unread = self.unread[match.end() :]
        return match

    def chat(self, *options):
        self.type(f"{HOLD} {' '.join(options)} -- {shlex.quote(sys.executable)} chat.py\n")
        return int(self.expect(r"pid (\d+)\s")[1])

    def pause(self, pid):
        self.type(CTRL_Z)
        self.expect("Stopped")
        # The shell only waits for `hold`. Until the command stops too, it can take a typed line.
        eventually(lambda: suspended(pid))

    def exit_code(self):
        eventually(lambda: os.tcgetpgrp(self.master) == self.shell.pid)
        self.type("echo code=$?.\n")
        return int(self.expect(r"code=(\d+)\.")[1])

    def hang_up(self):
        if self.master is not None:
            os.close(self.master)
            os.close(self.slave)
            self.master = None
        self.shell.kill()
        self.shell.wait()


@pytest.fixture
def terminal(tmp_path, operator):
    opened = Terminal(tmp_path)
    yield opened
    opened.hang_up()


def test_it_reads_the_terminal_gets_ctrl_c_once_and_survives_ctrl_z(terminal, operator):
    pid = terminal.chat()
    terminal.type("hello\n")
    terminal.expect("HELLO 0")
    terminal.type(CTRL_C)
    terminal.expect("interrupted")
    terminal.pause(pid)
    terminal.type("fg\nagain\n")
    assert terminal.expect(r"AGAIN (\d+)\s")[1] == "1"
    terminal.type("\x04")
    assert terminal.exit_code() == 0
    assert kinds(operator) == ["defined", "claimed", "released"]


def test_ctrl_c_wakes_nothing_so_that_it_cannot_undo_a_ctrl_z(terminal, tmp_path):
    (tmp_path / "job").write_text(
        """
        trap 'echo interrupted' INT
        trap 'echo passed on' USR1
        sh -c 'echo "hold $1 sleeper $$."; kill -STOP $$' - "$(ps -o ppid= -p $PPID)" &
        while :; do sleep 0.02; done
        """
    )
    terminal.type(f"{HOLD} -- sh job\n")
    hold, sleeper = map(int, terminal.expect(r"hold +(\d+) sleeper (\d+)\.").groups())
    eventually(lambda: suspended(sleeper))
    terminal.type(CTRL_C)
    terminal.expect("interrupted")
    # Signals are passed on in order, so by this one the key has been dealt with.
    os.kill(hold, signal.SIGUSR1)
    terminal.expect("passed on")
    assert suspended(sleeper)


def test_ctrl_c_releases_and_stops_the_script_around_it(terminal, operator, tmp_path):
    (tmp_path / "job").write_text(f"{HOLD} -- sh -c 'echo begun; exec sleep 300'\ntouch next\n")
    terminal.type("bash job\n")
    terminal.expect("begun")
    terminal.type(CTRL_C)
    assert terminal.exit_code() == 130
    assert kinds(operator)[-1] == "released"
    assert not (tmp_path / "next").exists()


def test_ctrl_c_reaches_a_command_that_left_the_process_group(terminal, tmp_path):
    (tmp_path / "apart.py").write_text(
        "import os, time\nos.setpgid(0, 0)\nprint('begun', flush=True)\ntime.sleep(300)\n"
    )
    terminal.type(f"{HOLD} -- {shlex.quote(sys.executable)} apart.py\n")
    terminal.expect("begun")
    terminal.type(CTRL_C)
    assert terminal.exit_code() == 130


def test_a_job_left_suspended_is_ended_and_says_so_on_its_return(terminal):
    pid = terminal.chat("--ttl", "3s")
    terminal.pause(pid)
    eventually(lambda: not alive(pid))
    terminal.type("fg\n")
    terminal.expect("could not renew deployer")
    assert terminal.exit_code() == 4


def test_the_terminal_is_mended_after_a_loss(terminal, operator):
    terminal.type(f"{HOLD} --ttl 5s -- sh -c 'stty raw -echo; echo be\"\"gun; exec sleep 300'\n")
    terminal.expect("begun")
    assert not termios.tcgetattr(terminal.slave)[3] & termios.ECHO
    operator.evict("acme", "deployer", "ada")
    assert terminal.exit_code() == 4
    assert termios.tcgetattr(terminal.slave)[3] & termios.ECHO


def test_closing_the_terminal_ends_the_command_and_releases(terminal, operator):
    pid = terminal.chat()
    terminal.hang_up()
    eventually(lambda: kinds(operator)[-1] == "released")
    assert not alive(pid)
