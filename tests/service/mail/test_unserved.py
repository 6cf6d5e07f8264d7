"""Held is not enough: mail must get done, and a role on demand is wanted only for its mail."""

import pytest

from watchbill.fold.inbox import Message
from watchbill.repository.mailboxes import new_message


def beat(desk, agent, activity):
    desk.world.ok(f"presence beat acme --agent {agent} --role desk --activity {activity}")


def pages(desk):
    return [each["topic"] for each in desk.listed("maya")]


def test_mail_that_is_not_done_pages_and_doing_it_recovers(desk):
    desk.define("--respond-within 1h")
    desk.claim("ann")
    desk.send("job")
    desk.take("ann")
    desk.world.wait("1h")
    assert desk.sweep() == []
    desk.world.wait("1s")
    assert desk.sweep() == desk.troubles == ["unserved"]
    assert pages(desk) == ["role-unserved-desk"]
    assert "1 message is not done" in desk.world.run("check acme").out

    desk.world.ok("roles release acme desk --agent ann")
    assert desk.sweep() == ["unserved"]
    desk.claim("ann")
    desk.do("ann")
    assert desk.sweep() == desk.troubles == []


@pytest.mark.parametrize(("sla", "minutes"), [("1m", 15), ("30m", 30)])
def test_the_default_is_the_sla_and_at_least_fifteen_minutes(desk, sla, minutes):
    desk.define(f"--sla {sla}")
    desk.send("job")
    for _ in range(minutes):
        desk.claim("ann")
        desk.world.wait("1m")
        assert desk.sweep() == []
    desk.claim("ann")
    desk.world.wait("1s")
    assert desk.sweep() == ["unserved"]


def test_it_pages_only_when_every_holder_is_stuck(desk):
    desk.define("--respond-within 10m")
    desk.claim("ann")
    desk.claim("bob", "--ttl 30m")
    beat(desk, "ann", "blocked -m 'needs an approval'")
    desk.world.wait("5m")
    beat(desk, "ann", "limited -m quota")
    desk.world.wait("6m")
    assert desk.sweep() == []
    assert "ann is limited for 11m: quota" in desk.world.ok("roles status acme desk").out
    assert "[limited for 11m: quota]" in desk.world.ok("presence show acme").out

    desk.world.wait("20m")
    assert desk.sweep() == ["unserved"]
    assert "every holder is limited (quota)" in desk.listed("maya")[0]["body"]
    beat(desk, "ann", "idle")
    assert desk.sweep() == []


def test_a_message_that_is_set_aside_pages_once_until_it_is_dealt_with(desk):
    desk.define("--max-attempts 1")
    name = desk.send("poison", "good")
    desk.claim("ann", "--ttl 1m")
    desk.take("ann")
    assert desk.sweep() == []
    desk.world.wait("61s")
    assert desk.sweep() == ["unserved"]
    desk.claim("ann")
    desk.do("ann")
    assert desk.sweep() == ["unserved"] and pages(desk) == ["role-unserved-desk"]
    desk.world.ok(f"inbox archive acme @desk {name}")
    assert desk.sweep() == []


def test_the_page_says_why_the_message_failed_for_as_long_as_that_is_known(desk):
    desk.define("--max-attempts 1")
    desk.send("first", "second")
    desk.claim("ann")
    desk.run("return", "ann", f"{desk.take('ann')['name']} --failed -m timeout")
    last = desk.fail("ann")["name"]
    desk.sweep()
    (page,) = desk.listed("maya")
    assert "2 messages are set aside after failing too often (last failure: boom)" in page["body"]
    desk.world.ok(f"inbox archive acme @desk {last}")
    assert "boom" not in desk.world.run("check acme").out


def test_notices_and_older_mail_never_count_but_can_be_taken(desk):
    desk.define("--respond-within 1m")
    for sender in ("old-hand", "watchbill"):
        facts = {"name": f"20310101-000000_{sender}_x.md", "topic": "x", "body": sender}
        message = Message(member="@desk", sender=sender, at=desk.world.now, **facts)
        desk.world.store.commit([new_message("acme", message)])
    desk.claim("ann")
    desk.world.wait("1h")
    assert desk.sweep() == []
    assert [desk.do("ann", "--reply ok") for _ in range(2)] == ["old-hand", "watchbill"]
    assert len(desk.listed("old-hand")) == 1 and desk.listed("watchbill") == []


@pytest.mark.parametrize(
    "quiet",
    [
        "roles define acme desk --respond-within never",
        "roles park acme desk --for 3h",
        "roles define acme desk --active-hours 'Mon-Fri 12:00-17:00 UTC'",
    ],
)
def test_never_parks_and_hours_apply(desk, quiet):
    desk.define("--respond-within 1m")
    desk.world.ok(quiet)
    desk.claim("ann")
    desk.send("job")
    desk.world.wait("179m")
    assert desk.sweep() == []
    desk.world.wait("3m")
    assert desk.sweep() == ([] if "never" in quiet else ["unserved"])


def test_a_role_on_demand_is_wanted_only_while_it_has_mail(desk):
    desk.define("--min-holders 0 --sla 1m")
    desk.world.wait("30d")
    assert desk.sweep() == [] and desk.status["status"] == "DORMANT"
    assert desk.world.run("check acme").code == 0
    assert "on demand" in desk.world.ok("roles list acme").out

    desk.send("job")
    desk.world.wait("1m")
    assert desk.sweep() == [] and desk.status["status"] == "VACANT"
    desk.world.wait("1s")
    assert desk.sweep() == ["vacant"]
    assert "unattended for 1m" in desk.listed("maya")[0]["body"]

    desk.claim("ann")
    desk.do("ann")
    desk.world.ok("roles release acme desk --agent ann")
    desk.world.wait("1d")
    assert desk.sweep() == [] and desk.status["status"] == "DORMANT"


def test_a_vacancy_on_demand_ends_when_its_mail_is_archived(desk):
    heard = []
    desk.world.alter(send=lambda sink, alerts: heard.extend(each.headline for each in alerts))
    desk.world.ok("sinks add ops --kind webhook --url http://127.0.0.1:9/hook")
    desk.define("--min-holders 0 --sla 1m")
    name = desk.send("job")
    desk.world.wait("2m")
    assert desk.sweep() == ["vacant"]
    desk.world.ok(f"inbox archive acme @desk {name}")
    assert desk.sweep() == []
    assert "no longer needs a holder" in heard[-1]


def test_a_role_on_demand_still_pages_for_what_it_set_aside(desk):
    desk.define("--min-holders 0 --max-attempts 1")
    desk.send("poison")
    desk.claim("ann")
    desk.fail("ann")
    desk.world.ok("roles release acme desk --agent ann")
    assert desk.status["status"] == "DORMANT"
    assert desk.sweep() == ["unserved"]


@pytest.mark.parametrize("evicted", [False, True])
def test_a_message_that_a_dead_hold_leaves_set_aside_needs_no_holder(desk, evicted):
    desk.define("--min-holders 0 --max-attempts 1 --sla 5m")
    desk.send("poison")
    desk.take("ann", f"--token {desk.supervise('ann')}")
    if evicted:
        desk.world.ok("roles evict acme desk --agent ann")
    desk.world.wait("1h")
    assert (desk.status["status"], desk.status["mail"]["oldest_at"]) == ("DORMANT", None)
    assert desk.sweep() == ["unserved"]

    desk.send("job")
    desk.world.wait("5m")
    assert (desk.status["status"], desk.status["overdue"]) == ("VACANT", False)


def test_late_mail_pages_while_the_role_is_only_offered(desk):
    desk.define("--respond-within 5m")
    desk.claim("ann")
    desk.send("job")
    desk.world.ok("roles handoff acme desk --agent ann --to bob")
    assert desk.sweep() == []
    desk.world.wait("16m")
    assert desk.sweep() == ["unserved"]
