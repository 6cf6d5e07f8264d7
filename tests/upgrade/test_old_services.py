"""Today's command writes nothing that a running release of the last format could not read."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from functools import partial

import pytest

from tests.support.ministack import ROOT
from tests.support.serving import serving
from tests.support.world import run_command
from tests.upgrade.conftest import RELEASES, command_of, run_release
from watchbill.fold.alerts.heartbeat import Source, SweepHeartbeat
from watchbill.operations.catalog import BEAT, CLAIM, SWEEP
from watchbill.repository.layout import heartbeat_key, role_key
from watchbill.repository.records import encode
from watchbill.service.deployment import Deployment
from watchbill.store import dynamodb
from watchbill.store.protocol import FORMAT, Put
from watchbill.store.sqlite import SqliteStore

EARLIER = RELEASES[FORMAT - 1]
CLAIMING = "roles claim acme job --agent ann"
WRITES = (CLAIMING, "presence beat acme --agent ann", "escalate --source github")


@pytest.fixture
def old():
    return partial(run_release, EARLIER)


def test_the_command_refuses_beside_an_old_serve_until_that_stops(old, tmp_path, monkeypatch):
    home = tmp_path / "shared"
    monkeypatch.setenv("WATCHBILL_HOME", str(home))
    old("roles", "define", "acme", "job")
    with serving(home, command=[command_of(EARLIER)]):
        ran = run_command(CLAIMING)
        assert ran.code == 1 and "upgrade or stop that `serve`" in ran.err
        assert "VACANT" in old("roles", "status", "acme", "job")
    assert run_command(CLAIMING).code == 0
    assert "upgrade Watchbill" in old("roles", "status", "acme", "job", code=1)


def test_new_callers_that_start_together_do_not_refuse_each_other(tmp_path):
    path = shutil.copy(ROOT / "tests/formats/1/sqlite/watchbill.db", tmp_path)
    stores = [SqliteStore(tmp_path / path) for _ in range(8)]
    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(lambda store: store.get(role_key("acme", "pager")), stores))


@pytest.fixture
def table(ministack_store, monkeypatch):
    monkeypatch.setenv("WATCHBILL_TABLE", ministack_store.table)
    return ministack_store


def items(table):
    return table.client.scan(TableName=table.table)["Items"]


@pytest.mark.parametrize("topic", ["", "arn:aws:sns:us-east-1:000000000000:alerts"])
def test_a_table_is_refused_until_its_stack_is_upgraded(old, table, topic):
    old("roles", "define", "acme", "job")
    old("escalate", "--every", "1m", WATCHBILL_ALERT_TOPIC=topic)
    before = items(table)
    for command in WRITES:
        ran = run_command(command)
        assert ran.code == 1 and "upgrade the stack first" in ran.err, ran
    assert run_command("roles status acme job").code == 0
    assert items(table) == before

    function = Deployment(table.table, trust_clock=True).service
    function.call(SWEEP, SWEEP.request(source=Source.SCHEDULE, every_seconds=60))
    assert [run_command(command).code for command in WRITES] == [0, 0, 0]


def test_a_stack_that_has_stopped_is_not_waited_for(table, monkeypatch):
    at = datetime.now(UTC) - timedelta(minutes=4)
    last = SweepHeartbeat(source=Source.SCHEDULE, at=at, every_seconds=60, alert_topic="")
    with monkeypatch.context() as earlier:
        earlier.setattr(dynamodb, "FORMAT", FORMAT - 1)
        table.commit([Put(heartbeat_key(Source.SCHEDULE), encode(last), None)])
    assert run_command(CLAIMING).code == 0


def test_a_cron_job_is_upgraded_by_its_next_run(old, table):
    old("roles", "define", "acme", "job")
    old("escalate", "--every", "1h")
    assert run_command("escalate --every 1h").code == 0


def test_an_upgraded_table_costs_no_further_read(table):
    assert run_command("roles define acme job").code == 0

    def calls(operation, **fields):
        service, made = Deployment(table.table).service, []
        # A process's first look at DynamoDB's clock is a read, whatever the table's format.
        service.context.clock()
        events = service.context.store.client.meta.events
        events.register("before-call.dynamodb", lambda model, **_: made.append(model.name))
        service.call(operation, operation.request(team="acme", agent="bob", **fields))
        return made

    assert run_command("escalate --every 1m").code == 0
    assert calls(BEAT) == ["GetItem", "UpdateItem"]
    assert calls(CLAIM, role="job", session="s")[:2] == ["GetItem", "TransactWriteItems"]
