"""A take or a done that is sent twice, or that races another request, has one effect."""

import pytest

from watchbill.fold.errors import Changed, NoMail
from watchbill.operations.catalog import ARCHIVE, DONE, READ, RETRY, TAKE
from watchbill.operations.mail import Finished
from watchbill.repository import layout, role_queue
from watchbill.repository.layout import Partition, message_key


def test_a_retry_of_a_take_or_a_done_has_no_second_effect(desk):
    desk.send("first", "second")
    lease = {"role": "desk", "agent": "ann", "token": desk.claim("ann")["token"]}
    names = {desk.world.call(TAKE, **lease, request_id="take").name for _ in range(2)}
    assert names == {desk.world.call(TAKE, **lease, one_at_a_time=True).name}
    done = {"name": names.pop(), "reply": "ok", "request_id": "done"}
    desk.world.call(DONE, **lease, **done)
    desk.world.ok("roles release acme desk --agent ann")
    assert desk.world.call(DONE, **lease, **done).done
    assert len(desk.listed("zed")) == 1


def test_a_retry_finds_a_message_that_is_set_aside_between_its_reads(desk, monkeypatch):
    desk.define("--max-attempts 1")
    name = desk.send("poison")
    desk.claim("ann")
    desk.take("ann")
    store, get = desk.world.store, desk.world.store.get

    def fail_after_the_first_read(key):
        item = get(key)
        if key == message_key(Partition.SET_ASIDE, "acme", "@desk", name):
            monkeypatch.setattr(store, "get", get)
            assert desk.run("return", "ann", f"{name} --failed").json["state"] == "set_aside"
        return item

    monkeypatch.setattr(store, "get", fail_after_the_first_read)
    assert desk.world.call(RETRY, role="desk", name=name).state == "waiting"
    assert desk.take("ann")["attempt"] == 2


def test_a_late_copy_of_a_take_takes_no_second_message(desk):
    desk.send("first", "second")
    ann, bob = ({"role": "desk", "agent": e, "token": desk.claim(e)["token"]} for e in "ab")
    name = desk.world.call(TAKE, **ann, request_id="1").name
    desk.world.call(DONE, **ann, name=name)
    with pytest.raises(Changed, match="send a new one"):
        desk.world.call(TAKE, **ann, request_id="1")
    assert desk.world.call(TAKE, **bob, request_id="1").body == "second"


def test_a_take_that_races_its_own_copy_gets_that_copys_message(desk, monkeypatch):
    desk.send("first", "second")
    asked = {"role": "desk", "agent": "ann", "token": desk.claim("ann")["token"], "request_id": "1"}
    free = role_queue.free

    def overtaken(ctx, opened):
        monkeypatch.setattr(role_queue, "free", free)
        desk.world.call(TAKE, **asked)
        return free(ctx, opened)

    monkeypatch.setattr(role_queue, "free", overtaken)
    assert desk.world.call(TAKE, **asked).body == "first"
    assert [each["state"] for each in desk.listed()] == ["taken", "waiting"]


def test_a_repeated_take_never_gives_its_message_without_its_checkpoint(desk, monkeypatch):
    name = desk.send("first")
    lease = {"role": "desk", "agent": "ann", "token": desk.claim("ann")["token"]}
    desk.world.call(TAKE, **lease, request_id="1")
    desk.save("ann", "half way")
    key_of = layout.message_checkpoint_key

    def finished_meanwhile(*names):
        monkeypatch.setattr(layout, "message_checkpoint_key", key_of)
        desk.world.call(DONE, **lease, name=name)
        return key_of(*names)

    monkeypatch.setattr(layout, "message_checkpoint_key", finished_meanwhile)
    with pytest.raises(NoMail):
        desk.world.call(TAKE, **lease, request_id="1")


def test_a_take_finishes_the_last_message_once_whether_or_not_there_is_another(desk):
    desk.send("first", "second")
    lease = {"role": "desk", "agent": "ann", "token": desk.claim("ann")["token"]}
    done = Finished(name=desk.take("ann")["name"], reply="1")
    [second] = {desk.world.call(TAKE, **lease, done=done, request_id="r").name for _ in range(2)}
    for _ in range(2):
        with pytest.raises(NoMail):
            desk.world.call(TAKE, **lease, done=Finished(name=second, reply="2"))
    assert [each["body"] for each in desk.listed("zed")] == ["1", "2"]
    assert desk.listed() == [] and desk.status["mail"]["oldest_at"] is None


@pytest.mark.parametrize("operation", [ARCHIVE, READ])
def test_a_message_is_found_though_a_retry_moves_it_between_two_reads(desk, monkeypatch, operation):
    desk.define("--max-attempts 1")
    name = desk.send("job")
    desk.claim("ann")
    desk.fail("ann")
    store = desk.world.ctx.store
    get, aside = store.get, message_key(Partition.SET_ASIDE, "acme", "@desk", name)

    def overtaken(key):
        if key == aside:
            monkeypatch.setattr(store, "get", get)
            desk.world.call(RETRY, role="desk", name=name)
        return get(key)

    monkeypatch.setattr(store, "get", overtaken)
    assert desk.world.call(operation, member="@desk", name=name).name == name
