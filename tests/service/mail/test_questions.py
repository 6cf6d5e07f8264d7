"""Asking a person: the pages, the answer, and where both go when the asker has left."""

import asyncio

import pytest

from tests.service.mail.office import Office
from tests.support.world import World
from watchbill import AsyncClient, Client, LeaseLost, NoAnswer
from watchbill.fold.alerts.sinks import Sink, SinkKind
from watchbill.operations.catalog import ANSWER, ASK
from watchbill.service import questions
from watchbill.sinks.content import facts, plain_text
from watchbill.store.sqlite import SqliteStore


@pytest.mark.parametrize("store", ["sqlite_store", "moto_store"])
def test_a_question_pages_at_once_and_its_answer_is_work_for_a_successor(request, store, tmp_path):
    world = World(request.getfixturevalue(store), tmp_path / "home")
    office = Office(world)
    office.define("--min-holders 0")
    office.claim("ann")
    question = office.ask()
    [page] = office.pages
    assert page.recipients == ("maya",)
    assert facts(page)["question"] == {"id": question, "text": "Ship it?", "options": ("yes", "no")}
    assert f"Answer: {page.ack_url}" in plain_text([page], 4000)
    assert "  > Ship it?" in world.ok("roles status acme desk").out
    world.ok("roles release acme desk --agent ann")
    assert office.status["status"] == "DORMANT"

    assert office.answer("YES").code == 0
    assert office.status["status"] == "VACANT"
    assert office.sweep() == []
    ended = office.sent[-1][1]
    assert (ended.kind, ended.about, ended.incident) == ("recovered", "question", page.incident)
    assert ended.headline.endswith(f"maya has answered question {question}: yes")
    office.claim("bo")
    message = office.take("bo")
    assert message["answers"] == question
    assert message["body"].startswith("Answer from maya: yes\n")
    entry = office.audited
    assert {"field": "answer", "old": None, "new": "yes"} in entry["changes"]


def test_each_question_has_its_own_pages_whatever_mutes_the_role(office):
    world = office.world
    office.define("--escalate-to omar --escalate-after 10m --respond-within 1m")
    office.send("late")
    world.wait("2m")
    assert office.sweep() == ["unserved"]
    world.ok("alerts ack acme desk --agent maya")
    first = office.ask("One?")
    world.wait("6m")
    world.ok("roles park acme desk --for 1d")
    second = office.ask("Two?")
    world.wait("6m")
    office.sweep()
    heard = [(each.question.id, *each.recipients) for each in office.pages]
    assert heard == [(first, "maya"), (second, "maya"), (first, "omar")]
    assert len({each.incident for each in office.pages}) == 2
    assert office.answer(f"no --question {second}").code == 0
    world.wait("6m")
    office.sweep()
    assert len(office.pages) == 3


def test_a_question_is_no_trouble_and_starts_no_replacement(office):
    world = office.world
    world.run("escalate --every 1m")
    before = world.run("check acme")
    office.ask()
    assert (world.run("check acme").code, office.troubles) == (before.code, [])
    assert world.run("alerts ack acme desk --agent maya").code == 1
    assert world.ok("report acme --json").json[0]["incidents"] == 0
    github = Sink(name="ci", kind=SinkKind.GITHUB, target="acme/ops")
    assert not github.hears(office.pages[0])


def test_acknowledging_a_question_says_what_it_needs(office):
    office.ask()
    refused = office.world.run("alerts ack acme desk --agent maya")
    assert refused.code == 1 and "a question needs an answer" in refused.err


def test_only_a_holder_asks_and_only_a_few_times(office):
    assert office.world.run("ask acme desk Ship? --agent zed").code == 4
    ids = [office.ask(f"Ship {number}?") for number in range(5)]
    assert office.ask("Ship 0?") == ids[0] and len(office.pages) == 5
    assert "limit" in office.world.run("ask acme desk More? --agent ann").err
    office.world.ok(f"questions withdraw acme desk --question {ids[0]} --agent ann")
    office.ask("More?")


@pytest.mark.parametrize(
    "rest",
    ["' '", "x" * 2001, "Go? --option a --option A", "Go? --option ''", "Go? --option '\n.\n.'"],
)
def test_a_bad_question_is_refused(office, rest):
    assert office.world.run(f"ask acme desk {rest} --agent ann").code == 2


def test_a_retried_ask_asks_once_even_after_the_answer(office):
    token = office.status["leases"][0]["token"]
    asked = {"role": "desk", "agent": "ann", "token": token, "text": "Go?", "request_id": "r"}
    first = office.world.call(ASK, **asked)
    office.answer("yes")
    assert office.world.call(ASK, **asked).id == first.id
    assert (office.open_ids, len(office.pages)) == ([], 1)


def test_the_first_answer_stands(office):
    office.ask()
    assert office.answer("maybe").code == 2
    assert office.answer("yes", "ann").code == 1
    assert office.answer("no").code == 0
    second = office.answer("yes", "omar")
    assert second.code == 1 and "already answered by maya" in second.err
    assert second.err.endswith(": no\n")
    assert len(office.listed()) == 1


def test_an_answer_never_goes_to_a_question_that_may_not_be_meant(office):
    first, second = office.ask("Tidy up?"), office.ask("Drop the table?")
    ran = office.answer("yes")
    assert ran.code == 2 and first in ran.err and second in ran.err
    office.world.ok(f"questions withdraw acme desk --question {first} --agent ann")
    assert office.answer("yes").code == 2
    assert "withdrawn" in office.answer(f"yes --question {first}").err
    office.world.wait("15m")
    assert "Drop the table?" in office.answer("no").out


def test_closed_questions_leave_the_record(office):
    for number in range(10):
        office.ask(f"{number}?")
        assert office.answer("no").code == 0
    assert len(office.status["closed_questions"]) == 8
    office.world.wait("7d")
    assert office.status["closed_questions"] == []


def test_a_timeout_or_a_withdrawal_is_never_a_yes(office):
    ran = office.world.run("ask acme desk Go? --wait 0.05s --agent ann")
    assert (ran.code, ran.out) == (4, "")
    [question] = office.open_ids
    office.world.ok("questions withdraw acme desk --agent ann")
    ran = office.world.run(f"questions wait acme desk {question} --agent ann")
    assert (ran.code, ran.out) == (4, "") and "withdrawn" in ran.err
    assert office.listed() == []


def test_an_asker_that_waits_gets_the_answer_and_nobody_else_does(office):
    client = Client(backend=office.world.service.waiting(), agent="bo")
    client.claim("acme", "desk")
    with pytest.raises(NoAnswer):
        client.ask("acme", "desk", "Go?", wait=0.01)
    [question] = office.open_ids
    office.answer("'Go ahead'")
    assert office.nothing_for("ann") and office.listed()[0]["state"] == "waiting"
    assert client.questions_wait("acme", "desk", question).answer == "Go ahead"
    assert office.listed() == [] and office.status["mail"]["oldest_at"] is None


def test_an_asker_whose_tenure_is_over_leaves_the_answer_to_a_successor(office):
    client = Client(backend=office.world.service.waiting(), agent="bo")
    client.claim("acme", "desk")
    question = client.ask("acme", "desk", "Go?").id
    office.world.ok("roles evict acme desk --agent bo")
    office.answer("yes")
    with pytest.raises(LeaseLost):
        client.questions_wait("acme", "desk", question)
    assert office.take("ann")["answers"] == question


def test_a_holder_that_stalls_does_not_get_the_answer_that_its_successor_has_had(
    office, monkeypatch
):
    question = office.ask()
    office.answer("yes")
    find = questions.find_message

    def stalled(*arguments):
        monkeypatch.setattr(questions, "find_message", find)
        office.world.ok("roles evict acme desk --agent ann")
        office.claim("bo")
        office.do("bo")
        return find(*arguments)

    monkeypatch.setattr(questions, "find_message", stalled)
    ran = office.world.run(f"questions wait acme desk {question} --agent ann")
    assert (ran.code, ran.out) == (4, "")


def test_collecting_an_answer_that_was_set_aside_leaves_nothing_to_retry(office):
    office.define("--max-attempts 1")
    client = Client(backend=office.world.service.waiting(), agent="bo")
    client.claim("acme", "desk")
    question = client.ask("acme", "desk", "Go?").id
    office.answer("yes")
    assert office.fail("ann")["state"] == "set_aside"
    assert client.questions_wait("acme", "desk", question).answer == "yes"
    assert office.listed() == [] and office.status["mail"]["set_aside"] == 0


def test_an_async_client_is_woken_by_the_answer(office):
    async def ask():
        client = AsyncClient(backend=office.world.service.waiting(), agent="bo")
        await client.claim("acme", "desk")
        asking = asyncio.create_task(client.ask("acme", "desk", "Go?", wait=15))
        while not office.pages:
            await asyncio.sleep(0.01)
        office.world.call(ANSWER, role="desk", agent="maya", text="Not today")
        return await asking

    assert asyncio.run(ask()).answer == "Not today"
    assert office.listed() == []


def test_an_export_keeps_questions_and_an_import_gives_them_new_links(office, tmp_path):
    answered = office.ask("One?")
    office.answer("no")
    still_open = office.ask("Two?")
    old_link = office.pages[-1].ack_token
    office.world.ok(["export", "acme", tmp_path / "out"])
    there = Office(World(SqliteStore(tmp_path / "there.db"), tmp_path / "there"))
    there.world.ok(["import", tmp_path / "out"])
    assert there.status["questions"] == office.status["questions"]
    assert [each["answers"] for each in there.listed()] == [answered]
    there.sweep()
    assert [each.question.id for each in there.pages] == [still_open]
    assert there.open(old_link).status == 404
    assert there.post(there.pages[0].ack_token, answer="yes").status == 200
    there.world.store.close()


def test_a_backup_keeps_a_question_and_its_link_but_reopens_none(tmp_path):
    def at(home):
        (tmp_path / home).mkdir()
        return Office(World(SqliteStore(tmp_path / home / "watchbill.db"), tmp_path / home))

    here, there = at("here"), at("there")
    here.claim("ann")
    here.ask()
    here.world.ok(["backup", tmp_path / "saved"])
    here.answer("no")
    for office, status in (here, 409), (there, 200):
        office.world.ok(["restore", tmp_path / "saved", "--replace"])
        assert office.post(here.pages[0].ack_token, answer="yes").status == status
        office.world.store.close()


def test_deleting_the_role_ends_its_questions(office):
    office.ask()
    office.world.ok("roles delete acme desk")
    office.world.run("escalate --every 1m")
    assert office.sent[-1][1].kind == "recovered"
    assert office.open(office.pages[0].ack_token).status == 404
