from typing import NamedTuple

from claude_runner.claude.command import Command
from claude_runner.runs.directory import RunDirectory
from claude_runner.runs.files import Json
from claude_runner.workspace.tracker import OwnFiles


class Plan(NamedTuple):
    """A run that has its directory and its locks, and only needs starting."""

    directory: RunDirectory
    # The content of run.json and the first status.json.
    record: Json
    status: Json
    command: Command
    own_files: OwnFiles
    run_lock: int
    session_lock: int | None
    # Kept open so that no new file can reuse the inodes in `own_files`.
    pinned: list[int]
