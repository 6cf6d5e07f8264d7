"""`AsyncClient`: the same methods, and a hold that no cancellation can leak."""

import asyncio
import inspect
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.serving import eventually
from watchbill import AsyncClient, Client, LeaseLost, NotGranted, Stalled
from watchbill.operations.catalog import CLAIM, FINISH

pytestmark = pytest.mark.anyio
ROLE = ("acme", "deployer")


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(params=["store", "serve"])
def connect(request):
    """Makes a client of either kind, on a real clock."""
    where = ()
    if request.param == "serve":
        served = request.getfixturevalue("served")
        where = (served.url, served.key())

    def make(kind, agent):
        return kind(*where, agent=agent) if where else kind.from_env(agent=agent)

    make(Client, "operator").define(*ROLE, policy="exclusive")
    return make


async def until(condition):
    async with asyncio.timeout(20):
        while not condition():
            await asyncio.sleep(0.005)


async def hold_for_ever(client, entered=None):
    async with client.hold(*ROLE, wait=True):
        if entered:
            entered.set()
        await asyncio.Event().wait()


async def cancel(task):
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task


def left(operator):
    found = operator.status(*ROLE)
    return [*found.fresh_holders, *(each.agent for each in (*found.waiting, *found.stopping))]


def test_it_has_the_methods_of_the_client():
    names = {name for name in dir(Client) if not name.startswith("_")}
    assert names == {name for name in dir(AsyncClient) if not name.startswith("_")}
    for name in names - {"hold", "export_rows", "from_env"}:
        plain, awaited = getattr(Client, name), getattr(AsyncClient, name)
        assert inspect.iscoroutinefunction(awaited) and not inspect.iscoroutinefunction(plain)
        assert inspect.signature(plain) == inspect.signature(awaited)
    holds = (inspect.signature(kind.hold).parameters for kind in (Client, AsyncClient))
    assert next(holds) == next(holds)


async def test_calls_pages_and_errors(connect):
    async with connect(AsyncClient, "ada") as ada, connect(AsyncClient, "bo") as bo:
        token = (await ada.claim(*ROLE)).token
        with pytest.raises(NotGranted):
            await bo.claim(*ROLE, wait=0.05)
        assert [(each.status, each.waiting) for each in await bo.roles("acme")] == [("HELD", ())]
        assert len([row async for row in ada.export_rows("acme")]) == len(await ada.export("acme"))
        mail = asyncio.create_task(bo.inbox_wait("acme"))
        await ada.inbox_send("acme", "bo", "hello", str(token))
        assert (await mail).messages[0].body == str(token)


async def test_cancelled_in_the_queue(connect):
    operator = connect(Client, "operator")
    operator.claim(*ROLE)
    async with connect(AsyncClient, "ada") as ada:
        for waiting in (hold_for_ever(ada), ada.claim(*ROLE, wait=True)):
            task = asyncio.create_task(waiting)
            await until(lambda: left(operator) == ["operator", "ada"])
            await asyncio.sleep(0.05)
            await cancel(task)
            assert left(operator) == ["operator"]
    operator.release(*ROLE)
    await asyncio.sleep(0.1)
    assert left(operator) == []


@pytest.mark.parametrize(
    ("hook", "operation"), [("before", CLAIM), ("after", CLAIM), ("before", FINISH)]
)
async def test_cancelled_while_a_call_is_on_its_way(line, operator, hang, hook, operation):
    reached, threads = threading.Event(), []

    def stall(asked, request):
        if asked is operation:
            threads.append(threading.current_thread())
            reached.set()
            hang.wait()

    async def work():
        async with AsyncClient(agent="ada", backend=line).hold(*ROLE):
            pass

    setattr(line, hook, stall)
    task = asyncio.create_task(work())
    await until(reached.is_set)
    # A second cancellation must not cut the clean-up short.
    for _ in range(2):
        task.cancel()
        await asyncio.sleep(0)
    if operation is FINISH:
        assert not task.done()
        hang.set()
    await cancel(task)
    hang.set()
    threads[0].join()
    assert left(operator) == []


async def test_cancelled_in_the_block(connect):
    operator, entered = connect(Client, "operator"), asyncio.Event()
    async with connect(AsyncClient, "ada") as ada:
        task = asyncio.create_task(hold_for_ever(ada, entered))
        await entered.wait()
        await cancel(task)
    assert left(operator) == [] and not operator.status(*ROLE).failures


async def test_cancelled_after_any_number_of_turns_of_the_loop(connect):
    operator = connect(Client, "operator")

    async def work():
        async with ada.hold(*ROLE, wait=True):
            await asyncio.sleep(0)

    async with connect(AsyncClient, "ada") as ada:
        for turns in range(0, 120, 2):
            task = asyncio.create_task(work())
            for _ in range(turns):
                await asyncio.sleep(0)
            task.cancel()
            await asyncio.wait([task])
            assert task.cancelled() or task.result() is None
            assert left(operator) == []


async def test_a_loss_interrupts_the_block_before_the_next_renewal(connect):
    operator, losses = connect(Client, "operator"), []
    async with connect(AsyncClient, "ada") as ada, asyncio.timeout(10):
        with pytest.raises(LeaseLost) as raised:
            async with ada.hold(*ROLE, on_loss=losses.append) as lease:
                operator.evict(*ROLE, "ada")
                await asyncio.Event().wait()
    assert losses == [raised.value] and lease.ending.cause == "evicted"
    assert asyncio.current_task().cancelling() == 0
    assert left(operator) == []


async def test_a_cancellation_that_comes_with_a_loss_is_kept(line, operator):
    async def work():
        ada = AsyncClient(agent="ada", backend=line)
        async with ada.hold(*ROLE, progress=0.01, on_loss=lambda loss: task.cancel()):
            await asyncio.Event().wait()

    await asyncio.wait([task := asyncio.create_task(work())])
    assert task.cancelled()


async def test_a_stall_interrupts_the_block_and_is_a_failure(line, operator):
    with pytest.raises(Stalled):
        async with AsyncClient(agent="ada", backend=line).hold(*ROLE, progress=0.01):
            await asyncio.Event().wait()
    assert operator.status(*ROLE).last_failure.cause == "stalled"


async def test_it_outlasts_its_ttl_and_its_own_release_is_no_loss(connect):
    async with connect(AsyncClient, "ada") as ada, ada.hold(*ROLE, ttl=3) as lease:
        assert not await lease.wait(3.2)
        await ada.release(*ROLE)
        assert await lease.wait()
        await asyncio.sleep(0.01)


async def test_looping_workers_take_turns(connect):
    operator, turns = connect(Client, "operator"), []

    async def work(name):
        async with connect(AsyncClient, name) as client:
            while len(turns) < 20:
                async with client.hold(*ROLE, wait=True):
                    turns.append(name)
                    await until(lambda: len(turns) >= 20 or len(left(operator)) == 4)

    await asyncio.gather(*map(work, "abcd"))
    assert [turns[:20].count(name) for name in "abcd"] == [5] * 4


def test_looping_threads_take_turns(connect):
    operator, turns = connect(Client, "operator"), []

    def work(name):
        with connect(Client, name) as client:
            while len(turns) < 20:
                with client.hold(*ROLE, wait=True):
                    turns.append(name)
                    eventually(lambda: len(turns) >= 20 or len(left(operator)) == 4)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, "abcd"))
    assert [turns[:20].count(name) for name in "abcd"] == [5] * 4
