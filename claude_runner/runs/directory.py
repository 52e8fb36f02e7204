"""The files of one run, and how a directory becomes a run."""

import errno
import fcntl
import json
import os
import shlex
import time
from contextlib import suppress
from pathlib import Path

from claude_runner.runs.errors import Refusal
from claude_runner.runs.files import Json, replace_file, replace_json, replace_text
from claude_runner.runs.invocation import own_command

FORMAT = 1
STATUS_FILE = "status.json"
_RESERVE_BYTES = 32 * 1024


def new_run_id() -> str:
    return time.strftime("%Y%m%d-%H%M%S-", time.gmtime()) + os.urandom(4).hex()


class RunDirectory:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.status = path / STATUS_FILE
        self.record = path / "run.json"
        self.prompt = path / "prompt.txt"
        self.command = path / "command.txt"
        self.events = path / "events.jsonl"
        self.stderr = path / "stderr.log"
        self.final = path / "final.md"
        self.diff = path / "workspace.diff"
        self.child_reports = path / "child-reports"
        self.verify_log = path / "verify.log"
        self.crash_log = path / "supervisor.log"
        self.lock = path / ".lock"
        self.stop_request = path / ".stop"
        # Made before Claude starts, so its absence proves that the prompt was never sent.
        self.prompt_sent = path / ".sent"
        # Needed only while the run lives.
        self.scratch = path / ".scratch"
        self._claimed: os.stat_result | None = None

    def check_unused(self) -> None:
        with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
            if os.listdir(self.path):
                raise self._used()

    def claim(self) -> int:
        """Make the directory ours alone. Returns the descriptor that holds its lock."""
        self.path.parent.mkdir(0o700, parents=True, exist_ok=True)
        self.path.mkdir(0o700, exist_ok=True)
        self.check_unused()
        try:
            lock = os.open(self.lock, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600)
        except FileExistsError:
            raise self._used() from None
        fcntl.flock(lock, fcntl.LOCK_EX)
        self._claimed = os.fstat(lock)
        return lock

    def is_removed(self) -> bool:
        """Whether the directory that we claimed is gone. Another run may have its path by now."""
        try:
            return bool(self._claimed and not os.path.samestat(self._claimed, self.lock.stat()))
        except OSError:
            return True

    def check_not_removed(self) -> None:
        if self.is_removed():
            raise OSError(errno.ENOENT, "it was removed")

    def fill(self, prompt: str, command: list[str], record: Json) -> None:
        """Write all that precedes status.json, which is what makes the directory a run."""
        self.path.chmod(0o700)
        self.child_reports.mkdir(0o700)
        self.scratch.mkdir(0o700)
        # Freed at the end, so that a disk that filled meanwhile still takes the verdict.
        (self.scratch / "reserve").write_bytes(bytes(_RESERVE_BYTES))
        self.events.touch(0o600)
        self.stderr.touch(0o600)
        replace_text(self.prompt, prompt)
        replace_file(self.command, os.fsencode(shlex.join(command) + "\n"))
        replace_json(self.record, {"format": FORMAT, **record})
        self._write_script("monitor.sh", "wait")
        self._write_script("continue.sh", "resume", "--continue-run")

    def read_record(self) -> Json:
        try:
            record = json.loads(self.record.read_bytes())
            if isinstance(record["options"], dict):
                return dict(record)
        except (OSError, ValueError, LookupError, TypeError):
            pass
        raise Refusal(f"{self.record} is missing or damaged")

    def read_answer(self) -> str | None:
        try:
            return self.final.read_bytes().decode(errors="replace")
        except FileNotFoundError:
            return None

    def _write_script(self, name: str, *arguments: str) -> None:
        command = shlex.join([*own_command(), *arguments, str(self.path)])
        replace_file(self.path / name, os.fsencode(f'#!/bin/sh\nexec {command} "$@"\n'), 0o700)

    def _used(self) -> Refusal:
        return Refusal(f"--run-dir: {self.path} is not empty; name a new directory")
