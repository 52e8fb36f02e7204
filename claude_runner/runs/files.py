"""Writing files that others read at any moment, and text that others display."""

import json
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

Json = dict[str, Any]

# C0 and C1 controls but tab and newline, bidirectional overrides, and lone surrogates.
_CONTROL = r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]"


def replace_file(path: Path, content: bytes, mode: int = 0o600) -> None:
    draft = path.with_name(f".{os.urandom(6).hex()}.tmp")
    try:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            file.write(content)
        draft.replace(path)
    except OSError:
        with suppress(OSError):
            draft.unlink()
        raise


def replace_text(path: Path, text: str) -> None:
    replace_file(path, text.encode(errors="replace"))


def replace_json(path: Path, value: object) -> None:
    replace_text(path, json.dumps(value, indent=2) + "\n")


def printable(text: str) -> str:
    """The text with control characters spelled out, so that a terminal shows and never obeys it."""
    return re.sub(_CONTROL, lambda match: ascii(match[0])[1:-1], text)


def single_line(text: str) -> str:
    return printable(text).replace("\n", "\\n").replace("\t", " ")


def one_line(text: str, width: int = 120) -> str:
    line = " ".join(text[: width * 4].split())
    return line if len(line) <= width else line[: width - 3] + "..."


def some_of(names: list[str], most: int = 5) -> str:
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def duration(seconds: float) -> str:
    if seconds < 60:
        return f"{round(seconds, 1):g}s"
    minutes = int(seconds // 60)
    if minutes < 60:
        return f"{minutes}m{int(seconds % 60):02}s"
    return f"{minutes // 60}h{minutes % 60:02}m"
