"""Which session a run belongs to, and what it inherits from that session's earlier run."""

import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from claude_runner.claude.sessions import CONFIG_VARIABLE, Session, config_directory, new_session_id
from claude_runner.runs import locks
from claude_runner.runs.directory import RunDirectory
from claude_runner.runs.errors import Refusal
from claude_runner.runs.files import Json
from claude_runner.runs.listing import find_run
from claude_runner.runs.status import is_live, read_status
from claude_runner.starting.request import Request


class Parent(NamedTuple):
    status: Json
    record: Json

    @classmethod
    def read(cls, path: Path) -> "Parent":
        return cls(read_status(path), RunDirectory(path).read_record())


class Lineage(NamedTuple):
    # The value of CLAUDE_CONFIG_DIR that Claude gets.
    config_variable: str | None
    session: Session
    # None if the config directory cannot be written.
    session_lock: int | None
    # The same as `session` but for a fork.
    resumed: Session | None
    parent: Parent | None
    # The last run of `session` until now.
    previous_run: Path | None


def trace(request: Request) -> Lineage:
    variable = os.environ.get(CONFIG_VARIABLE) or None
    variable = variable and os.path.abspath(variable)
    parent, resumed_id = None, request.session
    if request.continue_run is not None:
        parent = Parent.read(find_run(request.continue_run, request.options.get("run_root")))
        variable, resumed_id = _config_variable_of(parent), parent.status["session_id"]
    config_dir = config_directory(variable)
    resumed = None if resumed_id is None else Session(config_dir, resumed_id)
    if resumed and not request.fork:
        session = resumed
    else:
        session = Session(config_dir, request.session_id or new_session_id())
        if request.session_id and session.transcript():
            raise Refusal(f"session {session.id} exists already; resume it, or choose another id")
    if resumed and not (parent and is_live(parent.status) and not request.fork):
        _require_resumable(resumed, parent)
    lock = None
    with suppress(OSError):
        lock = session.hold()
    # Read under the lock, or we might inherit from a run that another has just followed.
    latest = None
    if resumed and (path := resumed.last_run()):
        with suppress(Refusal):
            # A --run-dir may have been removed, and used again for another session.
            if (found := Parent.read(path)).status["session_id"] == resumed.id:
                latest = found
    if session is resumed:
        for earlier in filter(None, (parent, latest)):
            _require_gone(earlier.status)
    return Lineage(variable, session, lock, resumed, parent or latest, session.last_run())


def _config_variable_of(parent: Parent) -> str | None:
    """Setting the variable to its default would move other files, so do it only if HOME moved."""
    variable, path = parent.record["config_dir"], parent.record["config_path"]
    return None if not variable and str(config_directory(None)) == path else str(path)


def _require_resumable(session: Session, parent: Parent | None) -> None:
    if not session.is_resumable():
        subject = f"run {parent.status['run_id']} has no session" if parent else "no session"
        raise Refusal(
            f"{subject} to resume: {session.id} is not in {session.config_dir}; start anew"
        )


def _require_gone(status: Json) -> None:
    directory = RunDirectory(Path(status["run_dir"]))
    if is_live(status):
        raise Refusal(f"{directory.path} still holds the session; wait, stop it, or use --fork")
    if status["state"] == "lost" and locks.is_held(directory.events):
        raise Refusal(f"Claude outlived a lost run; first run: claude-runner stop {directory.path}")
