"""No file that looks like a role's is passed over in silence."""

import pytest

from tests.transfer.folders import page, role, write

TYPO = page("Role", policy="exlusive")


@pytest.mark.parametrize(
    "text",
    [
        f"<!-- Ask Maya first. -->\n{TYPO}",
        f"<!--\n---\n```\n-->\n{TYPO}",
        f"# Pager\n\nSome prose.\n\n{TYPO}",
        f"```sh\nls\n```\n{TYPO}",
        TYPO.replace("\n", "\r"),
        TYPO.replace("type:", '"type":'),
        TYPO.replace("type: ", "type:\n  "),
        "<!-- Never closed. -->\n---\ntype: Role\n",
    ],
)
def test_lint_finds_a_role_wherever_define_would(world, tmp_path, text):
    write(tmp_path / "repo", {**role("sound"), "a/x.md": text})
    ran = world.run(["lint", tmp_path / "repo"])
    assert ran.code == 3 and "a/x.md" in ran.out


@pytest.mark.parametrize("fence", ["```", "~~~"])
def test_lint_leaves_a_manuals_example_alone(world, tmp_path, fence):
    write(tmp_path / "repo", {**role("sound"), "a/x.md": f"So:\n{fence}md\n{TYPO}{fence}\n"})
    world.ok(["lint", tmp_path / "repo"])


@pytest.mark.parametrize("path", ["cook/charter.md", "cook/notes/a.txt", "cook.markdown"])
def test_import_names_the_files_of_a_role_that_it_left_out(world, tmp_path, path):
    files = {**role("sound"), "roles/sound/notes.md": "Hello.\n", f"roles/{path}": "Cook.\n"}
    write(tmp_path / "team/acme", files)
    (warning,) = world.ok(["import", tmp_path, "--json"]).json["warnings"]
    assert f"team/acme/roles/{path}" in warning


@pytest.mark.parametrize(
    "line", ['"type": Role', "type: “Role”", "type: >\n  Role", "type: `Role`"]
)
def test_prune_does_not_take_a_role_in_a_subfolder_for_deleted(world, tmp_path, line):
    text = f"---\n{line}\n---\n"
    world.ok("file upload - team/acme/roles/cook.md", text.encode())
    write(tmp_path, {**role("sound"), "roles/ops/cook.md": text})
    assert world.run(["roles", "apply", "acme", tmp_path / "roles", "--prune"]).code == 2


@pytest.mark.parametrize("fence", ["```", "~~~"])
def test_nor_a_manuals_example_for_a_role(world, tmp_path, fence):
    write(tmp_path, {**role("sound"), "roles/notes/how.md": f"{fence}md\n{TYPO}{fence}\n"})
    world.ok(["roles", "apply", "acme", tmp_path / "roles"])


def test_a_role_below_a_finished_example_is_still_a_role(world, tmp_path):
    write(tmp_path, {**role("sound"), "roles/ops/cook.md": f"Run:\n```\nls\n```\n{page('Role')}"})
    assert world.run(["roles", "apply", "acme", tmp_path / "roles", "--prune"]).code == 2
