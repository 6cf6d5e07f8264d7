"""Long polls for mail and replies, on a real `serve` and straight on SQLite.

A poll that is not woken lasts 25 seconds, so one that ends within `SOON` was woken.
"""

import time
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from types import SimpleNamespace

import pytest

from tests.support.serving import serving
from watchbill import Client, LeaseLost
from watchbill.fold.inbox import SENDER
from watchbill.service.deployment import Deployment

ROLE, SOON, PATIENCE = ("acme", "desk"), 8, 24


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("mail") / "store", "--sweep-every", "1h") as server:
        yield server


@pytest.fixture(params=["serve", "serve, written from outside", "sqlite"])
def desk(request, served):
    """Three holders that wait, and a `writer` that acts, each on a connection of its own."""
    key = served.key()

    def direct(agent):
        return Client(agent=agent, backend=Deployment(served.home).service.waiting())

    def remote(agent):
        return Client(served.url, key, agent=agent)

    waiter = direct if request.param == "sqlite" else remote
    writer = remote if request.param == "serve" else direct
    writer("boss").define(*ROLE, max_attempts=2)
    takers = [waiter(f"taker-{n}") for n in range(3)]
    for each in takers:
        each.claim(*ROLE)
    with ThreadPoolExecutor() as pool:
        yield SimpleNamespace(takers=takers, waiter=waiter, writer=writer, pool=pool)
        direct("boss").teams_delete("acme")


def waiting(desk):
    polls = [desk.pool.submit(each.inbox_take, *ROLE, wait=PATIENCE) for each in desk.takers]
    time.sleep(0.3)
    assert not any(each.done() for each in polls)
    return polls


def first(polls):
    [winner] = wait(polls, SOON, FIRST_COMPLETED).done
    return winner.result()


def taken_by_another(desk, **claim):
    other = desk.writer("other")
    other.inbox_send("acme", "@desk", "job", "body")
    other.claim(*ROLE, **claim)
    return other, other.inbox_take(*ROLE).name


def test_each_taker_gets_one_of_a_burst(desk):
    polls, sender = waiting(desk), desk.writer("sam")
    for body in "abc":
        sender.inbox_send("acme", "@desk", "job", body)
    assert sorted(each.result(SOON).body for each in polls) == list("abc")


@pytest.mark.parametrize("how", ["returned", "released", "lapsed", "stopped", "backoff", "retried"])
def test_a_taker_wakes_for_a_message_that_is_free_again(desk, how):
    brief = {"ttl": 3, "supervised": True} if how == "stopped" else {}
    if how == "retried":
        desk.writer("boss").define(*ROLE, max_attempts=1)
    other, name = taken_by_another(desk, **brief)
    polls = waiting(desk)
    if how == "released":
        other.release(*ROLE)
    elif how == "stopped":
        other.evict(*ROLE, "other")
    elif how == "lapsed":
        other.claim(*ROLE, ttl=0.5)
    else:
        other.inbox_return(*ROLE, name, failed=how != "returned")
    if how == "retried":
        other.inbox_retry(*ROLE, name)
    assert first(polls).name == name


def test_a_taker_wakes_for_a_notice_behind_a_taken_message(desk):
    boss = desk.writer("boss")
    taken_by_another(desk)
    polls = waiting(desk)
    # This comes second, since `serve` sends the notice by itself as soon as it is due.
    boss.define("acme", "lead", sla_hours=0.2 / 3600, maintainer="@desk")
    time.sleep(0.4)
    boss.sweep("acme")
    assert first(polls).sender == SENDER


def test_an_evicted_taker_is_told_and_holds_up_no_other(desk):
    polls, boss = waiting(desk), desk.writer("boss")
    for number in (1, 0):
        boss.evict(*ROLE, f"taker-{number}")
        assert isinstance(polls[number].exception(SOON), LeaseLost)
    boss.inbox_send("acme", "@desk", "job", "body")
    assert polls[2].result(SOON).body == "body"


@pytest.mark.parametrize("how", ["done", "archived", "failed", "lapsed"])
def test_a_sender_wakes_for_the_end_of_its_message(desk, how):
    other = desk.writer("other")
    other.define(*ROLE, max_attempts=1)
    asked = desk.pool.submit(
        desk.waiter("sam").inbox_send, "acme", "@desk", "t", "?", wait=PATIENCE
    )
    other.inbox_wait("acme", "@desk", timeout=SOON)
    other.claim(*ROLE)
    name = other.inbox_take(*ROLE).name
    time.sleep(0.3)
    if how == "done":
        other.inbox_done(*ROLE, name, "!")
    elif how == "archived":
        other.inbox_archive("acme", name)
    elif how == "failed":
        other.inbox_return(*ROLE, name, failed=True)
    else:
        other.claim(*ROLE, ttl=0.5)
    sent = asked.result(SOON)
    assert sent.state == (how if how in ("done", "archived") else "set_aside")
    assert sent.reply == ("!" if how == "done" else None)
