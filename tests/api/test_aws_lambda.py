"""The handlers, given events shaped as function URLs and the scheduler send them."""

import base64
import json
import logging
import os
import subprocess
import sys
from types import SimpleNamespace

import pytest

from tests.support.ministack import ROOT
from watchbill.api.aws_lambda import STOP_MARGIN_MS, handler_for
from watchbill.fold.access import Scope
from watchbill.service.deployment import Deployment
from watchbill.service.keys import create_key


@pytest.fixture
def key(moto_store, monkeypatch):
    monkeypatch.setenv("WATCHBILL_TABLE", moto_store.table)
    # Powertools keeps one logger per service name, bound to the stdout of its first use.
    monkeypatch.setenv("POWERTOOLS_SERVICE_NAME", f"test-{os.urandom(4).hex()}")
    monkeypatch.setattr(type(moto_store), "concurrency", 1)
    yield create_key(Deployment(moto_store.table).service.context, "acme", Scope.ADMIN)[1]
    logging.getLogger(os.environ["POWERTOOLS_SERVICE_NAME"]).handlers.clear()


def invocation(remaining=lambda: 60_000):
    return SimpleNamespace(
        aws_request_id="request-1",
        function_name="f",
        invoked_function_arn="arn",
        memory_limit_in_mb=512,
        get_remaining_time_in_millis=remaining,
    )


def call(function, key, path="/", body=None, query=""):
    event = {
        "rawPath": path,
        "rawQueryString": query,
        "headers": {"authorization": f"Bearer {key}", "host": "abc.lambda-url.example"},
        "requestContext": {"http": {"method": "GET" if body is None else "POST"}},
        # curl -d sends a form's content type, and Lambda then encodes the body.
        "body": base64.b64encode(json.dumps(body).encode()).decode(),
        "isBase64Encoded": True,
    }
    response = handler_for(function)(event, invocation())
    return response["statusCode"], json.loads(response["body"])


def test_one_post_to_the_bare_url_claims_beats_and_releases(key):
    lease = {"team": "acme", "role": "值班", "agent": "ann"}
    assert call("claim", key, body=lease)[1]["granted"]
    assert call("beat", key, body={"team": "acme", "agent": "ann"})[1]["liveness"] == "live"
    _, status = call("status", key, "/v1/status", query="team=acme&role=%E5%80%BC%E7%8F%AD")
    assert status["fresh_holders"] == ["ann"]
    assert call("release", key, body=lease)[1]["released"]


def test_a_hold_ends_on_the_function_that_its_claims_have_kept_warm(key):
    held = {"team": "acme", "role": "job", "agent": "ann", "session": "run"}
    call("admin", key, "/v1/define", {"team": "acme", "role": "job", "policy": "exclusive"})
    token = call("claim", key, body=held | {"supervised": True})[1]["token"]
    assert call("claim", key, "/v1/finish", held | {"token": token})[0] == 200
    assert call("claim", key, body=held | {"agent": "bo", "if_free": True})[1]["granted"]


def test_head_gives_the_length_and_no_body(key):
    def answer(method):
        event = {"rawPath": "/v1/endpoints", "rawQueryString": "", "headers": {"host": "x"}}
        event["requestContext"] = {"http": {"method": method}}
        return handler_for("status")(event, invocation())

    got, head = answer("GET"), answer("HEAD")
    assert (head["statusCode"], head["body"]) == (200, "")
    assert head["headers"] == got["headers"] | {"content-length": str(len(got["body"]))}


def test_the_status_function_lists_its_own_address_with_the_others(key, monkeypatch):
    monkeypatch.setenv("WATCHBILL_CLAIM_URL", "https://claim.example/")
    _, urls = call("status", key, "/v1/endpoints")
    assert (urls["status"], urls["claim"]) == (
        "https://abc.lambda-url.example",
        "https://claim.example",
    )
    _, described = call("status", key, "/openapi.json")
    assert described["paths"]["/v1/claim"]["servers"] == [{"url": "https://claim.example"}]


def test_the_claim_function_starts_with_its_client_made_and_loads_only_what_a_claim_uses():
    first_claim = "watchbill.service.leases, watchbill.documents.frontmatter"
    script = f"import sys, functions.claim.app, {first_claim}; print(*sys.modules)"
    env = os.environ | {"WATCHBILL_TABLE": "unused"}
    loaded = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, env=env, text=True)
    assert "watchbill.store.dynamodb" in loaded.split()
    ours = ("board", "operations.presence", "operations.transfer", "documents.yaml_writing")
    unused = {"aws_lambda_powertools", "difflib", "yaml", *(f"watchbill.{name}" for name in ours)}
    assert not unused & set(loaded.split())


def test_no_key_reaches_a_log_wherever_a_caller_puts_it(key, capsys, monkeypatch):
    monkeypatch.setenv("POWERTOOLS_LOGGER_LOG_EVENT", "true")
    call("claim", key[:-1], body={})
    call("claim", key, f"/{key}", body={})
    call("claim", key, body={key: key})
    call("status", key, "/v1/roles", query=f"key={key}")
    logged = "".join(capsys.readouterr())
    assert logged.count('"refused"') == 4
    assert logged.count('"function_request_id":"request-1"') == 4
    assert logged.count('"function":"status"') == 1
    assert key[-40:-1] not in logged


def test_the_sweep_stops_before_its_deadline_and_the_next_tick_goes_on(key):
    for number in range(5):
        call("admin", key, "/v1/define", {"team": "acme", "role": f"r{number}", "sla_hours": 1e-9})
    sweep, clock = handler_for("sweep"), iter([60_000] * 2)
    first = sweep({"every_seconds": 60}, invocation(lambda: next(clock, STOP_MARGIN_MS - 1)))
    second = sweep({"every_seconds": 60}, invocation())
    assert [(len(each["escalated"]), each["complete"]) for each in (first, second)] == [
        (2, False),
        (3, True),
    ]


def test_a_sweeps_result_stays_small_however_many_roles_it_pages(key, monkeypatch):
    monkeypatch.setattr("watchbill.api.aws_lambda.MOST_LISTED", 1)
    for role in ("pager", "scribe"):
        call("admin", key, "/v1/define", {"team": "acme", "role": role, "sla_hours": 1e-9})
    result = handler_for("sweep")({"every_seconds": 60}, invocation())
    assert (result["checked"], len(result["escalated"]), len(result["paged"])) == (2, 1, 1)


def test_an_invocation_by_hand_sweeps_and_does_not_pass_for_the_schedule(key, capsys):
    call("admin", key, "/v1/define", {"team": "acme", "role": "pager", "sla_hours": 1e-9})
    assert len(handler_for("sweep")({}, invocation())["escalated"]) == 1
    assert "_aws" not in capsys.readouterr().out


def test_a_post_to_the_sweeps_url_cannot_pass_for_the_schedule(key):
    assert call("sweep", "", body={"every_seconds": 60})[0] == 401
    assert call("sweep", key, body={"source": "schedule", "every_seconds": 60})[0] == 403


def test_the_status_function_serves_the_board_with_its_policy(key):
    event = {
        "rawPath": "/",
        "rawQueryString": "",
        "headers": {"host": "h"},
        "requestContext": {"http": {"method": "GET"}},
    }
    response = handler_for("status")(event, invocation())
    assert (response["statusCode"], "<script" in response["body"]) == (200, True)
    assert "default-src 'none'" in response["headers"]["content-security-policy"]
