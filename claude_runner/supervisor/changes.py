"""Watching the workspace from a thread, so that a slow git never holds up the loop."""

import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from claude_runner.runs.directory import RunDirectory
from claude_runner.workspace.git import Git, GitError
from claude_runner.workspace.tracker import Change, OwnFiles, Tracker


class Changes:
    def __init__(self, directory: RunDirectory, done: Callable[[], object] = lambda: None) -> None:
        self._directory, self._done = directory, done
        self._home = directory.scratch / "workspace"
        self._cancelled = threading.Event()
        self.tracker: Tracker | None = None
        self.busy = False
        # Epoch seconds of the change that the last look found.
        self.changed_at: float | None = None
        self.change: Change | None = None
        self.problem: str | None = None

    def begin(self, workspace: str, own: OwnFiles) -> None:
        def job() -> None:
            repository = Git(Path(workspace), self._cancelled).locate()
            self.tracker = Tracker.begin(repository, self._home, own, self._cancelled)

        self._in_background(job)

    def look(self) -> None:
        def job() -> None:
            self.changed_at = self.tracker.look() if self.tracker else None

        self.changed_at = None
        self._in_background(job)

    def write_diff(self) -> None:
        self._in_background(self._write_diff)

    def take_over(self) -> None:
        """Write the diff for a supervisor that died, from the state that it left."""
        try:
            for stale in self._home.rglob("*.lock"):
                stale.unlink()
            self.tracker = Tracker.open(self._home)
            self._write_diff()
        except (GitError, OSError) as error:
            self.problem = str(error)

    def cancel(self) -> None:
        self._cancelled.set()

    def _write_diff(self) -> None:
        if self.tracker:
            self.tracker.look()
            draft = self._directory.scratch / "diff"
            with draft.open("wb") as patch:
                self.change = self.tracker.change(patch)
            draft.replace(self._directory.diff)
            self.problem = None

    def _in_background(self, job: Callable[[], None]) -> None:
        def run() -> None:
            try:
                self._directory.check_not_removed()
                job()
            except (GitError, OSError) as error:
                self.problem = str(error)
            finally:
                self.busy = False
                with suppress(OSError):
                    self._done()

        self.busy = True
        threading.Thread(target=run, daemon=True).start()
