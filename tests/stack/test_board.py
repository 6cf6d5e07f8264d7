"""An alert's link and the board's actions, in Chromium, across the stack's several hosts."""

import re

from playwright.sync_api import expect

from tests.support.browser import chromium
from tests.support.on_call import from_page_to_recovery


def link_in(request):
    return re.search(r"https://[\w.-]+/ack\?token=[\w-]+", request.body.decode())[0]


def test_a_delivered_link_acknowledges_and_the_board_parks(stack, stack_webhook):
    key = stack.key("acme")
    overdue = ("--sla-hours", "1e-9", "--maintainer", "maya")
    stack.watchbill("roles", "define", "acme", "on-call", *overdue, check=True)
    stack.scheduled_sweep()
    link = link_in(stack_webhook.requests[0])
    assert link.startswith(f"{stack.url.rstrip('/')}/ack?")

    with (
        stack.http(key) as http,
        chromium(stack.proxy_env["HTTPS_PROXY"]) as browser,
        # The proxy's certificate comes from an authority that was made for this run.
        browser.new_context(ignore_https_errors=True) as context,
    ):

        def status():
            return http.get("/v1/status", params={"team": "acme", "role": "on-call"}).json()

        page = context.new_page()
        page.goto(link)
        expect(page.get_by_label("Your name")).to_have_value("maya")
        assert status()["incidents"][0]["ack"] is None
        page.get_by_label("Note").fill("on it, Zoë")
        page.get_by_role("button", name="Acknowledge").click()
        expect(page.get_by_role("heading", name="Acknowledged")).to_be_visible(timeout=30_000)
        ack = status()["incidents"][0]["ack"]
        assert (ack["by"], ack["note"]) == ("maya", "on it, Zoë")
        page.reload()
        expect(page.get_by_role("heading", name="Acknowledged")).to_be_visible(timeout=30_000)
        assert status()["incidents"][0]["ack"] == ack
        assert page.goto(link[:-4] + "AAAA").status == 404

        page.goto(link)
        page.get_by_role("link", name="Open the role").click()
        page.get_by_label("Key", exact=True).fill(key)
        page.keyboard.press("Enter")
        expect(page.locator("#detail-now")).to_contain_text("Acknowledged by maya", timeout=30_000)
        page.locator("#detail").get_by_role("button", name="Park").click()
        page.locator(".action").get_by_role("button", name="Park").click()
        expect(page.locator("#detail-status")).to_have_text("parked", timeout=30_000)
        assert status()["status"] == "DORMANT"
    assert link.partition("token=")[2] not in stack.logs()


def test_either_link_is_enough_on_a_phone(stack, stack_webhook):
    from_page_to_recovery(
        lambda *words: stack.watchbill(*words).stdout,
        stack.scheduled_sweep,
        stack_webhook,
        stack.proxy_env["HTTPS_PROXY"],
    )


def test_a_question_pages_with_no_sweep_and_its_link_answers(stack, stack_webhook):
    stack.scheduled_sweep()
    agent = stack.caller_env(stack.key("acme")) | {"WATCHBILL_AGENT": "ann"}
    stack.watchbill("roles", "claim", "acme", "dba", env=agent, check=True)
    asked = stack.watchbill("ask", "acme", "dba", "Which table?", "--wait", "1s", env=agent)
    assert (asked.returncode, asked.stdout) == (4, "")
    [request] = stack_webhook.requests

    with (
        chromium(stack.proxy_env["HTTPS_PROXY"]) as browser,
        browser.new_context(ignore_https_errors=True, java_script_enabled=False) as context,
    ):
        page = context.new_page()
        page.goto(link_in(request))
        page.get_by_label("Your answer").fill("orders_old,\nand only that")
        page.get_by_role("button").click()
        expect(page.get_by_role("heading", name="Answered")).to_be_visible(timeout=30_000)
    question = request.json["data"]["question"]["id"]
    waited = stack.watchbill("questions", "wait", "acme", "dba", question, env=agent, check=True)
    assert waited.stdout == "orders_old,\nand only that\n"


def test_other_sweepers_learn_the_links_address_from_the_schedule(stack, stack_webhook):
    stack.scheduled_sweep()
    through_url = stack.caller_env(stack.key("acme"))
    for role, env in (("direct", None), ("remote", through_url)):
        stack.watchbill("roles", "define", "acme", role, "--sla-hours", "1e-9", check=True)
        stack.watchbill("escalate", "acme", env=env, check=True)
    links = [link_in(each) for each in stack_webhook.requests]
    assert [each.partition("/ack?")[0] for each in links] == [stack.url.rstrip("/")] * 2
