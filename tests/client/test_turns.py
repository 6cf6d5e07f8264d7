"""A message is done only once it has been worked on, and is free only once that work has ended."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import islice

import pytest

from tests.client.test_messages import ROLE, finished, left, replies
from tests.support.serving import eventually
from watchbill import AsyncClient, BadInput, LeaseLost, Unreachable
from watchbill.operations.catalog import DONE, RETURN, TAKE


def in_a_pool(mail):
    with ThreadPoolExecutor() as pool:
        pool.map(str, (each.body for each in mail))


def after_an_exception(mail):
    numbered = enumerate(mail)
    with suppress(KeyError):
        for _, message in numbered:
            raise KeyError(message.body)
    next(numbered)


@pytest.mark.parametrize("consume", [list, in_a_pool, after_an_exception])
def test_asking_for_more_mail_marks_none_done(ada, sender, consume):
    with pytest.raises(BadInput, match="without a result"), ada.hold(*ROLE) as lease:
        consume(lease.messages(wait=False))
    assert set(left(sender)) == set("abc")


def test_nor_does_starting_a_task_for_each(world, sender):
    async def work():
        async with AsyncClient(agent="ada", backend=world.service).hold(*ROLE) as lease:
            async for message in lease.messages():
                await asyncio.wait(
                    [asyncio.create_task(asyncio.sleep(60, message.body))], timeout=0
                )

    with pytest.raises(BadInput, match="without a result"):
        asyncio.run(work())
    assert set(left(sender)) == set("abc")


def test_a_batch_finishes_its_last_message_too(ada, sender):
    with ada.hold(*ROLE) as lease:
        for message in islice(lease.messages(), 2):
            message.done()
    assert left(sender) == {"c": "waiting"}


def test_a_reply_that_comes_after_its_turn_is_refused(ada, sender):
    with ada.hold(*ROLE) as lease:
        (message := next(lease.messages())).done()
        with pytest.raises(BadInput, match="already"):
            message.reply = "late"


def test_a_message_that_always_raises_holds_up_no_other_though_the_block_catches_it(ada, sender):
    for _ in range(2):
        with ada.hold(*ROLE) as lease:
            try:
                for message in lease.messages(wait=False):
                    message.reply = {"b": "B", "c": "C"}[message.body]
            except KeyError:
                continue
    assert (left(sender), replies(sender)) == ({"a": "set_aside"}, ["B", "C"])


def test_an_interrupt_is_no_failure(ada, sender):
    with pytest.raises(KeyboardInterrupt), ada.hold(*ROLE) as lease:
        for message in lease.messages():
            raise KeyboardInterrupt(message.body)
    assert left(sender)["a"] == "waiting"


@pytest.mark.parametrize("ending", ["returns", "is interrupted", "releases", "hands off"])
def test_a_block_keeps_its_role_until_another_threads_turn_is_done(ada, sender, ending):
    begun, seen = threading.Event(), []

    def work(lease):
        for message in lease.messages():
            begun.set()
            eventually(lambda: lease.turns.closed)
            lease.wait(0.2)
            seen.append(left(sender)["a"])
            message.reply = message.body

    try:
        with ada.hold(*ROLE) as lease:
            (thread := threading.Thread(target=work, args=(lease,))).start()
            assert begun.wait(30)
            if ending == "is interrupted":
                raise KeyboardInterrupt
            if ending == "releases":
                lease.release()
            if ending == "hands off":
                lease.handoff("bo")
    except KeyboardInterrupt:
        seen.append("interrupted")
    thread.join()
    assert seen == (["taken", "interrupted"] if ending == "is interrupted" else ["taken"])
    assert (left(sender), replies(sender)) == ({"b": "waiting", "c": "waiting"}, ["a"])
    assert not sender.status(*ROLE).holding


def crash_on_the_first(lease, keep):
    mail = keep(lease.messages())
    for _ in mail:
        raise KeyError


def test_a_loop_fails_the_message_on_which_another_threads_has_raised(ada, sender):
    with ThreadPoolExecutor() as pool, ada.hold(*ROLE) as lease:
        assert pool.submit(crash_on_the_first, lease, lambda mail: mail).exception()
        assert finished(lease.messages(wait=False)) == ["b", "c"]
        assert left(sender) == {"a": "set_aside"}


def test_only_one_loop_fails_it(ada, line, sender):
    def take_meanwhile(operation, request):
        if operation is RETURN and len(line.sent("inbox_return")) <= 1:
            line.before = lambda *_: None
            assert finished(lease.messages(wait=False)) == ["b", "c"]

    with ada.hold(*ROLE) as lease:
        for _ in lease.messages():
            break
        line.before = take_meanwhile
        assert not finished(lease.messages(wait=False))
    assert len(line.sent("inbox_return")) == 1


def test_a_loop_goes_on_after_a_handoff_that_was_refused(ada, sender):
    with ada.hold(*ROLE) as lease:
        with pytest.raises(BadInput):
            lease.handoff("ada")
        assert finished(lease.messages(wait=False)) == list("abc")


def test_a_message_that_arrives_as_the_loops_close_is_given_back(ada, line, sender):
    with ada.hold(*ROLE) as lease:
        line.after = lambda operation, _: operation is TAKE and lease.turns.close()
        assert not finished(lease.messages())
        assert left(sender)["a"] == "waiting"


def test_an_outage_while_a_result_is_stored_is_no_stall(world, ada, line, sender, one_clock):
    failures = iter(range(3))

    def fail_slowly(operation, request):
        if operation is DONE and next(failures, None) is not None:
            world.wait(4)
            raise Unreachable("down")

    line.before = fail_slowly
    with ada.hold(*ROLE, ttl=3600, progress=5) as lease:
        next(lease.messages()).done()
    assert set(left(sender)) == set("bc")


def test_the_wait_has_an_end_though_a_traceback_keeps_an_idle_threads_loop(ada, sender):
    with ThreadPoolExecutor() as pool, pytest.raises(KeyError), ada.hold(*ROLE, ttl=3) as lease:
        pool.submit(crash_on_the_first, lease, enumerate).result()
    assert left(sender)["a"] == "set_aside"


def test_a_loop_leaves_alone_the_message_that_another_thread_took_with_next(ada, sender):
    with ThreadPoolExecutor() as pool, ada.hold(*ROLE) as lease:
        first = pool.submit(lambda: next(lease.messages())).result()
        assert finished(lease.messages(wait=False)) == ["b", "c"]
        pool.submit(first.done, "A").result()
    assert (left(sender), replies(sender)) == ({}, ["A"])


@pytest.mark.parametrize("ending", ["returns", "tires", "raises", "is evicted"])
def test_a_task_finishes_its_turn_or_is_cancelled_before_the_role_is_free(world, sender, ending):
    begun, seen = asyncio.Event(), []

    async def work(lease):
        async for message in lease.messages():
            begun.set()
            try:
                await asyncio.sleep(0.2 if ending == "returns" else 60)
                message.reply = "A"
            finally:
                await asyncio.sleep(0.1)
                seen.append(left(sender)["a"])

    async def block():
        try:
            async with AsyncClient(agent="ada", backend=world.service).hold(*ROLE, ttl=4) as lease:
                task = asyncio.create_task(work(lease))
                await begun.wait()
                if ending == "raises":
                    raise KeyError
                if ending == "is evicted":
                    sender.evict(*ROLE, "ada")
        except (KeyError, LeaseLost) as error:
            seen.append(type(error))
        await asyncio.wait([task])

    asyncio.run(block())
    raised = {"returns": [], "tires": [], "raises": [KeyError], "is evicted": [LeaseLost]}[ending]
    assert seen == ["taken", *raised]
    assert replies(sender) == (["A"] if ending == "returns" else [])
