"""`list`."""

import os
import time
from collections.abc import Callable

from claude_runner.cli import console
from claude_runner.cli.parsing import Parser
from claude_runner.runs import values
from claude_runner.runs.files import Json
from claude_runner.runs.listing import Listing, run_root
from claude_runner.runs.status import is_live
from claude_runner.runs.verdicts import STATES

_HEADINGS = ("RUN", "STATE", "TIME", "COST", "WHERE", "WHAT")
_ROWS_ON_A_TERMINAL = 40
_WATCH_SECONDS = 1


def list_command(arguments: list[str]) -> int:
    parser = Parser("list", "[options]", "--state running --watch")
    states = values.one_of(*STATES)
    parser.add_value(
        "--state", "STATE", states, f"only these: {', '.join(STATES)}", action="append"
    )
    parser.add_value("--workspace", "DIR", os.path.realpath, "only runs in DIR or below it")
    help = f"only the first N (default: all, but {_ROWS_ON_A_TERMINAL} on a terminal)"
    parser.add_value("--limit", "N", values.count, help)
    parser.add_switch("--watch", "keep showing changes, until Ctrl-C")
    parser.add_json()
    parser.add_options(["run_root"])
    parsed = parser.parse(arguments)
    listing = Listing(run_root(parsed.run_root), parsed.state, parsed.workspace)
    on_terminal = os.isatty(console.STDOUT) and not parsed.json
    limit = parsed.limit or (_ROWS_ON_A_TERMINAL if on_terminal else None)

    def show(runs: list[Json]) -> None:
        if parsed.json:
            console.out_json(runs)
        else:
            console.out_rows(_HEADINGS, list(map(_row, runs)))

    if parsed.watch and on_terminal:
        _watch_on_terminal(listing, limit)
    elif parsed.watch:
        _watch_in_pipe(listing, limit, show)
    runs = listing.read()
    show(runs[:limit])
    if on_terminal and (rest := _rest(runs, limit)):
        console.out(rest)
    return 0


def _row(status: Json) -> tuple[str, ...]:
    where = os.path.basename(str(status["source_workspace"] or status["workspace"]))
    doing = status["activity"] if is_live(status) or not status["reason"] else status["message"]
    what = ": ".join(str(part) for part in (status["name"], doing) if part)
    state, cost = console.state_of(status), console.dollars(status["cost_usd"])
    return (
        os.path.basename(status["run_dir"]),
        state,
        console.elapsed_of(status),
        cost,
        where,
        what,
    )


def _rest(runs: list[Json], limit: int | None) -> str:
    return f"and {len(runs) - limit} older; see --limit" if limit and len(runs) > limit else ""


def _watch_on_terminal(listing: Listing, limit: int | None) -> None:
    from rich.console import Group
    from rich.live import Live

    from claude_runner.cli.tables import table, terminal

    screen = terminal()
    with Live(console=screen, auto_refresh=False) as live:
        while True:
            runs = listing.read()
            fits = max(1, min(limit or screen.height, screen.height - 3))
            rows = table(_HEADINGS, list(map(_row, runs[:fits])), screen.width)
            live.update(Group(rows, _rest(runs, fits)), refresh=True)
            time.sleep(_WATCH_SECONDS)


def _watch_in_pipe(listing: Listing, limit: int | None, show: Callable[[list[Json]], None]) -> None:
    """Every run once, and again whenever its state changes."""
    seen: dict[str, str] = {}
    while True:
        runs = listing.read()[:limit]
        if changed := [it for it in runs if seen.get(it["run_dir"]) != console.state_of(it)]:
            show(changed)
        seen = {it["run_dir"]: console.state_of(it) for it in runs}
        time.sleep(_WATCH_SECONDS)
