"""Claims against a real store: races, lost replies and what a successor is told."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.world import World
from watchbill.fold.errors import NotFound, NotGranted, Unreachable
from watchbill.fold.roles.config import Policy
from watchbill.operations.catalog import (
    CLAIM,
    DEFINE,
    DELETE,
    EVICT,
    HANDOFF,
    HISTORY,
    INBOX,
    RELEASE,
    SEND,
    STATUS,
)

DOCUMENT = "---\ntype: Role\npolicy: exclusive\ncheckpoint_ref: notes/pager.json\n---\nAnswer.\n"


def lose_next_reply(world):
    def lose(name, _):
        if name == "commit":
            world.store.after = lambda *_: None
            raise Unreachable("the reply was lost")

    world.store.after = lose


def kinds(world):
    return [event.kind for event in world.call(HISTORY, role="pager")]


@pytest.mark.parametrize("ids", [20, 3, 1])
def test_of_20_racing_mutex_callers_exactly_one_wins(racing_store, tmp_path, ids):
    world, start = World(racing_store, tmp_path), threading.Barrier(20)
    world.call(DEFINE, role="pager", policy=Policy.EXCLUSIVE)

    def race(number):
        start.wait()
        try:
            return world.call(CLAIM, role="pager", agent=f"job-{number % ids}", if_free=True).token
        except NotGranted:
            return None

    with ThreadPoolExecutor(20) as pool:
        (token,) = filter(None, pool.map(race, range(20)))
    assert [lease.token for lease in world.call(STATUS, role="pager").leases] == [token]
    assert kinds(world) == ["defined", "claimed"]


@pytest.mark.parametrize("if_free", [False, True])
def test_a_claim_whose_reply_is_lost_is_retried_to_one_event_and_a_briefing(world, if_free):
    world.call(DEFINE, role="pager", document=DOCUMENT)
    claim = {"role": "pager", "agent": "ann", "request_id": "r1", "if_free": if_free}
    lose_next_reply(world)
    with pytest.raises(Unreachable):
        world.call(CLAIM, **claim)
    (lease,) = world.call(STATUS, role="pager").leases
    retried = world.call(CLAIM, **claim)
    assert (retried.token, retried.duties.strip()) == (lease.token, "Answer.")
    assert kinds(world) == ["defined", "claimed"]


@pytest.mark.parametrize(
    ("operation", "fields"),
    [
        (RELEASE, {"agent": "ann"}),
        (EVICT, {"agent": "ann"}),
        (HANDOFF, {"agent": "ann", "to": "bob"}),
        (DELETE, {}),
    ],
)
def test_a_request_that_arrives_again_leaves_the_new_tenure_alone(world, operation, fields):
    world.call(CLAIM, role="pager", agent="ann")
    first = world.call(operation, role="pager", request_id="r1", **fields)
    token = world.call(CLAIM, role="pager", agent="ann").token
    assert world.call(operation, role="pager", request_id="r1", **fields) == first
    assert token in [lease.token for lease in world.call(STATUS, role="pager").leases]


def test_a_request_id_reused_for_another_request_does_not_swallow_it(world):
    for role in ("pager", "other"):
        world.call(CLAIM, role=role, agent="ann")
        world.call(RELEASE, role=role, agent="ann", request_id="same")
        assert world.call(STATUS, role=role).status == "VACANT"


def test_a_successor_is_briefed_and_a_refresh_is_not(world):
    world.call(DEFINE, role="pager", document=DOCUMENT)
    world.call(CLAIM, role="pager", agent="ann", summary="disk alarm is open")
    world.call(SEND, sender="ash", to="@pager", topic="disk", body="x" * 9000)
    world.wait("1m")
    world.call(HANDOFF, role="pager", agent="ann", to="bob", note="Mind the disk.")
    first, second = (world.call(CLAIM, role="pager", agent="bob") for _ in range(2))
    assert (first.checkpoint_ref, first.previous_holder) == ("notes/pager.json", "ann")
    assert first.previous_summary == "disk alarm is open"
    waiting, note = first.messages
    assert (waiting.topic, len(waiting.body)) == ("disk", 4001)
    assert "Mind the disk." in note.body and "notes/pager.json" in note.body
    assert (second.token, second.duties, second.messages) == (first.token, None, None)


def test_a_retried_handoff_leaves_one_note(world):
    world.call(CLAIM, role="pager", agent="ann")
    lose_next_reply(world)
    handoff = {"role": "pager", "agent": "ann", "to": "bob", "request_id": "r1"}
    with pytest.raises(Unreachable):
        world.call(HANDOFF, **handoff)
    assert world.call(HANDOFF, **handoff).to == "bob"
    assert len(world.call(INBOX, member="bob")) == 1


def test_a_stored_grant_is_reported_even_if_the_briefing_fails(world):
    world.call(DEFINE, role="pager")

    def fail_lists(name, _):
        if name == "page":
            raise Unreachable("throttled")

    world.store.before = fail_lists
    reply = world.call(CLAIM, role="pager", agent="ann")
    assert (reply.granted, reply.messages, reply.warnings) == (
        True,
        None,
        ("no briefing: throttled",),
    )


def test_a_refused_release_creates_no_role(world):
    with pytest.raises(NotFound):
        world.call(RELEASE, role="pager", agent="ann")
    assert "commit" not in world.store.calls


def test_the_fullest_role_fits_one_dynamodb_item(world):
    for number in range(100):
        for session in "abcde":
            world.call(
                CLAIM,
                role="r" * 200,
                agent=f"{number:0200}",
                session=session * 64,
                summary="\x01" * 1000,
                request_id="q" * 64,
            )
    sizes = []
    world.store.before = lambda name, arguments: (
        name == "commit" and sizes.extend(len(getattr(each, "body", "")) for each in arguments[0])
    )
    world.call(DEFINE, role="r" * 200, policy=Policy.EXCLUSIVE)
    world.wait("2d")
    world.call(CLAIM, role="r" * 200, agent="late")
    assert 150_000 < max(sizes) < 390_000


def test_a_caller_is_told_of_a_ttl_that_was_cut_and_a_successor_who_is_unknown(world):
    world.call(DEFINE, role="pager")
    assert "lasts 24h" in world.ok("roles claim acme pager --agent ann --ttl 2d").err
    assert "check the name" in world.ok("roles handoff acme pager --agent ann --to bbo").err
