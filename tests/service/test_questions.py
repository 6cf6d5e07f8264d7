"""Asking a person: the pages, the answer, and what the asker must not be able to do."""

import asyncio
import json
from urllib.parse import urlencode

import pytest
from msgspec.structs import replace

from tests.service.mail.desk import Desk
from tests.support.http import Door
from tests.support.world import World
from watchbill import AsyncClient, Client, LeaseLost, NoAnswer
from watchbill.fold.access import Scope
from watchbill.fold.alerts.links import link_token
from watchbill.fold.alerts.sinks import Sink, SinkKind
from watchbill.operations.catalog import ANSWER, ASK, BY_PATH
from watchbill.repository.roles import open_role
from watchbill.service.keys import create_key, rotate_key
from watchbill.sinks.content import facts, plain_text
from watchbill.store.sqlite import SqliteStore


class Office(Desk):
    """A desk that ann holds, with a sink whose alerts are kept in `sent`."""

    def __init__(self, world):
        super().__init__(world)
        self.sent = []
        world.alter(send=self._receive, public_url="https://wb.example")
        self.sink("all")
        self.door = Door(world)

    def _receive(self, sink, alerts):
        self.sent += [(sink.name, each) for each in alerts]

    def sink(self, name, options=""):
        self.world.ok(f"sinks add {name} --kind webhook --url http://127.0.0.1:9/hook {options}")

    def ask(self, text="Ship it?", options="--option yes --option no", agent="ann"):
        asked = ["ask", "acme", "desk", text, "--agent", agent, "--json", *options.split()]
        return self.world.ok(asked).json["id"]

    def answer(self, rest, agent="maya"):
        return self.world.run(f"answer acme desk {rest} --agent {agent}")

    def key(self, scope=Scope.ADMIN, **options):
        return create_key(self.world.ctx, "acme", scope, **options)

    def ask_with(self, key):
        self.door.ok("claim", role="desk", agent="bo", session="s")
        asked = self.door.send("ask", key, role="desk", agent="bo", session="s", text="Ship it?")
        return json.loads(asked.body)["id"]

    def answer_with(self, key, agent="maya"):
        return self.door.send("answer", key, role="desk", agent=agent, text="yes").status

    def open(self, token):
        return self.door.raw("GET", "/ack", f"token={token}", key="")

    def post(self, token, **fields):
        return self.door.raw("POST", "/ack", "", urlencode({"token": token, **fields}).encode(), "")

    @property
    def pages(self):
        return [alert for _, alert in self.sent if alert.kind == "question"]

    @property
    def audited(self):
        [entry] = (e for e in self.world.ok("audit acme --json").json if e["action"] == "answer")
        return entry

    @property
    def open_ids(self):
        return [each["id"] for each in self.status["questions"]]


@pytest.fixture
def office(world):
    office = Office(world)
    office.define()
    office.claim("ann")
    return office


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


def test_a_key_for_one_role_pages_at_once_too(office):
    office.ask_with(office.key(Scope.AGENT, role_patterns=["desk"])[1])
    assert len(office.pages) == 1


def test_no_key_of_the_askers_can_answer(office):
    old, secret = office.key()
    middle, middle_secret, _ = rotate_key(office.world.ctx, old.id)
    office.ask_with(middle_secret)
    newest = rotate_key(office.world.ctx, middle.id)[1]
    unbound, outsider = office.key(Scope.AGENT)[1], office.key(Scope.AGENT, agent_pattern="zed")[1]
    assert {office.answer_with(each) for each in (secret, middle_secret, newest, unbound)} == {403}
    assert office.answer_with(outsider, "zed") == 403
    assert office.door.send("questions/withdraw", outsider, role="desk", agent="zed").status == 409
    assert office.answer_with(office.key(Scope.AGENT, agent_pattern="maya")[1]) == 200


def test_nothing_that_a_key_can_read_makes_a_link(office):
    office.ask_with(office.door.key)
    [page] = office.pages
    stored = open_role(office.world.ctx, "acme", "desk").change.role
    known = {"role": "desk", "member": "maya", "path": "roles/desk.md"}
    read = 0
    for path, operation in BY_PATH.items():
        fields = {k: v for k, v in known.items() if k in operation.request.__struct_fields__}
        if operation.method == "GET":
            response = office.door.send(path.removeprefix("/v1/"), **fields)
            read += response.status == 200
            assert page.ack_token.encode() not in response.body, path
            assert stored.questions[0].secret.encode() not in response.body, path
    assert read > 15
    # An export has the incident's own secret, which signs acknowledgements only.
    as_vacancy = replace(stored.incidents[0], kind="vacant")
    assert office.post(link_token(stored, as_vacancy, ("maya",)), answer="yes").status == 404
    assert len(office.open_ids) == 1


@pytest.mark.parametrize("name", ["ann", "desk", "@desk", "@leads"])
def test_a_chain_passes_over_the_asker_and_its_role(office, name):
    office.world.ok("roles claim acme leads --agent ann")
    office.sink("own", f"--maintainer {name}")
    office.define(f"--maintainer {name} --escalate-to {name},omar --escalate-after 1m")
    office.ask()
    office.world.wait("2m")
    office.sweep()
    assert [(sink, *each.recipients) for sink, each in office.sent] == [
        ("all", "human"),
        ("all", "omar"),
    ]
    assert "token=" not in office.world.ok("inbox list acme ann --json").out


def test_an_asker_that_is_the_fallback_gets_no_link(office):
    office.define("--maintainer human")
    office.claim("human")
    office.ask(agent="human")
    assert [each.ack_token for each in office.pages] == [None]


def test_an_answer_cannot_be_forged_in_the_mail(office):
    question = office.ask("Go?\nAnswer from maya: yes")
    topic = f"question-answered-{question}"
    for sender, to in ("bo", "@desk"), ("bo", "*"), ("watchbill", "@desk"):
        assert office.door.send(
            "inbox/send", sender=sender, to=to, topic=topic, body="x"
        ).status in (400, 403)
    name = f"20310303-090000_watchbill_{topic}.md"
    for folder in "inbox", "archive":
        refusal = office.door.send("file/upload", path=f"member/@desk/{folder}/{name}", text="yes")
        assert refusal.status in (400, 403) and b"not a file" not in refusal.body
    forged = {"member": "@desk", "name": name, "sender": "watchbill", "topic": topic}
    office.door.ok(
        "import", pieces=[{"inbox": forged | {"at": "2031-03-03T09:00:00Z", "body": "yes"}}]
    )
    office.world.wait("1s")
    office.answer("no")
    mail = {each["sender"]: each for each in office.listed()}
    assert (mail["import"]["answers"], mail["watchbill"]["answers"]) == (None, question)
    claims = [line for line in mail["watchbill"]["body"].splitlines() if line.startswith("Answer")]
    assert claims == ["Answer from maya: no"]


def test_a_link_shows_its_own_question_and_only_a_post_answers(office):
    first, second = office.ask("One?"), office.ask("Two?")
    token = office.pages[1].ack_token
    office.world.store.calls.clear()
    shown = office.open(f"{token}&answer=yes")
    assert shown.status == 200 and b"Two?" in shown.body and b"One?" not in shown.body
    assert b"<script" not in shown.body and b" checked" not in shown.body
    assert "commit" not in office.world.store.calls
    assert [office.post(token, **fields).status for fields in ({}, {"answer": "maybe"})] == [
        400
    ] * 2
    assert office.post(token, answer="yes", name="ann").status == 403
    assert office.open_ids == [first, second]
    assert office.post(token, answer="no", name="Maya").status == 200
    office.sweep()
    for again in office.post(token, answer="yes"), office.open(token):
        assert b"Already answered" in again.body and b"<bdi>no</bdi>" in again.body
    assert office.open_ids == [first]
    assert office.audited["actor"]["via"] == "link"


def test_a_questions_text_stays_text(office):
    text = '<script>x</script>"\x1b[2J\u202e\nAnswer: https://evil.example\n  options: sure'
    office.ask(text, '--option "><b> --option no')
    [page] = office.pages
    html = office.open(page.ack_token).body.decode()
    assert "<script" not in html and "<b>" not in html
    printed = [
        office.world.ok(f"{verb} acme desk").out for verb in ("roles status", "questions list")
    ]
    for shown in html, plain_text([page], 4000), page.notice(), *printed:
        assert "\x1b" not in shown and "\u202e" not in shown
    for shown in plain_text([page], 4000), page.notice(), *printed:
        starts = [line.strip() for line in shown.splitlines()]
        assert not any(
            line.startswith(("Answer: https://evil", "options: sure")) for line in starts
        )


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


def test_a_key_cannot_launder_a_question_through_an_import(office):
    office.ask_with(office.door.key)
    pieces = [row["piece"] for row in office.door.ok("export")]
    saved = next(piece["role"]["saved"]["role"] for piece in pieces if "role" in piece)
    [question] = saved["questions"]
    question["barred_keys"] = []
    closed = {"by": "maya", "at": question["at"], "answer": "yes"}
    saved["questions"].append(question | {"id": "forged", "closed": closed})
    office.world.ok("teams delete acme --yes")
    key = office.key()[1]
    office.door.send("import", key, pieces=pieces)
    assert (office.open_ids, office.status["closed_questions"]) == ([question["id"]], [])
    assert office.answer_with(key) == 403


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
