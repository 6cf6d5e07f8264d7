"""`backup` and `restore`, on homes of their own."""

import itertools
import os
import shutil
import subprocess
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path

import httpx
import pytest

from tests.support.ministack import ROOT
from tests.support.serving import WATCHBILL, eventually, serving
from tests.support.world import START, World, run_command
from watchbill.operations.catalog import CLAIM, FINISH
from watchbill.repository.holdings import load_index_state
from watchbill.store import sqlite_file
from watchbill.store.sqlite import SqliteStore

JOB = "acme job --agent"


def machine(home, now=START):
    return World(SqliteStore(home / "watchbill.db"), home, now)


@pytest.fixture
def file(tmp_path):
    return tmp_path / "backup.zip"


@pytest.fixture
def here(tmp_path):
    world = machine(tmp_path / "here")
    world.ok("roles define acme job --policy exclusive")
    return world


@pytest.fixture
def elsewhere(tmp_path):
    return machine(tmp_path / "elsewhere", START + timedelta(seconds=20))


def claim(world, agent, **fields):
    request = {"role": "job", "agent": agent, "session": agent}
    return world.call(CLAIM, **request | fields).token


def valid(world, token):
    return world.run(f"roles verify acme job --token {token}").code == 0


def files_of(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_backup_under_load_restores_to_a_service_that_alerts(
    served, receiver, file, tmp_path, monkeypatch
):
    def ok(command):
        ran = run_command(command)
        assert ran.code == 0, ran
        return ran

    def client(url):
        return httpx.Client(base_url=url, headers={"Authorization": f"Bearer {key}"})

    def take_turns(role):
        lease = {"team": "acme", "role": role, "agent": "ann"}
        with client(served.url) as http:
            while not stop.is_set():
                tokens[role].append(http.post("/v1/claim", json=lease).json()["token"])
                http.post("/v1/release", json=lease).raise_for_status()

    def work_goes_on():
        goal = {role: len(issued) + 3 for role, issued in tokens.items()}
        eventually(lambda: all(len(tokens[role]) >= goal[role] for role in goal))

    monkeypatch.setenv("WATCHBILL_HOME", str(served.home))
    key, stop, tokens = served.key(), threading.Event(), {"a": [], "b": [], "c": []}
    ok(f"sinks add hook --kind webhook --url {receiver.url}")
    for role in tokens:
        ok(f"roles define acme {role} --policy exclusive --maintainer maya")
    with ThreadPoolExecutor() as pool:
        load = [pool.submit(take_turns, role) for role in tokens]
        try:
            work_goes_on()
            ok(f"backup {file}")
            work_goes_on()
        finally:
            stop.set()
    assert [each.result() for each in load] == [None] * 3
    assert file.stat().st_mode & 0o077 == 0

    home = tmp_path / "new"
    monkeypatch.setenv("WATCHBILL_HOME", str(home))
    ok(f"restore {file}")
    assert {path.stat().st_mode & 0o077 for path in (home, *home.rglob("*"))} == {0}
    with serving(home, "--sweep-every", "1s") as new, client(new.url) as http:
        for role, issued in tokens.items():
            lease = {"team": "acme", "role": role, "agent": "bob"}
            ok(f"roles evict acme {role} --agent unknown-holder --force")
            assert http.post("/v1/claim", json=lease).json()["token"] > max(issued)
        ok("roles define acme a --sla-hours 0.00001")
        alert = eventually(lambda: receiver.requests)[0].json["data"]
    assert (alert["team"], alert["role"]) == ("acme", "a")


def test_a_running_serve_follows_a_restore(served, file, monkeypatch):
    monkeypatch.setenv("WATCHBILL_HOME", str(served.home))
    headers = {"Authorization": f"Bearer {served.key()}"}
    with httpx.Client(base_url=served.url, headers=headers) as http:

        def define(role):
            http.post("/v1/define", json={"team": "acme", "role": role}).raise_for_status()

        define("before")
        assert run_command(f"backup {file}").code == 0
        define("lost")
        aside = run_command(f"restore {file} --replace --json").json["kept_aside"]
        define("after")
    for home, roles in (served.home, ["after", "before"]), (aside, ["before", "lost"]):
        monkeypatch.setenv("WATCHBILL_HOME", str(home))
        assert [each["role"] for each in run_command("roles list acme --json").json] == roles


def test_a_home_with_data_needs_the_flag(here, file):
    here.ok(f"backup {file}")
    here.ok("roles define acme later")
    refused = here.run(f"restore {file}")
    assert refused.code and "--replace" in refused.err
    assert "later" in here.ok("roles list acme").out


def test_todays_holders_carry_on_and_an_ended_lease_stays_ended(here, file):
    here.ok("roles define acme steady --policy exclusive")
    steady = {"role": "steady", "supervised": True, "ttl_seconds": 60}
    ended, kept = claim(here, "ann"), claim(here, "cy", **steady)
    here.ok(f"backup {file}")
    here.ok(f"roles evict {JOB} ann")
    successor = claim(here, "bob")
    for _ in range(3):
        here.wait(40)
        claim(here, "cy", **steady)
    here.ok(f"restore {file} --replace")
    assert (valid(here, ended), valid(here, successor)) == (False, True)
    assert claim(here, "cy", token=kept, **steady) == kept
    assert "lapsed" not in here.ok("roles history acme steady").out
    here.ok(f"roles evict {JOB} bob")
    assert claim(here, "ann") > successor


@pytest.mark.parametrize("limit", ["--max-holders 2", ""])
def test_holders_that_the_backups_policy_has_no_room_for_are_waited_out(here, file, limit):
    here.ok(f"backup {file}")
    here.ok(f"roles define acme job --policy shared {limit}")
    hold = {"supervised": True, "runs_on": True, "ttl_seconds": 60}
    tokens = [claim(here, each, **hold) for each in ("ann", "bob")]
    here.ok(f"restore {file} --replace")
    assert not any(valid(here, each) for each in tokens)
    assert here.run(f"roles claim {JOB} cy").code == 4
    here.wait(61)
    # With no seat limit they kept no deadline.
    for each in () if limit else ("ann", "bob"):
        assert here.run(f"roles claim {JOB} cy").code == 4
        here.ok(f"roles evict {JOB} {each} --force")
    assert claim(here, "cy") > max(tokens)


def test_a_role_made_after_the_backup_keeps_its_counter(here, file):
    here.ok(f"backup {file}")
    token = claim(here, "ann", role="new")
    here.ok(f"restore {file} --replace")
    assert "new" not in here.ok("roles list acme").out
    assert claim(here, "bob", role="new") > token


def test_a_team_made_after_the_backup_stays_indexed(here, file):
    here.ok(f"backup {file}")
    claim(here, "ann", team="later")
    here.ok(f"restore {file} --replace")
    assert load_index_state(here.ctx, "later").complete


def test_a_new_home_ends_leases_and_waits_for_a_hold_that_it_cannot_see(here, elsewhere, file):
    ended = claim(here, "ann", supervised=True, ttl_seconds=60)
    here.ok("roles claim acme shared --agent cy")
    here.ok(f"backup {file}")
    elsewhere.wait("1h")
    elsewhere.ok(f"restore {file}")
    assert not valid(elsewhere, ended)
    assert "HELD" in elsewhere.ok("roles status acme shared").out
    assert elsewhere.run(f"roles claim {JOB} bob").code == 4
    elsewhere.wait(61)
    assert claim(elsewhere, "bob") > ended


@pytest.mark.parametrize("role", ["job", "pool", "later"])
@pytest.mark.parametrize("home", ["empty", "begun afresh", "a standby"])
def test_no_seat_is_granted_beside_a_hold_that_began_after_the_backup(
    here, elsewhere, file, role, home
):
    here.ok("roles define acme pool --max-holders 2")
    here.ok(f"backup {file}")
    if home == "begun afresh":
        elsewhere.ok("roles define acme job --policy exclusive")
    elif home == "a standby":
        elsewhere.ok(f"restore {file}")
    elsewhere.wait("1h")
    assert "no exclusive role or pool is granted" in elsewhere.ok(f"restore {file} --replace").out
    elsewhere.ok("roles define acme later --policy exclusive")
    elsewhere.ok("roles claim acme shared --agent bob")
    elsewhere.wait(59)
    assert elsewhere.run(f"roles claim acme {role} --agent bob").code == 4
    elsewhere.wait(2)
    elsewhere.ok(f"roles claim acme {role} --agent bob")


def test_the_wait_follows_a_roles_usual_ttl_and_an_operator_can_end_it(here, elsewhere, file):
    claim(here, "ann", supervised=True, ttl_seconds=600)
    here.call(FINISH, role="job", agent="ann", session="ann")
    here.ok("roles define acme other --policy exclusive")
    here.ok(f"backup {file}")
    elsewhere.ok(f"restore {file} --longest-ttl 5m")
    elsewhere.wait(299)
    assert elsewhere.run("roles claim acme other --agent bob").code == 4
    elsewhere.wait(300)
    elsewhere.ok("roles claim acme other --agent bob")
    assert "unknown-holder" in elsewhere.run(f"roles claim {JOB} bob").err
    elsewhere.ok(f"roles evict {JOB} unknown-holder --force")
    elsewhere.ok(f"roles claim {JOB} bob")


def test_so_does_that_of_a_role_that_gets_its_seats_after_the_restore(here, elsewhere, file):
    here.ok("roles define acme job --policy shared")
    claim(here, "ann", supervised=True, ttl_seconds=600)
    here.call(FINISH, role="job", agent="ann", session="ann")
    here.ok(f"backup {file}")
    elsewhere.ok(f"restore {file}")
    elsewhere.wait(100)
    elsewhere.ok("roles define acme job --policy exclusive")
    elsewhere.wait(499)
    assert "unknown-holder" in elsewhere.run(f"roles claim {JOB} bob").err
    elsewhere.wait(2)
    elsewhere.ok(f"roles claim {JOB} bob")


def test_a_restore_over_the_store_that_served_needs_no_wait(here, file):
    here.ok(f"backup {file}")
    for _ in range(2):
        here.ok(f"restore {file} --replace")
    here.ok(f"roles claim {JOB} bob")


def test_a_dash_writes_the_backup_to_stdout_and_makes_its_file_private(here, elsewhere, file):
    env = os.environ | {"WATCHBILL_HOME": str(here.site.place)}
    with file.open("wb") as output:
        subprocess.run(
            [*WATCHBILL, "backup", "-"], stdout=output, env=env, cwd=file.parent, check=True
        )
    assert not (file.parent / "-").exists() and file.stat().st_mode & 0o777 == 0o600
    elsewhere.ok(f"restore {file}")
    assert "job" in elsewhere.ok("roles list acme").out
    assert here.run("backup - --json").code == 2


def test_a_clock_that_would_repeat_tokens_is_refused(here, elsewhere, file):
    here.wait("1h")
    here.ok(f"backup {file}")
    assert "set its clock" in elsewhere.run(f"restore {file}").err


def test_keys_stay_revoked_and_those_in_doubt_are_named(here, elsewhere, file):
    def create():
        return here.ok("keys create acme --scope read --json").json["id"]

    revoked = create()
    here.ok(f"backup {file}")
    here.ok(f"keys revoke {revoked}")
    later = create()
    done = here.ok(f"restore {file} --replace --json").json
    assert (done["unchecked_keys"], done["dropped_keys"]) == ([], [later])
    (key,) = here.ok("keys list --json").json
    assert key["id"] == revoked and key["revoked_at"]
    assert revoked in elsewhere.ok(f"restore {file}").err


def test_the_audit_log_keeps_what_a_restore_undid(here, file):
    here.ok(f"backup {file}")
    here.wait(1)
    here.ok("roles delete acme job")
    here.wait(1)
    here.ok(f"restore {file} --replace")
    actions = [each["action"] for each in here.ok("audit acme --json").json]
    assert actions == ["roles define", "roles delete", "restore"]
    assert claim(here, "ann")


def test_a_busy_store_is_not_taken_for_a_damaged_one(here, file, monkeypatch):
    monkeypatch.setattr(sqlite_file, "BUSY_SECONDS", 0.05)
    here.ok(f"backup {file}")
    with SqliteStore(here.site.place / "watchbill.db").transaction():
        assert "locked" in here.run(f"restore {file} --replace").err


def test_a_damaged_store_is_not_backed_up_and_can_be_replaced(here, elsewhere, file):
    here.ok(f"backup {file}")
    good, store = file.read_bytes(), elsewhere.site.place / "watchbill.db"
    store.parent.mkdir()
    here.store.close()
    whole = (here.site.place / "watchbill.db").read_bytes()
    torn = whole[:4096] + bytes(len(whole) - 4096)
    for damaged, cause in (b"", "empty"), (torn, "damaged"), (b"rubbish" * 1000, "not a database"):
        store.write_bytes(damaged)
        assert f"is {cause}" in elsewhere.run(f"backup {file}").err
        assert file.read_bytes() == good
    assert "--replace" in elsewhere.run(f"restore {file}").err
    aside = elsewhere.ok(f"restore {file} --replace --json").json["kept_aside"]
    assert Path(aside, "watchbill.db").read_bytes() == b"rubbish" * 1000
    assert "job" in elsewhere.ok("roles list acme").out


def test_secrets_that_outlived_their_store_are_kept_aside(here, elsewhere, file):
    here.ok(f"backup {file}")
    elsewhere.site.vault.put("hook", "newer")
    aside = elsewhere.ok(f"restore {file} --json").json["kept_aside"]
    assert Path(aside, "sinks", "hook.json").read_text() == "newer"


def test_a_damaged_backup_changes_nothing(here, file):
    here.ok(f"backup {file}")
    good, before = file.read_bytes(), files_of(here.site.place)
    middle = len(good) // 2
    flipped = good[:middle] + bytes([good[middle] ^ 0xFF]) + good[middle + 1 :]
    for damaged in (b"", good[:middle], flipped):
        file.write_bytes(damaged)
        assert "nothing was changed" in here.run(f"restore {file} --replace").err
    with zipfile.ZipFile(file, "w") as archive:
        manifest = '{"taken_at": "2020-01-01T00:00:00Z", "files": ["../stray"]}'
        archive.writestr("watchbill-backup.json", manifest)
        archive.writestr("../stray", "")
    assert "nothing was changed" in here.run(f"restore {file} --replace").err
    assert files_of(here.site.place) == before


def test_a_failed_write_leaves_the_last_backup(here, file, monkeypatch):
    def full(_):
        raise OSError("No space left on device")

    here.ok(f"backup {file}")
    good, beside = file.read_bytes(), set(file.parent.iterdir())
    here.ok("roles define acme later")
    monkeypatch.setattr(os, "fsync", full)
    assert here.run(f"backup {file}").code == 1
    assert (file.read_bytes(), set(file.parent.iterdir())) == (good, beside)


def test_only_a_backup_is_overwritten_and_only_a_store_is_backed_up(here, elsewhere, file):
    assert "no store" in elsewhere.run(f"backup {file}").err
    file.write_text("notes")
    assert "is no backup" in here.run(f"backup {file}").err
    assert file.read_text() == "notes"


def test_a_sink_that_changes_during_a_backup_matches_its_secret(
    here, elsewhere, file, receiver, monkeypatch
):
    add = f"sinks add hook --kind webhook --replace --url {receiver.url}"
    copy_to, copies = SqliteStore.copy_to, itertools.count()

    def copy_then_change(store, path):
        copy_to(store, path)
        if next(copies) == 0:
            here.ok(f"{add}/new")

    here.ok(add)
    monkeypatch.setattr(SqliteStore, "copy_to", copy_then_change)
    assert here.ok(f"backup {file}").err == ""
    elsewhere.ok(f"restore {file}")
    elsewhere.ok("sinks test hook")
    assert receiver.requests[-1].path.endswith("/new")

    shutil.rmtree(here.site.vault.folder)
    assert "sink hook has no usable secret" in here.ok(f"backup {file}").err


def test_a_store_of_the_first_format_is_backed_up_and_left_as_it_is(elsewhere, file, tmp_path):
    elsewhere.wait("24h")
    old = machine(tmp_path / "old", elsewhere.now)
    old.site.place.mkdir()
    store = Path(shutil.copy(ROOT / "tests/formats/1/sqlite/watchbill.db", old.site.place))
    before = store.read_bytes()
    old.ok(f"backup {file}")
    assert store.read_bytes() == before
    elsewhere.ok(f"restore {file}")
    assert elsewhere.ok("roles status acme pager --json").json["maintainer"] == "ash"


def test_a_restore_keeps_todays_sinks_and_names_those_that_come_back(here, file, receiver):
    add = "sinks add --kind webhook --replace --url"
    for name in ("moved", "removed", "broken"):
        here.ok(f"{add} {receiver.url}/old {name}")
    here.ok(f"backup {file}")
    for name in ("moved", "added", "broken"):
        here.ok(f"{add} {receiver.url}/new {name}")
    here.ok("sinks remove removed")
    (here.site.place / "sinks" / "broken.json").unlink()
    restored = here.ok(f"restore {file} --replace")
    assert "sinks are undone: broken, removed" in restored.err and "4 sink(s)" in restored.out
    for name in ("moved", "added", "removed", "broken"):
        here.ok(f"sinks test {name}")
    assert [each.path[-3:] for each in receiver.requests] == ["new", "new", "old", "old"]


def test_a_standby_takes_the_sinks_of_a_later_backup(here, elsewhere, file, receiver):
    for path in ("old", "new"):
        here.ok(f"sinks add hook --kind webhook --replace --url {receiver.url}/{path}")
        here.wait(5)
        here.ok(f"backup {file}")
        elsewhere.ok(f"restore {file} --replace")
    elsewhere.ok("sinks test hook")
    assert receiver.requests[0].path.endswith("new")


def test_a_restore_says_which_roles_and_how_much_mail_it_has_undone(here, file):
    for role in ("same", "parked", "gone"):
        here.ok(f"roles define acme {role}")
    here.ok("inbox send acme --agent zed --to @job before")
    here.ok(f"backup {file}")
    assert not here.ok(f"restore {file} --replace").err
    here.ok("roles define acme job --policy shared")
    here.ok("roles park acme parked --for 1h")
    here.ok("roles define acme later")
    here.ok("roles delete acme gone")
    here.ok("inbox send acme --agent zed --to @job after")
    restored = here.ok(f"restore {file} --replace --json")
    roles = ["acme/gone", "acme/job", "acme/later", "acme/parked"]
    assert restored.json["undone"] == {"roles": roles, "sinks": [], "messages": 1, "damaged": False}
    assert "acme/later" in restored.err and "1 message(s)" in restored.err


def test_and_that_there_may_be_more_if_part_of_the_old_store_is_damaged(here, file):
    here.ok(f"backup {file}")
    here.ok(f"inbox send acme --agent zed --to @job {'long' * 5000}")
    here.store.close()
    store = here.site.place / "watchbill.db"
    store.write_bytes(store.read_bytes()[:-8192] + bytes(8192))
    assert "more may be undone" in here.ok(f"restore {file} --replace").err
