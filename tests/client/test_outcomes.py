"""What `Client.hold` records about its block, and how it learns that its tenure has ended."""

from contextlib import suppress

import pytest

from tests.support.serving import eventually
from watchbill import BadInput, Client, LeaseLost, NotGranted, Unreachable
from watchbill.client.renewal import Stalled
from watchbill.fold.names import agent_key
from watchbill.operations.catalog import CLAIM

pytestmark = pytest.mark.usefixtures("one_clock", "operator")
ROLE = ("acme", "deployer")
LEASE_FILE = f"roles/deployer/leases/{agent_key('ada')}.md"


@pytest.mark.parametrize(
    ("error", "failures"),
    [
        (ValueError(), 1),
        (SystemExit(3), 1),
        (SystemExit("no"), 1),
        (LeaseLost("of another role"), 1),
        (SystemExit(0), 0),
        (SystemExit(), 0),
        (KeyboardInterrupt(), 0),
    ],
)
def test_what_the_block_raises_decides_whether_it_failed(ada, line, error, failures):
    with pytest.raises(type(error)), ada.hold(*ROLE):
        raise error
    assert ada.status(*ROLE).failures == failures
    assert (len(line.sent("finish")), line.sent("release")) == (1, [])


@pytest.mark.parametrize(
    "leave", [lambda lease: lease.release(), lambda lease: lease.handoff("bo")]
)
def test_leaving_early_is_instant_and_the_blocks_end_still_counts(ada, line, leave):
    with pytest.raises(ValueError, match="late"), ada.hold(*ROLE) as lease:
        leave(lease)
        assert Client(agent="bo", backend=line).claim(*ROLE, if_free=True).granted
        raise ValueError("late")
    assert ada.status(*ROLE).last_failure.cause == "raised"


def test_a_successor_waits_for_an_evicted_block_and_no_longer(world, ada, operator):
    with pytest.raises(LeaseLost), ada.hold(*ROLE) as lease:
        operator.evict(*ROLE, "ada")
        world.wait(15)
        assert lease.wait()
        lease.release()
        with pytest.raises(NotGranted, match="may still be running"):
            operator.claim(*ROLE)
        lease.check()
    assert operator.claim(*ROLE).granted and operator.status(*ROLE).failures == 0


def test_an_outage_is_neither_a_failure_nor_a_clean_end(world, ada):
    with suppress(ValueError), ada.hold(*ROLE):
        raise ValueError
    with pytest.raises(LeaseLost), ada.hold(*ROLE) as lease:
        world.wait(45)
        lease.check()
    assert (ada.status(*ROLE).failures, ada.status(*ROLE).status) == (1, "VACANT")


def test_its_own_release_is_no_loss_however_busy_the_role(ada, operator):
    with ada.hold(*ROLE):
        ada.release(*ROLE)
        for _ in range(20):
            operator.claim(*ROLE)
            operator.release(*ROLE)


def test_only_the_holders_own_delete_of_its_lease_is_no_loss(ada, line):
    with ada.hold(*ROLE):
        ada.file_delete("acme", LEASE_FILE)
    with pytest.raises(LeaseLost, match="by another session"), ada.hold(*ROLE):
        Client(agent="ada", backend=line).file_delete("acme", LEASE_FILE)


def test_a_block_that_stalls_loses_its_lease_and_has_failed(world, ada, operator):
    with pytest.raises(Stalled, match="for 10s"), ada.hold(*ROLE, progress="10s") as lease:
        for _ in range(3):
            world.wait(9)
            lease.progress()
        assert lease.held
        world.wait(11)
        lease.progress()
        assert not lease.held
        with pytest.raises(NotGranted):
            operator.claim(*ROLE, if_free=True)
    assert operator.status(*ROLE).last_failure.cause == "stalled"


def test_a_block_that_hangs_on_is_succeeded_when_its_lease_runs_out(world, ada, operator):
    with pytest.raises(Stalled), ada.hold(*ROLE, progress=5) as lease:
        world.wait(60)
        with pytest.raises(NotGranted):
            operator.claim(*ROLE, if_free=True)
        world.wait(1)
        assert operator.claim(*ROLE, if_free=True).token > lease.token
        assert operator.status(*ROLE).failures == 1
    assert operator.status(*ROLE).failures == 1


def test_a_progress_of_nothing_is_refused(ada):
    with pytest.raises(BadInput, match="progress"), ada.hold(*ROLE, progress=0):
        pytest.fail("it ran")


@pytest.mark.parametrize("ending", ["release", "evict"])
def test_a_waiter_whose_unheard_grant_was_ended_claims_afresh_at_once(world, line, ada, ending):
    other, began = Client(agent="ada", backend=world.service), world.now

    def lose_the_reply(operation, request):
        if operation is CLAIM and len(line.sent("claim")) == 1:
            other.release(*ROLE) if ending == "release" else other.evict(*ROLE, "ada")
            raise Unreachable("cut off")

    line.after = lose_the_reply
    with ada.hold(*ROLE, wait="5m"):
        assert (world.now - began).total_seconds() < 5


def test_a_claim_that_arrives_after_its_hold_gave_up_begins_no_tenure(world, line, ada):
    def delay(operation, request):
        if operation is CLAIM:
            raise Unreachable("timed out")

    line.before = delay
    with pytest.raises(Unreachable), ada.hold(*ROLE):
        pytest.fail("it ran")
    eventually(lambda: line.sent("finish"))
    with pytest.raises(LeaseLost, match="released already"):
        world.service.call(CLAIM, line.sent("claim")[0])
