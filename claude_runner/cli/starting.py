"""`run`, `review` and `resume`."""

import json
import os
import sys
import threading
from contextlib import suppress

from claude_runner.cli import console
from claude_runner.cli.parsing import Parser, given_options
from claude_runner.runs.errors import Refusal
from claude_runner.runs.files import Json
from claude_runner.runs.options import OPTIONS
from claude_runner.runs.status import read_stored
from claude_runner.starting.preparing import prepare
from claude_runner.starting.request import Request, clear_pointer
from claude_runner.supervisor.keeper import detach, keep
from claude_runner.supervisor.plan import Plan

# Doubling between these gives a 45-minute run about 14 lines.
_PROGRESS_SECONDS = (5, 300)
# How long the answer waits for a standard error that nobody reads.
_STDERR_SECONDS = 0.2


def run_command(arguments: list[str]) -> int:
    example = '--detach --workspace ~/app --prompt "Fix the failing test in tests/test_cart.py"'
    return _start("run", Parser("run", "[options] [-- claude flags]", example), arguments)


def review_command(arguments: list[str]) -> int:
    example = '--base main --prompt "Look for bugs that lose data"'
    return _start("review", Parser("review", "[options] [-- claude flags]", example), arguments)


def resume_command(arguments: list[str]) -> int:
    usage = "(--continue-run RUN | --session ID) [--fork] [options] [-- claude flags]"
    parser = Parser("resume", usage, '--continue-run "$RUN" --prompt "Now add a test"')
    parser.add_argument(
        "--continue-run", metavar="RUN", help="inherit this run's session and options"
    )
    parser.add_argument("--session", metavar="ID", help="any saved Claude session")
    parser.add_switch("--fork", "branch into a new session")
    return _start("resume", parser, arguments)


def _start(mode: str, parser: Parser, arguments: list[str]) -> int:
    parser.add_switch("--detach", "print the run directory and return; the run goes on")
    parser.add_switch("--json", "print the status, with the answer as `result`")
    parser.add_switch("--quiet", "no progress lines")
    omitted = ("claude_flags", "base") if mode == "resume" else ("claude_flags",)
    parser.add_options(name for name in OPTIONS if name not in omitted)
    parsed, unknown = parser.parse_with_claude_flags(arguments)
    clear_pointer(parsed.run_dir_file, parsed.prompt_file)
    request = Request(mode, given_options(parsed, unknown))
    if mode == "resume":
        if (parsed.continue_run is None) == (parsed.session is None):
            raise Refusal("give exactly one of --continue-run and --session")
        request = Request(mode, request.options, parsed.continue_run, parsed.session, parsed.fork)
    plan = prepare(request)
    if not parsed.detach:
        return _report(supervise(plan, quiet=parsed.quiet), parsed.json, parsed.quiet)
    detach(plan)
    if parsed.json:
        console.out_json({**read_stored(plan.directory.path), "result": None})
    else:
        console.out_exactly(os.fsencode(f"{plan.directory.path}\n"))
    if not parsed.quiet:
        _announce(plan)
    return 0


def supervise(plan: Plan, *, quiet: bool) -> Json:
    """Be the keeper. Another thread narrates, since nobody need be reading."""
    ended = threading.Event()
    narrator = threading.Thread(target=_narrate, args=(plan, ended), daemon=True)
    status = keep(plan, (lambda: None) if quiet else narrator.start)
    ended.set()
    if narrator.is_alive():
        narrator.join(_STDERR_SECONDS)
    return status


def _announce(plan: Plan) -> None:
    console.note(f"run {plan.directory.path} session {plan.status['session_id']}")


def _narrate(plan: Plan, ended: threading.Event) -> None:
    _announce(plan)
    interval, longest = _PROGRESS_SECONDS
    while not ended.wait(interval):
        interval = min(2 * interval, longest)
        with suppress(Refusal):
            if (status := read_stored(plan.directory.path))["health"]:
                console.note(console.summary(status))


def _report(status: Json, as_json: bool, quiet: bool) -> int:
    answer = status["result"] or ""
    with suppress(OSError):
        if as_json:
            console.out_json(status)
        else:
            console.out_exactly(answer.encode())
            shares_stderr = os.path.sameopenfile(console.STDOUT, console.STDERR)
            if answer[-1:] not in "\n" and shares_stderr and not os.isatty(console.STDOUT):
                console.write(console.STDERR, b"\n")
    if not quiet or status["exit_code"] or status["warnings"]:
        closing = threading.Thread(
            target=console.note, args=(console.summary(status),), daemon=True
        )
        closing.start()
        closing.join(10 * _STDERR_SECONDS)
    return int(status["exit_code"])


def _launch_command(arguments: list[str]) -> int:
    """A request on standard input, and a reply on the descriptor that the argument names."""
    request = Request(**json.load(sys.stdin.buffer))
    try:
        clear_pointer(request.options.get("run_dir_file"), request.options.get("prompt_file"))
        plan = prepare(request)
        detach(plan)
        reply = {"run_dir": str(plan.directory.path)}
    except Refusal as refusal:
        reply = {"refusal": str(refusal)}
    console.write(int(arguments[0]), f"{json.dumps(reply)}\n".encode())
    return 0
