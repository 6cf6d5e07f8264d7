"""The loop over a lease's messages, and what a taken message puts at stake."""

import asyncio
import threading

import pytest

from tests.client.test_outage import outage, renewed_until
from tests.support.serving import eventually
from watchbill import (
    AsyncClient,
    BadInput,
    Client,
    Forbidden,
    LeaseLost,
    NoMail,
    RenewalFailed,
    Stalled,
    Unreachable,
)
from watchbill.operations.catalog import TAKE

ROLE = ("acme", "reviewer")


def left(client):
    return {each.body: each.state for each in client.inbox("acme", "@reviewer")}


def replies(client):
    return [each.body for each in client.inbox("acme")]


def finished(mail, field="body"):
    """Finish every message with no reply, and give one field of each."""
    return [setattr(each, "reply", "") or getattr(each, field) for each in mail]


def test_a_turn_ends_as_its_body_says(ada, sender):
    with ada.hold(*ROLE) as lease:
        for message in lease.messages(wait=False):
            if message.body == "a":
                message.done("A")
                with pytest.raises(BadInput, match="already"):
                    message.fail()
            elif message.body == "b":
                message.fail(ValueError("é" * 500))
            else:
                message.done()
    assert (left(sender), replies(sender)) == ({"b": "set_aside"}, ["A"])


def test_an_exception_is_a_failed_attempt(ada, sender):
    with pytest.raises(ZeroDivisionError), ada.hold(*ROLE) as lease:
        for _ in lease.messages():
            raise ZeroDivisionError
    assert left(sender) == {"a": "set_aside", "b": "waiting", "c": "waiting"}


def test_a_loop_that_is_begun_again_fails_the_message_that_was_left(ada, sender):
    with ada.hold(*ROLE) as lease:
        with pytest.raises(ZeroDivisionError):
            for _ in lease.messages():
                raise ZeroDivisionError
        assert finished(lease.messages(wait=False)) == ["b", "c"]
    assert left(sender) == {"a": "set_aside"}


def test_nor_is_it_done_if_the_same_loop_is_resumed_after_an_exception(ada, sender):
    with ada.hold(*ROLE) as lease:
        mail = lease.messages(wait=False)
        with pytest.raises(ZeroDivisionError):
            for _ in mail:
                _ = 1 / 0
        assert finished(mail) == ["b", "c"]
    assert left(sender) == {"a": "set_aside"}


def test_under_asyncio_the_next_loop_fails_it_at_once_too(world, sender):
    async def work():
        async with AsyncClient(agent="ada", backend=world.service).hold(*ROLE) as lease:
            async for _ in lease.messages():
                break
            second = lease.messages()
            await anext(second)
            return left(sender)

    assert asyncio.run(work()) == {"a": "set_aside", "b": "taken", "c": "waiting"}


def test_a_cancellation_after_a_turn_has_ended_keeps_its_result(line, sender):
    answered = threading.Event()

    def hang(operation, request):
        if getattr(request, "done", None):
            answered.wait(30)
            raise Unreachable("lost")

    async def work():
        async with AsyncClient(agent="ada", backend=line).hold(*ROLE) as lease:
            with pytest.raises(TimeoutError):
                async with asyncio.timeout(None) as limit:
                    async for message in lease.messages():
                        message.reply = "result"
                        limit.reschedule(0)

    line.before = hang
    asyncio.run(work())
    answered.set()
    assert (left(sender), replies(sender)) == ({"b": "waiting", "c": "waiting"}, ["result"])


def test_a_loop_that_waits_hides_no_other_that_hangs(world, ada, line, sender, one_clock):
    def take_a_second(operation, request):
        world.wait(1 if operation is TAKE else 0)

    with pytest.raises(Stalled), ada.hold(*ROLE, ttl=3600, progress=5) as lease:
        hung = lease.messages()
        next(hung)
        assert finished(lease.messages(wait=False)) == ["b", "c"]
        line.before = take_a_second
        for _ in range(10):
            assert not list(lease.messages(wait=False))


def test_a_message_that_is_done_is_no_turn_that_hangs(world, ada, line, sender, one_clock):
    with ada.hold(*ROLE, ttl=3600, progress=5) as lease:
        kept = lease.messages()
        next(kept).done()
        line.before = lambda operation, request: world.wait(1 if operation is TAKE else 0)
        assert sum(len(finished(lease.messages(wait=False))) for _ in range(10)) == 2


def test_giving_back_leaves_the_message_and_its_checkpoint_to_a_successor(ada, sender):
    with ada.hold(*ROLE) as lease:
        for message in lease.messages():
            message.checkpoint("half")
            message.give_back()
            break
    with ada.hold(*ROLE) as lease:
        again = next(lease.messages())
    assert (again.body, again.attempt, again.last_checkpoint.text) == ("a", 2, "half")


def test_lost_replies_strand_and_repeat_nothing(ada, line, sender):
    seen = set()

    def lose_each_once(operation, request):
        if "/inbox/" in operation.path and len(seen) < 2 and request.request_id not in seen:
            seen.add(request.request_id)
            raise Unreachable("lost")

    line.after = lose_each_once
    with ada.hold(*ROLE) as lease:
        for message in lease.messages(wait=False):
            message.done(f"{message.body}{message.attempt}")
    assert sorted(replies(sender)) == ["a1", "b1", "c1"] and len(seen) == 2


def test_a_take_that_lands_after_its_loop_has_ended_strands_nothing(world, ada, line, sender):
    with ada.hold(*ROLE) as lease:
        assert finished(lease.messages(wait=False)) == list("abc")
        sender.inbox_send("acme", "@reviewer", "job", "d")
        assert world.service.call(TAKE, line.sent("inbox_take")[-1]).body == "d"
        assert finished(lease.messages(wait=False), "attempt") == [1]
    assert left(sender) == {}


@pytest.mark.parametrize("idle_keys", [0, 3])
def test_nor_does_a_take_that_is_cancelled_on_its_way_back(line, sender, idle_keys):
    taken, cancelled = threading.Event(), threading.Event()

    def delay(operation, request):
        if operation is TAKE:
            taken.set()
            cancelled.wait(30)

    async def work():
        async with AsyncClient(agent="ada", backend=line).hold(*ROLE) as lease:
            # Loops that found no mail side by side leave a key each.
            lease.open_takes.extend(map(str, range(idle_keys)))
            first = asyncio.ensure_future(anext(lease.messages()))
            await asyncio.to_thread(taken.wait, 30)
            first.cancel()
            await asyncio.wait([first])
            cancelled.set()
            return [await each.done() or each.body async for each in lease.messages(wait=False)]

    line.after = delay
    assert asyncio.run(work()) == list("abc")


def test_a_turn_that_sets_its_reply_takes_one_request(ada, line, sender):
    with ada.hold(*ROLE) as lease:
        for message in lease.messages(wait=False):
            message.reply = message.body.upper()
    assert (left(sender), replies(sender)) == ({}, list("ABC"))
    takes = line.sent("inbox_take")
    assert [each.done and each.done.reply for each in takes] == [None, *"ABC", None]
    assert not line.sent("inbox_done")


@pytest.mark.parametrize("when", ["before", "after"])
def test_a_result_outlasts_the_loss_of_the_take_that_carried_it(ada, line, sender, when):
    def lose(operation, request):
        if getattr(request, "done", None):
            raise Unreachable("lost")

    setattr(line, when, lose)
    with ada.hold(*ROLE) as lease:
        for message in lease.messages(wait=False):
            message.reply = f"{message.body}{message.attempt}"
    assert (left(sender), replies(sender)) == ({}, ["a1", "b1", "c1"])


def test_a_take_whose_message_was_archived_while_its_reply_was_lost_goes_on(ada, line, sender):
    def lose_the_first(operation, request):
        if operation.path.endswith("take") and left(sender).get("a") == "taken":
            name = sender.inbox("acme", "@reviewer")[0].name
            sender.inbox_archive("acme", name, member="@reviewer")
            raise Unreachable("lost")

    line.after = lose_the_first
    with ada.hold(*ROLE) as lease:
        assert finished(lease.messages(wait=False)) == ["b", "c"]


def test_a_reply_that_cannot_be_sent_fails_its_own_turn(ada, sender):
    with ada.hold(*ROLE) as lease:
        message = next(lease.messages())
        for reply in (4, "x" * 300_000, "\x1b" * 200_000):
            with pytest.raises(BadInput, match="reply"):
                message.reply = reply


def test_a_misspelled_reply_fails_its_own_turn(ada, sender):
    with pytest.raises(AttributeError, match="replay"), ada.hold(*ROLE) as lease:
        for message in lease.messages(wait=False):
            message.replay = "done"
    assert left(sender)["a"] == "set_aside"


def test_a_message_says_which_question_it_answers(world, ada, sender):
    with ada.hold(*ROLE) as lease:
        asked = ada.ask(*ROLE, "Ship it?")
        sender.answer(*ROLE, "yes")
        assert finished(lease.messages(wait=False), "answers") == [None] * 3 + [asked.id]


def test_an_eviction_ends_the_loop_and_marks_nothing_done(ada, sender):
    with pytest.raises(LeaseLost), ada.hold(*ROLE) as lease:
        for message in lease.messages():
            sender.evict(*ROLE, "ada")
            message.reply = "too late"
    assert set(left(sender)) == set("abc")


def test_a_release_ends_the_loop_quietly(ada, sender):
    with ada.hold(*ROLE) as lease:
        for message in lease.messages():
            message.done()
            lease.release()
    assert set(left(sender)) == set("bc")


def test_the_same_loop_under_asyncio(world, sender):
    async def work():
        client = AsyncClient(agent="ada", backend=world.service)
        async with client.hold(*ROLE) as lease:
            async for message in lease.messages(wait=False):
                await message.checkpoint(message.body)
                if message.body == "a":
                    await message.done("A")
                elif message.body == "b":
                    await message.fail("no")
                else:
                    await message.done()

    asyncio.run(work())
    assert (left(sender), replies(sender)) == ({"b": "set_aside"}, ["A"])
    assert sender.checkpoints(*ROLE)[0].text == "c"


@pytest.mark.usefixtures("one_clock")
def test_a_message_is_at_stake_from_before_its_take(world, line, ada, sender):
    with pytest.raises(RenewalFailed), ada.hold(*ROLE) as lease:
        known = [lease.at_stake]
        line.before = lambda op, _: op.path.endswith("take") and known.append(lease.at_stake)
        ada.inbox_take(*ROLE)
        assert known == [False, True]
        with outage(world, line):
            eventually(lambda: not lease.held)


@pytest.mark.usefixtures("one_clock")
def test_the_stake_lasts_through_renewals_until_the_message_is_done(world, line, ada, sender):
    with ada.hold(*ROLE) as lease:
        taken = [ada.inbox_take(*ROLE) for _ in "abc"]
        renewed_until(world, lease, lambda: len(line.sent("claim")) > 3)
        assert lease.at_stake
        for each in taken:
            ada.inbox_done(*ROLE, each.name)
        renewed_until(world, lease, lambda: not lease.at_stake)
        with pytest.raises(NoMail):
            ada.inbox_take(*ROLE)
        with outage(world, line):
            with pytest.raises(Unreachable, match="nothing was taken"):
                ada.inbox_take(*ROLE)
            assert lease.held


def test_a_take_is_refused_where_its_hold_cannot_be_told(world, sender, monkeypatch):
    claim = Client(agent="ada", backend=world.service).claim(*ROLE, if_free=True, supervised=True)
    for name in ("team", "role", "agent", "session", "token"):
        monkeypatch.setenv(f"WATCHBILL_{name.upper()}", str(getattr(claim, name)))
    in_container = Client(backend=world.service)
    with pytest.raises(Forbidden, match="cannot be reached"):
        in_container.inbox_take(*ROLE)
    sender.define(*ROLE, max_holders=2)
    assert in_container.inbox_take(*ROLE).body == "a"
