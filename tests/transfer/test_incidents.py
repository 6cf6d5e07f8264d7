"""Chains, incidents and parks of a team, through an export and an import."""

import json
from contextlib import closing

import pytest

from tests.support.world import World
from watchbill.store.sqlite import SqliteStore


@pytest.fixture
def copy(world, tmp_path, monkeypatch):
    """An empty store. `out` has a team with an acknowledged incident, and then parked."""
    monkeypatch.chdir(tmp_path)
    world.ok("roles define acme db --sla-hours 1 --escalate-to lead,@web --active-hours Mon-Fri")
    world.ok("roles define acme web")
    world.wait("2h")
    world.ok("escalate acme")
    world.ok("alerts ack acme db --agent ash -m 'On it.'")
    world.ok("teams park acme --for 1h")
    world.ok("roles unpark acme web")
    world.ok("export acme out")
    with closing(SqliteStore(tmp_path / "copy.db")) as store:
        yield World(store, tmp_path / "home", world.now)


def edit_record(tmp_path, edit):
    (path,) = (tmp_path / "out/team/acme/roles/db").glob("*.jsonl")
    first, *rest = path.read_text().splitlines()
    line = json.loads(first)
    edit(line["saved"])
    path.write_text("\n".join([json.dumps(line), *rest]) + "\n")


def test_they_come_back_and_go_on_alike(world, copy):
    copy.ok("import out")
    assert copy.ok("alerts list acme --json").json[0]["ack"]["note"] == "On it."
    for each in (world, copy):
        assert each.ok("roles define acme new --json").json["status"] == "DORMANT"
    for wait in ("1s", "4h", "15m"):
        for question in ("roles list acme --json", "alerts list acme --json", "escalate acme"):
            assert copy.ok(question).out == world.ok(question).out
        world.wait(wait), copy.wait(wait)


def test_importing_again_does_not_undo_an_unpark(copy):
    for command in ("import out", "teams unpark acme", "import out"):
        copy.ok(command)
    assert copy.ok("roles define acme new --json").json["status"] == "VACANT"
    assert copy.ok("roles status acme db --json").json["status"] == "VACANT"


def test_roles_that_join_a_parked_team_are_parked(copy, tmp_path):
    (tmp_path / "out/team/acme/roles/plain.md").write_text("---\ntype: Role\n---\n")
    for command in ("roles define acme old", "teams park acme --until 2031-04-01", "import out"):
        copy.ok(command)
    ends = [each["team_parked_until"] for each in copy.ok("roles list acme --json").json]
    assert ends == ["2031-04-01T00:00:00Z"] * 4


def test_hours_and_a_chain_come_from_the_document_alone(copy, tmp_path):
    junk = {"active_hours": "whenever", "escalate_to": ["", "*"]}
    edit_record(tmp_path, lambda exported: exported["role"]["charter"].update(junk))
    copy.ok("import out")
    status = copy.ok("roles status acme db --json").json
    assert (status["active_hours"], status["escalate_to"]) == ("Mon-Fri", ["lead", "@web"])


@pytest.mark.parametrize(
    "edit",
    [
        lambda e: e["revision"].update(text=e["revision"]["text"].replace("Mon-Fri", "whenever")),
        lambda e: e["role"]["incidents"][0].update(inboxes=[""]),
        lambda e: e["role"]["incidents"][0].update(inboxes=list(map(str, range(200)))),
        lambda e: e["role"]["incidents"][0].update(paged_at="2999-01-01T00:00:00Z"),
        lambda e: e["role"]["incidents"][0].update(kind="recovered"),
        lambda e: e["role"]["ack"].update(until="2999-01-01T00:00:00Z"),
    ],
)
def test_a_record_that_would_stop_sweeps_or_mute_the_role_is_not_used(copy, tmp_path, edit):
    edit_record(tmp_path, edit)
    assert copy.run("import out").code == 3
    assert [each["role"] for each in copy.ok("roles list acme --json").json] == ["web"]
