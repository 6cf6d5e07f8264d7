"""What the transcripts cannot show of alerts, chains and a team's park."""

from watchbill.fold.alerts.outbox import Refusal
from watchbill.operations.catalog import CLAIM
from watchbill.repository import layout
from watchbill.service import teams
from watchbill.store.protocol import Put


def test_a_teams_park_goes_through_every_page_and_names_what_it_could_not_read(world, monkeypatch):
    monkeypatch.setattr(teams, "ROLES_PER_REQUEST", 2)
    for role in "abcde":
        world.ok(f"roles define acme {role}")
    world.store.commit([Put(layout.role_key("acme", "c"), b"junk", None)])
    for command, status in (("park acme --for 1h", "DORMANT"), ("unpark acme", "VACANT")):
        ran = world.run(f"teams {command} --json")
        assert (ran.code, ran.json["roles"], ran.json["unreadable"]) == (3, 4, ["c"])
        assert "role c cannot be read" in ran.err
        listed = [each["status"] for each in world.run("roles list acme --json").json]
        assert listed == [status, status, "UNKNOWN", status, status]


def test_a_mistyped_team_is_neither_quiet_nor_parked(world):
    for command in ("alerts list acne", "teams park acne --for 1d", "teams unpark acne"):
        ran = world.run(command)
        assert (ran.code, ran.err) == (1, "team/acne has no roles; check the name\n")


def test_history_says_who_was_paged_and_who_acknowledged(world):
    world.ok("roles define acme db --sla-hours 1 --maintainer ash")
    world.wait("2h")
    world.ok("escalate acme")
    world.ok("alerts ack acme db --agent bo -m Mine.")
    rows = {line.split()[3]: line for line in world.ok("roles history acme db").out.splitlines()}
    assert rows["paged"].endswith("vacant: ash")
    assert rows["acknowledged"].split()[4] == "bo" and rows["acknowledged"].endswith("Mine.")


def test_doctor_follows_the_chain(world):
    world.ok("sinks add s --kind slack --url http://127.0.0.1:9/x --maintainer ash")
    world.ok("roles define acme duty --maintainer ash")
    world.ok("roles define acme db --maintainer ash --escalate-to bo,@dutty,@DB,@duty")

    def found():
        health = world.run("doctor acme --json").json
        return [
            [(each["kind"], each["detail"].split()[4]) for each in health[level] if each["role"]]
            for level in ("problems", "warnings")
        ]

    problems = [("unheard", "bo,"), ("no_such_role", "@dutty,"), ("self_addressed", "@DB,")]
    assert found() == [problems, [("unheard", "@duty,")]]
    world.ok("roles claim acme duty --agent ash")
    assert found() == [problems, []]


def test_an_alert_that_hours_or_a_teams_park_hold_back_is_not_late(world):
    world.ok("sinks add s --kind slack --url http://127.0.0.1:9/x")
    world.alter(send=lambda sink, alerts: Refusal("answered 503"))
    world.ok("roles define acme job --alert-after-failures 1 --active-hours 09:00-09:30")
    for command in ("claim acme job --agent a", "release acme job --agent a --failed"):
        world.ok(f"roles {command}")
    assert world.run("escalate acme").code == 3
    # A hold that has yet to prove itself keeps the role both HELD and failing.
    world.call(CLAIM, role="job", agent="a", session="s", supervised=True)

    def late():
        problems = world.run("check acme --json").json["problems"]
        return "undelivered" in [each["kind"] for each in problems]

    world.wait("2h")
    assert not late()
    world.ok("teams park acme --for 1h")
    world.ok("roles define acme job --active-hours ''")
    assert not late()


def test_check_leads_from_a_message_that_is_set_aside_to_its_retry(world):
    world.run("roles define acme worker --maintainer maya --max-attempts 1")
    world.run("roles claim acme worker --agent ann")
    name = world.run("inbox send acme --agent bob --to @worker job --json").json["name"]
    world.run("inbox take acme worker --agent ann")
    world.run(f"inbox return acme worker {name} --agent ann --failed")
    assert "`watchbill roles status acme worker`" in world.run("check acme").out
    assert "`watchbill inbox retry acme worker`" in world.run("roles status acme worker").out
    world.run("inbox retry acme worker")
    assert "inbox retry" not in world.run("roles status acme worker").out


def test_the_list_of_teams_shows_a_park_while_it_lasts(world):
    world.ok("roles define acme lead")
    world.ok("teams park acme --for 1h")
    assert world.ok("teams list").out.split()[-1] == "2031-03-03T10:00:00Z"
    world.wait("2h")
    assert world.ok("teams list").out.split()[-1] == "-"


def test_a_sink_for_a_team_with_no_roles_is_added_with_a_warning(world):
    world.ok("roles define acme pager")
    add = "sinks add s --replace --kind slack --url http://127.0.0.1:9/x --team"
    assert "team/acmee has no roles" in world.ok(f"{add} acmee").err
    assert "warning" not in world.ok(f"{add} acme").err
