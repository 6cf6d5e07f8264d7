"""The template allows each function what its calls to DynamoDB need, and nothing else."""

import copy

import pytest

from tests.stack.permissions import BLOCK, READS, TEMPLATE, record, template_for
from watchbill.operations.base import Function
from watchbill.operations.catalog import BY_PATH
from watchbill.repository.layout import DELETED, Partition

pytestmark = pytest.mark.xdist_group("permissions")


@pytest.fixture(scope="module")
def recorded():
    return record()


@pytest.fixture
def needs(recorded):
    return copy.deepcopy(recorded[0])


def written(needs):
    return {row for action, rows in needs.items() if action not in READS for row in rows} - {None}


def test_the_template_has_exactly_the_statements_that_the_calls_need(needs):
    template = TEMPLATE.read_text()
    assert template == template_for(needs), "run `make format`"
    assert {name for _, name in BLOCK.findall(template)} == {*Function, "sweeper"}
    assert "dynamodb:" not in BLOCK.sub("", template)


def test_the_tour_visits_every_operation_and_writes_every_partition(recorded, needs):
    advice = "add these to tests/stack/tour.py"
    assert BY_PATH.keys() - recorded[1] == set(), advice
    # No function writes keys or sinks, so no fault in one can make a key or redirect alerts.
    unwritten = set(Partition).difference(*map(written, needs.values()))
    assert unwritten == {Partition.KEY, Partition.SINK}, advice
    assert set(DELETED) - needs[Function.ADMIN]["DeleteItem"] == set(), advice


def test_status_writes_nothing_and_claims_and_releases_delete_only_holdings(needs):
    assert written(needs[Function.STATUS]) == set()
    for function in (Function.CLAIM, Function.RELEASE):
        assert needs[function]["DeleteItem"] == {Partition.HOLDING}


@pytest.mark.parametrize("action", ["GetItem", "PutItem", "UpdateItem", "DeleteItem"])
def test_a_new_call_is_noticed(needs, action):
    needs[Function.RELEASE][action].add(Partition.AUDIT)
    assert template_for(needs) != TEMPLATE.read_text()
