from contextlib import suppress

import msgspec
import pytest

from tests.support.world import World
from watchbill.fold.errors import NotFound, Unreachable
from watchbill.fold.roles.config import Policy
from watchbill.operations.catalog import ARCHIVE, BEAT, CLAIM, DEFINE, INBOX, READ, RELEASE, SEND
from watchbill.repository.layout import Partition, message_key
from watchbill.store.protocol import Put


def send(world, to, body="hello", **fields):
    return world.call(SEND, sender="ash", to=to, topic="note", body=body, **fields)


def bodies(world, member, **fields):
    return [message.body for message in world.call(INBOX, member=member, **fields)]


@pytest.fixture
def world(racing_store, tmp_path):
    return World(racing_store, tmp_path)


def test_a_message_waits_until_it_is_archived_and_can_still_be_read(world):
    name = send(world, "Ann").name
    assert name == "20310303-090000_ash_note.md"
    assert (bodies(world, "ann"), bodies(world, "an")) == (["hello"], [])
    world.call(ARCHIVE, member="ann", name=name)
    assert (bodies(world, "ann"), bodies(world, "ann", archived=True)) == ([], ["hello"])
    assert world.call(READ, member="ann", name=name).body == "hello"
    with pytest.raises(NotFound):
        world.call(ARCHIVE, member="ann", name=name)


def test_messages_of_one_second_and_topic_are_all_kept_in_inbox_and_archive(world):
    world.call(ARCHIVE, member="ann", name=send(world, "ann", "first").name)
    for name in [send(world, "ann", body).name for body in ("second", "third")]:
        world.call(ARCHIVE, member="ann", name=name)
    assert sorted(bodies(world, "ann", archived=True)) == ["first", "second", "third"]


def test_a_role_message_goes_to_its_holder_and_then_to_the_successor(world):
    world.call(DEFINE, role="Reviewer", policy=Policy.EXCLUSIVE)
    world.call(CLAIM, role="reviewer", agent="ann")
    send(world, "ann", "private")
    sent = send(world, "@reviewer")
    assert (sent.to, sent.reached, sent.warnings) == ("@Reviewer", 1, ())
    assert (bodies(world, "ann"), bodies(world, "bob")) == (["private", "hello"], [])
    world.call(RELEASE, role="reviewer", agent="ann")
    world.call(CLAIM, role="reviewer", agent="bob")
    assert (bodies(world, "ann"), bodies(world, "bob")) == (["private"], ["hello"])
    world.call(ARCHIVE, member="bob", name=sent.name)
    assert bodies(world, "@reviewer") == []


def test_a_contender_neither_sees_nor_archives_the_roles_mail(world):
    world.ok("roles define acme reviewer --policy exclusive")
    world.ok("roles claim acme reviewer --agent ann")
    assert world.run("roles claim acme reviewer --agent bob").code == 4
    name = send(world, "@reviewer").name
    assert bodies(world, "bob") == []
    with pytest.raises(NotFound):
        world.call(ARCHIVE, member="bob", name=name)


def test_the_sender_is_told_of_a_vacancy_and_of_a_likely_typo(world):
    world.call(DEFINE, role="reviewer")
    assert "is vacant" in send(world, "@reviewer").warnings[0]
    assert "did you mean reviewer?" in send(world, "@reviwer").warnings
    assert "never sent a beat" in send(world, "nobody").warnings[0]
    assert "never sent a beat" in send(world, "review").warnings[0]
    assert "send it to @reviewer" in send(world, "Reviewer").warnings[0]


def test_a_broadcast_reaches_everyone_who_is_not_stale(world):
    for agent, later in (("stale", "2h"), ("idle", "23h"), ("live", "1m")):
        world.call(BEAT, agent=agent)
        world.wait(later)
    assert send(world, "*").reached == 2
    assert [len(bodies(world, agent)) for agent in ("stale", "idle", "live")] == [0, 1, 1]


@pytest.mark.parametrize("to", ["ann", "*"])
@pytest.mark.parametrize("lost", [1, 2, 3])
def test_a_send_that_is_retried_leaves_one_copy(world, to, lost):
    world.call(BEAT, agent="ann")

    def lose_a_reply(name, _):
        if name == "commit" and world.store.calls.count("commit") == lost:
            raise Unreachable("the reply was lost")

    world.store.after = lose_a_reply
    for _ in range(2):
        world.wait("5s")
        with suppress(Unreachable):
            send(world, to, request_id="r1")
    assert bodies(world, "ann") == ["hello"]


def test_a_damaged_message_shows_as_such_and_hides_no_other(world):
    send(world, "ann")
    world.store.commit([Put(message_key(Partition.INBOX, "acme", "ann", "0.md"), b"?", None)])
    ran = world.run("inbox list acme ann")
    assert ran.code == 1 and "damaged" in ran.out and "hello" in ran.out


@pytest.mark.parametrize("agent", ["@", "@acme/platform", "@ann"])
def test_an_agent_id_may_start_with_an_at_sign(world, agent):
    for each in (agent, "bob"):
        world.call(BEAT, agent=each)
    world.call(CLAIM, role="pager", agent=agent)
    send(world, "*", "to all")
    send(world, "@pager", "to the role")
    assert (bodies(world, agent), bodies(world, "bob")) == (["to all", "to the role"], ["to all"])


@pytest.mark.parametrize("to", ["ann", "@pager"])
def test_a_page_of_messages_fits_a_lambda_reply(world, to):
    world.call(CLAIM, role="pager", agent="ann")
    for _ in range(8):
        send(world, to, "\x01" * 160_000)
    page = world.service.call(INBOX, INBOX.request(team="acme", member="ann"))
    assert len(msgspec.json.encode(page)) < 3_000_000
    assert len(bodies(world, "ann")) == 8
