"""Runs of the product as it is, which several tests need and which are played once."""

from functools import cache

from tests.simulation.promises import Broken
from tests.simulation.run import Run

SEEDS = 136


@cache
def seen_in(seed):
    """Never call it while a bug is planted."""
    try:
        return Run(seed).play().seen
    except Broken as broken:
        raise AssertionError(f'{broken}\nmake soak ARGS="--seed {seed} --trace"') from None
