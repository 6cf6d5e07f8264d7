"""`check`, the faults that `doctor` finds with it, and `escalate --require-schedule`."""

import re
import shlex

import pytest

from tests.service.alerts.health import over_http, verdict, watched
from tests.service.alerts.rig import DOWN, GONE, Rig
from tests.support.faults import Fault
from tests.support.world import run_command
from watchbill.fold.alerts import outbox
from watchbill.fold.alerts.heartbeat import Source
from watchbill.fold.alerts.outbox import Refusal
from watchbill.fold.errors import Unreachable
from watchbill.repository import layout


def test_roles_that_are_held_parked_or_within_their_sla_are_healthy(rig):
    rig.define("pager", "parked", "new")
    rig.claim()
    rig.park("2031-04-01", "parked")
    watched(rig)
    rig.store.calls.clear()
    assert rig.ok("check acme --require PAGER").out == "team/acme: healthy (3 role(s) checked)\n"
    assert set(rig.store.calls) == {"get", "page"}


def test_an_overdue_role_is_unhealthy_marker_or_not(rig):
    watched(rig)
    rig.overdue()
    assert verdict(rig) == (3, ["overdue"], [])
    rig.sweep()
    assert verdict(rig) == verdict(rig, "check acme --require pager") == (3, ["overdue"], [])


def test_mail_to_a_mistyped_role_shows_until_it_is_dealt_with(rig):
    watched(rig)
    name = rig.ok("inbox send acme --agent zed --to @pagre hello --json").json["name"]
    assert verdict(rig) == (1, ["no_roles"], ["unwatched_mail"])
    rig.define("pager")
    rig.park("2031-04-01")
    assert verdict(rig) == (0, [], ["unwatched_mail"])
    assert "1 waiting" in rig.ok("roles list acme").out
    rig.wait("25h")
    assert verdict(rig) == (3, ["unwatched_mail"], [])
    rig.ok(f"inbox archive acme @pagre {name}")
    assert verdict(rig) == (0, [], [])
    assert "pagre" not in rig.ok("roles list acme").out


def test_so_does_mail_to_a_role_that_has_been_deleted(rig):
    watched(rig)
    rig.define("pager", "old")
    rig.ok("roles delete acme old")
    assert verdict(rig) == (0, [], [])
    rig.ok("inbox send acme --agent zed --to @old hello")
    assert verdict(rig) == (0, [], ["unwatched_mail"])
    assert verdict(rig, "doctor acme")[:2] == (0, [])


def test_a_parked_team_is_healthy_with_a_warning_while_its_park_lasts(rig):
    watched(rig)
    rig.define("pager")
    rig.ok("teams park acme --for 10m")
    assert verdict(rig) == (0, [], ["team_parked"])
    rig.wait("11m")
    assert verdict(rig) == (0, [], [])


def test_a_contested_role_is_unhealthy_at_once(rig):
    watched(rig)
    rig.define("pager", policy="exclusive")
    rig.claim("ada")
    rig.contend("bo")
    assert "role pager is CONTESTED by ada, bo" in rig.run("check acme").out
    assert verdict(rig)[:2] == (3, ["contested"])


@pytest.mark.parametrize("role", ["new", "parked", "page"])
def test_a_required_role_must_be_held(rig, role):
    watched(rig)
    rig.define("pager", "parked", "new")
    rig.claim()
    rig.park("2031-04-01", "parked")
    assert verdict(rig, f"check acme --require {role} --require {role}")[:2] == (3, ["required"])


def test_it_cannot_tell_with_no_roles_or_an_unknown_one(rig):
    watched(rig)
    assert verdict(rig)[:2] == (1, ["no_roles"])
    rig.overdue("broken", "pager")
    rig.damage(layout.role_key("acme", "broken"))
    assert verdict(rig)[:2] == (1, ["unknown", "overdue"])


@pytest.mark.parametrize("faulty", ["sqlite", "dynamodb"], indirect=True)
@pytest.mark.parametrize("verb", ["check", "doctor"])
def test_no_failed_read_passes_for_healthy(faulty, tmp_path, verb):
    rig = Rig(faulty.store, tmp_path)
    watched(rig)
    rig.define("pager")
    for _ in faulty.in_turn(Fault("before", Unreachable), lambda: None):
        ran = rig.run(f"{verb} acme")
        faulty.mend()
        said = re.search("injected|table .* failed", ran.out + ran.err)
        assert (ran.code, bool(said)) == ((1, True) if faulty.failed else (0, False))


@pytest.mark.parametrize(
    ("sweep", "lasts"),
    [("escalate", "3h"), ("escalate ACME", "3h"), ("escalate --source github", "1d")],
)
def test_with_no_schedule_a_team_is_healthy_only_while_something_else_sweeps_it(rig, sweep, lasts):
    rig.define("pager", sla_hours=100)
    rig.define("pager", team="other")
    rig.ok("escalate other")
    assert verdict(rig) == (3, ["schedule"], [])
    rig.ok(sweep)
    rig.wait(lasts)
    rig.run("escalate other")
    rig.run("escalate other --source github")
    assert verdict(rig) == (0, [], ["schedule"])
    rig.wait("1s")
    assert verdict(rig) == (3, ["schedule"], [])


def test_only_the_record_of_one_teams_sweep_expires(rig):
    rig.sweep()
    expiries = []
    rig.store.before = lambda name, args: name == "commit" and expiries.append(args[0][0].expires)
    rig.ok("escalate")
    rig.run("escalate mistyped")
    assert expiries == [None, rig.now.timestamp() + 30 * 86_400]


def test_a_schedule_that_never_ran_or_has_stopped_is_unhealthy(rig):
    rig.define("pager")
    ran = rig.run("check acme")
    assert (ran.code, "no scheduled sweep has ever run" in ran.out) == (3, True)
    assert rig.run("escalate --require-schedule").code == 3
    rig.ok("escalate --every 1m")
    rig.wait("3m")
    assert verdict(rig) == (0, [], [])
    rig.ok("escalate --require-schedule")
    rig.wait("1s")
    rig.ok("escalate --source github")
    assert verdict(rig) == (3, ["schedule"], [])
    ran = rig.run("escalate --require-schedule")
    assert (ran.code, "last ran 3m 1s ago" in ran.out) == (3, True)


def test_a_sweep_that_finds_the_schedule_quiet_still_escalates(rig):
    rig.overdue()
    assert len(rig.run("escalate --require-schedule --json").json["escalated"]) == 1


@pytest.mark.parametrize("options", ["acme", "--source github", "--require-schedule"])
def test_only_a_plain_sweep_of_every_team_counts_as_the_schedule(rig, options):
    assert rig.run(f"escalate --every 1m {options}").code == 2
    assert rig.store.calls == []


def test_a_damaged_pulse_cannot_be_judged_until_the_next_sweep(rig):
    rig.define("pager")
    watched(rig)
    rig.damage(layout.heartbeat_key(Source.SCHEDULE))
    assert verdict(rig)[0] == 1
    watched(rig)
    assert verdict(rig)[0] == 0


def behind(rig, refusal):
    """A role that is held again, and a sink that has heard nothing of it."""
    watched(rig)
    rig.sink("hook")
    rig.refusing["hook"] = refusal
    rig.overdue()
    rig.sweep()
    rig.define("pager", sla_hours=100)


def test_an_undelivered_alert_warns_and_after_an_hour_is_unhealthy(rig):
    behind(rig, DOWN)
    rig.sweep("59m")
    assert verdict(rig) == (0, [], ["undelivered"])
    rig.sweep("1m")
    assert verdict(rig) == (3, ["undelivered"], [])
    assert "answered 503" in rig.run("check acme").out


def test_an_alert_that_no_sweep_has_tried_is_unhealthy_after_an_hour(rig):
    behind(rig, GONE)
    rig.ok("sinks retry hook")
    assert verdict(rig) == (0, [], [])
    rig.wait("1h")
    assert verdict(rig) == (3, ["undelivered"], [])


@pytest.mark.parametrize("damaged", [False, True])
def test_an_alert_that_is_lost_is_unhealthy_at_once_and_the_fix_works(rig, damaged):
    behind(rig, GONE)
    if damaged:
        rig.damage(layout.outbox_key("acme", "pager", "hook"))
    (problem,) = rig.run("check acme --json").json["problems"]
    rig.ok(shlex.split(problem["fix"].split("`")[-2])[1:])
    assert verdict(rig) == (0, [], [])


def test_incidents_that_a_full_outbox_left_out_reach_the_sink_and_check_as_a_count(
    rig, monkeypatch
):
    monkeypatch.setattr(outbox, "PENDING_BYTES", 1_000)
    watched(rig)
    rig.sink("hook")
    rig.refusing["hook"] = Refusal("429", throttled=True)
    rig.define("pager", sla_hours=2)
    for _ in range(6):
        rig.sweep("3h")
        rig.claim()
        rig.sweep()
    rig.refusing = {}
    rig.sweep("1m")

    assert rig.kinds("hook") == ["vacant", "recovered", "recovered", "vacant", "recovered"]
    count = "a full outbox left out 4 incident(s) from 2031-03-03T12:00:00Z to 2031-03-04T00:00:00Z"
    assert rig.got("hook")[2].headline.endswith(count)
    assert verdict(rig) == (3, ["undelivered"], [])
    assert count in rig.run("check acme").out and count in rig.ok("sinks list").out
    rig.ok("sinks dismiss hook")
    assert (verdict(rig), rig.backlogs()) == ((0, [], []), [])


def test_time_spent_parked_does_not_count_as_undelivered(rig):
    behind(rig, DOWN)
    rig.park("2031-03-03T20:00")
    rig.wait("2h")
    assert verdict(rig) == (0, [], [])
    rig.sweep()
    rig.sweep("9h")
    assert verdict(rig) == (0, [], ["undelivered"])


def test_a_damaged_sink_is_unhealthy(rig):
    watched(rig)
    rig.define("pager")
    rig.sink("hook")
    rig.damage(layout.sink_key("hook"))
    assert verdict(rig)[:2] == (3, ["damaged"])


def test_a_read_key_gets_every_page_and_nothing_of_another_team(rig, monkeypatch):
    rig.sink("ours", options="--team acme")
    rig.sink("their-sink", options="--team their-team")
    rig.refusing = dict.fromkeys(("ours", "their-sink"), GONE)
    rig.define("their-role", team="their-team")
    rig.overdue(*"abcde")
    rig.run("escalate --every 1h")
    rig.run("escalate their-team")
    direct = rig.run("check acme --json")

    page = rig.store.inner.page
    rig.store.inner.page = lambda *where, **options: page(*where, **options | {"limit": 2})
    over_http(rig, monkeypatch)
    assert run_command("check acme --json") == direct
    assert "never got alerts about a and 4 more" in direct.out
    seen = run_command("doctor acme --json")
    assert ("their" in seen.out, "127.0.0.1:9/" in seen.out) == (False, False)
    assert [(each["source"], each.get("degraded")) for each in seen.json["watch"]["sweeps"]] == [
        ("schedule", None)
    ]
    assert run_command("check their-team --json").json["code"] == "forbidden"


@pytest.mark.xdist_group("alerts-ministack")
def test_on_a_table(ministack_store, monkeypatch, receiver):
    monkeypatch.setenv("WATCHBILL_TABLE", ministack_store.table)
    receiver.status = 404
    assert run_command(f"sinks add hook --kind webhook --url {receiver.url}").code == 0
    assert run_command("roles define acme pager --sla-hours 0.00000001 --maintainer maya").code == 0
    assert run_command("escalate --every 1h").code == 3
    problems = run_command("check acme --json").json["problems"]
    assert [each["kind"] for each in problems] == ["overdue", "undelivered"]
    assert f"DynamoDB table {ministack_store.table}" in run_command("doctor acme").out
    assert run_command("sinks remove hook --json").json["roles"] == 1
    assert run_command("sinks list --json").json == []


SPOILED = {
    "missing": lambda text: None,
    "cut short": lambda text: text[:20],
    "from another add": lambda text: text.replace('"revision":"', '"revision":"0'),
    "with a damaged URL": lambda text: text.replace("http://", "ht"),
    "with a damaged signing secret": lambda text: text.replace("whsec_", "whsec_!"),
}


@pytest.mark.parametrize("remote", [False, True])
@pytest.mark.parametrize("spoil", SPOILED.values(), ids=SPOILED)
def test_a_sink_whose_secret_is_unusable_is_unhealthy_at_once(rig, monkeypatch, spoil, remote):
    rig.define("pager")
    rig.sink("hook")
    rig.sink("elsewhere", options="--team other")
    watched(rig)
    vault, whole = rig.site.vault, rig.site.vault.get("hook")
    vault.delete("elsewhere")
    if remote:
        over_http(rig, monkeypatch)
    assert verdict(rig, "doctor acme")[:2] == (0, [])

    vault.put("hook", spoil(whole)) if spoil(whole) else vault.delete("hook")
    assert verdict(rig, "doctor acme")[:2] == verdict(rig)[:2] == (3, ["secret"])
    said = rig.run("doctor acme --json").out
    assert "no alert can leave for sink hook" in said
    assert "whsec_" not in said and "/hook" not in said and not rig.offers

    vault.put("hook", whole)
    assert verdict(rig, "doctor acme")[:2] == (0, [])


def test_a_secret_that_cannot_be_read_is_not_healthy(rig):
    rig.define("pager")
    rig.sink("hook")
    watched(rig)
    rig.site.vault.delete("hook")
    (rig.site.vault.folder / "hook.json").mkdir()
    assert verdict(rig) == (1, ["secret"], [])
