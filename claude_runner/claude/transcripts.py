"""Following a session's transcripts, which show work that the stream does not."""

import os
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from claude_runner.claude import events as ev
from claude_runner.claude.decoding import decode
from claude_runner.claude.jsonl import Tail, parse
from claude_runner.claude.sessions import Session, is_message


class Growth(NamedTuple):
    """New message rows in one transcript."""

    # Epoch seconds.
    at: float
    # Empty for the parent.
    subagent: str
    # The subagent's last message, if that ended its turn.
    report: str


class Transcripts:
    def __init__(self, session: Session) -> None:
        self.session = session
        # What earlier runs wrote is not progress, and may be very long.
        self._tails = {path: Tail(info.st_size) for path, _, info in self._files()}
        self._messages: dict[str, ev.Said] = {}

    def read(self) -> list[Growth]:
        growth = []
        for path, subagent, info in self._files():
            tail = self._tails.setdefault(path, Tail())
            if info.st_size < tail.offset:
                self._tails[path] = Tail(info.st_size)
            elif info.st_size > tail.offset:
                with suppress(OSError), open(path, "rb", buffering=0) as file:
                    report = self._read_rows(file.fileno(), tail, subagent)
                    if report is not None:
                        growth.append(Growth(info.st_mtime, subagent, report))
        return growth

    def _read_rows(self, descriptor: int, tail: Tail, subagent: str) -> str | None:
        """None if no new row is a message, else the report that the last one makes, if any."""
        report = None
        for lines in tail.read_available(descriptor):
            for line in lines:
                # Of the parent's rows one is proof enough, and a fork begins with all of history.
                if (subagent or report is None) and is_message(row := parse(line)):
                    said = [event for event in decode(row) if isinstance(event, ev.Said)]
                    report = self._report(subagent, said[0]) if subagent and said else ""
        return report

    def _report(self, subagent: str, said: ev.Said) -> str:
        earlier = self._messages.pop(subagent, None)
        if not said.ends_turn:
            return ""
        if earlier and said.message_id and earlier.message_id == said.message_id:
            said = said._replace(text=earlier.text + said.text)
        self._messages[subagent] = said
        return said.text

    def _files(self) -> Iterator[tuple[str, str, os.stat_result]]:
        with suppress(OSError):
            if parent := self.session.transcript():
                yield str(parent), "", parent.stat()
        subagents = self.session.subagents()
        # A workflow keeps its subagents in a directory of its own.
        for directory, _, names in os.walk(subagents) if subagents else ():
            for name in names:
                if name.endswith(".jsonl"):
                    path = f"{directory}/{name}"
                    with suppress(OSError):
                        yield (
                            path,
                            name.removeprefix("agent-").removesuffix(".jsonl"),
                            os.stat(path),
                        )
