"""With no seat at stake, a hold's work runs on through an outage, and its tenure resumes."""

import asyncio
from contextlib import contextmanager

import pytest

from tests.support.serving import eventually
from watchbill import (
    AsyncClient,
    Client,
    KeyRefused,
    LeaseLost,
    NotGranted,
    RenewalFailed,
    Unreachable,
)
from watchbill.client import steps
from watchbill.client.client import Lease
from watchbill.client.waiting import supervised_claim, take_turn
from watchbill.operations.catalog import CLAIM
from watchbill.operations.leases import ClaimRequest

pytestmark = pytest.mark.usefixtures("one_clock")
ROLE = ("acme", "reviewer")


@pytest.fixture(autouse=True)
def reviewer(operator):
    operator.define(*ROLE, maintainer="maya")


@contextmanager
def outage(world, line, error=None, seconds=120):
    def fail(operation, request):
        raise error or Unreachable("down")

    line.before = fail
    world.wait(seconds)
    yield
    line.before = lambda operation, request: None


def renewed_until(world, lease, done):
    def step():
        # Renewals take real time, so the clock waits for one that it would otherwise make late.
        if lease.overdue or world.now.timestamp() + 1 < lease._deadlines.overdue_at:
            world.wait(1)
        return done()

    eventually(step)


def test_the_block_runs_on_says_so_and_has_the_role_again(world, line, ada, operator, caplog):
    with ada.hold(*ROLE, summary="v2") as lease:
        with outage(world, line):
            eventually(lambda: "no seat is at stake, so the work runs on" in caplog.text)
            assert lease.held and lease.overdue and not lease.stake()
            assert operator.status(*ROLE).status == "VACANT"
        renewed_until(world, lease, lambda: "holding reviewer again" in caplog.text)
        status = operator.status(*ROLE)
        assert [(each.token, each.summary) for each in status.holding] == [(lease.token, "v2")]
        assert status.failures == 0
        assert ada.claim(*ROLE).outcome == "refreshed"
    kinds = [each.kind for each in operator.history(*ROLE)]
    assert kinds == ["defined", "claimed", "lapsed", "resumed", "released"]


def test_an_async_block_is_not_cancelled(world, line, operator):
    async def main():
        async with AsyncClient(agent="ada", backend=line).hold(*ROLE) as lease:
            with outage(world, line):
                await asyncio.sleep(0.05)
            while lease.overdue:
                world.wait(1)
                await asyncio.sleep(0.01)
            assert operator.verify(*ROLE, lease.token).valid

    asyncio.run(asyncio.wait_for(main(), 30))


def test_a_failure_just_after_the_outage_still_counts(world, line, ada, operator):
    with pytest.raises(ZeroDivisionError), ada.hold(*ROLE):
        with outage(world, line):
            pass
        raise ZeroDivisionError
    status = operator.status(*ROLE)
    assert (status.failures, status.last_failure.cause) == (1, "raised")


ON_PURPOSE = {
    "evicted": lambda operator, twin: operator.evict(*ROLE, "ada"),
    "released": lambda operator, twin: twin.release(*ROLE),
    "replaced": lambda operator, twin: twin.claim(*ROLE),
    "deleted": lambda operator, twin: operator.delete(*ROLE),
    "made again": lambda operator, twin: (operator.delete(*ROLE), operator.define(*ROLE)),
    "exclusive": lambda operator, twin: operator.define(*ROLE, policy="exclusive"),
    "a pool": lambda operator, twin: operator.define(*ROLE, max_holders=3),
}


@pytest.mark.parametrize("how", ON_PURPOSE)
def test_a_tenure_that_was_ended_on_purpose_stays_ended(world, line, ada, operator, how):
    with pytest.raises(LeaseLost), ada.hold(*ROLE) as lease:
        with outage(world, line):
            ON_PURPOSE[how](operator, Client(agent="ada", backend=world.service))
        renewed_until(world, lease, lambda: not lease.held)
    assert "resumed" not in [each.kind for each in operator.history(*ROLE)]


def test_a_revoked_key_is_no_outage(world, line, ada):
    with pytest.raises(RenewalFailed), ada.hold(*ROLE) as lease:
        assert not lease.at_stake
        with outage(world, line, KeyRefused("revoked")):
            eventually(lambda: not lease.held)


def test_a_caller_can_put_something_at_stake_and_take_it_back(world, line, ada):
    with pytest.raises(RenewalFailed), ada.hold(*ROLE) as lease:
        assert lease.stake()
        lease.unstake()
        with outage(world, line):
            assert lease.held
        renewed_until(world, lease, lambda: not lease.overdue)
        assert lease.stake()
        with outage(world, line, seconds=45):
            lease.unstake()
            assert not lease.held


def test_a_standby_under_the_same_id_puts_the_seat_at_stake(world, ada):
    assert not ada.claim(*ROLE).seat_at_stake
    standby = ClaimRequest(team="acme", role="reviewer", agent="ada", session="b", wait_seconds=1)
    with pytest.raises(Exception, match="ada"):
        world.service.call(CLAIM, standby)
    assert ada.claim(*ROLE).seat_at_stake


def test_more_holds_resume_than_the_role_remembers_lapsed_leases(world, operator):
    claims = [supervised_claim(*ROLE, f"agent-{each}", 60, None) for each in range(20)]
    tokens = [world.service.call(CLAIM, each).token for each in claims]
    world.wait(120)
    for claim, token in zip(claims, tokens, strict=True):
        own = {"agent": claim.agent, "session": claim.session, "resumes": claim.request_id}
        world.service.call(CLAIM, ClaimRequest(team="acme", role="reviewer", token=token, **own))
    status = operator.status(*ROLE)
    assert sorted(each.token for each in status.holding) == tokens
    assert not status.failing


def test_a_wait_beside_another_holder_warns_that_there_is_no_seat_limit(ada, operator):
    with operator.hold(*ROLE, wait=True) as first, ada.hold(*ROLE, wait=True) as second:
        assert not first.claim.warnings
        assert "`policy: exclusive`" in second.claim.warnings[0]


@pytest.mark.parametrize("by_itself", [True, False])
def test_holds_that_never_finish_do_not_fill_the_role(world, operator, by_itself):
    for number in range(130):
        claim = supervised_claim(*ROLE, f"agent-{number}", 86_400, None)
        world.service.call(CLAIM, claim)
        session = claim.session if by_itself else None
        Client(agent=claim.agent, session=session, backend=world.service).release(*ROLE)
    assert operator.claim(*ROLE).granted
    assert len(operator.status(*ROLE).stopping) <= 100


def test_a_full_pool_of_100_passes_a_seat_on(world, operator):
    operator.define(*ROLE, max_holders=100)
    for number in range(100):
        world.service.call(CLAIM, supervised_claim(*ROLE, f"agent-{number}", 60, None))
    operator.evict(*ROLE, "agent-7", force=True)
    assert operator.claim(*ROLE, wait=1).granted
    assert Client(agent="agent-8", backend=world.service).handoff(*ROLE, "bo").to == "bo"


@pytest.mark.parametrize("limit", [{"policy": "exclusive"}, {"max_holders": 1}])
@pytest.mark.parametrize("lapsed_first", [True, False])
def test_a_new_seat_limit_waits_for_work_that_runs_on(
    world, line, ada, operator, limit, lapsed_first
):
    with pytest.raises(LeaseLost), ada.hold(*ROLE) as lease:
        with outage(world, line, seconds=120 * lapsed_first):
            operator.define(*ROLE, **limit)
            world.wait("30d")
            assert lease.held
            with pytest.raises(NotGranted, match="ada"):
                operator.claim(*ROLE)
        renewed_until(world, lease, lambda: not lease.held)
    assert operator.claim(*ROLE).granted


def test_a_hold_that_has_heard_of_a_seat_limit_frees_its_seat_by_lapsing(
    world, line, ada, operator
):
    with pytest.raises(RenewalFailed), ada.hold(*ROLE) as lease:
        operator.define(*ROLE, max_holders=1)
        renewed_until(world, lease, lambda: operator.status(*ROLE).leases[0].refreshes >= 4)
        with outage(world, line):
            assert not lease.held
            assert operator.claim(*ROLE).granted


def test_an_answer_from_before_a_seat_limit_does_not_let_the_work_run_on(world, operator):
    grant = steps.run(take_turn(supervised_claim(*ROLE, "ada", 60, None), 0, print), world.service)
    lease = Lease(world.service, grant, print)

    def sent():
        world.wait(1)
        renewal = lease.confirm()
        return renewal, next(renewal).request

    (slow, slow_request), (quick, quick_request) = sent(), sent()
    no_limit = world.service.call(CLAIM, quick_request)
    operator.define(*ROLE, max_holders=1)
    for renewal, reply in ((slow, world.service.call(CLAIM, slow_request)), (quick, no_limit)):
        with pytest.raises(StopIteration):
            renewal.send(reply)
        assert lease.at_stake
