"""The ping protocol, spoken by curl to `serve` and to the stack."""

import json
import random
import subprocess
from types import SimpleNamespace
from uuid import uuid4

import pytest

from tests.support.stack import WATCHBILL, run, user_env
from watchbill.fold.limits import OUTPUT_BYTES


@pytest.fixture
def on_serve(served):
    env = user_env() | {"WATCHBILL_HOME": str(served.home)}
    return SimpleNamespace(url=served.url, env=env, logs=served.log.read_text)


@pytest.fixture
def on_stack(stack):
    trust = {"CURL_CA_BUNDLE": stack.proxy_env["SSL_CERT_FILE"]}
    env = stack.operator_env() | stack.proxy_env | trust
    return SimpleNamespace(url=stack.url, env=env, logs=stack.logs)


def watchbill(site, *arguments):
    return json.loads(run(WATCHBILL, *arguments, "--json", env=site.env, check=True).stdout)


def curl(site, *arguments, body=None):
    """The status and the reply."""
    data = ("--data-binary", "@-", "-H", "content-type: application/octet-stream") if body else ()
    command = ["curl", "-sS", "-m", "60", "-w", "\n%{http_code}", *data, *arguments]
    done = subprocess.run(command, env=site.env, input=body, capture_output=True, check=True)
    reply, _, status = done.stdout.decode().rpartition("\n")
    return int(status), reply


def speak_the_protocol(site):
    watchbill(site, "roles", "define", "acme", "triage", "--schedule", "@yearly")
    made = watchbill(site, "ping-url", "acme", "triage", "--url", site.url)
    url, rid = made["url"], uuid4()
    secret = url.rpartition("/")[2]

    assert curl(site, "-f", url) == (200, "OK")
    status, headers = curl(site, "--head", f"{url}/start?rid={rid}")
    assert status == 200 and "ping-body-limit: 64000" in headers.lower()
    assert curl(site, f"{url}/log", body=b"half way") == (200, "OK")
    noise = random.Random(0).randbytes(3_000_000)
    ending = f"\n+ curl {url}\n\x1b[31mdisk full\x1b[0m\n".encode()
    assert curl(site, f"{url}/7?rid={rid}", body=noise + ending) == (200, "OK")
    failure = watchbill(site, "roles", "status", "acme", "triage")["last_failure"]
    assert failure["exit_code"] == 7 and failure["output"].endswith("…\ndisk full")
    assert OUTPUT_BYTES - 4 <= len(failure["output"].encode()) <= OUTPUT_BYTES
    assert (
        curl(site, "-X", "POST", f"{url}/fail") == curl(site, f"{url}/0/?create=1") == (200, "OK")
    )

    wrong = secret[:-1] + ("0" if secret[-1] != "0" else "1")
    admin = watchbill(site, "keys", "create", "acme", "--scope", "admin")["key"]
    refusals = [
        curl(site, f"{url}/"),
        curl(site, f"{url}/256"),
        curl(site, f"{url}?rid=7"),
        curl(site, f"{url}/stop"),
        curl(site, "-X", "DELETE", url),
        curl(site, url.replace(secret, wrong)),
        curl(site, url.replace(secret, admin)),
        curl(
            site,
            "-H",
            f"authorization: Bearer {secret}",
            f"{site.url.rstrip('/')}/v1/roles?team=acme",
        ),
        curl(site, f"{site.url.rstrip('/')}/badge.svg?token={secret}"),
    ]
    assert [status for status, _ in refusals] == [400, 400, 400, 404, 405, 401, 403, 403, 403]

    history = watchbill(site, "roles", "history", "acme", "triage")
    assert [each["cause"] or each["kind"] for each in history[1:] if not each["about"]] == [
        *("claimed", "released", "claimed", "pinged", "exited"),
        *("claimed", "failed", "claimed", "released"),
    ]
    listed = next(each for each in watchbill(site, "keys", "list") if each["id"] == made["id"])
    assert (listed["scope"], listed["role"]) == ("ping", "triage")
    assert "refused" in site.logs()
    assert secret[-64:-1] not in site.logs() + str(refusals) + str(history)

    revoked = watchbill(site, "ping-url", "acme", "triage", "--url", site.url)
    watchbill(site, "keys", "revoke", revoked["id"])
    expired = watchbill(
        site, "ping-url", "acme", "triage", "--url", site.url, "--expires", "0.001s"
    )
    assert [curl(site, each["url"])[0] for each in (revoked, expired)] == [401, 401]


def test_on_serve(on_serve):
    speak_the_protocol(on_serve)


def test_on_the_stack(on_stack):
    speak_the_protocol(on_stack)


def test_a_role_that_has_no_document_gets_no_url(world):
    world.ok("roles define acme triage")
    refused = world.run("ping-url acme triag")
    assert refused.code and "triage" in refused.err
    assert world.ok("keys list --json").json == []
