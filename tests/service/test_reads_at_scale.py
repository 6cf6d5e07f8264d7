"""Reads cost what they return, counted in items read from the store."""

import tracemalloc
from unittest.mock import patch

import pytest

from tests.support.crowds import add_agents, add_alike_roles, add_tenures
from tests.support.http import Door
from watchbill.cli.terminal import tables
from watchbill.fold.errors import BadInput
from watchbill.fold.tasks import OPEN, Task
from watchbill.operations.catalog import AGENTS, BEAT, CLAIM, FINISH, HISTORY, REPORT, SYNC
from watchbill.operations.status import HistoryRequest
from watchbill.repository import bulk


def items_read(world, act):
    sizes, page = [], world.store.inner.page

    def counted(*arguments, **options):
        found = page(*arguments, **options)
        sizes.append(len(found.items))
        return found

    with patch.object(world.store.inner, "page", counted):
        return act(), sum(sizes)


def test_pages_of_agents_do_not_each_read_the_roster(world, monkeypatch):
    monkeypatch.setattr(bulk, "PAGE_BYTES", 250_000)
    add_agents(world, 10_000)
    rows, read = items_read(world, lambda: world.call(AGENTS))
    assert len({row.agent for row in rows}) == len(rows) == 10_000
    assert read < 20_000


def test_pages_of_agents_hold_everyone_once_with_their_work(world, monkeypatch):
    monkeypatch.setattr(bulk, "PAGE_BYTES", 1)
    for agent in ("Bob", "dee"):
        world.call(BEAT, agent=agent)
    status = next(iter(OPEN))
    tasks = [Task(name=f"{name}.md", status=status, owner=name) for name in ("ann", "bob", "Cy")]
    world.call(SYNC, tasks=tuple(tasks))
    found = [(row.agent, sum(row.open.values())) for row in world.call(AGENTS)]
    assert found == [("ann", 1), ("Bob", 1), ("Cy", 1), ("dee", 0)]


@pytest.mark.parametrize("asked", [{"limit": 10}, {"since": "20s"}, {"limit": 10, "since": "7d"}])
def test_the_end_of_a_history_costs_what_it_returns(world, asked):
    add_tenures(world, "job", 1_000)
    events, read = items_read(world, lambda: world.call(HISTORY, role="job", **asked))
    assert events == world.call(HISTORY, role="job")[-10:]
    assert read <= 20


def test_limit_and_since_agree_with_the_whole_history_across_pages(world, monkeypatch):
    add_tenures(world, "job", 25)
    world.call(CLAIM, role="job", agent="bob", ttl_seconds=60)
    world.wait("2m")
    whole = world.call(HISTORY, role="job")
    assert whole[-1].kind == "lapsed"
    monkeypatch.setattr(bulk, "PAGE_BYTES", 3_000)
    for count, event in enumerate(whole, 1):
        assert world.call(HISTORY, role="job", limit=count) == whole[-count:]
        later = [each for each in whole if each.at >= event.at]
        assert world.call(HISTORY, role="job", since=event.at.isoformat()) == later
    assert world.call(HISTORY, role="job", limit=10**30) == whole
    assert world.call(HISTORY, role="job", since="1s") == []
    with pytest.raises(BadInput, match="limit must be 1 or more"):
        world.call(HISTORY, role="job", limit=0)


def test_a_write_between_pages_does_not_overrun_the_limit(world, monkeypatch):
    monkeypatch.setattr(bulk, "PAGE_BYTES", 1)
    add_tenures(world, "job", 5)
    page = world.service.call(HISTORY, HistoryRequest(team="acme", role="job", limit=3))
    world.call(CLAIM, role="job", agent="bob")
    rest = world.call(HISTORY, role="job", limit=3, cursor=page.cursor)
    assert [event.number for event in (*page.rows, *rest)] == [9, 10, 11]


def test_the_command_and_http_take_a_limit_and_the_command_prints_in_batches(world, monkeypatch):
    monkeypatch.setattr(tables, "BATCH_ROWS", 4)
    add_tenures(world, "job", 5)
    assert [each["number"] for each in Door(world).ok("history", role="job", limit=2)] == [10, 11]
    assert [e["number"] for e in world.ok("roles history acme job --json").json] == [*range(1, 12)]
    assert len(world.ok("roles history acme job").out.splitlines()) == 12
    assert len(world.ok("roles history acme job --limit 5").out.splitlines()) == 6
    assert len(world.ok("roles history acme job --since 4s --json").json) == 2


def test_a_report_keeps_no_events(world):
    peaks = []
    for count in (1_500, 6_000):
        add_tenures(world, f"job-{count}", count)
        tracemalloc.start()
        [row] = world.call(REPORT, roles=(f"job-{count}",))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert (row.coverage, row.vacancies, row.holders) == (0.75, count, ("ann",))
    assert peaks[1] < 1.5 * peaks[0]


def test_a_claim_in_a_large_team_compares_few_names_and_finds_the_one_meant(world):
    add_alike_roles(world, 300)
    reply, read = items_read(
        world, lambda: world.call(CLAIM, role="deploy-service-0250x", agent="a")
    )
    assert "deploy-service-0250" in " ".join(reply.warnings).replace("0250x", "")
    assert read < 40


@pytest.mark.parametrize(
    ("failure", "words"), [(None, "command stopped"), ("exited", "exit code 143")]
)
def test_a_command_that_was_told_to_stop_reads_as_stopped(world, failure, words):
    held = world.call(CLAIM, role="job", agent="ann", session="one")
    tenure = {"role": "job", "agent": "ann", "session": "one", "token": held.token}
    world.call(FINISH, **tenure, failure=failure, exit_code=143)
    assert words in world.ok("roles history acme job").out
    assert words in world.ok("roles status acme job").out
