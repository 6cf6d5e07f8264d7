"""Who can answer a question, and what its asker must not be able to do."""

import pytest
from msgspec.structs import replace

from watchbill.fold.access import Scope
from watchbill.fold.alerts.links import link_token
from watchbill.operations.catalog import BY_PATH
from watchbill.repository.roles import open_role
from watchbill.service.keys import rotate_key
from watchbill.sinks.content import plain_text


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
