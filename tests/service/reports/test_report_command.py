import csv
import io

import pytest

from tests.support.world import run_command
from watchbill.fold.errors import Unreachable
from watchbill.repository import layout
from watchbill.store.protocol import Put


@pytest.fixture
def week(world):
    world.ok("roles define acme on-call --sla-hours 1")
    world.wait("2h")
    world.ok("escalate")
    world.wait("30m")
    world.ok("roles claim acme on-call --agent Zoë")
    world.wait("30m")
    return world


def test_the_table(week):
    assert week.ok("report acme --since 1d").out.splitlines() == [
        "team/acme from 2031-03-02T12:00:00Z to 2031-03-03T12:00:00Z",
        "ROLE     NOW   HELD   VACANCIES  LONGEST GAP  INCIDENTS  PAGES  TO RECOVER  HOLDERS",
        "on-call  HELD  16.6%  1          2h 30m       1          1      30m         Zoë",
    ]


def test_json_and_csv_hold_the_same_figures(week):
    (as_json,) = week.ok("report acme --json").json
    (as_csv,) = csv.DictReader(io.StringIO(week.ok("report acme --csv").out))
    assert list(as_csv) == list(as_json)
    assert as_json["coverage"] == float(as_csv["coverage"]) == 1 / 6
    assert (as_csv["holders"], as_csv["at"]) == ("Zoë", "2031-03-03T12:00:00Z")


def test_a_gap_of_a_second_is_never_shown_as_full_coverage(world):
    world.ok("roles define acme r")
    world.wait("1s")
    world.ok("roles claim acme r --agent ann")
    world.wait("23h")
    assert "99.9%" in world.ok("report acme").out


@pytest.mark.parametrize(
    ("name", "cell"),
    [
        ("=1+1", "'=1+1"),
        ("+1", "'+1"),
        ("-1", "'-1"),
        ("@SUM(A1)", "'@SUM(A1)"),
        ("a;=1", "a;'=1"),
        ('a,"b"', 'a,"b"'),
    ],
)
def test_a_name_is_never_a_formula(world, name, cell):
    world.ok(["roles", "claim", f"--agent={name}", "--", "acme", name])
    (row,) = csv.DictReader(io.StringIO(world.ok("report acme --csv").out))
    assert row["role"] == row["holders"] == cell


def test_an_unknown_role_fails_the_report_and_gets_no_figure(week):
    week.store.commit([Put(layout.role_key("acme", "on-call"), b"\xc1", None)])
    ran = week.run("report acme")
    assert (ran.code, ran.out.splitlines()[2].split()[:3]) == (1, ["on-call", "UNKNOWN", "unknown"])
    assert "damaged" in ran.err


def test_a_failed_read_of_history_is_an_error(week):
    def fail(name, arguments):
        if arguments[0].startswith("history"):
            raise Unreachable("no answer")

    week.store.before = fail
    ran = week.run("report acme")
    assert (ran.code, ran.out) == (1, "")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--since 7", "neither a duration nor a time"),
        ("--since 0d", "neither a duration nor a time"),
        ("--since 2040-01-01", "in the future"),
        ("--csv --json", "give one"),
    ],
)
def test_bad_options_are_named(week, options, cause):
    ran = week.run(f"report acme {options}")
    assert (ran.code, cause in ran.err) == (2, True)


def test_a_window_may_reach_back_any_distance(week):
    assert week.ok("report acme --since 99999999999w --json").json[0]["coverage"] == 1 / 6


def test_a_read_key_gets_the_report_over_http(served, monkeypatch):
    monkeypatch.setenv("WATCHBILL_HOME", str(served.home))
    assert run_command("roles claim acme r --agent ann").code == 0
    for name, value in served.env("read").items():
        monkeypatch.setenv(name, value)
    (row,) = run_command("report acme --json").json
    assert (row["role"], row["coverage"], row["holders"]) == ("r", 1, ["ann"])
