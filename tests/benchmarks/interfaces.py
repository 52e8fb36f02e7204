"""Everything else that users call, on small and large inputs."""

import json
import os
import sys
import time
from pathlib import Path

from tests import stand_in as cli
from tests.benchmarks.measuring import INSTANT, RUN, Row, json_loads_loop
from tests.benchmarks.overhead import ENVELOPE, GIT_STATUS, big_repository, delta_stream
from tests.harness import COMMAND, stored, until


def calls(bench):
    bench.stand_in(*INSTANT)
    run = Path(bench.run()["run_dir"])
    script = "import claude_runner; claude_runner.launch(prompt='go').wait()"
    yield bench.row("Python: start, launch and wait", (sys.executable, "-c", script))
    yield bench.row("bridge", (COMMAND, "bridge", "--PROMPT", "go"))
    yield bench.row("status", (COMMAND, "status", run))
    yield bench.row("monitor.sh on an ended run", (run / "monitor.sh",))
    again = (run / "continue.sh", "--prompt", "go")
    yield bench.row("continue.sh", again)
    with next(bench.home.rglob(f"{stored(run)['session_id']}.jsonl")).open("a") as transcript:
        transcript.writelines(cli.line(cli.said("x" * 950)) + "\n" for _ in range(100_000))
    yield bench.row("continue.sh, 100 MB transcript", again)
    bench.stand_in(cli.HANG)
    live = bench.start()
    until(lambda: stored(live)["pid"])
    time.sleep(1.5)
    yield Row(
        "stop",
        bench.seconds(COMMAND, "stop", live),
        "s",
        bench.interpreter_start(),
        "python -c pass",
    )


def logs(bench):
    path = delta_stream(bench, 1_000_000)
    bench.stand_in(f"cat {path}", cli.result())
    run = bench.run()["run_dir"]
    yield bench.row("logs --tail 20, 200 MB stream", (COMMAND, "logs", run, "--tail", "20"))
    whole = (COMMAND, "logs", run)
    yield bench.row(
        "logs, the whole of it", whole, json_loads_loop(path), "json.loads loop", times=1
    )


def messages(bench):
    rows = [cli.said("words " * 40), cli.called(command="ls"), cli.returned(content="line\n" * 300)]
    for turns in (10_000, 100_000):
        path = bench.stream_file([row | ENVELOPE for row in rows], turns)
        bench.stand_in(f"cat {path}", cli.result())
        case = f"Stream of {3 * turns:,} whole messages, {path.stat().st_size / 1e6:.0f} MB"
        yield bench.row(case, RUN, json_loads_loop(path), "json.loads loop", times=3)
        bench.cli("prune", "--older-than", "0")
    for count in (50, 500):
        rows = [
            it
            for key in map(str, range(count))
            for it in (cli.task_started(key), cli.task_ended(key, summary="x" * 20_000))
        ]
        bench.stand_in(f"cat {bench.stream_file(rows, 1)}", cli.result())
        yield bench.row(f"Instant run with {count} subagent reports", RUN, times=5)


def workspaces(bench):
    bench.stand_in(*INSTANT)
    modules = bench.repository(500, ignored=50_000)
    yield bench.row("Instant run, 50,000 ignored files", RUN, cwd=modules)
    bench.call("truncate", "-s", "1G", modules / "data.bin")
    yield bench.row("The same, with a 1 GB untracked file", RUN, cwd=modules)
    bench.stand_in("echo $$ >> src/d1/f50.py", *INSTANT)
    for case, repository in (
        ("5,000", bench.repository(5_000, 200)),
        ("50,000", big_repository(bench)),
    ):
        run = bench.root / f"worktree-{case}"
        # Or each would pay for writing out the files of the one before.
        os.sync()
        theirs = bench.seconds("git", "worktree", "add", "--detach", f"{run}-git", cwd=repository)
        os.sync()
        ours = bench.seconds(*RUN, "--worktree", "--run-dir", run, cwd=repository)
        yield Row(
            f"Instant run with --worktree, {case} files", ours, "s", theirs, "git worktree add"
        )
        status = bench.seconds(*GIT_STATUS, cwd=repository)
        yield Row("Its apply", bench.seconds(COMMAND, "apply", run), "s", status, "git status")


def batches(bench):
    bench.stand_in(*INSTANT)
    single = bench.compare(RUN, RUN, times=5)[0]
    first_peak = None
    for count in (100, 1_000):
        file = bench.root / f"{count}.jsonl"
        file.write_text(
            "".join(json.dumps({"id": it, "prompt": "go"}) + "\n" for it in range(count))
        )
        directory = file.with_suffix("")
        began = time.perf_counter()
        peak = bench.peak_megabytes(COMMAND, "batch", file, "--batch-dir", directory, "--read-only")
        each = (time.perf_counter() - began) / count
        assert [stored(it.parent)["state"] for it in directory.glob("*/status.json")] == [
            "finished"
        ] * count
        yield Row(f"batch of {count:,} instant tasks, per task", each, "s", single, "one run")
        if first_peak:
            yield Row("Its peak memory", peak, "MB", first_peak, "batch of 100")
        first_peak = peak


def crowd(bench):
    bench.stand_in(cli.repeat(cli.delta("x"), 20, pause=1), cli.result())
    seconds, codes = bench.all_at_once([(*RUN, "--stall-timeout", "3")] * 100)
    case = (
        f"100 runs at once, each speaking every second, 3 s stall limit: {codes.count(0)} finished"
    )
    assert not any(codes), case
    yield Row(case, seconds, "s", 20, "one worker alone")


CASES = (calls, logs, messages, workspaces, batches, crowd)
