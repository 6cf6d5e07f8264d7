"""`make bench`, or `make bench ARGS="throughput cost"` for some. Compare only within one run.

Words after a colon go to that benchmark, as in `operations:inbox,HTTP`.
"""

import os
import platform
import subprocess
import sys
from pathlib import Path

from tests.support.isolation import isolate

BENCHMARKS = (
    "throughput",
    "queues",
    "waiting",
    "gap",
    "hosts",
    "start",
    "doors",
    "scale",
    "sweep",
    "large_team",
    "delivery",
    "memory",
    "contention",
    "cost",
    "files",
    "export",
    "board",
    "operations",
)


def ticks():
    """All processor time so far, and the part that a virtual machine's host gave to others."""
    spent = list(map(int, Path("/proc/stat").read_text().split()[1:9]))
    return sum(spent), spent[7]


chosen = dict(each.partition(":")[::2] for each in sys.argv[1:] or BENCHMARKS)
if unknown := set(chosen) - set(BENCHMARKS):
    sys.exit(f"No benchmark {', '.join(unknown)}; there are {', '.join(BENCHMARKS)}.")
isolate()
print(platform.platform(), f"with {os.cpu_count()} cores, Python", platform.python_version())
for name, words in chosen.items():
    print(f"\n## {name}", flush=True)
    # A process each: a child's peak memory, as the system reports it, starts from its parent's.
    script = f"from tests.bench.{name} import run; run(*{words.replace(',', ' ').split()})"
    before = ticks()
    subprocess.run([sys.executable, "-u", "-c", script], check=True)
    total, stolen = (after - earlier for after, earlier in zip(ticks(), before, strict=True))
    print(f"({stolen / total:.0%} of the processors' time was stolen by the host)")
