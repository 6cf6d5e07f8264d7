"""What an operation asks of the store follows its work, counted in calls and items."""

import os
import random
from unittest.mock import patch

import pytest

from tests.support.crowds import add_alike_roles, add_tenures
from tests.support.http import Door
from tests.support.tally import Tally
from watchbill.documents.paths import agent_files
from watchbill.fold.alerts.heartbeat import Source
from watchbill.fold.names import agent_key
from watchbill.operations import catalog as op
from watchbill.repository import presence_files
from watchbill.repository.layout import index_state_key, role_key
from watchbill.repository.roles import SMALL_TEAM_ROLES
from watchbill.store.protocol import PAGE_ITEMS, Delete, Due, Reschedule


@pytest.fixture
def tally(world):
    counting = Tally(world.store)
    world.alter(store=counting)
    # Nothing here needs a disk flush.
    with world.store.transaction():
        yield counting


def send(world, to):
    return world.call(op.SEND, sender="bob", to=to, topic="hello", body="Hello.")


def test_a_sweep_of_one_team_does_not_rewrite_the_roles_that_were_refreshed(world, tally):
    for role in "abc":
        world.call(op.DEFINE, role=role, sla_hours=2)
    world.wait("90m")
    for role in "abc":
        world.call(op.CLAIM, role=role, agent="ann")
    tally.clear()
    assert world.call(op.SWEEP).checked == 3
    # That one is the sweep's heartbeat.
    assert tally.written == 1
    world.wait("1h")
    for written in (4, 1):
        tally.clear()
        world.call(op.SWEEP)
        assert tally.written == written


def test_a_sweep_of_one_team_mends_a_place_in_the_index_that_is_too_late(world):
    world.call(op.DEFINE, role="pager")
    item = world.store.get(role_key("acme", "pager"))
    world.store.commit([Reschedule(item.key, item.version, Due("role", item.due.at + 1))])
    world.call(op.SWEEP)
    assert world.store.get(item.key).due == item.due


def test_a_sweep_of_a_large_team_reads_its_due_roles_and_no_other_teams(world, tally):
    add_alike_roles(world, 300)
    for team in ("acme", "beta"):
        world.call(op.DEFINE, team=team, role="pager", sla_hours=1)
    world.wait("2h")
    tally.clear()
    assert [(each.team, each.role) for each in world.call(op.SWEEP).escalated] == [
        ("acme", "pager")
    ]
    assert tally.read["role"] == SMALL_TEAM_ROLES + 1 and not tally.read["index"]


@pytest.mark.parametrize("dry_run", [False, True])
def test_a_sweep_does_not_trust_the_due_times_of_a_team_that_is_not_indexed(world, tally, dry_run):
    add_alike_roles(world, SMALL_TEAM_ROLES)
    world.call(op.DEFINE, role="pager", sla_hours=1)
    item = world.store.get(role_key("acme", "pager"))
    late = Reschedule(item.key, item.version, Due("role", 2 * item.due.at))
    world.store.commit([late, Delete(index_state_key("acme"), None)])
    world.wait("2h")
    assert [each.role for each in world.call(op.SWEEP, dry_run=dry_run).escalated] == ["pager"]


def test_a_team_whose_first_roles_were_deleted_still_has_roles_to_sweep(world, tally):
    add_alike_roles(world, SMALL_TEAM_ROLES + 1)
    for number in range(SMALL_TEAM_ROLES):
        world.call(op.DELETE, role=f"deploy-service-{number:04}")
    assert world.ok("escalate acme --json").json["checked"] == 1


@pytest.mark.parametrize(
    "typed",
    ["deploy-servce-0234", "deplyo-service-0234", "eploy-service-0234", "deploy-service-0234x"],
)
def test_a_mistyped_status_finds_its_role_in_a_large_team_without_reading_it(world, tally, typed):
    add_alike_roles(world, 400)
    tally.clear()
    assert "did you mean deploy-service-0234" in str(world.call(op.STATUS, role=typed).warnings)
    assert tally.read["role"] < 1.5 * SMALL_TEAM_ROLES


def test_prune_reads_the_history_of_many_roles_once(world, tally):
    for number in range(60):
        add_tenures(world, f"job-{number}", 2)
    tally.clear()
    assert world.call(op.PRUNE, older_than_seconds=86_400).events == 0
    assert tally.read["history"] <= 60 * 5 + 1 and len(tally.calls) < 20


def test_an_export_makes_no_folders_only_to_remove_them(world, tmp_path):
    add_alike_roles(world, 5)
    with patch("os.rmdir", wraps=os.rmdir) as removed:
        world.ok(["export", "acme", tmp_path / "out"])
    # That one is where the files were staged.
    assert removed.call_count == 1


def test_an_inbox_reads_roles_only_where_there_is_mail(world, tally):
    add_alike_roles(world, 2_200)
    for number in (*range(10), 2_190, 2_199):
        send(world, f"@deploy-service-{number:04}")
    held = [f"deploy-service-{number:04}" for number in (3, 9, 1_500, 2_190, 2_199)]
    for role in held:
        world.call(op.CLAIM, role=role, agent="ann")
    tally.clear()
    assert [each.to[1:] for each in world.call(op.INBOX, member="ann")] == held[:2] + held[3:]
    assert tally.read["role"] < PAGE_ITEMS + 20


def test_alerts_reads_only_the_roles_that_have_some(world, tally):
    add_alike_roles(world, 20)
    world.call(op.DEFINE, role="pager", sla_hours=1)
    world.wait("2h")
    world.call(op.SWEEP)
    tally.clear()
    assert [each.role for each in world.call(op.ALERTS)] == ["pager"]
    assert tally.read["role"] == 1


def test_the_boards_trouble_and_roles_are_six_calls_with_the_key(world, tally):
    add_alike_roles(world, 500)
    world.call(op.SWEEP, team=None, source=Source.SCHEDULE, every_seconds=60)
    door = Door(world)
    tally.clear()
    door.ok("board/viewer")
    assert len(door.ok("board/roles")) == 500
    assert door.ok("board/alerting")["trouble"] == []
    assert len(tally.calls) == 6 and tally.read["role"] == 500


def test_the_board_and_check_agree_on_a_team_that_no_schedule_sweeps(world):
    world.call(op.DEFINE, role="pager")
    for level in ("unhealthy", "warning"):
        health = world.run("check acme --json").json
        found = [
            each["level"]
            for each in (*health["problems"], *health["warnings"])
            if each["kind"] == "schedule"
        ]
        shown = [each.level for each in world.call(op.ALERTING).findings if each.kind == "schedule"]
        assert found == shown == [level]
        world.call(op.SWEEP)


def test_one_presence_file_does_not_read_the_roster(world, tally):
    agents = [f"{job}.{n}@Host-{n % 7}" for job in ("QA", "worker", "@ops") for n in range(700)]
    for agent in agents:
        world.call(op.BEAT, agent=agent)
    for agent in agents[::97]:
        tally.clear()
        assert agent in world.call(op.DOWNLOAD, path=f"presence/{agent_key(agent)}.md").text
        assert tally.read.total() < 400 and len(tally.calls) <= 13


def test_the_search_by_slug_finds_what_the_whole_roster_gives(world, tally, monkeypatch):
    chance = random.Random(1)
    odd = {"Straße", "夜班", "task"}
    agents = {"".join(chance.choices("aZ09-_@~é", k=chance.randint(1, 5))) for _ in range(150)}
    agents |= {"a" * 46 + tail for tail in ("b", "b.", "b.c", "bc", "bcd", "bc-d")}
    for agent in agents | odd:
        world.call(op.BEAT, agent=agent)
    monkeypatch.setattr(presence_files, "AGENTS_PER_READ", 1)
    with patch.object(presence_files, "scan", wraps=presence_files.scan) as whole_roster:
        for name, agent in agent_files(agents | odd).items():
            whole_roster.reset_mock()
            assert presence_files.agent_of_file(world.ctx, "acme", name) == agent
            assert not whole_roster.called or agent in odd or name.startswith("task-")


@pytest.mark.parametrize(("members", "depth", "calls", "read"), [(90, 1, 7, 90), (3, 50, 6, 13)])
def test_a_list_of_members_reads_many_at_once_but_not_all_their_mail(
    world, tally, members, depth, calls, read
):
    for _ in range(depth):
        for number in range(members):
            send(world, f"m{number:02}")
    tally.clear()
    listed = [each.name for each in world.call(op.LIST, path="member")]
    assert listed == [f"m{number:02}/" for number in range(members)]
    assert len(tally.calls) <= calls and tally.read.total() <= read


def test_a_wait_for_own_mail_is_one_read_and_ignores_the_mail_of_roles(world, tally):
    world.call(op.CLAIM, role="desk", agent="ann")
    send(world, "@desk")
    tally.clear()
    assert not world.call(op.WAIT, until="own_mail", member="ann").met
    assert tally.calls == ["page"]
    name = send(world, "ann").name
    assert [each.name for each in world.call(op.WAIT, until="own_mail", member="ann").messages] == [
        name
    ]
