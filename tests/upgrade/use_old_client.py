"""A program for 0.2.0, which uses all of its Python client on the service at $WATCHBILL_URL."""

import asyncio

from tests.client.tour import tour
from watchbill import AsyncClient, Client, LeaseLost
from watchbill.operations.catalog import BY_PATH


async def queue_and_lose():
    async with AsyncClient.from_env(agent="ada") as ada, AsyncClient.from_env(agent="bo") as bo:
        await ada.define("acme", "job", policy="exclusive")
        first = await ada.claim("acme", "job", if_free=True)

        async def work():
            async with bo.hold("acme", "job", wait="60s", ttl="8s") as lease:
                assert lease.token > first.token
                await bo.inbox_send("acme", "ada", "started", "")
                await asyncio.sleep(60)

        working = asyncio.create_task(work())
        while not (await ada.status("acme", "job")).waiting:
            await asyncio.sleep(0.1)
        await ada.release("acme", "job")
        assert (await ada.inbox_wait("acme", timeout="60s")).met
        await ada.evict("acme", "job", "bo")
        (loss,) = await asyncio.gather(working, return_exceptions=True)
        assert isinstance(loss, LeaseLost) and loss.facts["ending"]["cause"] == "evicted", loss
        assert (await ada.board_viewer()).team == "acme"
        assert (await ada.board_role("acme", "job")).events


if __name__ == "__main__":
    unused = set(BY_PATH) - tour(Client.from_env().backend)
    assert unused <= {"/v1/board/viewer"}, unused
    asyncio.run(queue_and_lose())
