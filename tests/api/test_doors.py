"""Every operation against every kind of key, generated from the catalog."""

import msgspec
import pytest

from tests.support.http import Door
from watchbill.fold.access import Scope
from watchbill.operations.catalog import BY_PATH
from watchbill.service.keys import create_key, revoke_key

# Stated here, not read from the declarations, so that a wrong declaration fails.
NEEDS_ADMIN = {
    "park",
    "unpark",
    "evict",
    "delete",
    "repair",
    "teams/park",
    "teams/unpark",
    "teams/delete",
    "prune",
    "import",
    "export",
    "audit",
}
ACTS_AS_ONE_AGENT = {
    "claim",
    "release",
    "finish",
    "alerts/ack",
    "alerts/ack-many",
    "alerts/unack",
    "handoff",
    "beat",
    "presence/forget",
    "inbox/send",
    "inbox/archive",
    "inbox/take",
    "inbox/done",
    "inbox/collect",
    "inbox/return",
    "checkpoint/save",
    "ask",
    "answer",
    "questions/withdraw",
    "questions/collect",
}
ACTS_FOR_THE_TEAM = {"define", "inbox/retry", "sweep", "tasks/sync", "file/upload", "file/delete"}

SAMPLES = {
    **dict.fromkeys(("agent", "member", "sender"), "ann"),
    **dict.fromkeys(("topic", "body"), "hello"),
    "team": "acme",
    "role": "pager",
    "to": "bob",
    "name": "note.md",
    "path": "task/fix.md",
    "text": "---\ntype: Task\nowner: ann\nassignee: bob\n---\n",
    "until": "2031-04-01",
    "token": 1,
    "older_than_seconds": 60,
    "session": "mine",
    "question": "5f3a9c1e",
}
ALSO_NEEDED = {
    **{call: {"for_seconds": 60} for call in ("park", "teams/park")},
    "wait": {"until": "held", "role": "pager"},
}
CALLS = {path.removeprefix("/v1/"): operation for path, operation in BY_PATH.items()}


def key_of(kind, world):
    def made(scope=Scope.ADMIN, team="acme", **options):
        return create_key(world.ctx, team, scope, **options)

    match kind:
        case "none":
            return ""
        case "forged":
            return made()[1][:-64] + "0" * 64
        case "revoked":
            key, secret = made()
            revoke_key(world.ctx, key.id)
            return secret
        case "expired":
            secret = made(lifetime_seconds=60)[1]
            world.wait("61s")
            return secret
        case "other team":
            return made(team="acme2")[1]
        case "bound to this agent":
            return made(Scope.AGENT, agent_pattern="an?")[1]
        case "bound to another agent":
            return made(Scope.AGENT, agent_pattern="bob*")[1]
        case "badge":
            return made(Scope.BADGE, role="pager")[1]
        case scope:
            return made(Scope(scope))[1]


WRITES = NEEDS_ADMIN | ACTS_AS_ONE_AGENT | ACTS_FOR_THE_TEAM
# For each kind of key, the status of a refusal and the calls that get it.
REFUSED = {
    **dict.fromkeys(("none", "forged", "revoked", "expired"), (401, set(CALLS))),
    **dict.fromkeys(("other team", "badge"), (403, set(CALLS))),
    "read": (403, WRITES),
    "agent": (403, NEEDS_ADMIN),
    "bound to this agent": (403, NEEDS_ADMIN),
    "bound to another agent": (403, NEEDS_ADMIN | ACTS_AS_ONE_AGENT),
    "admin": (None, set()),
}


def test_every_write_is_classified_here():
    assert {call for call, each in CALLS.items() if each.method == "POST"} == WRITES - {
        "audit",
        "export",
    }


@pytest.mark.parametrize("kind", REFUSED)
def test_the_table(world, kind):
    door, key = Door(world), key_of(kind, world)
    refusal, refused = REFUSED[kind]
    found, wrote = {}, set()
    for call, operation in CALLS.items():
        fields = msgspec.structs.fields(operation.request)
        world.store.calls.clear()
        required = {field.name: SAMPLES[field.name] for field in fields if field.required}
        status = door.send(call, key, **required | ALSO_NEEDED.get(call, {})).status
        # A call that is let in may still find no such lease, role or file.
        found[call] = "let in" if status in (200, 404, 409) else status
        if {"commit", "merge"} & set(world.store.calls):
            wrote.add(call)
    assert found == {call: refusal if call in refused else "let in" for call in CALLS}
    assert wrote <= WRITES - refused


def test_a_key_sees_nothing_of_another_team_through_a_call_that_names_none(world):
    world.ok("roles define secret pager --sla-hours 1s")
    world.wait("1m")
    door = Door(world)
    for operation in CALLS.values():
        if not any(field.required for field in msgspec.structs.fields(operation.request)):
            response = door.raw(operation.method, operation.path)
            assert response.status == 200 and b"secret" not in response.body
    assert world.ok("roles status secret pager --json").json["escalation_due"]
