"""A question's whole way: the command, `serve`, a sink, and a phone with no key or JavaScript."""

import os
import subprocess

import httpx
import pytest
from playwright.sync_api import expect

from tests.support.receiver import receiving
from tests.support.serving import WATCHBILL, eventually, serving

pytestmark = pytest.mark.xdist_group("board")

PHONE = {"width": 360, "height": 740}
TEXT = "Drop <b>orders_old</b> in production?\nIt has 41,203 rows. " + "unbroken" * 12


def test_a_waiting_asker_prints_what_a_person_chose(browser, tmp_path):
    home = tmp_path / "home"
    with receiving() as hook, serving(home, "--public-url", "https://wb.example") as served:
        operator = os.environ | {"WATCHBILL_HOME": str(home)}
        agent = os.environ | served.env("agent") | {"WATCHBILL_AGENT": "ann"}
        agent["WATCHBILL_HOME"] = str(tmp_path / "agent")
        for env, line in (
            (operator, f"sinks add hook --kind webhook --url {hook.url}"),
            (agent, "roles define acme dba --maintainer maya"),
            (agent, "roles claim acme dba"),
        ):
            subprocess.run([*WATCHBILL, *line.split()], env=env, check=True, capture_output=True)
        options = ["--option", "Drop it", "--option", "Keep it", "--wait", "60s"]
        command = [*WATCHBILL, "ask", "acme", "dba", TEXT, *options]
        with (
            subprocess.Popen(command, env=agent, stdout=subprocess.PIPE) as asker,
            browser.new_context(viewport=PHONE, java_script_enabled=False) as phone,
        ):
            link = eventually(lambda: hook.requests)[0].json["data"]["ack_url"]
            key = {"authorization": f"Bearer {agent['WATCHBILL_KEY']}"}
            metrics = httpx.get(f"{served.url}/metrics", headers=key).text
            assert 'watchbill_role_questions{role="dba",team="acme"} 1.0' in metrics

            page = phone.new_page()
            page.goto(link.replace("https://wb.example", served.url))
            expect(page.locator("blockquote")).to_have_text(TEXT)
            assert page.locator("html").evaluate("page => page.scrollWidth") <= PHONE["width"]
            page.get_by_label("Your name").press("Enter")
            page.get_by_label("Keep it").check()
            assert asker.poll() is None
            page.get_by_role("button").click()
            expect(page.get_by_role("heading")).to_have_text("Answered")
            # A long poll lasts 25 seconds, so only being woken is this quick.
            assert asker.communicate(timeout=15)[0] == b"Keep it\n"
            assert asker.returncode == 0
            page.reload()
            expect(page.get_by_role("heading")).to_have_text("Already answered")

        eventually(lambda: hook.requests[-1].json["type"] == "role.recovered")
        assert [each.json["type"] for each in hook.requests] == ["role.question", "role.recovered"]
        asked = {"team": "acme", "member": "@dba"}
        assert httpx.get(f"{served.url}/v1/inbox", params=asked, headers=key).json() == []
        assert link.partition("=")[2] not in served.log.read_text()
