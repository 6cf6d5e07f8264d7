"""Trouble that must reach someone, and must be closed again, whatever an agent or a clock does."""

from datetime import timedelta

import pytest

from tests.support.http import Door
from watchbill.fold.access import Scope
from watchbill.fold.errors import BadInput, LeaseLost
from watchbill.operations import catalog
from watchbill.repository import layout
from watchbill.service.keys import create_key

PAGER = layout.role_key("acme", "pager")
MARKER = "roles/pager/escalations/2031-03-03.md"


@pytest.fixture(autouse=True)
def hook(rig):
    rig.sink("hook")


@pytest.fixture
def bot(rig):
    """Calls with an agent key that is bound to `bot`, and gives the HTTP status."""
    door, (_, key) = Door(rig), create_key(rig.ctx, "acme", Scope.AGENT, agent_pattern="bot")
    return lambda name, **fields: door.send(name, key, **fields).status


def run(rig, **report):
    held = {"role": "pager", "agent": "ada", "session": "hold"}
    token = rig.call(catalog.CLAIM, **held, supervised=True, ttl_seconds=60).token
    rig.call(catalog.FINISH, **held, token=token, **report)


def incidents(rig):
    """For each incident, the kinds of its alerts."""
    found = {}
    for alert in rig.got("hook"):
        found.setdefault(alert.incident, []).append(alert.kind)
    return list(found.values())


def test_a_crash_loop_alerts_once_fails_the_check_and_recovers(rig):
    rig.define("pager")
    for _ in range(5):
        run(rig, failure="exited", exit_code=9)
        rig.sweep("1m")
    assert "3 tenures in a row have failed, the last by ada (exit code 9)" in rig.inbox()[0]["body"]
    checked = rig.run("check acme --json")
    assert (checked.code, checked.json["problems"][0]["kind"]) == (3, "failing")
    rig.claim()
    rig.sweep("29m")
    assert incidents(rig) == [["failing"]]
    rig.sweep("1m")
    assert incidents(rig) == [["failing", "recovered"]]


def test_holds_that_vanish_alert_with_no_further_write(rig):
    rig.define("pager", alert_after_failures=1)
    rig.claim(session="hold", supervised=True, ttl_seconds=60)
    rig.sweep("61s")
    assert "(vanished)" in rig.got("hook")[0].headline


def test_a_contender_left_alone_is_told_and_counts_for_nothing(rig):
    rig.define("pager", policy="exclusive", sla_hours=24)
    rig.claim("ada")
    rig.contend("bo")
    rig.sweep("10m")
    rig.call(catalog.RELEASE, role="pager", agent="ada")
    rig.wait("10m")
    assert "Claim it again by 2031-03-03T09:25:00Z" in rig.inbox("bo")[0]["body"]
    assert rig.run("check acme --require pager").code == 3
    assert rig.call(catalog.REPORT)[0].coverage == 0.5
    rig.claim("bo")
    assert rig.run("check acme --require pager").code == 0


def test_a_late_copy_of_a_claim_or_refresh_begins_no_tenure_after_its_release(rig):
    for request_id in ("claim", "refresh"):
        rig.claim(request_id=request_id)
    rig.call(catalog.RELEASE, role="pager", agent="ada")
    rig.call(catalog.FINISH, role="pager", agent="ada", session="hold", claim_id="never landed")
    for request_id in ("claim", "refresh", "never landed"):
        with pytest.raises(LeaseLost, match="released already"):
            rig.claim(request_id=request_id)
    assert rig.claim(request_id="new").outcome == "granted"


def test_a_mistyped_mutex_names_the_near_match(rig):
    rig.define("pager", policy="exclusive")
    with pytest.raises(BadInput, match=r"did you mean pager\?"):
        rig.claim(role="pagr", if_free=True)
    assert [each.role for each in rig.call(catalog.ROLES)] == ["pager"]


@pytest.mark.parametrize("line", ["policy: exclusive", "sla_hours: 1s"])
def test_an_agent_key_cannot_oust_another_by_writing_the_missing_document(rig, bot, line):
    token, text = rig.claim().token, f"---\ntype: Role\n{line}\n---\n"
    assert bot("define", role="pager", document=text) == 403
    assert bot("file/upload", path="roles/pager.md", text=text) == 403
    assert rig.call(catalog.VERIFY, role="pager", token=token).valid
    assert bot("define", role="pager", maintainer="maya") == 200
    assert bot("claim", role="own", agent="bot") == bot("define", role="own", document=text) == 200


@pytest.mark.parametrize(
    "line", ["dormant_until: 2999-01-01", "sla_hours: 9000", "alert_after_failures: never"]
)
def test_an_agent_key_cannot_create_a_role_that_never_alerts(rig, bot, line):
    text = f"---\ntype: Role\n{line}\n---\n"
    assert bot("define", role="pager", document=text) == 403
    assert rig.call(catalog.DEFINE, role="pager", document=text).registered


@pytest.mark.parametrize("notice", [None, "file", "message", "to someone else"])
def test_a_marker_by_hand_leaves_exactly_one_notice(rig, bot, notice):
    rig.overdue()
    assert bot("file/upload", path=MARKER, text="escalated") == 200
    if notice == "file":
        path = "member/maya/inbox/20310303-100100_bot_role-vacant-pager.md"
        assert bot("file/upload", path=path, text="It is vacant.") == 200
    elif notice:
        to = "maya" if notice == "message" else "bot"
        assert bot("inbox/send", sender="bot", to=to, topic="role-vacant-pager", body="") == 200
    rig.sweep()
    rig.sweep("1m")
    senders = [each["sender"] for each in rig.inbox()]
    assert senders == ["bot" if notice in ("file", "message") else "watchbill"]
    assert rig.kinds("hook") == ["vacant"]


def test_a_contest_that_lapses_recovers(rig):
    rig.define("pager", policy="exclusive")
    rig.claim("ada")
    rig.run("roles claim acme pager --agent bo --ttl 20m")
    rig.sweep("15m")
    rig.sweep("6m")
    assert incidents(rig) == [["contested", "recovered"]]


@pytest.mark.parametrize("mend", [catalog.REPAIR, catalog.DEFINE])
def test_a_damaged_role_tells_its_maintainer_and_keeps_its_incident_through_repair(rig, mend):
    rig.overdue()
    rig.sweep()
    rig.damage(PAGER)
    rig.sweep("1d")
    assert [each["topic"] for each in rig.inbox()] == ["role-vacant-pager", "role-unknown-pager"]
    rig.call(mend, role="pager")
    rig.claim()
    rig.sweep()
    assert incidents(rig) == [["vacant", "recovered"], ["unknown", "recovered"]]
    assert rig.store.get(layout.incident_key("acme", "pager")) is None


def test_a_refresh_by_a_fast_clock_alerts_and_is_mended_with_its_lease(rig):
    rig.define("pager", sla_hours=24)
    token = rig.claim().token
    rig.wait("1h")
    rig.claim()
    rig.now -= timedelta(minutes=58)
    assert "in the future" in rig.sweep(team="acme").unknown[0].error
    assert rig.call(catalog.REPAIR, role="pager").status == "HELD"
    assert rig.claim().token == token
    rig.sweep()
    assert incidents(rig) == [["unknown", "recovered"]]


def test_a_marker_from_a_fast_clock_leaves_one_notice_a_day(rig):
    rig.wait("13h")
    rig.define("pager", sla_hours=0.1)
    rig.sweep("2h5m")
    rig.now -= timedelta(hours=1)
    rig.call(catalog.DELETE, role="pager")
    rig.define("pager", sla_hours=0.1)
    days = [rig.now.day for _ in range(30) if rig.sweep("5m").escalated]
    assert days == [3, 4]
