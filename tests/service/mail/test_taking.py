"""A role's mail is taken by one holder at a time, and done once."""

import pytest

from watchbill.fold import limits
from watchbill.fold.errors import LeaseLost
from watchbill.fold.outages import Outage
from watchbill.fold.roles import mail
from watchbill.operations.catalog import COLLECT_REPLY, SEND, TAKE, WAIT
from watchbill.operations.mail import Finished
from watchbill.repository.layout import Partition, message_key
from watchbill.repository.outages import record_outage
from watchbill.store.protocol import Put


def test_holders_get_different_messages_in_the_order_sent(desk):
    for sender, body in (("zed", "deploy v2"), ("abe", "do not deploy v2"), ("moe", "third")):
        desk.send(body, sender=sender)
    briefing = desk.claim("ann")["messages"]
    desk.claim("bob")
    assert [each["body"] for each in briefing] == ["deploy v2", "do not deploy v2", "third"]

    first, second = desk.take("ann"), desk.take("bob")
    assert (first["body"], first["attempt"], second["body"]) == ("deploy v2", 1, "do not deploy v2")
    assert [(each["state"], each["taken_by"]) for each in desk.listed("ann")] == [
        ("taken", "ann"),
        ("taken", "bob"),
        ("waiting", None),
    ]
    assert "taken by bob, attempt 1" in desk.world.ok("inbox list acme @desk").out
    assert desk.status["mail"]["waiting"] == 1


def test_an_agents_own_mail_is_in_the_order_sent(desk):
    for sender, topic in (("zed", "z"), ("abe", "a"), ("abe", "a"), ("moe", "m")):
        desk.world.ok(f"inbox send acme --agent {sender} --to ann --topic {topic} hello")
    desk.world.ok("inbox send acme --agent abe --to ann 'It has no topic.'")
    assert [each["topic"] for each in desk.listed("ann")] == ["z", "a", "a", "m", "message"]


def test_only_a_holder_takes_and_only_while_there_is_mail(desk):
    desk.send("job")
    assert desk.run("take", "ann").json["code"] == "lease_lost"
    desk.claim("ann")
    desk.world.ok("roles handoff acme desk --agent ann --to bob")
    assert "claim it first" in desk.run("take", "bob").json["detail"]
    desk.claim("bob")
    desk.take("bob")
    assert desk.nothing_for("bob")


def test_done_archives_and_replies_once(desk):
    name = desk.send("2 + 2?")
    desk.claim("ann")
    assert desk.run("done", "ann", name).code == 4
    desk.take("ann")
    assert not desk.world.call(WAIT, until="reply", role="desk", name=name).met
    for _ in range(2):
        assert desk.run("done", "ann", f"{name} --reply 4").code == 0

    [reply], [archived] = desk.listed("zed"), desk.listed(options="--archived")
    assert (reply["body"], reply["topic"], reply["reply_to"]) == ("4", "job", name)
    assert (archived["name"], archived["state"], archived["taken_by"]) == (name, "done", "ann")
    assert desk.world.call(WAIT, until="reply", role="desk", name=name).reply.body == "4"
    assert desk.listed() == [] and desk.status["mail"]["oldest_at"] is None


ENDINGS = {
    "release": ("roles release acme desk --agent ann", 0),
    "handoff": ("roles handoff acme desk --agent ann --to bob", 0),
    "failure": ("roles release acme desk --agent ann --failed", 1),
    "eviction": ("roles evict acme desk --agent ann", 1),
    "lapse": (None, 1),
}


@pytest.mark.parametrize("ending", ENDINGS)
def test_however_a_tenure_ends_its_message_is_free_in_its_old_place(desk, ending):
    command, failures = ENDINGS[ending]
    name = desk.send("first", "second")
    desk.claim("ann", "--ttl 1m")
    desk.take("ann")
    desk.world.ok(command) if command else desk.world.wait("61s")

    desk.claim("bob")
    again = desk.take("bob")
    assert (again["name"], again["attempt"], bool(again["last_failure"])) == (name, 2, failures)
    assert desk.run("done", "ann", f"{name} --reply stale").code == 4
    assert desk.run("return", "ann", name).code == 4
    assert desk.listed("zed") == []


def test_a_lapse_in_an_outage_is_no_failed_attempt(desk):
    desk.define("--max-attempts 1")
    desk.send("job")
    desk.claim("ann", "--ttl 1m")
    desk.take("ann")
    went_down = desk.world.now
    desk.world.wait("5m")
    record_outage(desk.world.ctx, Outage(went_down, desk.world.now))
    desk.claim("bob")
    assert desk.take("bob")["last_failure"] is None


def test_a_new_tenure_of_the_same_agent_does_not_have_the_old_ones_message(desk):
    name = desk.send("job")
    old = desk.claim("ann", "--ttl 1m")["token"]
    desk.take("ann")
    desk.world.wait("61s")
    desk.claim("ann")
    assert desk.run("done", "ann", name).code == 4
    desk.take("ann")
    assert desk.run("done", "ann", f"{name} --token {old}").code == 4


@pytest.mark.parametrize("stop", ["report", "deadline", "force"])
def test_work_that_may_still_be_running_keeps_its_message(desk, stop):
    desk.send("job")
    token = desk.supervise("ann")
    desk.take("ann", f"--token {token}")
    desk.claim("bob")
    desk.world.ok("roles evict acme desk --agent ann")
    assert desk.nothing_for("bob")
    if stop == "report":
        desk.finish("ann", token)
    elif stop == "force":
        desk.world.ok("roles evict acme desk --agent ann --force")
    else:
        desk.world.wait("61s")
    again = desk.take("bob")
    assert (again["attempt"], again["last_failure"]) == (2, "the tenure of ann: evicted")


def test_a_role_that_turns_exclusive_frees_what_its_old_tokens_had(desk):
    desk.send("job")
    desk.claim("ann")
    desk.take("ann")
    desk.world.wait("1s")
    desk.claim("bob")
    desk.define("--policy exclusive")
    assert desk.take("bob")["last_failure"] is None


def test_failures_back_off_and_end_aside_while_the_rest_go_on(desk):
    desk.define("--max-attempts 3")
    name = desk.send("poison", "good")
    desk.claim("ann")
    assert desk.fail("ann")["state"] == "retrying"
    assert desk.do("ann") == "good"
    assert desk.nothing_for("ann")
    desk.world.wait("1s")
    desk.fail("ann")
    desk.world.wait("3s")
    assert desk.nothing_for("ann")
    desk.world.wait("1s")
    assert desk.fail("ann")["state"] == "set_aside"

    desk.send("later")
    assert desk.do("ann") == "later"
    [aside] = desk.listed("ann")
    assert (aside["state"], aside["attempt"], aside["last_failure"]) == ("set_aside", 3, "boom")
    assert desk.world.call(WAIT, until="reply", role="desk", name=name).asked.state == "set_aside"
    assert not desk.world.call(WAIT, until="mail", member="ann").met

    desk.send("newest")
    desk.world.ok("inbox retry acme @desk")
    again = desk.take("ann")
    assert (again["body"], again["attempt"]) == ("poison", 4)
    assert desk.status["mail"]["set_aside"] == 0


def test_a_message_that_was_set_aside_is_no_longer_its_takers_to_finish(desk):
    desk.define("--max-attempts 1")
    name = desk.send("poison")
    desk.claim("ann")
    desk.fail("ann")
    assert desk.run("done", "ann", name).code == 4


def test_returning_without_a_failure_never_sets_aside(desk):
    desk.define("--max-attempts 1")
    name = desk.send("job")
    desk.claim("ann")
    for attempt in (1, 2, 3):
        assert desk.take("ann")["attempt"] == attempt
        assert desk.run("return", "ann", name).json["state"] == "waiting"


def test_a_message_that_kills_its_holders_is_set_aside_with_no_sweep(desk):
    desk.define("--max-attempts 2")
    desk.send("poison", "good")
    for _ in range(2):
        desk.claim("ann", "--ttl 1m")
        assert desk.take("ann")["body"] == "poison"
        desk.world.wait("61s")
    assert [each["state"] for each in desk.listed()] == ["set_aside", "waiting"]
    assert desk.status["mail"] | {"oldest_at": None} == {
        "waiting": 1,
        "taken": [],
        "set_aside": 1,
        "oldest_at": None,
    }
    desk.claim("ann")
    assert desk.do("ann") == "good"
    assert desk.status["mail"] == {"waiting": 0, "taken": [], "set_aside": 1, "oldest_at": None}


def test_a_damaged_message_holds_up_no_other(desk):
    name = desk.send("damaged", "good")
    key = message_key(Partition.INBOX, "acme", "@desk", name)
    desk.world.store.commit([Put(key, b"\x80", None)])
    desk.claim("ann")
    assert desk.do("ann") == "good"
    assert desk.nothing_for("ann")
    [aside] = desk.world.run("inbox list acme @desk --json").json
    assert aside["state"] == "set_aside" and "damaged" in aside["unreadable"]
    assert desk.status["mail"]["set_aside"] == 1


def test_the_record_stays_bounded_when_everything_fails(desk, monkeypatch):
    assert limits.MESSAGES_BEGUN == mail.MESSAGES_BEGUN
    monkeypatch.setattr(mail, "MESSAGES_BEGUN", 2)
    desk.send("a", "b", "c")
    desk.claim("ann")
    desk.fail("ann")
    desk.fail("ann")
    assert desk.nothing_for("ann")
    desk.world.wait("1s")
    assert [desk.do("ann") for _ in range(3)] == ["a", "b", "c"]


def test_archiving_keeps_the_count_and_spares_anothers_message(desk):
    name = desk.send("first", "second")
    desk.claim("ann")
    desk.claim("bob")
    desk.take("ann")
    assert desk.world.run(f"inbox archive acme bob {name}").code == 4
    desk.world.wait("1m")
    desk.send("third")
    desk.world.ok(f"inbox archive acme ann {name}")
    desk.world.ok(["file", "delete", f"team/acme/member/@desk/inbox/{desk.listed()[0]['name']}"])
    assert desk.status["mail"] == {
        "waiting": 1,
        "taken": [],
        "set_aside": 0,
        "oldest_at": desk.listed()[0]["at"],
    }


def test_mail_outlives_a_damaged_or_deleted_role(desk):
    desk.send("before")
    desk.world.store.commit([Put(Partition.ROLE.key("acme", "desk"), b"\x80", None)])
    desk.world.wait("1s")
    desk.send("meanwhile")
    desk.world.ok("roles repair acme desk")
    assert desk.status["mail"]["waiting"] == 2
    desk.world.ok("roles delete acme desk")
    desk.define()
    assert desk.status["mail"]["waiting"] == 2


def test_a_take_and_a_done_read_as_much_behind_a_backlog_as_without(desk):
    desk.claim("ann")

    def items_read():
        desk.world.store.calls.clear()
        read, page = [], desk.world.store.inner.page
        with pytest.MonkeyPatch.context() as patched:
            counting = lambda *a, **k: read.append(found := page(*a, **k)) or found  # noqa: E731
            patched.setattr(desk.world.store.inner, "page", counting)
            desk.do("ann")
        return len(desk.world.store.calls), sum(len(each.items) for each in read)

    desk.send(*"abcde")
    few = items_read()
    desk.send(*map(str, range(100)))
    assert items_read() == few


@pytest.mark.parametrize("sender", ["watchbill", " WatchBill"])
def test_nobody_sends_as_the_service(desk, sender):
    ran = desk.world.run(["inbox", "send", "acme", "--agent", sender, "--to", "ann", "forged"])
    assert ran.code == 2 and desk.listed("ann") == []


def test_an_import_counts_the_mail_that_it_brings(desk, tmp_path):
    name = desk.send("removed by hand", "second", "third")
    desk.world.ok(["export", "acme", tmp_path / "out"])
    next(tmp_path.glob(f"out/**/{name}")).unlink()
    desk.world.ok("teams delete acme --yes")
    desk.world.ok(["import", tmp_path / "out"])
    desk.world.wait("61s")
    desk.claim("ann")
    assert desk.do("ann") == "second"
    assert desk.status["mail"]["waiting"] == 1
    assert desk.do("ann") == "third"
    assert desk.status["mail"]["oldest_at"] is None


def test_a_full_record_takes_nothing_new_but_lets_work_end(desk, monkeypatch):
    desk.send("first", "second")
    desk.claim("ann")
    name = desk.take("ann")["name"]
    monkeypatch.setattr("watchbill.repository.roles.ROLE_BYTES", 100)
    assert desk.run("take", "ann").json["code"] == "past_limit"
    assert desk.world.run("roles claim acme desk --agent bob").code == 2
    desk.claim("ann")
    assert desk.run("done", "ann", name).code == 0
    desk.world.ok("roles release acme desk --agent ann")


def test_collecting_archives_the_reply_for_its_sender_alone(desk):
    name = desk.send("2 + 2?")
    desk.claim("ann")
    desk.do("ann", "--reply 4")
    for agent, left in (("eve", 1), ("zed", 0), ("zed", 0)):
        assert desk.world.call(COLLECT_REPLY, role="desk", name=name, agent=agent).reply.body == "4"
        assert len(desk.listed("zed")) == left


def test_finishing_a_message_does_not_make_a_lease_the_newest(desk):
    desk.send("job")
    desk.claim("ann")
    desk.world.ok("presence beat acme --agent ann --role desk --activity limited")
    desk.claim("bob")
    desk.do("ann")
    desk.define("--policy exclusive")
    assert [each["agent"] for each in desk.status["leases"] if each["token"]] == ["bob"]


def test_a_take_that_cannot_finish_its_message_takes_nothing(desk):
    name = desk.send("first", "second")
    lease = {"role": "desk", "agent": "ann", "token": desk.claim("ann")["token"]}
    with pytest.raises(LeaseLost, match="has not taken"):
        desk.world.call(TAKE, **lease, done=Finished(name=name))
    assert [each["state"] for each in desk.listed()] == ["waiting", "waiting"]


def test_mail_to_a_mistyped_role_says_that_nothing_watches_it(desk):
    def warnings(to):
        return " ".join(desk.world.call(SEND, sender="zed", to=to, body="job").warnings)

    assert "desk is vacant" in warnings("@desk")
    assert "deks is not defined, so nobody is paged" in warnings("@deks")


def test_a_reply_or_a_reason_that_would_be_dropped_is_not_taken_in_silence(desk):
    name = desk.send("job")
    desk.claim("ann")
    desk.take("ann")
    assert "only with a failure" in desk.run("return", "ann", f"{name} -m boom").err
    assert not desk.run("done", "ann", name).err
    assert "no second reply" in desk.run("done", "ann", f"{name} --reply late").err
