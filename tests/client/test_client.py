import inspect
import keyword
import subprocess
import sys
from datetime import datetime, timedelta, timezone

import msgspec
import pytest

import watchbill
from tests.client.tour import tour
from watchbill import BadInput, Client, LeaseLost, NotGranted, Unreachable
from watchbill.fold.roles.config import OPTIONS
from watchbill.operations.base import Page
from watchbill.operations.catalog import BY_PATH, ROLES
from watchbill.operations.inbox import Sent

# What the client fills in itself.
IMPLIED = {"agent", "sender", "session", "sessions", "request_id", "cursor"}
IMPLIED |= {"resumes", "runs_on", "staked_at", "done"}


@pytest.mark.parametrize("operation", BY_PATH.values(), ids=lambda operation: operation.name)
def test_every_operation_has_a_typed_method_that_takes_all_its_fields(operation):
    name = operation.name + ("_" if keyword.iskeyword(operation.name) else "")
    signature = inspect.signature(getattr(Client, name))
    # A send that waits adds the role's reply to what the service said.
    assert signature.return_annotation == (Sent if name == "inbox_send" else operation.body_type)
    fields = set(operation.request.__struct_fields__) - IMPLIED
    if name == "alerts_ack_many":
        fields = fields - {"alerts"} | {"roles"}
    if "keys" in signature.parameters:
        fields -= set(OPTIONS)
    parameters = {each.removesuffix("_") for each in signature.parameters}
    if "timeout" in parameters:
        parameters.add("wait")
    if "wait" in parameters:
        parameters.add("awaited")
    assert {field.removesuffix("_seconds") for field in fields} <= parameters


def test_define_passes_on_a_key_that_it_does_not_name(ada, line):
    with pytest.raises(BadInput, match="unknown field `colour`"):
        ada.define("acme", "deployer", colour="red")
    assert line.requests == []


@pytest.mark.parametrize("sla", [1.5, "90m", timedelta(minutes=90)])
def test_an_sla_is_hours_or_a_duration(ada, sla):
    assert ada.define("acme", "lead", sla_hours=sla).sla_hours == 1.5


def test_every_method_on_the_local_store():
    tour(Client.from_env().backend)


def test_every_method_on_a_server(served):
    with Client(served.url, served.key()) as client:
        assert client.board_viewer().team == "acme"
        assert tour(client.backend) | {"/v1/board/viewer"} == set(BY_PATH)


def test_every_method_on_a_table(ministack_store, monkeypatch):
    monkeypatch.setenv("WATCHBILL_TABLE", ministack_store.table)
    tour(Client.from_env().backend)


def test_close_closes_the_local_store():
    with Client.from_env(agent="ada") as client:
        client.define("acme", "deployer")
        log = client.backend.context.store.path.with_suffix(".db-wal")
        assert log.exists()
    assert not log.exists()


def test_imports_are_paid_for_only_when_used():
    script = """
import sys
before = set(sys.modules)
import watchbill
assert set(sys.modules) - before == {"watchbill"}
watchbill.Client("http://127.0.0.1:9", "key").close()
assert not {"asyncio", "boto3", "botocore", "mcp", "sqlite3", "yaml"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
    assert [getattr(watchbill, name).__name__ for name in watchbill.__all__] == watchbill.__all__
    assert not hasattr(watchbill, "Nothing")


def test_each_client_is_its_own_session_unless_given_one(line, operator, monkeypatch):
    monkeypatch.setenv("WATCHBILL_SESSION", "the shell's")
    first, second = (Client(agent="ada", backend=line) for _ in range(2))
    first.claim("acme", "deployer")
    assert second.claim("acme", "deployer").outcome == "taken_over"
    with pytest.raises(LeaseLost, match="nonce mismatch"):
        first.claim("acme", "deployer")

    session = first.claim("acme", "deployer", takeover=True).session
    twin = Client(agent="ada", session=session, backend=line)
    assert twin.claim("acme", "deployer", if_free=True).outcome == "refreshed"


def test_if_free_wins_once_and_the_winner_can_refresh(ada, operator):
    token = ada.claim("acme", "deployer", if_free=True).token
    with pytest.raises(NotGranted):
        ada.claim("acme", "deployer", if_free=True)
    assert ada.claim("acme", "deployer").token == token


def test_under_hold_a_client_acts_on_that_tenure_alone(line, ada, operator, monkeypatch):
    claim = ada.claim("acme", "deployer")
    for field in ("team", "role", "agent", "session", "token"):
        monkeypatch.setenv(f"WATCHBILL_{field.upper()}", str(getattr(claim, field)))
    inside = Client(backend=line)
    again = inside.claim("acme", "deployer", ttl=1)
    assert (again.token, again.expires_in_seconds) == (claim.token, claim.expires_in_seconds)
    assert not inside.beat("acme", roles=["deployer"]).lost
    assert inside.claim("acme", "scribe").outcome == "granted"
    operator.evict("acme", "deployer", "ada")
    with pytest.raises(LeaseLost):
        inside.claim("acme", "deployer")


def test_a_list_follows_empty_pages_and_is_never_returned_in_part():
    class Pages:
        def call(self, operation, request):
            assert operation is ROLES
            if request.cursor not in pages:
                raise Unreachable("down")
            return pages[request.cursor]

    pages = {None: Page(["a"], "1"), "1": Page([], "2"), "2": Page(["b"])}
    assert Client(backend=Pages()).roles("acme") == ["a", "b"]
    del pages["2"]
    with pytest.raises(Unreachable):
        Client(backend=Pages()).roles("acme")


def test_export_rows_reads_a_page_only_when_it_is_reached():
    class Endless:
        def call(self, operation, request):
            cursors.append(request.cursor)
            assert len(cursors) < 3
            return Page(["row"], "more")

    cursors = []
    assert next(Client(backend=Endless()).export_rows("acme")) == "row"
    assert cursors == [None]


def test_times_keep_their_zone_and_are_utc_without_one(operator):
    noon = datetime.fromisoformat("2040-01-01T12:00")
    zoned = noon.replace(tzinfo=timezone(timedelta(hours=2)))
    hours = [operator.park("acme", "deployer", each).dormant_until.hour for each in (noon, zoned)]
    assert hours == [12, 10]


@pytest.mark.parametrize(
    ("call", "named"),
    [
        (lambda client: client.claim("acme", None), "role"),
        (lambda client: client.claim(7, "deployer"), "team"),
        (lambda client: client.claim("acme", "deployer", ttl=0), "ttl"),
        (lambda client: client.claim("acme", "deployer", ttl="soon"), "ttl"),
        (lambda client: client.claim("acme", "deployer", if_free=True, token=1), "if_free"),
        (lambda client: client.verify("acme", "deployer", "17"), "token"),
        (lambda client: client.beat("acme", workstreams="one"), "workstreams"),
        (lambda client: client.beat("acme", roles="deployer"), "roles"),
        (lambda client: client.define("acme", "deployer", policy="mine"), "policy"),
        (lambda client: client.hold("acme", None).__enter__(), "role"),
        (lambda client: client.hold("acme", "deployer", wait=-1).__enter__(), "wait"),
        (lambda client: client.hold("acme", "deployer", ttl=float("nan")).__enter__(), "ttl"),
        (lambda client: Client("http://127.0.0.1:9"), "key"),
        (lambda client: Client("127.0.0.1:9", "key"), "URL"),
    ],
)
def test_bad_arguments_are_named_and_nothing_is_sent(line, ada, call, named):
    with pytest.raises(BadInput, match=named):
        call(ada)
    assert line.requests == []


def test_replies_are_the_json_of_the_command(world, ada, operator):
    ada.claim("acme", "deployer")
    printed = world.ok("roles status acme deployer --json").out
    assert msgspec.json.encode(ada.status("acme", "deployer")).decode() == printed.strip()
