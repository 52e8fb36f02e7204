"""The text of a message that was cut off, recovered from its deltas."""

import io
import os

from claude_runner.claude import events as ev
from claude_runner.claude.decoding import by_subagent, decode
from claude_runner.claude.jsonl import mapping, parse, read_backwards, text


def last_text(descriptor: int, last_whole_text: str) -> str:
    """Read the stream backwards, so that no run pays for keeping deltas that few runs need."""
    reversed_text = io.StringIO()
    for line in read_backwards(descriptor, os.fstat(descriptor).st_size):
        row = parse(line)
        if by_subagent(row):
            continue
        if delta := text(mapping(mapping(row.get("event")).get("delta")).get("text")):
            reversed_text.write(delta[::-1])
            continue
        for event in decode(row):
            if isinstance(event, ev.Said) and event.text:
                return last_whole_text + reversed_text.getvalue()[::-1]
            if event is ev.MESSAGE_STARTED and reversed_text.tell():
                return reversed_text.getvalue()[::-1]
    return reversed_text.getvalue()[::-1]
