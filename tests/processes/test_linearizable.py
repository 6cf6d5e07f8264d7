"""The checker of recorded histories accepts what a race explains, and nothing else."""

import pytest

from tests.processes.linearizable import Call, require_linearizable
from tests.simulation.model_mail import mail_view
from tests.simulation.model_questions import questions_view
from tests.simulation.model_state import Role
from tests.simulation.requests import UNKNOWN, Request

REFUSED, LOST = {"error": "not_granted"}, {"error": "lease_lost"}
WAIT = REFUSED | {"why": "still_stopping"}


def call(start, end, verb, answer, **fields):
    return Call(start, end, Request(verb, {"role": "deployer", **fields}), answer)


def claim(start, end, agent, answer, **fields):
    if isinstance(answer, int):
        answer = {"outcome": "granted", "token": answer, "status": "HELD", "checkpoint": None}
        answer["seat_at_stake"] = True
    return call(start, end, "claim", answer, agent=agent, session="s", if_free=True, **fields)


def release(start, end, agent):
    answer = {"released": True, "status": "VACANT"}
    return call(start, end, "release", answer, agent=agent, session="s")


def finish(start, end, agent):
    answer = {"released": False, "status": "VACANT"}
    return call(start, end, "finish", answer, agent=agent, session="s")


def verify(start, end, token, agent=None):
    answer = {"valid": True, "agent": agent, "token": token} if agent else LOST
    return call(start, end, "verify", answer, token=token)


def check(history):
    require_linearizable([EXCLUSIVE, *history])


EXCLUSIVE = call(
    -2,
    -1,
    "define",
    {
        "status": "VACANT",
        "reason": "never_claimed",
        "registered": True,
        "policy": "exclusive",
        "sla_hours": 24,
        "escalate_to": (),
        "overdue": False,
        "escalation_due": False,
        "taken_up": False,
        "failures": 0,
        "failing": False,
        "stopping": [],
        "running_on": set(),
        "waiting": [],
        "min_holders": 1,
        "understaffed": False,
        **mail_view(Role()),
        **questions_view(Role()),
        "leases": [],
    },
    policy="exclusive",
)
HOLD_PUT_OUT = [
    claim(0, 1, "ada", 7, supervised=True),
    call(2, 3, "release", {"released": True, "status": "VACANT"}, agent="ada", session="other"),
]
RIGHT = {
    "a grant waits for a hold": [
        *HOLD_PUT_OUT,
        claim(4, 5, "bo", WAIT),
        finish(6, 7, "ada"),
        claim(8, 9, "bo", 8),
    ],
    "the loser hears first": [claim(0, 9, "ada", 7), claim(1, 2, "bo", REFUSED)],
    "a grant overlaps the release": [
        claim(0, 1, "ada", 7),
        claim(2, 4, "bo", 8),
        release(3, 5, "ada"),
    ],
    "an unanswered claim was stored": [claim(0, 1, "ada", UNKNOWN), verify(2, 3, 7, "ada")],
    "an unanswered claim was not": [claim(0, 1, "ada", UNKNOWN), claim(2, 3, "bo", 7)],
}
WRONG = {
    "a newcomer goes before a waiter": [
        claim(0, 1, "ada", 7),
        claim(2, 3, "bo", REFUSED | {"position": 1}, wait_seconds=1),
        release(4, 5, "ada"),
        claim(6, 7, "cy", 8),
    ],
    "a grant does not wait for a hold": [*HOLD_PUT_OUT, claim(4, 5, "bo", 8), finish(6, 7, "ada")],
    "a wait for nothing": [claim(0, 1, "bo", WAIT)],
    "two winners": [claim(0, 9, "ada", 7), claim(1, 2, "bo", 8)],
    "no winner": [claim(0, 9, "ada", REFUSED), claim(1, 2, "bo", REFUSED)],
    "a token shrinks": [claim(0, 1, "ada", 7), release(2, 3, "ada"), claim(4, 5, "bo", 6)],
    "a grant is lost": [claim(0, 1, "ada", 7), verify(2, 3, 7)],
    "a read is stale": [claim(0, 1, "ada", 7), release(2, 3, "ada"), verify(4, 5, 7, "ada")],
    "an unanswered claim comes and goes": [
        claim(0, 1, "ada", UNKNOWN),
        verify(2, 3, 7, "ada"),
        claim(4, 5, "bo", 8),
    ],
}


@pytest.mark.parametrize("case", RIGHT)
def test_accepted(case):
    check(RIGHT[case])


@pytest.mark.parametrize("case", WRONG)
def test_refused(case):
    with pytest.raises(AssertionError, match="no order of the calls on deployer fits"):
        check(WRONG[case])
