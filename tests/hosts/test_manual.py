"""The manual's examples that start an agent host, typed as they stand, with a scripted model."""

import pytest

from tests.docs.examples import filled_in, starting_with
from tests.docs.scenes import RUN_BY
from tests.hosts.desk import finishing
from tests.hosts.machine import ClaudeCode, Codex
from tests.hosts.model import Say
from tests.support.serving import eventually
from watchbill import Client

README = "watchbill roles define acme reviewer --policy exclusive --sla 5m"
RUN, TRUST, INSTALL = "watchbill run acme", "watchbill plugin trust", "watchbill plugin install"
WORK, ADD = "watchbill work acme reviewer --agent cy -- claude", "claude mcp add"


@pytest.fixture
def maya(served):
    with Client(served.url, served.key(), agent="maya") as client:
        client.define("acme", "reviewer", maintainer="maya")
        yield client


def typed(start):
    (example,) = starting_with(start)
    return "bash", "-ec", example


def reports_idle(maya):
    leases = maya.status("acme", "reviewer").leases
    return any(each.activity and each.activity.state == "idle" for each in leases)


def replies(maya):
    return [each.body for each in maya.inbox_wait("acme", timeout=30).messages]


def test_each_example_that_is_left_to_this_file_is_run():
    ours = (README, RUN, TRUST, INSTALL, WORK, ADD)
    assert starting_with(ours) == starting_with(RUN_BY["hosts/test_manual.py"])


def test_the_readme_puts_claude_code_in_a_role_and_mail_wakes_it(served, maya):
    with ClaudeCode(served.env()) as host:
        host.terminal(*typed(README))
        eventually(lambda: reports_idle(maya))
        maya.inbox_send("acme", "@reviewer", "patch", "Review patch 7.")
        host.model.shown("Review patch 7.")


@pytest.mark.parametrize(("kind", "start"), [(ClaudeCode, RUN), (Codex, TRUST)])
def test_the_last_option_lets_the_model_finish_its_mail_unasked(kind, start, served, maya):
    with kind(served.env("agent")) as host:
        window = host.terminal(*typed(start))
        if kind is Codex:
            window.shows("Trust all and continue")
            window.choose("2")
            eventually(lambda: "trusted_hash" in host.settings.read_text())
            window.shows("scripted")
            window.enter("/quit")
        eventually(lambda: reports_idle(maya), 60)
        host.model.will(finishing(host, "reviewer", "Good."), Say("Sent."))
        maya.inbox_send("acme", "@reviewer", "patch", "Review patch 7.")
        assert replies(maya) == ["Good."]


def test_the_installed_plugin_takes_the_role(served, maya):
    with ClaudeCode() as host:
        installed = host.run(*typed(INSTALL), env=host.env | served.env("agent"))
        assert "will take reviewer" in installed.stdout, installed
        host.terminal("claude")
        eventually(lambda: maya.status("acme", "reviewer").fresh_holders == ("cy",))


def test_work_gives_each_message_to_a_new_conversation(served, maya):
    with ClaudeCode(served.env("agent")) as host:
        host.model.will(Say("Good."))
        host.start(*typed(WORK))
        maya.inbox_send("acme", "@reviewer", "patch", "Review patch 7.")
        host.model.shown("Review patch 7.")
        assert [each.strip() for each in replies(maya)] == ["Good."]


def test_the_model_gets_the_tools_by_url(served, maya):
    with ClaudeCode(served.env("agent")) as host:
        *shell, example = typed(ADD)
        host.run(*shell, filled_in(example, {"https://HOST": served.url}), check=True)
        host.model.will(host.mcp("watchbill", "claim", role="reviewer"))
        host.run("claude", "-p", "go", "--allowedTools", "mcp__watchbill", check=True)
        assert maya.status("acme", "reviewer").status == "HELD"
