"""A checkpoint reaches the next holder, and the next taker of its message."""

import pytest

from watchbill import Client
from watchbill.fold.errors import LeaseLost
from watchbill.fold.limits import DOCUMENT_BYTES
from watchbill.repository.layout import Partition
from watchbill.store.protocol import Put


def stored(desk):
    return desk.world.store.page(Partition.CHECKPOINT.of("acme")).items


def test_a_new_tenure_begins_with_the_latest(desk):
    assert desk.claim("ann")["checkpoint"] is None
    desk.save("ann", "step 1")
    desk.save("ann", "step 2\r\n\x1b[2J")
    desk.world.ok("roles release acme desk --agent ann")
    saved = desk.claim("bob")["checkpoint"]
    assert (saved["text"], saved["agent"], saved["at"]) == (
        "step 2\r\n\x1b[2J",
        "ann",
        desk.status["at"],
    )
    assert desk.world.ok("checkpoint show acme desk").out == saved["text"]
    assert desk.world.ok("checkpoint show acme desk --number 1").out == "step 1"
    assert desk.claim("bob")["checkpoint"] is None


def test_a_former_holder_cannot_overwrite_its_successors(desk):
    desk.claim("ann", "--ttl 1m")
    desk.world.wait("61s")
    desk.claim("bob")
    desk.save("bob", "mine")
    assert desk.save("ann", "stale").code == 4
    assert desk.world.ok("checkpoint show acme desk").out == "mine"


def test_a_hosts_summaries_displace_nothing_that_was_saved_on_purpose(desk):
    token = desk.claim("ann")["token"]
    desk.save("ann", "on purpose")
    assert desk.world.run("checkpoint show acme desk --automatic").code == 1
    ann = Client(agent="ann", backend=desk.world.service)
    for number in range(21):
        ann.checkpoint_save("acme", "desk", f"summary {number}", token=token, automatic=True)
    assert [each.text for each in ann.checkpoints("acme", "desk")] == ["on purpose"]
    desk.world.ok("roles release acme desk --agent ann")
    assert desk.claim("bob")["checkpoint"]["text"] == "on purpose"
    with pytest.raises(LeaseLost):
        ann.checkpoint_save("acme", "desk", "stale", token=token, automatic=True)
    assert desk.world.ok("checkpoint show acme desk --automatic").out == "summary 20"


def test_an_empty_or_oversized_one_is_refused(desk):
    desk.claim("ann")
    for text in ("", " \n", "\ufeff", "x" * (DOCUMENT_BYTES + 1)):
        assert desk.save("ann", text).code == 2
    assert desk.world.run("checkpoint show acme desk").code == 1
    assert desk.save("ann", "x" * DOCUMENT_BYTES).code == 0


def test_the_last_twenty_are_kept(desk):
    desk.claim("ann")
    for step in range(1, 24):
        desk.save("ann", f"step {step}")
    kept = desk.world.ok("checkpoint list acme desk --json").json
    assert [each["number"] for each in kept] == list(range(23, 3, -1))
    assert len(stored(desk)) == 20


def test_one_goes_with_its_message_however_many_follow(desk):
    desk.define("--max-attempts 1")
    desk.send("long job", "other job")
    desk.claim("ann", "--ttl 1m")
    desk.claim("bob")
    desk.take("ann")
    desk.save("ann", "half of the long job")
    for step in range(21):
        desk.save("bob", f"something else {step}")
    assert desk.take("bob")["checkpoint"] is None
    desk.world.wait("61s")
    assert desk.nothing_for("bob")
    desk.world.ok("inbox retry acme desk")

    message = desk.take("bob")
    assert message["checkpoint"]["text"] == "half of the long job"
    desk.run("done", "bob", message["name"])
    assert len(stored(desk)) == 20


def test_a_repair_finds_it_and_a_deletion_removes_it(desk):
    desk.send("job")
    desk.claim("ann")
    desk.take("ann")
    desk.save("ann", "progress")
    desk.world.store.commit([Put(Partition.ROLE.key("acme", "desk"), b"\x80", None)])
    desk.world.ok("roles repair acme desk")
    assert desk.claim("bob")["checkpoint"]["text"] == "progress"
    desk.world.ok("roles delete acme desk")
    desk.define()
    assert desk.claim("bob")["checkpoint"] is None
    assert stored(desk) == []
