"""A hold on the store that a team came from may still be working when the import is done."""

from contextlib import closing

import pytest

from tests.support.world import World
from tests.transfer.folders import lease, page, records, role, status, write
from watchbill.operations.catalog import CLAIM, EXPORT, FINISH, IMPORT
from watchbill.operations.transfer import RoleImport, TransferRecord
from watchbill.repository.layout import role_key
from watchbill.store.protocol import Put
from watchbill.store.sqlite import SqliteStore

CLAIM_JOB = "roles claim acme job --agent"


@pytest.fixture
def new(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with closing(SqliteStore(tmp_path / "new.db")) as store:
        yield World(store, tmp_path / "new")


def hold(world, agent, ttl=60):
    terms = {"supervised": True, "runs_on": True, "ttl_seconds": ttl}
    world.call(CLAIM, role="job", agent=agent, session="run", **terms)


def move(world, new, options=""):
    """The import comes so long after the export that every hold which it names has lapsed."""
    world.ok("export acme out")
    world.wait("1h")
    new.now = world.now
    return new.ok(f"import out {options}")


def assert_waits(new, seconds, agent="bob"):
    new.wait(seconds - 1)
    refused = new.run(f"{CLAIM_JOB} {agent}")
    assert refused.code == 4 and "unknown-holder" in refused.err
    new.wait(2)
    new.ok(f"{CLAIM_JOB} {agent}")


@pytest.mark.parametrize("seats", ["--policy exclusive", "--max-holders 3"])
def test_no_seat_is_granted_until_an_unknown_hold_must_have_stopped(world, new, seats):
    world.ok(f"roles define acme job {seats}")
    moved = move(world, new)
    assert_waits(new, 60)
    assert "before 2031-03-03T10:01:00Z" in moved.out


def test_the_advised_command_ends_the_wait_as_it_is_printed(world, new):
    world.ok("roles define acme job --policy exclusive")
    move(world, new)
    new.ok(new.run(f"{CLAIM_JOB} bob").err.split("`")[1].removeprefix("watchbill "))
    new.ok(f"{CLAIM_JOB} bob")


def test_an_exported_holder_keeps_its_seat_and_waits_too(world, new):
    world.ok("roles define acme job --policy exclusive")
    token = world.ok(f"{CLAIM_JOB} ann --json").json["token"]
    move(world, new)
    assert new.run(f"roles verify acme job --token {token}").code == 4
    assert_waits(new, 60, "ann")
    assert status(new, "job")["fresh_holders"] == ["ann"]


def test_no_message_is_given_while_an_unknown_hold_may_have_it(world, new):
    world.ok("roles define acme job")
    world.ok("inbox send acme --agent zed --to @job hello")
    world.ok(f"{CLAIM_JOB} ann")
    move(world, new)
    assert new.run("inbox take acme job --agent ann").code == 4
    assert_waits(new, 60, "ann")
    assert "hello" in new.ok("inbox take acme job --agent ann").out


@pytest.mark.parametrize("finished", [False, True])
def test_the_wait_is_as_long_as_the_roles_recent_holds(world, new, finished):
    world.ok("roles define acme job --policy exclusive")
    hold(world, "ann", ttl=600)
    if finished:
        world.call(FINISH, role="job", agent="ann", session="run")
    move(world, new)
    assert_waits(new, 600)


def test_a_program_that_passes_on_an_exports_pieces_gets_the_wait(world, new):
    world.ok("roles define acme job --policy exclusive")
    hold(world, "ann", ttl=600)
    new.wait("1h")
    new.call(IMPORT, pieces=(world.call(EXPORT)[0].piece,))
    assert_waits(new, 600)


@pytest.mark.parametrize("field", ["longest_ttl_seconds", "recent_ttl_seconds"])
def test_a_negative_wait_is_refused(new, field):
    piece = TransferRecord(role=RoleImport(role="job", **{field: -1}))
    (result,) = new.call(IMPORT, pieces=(piece,)).results
    assert result.fate == "unusable" and "negative TTL" in result.notes[0]


def test_an_operator_can_lengthen_the_wait_or_say_that_nothing_runs(world, new):
    world.ok("roles define acme job --policy exclusive")
    move(world, new, "--longest-ttl 5m")
    assert_waits(new, 300)
    new.ok("teams delete acme --yes")
    new.wait("1h")
    assert "before" not in new.ok("import out --no-holds").out
    new.ok(f"{CLAIM_JOB} cy")


@pytest.mark.parametrize("path", ["job.md", "job/record.jsonl"])
def test_an_edited_or_damaged_export_waits(world, new, tmp_path, path):
    world.ok(f"roles define acme job --policy {'shared' if path == 'job.md' else 'exclusive'}")
    world.ok("export acme out")
    write(tmp_path / "out/team/acme/roles", {path: page("Role", policy="exclusive")})
    new.run("import out")
    assert_waits(new, 60)


def test_a_role_that_was_defined_here_first_waits_once(world, new):
    world.ok("roles define acme job --policy exclusive")
    new.wait("1m")
    new.ok("roles define acme job --policy exclusive")
    move(world, new)
    assert_waits(new, 60)
    before = records(new)
    new.ok("import out")
    assert records(new) == before


def test_a_later_export_waits_again_and_leaves_the_holders_here_alone(world, new):
    world.ok("roles define acme job --max-holders 3")
    move(world, new)
    new.wait("2m")
    token = new.ok(f"{CLAIM_JOB} cy --json").json["token"]
    world.wait("5m")
    hold(world, "ann")
    move(world, new)
    assert new.ok(f"{CLAIM_JOB} cy --json").json["token"] == token
    assert_waits(new, 60)


@pytest.mark.parametrize("exported", ["job", "other"])
def test_a_role_that_gets_its_seats_after_the_import_waits_too(world, new, exported):
    world.ok(f"roles define acme {exported}")
    move(world, new)
    new.wait(20)
    new.ok("roles define acme job --policy exclusive")
    assert_waits(new, 40)


@pytest.mark.parametrize("finished", [False, True])
def test_and_it_waits_as_long_as_its_own_recent_holds(world, new, finished):
    world.ok("roles define acme job")
    hold(world, "ann", ttl=600)
    if finished:
        world.call(FINISH, role="job", agent="ann", session="run")
    move(world, new)
    new.wait(100)
    new.ok("roles define acme job --max-holders 3")
    assert_waits(new, 500)


def test_a_dry_run_makes_no_role_wait(world, new):
    world.ok("roles define acme job")
    move(world, new, "--dry-run")
    new.ok("roles define acme job --policy exclusive")
    new.ok(f"{CLAIM_JOB} bob")


def test_one_roles_long_holds_delay_no_other_role(world, new):
    world.ok("roles define acme job --policy exclusive")
    hold(world, "ann", ttl=900)
    move(world, new)
    new.wait(61)
    new.ok("roles define acme helm --policy exclusive")
    new.ok("roles claim acme helm --agent bob")
    assert_waits(new, 900 - 61)


def test_a_repair_remembers_the_wait(world, new):
    world.ok("roles define acme job --policy exclusive")
    move(world, new)
    new.store.commit([Put(role_key("acme", "job"), b"damaged", None)])
    new.ok("file upload - team/acme/roles/job.md", page("Role", policy="exclusive").encode())
    assert_waits(new, 60)


def test_nothing_waits_that_no_other_store_has_served(world, new, tmp_path):
    files = role("job", policy="exclusive") | role("helm", policy="exclusive")
    write(tmp_path / "typed/team/acme", files | lease("helm", "bo", 1))
    assert "before" not in new.ok("import typed").out
    new.ok("export acme own")
    new.ok("import own")
    new.ok(f"{CLAIM_JOB} bob")
    new.ok("roles claim acme helm --agent bo")


def test_nor_does_a_role_with_no_seat_or_message_at_stake(world, new):
    world.ok("roles define acme job")
    move(world, new)
    new.ok(f"{CLAIM_JOB} bob")


@pytest.mark.parametrize("how", ["moved", "merged", "deleted", "deleted and imported"])
def test_a_hold_that_may_be_running_on_outlasts_its_team(world, new, how):
    world.ok("roles define acme job")
    world.ok("export acme early")
    hold(world, "ann")
    world.wait("1h")
    world.ok("roles define acme job --maintainer maya")
    if how in ("moved", "merged"):
        if how == "merged":
            new.ok("roles define acme job")
        move(world, new)
        world = new
    else:
        world.ok("teams delete acme --yes")
        if how == "deleted and imported":
            world.ok("import early")
    world.ok("roles define acme job --policy exclusive")
    world.wait("1h")
    refused = world.run(f"{CLAIM_JOB} bob")
    assert refused.code == 4 and "running on" in refused.err
    assert "ann may be running on" in world.ok("roles list acme").out
    checked = world.run("check acme")
    assert checked.code == 3 and "evict --force --agent=ann acme job" in checked.out


def test_an_exported_holder_with_a_short_lease_still_has_its_seat_after_the_wait(world, new):
    world.ok("roles define acme job --policy exclusive")
    world.ok(f"{CLAIM_JOB} ann --ttl 60s")
    world.ok("export acme out")
    new.wait(5)
    new.ok("import out")
    new.wait(61)
    assert new.run(f"{CLAIM_JOB} bob --if-free").code == 4
    new.ok(f"{CLAIM_JOB} ann")


def test_the_advised_eviction_of_a_killed_hold_spares_its_restarted_agent(world):
    world.ok("roles define acme job")
    hold(world, "ann")
    world.wait("2m")
    world.ok(f"{CLAIM_JOB} ann")
    world.ok("roles define acme job --max-holders 1")
    assert "its new lease goes on" in world.ok("roles evict acme job --agent ann --force").out
    assert (status(world, "job")["fresh_holders"], status(world, "job")["running_on"]) == (
        ["ann"],
        [],
    )
    assert "evicted ann" in world.ok("roles evict acme job --agent ann --force").out
