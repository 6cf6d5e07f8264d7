"""Bad input names its field, exits 2 and writes nothing."""

import pytest

BAD = [
    ("roles claim a/b pager", "team"),
    ("roles claim acme .pager", "role"),
    ("roles claim acme index", "reserved"),
    (f"roles claim acme {'r' * 201}", "limit is 200"),
    ("roles claim acme pager --agent ''", "agent"),
    (f"roles claim acme pager -s {'s' * 1001}", "summary"),
    ("roles claim acme pager -s \udcff", "UTF-8"),
    ("roles claim acme pager --ttl 90", "--ttl"),
    ("roles claim acme pager --token soon", "--token"),
    ("roles claim acme pager --if-free --takeover", "if_free"),
    ("roles claim acme", "ROLE"),
    ("roles define acme pager --policy exlusive", "--policy"),
    ("roles define acme pager --sla-hours 0", "sla_hours"),
    ("roles define acme pager --sla-hours nan", "sla_hours"),
    ("roles define acme pager --sla-hours 1,500", "--sla-hours"),
    ("roles define acme pager --file /no/such/file.md", "--file"),
    ("roles park acme pager --until 05/08/2031", "until"),
    ("roles park acme pager --until 2020-01-01", "past"),
    ("roles status acme pager --at 2020-01-01", "past"),
    ("roles list acme --watch", "--watch"),
    (f"presence beat acme -s {'s' * 4001}", "summary"),
    ("presence beat acme --until tomorrow", "until"),
    ("inbox send acme --to '' --topic t hi", "to"),
    (f"roles release acme pager --token {2**64}", "token"),
    ("inbox send acme --to @pager --wait 'Is it live?'", "put a bare --wait after"),
    ("inbox read acme ann ../key", "name"),
    ("keys create acme --scope root", "--scope"),
    ("keys create acme --scope read --expires never", "--expires"),
    ("roles define acme pager --maintainer 'ann, bob'", "one name"),
    ("rolls", "Did you mean 'roles'"),
    ("roles staus acme pager", "Did you mean 'status'"),
    ("--json roles list acme", "after the verb"),
]


@pytest.mark.parametrize(("command", "named"), BAD, ids=[ascii(each[:50]) for each, _ in BAD])
def test_bad_input(world, command, named):
    ran = world.run(f"{command} --json")
    assert ran.code == 2 and named in ran.err and named in ran.json["detail"]
    assert not {"commit", "merge"} & set(world.store.calls)


@pytest.mark.parametrize(
    ("data", "named"),
    [
        (b"x" * 300_000, "262,144 bytes"),
        ("---\n".encode("utf-16"), "UTF-8"),
        (b"---\npolicy: [\n", "---"),
    ],
    ids=["large", "utf-16", "unclosed"],
)
def test_a_bad_document_is_refused_by_its_file_name(world, tmp_path, data, named):
    (tmp_path / "duty.md").write_bytes(data)
    ran = world.run(["roles", "define", "acme", "pager", "--file", tmp_path / "duty.md"])
    assert ran.code == 2 and "duty.md" in ran.err and named in ran.err


def test_verbs_about_a_roles_work_take_its_address(world):
    world.ok("roles define acme pager")
    assert "did you mean pager?" in world.ok("roles claim acme @pager --agent bob").err
    world.ok("roles claim acme pager --agent ann")
    world.ok("checkpoint save acme @Pager - --agent ann", b"So far")
    world.ok("ask acme @pager Ship? --agent ann")
    assert len(world.run("questions list acme @pager --json").json) == 1


@pytest.mark.parametrize("verb", ["inbox retry", "questions list"])
def test_finding_nothing_does_not_hide_a_mistyped_role(world, verb):
    world.ok("roles define acme deployer")
    world.ok(f"{verb} acme deployer")
    refused = world.run(f"{verb} acme deploer")
    assert refused.code == 1 and "did you mean deployer?" in refused.err
