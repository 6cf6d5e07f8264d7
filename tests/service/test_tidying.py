"""Listing and deleting teams, forgetting agents, and pruning."""

import shutil
from pathlib import Path

import pytest

from tests.support.stores import TEAM_RECORDS
from tests.support.world import World
from watchbill.fold.access import Scope
from watchbill.fold.errors import BadInput, NotGranted, Unreachable
from watchbill.operations import catalog
from watchbill.repository import walks
from watchbill.repository.layout import role_key
from watchbill.repository.records import scan
from watchbill.service.keys import create_key
from watchbill.store.protocol import Put
from watchbill.store.sqlite import SqliteStore

LONG = "All hands. " * 500


@pytest.fixture(params=["sqlite", "moto"])
def world(request, tmp_path, monkeypatch):
    """Every job takes many requests, as it does for a large team."""
    monkeypatch.setattr(walks, "ITEMS_PER_REQUEST", 3)
    return World(request.getfixturevalue(f"{request.param}_store"), tmp_path / "home")


def stored(world, team="acme"):
    found = {kind: list(scan(world.store, kind.of(team))) for kind in TEAM_RECORDS}
    return {kind: items for kind, items in found.items() if items and kind != "receipt"}


def busy(world, team="acme"):
    for role in ("pager", "desk", "crew", "cook"):
        world.ok(f"roles define {team} {role} --policy exclusive --sla-hours 1 --maintainer ash")
    world.ok(f"roles claim {team} desk --agent ann")
    world.ok(f"presence beat {team} --agent ann")
    world.ok(f"file upload - team/{team}/task/fix.md", b"---\ntype: Task\nowner: ann\n---\n")
    return world.call(catalog.SEND, team=team, sender="ash", to="*", topic="t", body=LONG).name


def teams(world):
    rows = world.ok("teams list --json").json
    return [(each["team"], each["roles"], each["agents"]) for each in rows]


def test_an_operator_lists_every_team_and_a_key_only_its_own(world):
    busy(world, "Acme")
    world.ok("presence beat solo --agent bob")
    assert teams(world) == [("Acme", 4, 1), ("solo", 0, 1)]
    assert "Acme" in world.ok("teams list").out
    world.alter(key=create_key(world.ctx, "solo", Scope.READ)[0])
    assert teams(world) == [("solo", 0, 1)]


def test_teams_stored_in_format_1_are_listed(tmp_path):
    shutil.copytree(Path(__file__).parents[1] / "formats/1/sqlite", tmp_path / "old")
    store = SqliteStore(tmp_path / "old/watchbill.db")
    assert "acme" in [team for team, *_ in teams(World(store, tmp_path / "old"))]
    store.close()


@pytest.mark.parametrize("trouble", ["none", "parked", "damaged"])
def test_deleting_a_team_ends_its_incidents_and_keys_and_leaves_nothing(world, trouble):
    heard = []
    world.alter(send=lambda sink, alerts: heard.extend(alerts))
    world.ok("sinks add own --team acme --kind slack --url http://127.0.0.1:9/hook")
    busy(world)
    world.wait("2h")
    world.ok("escalate")
    opened = {alert.incident for alert in heard}
    if trouble == "parked":
        world.ok("teams park acme --for 9d")
    if trouble == "damaged":
        world.store.commit([Put(role_key("acme", "pager"), b"?", None)])
    busy(world, "other")
    other, key = stored(world, "other"), create_key(world.ctx, "acme", Scope.AGENT)[0]
    assert world.run("teams delete acme").code == 2

    reply = world.ok("teams delete acme --yes --json").json
    assert (reply["roles"], reply["keys_revoked"], reply["sinks_left"]) == (4, [key.id], ["own"])
    world.ok("escalate")
    assert {each.incident for each in heard if each.kind == "recovered"} == opened
    assert len(opened) == 4
    assert (stored(world), stored(world, "other")) == ({}, other)
    assert [team for team, *_ in teams(world)] == ["other"]
    assert "teams delete" in world.ok("audit acme").out
    assert world.run("teams delete acme --yes").code == 1


def test_a_key_that_deletes_its_team_is_told_which_keys_still_work(world):
    busy(world)
    world.alter(key=(key := create_key(world.ctx, "acme", Scope.ADMIN)[0]))
    assert f"keys still work: {key.id}" in world.ok("teams delete acme --yes").err


@pytest.mark.parametrize("commits", [2, 9, 17])
def test_a_deletion_that_was_cut_short_is_run_again(world, commits):
    busy(world)
    world.wait("10m")
    world.store.calls.clear()

    def fail(name, _):
        if world.store.calls.count("commit") > commits:
            raise Unreachable("the network is down")

    world.store.before = fail
    assert world.run("teams delete acme --yes").code == 1
    world.store.before = lambda *_: None
    world.ok("teams delete acme --yes")
    assert stored(world) == {}


def test_a_role_that_is_made_again_during_a_deletion_stays_whole(world):
    busy(world)
    part = world.call(catalog.TEAM_DELETE)
    world.ok("roles define acme cook --maintainer new")
    left = []
    while part.cursor:
        part = world.call(catalog.TEAM_DELETE, cursor=part.cursor)
        left += part.roles_left
    assert left == ["cook"]
    assert "new" in world.ok("file download team/acme/roles/cook.md -").out


@pytest.mark.parametrize("comes_back_by", ["define", "import"])
def test_a_team_that_comes_back_waits_for_a_running_hold_and_its_tokens_grow(
    world, tmp_path, comes_back_by
):
    busy(world)
    held = {"role": "pager", "agent": "old", "session": "s", "supervised": True, "ttl_seconds": 60}
    token = world.call(catalog.CLAIM, **held).token
    desk = world.ok("roles claim acme desk --agent ann --json").json["token"]
    world.ok(["export", "acme", tmp_path / "out"])
    world.ok("teams delete acme --yes")
    assert teams(world) == []
    if comes_back_by == "import":
        world.ok(["import", tmp_path / "out", "--no-holds"])
        assert teams(world) == [("acme", 4, 1)]
        assert world.call(catalog.INBOX, member="ann")[0].body == LONG
    else:
        world.ok("roles define acme pager --policy exclusive")
    assert world.ok("roles claim acme desk --agent ann --json").json["token"] > desk
    assert not world.call(catalog.STATUS, role="pager").fresh_holders
    with pytest.raises(NotGranted):
        world.call(catalog.CLAIM, role="pager", agent="new", if_free=True)
    world.wait("61s")
    assert world.call(catalog.CLAIM, role="pager", agent="new", if_free=True).token > token
    assert not any(row["unknown_seconds"] for row in world.ok("report acme --json").json)


def test_forgetting_an_agent_takes_it_off_the_roster_and_names_its_mail(world):
    busy(world)
    assert "1 message(s) still wait for ann" in world.ok("presence forget acme --agent ANN").err
    assert world.ok("presence show acme --json").json == []
    assert world.call(catalog.STATUS, role="desk").fresh_holders == ("ann",)
    assert world.run("presence forget acme --agent ann").code == 1


def days_of_shifts(world, days):
    world.ok("roles define acme pager --sla-hours 1 --maintainer ash")
    for day in range(days):
        world.call(catalog.CLAIM, role="pager", agent=f"a{day}")
        world.call(catalog.BEAT, agent=f"a{day}")
        world.wait("3h")
        world.call(catalog.SWEEP)
        world.wait("21h")


def test_pruning_changes_no_report_of_what_is_kept_and_a_longer_one_says_so(world):
    days_of_shifts(world, 20)
    world.call(catalog.SWEEP)

    def answers():
        return [
            world.call(operation, since=since)
            for operation in (catalog.REPORT, catalog.TIMELINES)
            for since in ("1h", "30h", "60h")
        ]

    before, everything = answers(), stored(world)
    planned = world.ok("prune acme --older-than 60h --dry-run --json").json
    assert stored(world) == everything
    done = world.ok("prune acme --older-than 60h --json").json
    assert done == planned | {"dry_run": False}
    assert (done["markers"], done["agents"]) == (17, 18) and done["events"] > 60
    assert answers() == before

    (long,) = world.ok("report acme --since 30d --json").json
    assert "is kept only from" in long["warnings"][0]
    assert long["since"] == world.ok("roles history acme pager --json").json[0]["at"]
    assert long["coverage"] == pytest.approx(1 / 24, abs=0.02)
    assert "is kept only from" in world.call(catalog.TIMELINES, since="30d")[0].warnings[0]
    assert world.ok("prune acme --older-than 60h --json").json["events"] == 0


def test_pruning_leaves_todays_marker_and_what_a_repair_needs(world):
    days_of_shifts(world, 2)
    world.call(catalog.SWEEP)
    world.ok("roles define acme job --policy exclusive")
    world.call(catalog.CLAIM, role="job", agent="old", session="s", supervised=True)
    world.wait("5s")
    world.ok("prune acme --older-than 1s")
    assert world.call(catalog.SWEEP).escalated == ()
    for role in ("pager", "job"):
        world.store.commit([Put(role_key("acme", role), b"?", None)])
    assert world.run("prune acme --older-than 1s").code == 3
    for role in ("pager", "job"):
        world.ok(f"roles repair acme {role}")
    with pytest.raises(NotGranted):
        world.call(catalog.CLAIM, role="job", agent="new", if_free=True)
    world.wait("2h")
    assert "pager" not in [each.role for each in world.call(catalog.SWEEP).escalated]


def test_a_shared_text_goes_with_its_last_copy_and_waiting_mail_never_goes(world):
    world.ok("presence beat acme --agent bob")
    name = busy(world)
    world.call(catalog.ARCHIVE, member="ann", name=name)
    world.wait("9d")
    assert world.ok("prune acme --older-than 1d --json").json["messages"] == 1
    assert world.call(catalog.READ, member="bob", name=name).body == LONG
    world.call(catalog.ARCHIVE, member="bob", name=name)
    world.wait("1d")
    world.ok("prune acme --older-than 1d")
    assert not {"body", "archive"} & set(stored(world))


def test_an_old_export_undoes_nothing_after_a_prune(world, tmp_path):
    name = busy(world)
    world.ok("roles define acme desk --sla-hours 1000")
    world.ok(["export", "acme", tmp_path / "out"])
    world.wait("1m")
    world.call(catalog.ARCHIVE, member="ann", name=name)
    world.ok("roles evict acme desk --agent ann")
    world.ok("roles delete acme cook")
    world.wait("1d")
    world.ok("roles claim acme desk --agent bob")
    world.wait("1m")
    world.ok("roles define acme desk --policy shared")
    world.wait("9d")
    assert world.ok("prune acme --older-than 1d --json").json["events"]
    world.run(["import", tmp_path / "out"])
    assert world.call(catalog.INBOX, member="ann") == []
    assert [(r.role, r.fresh_holders) for r in world.call(catalog.ROLES)] == [
        ("crew", ()),
        ("desk", ("bob",)),
        ("pager", ()),
    ]


def test_an_imported_document_still_follows_its_file_after_a_prune(world, tmp_path):
    (file := tmp_path / "in/team/acme/roles/pager.md").parent.mkdir(parents=True)
    file.write_text("---\ntype: Role\nsla_hours: 1000\n---\n")
    world.ok(["import", tmp_path / "in"])
    for agent in ("ann", "bob"):
        world.wait("2d")
        world.ok(f"roles claim acme pager --agent {agent}")
    world.wait("2d")
    assert world.ok("prune acme --older-than 1d --json").json["events"] == 2
    file.write_text("---\ntype: Role\nsla_hours: 900\n---\n")
    world.ok(["import", tmp_path / "in"])
    assert world.call(catalog.STATUS, role="pager").sla_hours == 900


def test_bad_input_removes_nothing(world):
    busy(world)
    everything = stored(world)
    assert [world.run(f"prune acme {each}").code for each in ("", "--older-than 0s")] == [2, 2]
    assert world.run("prune acne --older-than 1d").code == 1
    with pytest.raises(BadInput):
        world.call(catalog.TEAM_DELETE, cursor="bm9uc2Vuc2U")
    assert world.ok("prune acme --older-than 99999d --json").json["events"] == 0
    assert stored(world) == everything
