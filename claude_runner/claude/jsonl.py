"""Reading JSON Lines that another process is still writing, whatever bytes they hold."""

import json
import math
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from claude_runner.runs.files import Json

LINE_LIMIT = 64 * 1024 * 1024
CHUNK = 256 * 1024
# Stands for a line that is over the limit, or was torn off in the middle.
UNREADABLE = b"{unreadable"


def _finite(literal: str) -> float | None:
    """Python would write the others back as `Infinity` or `NaN`, which is not JSON."""
    return number if math.isfinite(number := float(literal)) else None


_decode = json.JSONDecoder(parse_float=_finite, parse_constant=_finite).decode


def text(value: Any) -> str:
    return value if isinstance(value, str) else ""


def mapping(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def parse(line: bytes) -> Json:
    """The line's object, or an empty one if it holds anything else."""
    try:
        return mapping(_decode(line.decode(errors="replace")))
    except (ValueError, RecursionError):
        return {}


class Tail:
    """Whole lines, a chunk at a time. An unfinished line stays on disk, not in memory."""

    def __init__(self, offset: int = 0) -> None:
        self.offset = self._line_start = offset
        self.lines_too_long = 0

    def read(self, descriptor: int) -> list[bytes]:
        start = self.offset
        chunk = os.pread(descriptor, CHUNK, start)
        self.offset += len(chunk)
        *lines, rest = chunk.split(b"\n")
        if lines:
            if self._line_start < start:
                lines[0] = self._line_until(descriptor, start + len(lines[0]))
            self._line_start = self.offset - len(rest)
        return lines

    def read_available(self, descriptor: int) -> Iterator[list[bytes]]:
        size = os.fstat(descriptor).st_size
        for _ in range(self.offset, size, CHUNK):
            yield self.read(descriptor)

    def read_unfinished(self, descriptor: int) -> bytes:
        """The last line, once the writer is gone and its newline will never come."""
        line = self._line_until(descriptor, self.offset)
        self._line_start = self.offset
        return UNREADABLE if line.startswith(b"{") and not parse(line) else line

    def _line_until(self, descriptor: int, end: int) -> bytes:
        if end - self._line_start > LINE_LIMIT:
            self.lines_too_long += 1
            return UNREADABLE
        return os.pread(descriptor, end - self._line_start, self._line_start)


def read_lines(path: Path) -> Iterator[list[bytes]]:
    with path.open("rb", buffering=0) as file:
        tail = Tail()
        yield from tail.read_available(file.fileno())
        yield [tail.read_unfinished(file.fileno())]


def read_backwards(descriptor: int, end: int) -> Iterator[bytes]:
    """The lines before offset `end`, last first. The first is what follows the last newline."""
    line_end = end
    for stop in range(end, 0, -CHUNK):
        start = max(0, stop - CHUNK)
        first, *lines = os.pread(descriptor, stop - start, start).split(b"\n")
        if lines:
            yield _between(descriptor, stop - len(lines.pop()), line_end)
            yield from reversed(lines)
            line_end = start + len(first)
    yield _between(descriptor, 0, line_end)


def _between(descriptor: int, start: int, end: int) -> bytes:
    return os.pread(descriptor, end - start, start) if end - start <= LINE_LIMIT else b""
