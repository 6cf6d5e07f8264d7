"""Mail costs what it must: one copy of a long text, and no reads of other roles' mail."""

import math

import pytest

from tests.support.stores import TEAM_RECORDS
from tests.support.tally import Tally
from tests.support.world import World
from watchbill.fold.errors import Unreachable
from watchbill.fold.inbox import Message
from watchbill.operations.catalog import ARCHIVE, BEAT, CLAIM, DOWNLOAD, INBOX, READ, SEND
from watchbill.repository.mailboxes import new_message
from watchbill.repository.records import scan
from watchbill.store.protocol import Delete

LONG = "All hands. " * 20_000


@pytest.fixture(params=["sqlite", "moto"])
def world(request, tmp_path):
    return World(request.getfixturevalue(f"{request.param}_store"), tmp_path / "home")


def stored_bytes(world, team="acme"):
    return sum(len(item.body) for kind in TEAM_RECORDS for item in scan(world.store, kind.of(team)))


def broadcast(world, body=LONG, **fields):
    return world.call(SEND, sender="boss", to="*", topic="news", body=body, **fields)


def test_a_long_broadcast_is_stored_once_and_reads_whole_everywhere(world, tmp_path):
    for number in range(10):
        world.call(BEAT, agent=f"a{number}")
    name = broadcast(world).name
    assert stored_bytes(world) < 1.1 * len(LONG)
    assert [each.body for each in world.call(INBOX, member="a1")] == [LONG]
    assert world.call(DOWNLOAD, path=f"member/a1/inbox/{name}").text == LONG
    world.ok(f"file upload - team/acme/member/a1/inbox/{name}", LONG.encode())
    briefed = world.call(CLAIM, role="pager", agent="a1").messages
    assert briefed[0].body.startswith("All hands.")
    world.call(ARCHIVE, member="a1", name=name)
    assert world.call(READ, member="a1", name=name).body == LONG
    assert stored_bytes(world) < 1.1 * len(LONG)

    world.ok(["export", "acme", tmp_path / "out"])
    assert LONG in (tmp_path / "out/team/acme/member/a2/inbox" / name).read_text()
    for kind in TEAM_RECORDS:
        for item in list(scan(world.store, kind.of("acme"))):
            world.store.commit([Delete(item.key, None)])
    for _ in range(2):
        world.ok(["import", tmp_path / "out"])
    assert stored_bytes(world) < 1.1 * len(LONG)
    assert [each.body for each in world.call(INBOX, member="a1", archived=True)] == [LONG]


def test_a_copy_whose_text_is_lost_is_unreadable_and_not_empty(world):
    world.call(BEAT, agent="ann")
    name = broadcast(world).name
    world.store.commit([Delete(each.key, None) for each in scan(world.store, "body#acme")])
    assert "missing" in world.call(INBOX, member="ann")[0].unreadable
    assert world.run(f"inbox read acme ann {name}").code == 1


def test_a_broadcast_on_dynamodb_keeps_under_a_partitions_rate_and_resumes(moto_store, tmp_path):
    world, units = World(moto_store, tmp_path), []
    for number in range(350):
        world.call(BEAT, agent=f"a{number}")
    pauses = []

    def sleep(seconds):
        world.wait(seconds)
        pauses.append(seconds)
        if len(pauses) == 1:
            raise Unreachable("the function ran out of time")

    def count(name, arguments):
        for put in arguments[0] if name == "commit" else ():
            if put.key.partition == "inbox#acme":
                price = 2 if len(arguments[0]) > 1 else 1
                units.append((world.now, price * math.ceil((len(put.body) + 100) / 1024)))

    world.alter(sleep=sleep)
    world.store.before = count
    with pytest.raises(Unreachable):
        broadcast(world, "x" * 2000, request_id="once")
    assert broadcast(world, "x" * 2000, request_id="once").reached == len(units) == 350
    assert sum(each for _, each in units) > 1000
    for start in {at for at, _ in units}:
        assert sum(n for at, n in units if 0 <= (at - start).total_seconds() < 1) <= 1000


def test_an_inbox_reads_no_other_role_and_none_of_its_mail(world):
    def post(role, count):
        message = {"member": f"@{role}", "sender": "x", "topic": "t", "at": world.now, "body": "b"}
        world.store.commit(
            [new_message("acme", Message(name=f"{n}.md", **message)) for n in range(count)]
        )

    for number in range(10):
        world.call(CLAIM, role=f"other{number}", agent="bob")
        post(f"other{number}", 3)
    world.alter(store=(tally := Tally(world.store)))
    assert world.call(INBOX, member="ann") == []
    assert (tally.read["inbox"], tally.read["role"]) == (0, 0)
    for role in ("a-first", "z-last"):
        world.call(CLAIM, role=role, agent="ann")
        post(role, 2 if role == "z-last" else 1)
    assert [each.to for each in world.call(INBOX, member="ann")] == ["@a-first", *["@z-last"] * 2]
    tally.clear()
    assert world.call(ARCHIVE, member="ann", name="1.md").to == "@z-last"
    # It finds the first message of each of its two mailboxes, and then gets the one named.
    # It reads that message's role again, to commit with it.
    assert (tally.read["inbox"], tally.read["role"]) == (3, 3)


def test_roles_that_have_no_mail_cost_no_call_each(sqlite_store, tmp_path):
    world = World(sqlite_store, tmp_path)
    with sqlite_store.transaction():
        for number in range(200):
            world.call(CLAIM, role=f"job{number:03}", agent="ann")
    for role in ("job050", "job100-other", "job199", "other"):
        world.call(SEND, sender="bob", to=f"@{role}", topic="news", body="Hello.")
    world.store.calls.clear()
    assert [each.to for each in world.call(INBOX, member="ann")] == ["@job050", "@job199"]
    # The last call looks for mail that is set aside.
    assert len(world.store.calls) == 11


def test_the_mail_of_several_roles_is_paged_without_loss(world):
    for role in ("a", "b"):
        world.call(CLAIM, role=role, agent="ann")
        for number in range(11):
            world.call(SEND, sender="bob", to=f"@{role}", topic=f"{role}{number:02}", body=LONG)
    topics = [each.topic for each in world.call(INBOX, member="ann")]
    assert topics == [f"{role}{number:02}" for role in "ab" for number in range(11)]


def test_deleting_a_role_says_what_mail_it_strands(world):
    world.ok("roles define acme pager")
    world.ok("inbox send acme --agent ash --to @pager --topic disk 'Which disk?'")
    assert "1 message(s) to @pager now have no reader" in world.ok("roles delete acme pager").err
    assert "Which disk?" in world.ok("inbox list acme @pager --json").out
