"""The morning after: past incidents, and a report of a window that has closed."""

from tests.service.alerts.rig import Rig
from watchbill.fold.access import Scope
from watchbill.operations import catalog as op
from watchbill.operations.base import all_rows
from watchbill.repository import bulk
from watchbill.service.keys import create_key
from watchbill.store.sqlite import SqliteStore


def a_night(rig):
    """Pages at 10:01 and 10:17, acknowledged at 10:20 and held again at 10:50."""
    rig.overdue(escalate_to=("omar",))
    rig.sweep()
    rig.sweep("16m")
    rig.wait("3m")
    rig.ok("alerts ack acme pager --agent omar")
    rig.wait("30m")
    rig.claim()
    rig.sweep("1m")


def test_a_past_incident_has_its_pages_who_took_it_and_its_times(rig):
    a_night(rig)
    assert rig.call(op.ALERTS) == []
    [past] = rig.ok("alerts list acme --since 7d --json").json
    pages = [(each["at"][11:16], each["to"]) for each in past["page_log"]]
    assert pages == [("10:01", ["maya"]), ("10:17", ["omar"])]
    assert (past["seconds_to_acknowledge"], past["seconds_to_recover"]) == (19 * 60, 110 * 60)
    assert "secret" not in past
    assert " ".join(rig.ok("alerts list acme --since 7d").out.splitlines()[1].split()) == (
        "pager vacant recovered 2031-03-03T09:00:00Z 2 to maya, omar omar 19m 1h 50m "
        "is held again by ada, after 1h 50m unattended"
    )
    assert "no alerts in that time" in rig.ok("alerts list acme --since 30s").out
    assert rig.run("alerts list acme --since lately").code == 2


def test_pages_of_the_list_miss_nothing_and_a_key_sees_only_its_roles(rig, monkeypatch):
    rig.overdue(*"abcde")
    rig.sweep()
    for role in "ace":
        rig.claim(role=role)
        rig.sweep("1s")
    monkeypatch.setattr(bulk, "PAGE_BYTES", 1)
    assert [each.role for each in rig.call(op.ALERTS, since="1d")] == list("bdace")
    key = create_key(rig.ctx, "acme", Scope.READ, role_patterns=("c", "d"))[0]
    request = op.ALERTS.request(team="acme", since="1d")
    assert [each.role for each in all_rows(rig.service.with_key(key), op.ALERTS, request)] == [
        "d",
        "c",
    ]


def test_pruning_removes_past_incidents(rig):
    a_night(rig)
    rig.ok("prune acme --older-than 1h")
    assert len(rig.call(op.ALERTS, since="7d")) == 1
    rig.ok("prune acme --older-than 30s")
    assert rig.call(op.ALERTS, since="7d") == []


def test_a_list_reads_no_role_that_has_no_incident(rig):
    def items_read():
        counts = []
        rig.store.after = lambda name, given: counts.append(
            len(rig.store.inner.page(*given).items) if name == "page" else 1
        )
        assert len(rig.call(op.ALERTS, since="7d")) == 1
        rig.store.after = lambda name, given: None
        return sum(counts)

    rig.overdue()
    rig.sweep()
    few = items_read()
    rig.define(*(f"calm-{number}" for number in range(20)))
    assert items_read() == few


def test_an_imported_incident_is_listed_before_any_sweep(rig, tmp_path):
    rig.overdue()
    rig.sweep()
    rig.ok(["export", "acme", tmp_path / "out"])
    other = Rig(SqliteStore(tmp_path / "other.db"), tmp_path / "other")
    other.now = rig.now
    other.ok(["import", tmp_path / "out"])
    assert other.call(op.ALERTS) == rig.call(op.ALERTS) != []


def test_a_report_until_a_time_is_the_one_that_was_given_then(rig):
    def figures(*more):
        rows = rig.ok(["report", "acme", "--since", "2031-03-03T09:30:00Z", *more, "--json"]).json
        return [{k: v for k, v in row.items() if k not in ("at", "status")} for row in rows]

    rig.define("job", schedule="0 * * * *", sla_hours=0.25)
    rig.overdue()
    steps = (
        rig.sweep,
        lambda: rig.claim("cy", "job"),
        lambda: rig.call(op.RELEASE, role="job", agent="cy"),
        lambda: (rig.claim(), rig.sweep()),
        lambda: rig.claim("bo"),
        lambda: rig.call(op.RELEASE, role="pager", agent="ada"),
        lambda: (rig.wait("3h"), rig.sweep()),
        lambda: (rig.wait("1h"), rig.claim("di"), rig.claim("cy", "job"), rig.sweep()),
    )
    then = {}
    for step in steps:
        step()
        rig.wait("3m")
        then[rig.now.isoformat()] = figures()
        rig.wait("1m")
    for until, given in then.items():
        assert figures("--until", until) == given, until
    assert figures("--until", "2040-01-01") == figures()
    assert "until is not after since" in rig.run("report acme --until 8d").err
