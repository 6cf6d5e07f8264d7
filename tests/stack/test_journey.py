"""A role's whole life on the deployed stack, through the command and the function URLs."""

import json
import time

from tests.support.stack import run, user_env


def test_a_role_from_definition_to_escalation(stack):
    key = stack.key("acme")

    def watchbill(*args, status=0):
        done = stack.watchbill(*args, "--json", env=stack.caller_env(key))
        assert done.returncode == status, done.stderr
        return json.loads(done.stdout)

    def roles(verb, *options, status=0):
        return watchbill("roles", verb, "acme", "reviewer", *options, status=status)

    roles("define", "--policy", "exclusive", "--maintainer", "maya")
    assert roles("claim", "--agent", "ada")["granted"]
    assert roles("claim", "--agent", "bo", status=4)["granted"] is False
    assert roles("status")["status"] == "CONTESTED"

    watchbill("presence", "beat", "acme", "--agent", "ada", "-s", "reading diffs")
    (ada,) = watchbill("presence", "show", "acme")
    assert (ada["agent"], ada["liveness"], ada["summary"]) == ("ada", "live", "reading diffs")

    assert roles("release", "--agent", "bo")["status"] == "HELD"
    assert roles("release", "--agent", "ada")["status"] == "VACANT"

    roles("claim", "--agent", "ada")
    roles("define", "--sla-hours", "0.00001")
    time.sleep(0.05)
    lapsed = roles("status")
    assert (lapsed["status"], lapsed["reason"], lapsed["overdue"]) == ("VACANT", "lapsed", True)

    assert roles("park", "--until", "2999-01-01")["status"] == "DORMANT"
    assert stack.scheduled_sweep()["escalated"] == []

    roles("unpark")
    (escalated,) = stack.scheduled_sweep()["escalated"]
    assert (escalated["role"], escalated["maintainer"]) == ("reviewer", "maya")
    stack.scheduled_sweep()
    watchbill("escalate", "acme")
    notices = watchbill("inbox", "list", "acme", "maya")
    assert {notice["topic"] for notice in notices} == {"role-vacant-reviewer"}
    # One a day, however many sweeps: midnight may fall between them.
    assert len(notices) == len({notice["at"][:10] for notice in notices})

    assert key not in stack.logs()


def test_the_first_key_command_that_deploy_prints_works(stack):
    lines = [line.strip() for line in stack.deploy_log.splitlines()]
    assert f"export WATCHBILL_URL={stack.url}" in lines
    (command,) = (line for line in lines if "keys create" in line)
    made = run("sh", "-c", command, env=user_env() | stack.aws_env, cwd=stack.clone, check=True)
    with stack.http(made.stdout.strip()) as http:
        assert http.get("/v1/roles", params={"team": "TEAM"}).json() == []


def test_each_function_has_its_own_url_and_wants_a_key(stack):
    with stack.http() as http:
        urls = http.get("/v1/endpoints").json()
        assert len(set(urls.values())) == 7
        assert urls["status"] == stack.url.rstrip("/")
        assert "<script" in http.get("/").text
        assert "/v1/claim" in http.get("/openapi.json").json()["paths"]

        assert http.get("/v1/roles", params={"team": "acme"}).status_code == 401
        assert http.post(urls["admin"] + "/v1/define", json={}).status_code == 401
        for name in ("claim", "release", "beat", "sweep"):
            assert http.post(urls[name], json={}).status_code == 401


def test_a_post_to_a_bare_url_does_the_main_call(stack):
    # As `curl -d` sends it, which Lambda hands over in base64.
    form = {"content-type": "application/x-www-form-urlencoded"}
    lease = '{"team": "acme", "role": "审查", "agent": "Zoë"}'
    with stack.http(stack.key("acme", "agent")) as http:
        urls = http.get("/v1/endpoints").json()
        assert http.post(urls["claim"], content=lease, headers=form).json()["role"] == "审查"
        assert http.post(urls["release"], content=lease, headers=form).json()["released"]
        beat = http.post(urls["beat"], content='{"team": "acme", "agent": "Zoë"}', headers=form)
        assert beat.json()["agent"] == "Zoë"
