"""status.json: its fields, and reading it so that a dead run never says `running`."""

import errno
import json
import os
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from claude_runner.runs import locks
from claude_runner.runs.directory import FORMAT, STATUS_FILE, RunDirectory
from claude_runner.runs.errors import Refusal
from claude_runner.runs.files import Json
from claude_runner.runs.verdicts import LIVE_STATES, LOST, STATES, Verdict

FIELDS = (
    *("format", "run_id", "run_dir", "mode", "name"),
    *("state", "reason", "message", "health", "exit_code"),
    *("session_id", "resumable", "parent_run", "workspace", "source_workspace"),
    *("host", "pid", "supervisor_pid", "started_at", "updated_at", "ended_at"),
    *("elapsed_seconds", "idle_seconds", "progress_source", "activity", "preflight", "routing"),
    *("cost_usd", "usage", "session_cost_usd", "num_turns", "tool_counts", "tools_failed"),
    *("permission_denials", "structured_output", "children", "changed_files"),
    *("final_is_partial", "verify", "rate_limit", "result_subtype", "warnings"),
)
# Covers clocks that differ, attribute caches, and a supervisor that is busy finishing.
_OTHER_HOST_SLACK_SECONDS = 120
# These say something about the reader, and nothing about the run.
_SHORTAGES = (errno.EMFILE, errno.ENFILE, errno.ENOMEM)


def timestamp(epoch: float | None = None) -> str:
    moment = datetime.now(UTC) if epoch is None else datetime.fromtimestamp(epoch, UTC)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def age(stamp: str) -> float:
    return (datetime.now(UTC) - datetime.fromisoformat(stamp)).total_seconds()


def new_status(**known: object) -> Json:
    now = timestamp()
    return {
        **dict.fromkeys(FIELDS),
        "format": FORMAT,
        "state": "starting",
        "health": "active",
        "message": "The run is starting; wait with monitor.sh.",
        "host": os.uname().nodename,
        "started_at": now,
        "updated_at": now,
        "warnings": [],
        **known,
    }


def is_live(status: Json) -> bool:
    return status["state"] in LIVE_STATES


def is_local(status: Json) -> bool:
    return bool(status["host"] == os.uname().nodename)


def with_verdict(status: Json, verdict: Verdict) -> Json:
    return {**status, **verdict._asdict(), "health": None}


def add_warning(status: Json, code: str, message: str) -> None:
    others = [warning for warning in status["warnings"] if warning["code"] != code]
    status["warnings"] = [*others, {"code": code, "message": message}]


def read_stored(path: str | Path) -> Json:
    """The status as its last writer left it."""
    try:
        with open(os.path.join(path, STATUS_FILE), "rb", buffering=0, opener=_never_block) as file:
            stored = json.loads(file.read())
        if stored["format"] > FORMAT:
            raise Refusal(f"{path} has format {stored['format']}; upgrade claude-runner to read it")
        age(stored["updated_at"])
        named = isinstance(stored["run_id"], str) and isinstance(stored["started_at"], str)
        if named and stored["state"] in STATES:
            return {**dict.fromkeys(FIELDS), **stored, "run_dir": str(path)}
    except Refusal:
        raise
    except OSError as error:
        if error.errno in _SHORTAGES:
            raise
        raise Refusal(f"{path} is not a run: {STATUS_FILE}: {error.strerror}") from None
    except (ValueError, LookupError, TypeError, RecursionError):
        pass
    raise Refusal(f"{path} is not a run: {STATUS_FILE} is damaged")


def _never_block(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_NONBLOCK)


def read_status(path: str | Path) -> Json:
    """The true status: a run that nobody supervises any more is `lost`."""
    status = read_stored(path)
    if not is_live(status):
        return status
    directory = RunDirectory(Path(path))
    if locks.is_held(directory.lock):
        return status
    # The run may have ended, and freed its lock, since the first read.
    status = read_stored(path)
    if not is_live(status) or _beats_on_another_host(directory, status):
        return status
    return with_verdict(status, LOST)


def _beats_on_another_host(directory: RunDirectory, status: Json) -> bool:
    """Not every shared filesystem shares locks, so from afar a free lock proves nothing."""
    if is_local(status):
        return False
    allowance = _OTHER_HOST_SLACK_SECONDS
    with suppress(Refusal):
        allowance += 3 * directory.read_record()["options"]["heartbeat"]
    return age(status["updated_at"]) < allowance
