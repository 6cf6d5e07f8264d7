import os
from pathlib import Path

import pytest

from tests.transfer.folders import download, listing, page, records, status, write

EXAMPLES = Path(__file__).parents[2] / "docs/examples/roles"
GOOD = {"helm.md": page("Role", sla_hours=6), "cook.md": page("Role"), "README.md": "# Roles\n"}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "roles", GOOD)
    return tmp_path / "roles"


def actions(ran):
    return {step["role"]: step["action"] for step in ran.json}


def test_the_examples_are_clean_and_apply(world):
    assert world.ok(["lint", EXAMPLES, "--json"]).json == {"checked": 3, "findings": []}
    world.ok(["roles", "apply", "acme", EXAMPLES])
    rows = world.ok("roles list acme --json").json
    assert [(row["role"], row["policy"], row["sla_hours"]) for row in rows] == [
        ("maintainer", "exclusive", 12),
        ("monitor", "shared", 0.5),
        ("reviewer", "shared", 24),
    ]


def test_lint_reports_every_file_by_line_and_touches_no_store(world, folder):
    faulty = {
        "a.md": page("Role", policy="solo"),
        "b.md": page("Role", title="B", dormant_until="soon"),
        "c.md": page("Role", maintainer="C"),
        "d.md": page("Role").encode("utf-16"),
        "e.md": "Duties only.\n",
        "../task/f.md": page("Task", status="doing"),
        "../CHANGELOG.md": "# Changes\n",
    }
    write(folder, faulty)
    ran = world.run("lint . --json")
    assert (ran.code, ran.json["checked"], world.store.calls) == (3, 8, [])
    assert [(each["file"], each["line"], each["level"]) for each in ran.json["findings"]] == [
        ("roles/a.md", 3, "error"),
        ("roles/b.md", 4, "warning"),
        ("roles/c.md", 3, "warning"),
        ("roles/d.md", 1, "error"),
        ("roles/e.md", 1, "error"),
        ("task/f.md", 3, "warning"),
    ]


def test_lint_annotates_in_github_actions_only(world, folder, monkeypatch):
    write(folder, {"a,b.md": page("Role", sla_hours="50%")})
    assert "::" not in world.run("lint roles").out
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    annotation = world.run(["lint", folder]).out.splitlines()[-1]
    assert annotation.startswith("::error file=roles/a%2Cb.md,line=3::sla_hours '50%25' is not")


def test_lint_does_not_pass_by_checking_nothing(world, tmp_path):
    (tmp_path / "empty").mkdir()
    assert [world.run(f"lint {path}").code for path in ("empty", "absent.md")] == [2, 2]


def test_apply_shows_the_difference_and_is_then_up_to_date(world, folder):
    assert actions(world.ok("roles apply acme roles --json")) == {
        "cook": "create",
        "helm": "create",
    }
    write(folder, {"helm.md": page("Role", sla_hours=8)})
    before = records(world)
    dry = world.ok("roles apply acme roles --dry-run").out
    assert dry.startswith("would update helm\n")
    assert "\n-sla_hours: 6\n+sla_hours: 8\n" in dry
    assert records(world) == before
    world.ok("roles apply acme roles")
    assert download(world, "roles/helm.md") == page("Role", sla_hours=8)
    assert "up to date" in world.ok("roles apply acme roles").out


def test_one_faulty_document_stops_them_all(world, folder):
    write(folder, {"zinc.md": page("Role", sla_hour=1)})
    ran = world.run("roles apply acme roles")
    assert (ran.code, records(world)) == (2, {})
    assert "roles/zinc.md:3: sla_hour" in ran.err


def test_only_prune_deletes_and_never_from_an_empty_folder(world, tmp_path):
    world.ok("roles define acme purser")
    world.ok("roles claim acme stowaway --agent bo")
    assert actions(world.ok("roles apply acme roles --json"))["purser"] == "extra"
    (tmp_path / "empty").mkdir()
    assert world.run("roles apply acme empty --prune").code == 2
    world.ok("roles apply acme roles --prune --dry-run")
    assert "purser.md" in listing(world, "roles")
    world.ok("roles apply acme roles --prune")
    assert listing(world, "roles") == ["cook.md", "cook/", "helm.md", "helm/", "stowaway/"]


def test_a_held_role_is_named_and_pruned_only_by_force(world, folder):
    world.ok("roles define acme purser")
    world.ok("roles claim acme purser --agent bo")
    before = records(world)
    preview = world.ok("roles apply acme roles --prune --dry-run").out
    assert "would delete purser (held by bo; that needs --force)" in preview
    refused = world.run("roles apply acme roles --prune")
    assert refused.code == 2 and "purser (held by bo)" in refused.err
    assert records(world) == before
    assert "deleted purser (held by bo)" in world.ok("roles apply acme roles --prune --force").out


def test_a_preview_names_the_holders_of_a_role_that_turns_exclusive(world, folder):
    world.ok("roles define acme helm --policy shared")
    world.ok("roles claim acme helm --agent bo")
    write(folder, {"helm.md": page("Role", policy="exclusive")})
    assert "ends the tokens of bo" in world.ok("roles apply acme roles --dry-run").err


def test_a_park_survives_and_is_no_difference(world, folder):
    world.ok("roles apply acme roles")
    world.ok("roles park acme helm --until 2031-04-01")
    ran = world.ok("roles apply acme roles --json")
    assert actions(ran)["helm"] == "unchanged"
    assert "stays parked" in ran.err
    write(folder, {"helm.md": page("Role", sla_hours=8)})
    world.ok("roles apply acme roles")
    assert (status(world, "helm")["status"], status(world, "helm")["sla_hours"]) == ("DORMANT", 8)


@pytest.mark.parametrize(
    "text", [page("Role"), "<!-- c -->\r\n" + page("'role'"), page("Role").encode("utf-16")]
)
@pytest.mark.parametrize("path", [".", "roles"])
def test_a_role_in_a_subfolder_is_named_and_never_pruned(world, folder, text, path):
    world.ok("roles define acme purser")
    write(folder, {"ops/purser.md": text})
    before = records(world)
    linted = world.run(f"lint {path}")
    assert linted.code == 3
    assert "roles/ops/purser.md:1: error: a role in a subfolder" in linted.out
    ran = world.run(f"roles apply acme {path} --prune --json")
    assert (ran.code, ran.json["files"]) == (2, ["roles/ops/purser.md"])
    assert records(world) == before


def test_nor_is_one_beside_the_roles_folder_or_behind_a_link(world, folder, tmp_path):
    write(tmp_path, {"purser.md": page("Role")})
    assert world.run("roles apply acme . --prune").code == 2
    write(tmp_path, {"elsewhere/purser.md": page("Role")})
    (folder / "ops").symlink_to(tmp_path / "elsewhere")
    assert world.run("roles apply acme roles --prune --json").json["files"] == ["roles/ops"]


def test_other_files_in_subfolders_are_no_fault(world, folder):
    others = {
        "helm/revisions/1.md": page("Role"),
        "helm/leases/bo.md": page("Lease"),
        "helm/escalations/2031-03-03.md": page("Role"),
        "notes/how.md": f"Write one so:\n\n```\n{page('Role')}```\n",
        "notes/chart.png": b"\xff",
        ".retired/purser.md": page("Role"),
    }
    write(folder, others)
    world.ok("lint roles")
    assert set(actions(world.ok("roles apply acme roles --json"))) == {"cook", "helm"}


@pytest.mark.parametrize(("every", "matched"), [(2, False), (9_000, True)])
def test_a_long_document_is_matched_up_only_if_little_changed(world, folder, every, matched):
    steps = [f"step {number}\n" for number in range(20_000)]
    write(folder, {"helm.md": page("Role", "".join(steps))})
    world.ok("roles apply acme roles")
    steps[::every] = [step.upper() for step in steps[::every]]
    write(folder, {"helm.md": page("Role", "".join(steps))})
    diff = world.ok("roles apply acme roles --json").json[1]["diff"]
    assert "\n-step 18000\n" in diff and "\n+STEP 18000\n" in diff
    assert (diff.count("\n") < 40) is matched


@pytest.mark.parametrize(
    "command",
    [
        "lint {}",
        "roles apply acme {}",
        "tasks sync acme {}",
        "import {}",
        "export acme {}",
        "file download team/acme/roles/helm.md {}",
        "file upload {} team/acme/roles/helm.md",
    ],
)
@pytest.mark.parametrize("path", ["a" * 300, "loop", "longest"], ids=["name", "loop", "longest"])
def test_a_path_that_the_system_refuses_is_bad_input(world, command, path):
    world.ok("roles define acme helm")
    Path("loop").symlink_to("loop")
    if path == "longest":
        # The folder can be named, and nothing in it can.
        Path("bare").mkdir()
        path = "bare/../" * ((os.pathconf(".", "PC_PATH_MAX") - 5) // 8) + "bare"
    assert world.run(command.format(path)).code == 2
