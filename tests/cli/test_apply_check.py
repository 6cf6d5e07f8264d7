"""`roles apply --check`, for CI."""


def test_it_exits_3_for_each_kind_of_difference_and_changes_nothing(world, tmp_path):
    folder = tmp_path / "roles"
    folder.mkdir()
    document = folder / "pager.md"
    document.write_text("---\ntype: Role\nsla_hours: 2\n---\n")
    apply = ["roles", "apply", "acme", folder]

    def check(*more):
        before = world.run("audit acme --json").out
        ran = world.run([*apply, "--check", *more])
        assert world.run("audit acme --json").out == before
        return ran.code

    assert check() == 3
    world.ok(apply)
    world.ok("roles park acme pager --for 1h")
    assert check() == 0
    world.ok("roles define acme extra")
    assert (check(), check("--prune"), check("--json")) == (3, 3, 3)
    world.ok("inbox send acme --agent zed --to @extra hello")
    assert "1 message(s) with no reader" in world.ok([*apply, "--prune"]).err
    assert check() == 0
    document.write_text("---\ntype: Role\nsla_hours: 3\n---\n")
    assert check() == 3
    assert world.run([*apply, "--check"]).out.endswith("differs from the folder in pager\n")
