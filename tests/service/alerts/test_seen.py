"""An action that names what it was chosen on does nothing once that has changed."""

import pytest

from watchbill.fold.access import Scope
from watchbill.fold.errors import Changed, Forbidden
from watchbill.operations import catalog as op
from watchbill.operations.alerts import AlertSeen
from watchbill.service.keys import create_key


def status(rig):
    return rig.call(op.STATUS, role="pager")


def refused(rig, command):
    before = status(rig)
    ran = rig.run(command)
    assert (ran.code, status(rig)) == (4, before), ran
    return ran.err


def test_an_eviction_spares_a_new_tenure_of_the_same_agent(rig):
    rig.define("pager")
    evict = f"roles evict acme pager --agent ada --seen {rig.claim().token}"
    rig.call(op.RELEASE, role="pager", agent="ada")
    assert "it has ended, and nobody holds the role" in refused(rig, evict)
    rig.claim()
    assert "ada has another, which began at 2031-03-03T09:00:00Z" in refused(rig, evict)
    mark = status(rig).leases[0].seen
    rig.wait("1m")
    rig.claim()
    assert rig.call(op.EVICT, role="pager", agent="ada", seen=mark).status == "VACANT"


def test_an_eviction_spares_a_contender_that_has_become_the_holder(rig):
    rig.define("pager", policy="exclusive")
    rig.claim("bo")
    rig.contend("ada")
    mark = next(each.seen for each in status(rig).leases if each.agent == "ada")
    rig.call(op.RELEASE, role="pager", agent="bo")
    rig.ok("roles claim acme pager --agent ada")
    refused(rig, f"roles evict acme pager --agent ada --seen {mark}")


@pytest.mark.parametrize("owner", ["roles {} acme pager", "teams {} acme"])
def test_a_park_or_unpark_spares_a_colleagues_park(rig, owner):
    rig.define("pager")
    park, unpark = owner.format("park"), owner.format("unpark")
    rig.ok(f"{park} --for 2h --seen none")
    assert "parked until 2031-03-03T11:00:00Z" in refused(rig, f"{park} --for 1h --seen none")
    mark = status(rig).park_seen
    assert mark == rig.call(op.TEAMS)[0].park_seen or owner.startswith("roles")
    rig.ok(f"{park} --for 3h")
    refused(rig, f"{unpark} --seen {mark}")
    rig.ok(f"{unpark} --seen {status(rig).park_seen}")
    assert status(rig).park_seen == "none"


def test_a_late_acknowledgement_spares_a_colleagues_and_a_resent_one_is_answered(rig):
    rig.overdue(escalate_to=("omar",))
    rig.sweep()
    [shown] = rig.call(op.ALERTS)
    rig.sweep("16m")
    request = {"role": "pager", "agent": "omar", "note": "mine", "seen": shown.seen}
    first = rig.call(op.ACK, **request, request_id="one")
    assert rig.call(op.ACK, **request, request_id="one") == first
    for verb in ("ack", "unack"):
        said = refused(rig, f"alerts {verb} acme pager --agent maya --seen {shown.seen}")
        assert "omar has acknowledged it until 2031-03-03T14:17:00Z: mine" in said
    rig.claim()
    with pytest.raises(Changed, match="it is over"):
        rig.call(op.UNACK, role="pager", agent="omar", seen=first.incidents[0].seen)


@pytest.mark.parametrize("told", [True, False])
def test_taking_an_acknowledgement_back_pages_the_maintainer_at_the_next_sweep(rig, told):
    rig.sink("ops")
    rig.overdue()
    rig.sweep()
    assert "no acknowledgement to take back" in rig.run("alerts unack acme pager").err
    rig.ok("alerts ack acme pager --agent maya")
    if told:
        rig.sweep("1m")
    stranger = rig.service.with_key(create_key(rig.ctx, "acme", Scope.AGENT)[0])
    with pytest.raises(Forbidden):
        stranger.call(op.UNACK, op.UNACK.request(team="acme", role="pager", agent="eve"))
    assert "next page to maya again at the next sweep" in rig.ok("alerts unack acme pager").out
    rig.sweep("1s")
    assert rig.kinds("ops") == ["vacant", *["acknowledged"] * told, "vacant"]


def test_all_takes_only_what_nobody_has_taken(rig):
    rig.overdue("a", "b", "c")
    rig.sweep()
    rig.ok("alerts ack acme b --agent omar")
    rig.ok("alerts ack acme --all --agent maya")
    assert [each.ack.by for each in rig.call(op.ALERTS)] == ["maya", "omar", "maya"]
    assert "no alert that waits" in rig.ok("alerts ack acme --all").out
    commands = ("acme", "acme a --all", "acme a b --seen x", "acne --all")
    assert [rig.run(f"alerts ack {each}").code for each in commands] == [2, 2, 2, 1]


def test_each_of_many_roles_is_acknowledged_or_refused_by_itself(rig):
    rig.overdue("a", "b", "c")
    rig.sweep()
    key = create_key(rig.ctx, "acme", Scope.AGENT, role_patterns=("a", "b"))[0]
    alerts = (AlertSeen(role="a"), AlertSeen(role="b", seen="old"), AlertSeen(role="c"))
    request = op.ACK_MANY.request(team="acme", agent="maya", alerts=alerts)
    reply = rig.service.with_key(key).call(op.ACK_MANY, request)
    assert [each.role for each in reply.incidents] == ["a"]
    assert [(each.role, each.code) for each in reply.refused] == [
        ("b", "changed"),
        ("c", "forbidden"),
    ]
    ran = rig.run("alerts ack acme b typo")
    assert ran.code == 3 and "acknowledged b" in ran.out and "typo was not" in ran.err
