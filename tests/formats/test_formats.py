"""What users stored with any release opens whole, and what a later one stored is left alone."""

import base64
import json
import shutil
import sqlite3
from contextlib import closing
from datetime import datetime
from pathlib import Path

import pytest

from tests.support.http import Door
from tests.support.world import World
from watchbill.repository.holdings import load_index_state
from watchbill.repository.layout import Partition, presence_key, role_key
from watchbill.sinks.secret import stored_address
from watchbill.store.protocol import FORMAT
from watchbill.store.sqlite import SqliteStore

# Keys and sinks are the operator's, and the tokens of a role with seats are replaced.
NOT_EXPORTED = (
    "teams list",
    "alerts list acme --since 2031-01-01",
    "audit acme",
    "audit closed",
    "report pruned",
    "keys list",
    "sinks list",
    "check acme",
    "roles list acme",
    "roles list away",
    "roles status acme crew",
    # An export leaves out the secret of a question's link.
    "roles status jobs worker",
)


@pytest.fixture(params=range(1, FORMAT + 1), ids="format-{}".format)
def released(request):
    return Path(__file__).with_name(str(request.param))


@pytest.fixture(params=["sqlite", "dynamodb"])
def world(request, released, tmp_path):
    home = shutil.copytree(released / request.param, tmp_path / "home")
    facts = json.loads((home / "facts.json").read_text())
    if request.param == "sqlite":
        store = SqliteStore(home / "watchbill.db")
    else:
        store = request.getfixturevalue("ministack_store")
        for line in (home / "items.jsonl").read_text().splitlines():
            item = json.loads(line, object_hook=with_bytes)
            store.client.put_item(TableName=store.table, Item=item)
    world = World(store, home, datetime.fromisoformat(facts["now"]))
    world.facts = facts
    return world


def with_bytes(value):
    return {"B": base64.b64decode(value["B"])} if "B" in value else value


def narrowed(found, recorded):
    """Without the keys that later releases have added. Advice is not stored, so may change."""
    if isinstance(found, dict) and isinstance(recorded, dict):
        found = found | {"fix": recorded.get("fix")}
        return {key: narrowed(found[key], recorded[key]) for key in recorded if key in found}
    if isinstance(found, list) and isinstance(recorded, list) and len(found) == len(recorded):
        return list(map(narrowed, found, recorded))
    return found


def test_every_question_gets_the_answer_that_it_got_then(world):
    for question, recorded in world.facts["answers"].items():
        assert narrowed(world.run(f"{question} --json").json, recorded) == recorded, question


def test_a_holder_has_its_roles_mail_before_and_after_the_team_is_indexed(world, released):
    world.alter(send=lambda sink, alerts: None)
    world.ok("inbox send acme --agent bob --to @pager --topic disk Full.")
    # The recordings of formats 1 and 2 have no index of holdings.
    for indexed in (int(released.name) > 2, True):
        assert load_index_state(world.ctx, "acme").complete == indexed
        assert "disk" in [each["topic"] for each in world.ok("inbox list acme ann --json").json]
        world.run("escalate")


def all_delivered(value):
    """Outboxes are not exported."""
    return value | {"undelivered": []} if "undelivered" in value and "paged" in value else value


def test_an_export_imports_whole(released, sqlite_store, tmp_path):
    facts = json.loads((released / "sqlite/facts.json").read_text(), object_hook=all_delivered)
    world = World(sqlite_store, tmp_path, datetime.fromisoformat(facts["now"]))
    world.ok(["import", released / "export", "--no-holds"])
    for question, recorded in facts["answers"].items():
        found = world.run(f"{question} --json").json
        if question == "roles history acme pager":
            assert found.pop()["detail"] == "restored with a new token"
        if question not in NOT_EXPORTED:
            assert narrowed(found, recorded) == recorded, question


def test_the_latest_recording_has_every_kind_of_record():
    lines = Path(__file__).with_name(str(FORMAT)).joinpath("dynamodb/items.jsonl").read_text()
    kinds = {json.loads(line)["pk"]["S"].partition("#")[0] for line in lines.splitlines()}
    assert kinds == set(Partition)


def test_keys_sessions_and_tokens_carry_on(world):
    door, key = Door(world), world.facts["key"]
    (token,) = filter(None, (each["token"] for each in door.ok("status", role="pager")["leases"]))
    assert door.send("claim", key, role="pager", agent="ann", session="displaced").status == 409
    assert door.send("claim", key, role="pager", agent="bob").status == 403
    refreshed = door.send("claim", key, role="pager", agent="ann", session="current")
    assert json.loads(refreshed.body)["token"] == token


def test_waiting_alerts_and_open_incidents_carry_on(world):
    sent = []

    def send(sink, alerts):
        assert stored_address(sink, world.site.vault.get).url == "http://127.0.0.1:9/hook"
        sent.extend((each.role, each.kind) for each in alerts if sink.name == "down")

    world.alter(send=send)
    world.wait("1m")
    world.ok("roles claim acme 値班 --agent bob")
    assert world.run("escalate --json").json["escalated"] == []
    assert [kind for role, kind in sent if role == "値班"] == ["vacant", "recovered"]
    assert "seasonal" not in dict(sent)


def stamp_newer(store, key):
    if isinstance(store, SqliteStore):
        with store.transaction() as db:
            db.execute("UPDATE item SET format = ? WHERE pk = ? AND sk = ?", (FORMAT + 1, *key))
    else:
        where = {"TableName": store.table, "Key": {"pk": {"S": key[0]}, "sk": {"S": key[1]}}}
        item = store.client.get_item(**where)["Item"] | {"format": {"N": str(FORMAT + 1)}}
        store.client.put_item(TableName=store.table, Item=item)


def test_a_record_of_a_newer_format_is_refused_and_left_untouched(world):
    keys = [role_key("acme", "pager"), presence_key("acme", "zoë")]
    for key in keys:
        stamp_newer(world.store.inner, key)
    before = [(item.body, item.version, item.format) for item in map(world.store.get, keys)]
    for command in (
        "roles status acme pager",
        "roles claim acme pager --agent ann",
        "roles define acme pager --sla-hours 1",
        "roles delete acme pager",
        "presence beat acme --agent Zoë",
        "file delete team/acme/presence/zo-4771a7.md",
    ):
        ran = world.run(command)
        assert ran.code == 1 and "upgrade Watchbill" in ran.err, (command, ran)
    assert "pager" in [each["role"] for each in world.run("escalate acme --json").json["unknown"]]
    assert [(item.body, item.version, item.format) for item in map(world.store.get, keys)] == before


def test_a_sqlite_file_of_a_newer_format_is_refused_and_left_untouched(released, tmp_path):
    path = shutil.copyfile(released / "sqlite/watchbill.db", tmp_path / "watchbill.db")
    with closing(sqlite3.connect(path)) as db:
        db.execute(f"PRAGMA user_version = {FORMAT + 1}")
    before, world = path.read_bytes(), World(SqliteStore(path), tmp_path)
    for command in ("roles list acme", "roles claim acme pager --agent ann", "escalate"):
        ran = world.run(command)
        assert ran.code == 1 and "upgrade Watchbill" in ran.err
    assert path.read_bytes() == before
