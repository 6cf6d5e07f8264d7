"""The stack's metrics have points in trouble and after it, and none while all is well."""

import json

import pytest
from msgspec.structs import replace

from watchbill.api.aws_lambda import ZEROS, publish_metrics
from watchbill.fold.errors import Unreachable
from watchbill.operations.catalog import SWEEP
from watchbill.operations.sweep import Unjudged
from watchbill.repository.layout import CLEAN_SWEEPS
from watchbill.store.protocol import Put

RECOVERY = [([0], [0])] * ZEROS + [None] * 2


@pytest.fixture
def sweep(world, capsys):
    """Gives the points published, of undelivered alerts and of unknown roles."""
    clean = world.call(SWEEP)

    def one(**trouble):
        publish_metrics(world.ctx, replace(clean, **trouble))
        if line := capsys.readouterr().out:
            record = json.loads(line)
            return record["UndeliveredAlerts"], record["UnknownRoles"]
        return None

    return one


def settle(sweep):
    return [sweep() for _ in RECOVERY]


def test_a_new_or_upgraded_stack_clears_its_alarms_and_then_is_silent(sweep):
    assert settle(sweep) == RECOVERY


def test_trouble_is_published_at_every_sweep_and_its_end_is_too(sweep, world):
    settle(sweep)
    assert [sweep(undelivered=3), sweep(undelivered=2)] == [([0, 3], [0, 0]), ([2], [0])]
    assert sweep() == ([0], [0])
    assert sweep(unknown=(Unjudged(team="acme", role="pager", error="damaged"),)) == ([0], [1])
    # However long the sweeps stop for, the zeros are still owed.
    world.wait("30d")
    assert settle(sweep) == RECOVERY


def test_a_damaged_count_starts_again(sweep, world):
    settle(sweep)
    world.store.commit([Put(CLEAN_SWEEPS, b"\xc1", None)])
    assert settle(sweep) == RECOVERY


def test_a_sweep_fails_if_it_cannot_note_that_zeros_are_owed(sweep, world, monkeypatch, capsys):
    def refuse(_):
        raise Unreachable("down")

    settle(sweep)
    monkeypatch.setattr(world.store, "commit", refuse)
    with pytest.raises(Unreachable):
        sweep(undelivered=1)
    assert capsys.readouterr().out == ""
