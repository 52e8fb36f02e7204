"""`wait`, `status` and `stop`."""

import argparse

from claude_runner.api import Run, ending
from claude_runner.cli import console
from claude_runner.cli.parsing import Parser
from claude_runner.runs import values
from claude_runner.runs.files import Json, single_line, some_of
from claude_runner.runs.status import is_live
from claude_runner.runs.verdicts import EXIT_STILL_RUNNING


def run_parser(command: str, usage: str, example: str, nargs: int | str) -> Parser:
    parser = Parser(command, usage, example)
    help = "a run directory, a run id, or a unique prefix of one"
    parser.add_argument("runs", metavar="RUN", nargs=nargs, help=help)
    parser.add_json()
    parser.add_options(["run_root"])
    return parser


def named_runs(parsed: argparse.Namespace) -> list[Run]:
    runs = (Run(name, run_root=parsed.run_root) for name in parsed.runs)
    return list({run.directory: run for run in runs}.values())


def wait_command(arguments: list[str]) -> int:
    parser = run_parser("wait", "RUN... [options]", '"$RUN" --timeout 9m', "+")
    parser.add_switch("--any", "return when the first one ends")
    help = "then exit 75 and leave the runs alone (default: past their own deadlines)"
    parser.add_value("--timeout", "TIME", values.seconds, help)
    parsed = parser.parse(arguments)
    runs = named_runs(parsed)
    codes: dict[Run, int] = {}
    for run in ending(runs, parsed.timeout):
        codes[run] = _show(run, parsed.json)
        if parsed.any:
            return codes[run]
    codes |= {run: _show(run, parsed.json) for run in runs if run not in codes}
    if EXIT_STILL_RUNNING in codes.values():
        return EXIT_STILL_RUNNING
    return next(filter(None, map(codes.get, runs)), 0)


def stop_command(arguments: list[str]) -> int:
    parsed = run_parser("stop", "RUN... [options]", '"$RUN"', "+").parse(arguments)
    runs = named_runs(parsed)
    for run in runs:
        run.request_stop()
    for run in runs:
        run.stop()
        _show(run, parsed.json)
    return 0


def status_command(arguments: list[str]) -> int:
    parsed = run_parser("status", "RUN [options]", '"$RUN" --json', 1).parse(arguments)
    status = named_runs(parsed)[0].status()
    if parsed.json:
        console.out_json(status)
    else:
        details = (it for it in _details(status) if it[1] not in (None, "", "-"))
        console.out("\n".join(f"{name:10}{single_line(str(it))}" for name, it in details))
    return 0


def _show(run: Run, as_json: bool) -> int:
    status = run.status()
    if as_json:
        console.out_json({**status, "result": None if is_live(status) else run.answer()})
    else:
        console.out(single_line(f"{run.directory}: {console.summary(status)}"))
    return EXIT_STILL_RUNNING if is_live(status) else int(status["exit_code"])


def _details(status: Json) -> list[tuple[str, object]]:
    tools = [f"{name} {count}" for name, count in (status["tool_counts"] or {}).items()]
    return [
        ("run", status["run_dir"]),
        ("name", status["name"]),
        ("state", console.state_of(status)),
        ("message", status["message"]),
        ("activity", status["activity"] if is_live(status) else None),
        ("elapsed", console.elapsed_of(status)),
        ("cost", console.dollars(status["cost_usd"])),
        ("model", (status["routing"] or {}).get("resolved_model")),
        ("session", status["session_id"]),
        ("workspace", status["workspace"]),
        ("tools", ", ".join(tools)),
        ("changed", some_of(status["changed_files"] or [], 10)),
        *(("warning", warning["message"]) for warning in status["warnings"] or ()),
    ]
