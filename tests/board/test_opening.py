"""How the page is served: by the app, by `watchbill board`, and by `serve --demo`."""

import re
import subprocess
from collections import Counter

import httpx
import pytest

from tests.support.browser import hosting
from tests.support.serving import WATCHBILL, eventually, serving
from tests.support.world import run_command
from watchbill.api.app import App
from watchbill.api.exchange import HttpRequest
from watchbill.operations.base import Function
from watchbill.repository.layout import KEYS, SWEEPS


def read(link, path):
    url, key = link.strip().split("/#key=")
    return httpx.get(url + path, headers={"authorization": f"Bearer {key}"}, trust_env=False)


def test_only_the_status_function_serves_the_page_and_its_policy_is_strict(world):
    page = App(world.service, Function.STATUS).handle(HttpRequest("GET", "/"))
    policy = dict(
        each.split(" ", 1) for each in page.headers["content-security-policy"].split("; ")
    )
    assert policy["default-src"] == policy["frame-ancestors"] == policy["base-uri"] == "'none'"
    assert re.fullmatch(r"'nonce-[\w-]{43}'", policy["script-src"])
    assert policy["connect-src"] == "'self'"
    assert App(world.service, Function.ADMIN).handle(HttpRequest("GET", "/")).status == 404


@pytest.fixture
def opened(monkeypatch):
    links = []
    monkeypatch.setenv("BROWSER", "a-browser")
    monkeypatch.setattr("webbrowser.open", lambda link: links.append(link) or True)
    return links


@pytest.fixture
def remote(world, monkeypatch):
    def with_key(scope):
        key = world.ok(f"keys create acme --scope {scope}").out.strip()
        monkeypatch.setenv("WATCHBILL_URL", host.url)
        monkeypatch.setenv("WATCHBILL_KEY", key)
        return host.url, key

    with hosting(world.service) as host:
        yield with_key


def test_a_read_key_goes_in_the_link(remote, opened):
    url, key = remote("read")
    assert [run_command("board acme").out.strip()] == opened == [f"{url}/#key={key}"]


@pytest.mark.parametrize("scope", ["agent", "admin"])
def test_a_stronger_key_stays_out_of_the_link(remote, opened, scope):
    url, key = remote(scope)
    ran = run_command("board acme")
    assert opened == [f"{url}/"]
    assert "paste it" in ran.err and key not in ran.out + ran.err


def test_a_key_for_another_team_opens_nothing(remote, opened):
    remote("read")
    assert (run_command("board other").code, opened) == (1, [])


def test_without_a_browser_the_link_is_printed(remote, opened, monkeypatch):
    url, key = remote("read")
    monkeypatch.setattr("webbrowser.open", lambda link: False)
    ran = run_command("board acme")
    assert (ran.code, ran.out, "open the link" in ran.err) == (0, f"{url}/#key={key}\n", True)


def test_a_local_store_is_served_read_only_and_left_as_it_was(world):
    assert run_command("roles define acme on-call").code == 0
    command = [*WATCHBILL, "board", "acme", "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            link = process.stdout.readline()
            assert link.startswith("http://127.0.0.1:")
            assert read(link, "/v1/board/roles?team=acme").json()[0]["role"] == "on-call"
            assert read(link, "/v1/board/roles?team=other").status_code == 403
            assert read(link.strip()[:-8] + "0" * 8, "/v1/board/viewer").status_code == 401
            assert read(link, "/v1/claim").status_code == 404
        finally:
            process.terminate()
    assert process.returncode == 0
    assert world.store.page(KEYS).items == world.store.page(SWEEPS).items == []


def test_the_demo_has_a_week_of_history_and_leaves_nothing_behind(tmp_path, monkeypatch):
    home, scratch = tmp_path / "real", tmp_path / "scratch"
    scratch.mkdir()
    monkeypatch.setenv("TMPDIR", str(scratch))
    monkeypatch.setenv("WATCHBILL_TABLE", "real-table")
    with serving(home, "--demo") as served:
        link = eventually(lambda: re.search(r"http\S+#key=\w+\n", served.log.read_text()))[0]
        viewer = read(link, "/v1/board/viewer").json()
        assert (viewer["team"], viewer["scope"], viewer["actions"]) == ("harbor", "read", [])
        incidents = {each["role"]: each for each in read(link, "/v1/alerts?team=harbor").json()}
        assert incidents["backup-checker"]["ack"]["by"] in incidents["backup-checker"]["paged"]
        rows = read(link, "/v1/report?team=harbor").json()
        roles = {each["role"]: each for each in read(link, "/v1/board/roles?team=harbor").json()}
        reviewer = roles["reviewer"]
        assert reviewer["mail"]["taken"] and reviewer["checkpoint"] and reviewer["questions"]
        assert roles["support-triage"]["mail"]["set_aside"] and roles["nightly-audit"]["next_runs"]
        assert list(scratch.iterdir())
        served.process.terminate()
        served.process.wait()
    assert Counter(row["status"] for row in rows) == Counter(
        HELD=4, VACANT=2, CONTESTED=1, DORMANT=2
    )
    on_call = next(row for row in rows if row["role"] == "on-call")
    assert (on_call["coverage"], on_call["holders"]) == (1, ["kestrel", "osprey"])
    assert sum(row["recoveries"] for row in rows) >= 3
    assert not home.exists() and not list(scratch.iterdir())
