"""Whether a history recorded from outside could have come from the model, one request at a time.

This is the search of Wing and Gong, with Lowe's memory of the positions already tried.
"""

from datetime import UTC, datetime
from typing import NamedTuple

from tests.simulation import model
from tests.simulation.model_state import Role
from tests.simulation.requests import UNKNOWN, Request, about, differences, tokens_in

# Nothing lapses in these runs, so the model's clock stands still and its times are not compared.
NOW = datetime(2000, 1, 1, tzinfo=UTC)
TIMES = {"expires_at", "unattended_since", "overdue_at", "stopping_until", "staked_at"}


class Call(NamedTuple):
    """If the answer is UNKNOWN it took effect between `start` and `end`, or never."""

    start: float
    end: float
    request: Request
    answer: dict


def require_linearizable(history):
    for role in sorted({role for call in history for role in call.request.roles}):
        calls = [
            call._replace(answer=about(role, call.request, call.answer))
            for call in history
            if role in call.request.roles
        ]
        if stuck := _first_unexplained(sorted(calls, key=lambda call: call.start)):
            state, waiting = stuck
            lines = (f"  {call.request} -> {call.answer}" for call in waiting)
            raise AssertionError(
                f"no order of the calls on {role} fits the model. The longest one reaches\n"
                f"  {state}\nand then cannot go on with any of\n" + "\n".join(lines)
            )


def _first_unexplained(calls):
    """A position is how many calls have begun, those of them still to be placed, and the role."""
    seen_tokens = sorted({token for call in calls for token in tokens_in(call.answer)})
    stack, tried, furthest = [(0, (), Role())], set(), (-1, None, ())
    while stack:
        begun, waiting, role = position = stack.pop()
        if position in tried:
            continue
        tried.add(position)
        # A call may go next only if it began before every other that is waiting had ended.
        while begun < len(calls) and all(calls[begun].start <= calls[n].end for n in waiting):
            begun, waiting = begun + 1, (*waiting, begun)
        if not waiting:
            return None
        furthest = max(furthest, (begun - len(waiting), role, waiting), key=lambda each: each[0])
        moves = []
        # The stack gives back first the call that ended first, which is most often right.
        for number in sorted(waiting, key=lambda n: -calls[n].end):
            call, rest = calls[number], tuple(n for n in waiting if n != number)
            found = [(begun, rest, after) for after in _outcomes(role, call, seen_tokens)]
            if found and _only_looks(call):
                # Nothing is lost by placing it as early as it fits.
                moves = found
                break
            moves += found
        stack += moves
    return furthest[1], [calls[number] for number in furthest[2]]


def _outcomes(role, call, seen_tokens):
    fields = dict(call.request.fields)
    # No request is sent twice here, and remembering ids would only multiply the positions.
    label = fields.pop("request_id", None)
    if fields.get("if_free"):
        fields.setdefault("session", label)

    def step(token):
        return model.step(role, call.request.rule, fields, NOW, token)

    if call.answer == UNKNOWN or not differences(model.WAIT, call.answer):
        # Any token that it was given is one that somebody saw later, or else does not matter.
        later = [token for token in seen_tokens if token > role.last_token]
        found = [step(token) for token in (0, *later[:1])]
        if call.answer == UNKNOWN:
            return list(dict.fromkeys([*(after for after, _ in found), role]))
        return list(dict.fromkeys(after for after, answer in found if answer == model.WAIT))
    after, expected = step(max(tokens_in(call.answer), default=0))
    return [after] if differences(expected, call.answer).keys() <= TIMES else []


def _only_looks(call):
    """Whether it changes nothing in any state where it could get its answer."""
    refused = call.answer.get("error") in ("lease_lost", "not_found", "bad_input")
    mutex_refused = call.request.fields.get("if_free") and call.answer.get("error") == "not_granted"
    return refused or mutex_refused or call.request.verb in ("status", "verify")
