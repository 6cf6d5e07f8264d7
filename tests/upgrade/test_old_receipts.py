"""A request that a release carried out is not carried out again if retried after an upgrade."""

import json
from functools import partial

import httpx
import pytest

from tests.support.serving import serving
from tests.upgrade.conftest import RELEASES, command_of, run_release
from watchbill.store.sqlite import SqliteStore

DOCUMENT = "---\ntype: Role\n---\n"
REQUESTS = [
    ("define", {"role": "desk"}),
    ("define", {"role": "desk", "policy": "shared", "sla_hours": 2, "maintainer": "ash"}),
    ("define", {"role": "spare", "document": DOCUMENT}),
    ("park", {"role": "spare", "until": "2099-01-01"}),
    ("unpark", {"role": "spare"}),
    ("delete", {"role": "spare"}),
    ("release", {"role": "desk", "agent": "ann"}),
    ("evict", {"role": "desk", "agent": "bob"}),
    ("handoff", {"role": "desk", "agent": "cy", "to": "dee"}),
    ("inbox/send", {"sender": "ann", "to": "bob", "topic": "news", "body": ""}),
    ("file/upload", {"path": "roles/filed.md", "text": DOCUMENT}),
    ("file/delete", {"path": "roles/filed.md"}),
]


def send_all(served, key, requests):
    with httpx.Client(base_url=served.url, headers={"authorization": f"Bearer {key}"}) as http:
        for number, (verb, fields) in enumerate(requests):
            body = {"team": "acme", "request_id": f"{verb}-{number}"} | fields
            response = http.post(f"/v1/{verb}", json=body)
            assert response.is_success, (verb, fields, response.text)


def receipts(home):
    store = SqliteStore(home / "watchbill.db")
    found = {item.key for item in store.page("receipt#acme").items}
    store.close()
    return found


@pytest.mark.parametrize("release", RELEASES.values(), ids=lambda release: release.name)
def test_each_retry_finds_the_receipt_of_its_request(tmp_path, release):
    home, old = tmp_path / "home", partial(run_release, release)
    printed = old("keys", "create", "acme", "--scope", "admin", WATCHBILL_HOME=home)
    key = next(word for word in printed.split() if word.startswith("wb_"))
    for agent in ("ann", "bob", "cy"):
        old("roles", "claim", "acme", "desk", "--agent", agent, WATCHBILL_HOME=home)
    sent = [
        "inbox",
        "send",
        "acme",
        "Hello",
        "--agent",
        "ann",
        "--to",
        "eve",
        "--topic",
        "old",
        "--json",
    ]
    name = json.loads(old(*sent, WATCHBILL_HOME=home).splitlines()[0])["name"]
    requests = [*REQUESTS, ("inbox/archive", {"member": "eve", "name": name})]
    with serving(home, command=[command_of(release)]) as served:
        send_all(served, key, requests)
    before = receipts(home)
    with serving(home) as served:
        send_all(served, key, requests)
    assert len(before) >= len(requests) and receipts(home) == before
