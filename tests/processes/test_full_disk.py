"""A store that cannot grow. A limit on the size of one process's files stands in for the disk."""

import asyncio
import json
import resource
import sqlite3
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import httpx
import pytest

from tests.processes.clients import connect
from tests.simulation.requests import TEAM, Request, ask
from tests.support.http import answered
from tests.support.serving import WATCHBILL, serving
from watchbill.api.app import App
from watchbill.api.exchange import HttpRequest
from watchbill.api.group_commit import GroupCommit
from watchbill.fold.access import Scope
from watchbill.service.deployment import STORE_FILE, Deployment
from watchbill.service.keys import create_key

needs_prlimit = pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")


def claim_body(role):
    return {"team": TEAM, "role": role, "agent": "ada", "summary": "x" * 900}


def held(backend):
    rows = ask(backend, Request("roles", {}))["rows"]
    return {row["role"] for row in rows if row["status"] == "HELD"}


def limit_files(pid, size):
    _, hard = resource.prlimit(pid, resource.RLIMIT_FSIZE)
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (hard if size is None else size, hard))


@needs_prlimit
def test_a_server_refuses_clearly_and_recovers_when_there_is_room(tmp_path):
    home = tmp_path / "server"
    with serving(home) as served:
        key = served.key()
        http = httpx.Client(
            base_url=served.url, headers={"authorization": f"Bearer {key}"}, timeout=60
        )

        def claim(role):
            return http.post("/v1/claim", json=claim_body(role))

        assert claim("before").status_code == 200
        limit_files(served.process.pid, (home / f"{STORE_FILE}-wal").stat().st_size + 300_000)
        roles = [f"role-{number}" for number in range(300)]
        with ThreadPoolExecutor(16) as pool:
            replies = dict(zip(roles, pool.map(claim, roles), strict=True))
        granted = {role for role, reply in replies.items() if reply.status_code == 200}
        refusals = [reply for role, reply in replies.items() if role not in granted]

        assert refusals
        assert {(each.status_code, each.json()["code"]) for each in refusals} == {
            (503, "unreachable")
        }
        for detail in {each.json()["detail"] for each in refusals}:
            assert str(home) in detail and "free space" in detail
        assert held(connect((served.url, key))) == {"before", *granted}

        limit_files(served.process.pid, None)
        assert claim("after").status_code == 200
        http.close()

    assert held(connect(home)) == {"before", *granted, "after"}
    with closing(sqlite3.connect(home / STORE_FILE)) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


@pytest.mark.parametrize("used_before", [False, True])
def test_the_command_fails_clearly_and_works_when_there_is_room(tmp_path, used_before):
    def claim(role, room=None):
        def limit():
            resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

        command = [*WATCHBILL, "roles", "claim", TEAM, role, "--agent", "ada"]
        return subprocess.run(
            command, capture_output=True, text=True, preexec_fn=None if room is None else limit
        )

    if used_before:
        assert claim("before").returncode == 0
    failed = claim("during", room=0)
    assert (failed.returncode, failed.stdout) == (1, "")
    assert str(tmp_path / "home") in failed.stderr and "Traceback" not in failed.stderr

    assert claim("after").returncode == 0
    assert held(connect(tmp_path / "home")) == {"after", *(["before"] * used_before)}


@pytest.mark.parametrize("spare_pages", range(0, 24, 3))
def test_requests_that_share_a_transaction_are_told_only_what_was_stored(tmp_path, spare_pages):
    """SQLite's own size limit fills the disk in the middle of a group, rather than at its end."""
    service = Deployment(tmp_path).service
    _, key = create_key(service.context, TEAM, Scope.AGENT)
    with service.context.store.transaction() as db:
        (pages,) = db.execute("PRAGMA page_count").fetchone()
        db.execute(f"PRAGMA max_page_count = {pages + spare_pages}")

    def post(path, body):
        return HttpRequest("POST", path, "", f"Bearer {key}", json.dumps(body).encode())

    # Small writes, which may still fit, follow the large ones that do not.
    roles = [f"role-{number}" for number in range(40)]
    requests = [post("/v1/claim", claim_body(role)) for role in roles]
    requests += [post("/v1/claim", {"team": TEAM, "role": "role-0", "agent": "ada"})]

    async def together():
        with closing(GroupCommit(App(service))) as group:
            return await asyncio.gather(*(answered(group, each) for each in requests))

    replies = asyncio.run(together())
    granted = {json.loads(reply.body)["role"] for reply in replies if reply.status == 200}
    refusals = [json.loads(reply.body) for reply in replies if reply.status != 200]
    assert granted <= held(service)
    assert refusals
    assert all("disk is full" in refusal["detail"] for refusal in refusals), refusals[0]
