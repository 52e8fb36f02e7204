"""`logs`."""

import os
import threading
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from claude_runner.api import Run
from claude_runner.claude.jsonl import Tail
from claude_runner.claude.sessions import CONFIG_VARIABLE, Session, config_directory
from claude_runner.claude.story import Entry, tell, tell_last
from claude_runner.cli import console
from claude_runner.cli.waiting import run_parser
from claude_runner.runs import values
from claude_runner.runs.directory import RunDirectory
from claude_runner.runs.errors import Refusal
from claude_runner.runs.files import printable
from claude_runner.runs.status import is_live

_SESSION_TAIL = 20
# A watch is only a hint.
_TICK_SECONDS = 1.0
_STYLES = {"user": "bold", "claude": "green", "tool": "cyan", "error": "red", "retry": "yellow"}
_INDENT = 8


def logs_command(arguments: list[str]) -> int:
    parser = run_parser("logs", "(RUN | --session ID) [options]", '"$RUN" --tail 20', "?")
    parser.add_argument("--session", metavar="ID", help="any saved Claude session, not a run")
    help = f"only the last N entries (default: all of a run, {_SESSION_TAIL} of a session)"
    parser.add_value("--tail", "N", lambda text: text != "0" and values.count(text), help)
    parser.add_switch("--follow", "keep reading until the run ends")
    parsed = parser.parse(arguments)
    if (parsed.runs is None) == (parsed.session is None):
        raise Refusal("give exactly one of RUN and --session")
    if parsed.session is not None:
        tail = _SESSION_TAIL if parsed.tail is None else parsed.tail
        _read(_transcript(parsed.session), tail, parsed.follow, None, parsed.json)
        return 0
    run = Run(parsed.runs, run_root=parsed.run_root)
    _read(RunDirectory(run.directory).events, parsed.tail, parsed.follow, run, parsed.json)
    _show([Entry("status", console.summary(run.status()))], parsed.json)
    return 0


def _transcript(session_id: str) -> Path:
    session = Session(config_directory(os.environ.get(CONFIG_VARIABLE)), session_id)
    if not (path := session.transcript()):
        raise Refusal(f"no session {session_id} is saved in {session.config_dir}")
    return path


def _read(path: Path, last: int | None, follow: bool, run: Run | None, as_json: bool) -> None:
    wake = threading.Event()
    if follow and (not run or is_live(run.status())):
        _wake_on_news(path, run, wake)
    with path.open("rb", buffering=0) as file:
        entries, offset = ([], 0) if last is None else tell_last(file.fileno(), last)
        _show(entries, as_json)
        tail = Tail(offset)
        while True:
            wake.clear()
            is_last_look = not follow or (run and not is_live(run.status()))
            for lines in tail.read_available(file.fileno()):
                _show(tell(lines), as_json)
            if is_last_look:
                _show(tell([tail.read_unfinished(file.fileno())]), as_json)
                return
            wake.wait(_TICK_SECONDS)


def _wake_on_news(path: Path, run: Run | None, wake: threading.Event) -> None:
    from claude_runner.runs.watching import watch_files

    with suppress(OSError):
        watch_files([path], wake.set)
    if run:
        threading.Thread(target=_wake_at_end, args=(run, wake), daemon=True).start()


def _wake_at_end(run: Run, wake: threading.Event) -> None:
    with suppress(TimeoutError):
        run.wait()
    wake.set()


def _show(entries: Iterable[Entry], as_json: bool) -> None:
    if as_json:
        console.out_json_lines(entry._asdict() for entry in entries)
        return
    # Indented, so that text cannot pass for an entry of another kind.
    rows = [(kind, text.rstrip().replace("\n", "\n" + " " * _INDENT)) for kind, text in entries]
    if os.isatty(console.STDOUT):
        from claude_runner.cli.tables import print_labelled

        print_labelled(
            [(f"{it:{_INDENT}}", _STYLES.get(it, "dim"), printable(text)) for it, text in rows]
        )
    elif rows:
        console.out("\n".join(f"{kind:{_INDENT}}{text}" for kind, text in rows))
