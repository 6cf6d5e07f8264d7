"""Mail and checkpoints through export, import, backup, prune and keys that are limited to roles."""

import json

import pytest

from tests.support.http import Door
from tests.support.world import World
from watchbill.fold.access import Scope
from watchbill.service.deployment import Deployment
from watchbill.service.keys import create_key

pytestmark = pytest.mark.parametrize("desk", ["sqlite_store"], indirect=True)

REF = "team/acme/member/ann/continuity/role-desk/latest.json"


def busy(desk):
    """One message each is set aside, done, taken with a checkpoint, and waiting."""
    desk.define("--max-attempts 1")
    desk.send("poison " * 400, "quick", "slow", "last")
    desk.claim("ann")
    desk.fail("ann")
    desk.do("ann", "--reply fine")
    desk.take("ann")
    desk.save("ann", "half of slow")
    desk.world.ok("presence beat acme --agent ann --role desk --activity blocked -m 'a: \"b\"'")


def seen(desk):
    questions = ("checkpoint list acme desk", "presence show acme", "inbox list acme zed")
    answers = [desk.world.ok(f"{each} --json").json for each in questions]
    status = {key: desk.status[key] for key in ("mail", "checkpoint", "troubles")}
    return answers, status, desk.listed(), desk.listed(options="--archived")


def test_an_export_brings_all_of_it_back(desk, tmp_path):
    busy(desk)
    before = seen(desk)
    desk.world.ok(["export", "acme", tmp_path / "out"])
    desk.world.ok("teams delete acme --yes")
    for _ in range(2):
        desk.world.ok(["import", tmp_path / "out", "--no-holds"])
        assert seen(desk) == before

    desk.world.ok("roles release acme desk --agent ann")
    desk.claim("bob")
    assert desk.take("bob")["checkpoint"]["text"] == "half of slow"
    desk.world.ok("inbox retry acme desk")
    desk.world.ok(["import", tmp_path / "out"])
    assert [each["state"] for each in desk.listed()] == ["waiting", "taken", "waiting"]


def test_prune_keeps_undone_mail_and_the_checkpoints_in_use(desk, tmp_path):
    busy(desk)
    desk.save("ann", "nearly all of slow")
    # An import stores a long text apart, which only a message that names it keeps alive.
    desk.world.ok(["export", "acme", tmp_path / "out"])
    desk.world.ok("teams delete acme --yes")
    desk.world.ok(["import", tmp_path / "out"])
    desk.world.wait("30d")
    assert desk.world.ok("prune acme --older-than 1d --json").json["checkpoints"] == 1
    assert desk.claim("bob")["checkpoint"]["text"] == "nearly all of slow"
    assert [each["body"][:6] for each in desk.listed()] == ["poison", "slow", "last"]
    desk.world.ok("inbox retry acme desk")
    assert [desk.take("bob")["checkpoint"] for _ in range(2)][1]["text"] == "nearly all of slow"


def fleet(tmp_path, ref=REF, **snapshot):
    (tmp_path / "team/acme/roles").mkdir(parents=True, exist_ok=True)
    (tmp_path / "team/acme/roles/relay.md").write_text(
        f"---\ntype: Role\ncheckpoint_ref: {ref}\n---\n"
    )
    file = tmp_path / REF
    file.parent.mkdir(parents=True, exist_ok=True)
    facts = {"agent": "ann", "objective": "Ship it", "created_at": "2031-03-01T09:00:00.5Z"}
    file.write_text(json.dumps(facts | snapshot))
    return file


def test_import_follows_checkpoint_ref_and_never_undoes_a_later_checkpoint(desk, tmp_path):
    def latest():
        return desk.world.ok("checkpoint show acme relay --json").json

    file = fleet(tmp_path)
    for _ in range(2):
        assert desk.world.ok(["import", tmp_path, "--json"]).json["not_ours"] == 0
        assert (latest()["text"], latest()["agent"], latest()["number"]) == (
            file.read_text(),
            "ann",
            1,
        )
    fleet(tmp_path, objective="Ship the next", created_at="2031-03-02T09:00:00Z")
    desk.world.ok(["import", tmp_path])
    assert "Ship the next" in desk.world.ok("roles claim acme relay --agent bob").out

    desk.world.ok("checkpoint save acme relay - --agent bob", b"mine")
    fleet(tmp_path, created_at="2031-03-04T09:00:00Z")
    for wait in ("0.1s", "3d"):
        desk.world.wait(wait)
        desk.world.ok(["import", tmp_path])
        assert latest()["text"] == "mine"


def test_a_reference_that_leads_nowhere_or_outside_is_named(desk, tmp_path):
    (tmp_path / "secret.json").write_text('{"agent": "x", "created_at": "2031-01-01"}')
    fleet(tmp_path, ref="team/acme/member/ann/continuity/../../../../../secret.json")
    assert "it is missing" in desk.world.ok(["import", tmp_path]).err
    fleet(tmp_path).write_text("{")
    ran = desk.world.run(["import", tmp_path])
    assert ran.code == 3 and "not a continuity snapshot" in ran.err
    assert desk.world.run("checkpoint show acme relay").code == 1


def test_a_key_for_other_roles_reaches_none_of_it(desk):
    busy(desk)
    key = create_key(desk.world.ctx, "acme", Scope.AGENT, role_patterns=("pub-*",))[1]
    door, name = Door(desk.world), desk.listed()[0]["name"]
    holder = {"role": "desk", "agent": "ann"}
    calls = {
        "inbox/take": holder,
        "inbox/done": holder | {"name": name},
        "inbox/retry": {"role": "desk", "name": name},
        "inbox/read": {"member": "@desk", "name": name},
        "checkpoint/save": holder | {"text": "mine"},
        "checkpoints": {"role": "desk"},
        "wait": {"until": "reply", "role": "desk", "name": name},
        "inbox/send": {"sender": "ann", "to": "@desk", "body": "hello"},
    }
    assert {door.send(call, key, **fields).status for call, fields in calls.items()} == {403}
    # A reply is as private as the role that wrote it.
    for member in ("ann", "zed"):
        assert json.loads(door.send("inbox", key, member=member).body) == []


def test_a_key_cannot_act_as_the_service(desk):
    key = create_key(desk.world.ctx, "acme", Scope.AGENT)[1]
    forged = {
        "path": "member/maya/inbox/20310303-090000_Watchbill_role-vacant-desk.md",
        "text": "x",
    }
    door = Door(desk.world)
    assert door.send("file/upload", key, **forged).status == 403
    assert door.send("claim", key, role="desk", agent="watchbill").status == 403


def restore(desk, tmp_path, between, new_home):
    desk.world = world = World(Deployment(tmp_path / "a").service.context.store, tmp_path / "a")
    desk.define()
    desk.send("first", "second")
    desk.claim("ann")
    desk.claim("bob")
    first = desk.take("ann")
    world.ok(["backup", tmp_path / "saved"])
    between(first)
    if new_home:
        home = tmp_path / "b"
        desk.world = World(Deployment(home).service.context.store, home)
    desk.world.store.close()
    desk.world.ok(["restore", tmp_path / "saved", "--replace"])


def test_a_restore_leaves_each_message_with_whoever_has_it_now(desk, tmp_path):
    def move_on(first):
        desk.run("done", "ann", first["name"])
        desk.take("ann")

    restore(desk, tmp_path, move_on, new_home=False)
    assert desk.take("bob")["body"] == "first"
    assert desk.nothing_for("bob")


def test_in_a_new_home_no_message_is_given_while_unknown_work_may_have_it(desk, tmp_path):
    restore(desk, tmp_path, lambda first: desk.take("bob"), new_home=True)
    assert desk.run("take", "ann").code == 4
    assert desk.world.run("roles claim acme desk --agent cy").code == 4
    desk.world.wait("2m")
    desk.claim("cy")
    assert desk.take("cy")["last_failure"] is None
