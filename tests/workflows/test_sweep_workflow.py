"""sweep.yml's own steps, under the OIDC role's policy, with the stack's schedule off."""

import time

import pytest

from tests.stack.subscriber import subscribed
from tests.support.ministack import ROOT
from tests.support.stack import REGION, user_env
from tests.workflows.names import HOSTILE, assert_stayed_text
from tests.workflows.oidc import BY_ID, MAIN, actions, deploy_roles
from tests.workflows.runner import load, run_steps

JOB = load("workflows/sweep.yml")["jobs"]["sweep"]
VARIABLES = ("WATCHBILL_TABLE", "WATCHBILL_REGION", "WATCHBILL_SWEEP_ROLE")


def sweep(stack):
    values = (stack.table, REGION, deploy_roles(stack)["SweepRole"])
    context = {f"vars.{name}": value for name, value in zip(VARIABLES, values, strict=True)}
    return run_steps(JOB, context, user_env(), ROOT, actions(stack, f"{BY_ID}:{MAIN}"))


def make_overdue(stack, *roles):
    with stack.http(stack.key("acme")) as http:
        define = http.get("/v1/endpoints").json()["admin"] + "/v1/define"
        for role in roles:
            fields = {"team": "acme", "role": role, "sla_hours": 1e-6, "maintainer": "maya"}
            http.post(define, json=fields).raise_for_status()


def test_it_delivers_to_every_sink_when_the_schedule_has_stopped_and_fails(stack, stack_webhook):
    stack.scheduled_sweep(every_seconds=0.1)
    time.sleep(0.4)
    with subscribed(stack, stack.outputs["AlertTopic"]) as published:
        make_overdue(stack, *HOSTILE)
        result = sweep(stack)
        (email,) = published()

    assert result.status == 3, result.log
    counts = result.outputs("sweep")
    assert [counts[name] for name in ("escalated", "unknown", "undelivered")] == ["5", "0", "0"]
    assert len(stack_webhook.requests) == len(HOSTILE)
    assert all(name in email for name in HOSTILE)
    assert any(name == "error" and "schedule" in text for name, text in result.commands())
    assert_stayed_text(result, ROOT)


def test_it_passes_while_the_schedule_runs(stack):
    stack.scheduled_sweep()
    make_overdue(stack, "pager")
    result = sweep(stack)
    assert result.status == 0, result.log
    assert result.outputs("sweep")["escalated"] == "1"


def test_it_fails_if_the_schedule_has_never_run(stack):
    assert sweep(stack).status == 3


def test_it_fails_when_a_sink_refuses(stack):
    stack.scheduled_sweep()
    missing = stack.outputs["AlertTopic"] + "-deleted"
    stack.watchbill("sinks", "add", "gone", "--kind", "sns", "--url", missing, check=True)
    make_overdue(stack, "pager")
    result = sweep(stack)
    assert (result.status, result.outputs("sweep")["undelivered"]) == (3, "1")


def test_an_unconfigured_fork_runs_no_step(tmp_path):
    result = run_steps(JOB, {}, user_env(), tmp_path)
    assert (result.status, result.used, result.log) == (0, [], "")


@pytest.mark.parametrize("missing", VARIABLES)
def test_half_a_set_up_fails_and_names_what_is_missing(tmp_path, missing):
    context = {f"vars.{name}": "set" for name in VARIABLES if name != missing}
    result = run_steps(JOB, context, user_env(), tmp_path)
    ((name, message),) = result.commands()
    assert (result.status, name) == (1, "error")
    assert missing in message


@pytest.mark.parametrize("sweeper", [sweep, lambda stack: stack.scheduled_sweep()])
def test_both_sweepers_send_through_apprise(stack, receiver, sweeper):
    url = receiver.url.replace("http://", "json://")
    stack.watchbill("sinks", "add", "chat", "--kind", "apprise", "--url", url, check=True)
    make_overdue(stack, "pager")
    sweeper(stack)
    (request,) = receiver.requests
    assert "Role pager in team/acme is vacant" in request.json["message"]
