"""An export into a folder that holds an earlier one."""

import os
from contextlib import closing
from itertools import count
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from tests.support.world import World
from tests.transfer.folders import download, listing, page, records, status, tree, upload, write
from watchbill.repository import layout
from watchbill.repository.layout import Partition
from watchbill.store.protocol import Put
from watchbill.store.sqlite import SqliteStore

NOTE = "20310303-080000_al_Hi.md"


@pytest.fixture
def copy(tmp_path):
    with closing(SqliteStore(tmp_path / "copy.db")) as store:
        yield World(store, tmp_path / "home")


@pytest.fixture
def team(world, tmp_path, monkeypatch):
    """The team's folder in `out`, exported before bo was evicted and the roles changed."""
    monkeypatch.chdir(tmp_path)
    for command in (
        "roles define acme helm --policy exclusive",
        "roles claim acme helm --agent bo",
        "roles define acme old",
        "roles define acme Cook",
        "roles define acme Cook --sla-hours 2",
        "presence beat acme --agent Zed",
    ):
        world.ok(command)
    upload(world, "roles/cook/escalations/2031-03-02.md", "by hand")
    upload(world, "task/Paint.md", page("Task"))
    upload(world, f"member/Bot:7/inbox/{NOTE}", "hi")
    world.ok("export acme out")
    world.ok("roles evict acme helm --agent bo")
    world.ok("roles delete acme old")
    world.ok("roles define acme new")
    return tmp_path / "out/team/acme"


@pytest.mark.parametrize("dry_run", ["", "--dry-run"])
@pytest.mark.parametrize("path", ["roles/new.md", "roles/helm.md", "roles/old.md", "log.md"])
def test_a_file_that_a_user_added_or_edited_stops_the_export(world, team, path, dry_run):
    write(team, {path: "mine"})
    before = tree(team.parent.parent)
    ran = world.run(f"export acme out --json {dry_run}")
    assert (ran.code, ran.json["files"]) == (2, [path])
    assert f"({path}); move or delete" in ran.err
    assert tree(team.parent.parent) == before
    (team / path).unlink()
    world.ok("export acme out")


@pytest.mark.parametrize("path", ["roles/new.md/change.md", "roles/new"])
def test_a_folder_or_file_in_the_way_stops_it_before_anything_moves(world, team, path):
    write(team, {path: "mine"})
    before = tree(team)
    assert world.run("export acme out").code == 2
    assert tree(team) == before


def test_converted_line_endings_are_no_edit(world, team):
    write(team, {path: data.replace(b"\n", b"\r\n") for path, data in tree(team).items()})
    world.ok("export acme out")
    world.ok("export acme fresh")
    assert tree(team) == tree(Path("fresh/team/acme"))


def test_an_edit_that_the_store_has_too_is_no_loss(world, team):
    write(team, {"roles/helm.md": page("Role", sla_hours=3)})
    upload(world, "roles/helm.md", page("Role", sla_hours=3))
    world.ok("export acme out")


def test_exporting_again_leaves_alone_the_files_that_have_not_changed(world, team):
    before = (team / "roles/helm.md").stat()
    (team / "task/Paint.md").chmod(0o644)
    world.ok("export acme out")
    assert (team / "roles/helm.md").stat().st_mtime_ns == before.st_mtime_ns
    assert (team / "task/Paint.md").stat().st_mode & 0o777 == 0o600


def test_an_export_can_be_repeated_wherever_it_stops(world, copy, team, monkeypatch):
    move, warned = os.replace, set()
    for allowed in count():
        moves = count()

        def interrupted(path, target, allowed=allowed, moves=moves):
            if next(moves) == allowed:
                raise KeyboardInterrupt
            return move(path, target)

        world.ok(f"roles define acme helm --sla-hours {allowed + 1}")
        with monkeypatch.context() as patch:
            patch.setattr(os, "replace", interrupted)
            code = world.run("export acme out").code
        if code == 0:
            break
        assert code == 130
        warned.add("was interrupted" in copy.run("import out --dry-run").err)
    assert allowed > 3 and warned == {False, True}
    world.ok("export acme fresh")
    assert tree(team) == tree(Path("fresh/team/acme"))


@pytest.mark.parametrize(
    "key",
    [
        layout.role_key("acme", "Cook"),
        layout.revision_key("acme", "Cook", 1),
        layout.revision_key("acme", "Cook", 2),
        layout.history_key("acme", "Cook", 2),
        layout.Key(Partition.MARKER.of("acme"), layout.under("Cook") + "2031-03-02"),
        layout.presence_key("acme", "Zed"),
        layout.task_key("acme", "Paint.md"),
        layout.message_key(Partition.INBOX, "acme", "Bot:7", NOTE),
    ],
    ids=lambda key: key.partition,
)
def test_a_damaged_record_keeps_its_own_last_copy_and_nothing_stale(world, copy, team, key):
    world.ok("export acme sound")
    assert world.store.get(key)
    world.store.commit([Put(key, b"junk", None)])
    for _ in range(2):
        assert world.run("export acme out").code == 3
    found, sound = tree(team), tree(Path("sound/team/acme"))
    assert set(found) == set(sound)
    assert {path for path in found if found[path] != sound[path]} <= {
        "watchbill.json",
        "index.md",
        "log.md",
    }
    assert "holds an older copy of it: the stored record" in copy.ok("import out").err
    assert status(copy, "helm")["fresh_holders"] == []
    assert "old.md" not in listing(copy, "roles")
    assert download(copy, f"member/Bot:7/inbox/{NOTE}") == "hi"


def test_a_role_whose_document_was_removed_is_not_imported(copy, team):
    (team / "roles/Cook.md").unlink()
    (warning,) = copy.ok("import out --json").json["warnings"]
    assert "Cook.md: the document was removed" in warning
    assert not any("cook" in key.sort for key in records(copy))
    assert status(copy, "helm")["fresh_holders"] == ["bo"]


@pytest.mark.parametrize("edit", [True, False])
def test_a_park_set_by_command_is_one_after_a_move(world, copy, team, edit):
    copy.ok("import out")
    world.wait("1m")
    world.ok("roles park acme helm --until 2032-01-01")
    world.ok("roles park acme new --until 2032-01-01")
    world.ok("export acme out")
    if edit:
        write(team, {"roles/new.md": download(world, "roles/new.md") + "More duties.\n"})
    copy.now = world.now
    copy.ok("import out")
    write(Path("roles"), {"helm.md": page("Role"), "new.md": page("Role")})
    copy.ok("roles apply acme roles")
    assert all(status(copy, name)["dormant_until"] for name in ("helm", "new"))


def test_a_park_whose_date_was_edited_belongs_to_the_document(world, copy, team):
    world.ok("roles park acme new --until 2032-01-01")
    world.ok("export acme out")
    write(team, {"roles/new.md": page("Role", dormant_until="2033-01-01")})
    copy.ok("import out")
    write(Path("roles"), {"new.md": page("Role")})
    copy.ok("roles apply acme roles")
    assert status(copy, "new")["status"] == "VACANT"


def test_a_document_from_a_clock_that_was_ahead_never_replaces_one_set_here(world, copy, team):
    world.wait("2h")
    world.ok("roles define acme new --sla-hours 5")
    world.ok("export acme out")
    copy.ok("roles define acme new --sla-hours 7")
    for _ in range(2):
        copy.ok("import out")
        assert status(copy, "new")["sla_hours"] == 7
        copy.wait("3h")


def test_a_marker_deleted_here_does_not_come_back_from_an_export(world, team):
    world.wait("3h")
    world.ok("escalate acme")
    world.ok("export acme out")
    world.ok("file delete team/acme/roles/cook/escalations/2031-03-03.md")
    world.ok("import out")
    assert status(world, "cook")["escalation_due"]


@pytest.mark.parametrize(
    "value", ["1" + ":1" * 200 + ".5", "1" + ":59" * 80_000, "!!timestamp {=: a}"], ids=len
)
def test_no_value_in_a_message_stops_an_export(world, copy, team, value):
    upload(world, "member/al/inbox/a.md", page("Note", x=value))
    world.ok("export acme out")
    copy.ok("import out")
    assert download(copy, "member/al/inbox/a.md") == page("Note", x=value)


def test_names_stay_text_in_every_page(world, tmp_path):
    name = "![x](y) <img src=x> *a* &amp;"
    world.ok(["presence", "beat", "acme", "--agent", name])
    world.ok(["roles", "define", "acme", name])
    world.ok(["roles", "claim", "acme", name, "--agent", name])
    world.ok(["export", "acme", tmp_path / "out"])
    team = tmp_path / "out/team/acme"
    pages = [*team.glob("*.md"), *team.glob("presence/*"), *team.glob("roles/*/leases/*")]
    assert len(pages) == 4
    for path in pages:
        html = MarkdownIt().render(path.read_text().rpartition("---\n")[2])
        assert "![x](y) &lt;img src=x&gt; *a* &amp;amp;" in html, path
