"""Clocks, scales and inputs for the benchmarks."""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import psutil

from tests import stand_in as cli
from tests.harness import COMMAND, Box, stored

PYTHON = (sys.executable, "-c", "pass")
INSTANT = (cli.SAVE_SESSION, cli.INIT, cli.said("done"), cli.result())
RUN = (COMMAND, "run", "--prompt", "go")
MEGABYTE = 1 << 20


class Row(NamedTuple):
    case: str
    value: float
    unit: str
    baseline: float
    baseline_name: str
    # A bound on the ratio, or with `absolute` on the value.
    target: float | None = None
    absolute: bool = False

    @property
    def holds(self):
        figure = self.value if self.absolute else self.value / self.baseline
        return self.target is None or figure <= self.target

    def __str__(self):
        target = (
            "" if self.target is None else f"{self.target:g} {self.unit if self.absolute else 'x'}"
        )
        cells = (
            self.case,
            f"{self.value:.3g} {self.unit}",
            f"{self.baseline_name}: {self.baseline:.3g} {self.unit}",
            f"{self.value / self.baseline:.3g} x",
            target + " MISSED" * (not self.holds),
        )
        return f"| {' | '.join(cells)} |"


class Bench(Box):
    def seconds(self, *command, expect=0, **how):
        began = time.perf_counter()
        # With a timeout, subprocess would poll for the exit and blur the figure.
        process = self.spawn(*command, **how)
        assert process.wait() == expect, command
        return time.perf_counter() - began

    def compare(self, command, baseline, times=15, **how):
        """Median seconds of each, taken in turns after one round to warm up."""
        rounds = [
            (self.seconds(*command, **how), self.seconds(*baseline, **how))
            for _ in range(times + 1)
        ]
        return [statistics.median(column) for column in zip(*rounds[1:], strict=True)]

    def row(self, case, command, baseline=PYTHON, name="python -c pass", target=None, **how):
        ours, theirs = self.compare(command, baseline, **how)
        return Row(case, ours, "s", theirs, name, target)

    def interpreter_start(self):
        return statistics.median(self.seconds(*PYTHON) for _ in range(21))

    def peak_megabytes(self, *command, **how):
        """The largest resident set of the command or any process that it waited for."""
        # A child starts with its parent's peak, so the parent must be a small one.
        script = (
            "import os, sys; pid = os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ,"
            "file_actions=[(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]);"
            "print(os.wait4(pid, 0)[2].ru_maxrss)"
        )
        done = self.call(sys.executable, "-Sc", script, *command, timeout=300, **how)
        return int(done.stdout) / (MEGABYTE if sys.platform == "darwin" else 1024)

    def repository(self, tracked, untracked=0, ignored=0):
        path = Path(tempfile.mkdtemp(dir=self.root))
        self.git("init", path)
        (path / ".gitignore").write_text("node_modules\n")
        _fill(path / "src", tracked)
        # Git rereads every file that is as new as the index, which no checkout at rest has.
        past = time.time() - 60
        for file in path.glob("src/*/*"):
            os.utime(file, (past, past))
        self.git("-c", "core.bigFileThreshold=1", "add", ".", cwd=path)
        self.git("-c", "gc.auto=0", "commit", "-m", "Start", cwd=path)
        _fill(path / "new", untracked)
        _fill(path / "node_modules", ignored)
        os.sync()
        return path

    def copies_of_a_run(self, count):
        self.stand_in(*INSTANT)
        original = Path(self.run()["run_dir"])
        root = Path(tempfile.mkdtemp(dir=self.root))
        for number in range(count):
            copy = shutil.copytree(original, root / f"run-{number}", copy_function=os.link)
            (copy / "status.json").unlink()
            (copy / "status.json").write_text(json.dumps(stored(original), indent=2))
        return root

    def own_processes(self, run):
        supervisor = psutil.Process(stored(run)["supervisor_pid"])
        return [supervisor, supervisor.parent()]

    def stream_file(self, rows, times):
        path = Path(tempfile.mkstemp(dir=self.root)[1])
        block = "".join(cli.line(row) + "\n" for row in rows).encode()
        with path.open("wb") as file:
            file.writelines(block for _ in range(times))
        return path

    def all_at_once(self, commands):
        began = time.perf_counter()
        processes = [self.spawn(*command, stdout=subprocess.DEVNULL) for command in commands]
        codes = [process.wait() for process in processes]
        return time.perf_counter() - began, codes


def _fill(directory, count):
    for number in range(count):
        folder = directory / f"d{number // 50}"
        if number % 50 == 0:
            folder.mkdir(parents=True)
        (folder / f"f{number}.py").write_text(f"{directory.name} = {number}\n" * 40)


def json_loads_loop(path):
    return (sys.executable, "-c", f"import json\nfor line in open({str(path)!r}): json.loads(line)")


def cpu_seconds(processes):
    return sum(sum(process.cpu_times()[:4]) for process in processes)
