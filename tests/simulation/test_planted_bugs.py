"""The simulation can fail: each of these bugs, patched into the product, breaks its promise."""

import pytest

from tests.simulation import planted_mail, restores, running_on, shift, succession
from tests.simulation.__main__ import main
from tests.simulation.planted_bugs import BUGS, MAIL_BUGS, UPGRADE_BUGS
from tests.simulation.promises import Broken, Promise
from tests.simulation.run import THEMES, UPGRADE_EVERY, Run
from tests.simulation.seeds import SEEDS, seen_in

# The drill, which goes by no model, must catch these by itself.
DRILLED = ("no slack for a late ask", "place lasts a minute", "full lease for the dead")
ALERTING = (
    Promise.CHAIN,
    Promise.PAGED_AGAIN,
    Promise.DELIVERED,
    Promise.ONE_MARKER,
    Promise.QUIET_PARK,
    Promise.ACK,
    Promise.ACK_ENDS,
    Promise.ESCALATED,
    Promise.SETTLED,
)
LIKELIEST = {Promise.SEATS: "pools"} | dict.fromkeys(ALERTING, "alerts")


def drill(run):
    succession.drill(run, run.seen)


def restore(run):
    restores.drill(run, run.seen)


def lose_touch(run):
    running_on.drill(run, run.seen)


def quiet_shift(run):
    run.add_sinks()
    shift.play(run)


def upgrade_and_calm(run):
    run.play(storms=0)


def first_seed_that_breaks(promise, play=Run.play, theme=None):
    first, every = THEMES.index(theme or LIKELIEST.get(promise, "mixed")), len(THEMES)
    if play is upgrade_and_calm:
        first, every = UPGRADE_EVERY - 1, UPGRADE_EVERY
    for seed in range(first, SEEDS * every, every):
        try:
            play(Run(seed))
        except Broken as broken:
            if broken.promise is promise:
                return seed
    return pytest.fail(f"none of {SEEDS} seeds broke the promise that {promise}")


@pytest.mark.parametrize("bug", BUGS)
def test_it_is_caught(bug, monkeypatch):
    *plant, promise = BUGS[bug]
    play = drill if bug in DRILLED else upgrade_and_calm if bug in UPGRADE_BUGS else Run.play
    play = {Promise.RESTORE: restore, Promise.RUNS_ON: lose_touch}.get(promise, play)
    play = quiet_shift if bug in planted_mail.SHIFT_BUGS else play
    with monkeypatch.context() as planted:
        planted.setattr(*plant)
        seed = first_seed_that_breaks(promise, play, "mail" if bug in MAIL_BUGS else None)
    # The bug is to blame, and not the seed.
    if play is Run.play:
        seen_in(seed)
    else:
        play(Run(seed))


def test_every_promise_has_a_planted_bug():
    assert {promise for *_, promise in BUGS.values()} == set(Promise)


def test_a_failure_names_its_seed_and_replays_with_a_trace(monkeypatch, capsys):
    *plant, promise = BUGS["holder overlooked"]
    monkeypatch.setattr(*plant)
    seed = first_seed_that_breaks(promise)

    assert main(["--seed", str(seed), "--jobs", "1"]) == 1
    held, _, ending = capsys.readouterr().out.partition("\n\n")
    assert held.startswith("Held before the failure: 0 steps, no seeds")
    assert f"BROKEN {promise}" in ending and f'ARGS="--seed {seed} --trace"' in ending
    assert main(["--seed", str(seed), "--trace"]) == 1
    trace = capsys.readouterr().out
    assert trace.endswith(ending)
    assert all(words in trace for words in ("STORM", "asks claim", "commits role#acme/", "hears"))
