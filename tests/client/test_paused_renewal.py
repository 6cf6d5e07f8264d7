"""A process that is paused after it last saw its lease held."""

from types import SimpleNamespace

from watchbill.client.client import Lease
from watchbill.client.deadlines import Deadlines, now
from watchbill.client.waiting import Grant, supervised_claim


def test_it_wakes_to_no_renewal_and_blames_the_pause():
    request = supervised_claim("acme", "deployer", "ada", 4, None)
    reply = SimpleNamespace(role="deployer", token=1, waited_seconds=0, session=request.session)
    lease = Lease(None, Grant(request, reply, Deadlines(now() - 60, 4)), print)
    assert lease._due() == []
    assert "paused or asleep" in str(lease.loss)
