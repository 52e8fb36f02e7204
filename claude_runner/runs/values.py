"""Readers for option values, from flags, batch files and Python alike. Each raises ValueError."""

import json
import math
import os
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

Reader = Callable[[Any], Any]

_SECONDS_IN = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}
# Linux refuses to start a program with a longer argument.
ARGUMENT_LIMIT = 128 * 1024 - 1


def text(value: Any) -> str:
    if not isinstance(value, str):
        raise ValueError(f"expected text, got {value!r}")
    if "\0" in value:
        raise ValueError("text with a NUL character cannot be passed on")
    if len(os.fsencode(value)) > ARGUMENT_LIMIT:
        raise ValueError("longer than the 128 KiB that one argument can hold")
    return value


def word(value: Any) -> str:
    if not text(value).strip():
        raise ValueError("the value is empty")
    return str(value)


def path(value: Any) -> str:
    return os.path.expanduser(word(os.fspath(value) if isinstance(value, os.PathLike) else value))


def switch(value: Any) -> bool:
    if not isinstance(value, bool):
        raise ValueError(f"expected true or false, got {value!r}")
    return value


def seconds(value: Any) -> float:
    if match := re.fullmatch(r"(\d{1,9}\.?\d*|\.\d+)([smhd]?)", str(value).strip()):
        return float(match[1]) * _SECONDS_IN[match[2]]
    raise ValueError(f"expected seconds or a time such as 90s, 5m or 1.5h, got {value!r}")


def positive_seconds(value: Any) -> float:
    if not (amount := seconds(value)):
        raise ValueError("must be more than 0")
    return amount


def count(value: Any) -> int:
    if not re.fullmatch(r"0*[1-9]\d{0,8}", str(value)):
        raise ValueError(f"expected a whole number above 0, got {value!r}")
    return int(value)


def dollars(value: Any) -> float:
    with suppress(ValueError):
        if 0 < (amount := float(str(value))) < math.inf:
            return amount
    raise ValueError(f"expected an amount above 0, got {value!r}")


def schema(value: Any) -> str:
    """Empty text is no schema, which is how a continuation drops one."""
    if value == "":
        return ""
    if isinstance(value, dict):
        return text(json.dumps(value))
    try:
        if isinstance(json.loads(text(value)), dict):
            return str(value)
    except json.JSONDecodeError as error:
        raise ValueError(f"not JSON ({error})") from None
    raise ValueError("expected a JSON object")


def one_of(*choices: str) -> Reader:
    def read(value: Any) -> str:
        if value not in choices:
            raise ValueError(f"expected one of {', '.join(choices)}, got {value!r}")
        return str(value)

    return read
