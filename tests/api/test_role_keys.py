"""Keys that are limited to some roles, against every operation in the catalog, and rotation."""

import json

import msgspec
import pytest

from tests.api.test_doors import ALSO_NEEDED, CALLS, SAMPLES
from tests.support.http import Door
from tests.support.stores import TEAM_RECORDS
from watchbill.fold.access import Scope
from watchbill.fold.alerts.outbox import Refusal
from watchbill.operations.catalog import HANDOFF, INBOX, SEND
from watchbill.repository.records import scan
from watchbill.repository.role_filter import RoleFilter
from watchbill.service.keys import create_key

# Stated here, so that a new operation is either refused or shown to leak nothing.
WHOLE_TEAM = {"sweep", "export", "import", "audit", "teams/park", "teams/unpark"}
WHOLE_TEAM |= {"teams/delete", "prune"}
HIDDEN = "payroll"


@pytest.fixture
def limited(world):
    """Two roles, each with history, a marker, an incident, a backlog, a notice and mail."""
    world.ok("sinks add hook --kind webhook --url -", b"https://hooks.example.com/x")
    world.alter(send=lambda sink, alerts: Refusal("down"))
    for role in ("pager", HIDDEN):
        world.ok(f"roles define acme {role} --sla-hours 1 --maintainer ann")
        world.call(SEND, sender="bob", to=f"@{role}", topic="hello", body="hello")
    world.wait("2h")
    world.run("escalate acme")
    for role in ("pager", HIDDEN):
        world.ok(f"roles claim acme {role} --agent ann")
    world.ok("presence beat acme --agent ann")
    return create_key(world.ctx, "acme", Scope.ADMIN, role_patterns=["PAGE?", "web-*"])[1]


def stored(world):
    items = (item for each in TEAM_RECORDS for item in scan(world.store, each.of("acme")))
    return [item for item in items if HIDDEN in item.key.sort]


def fields_of(call, **chosen):
    fields = msgspec.structs.fields(CALLS[call].request)
    required = {field.name: SAMPLES[field.name] for field in fields if field.required}
    return required | ALSO_NEEDED.get(call, {}) | chosen


def test_no_operation_shows_or_changes_another_role(world, limited):
    door, before, refused, telling = Door(world), stored(world), set(), set()
    for call in sorted(CALLS, key=lambda call: CALLS[call].method):
        response = door.send(call, limited, **fields_of(call))
        assert HIDDEN.encode() not in response.body, call
        if response.status == 403:
            refused.add(call)
        elif CALLS[call].method == "GET":
            whole = door.send(call, **fields_of(call))
            telling |= {call} if HIDDEN.encode() in whole.body else set()
    assert refused == WHOLE_TEAM & set(CALLS)
    assert stored(world) == before
    assert telling >= {"roles", "alerts", "backlogs", "report", "inbox", "agents", "board/roles"}


def test_every_operation_that_can_name_another_role_is_refused(world, limited):
    naming = {
        "role": [HIDDEN],
        "roles": [["pager", HIDDEN]],
        "member": [f"@{HIDDEN}"],
        "path": [
            f"roles/{HIDDEN}.md",
            f"roles/{HIDDEN}/leases/ann.md",
            f"roles/{HIDDEN}/escalations/2031-03-03.md",
            f"member/@{HIDDEN}/inbox/20310303-090000_bob_hello.md",
        ],
    }
    asked = [
        (call, fields_of(call, **{field: value}))
        for call, operation in CALLS.items()
        for field in naming.keys() & set(operation.request.__struct_fields__)
        for value in naming[field]
        if call != "files" and (call, field) != ("wait", "member")
        if (call, value) != ("file/upload", naming["path"][1])
    ]
    folders = [f"roles/{HIDDEN}/{each}" for each in ("", "leases", "revisions", "escalations")]
    asked += [("files", {"path": path}) for path in (*folders, f"member/@{HIDDEN}/inbox")]
    asked += [
        ("file", {"path": f"roles/{HIDDEN}/revisions/1.md"}),
        ("wait", {"until": "mail", "member": f"@{HIDDEN}"}),
        ("inbox/send", fields_of("inbox/send", to=f"@{HIDDEN}")),
        ("inbox/send", fields_of("inbox/send", topic=f"role-vacant-{HIDDEN}")),
    ]
    door = Door(world)
    world.store.calls.clear()
    assert [each for each in asked if door.send(each[0], limited, **each[1]).status != 403] == []
    assert not {"commit", "merge"} & set(world.store.calls)


@pytest.mark.parametrize("name", [f"@{HIDDEN}", f"@{HIDDEN.upper()} ", "@no-such-role"])
def test_no_name_leads_to_another_roles_mailbox_or_holder(world, limited, name):
    document = f'---\ntype: Role\nescalate_to: [bo, "{name}"]\n---\n'
    beat = f'---\ntype: Presence\nagent: "{name}"\n---\n'
    asked = [
        ("define", {"role": "web-1", "maintainer": name}),
        ("define", {"role": "pager", "escalate_to": ["bo", name]}),
        ("define", {"role": "web-1", "document": document}),
        ("file/upload", {"path": "roles/web-1.md", "text": document}),
        ("file/upload", {"path": "presence/x.md", "text": beat}),
        ("handoff", {"role": "pager", "agent": "ann", "to": name}),
        ("claim", {"role": "pager", "agent": name}),
        ("beat", {"agent": name}),
        ("inbox/send", {"sender": name}),
    ]
    door = Door(world)
    world.store.calls.clear()
    answers = [door.send(call, limited, **fields_of(call, **own)).status for call, own in asked]
    assert answers == [403] * len(asked)
    assert not {"commit", "merge"} & set(world.store.calls)


def test_a_chain_may_name_the_keys_own_roles_and_keep_what_an_operator_put_there(world, limited):
    world.ok(f"roles define acme pager --maintainer @{HIDDEN}")
    changed = Door(world).send("define", limited, role="pager", escalate_to=["@web-1"])
    assert (changed.status, json.loads(changed.body)["maintainer"]) == (200, f"@{HIDDEN}")


def test_handoff_notes_and_notices_by_hand_belong_to_their_role(world, limited):
    for role in ("pager", HIDDEN):
        world.call(HANDOFF, role=role, agent="ann", to="cy", note="The runbook has moved.")
        world.call(SEND, sender="bob", to="cy", topic=f"role-vacant-{role}", body="Nobody is on.")
    world.call(SEND, sender="bob", to="cy", topic="handoff-tips", body="Leave a note.")
    door, hidden = Door(world), [e for e in world.call(INBOX, member="cy") if HIDDEN in e.topic]
    seen = json.loads(door.send("inbox", limited, member="cy").body)
    topics = {each["topic"] for each in seen if each["to"] == "cy"}
    assert topics == {"handoff-pager", "role-vacant-pager", "handoff-tips"}
    reads = [door.send("inbox/read", limited, member="cy", name=each.name) for each in hidden]
    assert [each.status for each in reads] == [403, 403]


def test_folders_and_suggestions_leave_other_roles_out(world, limited):
    door = Door(world)

    def names(path):
        return [each["name"] for each in json.loads(door.send("files", limited, path=path).body)]

    assert names("roles") == ["pager.md", "pager/"]
    assert names("member") == ["@pager/", "ann/"]
    assert ["pager" in name for name in names("member/ann/inbox")] == [True]
    near = create_key(world.ctx, "acme", Scope.READ, role_patterns=["payrol"])[1]
    assert HIDDEN.encode() in door.send("status", role="payrol").body
    assert HIDDEN.encode() not in door.send("status", near, role="payrol").body


@pytest.mark.parametrize("backwards", [False, True])
@pytest.mark.parametrize("limit", [1, 2, 50])
def test_pages_lose_nothing_and_no_cursor_names_another_role(world, limit, backwards):
    names = [f"{number:02}-{'x' if number % 7 < 2 else 'y'}" for number in range(20)]
    for name in names:
        world.ok(f"roles define acme {name}")
    key, _ = create_key(world.ctx, "acme", Scope.READ, role_patterns=["*x"])
    store, found, after = RoleFilter(world.store, key), [], None
    while True:
        items, after = store.page("role#acme", after=after, limit=limit, backwards=backwards)
        found += [item.key.sort for item in items]
        assert len(items) <= limit and (after or "x").endswith("x")
        if after is None:
            break
    assert found == sorted((name for name in names if name.endswith("x")), reverse=backwards)


def test_a_rotated_key_keeps_its_limits_and_the_old_one_ends_after_the_overlap(world):
    door = Door(world)
    made = "keys create acme --scope agent --name ci --agent 'a*' --role p* --role q --expires 30d"
    old = world.ok(f"{made} --json").json
    world.wait("10d")
    new = world.ok(f"keys rotate {old['id']} --overlap 1h --json").json
    kept = ("name", "team", "scope", "agent_pattern", "role_patterns")
    assert [new[each] for each in kept] == ["ci", "acme", "agent", "a*", ["p*", "q"]]
    assert new["expires_at"] == "2031-04-12T09:00:00Z"

    def answers():
        return [door.send("roles", key["key"]).status for key in (old, new)]

    assert answers() == [200, 200]
    world.wait("61m")
    assert answers() == [401, 200]
    assert f"rotate {new['id']} instead" in world.run(f"keys rotate {old['id']}").err


def test_rotation_neither_extends_a_key_nor_revives_a_revoked_one(world):
    brief = world.ok("keys create acme --scope read --expires 1h --json").json
    new = world.ok(f"keys rotate acme {brief['id']} --json").json
    assert new["overlap_until"] == brief["expires_at"]
    world.ok(f"keys revoke {new['id']}")
    assert "is revoked" in world.run(f"keys rotate {new['id']}").err


def test_an_empty_pattern_makes_no_key(world):
    assert "is empty" in world.run("keys create acme --scope read --role ''").err
    assert world.ok("keys list --json").json == []
