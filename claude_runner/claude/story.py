"""A stream or a transcript as a story for people: text, tools, errors and subagents."""

import os
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from claude_runner.claude import events as ev
from claude_runner.claude.decoding import CONTENT_PREFIXES, decode_lines
from claude_runner.claude.jsonl import read_backwards
from claude_runner.runs.files import one_line


class Entry(NamedTuple):
    kind: str
    text: str


def tell(lines: Iterable[bytes]) -> Iterator[Entry]:
    return filter(None, map(_entry, decode_lines(lines)))


def tell_last(descriptor: int, count: int) -> tuple[list[Entry], int]:
    """The last entries of the whole lines so far, and the offset at which more will come."""
    size = os.fstat(descriptor).st_size
    lines = read_backwards(descriptor, size)
    unfinished = next(lines)
    telling = (line for line in lines if not line.startswith(CONTENT_PREFIXES))
    entries = (entry for line in telling for entry in reversed(list(tell([line]))))
    return list(islice(entries, count))[::-1], size - len(unfinished)


def _entry(event: ev.Event) -> Entry | None:
    match event:
        case ev.Prompted(text, by_subagent=False) if text:
            return Entry("user", text)
        case ev.Said(text, by_subagent=False) if text:
            return Entry("claude", text)
        case ev.ToolCalled():
            whose = "(subagent) " if event.by_subagent else ""
            return Entry("tool", whose + one_line(ev.describe_call(event), 200))
        case ev.ToolReturned(failed=True) | ev.ApiFailed():
            return Entry("error", one_line(event.text, 300))
        case ev.Retrying(status, error):
            return Entry("retry", f"the API gave {status or 'no answer'} ({error})")
        case ev.TaskStarted() if event.is_agent or event.in_background:
            return Entry("task", f"{event.id} started: {one_line(event.description)}")
        case ev.TaskEnded(task, status, report) if report or status == "stopped":
            return Entry("task", f"{task} {status}: {one_line(report, 300)}".removesuffix(": "))
        case ev.ModelChanged(original, fallback):
            return Entry("model", f"{fallback} took over from {original}")
        case ev.Result() if event.is_real:
            outcome = "success" if not event.is_error else event.errors or event.text or "error"
            return Entry("result", one_line(outcome, 300))
    return None
