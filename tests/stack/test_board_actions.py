"""The board's actions, which on a stack go to other hosts than the one that sent the page."""

from functools import partial

from playwright.sync_api import expect

from tests.board.actions import CASES
from tests.board.phone import phone_on
from tests.support.browser import chromium


def test_every_action(stack, stack_webhook):
    expect.set_options(timeout=30_000)
    stack.scheduled_sweep()
    with chromium(stack.proxy_env["HTTPS_PROXY"]) as browser:
        for number, case in enumerate(CASES):
            team = f"team-{number}"
            with (
                stack.http(stack.key(team)) as http,
                # The proxy's certificate comes from an authority that was made for this run.
                phone_on(
                    browser, http, team, partial(stack.key, team), ignore_https_errors=True
                ) as phone,
            ):
                case(phone)
