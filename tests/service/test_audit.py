"""Who did what: each change by an operator, in the role's history and the team's log."""

import json

import pytest

from tests.support.http import Door
from watchbill.fold.access import Scope
from watchbill.fold.alerts.links import link_token
from watchbill.fold.audit import Actor, Via
from watchbill.fold.errors import Unreachable
from watchbill.fold.roles.role import Role
from watchbill.operations.catalog import AUDIT, DEFINE, HISTORY
from watchbill.repository.audit import audit_partition, audit_write
from watchbill.repository.layout import role_key
from watchbill.repository.records import load
from watchbill.service.alerts.incidents import ack_by_link
from watchbill.service.keys import create_key
from watchbill.store.protocol import Put

LOGIN = Actor(via=Via.STORE, name="ola@desk")
MARKER = "team/acme/roles/pager/escalations/2031-03-03.md"
HOOK = "https://hooks.example.com/T0PSECRET"


@pytest.fixture
def world(world):
    world.alter(login=lambda: LOGIN.name)
    world.ok("roles define acme pager --sla-hours 20s --maintainer ann")
    world.wait("1s")
    return world


def changes(entry):
    return {each.field: (each.old, each.new) for each in entry.changes}


def since_now(world):
    world.wait("1s")
    since = world.now.isoformat()
    return lambda **team: world.call(AUDIT, since=since, **team)


def test_raising_an_sla_names_the_key_and_both_values(world):
    key, secret = create_key(world.ctx, "acme", Scope.ADMIN, name="deploy bot")
    door = Door(world)
    world.ok("roles define acme pager --maintainer bo")
    world.wait("1s")
    assert door.send("define", secret, role="pager", sla_hours=500).status == 200

    [entry] = door.ok("audit", since="0.5s")
    assert entry["actor"] == {"via": "key", "name": "deploy bot", "key_id": key.id}
    assert (entry["action"], entry["subject"]) == ("roles define", "pager")
    assert {"field": "sla_hours", "old": "20s", "new": "500h"} in entry["changes"]
    for command in ("roles history acme pager", "audit acme"):
        *_, before, last = world.ok(command).out.splitlines()
        assert f"deploy bot (key {key.id})" in last and "sla_hours: 20s -> 500h" in last
        assert "ola@desk (login, without a key)" in before


PARKED = (None, "2031-04-01T00:00:00Z")
# The command, what comes before it, its action and one of its changes.
CHANGES = [
    ("roles park acme pager --until 2031-04-01", "", "roles park", "dormant_until", PARKED),
    (
        "roles unpark acme pager",
        "roles park acme pager --until 2031-04-01",
        "roles unpark",
        "dormant_until",
        PARKED[::-1],
    ),
    ("teams park acme --until 2031-04-01", "", "teams park", "parked_until", PARKED),
    (
        "teams unpark acme",
        "teams park acme --until 2031-04-01",
        "teams unpark",
        "parked_until",
        PARKED[::-1],
    ),
    (
        "roles evict acme pager --agent bob",
        "roles claim acme pager --agent bob",
        "roles evict",
        "leases",
        ("bob", None),
    ),
    ("roles delete acme pager", "", "roles delete", "maintainer", ("ann", None)),
    ("file delete team/acme/roles/pager.md", "", "file delete", "maintainer", ("ann", None)),
    ("file upload - team/acme/roles/pager.md", "", "file upload", "maintainer", ("ann", "cy")),
    (f"file upload - {MARKER}", "", "file upload", "marker", (None, "2031-03-03")),
]
DOCUMENT = b"---\ntype: Role\nmaintainer: cy\n---\n"


@pytest.mark.parametrize(("command", "before", "action", "field", "values"), CHANGES)
def test_each_change_is_in_the_log_and_the_history(world, command, before, action, field, values):
    if before:
        world.ok(before)
    log = since_now(world)
    world.ok(command, DOCUMENT)
    [entry] = log()
    assert (entry.action, entry.actor, changes(entry)[field]) == (action, LOGIN, values)
    [event] = [e for e in world.call(HISTORY, role="pager") if e.at == world.now and e.actor]
    assert event.actor == LOGIN and values in changes(event).values()


def test_deleting_a_marker(world):
    world.ok(f"file upload - {MARKER}", b"by hand")
    log = since_now(world)
    world.ok(f"file delete {MARKER}")
    assert [changes(entry) for entry in log()] == [{"marker": ("2031-03-03", None)}]


def test_a_repair_an_import_and_an_apply(world, tmp_path):
    (tmp_path / "roles").mkdir()
    (tmp_path / "roles" / "scribe.md").write_bytes(DOCUMENT)
    world.ok(f"export acme {tmp_path / 'out'}")
    world.store.commit([Put(role_key("acme", "pager"), b"torn", None)])
    log = since_now(world)
    world.ok("roles repair acme pager")
    world.wait("1s")
    world.ok(f"roles apply acme {tmp_path / 'roles'}")
    assert [(each.action, each.subject) for each in log()] == [
        ("roles repair", "pager"),
        ("roles define", "scribe"),
    ]
    (tmp_path / "out/team/acme").rename(tmp_path / "out/team/other")
    world.ok(f"import {tmp_path / 'out'}")
    [entry] = log(team="other")
    assert (entry.action, changes(entry)["maintainer"]) == ("import", (None, "ann"))


def test_an_acknowledgement(world):
    world.wait("1m")
    world.run("escalate acme")
    log = since_now(world)
    world.ok("alerts ack acme pager --agent ann")
    [entry] = log()
    assert entry.actor == LOGIN and changes(entry)["acknowledged"][1].startswith("by ann")


def test_agents_at_work_and_changes_of_nothing_leave_no_entry(world):
    log = since_now(world)
    for command in ("claim", "claim", "release"):
        world.ok(f"roles {command} acme pager --agent bob")
    world.ok("roles define acme pager --maintainer ann")
    world.ok("roles unpark acme pager")
    assert log() == []


def test_a_change_and_its_entry_are_one_commit_and_a_retry_adds_none(world, monkeypatch):
    log, commit = since_now(world), world.store.commit

    def lose_the_reply(writes):
        commit(writes)
        raise Unreachable("the reply was lost")

    with monkeypatch.context() as patched, pytest.raises(Unreachable):
        patched.setattr(world.store, "commit", lose_the_reply)
        world.call(DEFINE, role="pager", sla_hours=3, request_id="one")
    assert len(log()) == 1
    assert world.call(DEFINE, role="pager", sla_hours=3, request_id="one").sla_hours == 3
    assert len(log()) == 1


def test_keys_and_sinks_are_logged_without_their_secrets(world):
    log = since_now(world)

    def run(command):
        world.wait("1s")
        return world.ok(command, HOOK.encode())

    made = run("keys create acme --scope read --name wall --json").json
    rotated = run(f"keys rotate {made['id']} --json").json
    run(f"keys revoke {rotated['id']}")
    run("sinks add all --kind webhook --url -")
    run("sinks add theirs --kind webhook --url - --team rival")
    run("sinks add theirs --kind webhook --url - --team acme --replace")
    run("sinks remove all")
    assert [entry.action for entry in log()] == [
        *("keys create", "keys rotate", "keys rotate", "keys revoke"),
        *("sinks add", "sinks add", "sinks remove"),
    ]
    assert changes(log()[-1])["target"] == ("hooks.example.com", None)
    shown = world.ok("audit acme --json").out
    for secret in (made["key"][-64:], rotated["key"][-64:], "digest", "T0PSECRET", "rival"):
        assert secret not in shown


def test_a_long_log_comes_whole_and_in_order_and_since_reads_only_its_end(world):
    writes = []
    for number in range(2_500):
        world.wait("1s")
        writes.append(audit_write(world.ctx, None if number % 7 else "acme", "x", str(number)))
    for start in range(0, len(writes), 100):
        world.store.commit(writes[start : start + 100])
    assert [entry.subject for entry in world.call(AUDIT)][1:] == list(map(str, range(2_500)))
    world.store.calls.clear()
    assert len(world.call(AUDIT, since="9s")) == 10
    assert len(world.store.calls) == 2


def test_a_damaged_entry_is_reported_and_hides_no_other(world):
    world.ok("roles delete acme pager")
    first = world.store.page(audit_partition("acme")).items[0]
    world.store.commit([Put(first.key, b"torn", None)])
    ran = world.run("audit acme --json")
    actions = [entry["action"] for entry in json.loads(ran.out)]
    assert (ran.code, actions) == (1, ["unreadable", "roles delete"])


def test_a_link_is_logged_as_whom_it_was_sent_to_whatever_name_is_typed(world):
    world.wait("1m")
    world.run("escalate acme")
    role = load(world.store, role_key("acme", "pager"), Role)
    log = since_now(world)
    ack_by_link(world.ctx, link_token(role, role.incidents[0], ("ann",)), "the boss")
    [entry] = log()
    assert entry.actor == Actor(via=Via.LINK, name="ann")
    assert changes(entry)["acknowledged"][1].startswith("by the boss")
