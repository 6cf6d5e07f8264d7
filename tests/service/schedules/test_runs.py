"""A role with a schedule, through the command, on a stepped clock."""

import pytest

from tests.service.schedules.nightly import berlin
from watchbill.fold.access import Scope
from watchbill.fold.errors import Forbidden
from watchbill.operations import catalog
from watchbill.service.keys import create_key


@pytest.mark.parametrize("days", [("03-28", "03-31", "04-01"), ("10-24", "10-27", "10-28")])
def test_a_weekend_on_which_the_clocks_change_is_silent(job, days):
    job.now = berlin(f"{days[0]} 01:00")
    job.define("--schedule '0 2 * * mon-fri'")
    for day in days:
        job.runs(f"{day} 02:00")
        assert job.status.status == "DORMANT"
        assert job.status.troubles == ()
    job.until(f"{days[-1]} 23:00")
    assert job.heard() == []
    assert job.report(f"2031-{days[0]}") == [3, 0, 0, 0]


def test_a_time_that_the_clocks_skip_or_repeat_wants_one_run(job):
    for day, first in (("03-29", "03-30 03:00"), ("10-25", "10-26 02:30")):
        job.now = berlin(f"{day} 12:00")
        job.define("--schedule @daily")
        job.define("--schedule '30 2 * * *'")
        assert job.status.next_runs[0] == berlin(first)
        job.runs(first)
        job.until(f"{first[:5]} 23:00")
    assert job.heard() == []


def test_a_missed_tuesday_pages_once_as_late_and_not_as_vacant(job):
    job.until("03-04 02:59")
    assert (job.status.status, job.heard()) == ("VACANT", [])
    assert "late in 59s" in job.ok("roles status acme triage").out
    job.until("03-04 03:00")
    (page,) = job.alerts()
    assert page["text"] == (
        "Role triage in team/acme is late: the run due at 2031-03-04T01:00:00Z has not begun "
        "within its SLA of 1h"
    )
    assert job.status.late and not job.status.overdue
    assert "role triage is late" in job.run("check acme").out
    job.runs("03-05 02:00")
    assert job.heard() == ["recovered"]
    assert job.report() == [1, 0, 0, 1]
    assert job.call(catalog.INBOX, member="maya")[0].topic == "role-late-triage"


def test_a_missed_friday_pages_again_only_when_monday_is_missed_too(job):
    for day in ("04", "05", "06"):
        job.runs(f"03-{day} 02:00")
    job.until("03-10 02:59")
    assert job.heard() == ["late"]
    job.until("03-10 03:00")
    assert job.heard() == ["late"]
    assert job.report() == [3, 0, 0, 2]


def test_a_role_may_ask_for_reminders(job):
    job.define("--repeat-after 2h")
    job.until("03-04 07:30")
    assert job.heard() == ["late"] * 3


@pytest.mark.parametrize(
    ("begins", "heard", "report"),
    [
        ("01:56", [], [1, 0, 0, 0]),
        ("01:45", ["late"], [0, 0, 0, 1]),
        ("02:59", [], [1, 0, 0, 0]),
        ("03:30", ["late", "recovered"], [0, 1, 0, 0]),
    ],
)
def test_which_runs_count(job, begins, heard, report):
    job.runs(f"03-04 {begins}")
    job.until("03-04 12:00")
    assert (job.heard(), job.report()) == (heard, report)


def test_a_role_that_is_defined_just_after_a_time_waits_for_the_next(job):
    job.now = berlin("03-04 02:00:01")
    job.ok("roles delete acme triage")
    job.define("--schedule '0 2 * * *' --timezone Europe/Berlin")
    job.until("03-05 02:59")
    assert job.heard() == []


def test_a_job_that_fails_pages_once_with_its_output_and_recovers_at_a_clean_end(job):
    job.runs("03-04 02:00", "--failed -m 'no space left'")
    (page,) = job.alerts()
    assert (page["kind"], page["cause"], page["output"]) == ("failing", "failed", "no space left")
    assert "    | no space left" in job.ok("roles status acme triage").out
    assert "output ended: no space left" in job.ok("roles history acme triage").out
    job.until("03-05 02:00")
    job.begin()
    job.until("03-05 02:50")
    assert job.heard() == []
    job.end()
    job.until("03-05 12:00")
    assert job.heard() == ["recovered"]
    (row,) = job.ok("report acme --json").json
    assert (row["mean_run_seconds"], row["longest_run_seconds"]) == (1800, 3000)
    assert job.ok("report acme").out.split()[-7:] == ["triage", "2", "0", "1", "0", "30m", "50m"]


@pytest.mark.parametrize(
    ("options", "quiet_until", "words"),
    [
        ("--max-run 3h", "03-04 04:59", "has passed its max_run of 3h"),
        ("", "03-05 02:59", "is still going, with the next one overdue"),
    ],
)
def test_a_job_that_hangs_and_is_killed_pages_once(job, options, quiet_until, words):
    job.define(options)
    job.until("03-04 02:00")
    job.begin()
    job.until(quiet_until, each=job.begin)
    assert job.heard() == []
    job.until(f"{quiet_until[:5]} 09:00", each=job.begin)
    (page,) = job.alerts()
    assert page["kind"] == "late" and words in page["text"]
    job.end("--failed")
    job.runs(f"03-0{int(quiet_until[4]) + 1} 02:00")
    assert job.heard() == ["recovered"]


def test_a_job_whose_machine_goes_in_mid_run_pages_once(job):
    job.until("03-04 02:00")
    job.begin("--ttl 1m")
    job.until("03-04 02:02")
    (page,) = job.alerts()
    assert (page["kind"], page["cause"]) == ("failing", "vanished")
    job.runs("03-05 02:00")
    assert job.heard() == ["recovered"]


def test_a_run_that_outlasts_its_lease_recovers_when_it_ends(job):
    job.until("03-04 02:00")
    job.begin()
    job.until("03-04 04:00")
    job.end()
    job.until("03-04 04:01")
    assert (job.heard(), job.report()) == (["failing", "recovered"], [1, 0, 0, 0])


def test_a_job_that_runs_every_minute_answers_one_time_with_each_run(job):
    job.define("--schedule '* * * * *' --sla 90s")
    for offset in (58, 64, 75, 45):
        job.wait(offset)
        job.begin()
        job.end()
    assert job.report() == [4, 0, 0, 0]
    job.until("03-04 09:00")
    assert job.heard() == ["late"]
    assert job.report()[-1] == 24 * 60 - 6


@pytest.mark.parametrize("park", ["roles park acme triage", "teams park acme"])
def test_a_park_excuses_the_times_within_it(job, park):
    job.ok(f"{park} --for 2d")
    assert job.status.next_runs[0] == berlin("03-06 02:00")
    job.until("03-06 02:59")
    assert (job.heard(), job.report()) == ([], [0, 0, 0, 0])
    job.until("03-06 03:00")
    assert job.heard() == ["late"]


def test_a_park_does_not_excuse_a_run_that_was_due_before_it(job):
    job.until("03-04 02:30")
    job.ok("teams park acme --for 2d")
    job.until("03-06 02:29")
    assert job.heard() == []
    job.until("03-06 02:31")
    assert (job.heard(), job.report()) == (["late"], [0, 0, 0, 1])


def test_an_unpark_wants_the_next_time_again(job):
    job.ok("roles park acme triage --until 9999-01-01")
    assert job.status.next_runs == ()
    job.until("03-04 12:00")
    job.ok("roles unpark acme triage")
    assert (job.status.next_runs[0], job.status.troubles) == (berlin("03-05 02:00"), ())


def test_active_hours_move_the_page_and_excuse_no_run(job):
    job.define("--active-hours 'Mon-Fri 09:00-17:00'")
    job.until("03-04 09:59")
    assert job.heard() == []
    job.until("03-04 10:00")
    assert job.heard() == ["late"]


def test_only_a_new_schedule_or_zone_forgives_a_missed_run(job):
    job.until("03-04 04:00")
    job.define("--runbook https://example.com/triage")
    assert job.status.late
    job.define("--timezone UTC")
    job.until("03-05 03:59")
    assert (job.heard(), job.report()) == (["late", "recovered"], [0, 0, 0, 1])


def test_a_vacancy_ends_when_the_role_gets_a_schedule_and_counts_anew_when_it_loses_it(job):
    job.define("--schedule ''")
    job.until("03-04 09:30")
    job.define("--schedule @yearly")
    job.until("03-06 09:30")
    job.define("--schedule ''")
    job.until("03-07 09:00")
    assert job.heard() == ["vacant", "recovered"]


def test_mail_waits_for_the_next_run(job):
    job.call(catalog.SEND, sender="ada", to="@triage", topic="look", body="Look")
    job.until("03-04 02:00")
    job.begin()
    job.until("03-04 02:30")
    assert job.heard() == []


@pytest.mark.parametrize(
    ("options", "cause"),
    [("--min-holders 2", "one run at each time"), ("--schedule '' --max-run 1h", "no schedule")],
)
def test_keys_that_contradict_a_schedule(job, options, cause):
    refused = job.run(f"roles define acme triage {options}")
    assert refused.code == 2 and cause in refused.err


def test_an_agent_cannot_mute_a_role_with_a_schedule(job):
    job.alter(key=create_key(job.ctx, "acme", Scope.AGENT)[0])
    for role in ("new", "triage"):
        with pytest.raises(Forbidden):
            job.call(catalog.DEFINE, role=role, schedule="@yearly")


def test_an_export_keeps_the_run_that_is_due(job, tmp_path):
    job.until("03-04 04:00")
    job.ok(f"export acme {tmp_path / 'out'}")
    job.ok("teams delete acme --yes")
    job.ok(f"import {tmp_path / 'out'}")
    assert job.status.run_due_at == berlin("03-04 02:00") and job.status.late
