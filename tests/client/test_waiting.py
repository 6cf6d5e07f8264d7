"""What a waiter and a holder ask of the service, on a clock that the test steps."""

import pytest
from msgspec.structs import replace

from tests.support.serving import eventually
from watchbill import BadInput, Client, NotGranted, Unreachable
from watchbill.operations.catalog import CLAIM
from watchbill.service.dispatch import Service

pytestmark = pytest.mark.usefixtures("one_clock", "operator")
ROLE = ("acme", "deployer")


class Keeping:
    """It grants a claim after keeping it for 20 seconds, as `serve` may."""

    def __init__(self, world):
        self.world = world

    def call(self, operation, request):
        context = self.world.service.context
        if operation is CLAIM and request.wait_seconds:
            self.world.wait(20)
            context = replace(context, waited_seconds=20)
        return Service(context).call(operation, request)


def test_a_delayed_claim_comes_back_with_its_full_lease_and_its_briefing(world, operator):
    operator.inbox_send("acme", "@deployer", "hello", "Read me.")
    ada = Client(agent="ada", backend=Keeping(world))
    claim = ada.claim(*ROLE, ttl=600, wait=True)
    assert (claim.expires_in_seconds, claim.messages[0].body) == (600, "Read me.")
    world.wait(599)
    assert ada.claim(*ROLE).token == claim.token


def test_a_delayed_hold_counts_from_its_grant_and_soon_has_its_full_lease(world):
    with Client(agent="ada", backend=Keeping(world)).hold(*ROLE, wait=True) as lease:
        assert lease._deadlines[:2] == (world.now.timestamp(), 14)
        world.wait(0.1)
        eventually(lambda: lease._deadlines.seconds == 60)


def test_a_standby_asks_as_often_as_it_is_told_and_leaves_on_time(line, ada, operator):
    operator.claim(*ROLE)
    with pytest.raises(NotGranted):
        ada.claim(*ROLE, wait=60)
    assert len(line.sent("claim")) == 62
    assert operator.status(*ROLE).waiting == ()


def test_a_holder_does_not_poll_a_service_that_keeps_no_requests(world, line, ada):
    with ada.hold(*ROLE) as lease:
        for _ in range(5):
            world.wait(15)
            eventually(lambda: lease._deadlines.sent == world.now.timestamp())
    assert len(line.sent("wait")) == 1


def test_an_outage_to_the_end_of_a_wait_is_not_a_timeout(line, ada):
    def down(operation, request):
        raise Unreachable("down")

    line.before = down
    with pytest.raises(Unreachable):
        ada.wait(*ROLE, until="held", timeout=5)
    assert len(line.sent("wait")) > 3


def test_a_takeover_waits_for_the_old_work_with_no_wait(world, line, ada):
    old = ada.claim(*ROLE, ttl=40, if_free=True, supervised=True)
    with Client(agent="ada", backend=line).hold(*ROLE, takeover=True) as lease:
        assert lease.token > old.token and world.now >= old.expires_at
    assert sum(each.takeover for each in line.sent("claim")) == 1
    assert len(line.sent("claim")) < 50


def test_short_turns_beat_once_a_minute(world, line, ada, monkeypatch):
    # A turn that outlasts these in real time is no short one, and beats at once.
    for name in ("deadlines.TICK_SECONDS", "client.SETTLE_SECONDS", "renewal.SETTLE_SECONDS"):
        monkeypatch.setattr(f"watchbill.client.{name}", 10)
    for _ in range(6):
        with ada.hold(*ROLE):
            pass
        world.wait(20)
    assert len(line.sent("beat")) == 2


def test_a_refresh_cannot_wait(ada):
    with pytest.raises(BadInput, match="wait and token"):
        ada.claim(*ROLE, token=1, wait=True)
