"""The index from agents to their roles follows the leases, and takes in teams that lack it."""

import pytest

from tests.support.tally import Tally
from tests.support.world import World
from watchbill.fold.errors import Unreachable
from watchbill.fold.limits import FRESH_LEASES
from watchbill.fold.roles.role import Role
from watchbill.operations.catalog import CLAIM, DEFINE, INBOX, RELEASE, SEND, SWEEP
from watchbill.operations.flat_role import FlatRole
from watchbill.operations.sweep import SweepRequest
from watchbill.repository import reindex
from watchbill.repository.holdings import load_index_state
from watchbill.repository.layout import holding_key, incident_key, role_key
from watchbill.repository.records import decode, encode, scan
from watchbill.repository.role_filter import RoleFilter
from watchbill.store.protocol import COMMIT_WRITES, Delete, Put


@pytest.fixture
def world(sqlite_store, tmp_path):
    world = World(sqlite_store, tmp_path)
    world.store.before = refuse_what_dynamodb_would
    return world


def refuse_what_dynamodb_would(name, arguments):
    assert name != "commit" or len(arguments[0]) <= COMMIT_WRITES


def listed(world):
    found = (item.key.sort.split("\x1f") for item in scan(world.store, "holding#acme"))
    return {(agent, role) for agent, role in found if agent}


def unindex(world):
    for item in list(scan(world.store, "holding#acme")):
        world.store.commit([Delete(item.key, None)])


def store_as_format_1(world):
    for item in list(scan(world.store, "role#acme")):
        flat = encode(FlatRole.of(decode(item, Role)))
        world.store.commit([Put(item.key, flat, None, item.due)])
    with world.store.transaction() as db:
        db.execute("UPDATE item SET format = 1")


def with_mail(world, role, agent):
    world.call(DEFINE, role=role)
    world.call(CLAIM, role=role, agent=agent)
    world.call(SEND, sender="bob", to=f"@{role}", topic="news", body="Hello.")


def mail_of(world, agent):
    return [each.to for each in world.call(INBOX, member=agent)]


def sweep(world, **request):
    return world.service.call(SWEEP, SweepRequest(**request))


def test_the_stored_layout(world):
    world.call(CLAIM, role="Pager", agent="Ann")
    stored = {item.key.sort: item.body for item in scan(world.store, "holding#acme")}
    assert stored == {"\x1f": b"\x81\xa8complete\xc3", "ann\x1fpager": b"\x80"}


def test_it_follows_each_way_that_a_lease_begins_and_ends(world):
    world.call(DEFINE, role="job")
    for agent in ("ann", "bob", "cy"):
        world.call(CLAIM, role="job", agent=agent)
    world.call(CLAIM, role="job", agent="dee", ttl_seconds=60)
    world.call(RELEASE, role="job", agent="ann")
    world.ok("roles evict acme job --agent bob")
    world.ok("roles handoff acme job --agent cy --to eve")
    assert listed(world) == {("dee", "job"), ("eve", "job")}
    world.wait("2m")
    world.call(CLAIM, role="job", agent="eve")
    assert listed(world) == {("eve", "job")}
    world.ok("roles delete acme job")
    assert listed(world) == set()


def test_more_leases_than_a_commit_holds_are_all_listed(world):
    agents = [f"a{number}" for number in range(FRESH_LEASES)]
    for agent in agents:
        world.call(CLAIM, role="pool", agent=agent)
    unindex(world)
    store_as_format_1(world)
    world.call(CLAIM, role="pool", agent="a0")
    assert listed(world) == {(agent, "pool") for agent in agents}


def test_an_entry_that_is_left_over_shows_no_mail(world):
    with_mail(world, "job", "ann")
    entries = [Put(item.key, item.body, None) for item in scan(world.store, "holding#acme")]
    world.call(RELEASE, role="job", agent="ann")
    world.store.commit(entries)
    assert mail_of(world, "ann") == []
    world.wait("1h")
    world.ok("teams delete acme --yes")
    assert list(scan(world.store, "holding#acme")) == []


def test_the_mail_of_a_damaged_role_goes_to_its_last_holder_alone(world):
    with_mail(world, "job", "ann")
    world.store.commit([Put(role_key("acme", "job"), b"\xc1", None)])
    assert (mail_of(world, "ann"), mail_of(world, "cy")) == (["@job"], [])


def test_a_new_role_does_not_pass_off_an_older_team_as_indexed(world):
    class OnlyNew:
        covers = staticmethod(lambda role: role == "new")

    with_mail(world, "job", "ann")
    unindex(world)
    world.alter(store=RoleFilter(world.store, OnlyNew))
    world.call(CLAIM, role="new", agent="cy")
    world.alter(store=world.store)
    assert mail_of(world, "ann") == ["@job"]


@pytest.mark.parametrize("team", [None, "acme"])
def test_a_sweep_indexes_an_older_team(world, team):
    with_mail(world, "job", "ann")
    with_mail(world, "other", "cy")
    unindex(world)
    sweep(world, team=team, dry_run=True)
    assert (listed(world), mail_of(world, "ann")) == (set(), ["@job"])
    assert not sweep(world, team=team).degraded
    world.alter(store=(tally := Tally(world.store)))
    assert (mail_of(world, "ann"), tally.read["role"]) == (["@job"], 1)


def test_a_sweep_of_the_team_lists_what_the_earlier_release_has_granted_since(world):
    with_mail(world, "job", "ann")
    world.store.commit([Delete(holding_key("acme", "ann", "job"), None)])
    store_as_format_1(world)
    sweep(world, team="acme")
    assert mail_of(world, "ann") == ["@job"]


def test_a_mistyped_team_gets_no_record(world):
    sweep(world, team="acne")
    assert list(scan(world.store, "holding#acne")) == []


def test_a_large_team_takes_several_sweeps_and_loses_no_mail_meanwhile(world, monkeypatch):
    def slow_page(*where, **options):
        world.wait(reindex.SECONDS_PER_SWEEP + 1)
        return page(*where, **options | {"limit": 2})

    page = world.store.inner.page
    monkeypatch.setattr(world.store.inner, "page", slow_page)
    for role in "abcde":
        with_mail(world, role, "ann")
    unindex(world)
    for complete in (False, False, True):
        assert sweep(world).complete == complete == load_index_state(world.ctx, "acme").complete
        assert mail_of(world, "ann") == [f"@{role}" for role in "abcde"]


def test_a_failure_to_index_is_reported_and_holds_up_no_alert(world):
    def fail(name, arguments):
        if name == "commit" and all(w.key.partition == "holding#acme" for w in arguments[0]):
            raise Unreachable("not allowed")

    with_mail(world, "job", "ann")
    world.call(DEFINE, role="empty", sla_hours=1)
    world.ok("sinks add out --kind slack --url http://127.0.0.1:9/hook")
    world.alter(send=lambda sink, alerts: None)
    unindex(world)
    world.wait("2h")
    world.store.before = fail
    reply = sweep(world)
    assert (reply.delivered, reply.degraded) == (1, True) and "not allowed" in reply.errors[0]
    world.store.before = refuse_what_dynamodb_would
    assert not sweep(world).degraded and listed(world) == {("ann", "job")}


@pytest.mark.parametrize("indexed", ["just before", "just after"])
def test_indexing_a_role_does_not_bring_back_an_incident_that_a_sweep_ends(world, indexed):
    def index_first(name, arguments):
        if name == "commit" and arguments[0][0].key == item.key:
            world.store.before = refuse_what_dynamodb_would
            reindex._index_role(world.ctx, item)

    world.call(DEFINE, role="job", sla_hours=1)
    world.wait("2h")
    sweep(world)
    world.call(CLAIM, role="job", agent="ann")
    # An earlier release kept no copy.
    world.store.commit([Delete(incident_key("acme", "job"), None)])
    item = world.store.get(role_key("acme", "job"))
    if indexed == "just before":
        world.store.before = index_first
    sweep(world)
    reindex._index_role(world.ctx, item)
    assert world.store.get(incident_key("acme", "job")) is None
