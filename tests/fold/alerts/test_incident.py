"""An incident's table of transitions, and its flat shape in exports and earlier formats."""

from datetime import UTC, datetime, timedelta

import msgspec
import pytest

from watchbill.fold.alerts.incident import (
    Acknowledge,
    Acknowledged,
    Due,
    Incident,
    Page,
    Paging,
    Recovering,
    Relapse,
    Resolve,
    Restart,
    Skip,
    next_state,
)
from watchbill.operations.flat_role import FlatAcknowledgement, FlatIncident, FlatRole

NOON = datetime(2031, 3, 3, 12, tzinfo=UTC)
LATER = NOON + timedelta(minutes=5)
PAGING, RELAPSED = Paging(passed=("bo",)), Paging(passed=("bo",), returned_at=LATER)
TAKEN, TAKEN_AND_BACK = Acknowledged(at=NOON), Acknowledged(at=NOON, returned_at=LATER)
OPEN = [Due(), PAGING, RELAPSED, TAKEN]


def recovering(before):
    return Recovering(at=NOON, by="ada", before=before)


@pytest.mark.parametrize(
    ("state", "event", "expected"),
    [
        *((each, Page(("bo",)), PAGING) for each in (*OPEN, recovering(TAKEN))),
        *((each, Acknowledge(NOON), TAKEN) for each in OPEN),
        *((each, Resolve(NOON, "ada"), recovering(each)) for each in OPEN),
        (Paging(returned_at=LATER), Skip(("bo",)), RELAPSED),
        (PAGING, Restart(), Due()),
        (TAKEN, Restart(), TAKEN),
        (recovering(PAGING), Relapse(LATER), RELAPSED),
        (recovering(TAKEN), Relapse(LATER), TAKEN_AND_BACK),
        (TAKEN_AND_BACK, Acknowledge(NOON), TAKEN_AND_BACK),
        (TAKEN_AND_BACK, Acknowledge(LATER), Acknowledged(at=LATER)),
        (recovering(PAGING), Restart(), recovering(Due())),
        (recovering(PAGING), Acknowledge(NOON), recovering(TAKEN)),
        (recovering(PAGING), Resolve(LATER, None), recovering(PAGING)),
    ],
)
def test_each_transition(state, event, expected):
    assert next_state(state, event) == expected


@pytest.mark.parametrize("state", [*OPEN, Paging(), *map(recovering, OPEN)])
def test_every_state_survives_an_export(state):
    incident = Incident(
        id="one", kind="failing", since=NOON, recipients=("maya",), state=state, suppressed=True
    )
    exported = msgspec.json.encode(FlatIncident.of(incident))
    assert msgspec.json.decode(exported, type=FlatIncident).to_incident() == incident


def test_of_format_2s_acknowledgements_the_one_that_is_open_covers_the_role():
    def flat(kind, **facts):
        return FlatIncident(id=kind, kind=kind, since=NOON, recipients=("maya",), pages=1, **facts)

    def role(*incidents):
        times = {"written_at": NOON, "unattended_since": NOON}
        return FlatRole(team="acme", name="db", incidents=incidents, **times).to_role()

    ack = FlatAcknowledgement(by="maya", at=NOON, until=LATER, told=True)
    both = role(flat("vacant", ack=ack), flat("failing", passed=()))
    assert (both.ack.until, [each.state for each in both.incidents]) == (LATER, [TAKEN, TAKEN])
    assert role(flat("vacant", ack=ack, flapping=True, ended_at=NOON)).ack is None
