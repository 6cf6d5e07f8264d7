"""`Client.hold`, and so the loop that `watchbill hold` uses, on a clock that the test steps."""

import queue
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pytest

from tests.support.serving import eventually
from watchbill import (
    BadInput,
    Client,
    KeyRefused,
    LeaseLost,
    NotGranted,
    RenewalFailed,
    Unreachable,
    Unreadable,
)
from watchbill.client import steps
from watchbill.client.deadlines import Deadlines
from watchbill.client.waiting import supervised_claim, take_turn
from watchbill.operations.catalog import CLAIM, FINISH

pytestmark = pytest.mark.usefixtures("one_clock", "operator")


def kinds(client):
    return [event.kind for event in client.history("acme", "deployer")][1:]


def failing(operation, error, times=None):
    calls = count()

    def hook(asked, request):
        if asked is operation and (times is None or next(calls) < times):
            raise error

    return hook


def renewal(world, lease, seconds=15):
    world.wait(seconds)
    eventually(lambda: lease._deadlines.sent == world.now.timestamp())


@pytest.mark.parametrize("seconds", [0.5, 4, 60, 86_400])
def test_a_term_renews_twice_before_it_stops_and_kills_before_it_expires(seconds):
    term = Deadlines(100, seconds)
    assert 100 + 2 * term.interval < term.stop_at < term.kill_at < 100 + seconds


def test_the_default_term_is_as_documented():
    assert (Deadlines(0, 60).interval, Deadlines(0, 60).stop_at, Deadlines(0, 60).kill_at) == (
        15,
        44,
        54,
    )


def test_it_renews_and_beats_for_longer_than_its_ttl_then_releases(world, ada, operator):
    with ada.hold("acme", "deployer", summary="v2") as lease:
        eventually(lambda: operator.presence("acme"))
        began = world.now
        for _ in range(8):
            renewal(world, lease)
        assert operator.verify("acme", "deployer", lease.token).agent == "ada"
        eventually(lambda: operator.presence("acme")[0].last_seen > began)
        assert not lease.wait(0)
    assert kinds(operator) == ["claimed", "released"]
    assert (lease.held, lease.loss) == (False, None)


def test_an_sla_shorter_than_the_ttl_sets_the_pace(world, ada, operator):
    operator.define("acme", "deployer", sla_hours=20 / 3600)
    with ada.hold("acme", "deployer") as lease:
        for _ in range(6):
            renewal(world, lease, 5)


def test_eviction_is_noticed_in_every_way_and_no_tenure_begins_again(world, ada, operator):
    losses = queue.SimpleQueue()
    with (
        pytest.raises(LeaseLost) as raised,
        ada.hold("acme", "deployer", on_loss=losses.put) as lease,
    ):
        operator.evict("acme", "deployer", "ada")
        world.wait(15)
        assert lease.wait()
        for attempt in (lease.check, lambda: ada.claim("acme", "deployer")):
            with pytest.raises(LeaseLost):
                attempt()
    assert losses.get(timeout=30) is raised.value is lease.loss
    assert not isinstance(raised.value, RenewalFailed)
    assert kinds(operator) == ["claimed", "evicted", "stopped"]


def test_a_loss_that_only_the_release_finds_is_raised(ada, operator):
    with pytest.raises(LeaseLost), ada.hold("acme", "deployer"):
        operator.evict("acme", "deployer", "ada", force=True)
        operator.claim("acme", "deployer")
    assert operator.status("acme", "deployer").fresh_holders == ("operator",)


def test_a_takeover_is_a_loss_and_its_new_tenure_is_left_alone(line, ada):
    taker = Client(agent="ada", backend=line)
    with pytest.raises(LeaseLost), ada.hold("acme", "deployer") as lease, pytest.raises(NotGranted):
        taker.claim("acme", "deployer")
    assert lease.ending.cause == "taken_over"
    assert taker.claim("acme", "deployer").outcome == "adopted"


@pytest.mark.parametrize(("verb", "more"), [("release", ()), ("handoff", ("bo",))])
def test_another_sessions_release_or_handoff_is_a_loss(line, ada, verb, more):
    with pytest.raises(LeaseLost), ada.hold("acme", "deployer"):
        getattr(Client(agent="ada", backend=line), verb)("acme", "deployer", *more)


def test_the_blocks_own_error_is_kept_and_the_role_released(ada, operator):
    with pytest.raises(ZeroDivisionError), ada.hold("acme", "deployer"):
        raise ZeroDivisionError
    assert kinds(operator) == ["claimed", "released"]


@pytest.mark.parametrize("error", [Unreachable("down"), KeyRefused("revoked"), Unreadable("bad")])
def test_failed_renewals_lose_it_while_the_lease_still_stands(world, line, ada, operator, error):
    with pytest.raises(RenewalFailed) as raised, ada.hold("acme", "deployer") as lease:
        line.before = failing(CLAIM, error)
        world.wait(43)
        eventually(lambda: lease._last_error)
        assert lease.held
        world.wait(1)
        assert not lease.held
        assert operator.verify("acme", "deployer", lease.token).valid
    assert raised.value.__cause__ is error and str(error) in str(raised.value)


def test_it_rides_out_an_outage_shorter_than_its_lease(world, line, ada):
    with ada.hold("acme", "deployer") as lease:
        line.before = failing(CLAIM, Unreachable("down"), times=1)
        world.wait(30)
        eventually(lambda: lease._renew_at == world.now.timestamp() + 1)
        renewal(world, lease, 1)
        renewal(world, lease, 40)


def test_a_renewal_that_hangs_is_overtaken(world, line, ada, hang):
    with ada.hold("acme", "deployer") as lease:
        hung = threading.Event()
        line.before = lambda operation, request: (hung.set(), hang.wait())
        eventually(lambda: line.sent("beat"))
        world.wait(15)
        eventually(lambda: len(line.sent("claim")) == 2 and hung.is_set())
        line.before = lambda operation, request: None
        renewal(world, lease)
        hang.set()


def test_after_a_sleep_it_is_lost_at_once_and_a_late_reply_does_not_revive_it(
    world, line, ada, hang
):
    with pytest.raises(RenewalFailed), ada.hold("acme", "deployer") as lease:
        line.after = lambda operation, request: operation is CLAIM and hang.wait()
        world.wait(15)
        eventually(lambda: len(line.sent("claim")) == 2)
        world.wait(30)
        with pytest.raises(RenewalFailed):
            lease.check()
        hang.set()
        assert not lease.held


@pytest.mark.parametrize(("steps", "cause"), [([15, 15, 14], "did not answer"), ([600], "asleep")])
def test_a_silent_service_is_told_from_a_sleep(world, line, ada, hang, steps, cause):
    with pytest.raises(RenewalFailed, match=cause), ada.hold("acme", "deployer") as lease:
        line.before = lambda operation, request: operation is CLAIM and hang.wait()
        for step in steps:
            world.wait(step)
            eventually(lambda: not lease.held or lease._renew_at > world.now.timestamp())


def test_a_slow_reply_is_counted_from_when_it_was_sent(world, line, ada):
    line.after = lambda operation, request: operation is CLAIM and world.wait(10)
    with pytest.raises(RenewalFailed), ada.hold("acme", "deployer") as lease:
        line.before = failing(CLAIM, Unreachable("down"))
        world.wait(34)
        assert not lease.held


def test_a_grant_that_is_always_too_late_is_refused_and_released(world, line, ada, operator):
    line.after = lambda operation, request: operation is CLAIM and world.wait(40)
    with pytest.raises(Unreachable, match="longer ttl"), ada.hold("acme", "deployer"):
        pytest.fail("it ran")
    assert kinds(operator) == ["claimed", "released"]


@pytest.mark.parametrize("route", ["lease", "client"])
def test_handing_off_or_releasing_in_the_block_is_no_loss(world, ada, operator, route):
    with ada.hold("acme", "deployer") as lease:
        lease.release() if route == "lease" else ada.release("acme", "deployer")
    with ada.hold("acme", "deployer") as lease:
        lease.handoff("bo") if route == "lease" else ada.handoff("acme", "deployer", "bo")
        world.wait(15)
        assert lease.wait()
    assert operator.status("acme", "deployer").fresh_holders == ("bo",)


def test_a_refused_handoff_keeps_the_lease(world, ada):
    with ada.hold("acme", "deployer") as lease:
        with pytest.raises(BadInput):
            lease.handoff("ada")
        renewal(world, lease)


def test_the_clients_own_calls_in_the_block_are_refreshes(ada):
    with ada.hold("acme", "deployer") as lease:
        assert ada.claim("acme", "Deployer", summary="half way").token == lease.token
        assert ada.beat("acme", roles=["deployer"]).renewed[0].token == lease.token
    assert ada.claim("acme", "deployer").token > lease.token


@pytest.mark.parametrize("takeover", [False, True])
def test_a_claim_in_the_block_cannot_shorten_the_lease(ada, caplog, takeover):
    with ada.hold("acme", "deployer"):
        assert ada.claim("acme", "deployer", ttl=1, takeover=takeover).expires_in_seconds == 60
    assert "the ttl is ignored" in caplog.text
    assert ada.claim("acme", "deployer", ttl=1).expires_in_seconds == 1


def test_a_failed_release_is_logged_and_the_work_stands(line, ada, caplog):
    line.before = failing(FINISH, Unreachable("down"))
    with ada.hold("acme", "deployer"):
        pass
    assert "could not release deployer, so its lease will lapse: down" in caplog.text


def test_threads_that_share_a_client_exclude_each_other(ada):
    def enter():
        with ada.hold("acme", "deployer"):
            pass

    with ada.hold("acme", "deployer"), ThreadPoolExecutor() as pool, pytest.raises(NotGranted):
        pool.submit(enter).result()


def test_a_wait_rides_out_an_outage_and_ends_soon_after_a_lapse(world, line, ada, operator):
    expires_at = operator.claim("acme", "deployer", ttl=20).expires_at
    line.before = failing(CLAIM, Unreachable("down"), times=5)
    with ada.hold("acme", "deployer", wait=True):
        assert 0 < (world.now - expires_at).total_seconds() <= 1
    assert kinds(operator) == ["claimed", "lapsed", "claimed", "released"]


def test_a_wait_ends_on_time_or_at_once_if_waiting_cannot_help(world, line, ada, operator):
    operator.claim("acme", "deployer")
    began = world.now
    with pytest.raises(NotGranted), ada.hold("acme", "deployer", wait="10s"):
        pytest.fail("it ran")
    line.before = failing(CLAIM, KeyRefused("revoked"))
    with pytest.raises(KeyRefused), ada.hold("acme", "deployer", wait=True):
        pytest.fail("it ran")
    assert (world.now - began).total_seconds() == 10
    assert kinds(operator) == ["claimed"]


def test_a_grant_whose_reply_was_lost_is_found_with_its_briefing(line, ada, operator):
    operator.inbox_send("acme", "@deployer", "hello", "Read me.")
    line.after = failing(CLAIM, Unreachable("cut off"), times=1)
    with ada.hold("acme", "deployer", wait=True) as lease:
        assert lease.claim.messages[0].body == "Read me."
    assert kinds(operator) == ["claimed", "released"]


def test_giving_up_after_a_lost_reply_leaves_no_lease(line, ada, operator):
    line.after = failing(CLAIM, Unreachable("cut off"))
    with pytest.raises(Unreachable), ada.hold("acme", "deployer"):
        pytest.fail("it ran")
    assert kinds(operator) == ["claimed", "released"]


def test_giving_up_leaves_another_session_of_the_same_id_alone(line, ada, operator):
    token = ada.claim("acme", "deployer").token
    line.before = failing(CLAIM, Unreachable("down"))
    with pytest.raises(Unreachable), ada.hold("acme", "deployer"):
        pytest.fail("it ran")
    assert operator.verify("acme", "deployer", token).valid


def test_an_interrupt_releases_a_grant_that_was_on_its_way(line, operator, hang):
    def interrupt():
        if kinds(operator) == ["claimed"]:
            raise KeyboardInterrupt

    line.after = lambda operation, request: operation is CLAIM and hang.wait()
    request = supervised_claim("acme", "deployer", "ada", 60, None)
    with pytest.raises(KeyboardInterrupt):
        steps.run(take_turn(request, 0, print), line, interrupt)
    assert kinds(operator) == ["claimed", "released"]
