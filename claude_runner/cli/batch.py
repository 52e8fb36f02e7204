"""`batch`."""

import os
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from claude_runner.batch.cluster import dask_executor
from claude_runner.batch.execution import Outcome
from claude_runner.batch.scheduling import Batch
from claude_runner.batch.tasks import NOT_FOR_TASKS, read_tasks, refuse_shared_writing
from claude_runner.cli import console
from claude_runner.cli.parsing import Parser, given_options
from claude_runner.runs import values
from claude_runner.runs.options import OPTIONS
from claude_runner.supervisor.loop import on_ending_signals

_HEADINGS = ("TASK", "STATE", "TIME", "COST", "MESSAGE")
_NOT_DEFAULTS = (*NOT_FOR_TASKS, "prompt", "prompt_file", "name", "claude_flags")


def batch_command(arguments: list[str]) -> int:
    parsed, unknown = _parser().parse_with_claude_flags(arguments)
    directory = Path(os.path.realpath(parsed.batch_dir))
    tasks = read_tasks(Path(parsed.file), given_options(parsed, unknown), directory)
    if parsed.jobs > 1:
        refuse_shared_writing(tasks)
    batch = Batch(tasks, directory, parsed.jobs, parsed.max_total_usd)
    on_terminal = os.isatty(console.STDOUT) and not parsed.json
    workers = dask_executor(parsed.scheduler, batch) if parsed.scheduler else batch.local
    with batch.permitting(), workers as executor:
        on_ending_signals(batch.interrupt)
        if on_terminal:
            _show_progress(batch, batch.run(executor))
        else:
            _show_lines(batch.run(executor), parsed.json)
    outcomes = [batch.outcomes[task.id] for task in tasks]
    if parsed.json:
        summary = {
            "batch_dir": str(batch.directory),
            "counts": _counts(batch),
            "cost_usd": batch.cost,
        }
        console.out_json(
            {**summary, "halted": batch.halted, "tasks": [it._asdict() for it in outcomes]}
        )
    else:
        unseen = outcomes if on_terminal else [it for it in outcomes if it.state == "not-started"]
        console.out_rows(_HEADINGS, list(map(_row, unseen)), wrap=True)
    rest = f" {batch.halted} Run the same command again for the rest." if batch.halted else ""
    unknown_costs = sum(bool(it.run_dir) and it.cost_usd is None for it in outcomes)
    unpriced = f" ({unknown_costs} without a known cost)" if unknown_costs else ""
    console.note(f"{_tally(batch)}{unpriced}; the runs are in {batch.directory}.{rest}")
    if batch.interrupted_by:
        return 128 + batch.interrupted_by
    return 0 if all(outcome.exit_code == 0 for outcome in outcomes) else 1


def _parser() -> Parser:
    usage = "FILE --batch-dir DIR [options] [-- claude flags]"
    parser = Parser("batch", usage, "tasks.jsonl --batch-dir runs/migration --worktree --jobs 5")
    help = "JSON Lines: an id, a prompt or prompt_file, and any run option by name"
    parser.add_argument("file", metavar="FILE", help=help)
    parser.add_value("--batch-dir", "DIR", values.path, "task ID runs in DIR/ID", required=True)
    parser.add_value("--jobs", "N", values.count, "runs at once [3]", default=3)
    parser.add_value(
        "--max-total-usd", "USD", values.dollars, "start no task after this much spend"
    )
    parser.add_value("--scheduler", "ADDRESS", values.word, "run on this Dask cluster")
    parser.add_json()
    parser.add_options(name for name in OPTIONS if name not in _NOT_DEFAULTS)
    return parser


def _row(outcome: Outcome) -> tuple[str, ...]:
    fields = outcome._asdict()
    message = "" if outcome.state == "finished" else outcome.message or ""
    cost = console.dollars(outcome.cost_usd)
    return (outcome.id, console.state_of(fields), console.elapsed_of(fields), cost, message)


def _counts(batch: Batch) -> dict[str, int]:
    return dict(+(batch.states + Counter(running=batch.running)))


def _tally(batch: Batch) -> str:
    counts = [f"{count} {state}" for state, count in _counts(batch).items()]
    return ", ".join([*counts, console.dollars(batch.cost)])


def _show_lines(outcomes: Iterator[Outcome | None], as_json: bool) -> None:
    for outcome in filter(None, outcomes):
        if as_json:
            console.note(f"{outcome.id} {console.state_of(outcome._asdict())}")
        else:
            # A reader that has had enough must not abandon the batch.
            with suppress(BrokenPipeError):
                console.out_rows(_HEADINGS, [_row(outcome)])


def _show_progress(batch: Batch, outcomes: Iterator[Outcome | None]) -> None:
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

    columns = (BarColumn(20), MofNCompleteColumn(), TimeElapsedColumn(), "{task.description}")
    with Progress(*columns, transient=True, refresh_per_second=4) as progress:
        bar = progress.add_task("", total=len(batch.tasks))
        for _ in outcomes:
            progress.update(bar, completed=len(batch.outcomes), description=_tally(batch))
