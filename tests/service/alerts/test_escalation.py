"""Which alerts a sweep raises, for whom, and how often."""

import pytest
from msgspec.structs import replace

from tests.service.alerts.rig import DOWN
from watchbill.fold.roles.role import Role
from watchbill.operations.catalog import DELETE, EVICT, RELEASE, UNPARK
from watchbill.repository import layout
from watchbill.repository.records import encode, load
from watchbill.store.protocol import DuePage, Items

PAGER = layout.role_key("acme", "pager")


@pytest.fixture(autouse=True)
def hook(rig):
    rig.sink("hook")


def test_a_silent_holder_escalates_one_sla_after_its_last_refresh(rig):
    rig.define("pager")
    rig.claim()
    assert not rig.sweep("50m").escalated
    rig.claim()
    assert not rig.sweep("1h").escalated
    rig.wait("1s")
    assert rig.ok("escalate").out.splitlines()[0] == "escalated pager -> maya"
    (notice,) = rig.inbox()
    assert notice["name"] == "20310303-105001_watchbill_role-vacant-pager.md"
    for fact in ("pager", "unattended for 1h", "last held by ada", "watchbill alerts ack"):
        assert fact in notice["body"]
    assert rig.kinds("hook") == ["vacant"]


def test_a_vacancy_escalates_once_each_utc_day_as_one_incident(rig):
    rig.overdue()
    assert [len(rig.sweep(later).escalated) for later in (0, 1, "13h58m", "59s", 1)] == [
        1,
        0,
        0,
        1,
        0,
    ]
    rig.sweep("11h")
    first, second = rig.got("hook")
    assert (first.incident == second.incident, first.id == second.id) == (True, False)
    assert len(rig.markers()) == len(rig.inbox()) == 2


def test_a_role_without_a_document_never_escalates(rig):
    rig.claim()
    assert rig.sweep("9d").escalated == rig.sweep(team="acme").escalated == ()


def test_a_dry_run_writes_and_sends_nothing(rig):
    rig.overdue("pager", "broken")
    rig.damage(layout.role_key("acme", "broken"))
    rig.store.calls.clear()
    assert "would escalate pager -> maya" in rig.run("escalate --dry-run").out
    assert not {"commit", "merge"} & set(rig.store.calls)
    assert rig.got("hook") == []


@pytest.mark.parametrize("options", [{}, {"source": "schedule", "every_seconds": 60}], ids=str)
def test_a_sweep_with_nothing_due_makes_few_store_calls(rig, options):
    rig.overdue("escalated")
    rig.define("pager", "other")
    rig.sweep()
    rig.store.calls.clear()
    rig.ok(["escalate", "--every", "1m"] if options else ["escalate"])
    # A scheduled sweep also looks whether the one before it was missed.
    assert len(rig.store.calls) == (4 if options else 3)


@pytest.mark.parametrize(
    ("maintainer", "told"),
    [
        ("maya", ("maya",)),
        (None, ("human",)),
        ("PAGER", ("PAGER", "human")),
        ("@pager", ("@pager", "human")),
        ("Ada", ("Ada", "human")),
        ("human", ("human",)),
    ],
)
def test_the_fallback_hears_when_the_maintainer_may_be_who_went_dark(rig, maintainer, told):
    rig.sink("humans", options="--maintainer Human")
    rig.define("pager", maintainer=maintainer)
    rig.claim("ada")
    assert rig.sweep("2h").escalated[0].recipients == told
    assert [len(rig.inbox(member)) for member in told] == [1] * len(told)
    assert len(rig.got("humans")) == ("human" in told)


def test_a_sink_for_one_team_or_maintainer_hears_only_of_those(rig):
    rig.sink("theirs", options="--team Other")
    rig.sink("mayas", options="--maintainer MAYA")
    rig.define("db", team="other", maintainer="omar")
    rig.overdue()
    rig.sweep()
    heard = {name: sorted(each.role for each in rig.got(name)) for name in rig.messages}
    assert heard == {"hook": ["db", "pager"], "theirs": ["db"], "mayas": ["pager"]}


def test_a_sweep_of_one_team_leaves_the_others(rig):
    rig.define("db", team="other")
    rig.overdue()
    rig.refusing["hook"] = DOWN
    assert [each.role for each in rig.sweep(team="other").escalated] == ["db"]
    rig.refusing.clear()
    assert not rig.sweep("1m", team="acme").degraded
    assert [each.role for each in rig.got("hook")] == ["pager"]


def test_names_that_look_alike_get_a_notice_each(rig):
    roles = ("on_call", "on-call", "审查", "値班", "x" * 199 + "a", "x" * 199 + "b")
    rig.overdue(*roles)
    rig.sweep()
    assert sorted(each["topic"] for each in rig.inbox()) == sorted(
        f"role-vacant-{r}" for r in roles
    )
    assert len({alert.id for alert in rig.got("hook")}) == len(roles)


def test_a_recovery_says_how_long_and_goes_to_whoever_heard_of_the_vacancy(rig):
    rig.sink("mayas", options="--maintainer maya")
    rig.overdue()
    rig.sweep()
    rig.define("pager", maintainer="omar")
    rig.wait("29m")
    rig.claim("bo")
    rig.sweep("5m")
    rig.sweep()
    vacancy, recovery = rig.got("mayas")
    assert recovery.headline.endswith("is held again by bo, after 1h 30m unattended")
    assert recovery.incident == vacancy.incident
    assert len(rig.inbox()) == 1


def test_deleting_an_escalated_role_ends_its_incident(rig):
    rig.overdue()
    rig.sweep()
    rig.call(DELETE, role="pager")
    rig.sweep()
    assert "was deleted" in rig.got("hook")[-1].headline
    assert rig.store.get(PAGER).due is None


@pytest.mark.parametrize("swept_between", [True, False])
def test_overdue_again_that_day_is_an_update_with_no_second_notice(rig, swept_between):
    rig.overdue()
    rig.sweep()
    rig.claim()
    if swept_between:
        rig.sweep()
    assert not rig.sweep("2h").escalated
    rig.sweep()
    assert rig.kinds("hook") == ["vacant", "recovered", "vacant"]
    assert len({alert.id for alert in rig.got("hook")}) == 3
    assert len(rig.markers()) == len(rig.inbox()) == 1


def test_a_contest_alerts_after_15_minutes_and_once_a_day(rig):
    rig.define("pager", policy="exclusive", sla_hours=72)
    rig.claim("ada")
    rig.contend("bo")
    counts = [rig.sweep(later).delivered for later in ("14m59s", "1s", "23h", "1h")]
    assert counts == [0, 1, 0, 1]
    assert rig.got("hook")[0].headline.endswith("contested for 15m by ada, bo")
    rig.call(EVICT, role="pager", agent="bo")
    rig.contend("cy")
    rig.sweep("1h")
    assert rig.kinds("hook")[2:] == ["recovered", "contested"]


def test_a_short_contest_alerts_nobody(rig):
    rig.define("pager", policy="exclusive")
    rig.claim("ada")
    rig.contend("bo")
    rig.wait("10m")
    rig.call(RELEASE, role="pager", agent="bo")
    assert rig.sweep("10m").delivered == 0


@pytest.mark.parametrize("damage", ["bytes", "a time without a zone"])
def test_a_damaged_role_is_reported_each_sweep_alerts_daily_and_stops_no_other(rig, damage):
    rig.overdue("pager", "sound")
    role = load(rig.store, PAGER, Role)
    naive = replace(role, written_at=role.written_at.replace(tzinfo=None))
    rig.damage(PAGER, b"\xc1" if damage == "bytes" else encode(naive))
    ran = rig.run("escalate --json")
    assert (ran.code, [each["role"] for each in ran.json["unknown"]]) == (3, ["pager"])
    assert [each["role"] for each in ran.json["escalated"]] == ["sound"]
    rig.define("later")
    assert rig.sweep("59m").unknown
    assert sorted(rig.kinds("hook")) == ["unknown", "vacant"]
    assert rig.store.get(PAGER).due.at == rig.now.timestamp() * 1000
    rig.sweep("1d")
    assert rig.kinds("hook").count("unknown") == 2


def test_an_empty_page_with_a_cursor_is_not_the_end(rig):
    rig.overdue()
    rig.define("db", team="other", sla_hours=2)
    store, empty = rig.store.inner, object()
    due, page = store.due, store.page
    store.due = lambda queue, until, after=None: (
        due(queue, until, None if after is empty else after) if after else DuePage([], empty)
    )
    store.page = lambda *where, after=None, **options: (
        page(*where, after=None if after is empty else after, **options)
        if after
        else Items([], empty)
    )
    rig.refusing["hook"] = DOWN
    assert len(rig.sweep().escalated) == len(rig.sweep("3h", team="other").escalated) == 1
    rig.refusing.clear()
    assert rig.sweep("1m", team="other").delivered == rig.sweep().delivered == 1


def test_nothing_is_sent_while_parked_and_then_one_alert(rig):
    rig.refusing["hook"] = DOWN
    rig.overdue()
    rig.sweep()
    rig.park("2031-03-07")
    rig.refusing.clear()
    assert not any(rig.sweep("1d").degraded for _ in range(3))
    assert rig.got("hook") == []
    rig.sweep("1d")
    rig.sweep("1h")
    assert [(each.kind, each.at.day) for each in rig.got("hook")] == [("vacant", 7)]
    assert rig.backlogs() == []


def test_a_park_that_ends_the_same_day_leaves_one_alert_of_a_backlog(rig):
    rig.refusing["hook"] = DOWN
    rig.overdue()
    rig.sweep()
    rig.sweep("15h")
    rig.park("2031-03-07")
    rig.sweep("1h")
    rig.refusing.clear()
    rig.call(UNPARK, role="pager")
    rig.sweep()
    assert [(each.kind, each.at.day) for each in rig.got("hook")] == [("vacant", 4)]


def test_a_backlog_waits_for_the_sweep_that_ends_its_park_when_the_index_lags(rig):
    rig.refusing["hook"] = DOWN
    rig.overdue()
    rig.sweep()
    rig.park("2031-03-05")
    rig.refusing.clear()
    due = rig.store.inner.due
    rig.store.inner.due = lambda queue, *rest: (
        DuePage([], None) if queue == layout.ROLE_QUEUE else due(queue, *rest)
    )
    rig.sweep("2d")
    rig.store.inner.due = due
    rig.sweep()
    assert [each.at.day for each in rig.got("hook")] == [5]


@pytest.mark.parametrize("vacancy_arrived", [True, False])
def test_escalated_parked_then_claimed_is_one_recovery(rig, vacancy_arrived):
    rig.refusing["hook"] = None if vacancy_arrived else DOWN
    rig.overdue()
    rig.sweep()
    rig.park("2031-04-01")
    rig.refusing.clear()
    rig.sweep("1h")
    rig.claim()
    rig.sweep()
    rig.sweep("3d")
    assert rig.kinds("hook") == ["vacant"] * vacancy_arrived + ["recovered"]


def test_a_park_ends_for_a_sink_that_could_not_be_read_at_the_time(rig):
    rig.refusing["hook"] = DOWN
    rig.overdue()
    rig.sweep()
    rig.park("2031-03-03T12:00")
    rig.sweep("1m")
    rig.damage(layout.sink_key("hook"))
    rig.sweep("2h")
    rig.refusing.clear()
    rig.sink("hook", options="--replace")
    rig.sweep("1m")
    assert rig.kinds("hook") == ["vacant"]
