"""Plain output. Whatever text passes through here reaches a terminal as text."""

import json
import os
from collections.abc import Iterable, Sequence
from contextlib import suppress

from claude_runner.runs.files import Json, duration, printable, single_line
from claude_runner.runs.status import age

STDOUT, STDERR = 1, 2


def write(descriptor: int, content: bytes) -> None:
    view = memoryview(content)
    while view:
        try:
            view = view[os.write(descriptor, view) :]
        except BlockingIOError:
            # Node leaves the pipes that it hands to children non-blocking.
            import select

            select.select([], [descriptor], [])


def out(text: str) -> None:
    write(STDOUT, f"{printable(text)}\n".encode())


def out_json(value: object) -> None:
    out_json_lines([value])


def out_json_lines(values: Iterable[object]) -> None:
    write(STDOUT, "".join(f"{json.dumps(value)}\n" for value in values).encode())


def out_exactly(content: bytes) -> None:
    """An answer or a path: unchanged for a program, and safe on a terminal."""
    if not os.isatty(STDOUT):
        write(STDOUT, content)
    elif content:
        out(content.decode(errors="replace").replace("\r\n", "\n").removesuffix("\n"))


def note(text: str) -> None:
    """One line on standard error, which the caller may have closed."""
    with suppress(OSError):
        write(STDERR, f"claude-runner: {single_line(text)}\n".encode())


def state_of(status: Json) -> str:
    detail = status.get("reason") or status.get("health")
    return f"{status['state']} ({detail})" if detail else str(status["state"])


def elapsed_of(status: Json, field: str = "elapsed_seconds") -> str:
    if not isinstance(seconds := status[field], int | float):
        return "-"
    # A quiet run's status is as old as its last heartbeat.
    return duration(seconds + (max(0, age(status["updated_at"])) if status.get("health") else 0))


def dollars(amount: object) -> str:
    if not isinstance(amount, int | float):
        return "-"
    return f"${amount:.4f}" if 0 < amount < 0.1 else f"${amount:.2f}"


def summary(status: Json) -> str:
    """The state, and for an ended run its warnings and the next step."""
    if status["health"]:
        idle, doing = elapsed_of(status, "idle_seconds"), status["activity"] or "waiting"
        return f"{state_of(status)} for {elapsed_of(status)}, idle {idle}: {doing}"
    warnings = "".join(f" Warning: {warning['message']}" for warning in status["warnings"])
    cost = "" if status["cost_usd"] is None else f", {dollars(status['cost_usd'])}"
    return f"{state_of(status)} after {elapsed_of(status)}{cost}. {status['message']}{warnings}"


def out_rows(headings: Sequence[str], rows: Sequence[Sequence[str]], *, wrap: bool = False) -> None:
    """A table on a terminal, and a line of tab-separated fields for each row in a pipe."""
    if os.isatty(STDOUT):
        from claude_runner.cli.tables import table, terminal

        screen = terminal()
        screen.print(table(headings, rows, screen.width, wrap=wrap))
    elif rows:
        lines = ("\t".join(cell.replace("\t", " ") for cell in row) for row in rows)
        out("\n".join(line.replace("\n", "\\n") for line in lines))
