"""`make bench`, or `make bench CASES="instant stream"`. Exits 1 if a target is missed."""

import os
import platform
import sys
import tempfile
from pathlib import Path

from claude_runner.testing.api import ScriptedApi
from claude_runner.testing.sandbox import bundled_claude
from tests.benchmarks import interfaces, overhead
from tests.benchmarks.measuring import Bench


def main(names):
    cases = {case.__name__: case for case in (*overhead.CASES, *interfaces.CASES)}
    machine = f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores"
    print(f"{machine}, Python {platform.python_version()}\n")
    print("| Case | Measured | Baseline | Ratio | Target |\n|---|---|---|---|---|")
    holds = True
    with tempfile.TemporaryDirectory() as root, ScriptedApi() as api:
        bench = Bench(Path(root).resolve(), api.url, bundled_claude())
        try:
            for name in names or cases:
                for row in cases[name](bench):
                    print(row, flush=True)
                    holds = holds and row.holds
        finally:
            bench.end_processes()
    return holds


sys.exit(not main(sys.argv[1:]))
