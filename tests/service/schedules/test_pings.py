"""What pings do to a role, on a stepped clock. `tests/api/test_pings.py` has the protocol."""

from uuid import uuid4

import pytest

from watchbill.operations import catalog


def test_a_bare_ping_is_a_run_and_an_exit_code_is_its_failure(job):
    job.until("03-04 02:10")
    job.ping("/1", b"disk full\n")
    (page,) = job.alerts()
    assert (page["kind"], page["exit_code"], page["output"]) == ("failing", 1, "disk full")
    job.until("03-05 02:10")
    job.ping(body=b"the password")
    assert (job.heard(), job.status.status, job.report()) == (
        ["recovered"],
        "DORMANT",
        [2, 0, 1, 0],
    )
    assert "password" not in job.ok("roles history acme triage --json").out


@pytest.mark.parametrize(
    ("options", "quiet_until", "kind"),
    [("", "02:59", "failing"), ("--max-run 3h", "04:59", "late")],
)
def test_a_start_with_no_end_pages_once(job, options, quiet_until, kind):
    job.define(options)
    job.until("03-04 02:00")
    job.ping("/start")
    job.until(f"03-04 {quiet_until}")
    assert (job.status.status, job.heard()) == ("HELD", [])
    job.until("03-05 02:00")
    job.ping("/start")
    assert job.heard() == [kind]
    job.wait("5m")
    job.ping()
    assert (job.heard(), job.report()) == (["recovered"], [2, 0, 1, 0])


def test_a_job_that_only_ever_starts_is_noticed(job):
    job.define("--schedule '*/10 * * * *'")
    for _ in range(8):
        job.wait("10m")
        job.ping("/start")
    assert job.heard() == ["failing"]


@pytest.mark.parametrize(
    ("end", "heard", "failures"), [("/0", ["failing", "recovered"], 0), ("/3", ["failing"], 1)]
)
def test_an_end_that_comes_after_the_lease_ran_out_is_that_runs(job, end, heard, failures):
    job.until("03-04 02:00")
    job.ping("/start")
    job.until("03-04 04:00")
    job.ping(end)
    assert (job.heard(), job.status.failures) == (heard, failures)
    assert job.report() == [1, 0, failures, 0]


def test_rid_pairs_runs_that_overlap(job):
    one, other = uuid4(), uuid4()
    for suffix, rid in (("/start", one), ("/start", other), ("/start", other), ("/0", one)):
        job.wait("1m")
        job.ping(suffix, rid=rid)
    assert job.status.fresh_holders == ("ping-2",)
    job.wait("5m")
    job.ping(rid=other)
    (row,) = job.ok("report acme --json").json
    assert (row["mean_run_seconds"], row["longest_run_seconds"]) == (300, 420)


@pytest.mark.parametrize("holder", ["bot", "ping"])
def test_a_ping_never_displaces_a_holder(job, holder):
    job.define("--policy exclusive")
    job.until("03-04 01:30")
    token = job.call(catalog.CLAIM, role="triage", agent=holder).token
    job.until("03-04 02:00")
    for suffix in ("/start", "/log", "/fail", "/start", ""):
        job.ping(suffix, b"text")
        assert [(each.agent, each.token) for each in job.status.leases] == [(holder, token)]
    assert (job.status.run_due_at, job.report()) == (None, [1, 0, 1, 0])


def test_a_log_changes_nothing_but_the_history(job):
    job.until("03-04 03:00")
    job.ping("/log", b"still here")
    assert job.status.late
    assert "output ended: still here" in job.ok("roles history acme triage").out


def test_pings_attend_a_role_that_has_no_schedule(job):
    job.define("--schedule '' --sla 2h")
    job.until("03-03 11:30")
    job.ping()
    job.until("03-03 13:29")
    assert job.heard() == ["vacant", "recovered"]
