"""What supervision costs, against the project's targets."""

import statistics
import subprocess
import sys
import time
from datetime import datetime
from functools import cache

import psutil

from claude_runner.testing.sandbox import bundled_claude
from tests import stand_in as cli
from tests.benchmarks.measuring import (
    INSTANT,
    MEGABYTE,
    PYTHON,
    RUN,
    Row,
    cpu_seconds,
    json_loads_loop,
)
from tests.harness import COMMAND, stored, until

GIT_STATUS = ("git", "status", "--porcelain")
ENVELOPE = {"session_id": "d8a4738e-7398-459a-a203-d033fd34542a"}
SDK_QUERY = """
import asyncio, claude_agent_sdk
async def main():
    async for message in claude_agent_sdk.query(prompt="go"):
        pass
asyncio.run(main())
"""


@cache
def big_repository(bench):
    return bench.repository(50_000, 2_000)


@cache
def delta_stream(bench, lines):
    rows = [cli.delta("a few words ") | ENVELOPE] * 99 + [cli.said("a few words " * 9) | ENVELOPE]
    return bench.stream_file(rows, lines // 100)


def instant(bench):
    bench.stand_in(*INSTANT)
    small = bench.repository(500, 5)
    yield bench.row("Instant run, 500 files", RUN, target=12, times=41, cwd=small)
    seconds, codes = min(bench.all_at_once([(*RUN, "--workspace", small)] * 32) for _ in range(3))
    assert not any(codes)
    yield Row(
        "32 instant runs at once", seconds, "s", bench.interpreter_start(), "python -c pass", 240
    )


def real(bench):
    command = (*RUN, "--claude-bin", bundled_claude())
    sdk = (sys.executable, "-c", SDK_QUERY)
    yield bench.row("Trivial run, real CLI", command, sdk, "Agent SDK query()", 0.5)
    yield bench.row("The same", command, (bundled_claude(), "-p", "go"), "claude -p")


def big(bench):
    case = "Instant run, 50,000 tracked and 2,000 untracked files"
    bench.stand_in(*INSTANT)
    yield bench.row(case, RUN, GIT_STATUS, "git status", 8, cwd=big_repository(bench))
    bench.stand_in("echo x >> src/d1/f50.py", *INSTANT)
    yield bench.row(
        "The same, with an edit", RUN, GIT_STATUS, "git status", cwd=big_repository(bench)
    )


def waking(bench):
    go, delays = bench.signal_file("go"), []
    bench.stand_in(cli.await_file(go), "date +%N > greeting.txt", *INSTANT, "date +%s.%N > ../exit")
    for _ in range(9):
        go.write_text("")
        waiter = bench.spawn(bench.start() / "monitor.sh")
        until(lambda pid=waiter.pid: psutil.Process(pid).num_threads() > 1)
        go.write_text("go")
        assert waiter.wait() == 0
        delays.append(time.time() - float((bench.root / "exit").read_text()))
    case, start = "Worker's exit to monitor.sh returning, with a diff", bench.interpreter_start()
    yield Row(case, statistics.median(delays), "s", start, "python -c pass", 0.1, absolute=True)


def lateness(bench):
    bench.stand_in(
        "trap 'date +%s.%N > ../termed; exit' TERM",
        "sleep 1.3; date +%s.%N > ../spoke",
        cli.INIT,
        "sleep 60 & wait",
    )
    for case, option in (("stall", "--stall-timeout"), ("deadline", "--timeout")):
        delays = []
        for _ in range(3):
            status = bench.run("go", option, "2")
            began = datetime.fromisoformat(status["started_at"]).timestamp()
            since = float((bench.root / "spoke").read_text()) if case == "stall" else began
            delays.append(float((bench.root / "termed").read_text()) - since - 2)
        start = bench.interpreter_start()
        yield Row(
            f"Lateness of a {case} stop", max(delays), "s", start, "python -c pass", 0.2, True
        )


def memory(bench):
    sleeper = bench.spawn(*PYTHON[:2], "import time; time.sleep(60)")
    for state, steps, target in (
        ("an idle run", [], 20),
        ("a run in a tool", [cli.called()], None),
    ):
        bench.stand_in(cli.INIT, *steps, cli.HANG)
        run = bench.start("go", "--busy-timeout", "10")
        # Past the first sample of the tool's CPU, so that the run has loaded all that it needs.
        time.sleep(3)
        ours = sum(it.memory_full_info().pss for it in bench.own_processes(run)) / MEGABYTE
        theirs = psutil.Process(sleeper.pid).memory_full_info().pss / MEGABYTE
        bench.cli("stop", run)
        case = f"Memory of {state} (PSS, keeper and supervisor)"
        yield Row(case, ours, "MB", theirs, "idle Python", target, absolute=True)
    sleeper.kill()


def idle(bench):
    bench.stand_in(cli.INIT, cli.HANG)
    runs = {"small repository": bench.start()}
    runs["50,000 files"] = bench.start("go", "--workspace", big_repository(bench))
    bench.stand_in(cli.INIT, cli.called(), cli.HANG)
    runs["in a silent tool"] = bench.start()
    # The first sample of a tool's CPU, at 15 s, imports psutil: a cost per run, not per minute.
    time.sleep(17)
    watched = {case: bench.own_processes(run) for case, run in runs.items()}
    before = {case: cpu_seconds(processes) for case, processes in watched.items()}
    time.sleep(60)
    used = {case: cpu_seconds(processes) - before[case] for case, processes in watched.items()}
    assert {stored(run)["state"] for run in runs.values()} == {"running"}
    bench.cli("stop", *runs.values())
    start = bench.interpreter_start()
    for case, seconds in used.items():
        yield Row(
            f"CPU over 60 quiet seconds, {case}", seconds, "s", start, "python -c pass", 0.05, True
        )


def stream(bench):
    floor = bench.peak_megabytes(*PYTHON)
    for lines in (100_000, 1_000_000):
        path = delta_stream(bench, lines)
        bench.stand_in(f"cat {path}", cli.result())
        case = f"Stream of {lines:,} lines, {path.stat().st_size / 1e6:.0f} MB, mostly deltas"
        target = 0.5 if lines == 1_000_000 else None
        yield bench.row(case, RUN, json_loads_loop(path), "json.loads loop", target, times=3)
        yield Row(
            "Its peak memory", bench.peak_megabytes(*RUN), "MB", floor, "python -c pass", 40, True
        )
        bench.cli("prune", "--older-than", "0")


def listing(bench):
    for count in (1_000, 10_000):
        root = bench.copies_of_a_run(count)
        reading = ("sh", "-c", f"cat {root}/*/status.json")
        seconds, floor = bench.compare((COMMAND, "list", "--run-root", root), reading, times=5)
        yield Row(
            f"list of {count:,} runs", seconds, "s", floor, "cat */status.json", 1, absolute=True
        )
        copy = root.with_suffix(".copy")
        subprocess.run(["cp", "-al", root, copy], check=True)
        seconds = bench.seconds(COMMAND, "prune", "--older-than", "0", "--run-root", root)
        yield Row(
            f"prune of {count:,} runs", seconds, "s", bench.seconds("rm", "-r", copy), "rm -r"
        )


CASES = (instant, real, big, waking, lateness, memory, idle, stream, listing)
