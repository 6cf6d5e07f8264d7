"""What an export shows to other users of the machine, and what it may bring back."""

import os
import stat

import pytest


@pytest.fixture
def open_umask():
    before = os.umask(0)
    yield
    os.umask(before)


def test_only_its_owner_can_read_an_export_or_a_session(world, tmp_path, open_umask):
    world.ok("roles define acme desk")
    world.ok("roles claim acme desk --agent ann")
    team = tmp_path / "out/team/acme"
    for _ in range(2):
        world.ok(["export", "acme", tmp_path / "out"])
        files = [*team.rglob("*.*"), *(tmp_path / "home/sessions").iterdir()]
        assert team / "roles/desk/record.jsonl" in files
        assert {stat.S_IMODE(each.stat().st_mode) for each in files} == {0o600}
        assert stat.S_IMODE(team.stat().st_mode) == 0o700
        # An earlier release left them open to all.
        for each in (team, team / "roles/desk/record.jsonl"):
            each.chmod(0o755)


@pytest.mark.parametrize("name", ["20310303-090000_bo_hello.md", "undated.md"])
@pytest.mark.parametrize("exported_from", ["inbox", "archive"])
@pytest.mark.parametrize("removed_by", ["prune", "delete"])
def test_mail_that_was_dealt_with_stays_away(world, tmp_path, name, exported_from, removed_by):
    def mail():
        lists = (world.ok(f"inbox list acme ann --json {flag}") for flag in ("", "--archived"))
        return [each["name"] for listed in lists for each in listed.json]

    world.ok(f"file upload - team/acme/member/ann/inbox/{name}", b"Hello.")
    if exported_from == "inbox":
        world.ok(["export", "acme", tmp_path])
    world.ok(f"inbox archive acme ann {name}")
    if exported_from == "archive":
        world.ok(["export", "acme", tmp_path])
    world.wait("100d")
    if removed_by == "prune":
        world.ok("prune acme --older-than 30d")
    else:
        world.ok(f"file delete team/acme/member/ann/archive/{mail()[0]}")
    assert mail() == []
    world.ok(["import", tmp_path])
    assert mail() == []


def test_all_that_an_export_makes_is_private_and_a_users_own_index_is_left(
    world, tmp_path, open_umask
):
    def modes():
        return {(each.is_dir(), stat.S_IMODE(each.stat().st_mode)) for each in out.rglob("*")}

    out = tmp_path / "out"
    world.ok("roles define acme desk")
    for agent in ("ann", "bob"):
        world.ok(f"roles claim acme {agent} --agent {agent}")
        world.ok(["export", "acme", out])
        assert modes() == {(True, 0o700), (False, 0o600)}
        # An earlier release left it open to all.
        (out / "index.md").chmod(0o644)
    (out / "index.md").write_text("Mine.")
    world.ok(["export", "acme", out])
    assert (False, 0o644) in modes() and (out / "index.md").read_text() == "Mine."
