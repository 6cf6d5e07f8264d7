"""A page goes on until it reaches someone, and a replacement's try wakes nobody."""

import threading

import pytest

from tests.service.alerts.health import verdict, watched
from watchbill.cli.alerts.escalate import findings
from watchbill.operations.catalog import ACK, ALERTS, RELEASE
from watchbill.service.alerts.sweeper import ResidentSweeper

RESPAWN = (
    "sinks add respawn --kind github --maintainer respawn --secret dummy --url http://127.0.0.1:9 "
    "--repository acme/agents --workflow respawn.yml --ref main"
)


def narrowed(rig, *names):
    for name in names:
        rig.sink(name, options=f"--maintainer {name}")


def test_a_page_for_a_mistyped_maintainer_goes_to_the_next_step_and_the_fallback(rig):
    narrowed(rig, "maya", "deputy", "boss", "human")
    rig.overdue(maintainer="mya", escalate_to=("depty", "deputy", "boss"))
    swept = rig.ok("escalate").out
    assert "paged pager (vacant) -> human, deputy (no sink for mya, depty)" in swept
    assert [rig.kinds(each) for each in ("deputy", "human", "boss")] == [["vacant"], ["vacant"], []]
    assert "Not paged, for lack of a sink: mya, depty." in rig.got("deputy")[0].particulars
    [shown] = rig.call(ALERTS)
    assert (shown.paged, shown.unreached) == (("human", "deputy"), ("mya", "depty"))
    assert "human, deputy (no sink for mya, depty)  boss in 15m" in rig.ok("alerts list acme").out
    assert "(no sink for mya, depty)" in rig.ok("roles history acme pager").out
    assert [len(rig.inbox(each)) for each in ("mya", "depty", "deputy", "human")] == [1] * 4


def test_a_last_step_with_no_sink_pages_the_fallback(rig):
    narrowed(rig, "maya", "human")
    rig.overdue(escalate_to=("depty",))
    rig.sweep()
    assert rig.kinds("human") == []
    rig.sweep("15m")
    assert rig.kinds("human") == ["vacant"]


def test_a_page_that_went_nowhere_says_so(rig):
    narrowed(rig, "maya")
    rig.overdue(maintainer="mya")
    rig.sweep()
    assert "nobody (no sink for mya, human)" in rig.ok("alerts list acme").out
    assert rig.ok("report acme --json").json[0]["pages"] == 0


@pytest.mark.parametrize("command", ["check acme", "doctor acme"])
@pytest.mark.parametrize("chain", [{"maintainer": "mya"}, {"escalate_to": ("depty",)}])
def test_a_name_with_no_sink_is_unhealthy_before_any_page(rig, command, chain):
    watched(rig)
    narrowed(rig, "maya")
    rig.define("pager", **chain)
    assert verdict(rig, command) == (3, ["unheard"], [])
    rig.sink("all")
    assert verdict(rig, command) == (0, [], [])


def test_a_role_with_no_chain_needs_a_sink_for_the_sweepers_fallback(rig):
    narrowed(rig, "maya")
    rig.ok("roles define acme pager")
    watched(rig)
    assert verdict(rig) == (3, ["unheard"], [])
    rig.alter(fallback="maya")
    watched(rig)
    rig.alter(fallback="human")
    assert verdict(rig) == (0, [], [])


@pytest.mark.parametrize("other_sink", ["", "--team other"])
def test_a_team_with_no_sinks_pages_inboxes_a_step_at_a_time(rig, other_sink):
    if other_sink:
        rig.sink("theirs", options=f"{other_sink} --maintainer zed")
    watched(rig)
    rig.define("pager", escalate_to=("deputy",))
    assert verdict(rig)[0] == 0
    rig.sweep("61m")
    assert [len(rig.inbox(each)) for each in ("maya", "deputy", "human")] == [1, 0, 0]
    assert rig.call(ALERTS)[0].paged == ("maya",)


@pytest.fixture
def replaced(rig):
    rig.ok(RESPAWN)
    rig.sink("email", "sns")
    return rig


def test_people_hear_nothing_of_a_vacancy_that_a_replacement_fills(replaced):
    rig = replaced
    rig.overdue(maintainer="respawn", escalate_to=("lead",))
    rig.sweep()
    rig.claim("respawn-1")
    rig.sweep("1m")
    assert (rig.kinds("respawn"), rig.kinds("email"), rig.call(ALERTS)) == (["vacant"], [], [])


@pytest.mark.parametrize("chain", [("lead",), (), ("@nobody",)])
def test_people_hear_once_the_replacement_has_had_its_time(replaced, chain):
    rig = replaced
    rig.overdue(maintainer="respawn", escalate_to=chain)
    rig.sweep()
    rig.sweep("14m")
    assert rig.kinds("email") == []
    rig.sweep("1m")
    rig.claim()
    rig.sweep()
    assert rig.kinds("email") == ["vacant", "recovered"]


def fail_once(rig):
    rig.claim()
    rig.call(RELEASE, role="pager", agent="ada", failed=True)


def test_trouble_that_starts_no_replacement_goes_straight_to_the_next_step(rig):
    rig.ok(RESPAWN)
    narrowed(rig, "lead")
    rig.define("pager", maintainer="respawn", escalate_to=("lead",), alert_after_failures=1)
    fail_once(rig)
    rig.sweep()
    assert (rig.kinds("respawn"), rig.kinds("lead")) == ([], ["failing"])


def test_the_report_counts_incidents_and_pages(rig):
    rig.define("pager", escalate_to=("deputy",))
    for _ in range(2):
        rig.sweep("130m")
        rig.sweep("15m")
        rig.call(ACK, role="pager", agent="maya")
        rig.claim()
        rig.sweep()

    def counts(since):
        [row] = rig.ok(f"report acme --since {since} --json").json
        return row["incidents"], row["pages"]

    assert (counts("1d"), counts("10m")) == ((2, 4), (1, 1))
    rig.sweep("130m")
    assert counts("1d") == (3, 5)


def test_the_log_of_serve_has_every_step(rig):
    lines = []
    rig.overdue(escalate_to=("deputy",), escalate_after=10)
    sweeper = ResidentSweeper(
        rig.ctx, threading.Event(), 3600, lambda reply: lines.extend(findings(reply))
    )
    sweeper.judge()
    rig.wait(11)
    sweeper.judge()
    assert lines == ["escalated pager -> maya", "paged pager (vacant) -> deputy"]


def test_a_required_role_needs_a_holder_that_has_taken_it_up(rig):
    watched(rig)
    rig.define("pager")
    rig.ok("roles claim acme pager --agent ada")
    rig.ok("roles handoff acme pager --agent ada --to boo")
    assert verdict(rig, "check acme --require pager") == (3, ["required"], [])
    assert "it is kept for boo, who has yet" in rig.run("check acme --require pager").out
    rig.ok("roles claim acme pager --agent boo")
    assert verdict(rig, "check acme --require pager") == (0, [], [])
