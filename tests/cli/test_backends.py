"""Which backend the environment picks, and what a failing one looks like."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.serving import WATCHBILL
from tests.support.world import run_command
from watchbill.fold.errors import Unreachable


@pytest.mark.parametrize(
    ("environment", "named"),
    [
        ({"WATCHBILL_URL": ""}, "WATCHBILL_URL"),
        ({"WATCHBILL_TABLE": " "}, "WATCHBILL_TABLE"),
        ({"WATCHBILL_HOME": ""}, "WATCHBILL_HOME"),
        ({"WATCHBILL_URL": "http://127.0.0.1:9", "WATCHBILL_KEY": ""}, "WATCHBILL_KEY"),
        ({"WATCHBILL_KEY": "wb_x"}, "WATCHBILL_URL"),
        ({"WATCHBILL_URL": "127.0.0.1:9", "WATCHBILL_KEY": "wb_x"}, "https://HOST"),
        ({"CI": "true", "WATCHBILL_HOME": None}, "CI is set"),
    ],
)
def test_a_half_set_backend_exits_2_and_writes_nothing(monkeypatch, tmp_path, environment, named):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    for name, value in environment.items():
        monkeypatch.delenv(name) if value is None else monkeypatch.setenv(name, value)
    ran = run_command("roles claim acme pager --agent ann --json")
    assert (ran.code, ran.json["code"]) == (2, "bad_input")
    assert named in ran.err
    assert list(tmp_path.iterdir()) == []


def test_keys_are_not_managed_through_a_url(monkeypatch):
    monkeypatch.setenv("WATCHBILL_URL", "http://127.0.0.1:9")
    ran = run_command("keys create acme --scope admin")
    assert ran.code == 2 and "WATCHBILL_TABLE" in ran.err


def fail(world, *calls):
    def hook(name, _):
        if name in calls:
            raise Unreachable("the disk is on fire")

    world.store.before = hook


@pytest.mark.parametrize(
    "command",
    [
        "roles status acme pager",
        "roles list acme",
        "roles history acme pager",
        "roles release acme pager --agent ann",
        "presence show acme",
        "inbox list acme ann",
        "escalate",
        "keys list",
    ],
)
def test_a_failed_read_exits_1_and_is_never_empty_or_vacant(world, command):
    fail(world, "get", "page", "due")
    ran = world.run(command)
    assert ran.code == 1 and "the disk is on fire" in ran.err
    assert ran.out in ("", "role pager in team/acme: UNKNOWN\n")
    assert isinstance(world.run(f"{command} --json").json, dict)


@pytest.mark.parametrize(
    "command",
    ["roles claim acme pager --agent ann", "presence beat acme", "roles define acme pager"],
)
def test_a_failed_write_is_never_reported_as_done(world, command):
    fail(world, "commit", "merge")
    ran = world.run(command)
    assert (ran.code, ran.out, ran.err) == (1, "", "the disk is on fire\n")


def test_20_processes_race_for_a_mutex_in_one_home_and_one_wins():
    assert run_command("roles define acme deploy --policy exclusive").code == 0
    claim = [*WATCHBILL, "roles", "claim", "acme", "deploy", "--if-free", "--agent"]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    racers = [subprocess.Popen([*claim, f"job-{number % 3}"], **quiet) for number in range(20)]
    assert sorted(racer.wait() for racer in racers) == [0] + [4] * 19


def test_first_commands_that_race_on_a_new_home_share_one_store_and_session():
    claim = [*WATCHBILL, "roles", "claim", "acme", "pager", "--agent", "ann"]
    racers = [subprocess.Popen(claim, stdout=subprocess.DEVNULL) for _ in range(6)]
    assert [racer.wait() for racer in racers] == [0] * 6
    assert [each["kind"] for each in run_command("roles history acme pager --json").json] == [
        "claimed"
    ]


def test_a_local_status_loads_no_heavy_library():
    script = (
        "import sys; from watchbill.cli.main import main; main(['roles', 'status', 'a', 'b']); "
        "print(*sys.modules)"
    )
    loaded = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    assert "sqlite3" in loaded.stdout.split()
    heavy = {"botocore", "httptools", "httpx", "logging", "rich", "socket", "uvicorn", "yaml"}
    assert not heavy & set(loaded.stdout.split())


def test_keys_are_managed_beside_a_url_if_this_machines_store_is_behind_it(served, monkeypatch):
    for name, value in served.env().items():
        monkeypatch.setenv(name, value)
    assert run_command("keys list").code == 2
    monkeypatch.setenv("WATCHBILL_HOME", str(served.home))
    monkeypatch.setenv("WATCHBILL_KEY", run_command("keys create acme --scope read").out)
    assert run_command("roles list acme").code == 0


def test_a_sweep_of_a_mistyped_team_says_so(world):
    ran = world.run("escalate acne")
    assert ran.code == 1 and "team/acne has no roles; check the name" in ran.err


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs Linux")
def test_output_to_a_full_disk_is_an_error_and_no_traceback():
    with Path("/dev/full").open("w") as full:
        ran = subprocess.run(
            [*WATCHBILL, "roles", "list", "a"], stdout=full, stderr=subprocess.PIPE
        )
    assert (ran.returncode, ran.stderr) == (1, b"failed: [Errno 28] No space left on device\n")


def test_garbage_is_collected_again_by_the_time_that_a_verb_runs():
    script = "import gc; from watchbill.cli.main import main; main(); print(gc.isenabled())"
    command = [sys.executable, "-c", script, "roles", "status", "a", "b"]
    assert subprocess.check_output(command, text=True).endswith("True\n")
