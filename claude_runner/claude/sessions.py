"""Claude's saved sessions: finding their transcripts, and one run at a time in each."""

import os
import re
from contextlib import suppress
from pathlib import Path

from claude_runner.claude.jsonl import parse, read_lines
from claude_runner.runs import locks
from claude_runner.runs.errors import Refusal
from claude_runner.runs.files import Json, replace_file

CONFIG_VARIABLE = "CLAUDE_CONFIG_DIR"


def config_directory(variable: str | None) -> Path:
    """Where Claude keeps sessions and settings when `CLAUDE_CONFIG_DIR` has this value."""
    return Path(os.path.abspath(variable or os.path.expanduser("~/.claude")))


def new_session_id() -> str:
    # The uuid module would add a millisecond or two to every start.
    digits = os.urandom(16).hex()
    return f"{digits[:8]}-{digits[8:12]}-4{digits[13:16]}-8{digits[17:20]}-{digits[20:]}"


def is_session_id(text: str) -> bool:
    return bool(re.fullmatch(r"[\w-]{1,100}", text, re.ASCII))


def is_message(row: Json) -> bool:
    return row.get("type") in ("user", "assistant")


class Session:
    def __init__(self, config_dir: Path, session_id: str) -> None:
        if not is_session_id(session_id):
            raise Refusal(f"{session_id!r} is not a session id")
        self.id = session_id
        self.config_dir = config_dir
        self._lock = config_dir / "claude-runner/sessions" / f"{session_id}.lock"
        self._last_run = self._lock.with_suffix(".run")
        self._transcript: Path | None = None

    def transcript(self) -> Path | None:
        if not self._transcript:
            self._transcript = _find_under(self.config_dir, f"{self.id}.jsonl")
        return self._transcript

    def subagents(self) -> Path | None:
        transcript = self.transcript()
        home = transcript.with_suffix("") if transcript else _find_under(self.config_dir, self.id)
        return home and home / "subagents"

    def is_resumable(self) -> bool:
        """Claude makes the file before it has a message to put in it, and cannot resume that."""
        with suppress(OSError):
            if path := self.transcript():
                return any(is_message(parse(it)) for lines in read_lines(path) for it in lines)
        return False

    def hold(self) -> int:
        """Take the session's lock. Raises OSError if the config directory is not writable."""
        self._lock.parent.mkdir(0o700, parents=True, exist_ok=True)
        descriptor = os.open(self._lock, os.O_RDWR | os.O_CREAT, 0o600)
        if not locks.try_lock(descriptor):
            os.close(descriptor)
            raise Refusal(
                f"session {self.id} is in use by {self.last_run() or 'another run'}; "
                "wait for it, stop it, or branch with --fork"
            )
        return descriptor

    def last_run(self) -> Path | None:
        try:
            return Path(os.fsdecode(self._last_run.read_bytes()))
        except OSError:
            return None

    def record_run(self, directory: Path) -> None:
        replace_file(self._last_run, os.fsencode(directory))


def _find_under(config_dir: Path, name: str) -> Path | None:
    projects = config_dir / "projects"
    with suppress(OSError):
        for project in os.listdir(projects):
            if os.access(f"{projects}/{project}/{name}", os.F_OK):
                return projects / project / name
    return None


def latest_session_id(config_dir: Path, workspace: str) -> str | None:
    """The session that `claude --continue` would pick in `workspace`."""
    encoded = re.sub(r"[^A-Za-z0-9]", lambda it: "-" * (1 + (ord(it[0]) > 0xFFFF)), workspace)
    pattern = encoded if len(encoded) <= 200 else f"{encoded[:200]}-*"
    transcripts = config_dir.glob(f"projects/{pattern}/*.jsonl")
    for path in sorted(transcripts, key=lambda path: path.stat().st_mtime, reverse=True):
        rows = (parse(line) for lines in read_lines(path) for line in lines)
        # `a.b` and `a-b` share a project directory.
        if next(filter(is_message, rows), {}).get("cwd") == workspace:
            return path.stem
    return None
