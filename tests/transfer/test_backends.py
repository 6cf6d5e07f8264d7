"""The same move in and out over HTTP and on DynamoDB, with more than one request holds."""

import pytest

from tests.support.world import World, run_command
from tests.transfer.folders import page, role, task, tree, write

LONG_AGO = "2020-01-02T03:04:05Z"
TEAM = (
    # It is parked, or `serve` would escalate it in the middle of the test.
    role("helm", policy="exclusive", dormant_until="2999-01-01")
    | {"roles/helm/leases/bo.md": page("Lease", agent="bo", timestamp=LONG_AGO)}
    | {"roles/helm/escalations/2020-01-04.md": "escalated"}
    | {"roles/wordy.md": page("Role", '"\n' * 130_000)}
    | {f"member/bo/inbox/20200102-030405_al_{n}.md": "é" * 120_000 for n in range(10)}
    | {"presence/bo.md": page("Presence", agent="bo", timestamp=LONG_AGO)}
    | task("paint", "active", "bo")
)


@pytest.fixture(params=["http", "dynamodb"])
def run_as(request, tmp_path, monkeypatch):
    def over_http(team, command):
        for name, value in server.env(team=team).items():
            monkeypatch.setenv(name, value)
        return run_command(command)

    if request.param == "http":
        server = request.getfixturevalue("served")
        return over_http
    world = World(request.getfixturevalue("ministack_store"), tmp_path / "home")
    return lambda team, command: world.run(command)


def test_a_team_moves_in_and_out(run_as, tmp_path):
    def ok(*command, team="acme"):
        ran = run_as(team, command)
        assert ran.code == 0, ran
        return ran

    write(tmp_path / "in/team/acme", TEAM)
    assert ok("import", tmp_path / "in", "--json").json["added"] == 15
    assert ok("file", "download", "team/acme/roles/wordy.md", "-").out == TEAM["roles/wordy.md"]
    assert ok("file", "list", "team/acme/member").out == "bo/\n"
    assert ok("tasks", "sync", "acme", tmp_path / "in/team/acme", "--json").json["unchanged"] == 1
    assert ok("agents", "acme", "--json").json[0]["open"] == {"active": 1}
    ok("file", "delete", "team/acme/roles/helm/escalations/2020-01-04.md")

    ok("export", "acme", tmp_path / "out")
    (tmp_path / "out/team/acme").rename(tmp_path / "out/team/beta")
    ok("import", tmp_path / "out", "--no-holds", team="beta")
    ok("export", "beta", tmp_path / "again", team="beta")
    first, second = tree(tmp_path / "out/team/beta"), tree(tmp_path / "again/team/beta")
    # Its digests differ where the team is named.
    del first["watchbill.json"], second["watchbill.json"]
    assert second == {path: data.replace(b"acme", b"beta") for path, data in first.items()}
