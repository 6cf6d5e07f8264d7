import json
import re
import tempfile
from contextlib import closing, suppress
from pathlib import Path

import msgspec
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.world import World
from tests.transfer.folders import download, listing, page, records, status, tree, upload, write
from watchbill.fold.errors import Unreachable, WatchbillError
from watchbill.fold.names import agent_key
from watchbill.fold.presence import Mode
from watchbill.fold.tasks import Task
from watchbill.operations import catalog
from watchbill.repository import bulk
from watchbill.repository.layout import Partition, row_of
from watchbill.store.sqlite import SqliteStore
from watchbill.transfer.folders.manifest import FileHash

OVER = (Partition.PAST, Partition.ENDED)
ROLES = ["helm", "helm.md", "a:b?", "CON", "審査", "ı", "i", "x" * 200, "[a](b)"]
AGENTS = ["bo", "Bo", "审查岏", "审查捛", "../..", "a/inbox", "no", "007", "a #b", "index.md"]
FILES = ["a.md", "A.md", "nul.md", "20310303-080000_bo_hi.md", "y" * 252 + ".md", "a.txt"]
AWKWARD = [
    "\n",
    "\r",
    "---",
    " #",
    ": ",
    '"',
    "\\",
    "\x00",
    "\x85",
    "\ufeff",
    " ",
    "null",
    "a",
    "😀",
]

texts = st.text(max_size=20) | st.lists(st.sampled_from(AWKWARD), max_size=6).map("".join)
role_names = st.sampled_from(ROLES[:2]) | st.sampled_from(ROLES)
agents, file_names = st.sampled_from(AGENTS), st.sampled_from(FILES)
bodies = texts | texts.map(lambda text: page("Note", text))


def documents(kind, *keys):
    above = st.sampled_from(["", "", "\ufeff", "<!-- c -->\n"])
    lines = st.sampled_from([*keys, "note: a: b"])
    return st.builds(f"{{}}---\ntype: {kind}\n{{}}\n---\n{{}}".format, above, lines, texts)


def step(operation, **fields):
    return st.tuples(st.just(operation), st.fixed_dictionaries(fields))


def uploads(template, *parts, text):
    return step(catalog.UPLOAD, path=st.builds(template.format, *parts), text=text)


claims = step(
    catalog.CLAIM,
    role=role_names,
    agent=agents,
    session=st.sampled_from(["s1", "s2"]),
    summary=texts,
    ttl_seconds=st.sampled_from([None, 60.0]),
)
defines = step(
    catalog.DEFINE, role=role_names, document=documents("Role", "policy: exclusive", "sla_hours: 1")
)
steps = st.one_of(
    claims,
    defines,
    st.sampled_from(["1s", "2h", "25h", "sweep"]),
    step(catalog.RELEASE, role=role_names, agent=agents),
    step(catalog.HANDOFF, role=role_names, agent=agents, to=agents, note=texts),
    step(catalog.PARK, role=role_names, until=st.just("2031-03-05")),
    step(catalog.DELETE, role=role_names),
    step(
        catalog.BEAT,
        agent=agents,
        summary=texts,
        workstreams=st.lists(texts, max_size=2).map(tuple),
        engagement=st.none() | st.sampled_from(Mode),
    ),
    step(catalog.SEND, sender=agents, to=agents | st.just("@helm"), topic=texts, body=bodies),
    step(catalog.ARCHIVE, member=agents, name=file_names),
    uploads(
        "member/{}/{}/{}", agents, st.sampled_from(["inbox", "archive"]), file_names, text=bodies
    ),
    uploads("roles/{}/escalations/2031-03-0{}.md", role_names, st.integers(2, 4), text=bodies),
    uploads("task/{}", file_names, text=documents("Task", "owner: bo", "timestamp: 2031-01-01")),
    step(
        catalog.SYNC,
        tasks=st.tuples(st.builds(Task, name=file_names, status=st.just("done"), owner=agents)),
    ),
)


def decoded(world):
    """Incidents that are over are not exported."""
    kept = (each for each in records(world).items() if row_of(each[0].partition) not in OVER)
    return {key: msgspec.msgpack.decode(body) for key, body in kept}


def without_defaults(value):
    """A beat stores empty fields that a whole record leaves out."""
    if isinstance(value, dict):
        kept = {key: item for key, item in value.items() if item not in ("", [], None)}
        return {key: without_defaults(item) for key, item in kept.items()}
    return value


def assert_valid_okf(folder):
    exported = tree(folder)
    assert {"index.md", "team/acme/index.md", "team/acme/log.md"} <= set(exported)
    assert len({path.upper().casefold() for path in exported}) == len(exported)
    for path, data in exported.items():
        assert not re.search(r'[<>:"\\|?*]|[. ](/|$)|/(con|nul)[./]', path, re.I)
        if path.endswith(".md") and Path(path).name not in ("index.md", "log.md"):
            block = re.match(r"---\n(.*?\n)---\n", data.decode(), re.DOTALL)
            assert yaml.safe_load(block[1])["type"], path


@settings(max_examples=40)
@given(st.lists(steps, min_size=12, max_size=40))
def test_export_then_import_keeps_any_state_and_any_text(taken):
    with (
        tempfile.TemporaryDirectory() as scratch,
        closing(SqliteStore((root := Path(scratch)) / "one.db")) as one,
        closing(SqliteStore(root / "two.db")) as two,
    ):
        source = World(one, root)
        with one.transaction():
            source.ok("roles define acme helm --sla-hours 1")
            for each in (*taken, "2h", "sweep"):
                if each == "sweep":
                    ran = source.run("escalate acme")
                    assert ran.code == 0 or "has no roles" in ran.err
                elif isinstance(each, str):
                    source.wait(each)
                else:
                    with suppress(WatchbillError):
                        source.call(each[0], **each[1])
        source.ok(["export", "acme", root / "first"])
        assert_valid_okf(root / "first")

        copy = World(two, root, source.now)
        copy.wait("30h")
        assert copy.ok(["import", root / "first", "--no-holds"]).err == ""
        assert without_defaults(decoded(copy)) == without_defaults(decoded(source))
        copy.ok(["export", "acme", root / "second"])
        assert tree(root / "second") == tree(root / "first")

        source.now = copy.now
        before = records(source)
        source.ok(["import", root / "first"])
        assert records(source) == before
        assert (
            copy.ok("escalate --json").json["escalated"]
            == (source.ok("escalate --json").json["escalated"])
        )


@pytest.fixture
def copy(tmp_path):
    with closing(SqliteStore(tmp_path / "copy.db")) as store:
        yield World(store, tmp_path / "home")


@pytest.fixture
def out(world, tmp_path):
    """An export of one exclusive role that bo holds."""
    world.ok("roles define acme helm --policy exclusive")
    world.ok("roles claim acme helm --agent bo")
    world.ok("presence beat acme --agent bo")
    world.ok(["export", "acme", tmp_path / "out"])
    return tmp_path / "out"


LEASE = f"team/acme/roles/helm/leases/{agent_key('bo')}.md"


def test_a_holder_carries_on_after_a_move_and_its_old_token_does_not(world, copy, out):
    token = status(world, "helm")["leases"][0]["token"]
    copy.ok(["import", out, "--no-holds"])
    assert copy.run(f"roles verify acme helm --token {token}").code == 4
    refreshed = copy.ok("roles claim acme helm --agent bo --json").json
    assert refreshed["outcome"] == "refreshed" and refreshed["token"] > token
    copy.ok(["import", out])
    copy.ok(f"roles verify acme helm --token {refreshed['token']}")
    copy.ok("roles release acme helm --agent bo")
    assert copy.ok("roles claim acme helm --agent ash --json").json["token"] > refreshed["token"]


def test_edits_to_an_export_are_honoured(copy, out):
    (out / "team/acme/roles/helm.md").write_text(page("Role", sla_hours=2))
    (out / LEASE).write_text(page("Lease", agent="bo", timestamp="2031-03-03T01:00:00Z"))
    (out / "team/acme").rename(out / "team/beta")
    copy.ok(["import", out])
    found = copy.ok("roles status beta helm --json").json
    assert (found["team"], found["sla_hours"], found["overdue"]) == ("beta", 2, True)


def test_an_old_export_does_not_bring_back_what_has_ended_since(world, out):
    upload(world, "member/bo/inbox/20310303-080000_al_hi.md", "hi")
    world.ok(["export", "acme", out])
    world.wait("1m")
    world.ok("roles release acme helm --agent bo")
    world.ok("roles define acme helm --sla-hours 2")
    world.ok("inbox archive acme bo 20310303-080000_al_hi.md")
    before = records(world)
    world.ok(["import", out])
    assert records(world) == before


def test_an_interrupted_import_is_finished_by_the_next(world, copy, out):
    def fail(name, arguments):
        if name == "commit" and arguments[0][0].key.partition.startswith("history"):
            raise Unreachable("the line dropped")

    copy.store.before = fail
    assert copy.run(["import", out, "--no-holds"]).code == 1
    copy.store.before = lambda name, arguments: None
    for each in (world, copy):
        each.ok("roles release acme helm --agent bo")
    copy.ok(["import", out])
    theirs, ours = (each.ok("roles history acme helm --json").json for each in (world, copy))
    assert ours[:2] == theirs[:2]
    assert [event["kind"] for event in ours[2:]] == ["imported", "released"]


def test_two_histories_of_one_role_are_not_mixed(copy, out):
    copy.wait("1m")
    copy.ok("roles define acme helm")
    assert "history of its own" in copy.ok(["import", out]).err
    kinds = [event["kind"] for event in copy.ok("roles history acme helm --json").json]
    assert kinds == ["defined", "claimed"]


def test_exporting_again_removes_its_own_stale_files_and_no_others(world, out):
    (out / "team/acme/notes.md").write_text("mine")
    world.ok("roles release acme helm --agent bo")
    world.ok(["export", "acme", out])
    assert not (out / LEASE).exists()
    assert (out / "team/acme/notes.md").read_text() == "mine"


def test_a_failed_read_leaves_the_earlier_export_whole(world, out, monkeypatch):
    def fail(name, arguments):
        if arguments[0] == "task#acme":
            raise Unreachable("the line dropped")

    before = tree(out)
    monkeypatch.setattr(bulk, "PAGE_BYTES", 1)
    world.ok("roles release acme helm --agent bo")
    world.store.before = fail
    assert world.run(["export", "acme", out]).code == 1
    assert tree(out) == before


def test_small_pages_give_the_same_export(world, out, tmp_path, monkeypatch):
    monkeypatch.setattr(bulk, "PAGE_BYTES", 1)
    world.ok(["export", "acme", tmp_path / "paged"])
    assert tree(tmp_path / "paged") == tree(out)


@pytest.mark.parametrize("way", ["link", "manifest"])
def test_nothing_outside_the_folder_is_touched(world, out, tmp_path, way):
    outside = tmp_path / "outside"
    if way == "link":
        (out / "team/acme/presence").rename(outside)
        (out / "team/acme/presence").symlink_to(outside)
    else:
        outside.mkdir()
        (outside / "a.md").write_text("mine")
        manifest = json.loads((out / "team/acme/watchbill.json").read_text())
        digest = FileHash()
        digest.add(b"mine")
        manifest["files"]["../../../outside/a.md"] = {"digest": str(digest)}
        (out / "team/acme/watchbill.json").write_text(json.dumps(manifest))
    before = tree(outside)
    world.ok("presence beat acme --agent bo -s changed")
    assert world.run(["export", "acme", out]).code == 2
    assert tree(outside) == before


def test_export_refuses_a_foreign_folder_and_an_unknown_team(world, out, tmp_path):
    (out / "team/acme/watchbill.json").unlink()
    assert "no export wrote" in world.run(["export", "acme", out]).err
    assert world.run(["export", "nobody", tmp_path / "none"]).code == 1
    world.ok(["export", "acme", tmp_path / "none", "--dry-run"])
    assert not (tmp_path / "none").exists()


def test_a_damaged_record_file_costs_only_what_it_held(copy, out):
    (out / "team/acme/roles/helm/record.jsonl").write_text("{")
    ran = copy.run(["import", out])
    assert ran.code == 3
    assert "record.jsonl: line 1" in ran.err
    assert status(copy, "helm")["fresh_holders"] == ["bo"]
    assert listing(copy, "presence") == [f"{agent_key('bo')}.md"]


def test_applying_an_exports_roles_undoes_a_deletion(world, out):
    world.ok("roles delete acme helm")
    world.ok(["roles", "apply", "acme", out / "team/acme/roles"])
    assert status(world, "helm")["policy"] == "exclusive"


def test_files_have_one_unescaped_value_a_line(world):
    summary = "🙂 " + "long " * 40 + "end"
    world.ok(["presence", "beat", "acme", "--agent", "no", "-w", "deck", "-s", summary])
    (name,) = listing(world, "presence")
    assert download(world, f"presence/{name}").splitlines()[3:8] == [
        'agent: "no"',
        "workstreams:",
        "  - deck",
        f"summary: '{summary}'",
        "timestamp: 2031-03-03T09:00:00Z",
    ]


@pytest.mark.parametrize("edit", ["", "More duties.\n"])
def test_a_rewritten_document_comes_back_as_written_unless_edited(world, copy, out, edit):
    written = page("Role", description="Rule one: answer")
    upload(world, "roles/cook.md", written)
    world.ok(["export", "acme", out])
    path = out / "team/acme/roles/cook.md"
    path.write_text(strict := path.read_text() + edit)
    copy.ok(["import", out])
    assert download(copy, "roles/cook.md") == (strict if edit else written)


def test_a_restore_without_a_lease_does_not_make_a_local_document_an_import(world, copy, tmp_path):
    world.ok("roles claim acme cook --agent bo")
    world.wait("1h")
    world.ok("roles define acme cook --sla-hours 5")
    world.ok(["export", "acme", tmp_path / "first"])
    next((tmp_path / "first/team/acme/roles/cook/leases").iterdir()).unlink()
    copy.wait("2h")
    copy.ok(["import", tmp_path / "first"])
    write(tmp_path / "second/team/acme", {"roles/cook.md": page("Role", sla_hours=9)})
    assert copy.ok(["import", tmp_path / "second", "--json"]).json["kept"] == 1
    assert status(copy, "cook")["sla_hours"] == 5


@pytest.mark.parametrize("text", ["Only words.", page("Note"), page("Task", status="done")])
def test_a_task_that_a_program_synced_counts_the_same_whatever_its_text(world, copy, out, text):
    world.call(catalog.SYNC, tasks=(Task(name="a.md", status="active", owner="bo", text=text),))
    world.ok(["export", "acme", out])
    assert (out / "team/acme/task/a.md").read_text().endswith(text)
    copy.ok(["import", out])
    assert copy.ok("agents acme --json").json[0]["open"] == {"active": 1}
