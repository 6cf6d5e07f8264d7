"""Real `watchbill hold` processes, and commands that leave evidence of when they ran."""

import os
import shlex
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress

from tests.support.serving import WATCHBILL, eventually

COMMAND = shlex.join(WATCHBILL)
# Each process of a script adds itself to ./pids, so that a test can find and clean it up.
WORKER = "sh -c 'echo $$ >> pids; exec sleep 300'"
OWN_SESSION = shlex.join(
    [sys.executable, "-c", "import os, sys; os.setsid(); os.execvp('sh', sys.argv[1:])"]
)
# A child, one in a session of its own, an orphan that has one too, and one that is paused.
FAMILY = f"""
    echo $$ >> pids
    {WORKER} &
    {OWN_SESSION} {WORKER} &
    ({OWN_SESSION} {WORKER} &)
    sh -c 'echo $$ >> pids; kill -STOP $$' &
    wait
"""
FAMILY_SIZE = 5
# Notes the TERM and works on. The time of its last work is that of the file ./work.
STUBBORN = """
    trap 'echo > termed' TERM
    echo $$ >> pids
    while :; do echo > work; sleep 0.02; done 2> /dev/null
"""


def _ps(pid, field):
    command = ["ps", "-o", f"{field}=", "-p", str(pid)]
    return subprocess.run(command, capture_output=True, text=True).stdout.strip()


def _state(pid):
    return _ps(pid, "stat")[:1]


def alive(pid):
    return _state(pid) not in ("", "Z")


def suspended(pid):
    return _state(pid) == "T"


def pending(pid, number):
    """Whether the process has yet to take that signal."""
    return bool(int(_ps(pid, "pending"), 16) & 1 << (number - 1))


def children(pid):
    listed = subprocess.run(["pgrep", "-P", str(pid)], capture_output=True, text=True)
    return list(map(int, listed.stdout.split()))


class Hold:
    def __init__(self, folder, arguments, env, **popen):
        folder.mkdir()
        self.folder = folder
        with (folder / "out").open("w") as out, (folder / "err").open("w") as err:
            options = {"stdin": subprocess.DEVNULL, "stdout": out, "stderr": err} | popen
            self.process = subprocess.Popen(
                arguments, env=env, cwd=folder, start_new_session=True, **options
            )

    def read(self, name):
        path = self.folder / name
        return path.read_text() if path.exists() else ""

    @property
    def pids(self):
        return [int(pid) for pid in self.read("pids").split()]

    @property
    def survivors(self):
        return list(filter(alive, self.pids))

    def running(self, processes=1):
        def started():
            assert self.process.poll() is None, self.read("err")
            return len(self.pids) >= processes

        eventually(started, 60)
        return self

    def waiting(self):
        eventually(lambda: "waiting for" in self.read("err"), 60)
        return self

    def wait(self):
        return self.process.wait(60)

    def worked_until(self):
        return (self.folder / "work").stat().st_mtime

    def clean_up(self):
        if self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()
        for pid in self.survivors:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)


@contextmanager
def holds(folder, env, verb="hold"):
    """Gives a function that runs a script, or a list of arguments, holding `deployer` in acme."""
    started = []

    def start(script, *options, agent="ada", env=env, **popen):
        command = ["sh", "-c", script] if isinstance(script, str) else script
        arguments = [*WATCHBILL, verb, "acme", "deployer", "--agent", agent, *options, "--"]
        started.append(
            Hold(folder / f"{verb}-{len(started)}", [*arguments, *command], env, **popen)
        )
        return started[-1]

    try:
        yield start
    finally:
        for each in started:
            each.clean_up()


def kinds(client):
    return [event.kind for event in client.history("acme", "deployer")]


def tenures(client):
    """The granted tenures in the service's history, as pairs of first and last event."""
    events = [event for event in client.history("acme", "deployer") if event.token]
    tokens = dict.fromkeys(event.token for event in events)
    own = ([event for event in events if event.token == token] for token in tokens)
    return [(each[0], each[-1]) for each in own]


def run_one_at_a_time(hold, client, agents):
    """They queue behind the client, which then lets go, and run in the order that they came."""
    script = "echo in $WATCHBILL_TOKEN >> ../log; sleep 0.1; echo out $WATCHBILL_TOKEN >> ../log"
    first = client.claim("acme", "deployer").token
    script = f"echo $WATCHBILL_TOKEN; {script}"
    waiters = [hold(script, "--wait", agent=agent).waiting() for agent in agents]
    for place, waiter in enumerate(waiters, 1):
        assert f"(number {place} in line)" in waiter.read("err")
    assert not (waiters[0].folder.parent / "log").exists()
    client.release("acme", "deployer")
    assert [waiter.wait() for waiter in waiters] == [0] * len(agents)

    tokens = [begun.token for begun, _ in tenures(client)]
    assert tokens == sorted(set(tokens)) and tokens[0] == first and len(tokens) == len(agents) + 1
    assert [int(waiter.read("out")) for waiter in waiters] == tokens[1:]
    expected = [f"{step} {token}" for token in tokens[1:] for step in ("in", "out")]
    assert waiters[0].read("../log").splitlines() == expected
    assert "contested" not in kinds(client)
    assert client.status("acme", "deployer").leases == ()


def evict_a_family(hold, client, ttl):
    held = hold(FAMILY, "--ttl", ttl).running(FAMILY_SIZE)
    client.evict("acme", "deployer", "ada")
    assert held.wait() == 4
    assert held.survivors == []
    assert "lost deployer (evicted); stopped the command" in held.read("err")
    assert kinds(client) == ["defined", "claimed", "evicted", "stopped"]
