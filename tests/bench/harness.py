"""What the benchmarks share."""

import os
import tempfile
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

from tests.support.isolation import isolate
from tests.support.ministack import ROOT, running_ministack
from tests.support.stores import new_table


@contextmanager
def scratch():
    """Beside the checkout, since /tmp may be in memory and a flush there costs nothing."""
    (ROOT / "build").mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=ROOT / "build", prefix="bench-") as folder:
        yield Path(folder)


@contextmanager
def emulated_table():
    # A benchmark may be run by itself, without the entry point that does this.
    isolate()
    with running_ministack() as endpoint, patch.dict(os.environ, AWS_ENDPOINT_URL=endpoint):
        yield new_table()


def verdict(what, measured, target, met):
    print(f"{what}: {measured} (target {target}: {'met' if met else 'MISSED'})", flush=True)
