"""The Python API. It never forks, and installs no signal handler, in the caller's process."""

import json
import os
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Unpack

from claude_runner.runs import locks, values
from claude_runner.runs.directory import RunDirectory
from claude_runner.runs.errors import Refusal
from claude_runner.runs.files import Json
from claude_runner.runs.invocation import own_command
from claude_runner.runs.listing import find_run
from claude_runner.runs.options import Options, PathLike, Seconds, read_options, read_value
from claude_runner.runs.status import is_live, read_status, with_verdict
from claude_runner.runs.verdicts import storage_error
from claude_runner.runs.waiting import as_they_end

__all__ = ["Options", "Refusal", "Run", "launch"]

_DAY = 86400
# Preflight, the diff and the sweep take time beyond the run's own deadline.
_SLACK_SECONDS = 300


class Run:
    """Any run, by its directory, its id, or a unique prefix of its id."""

    def __init__(self, run: PathLike, *, run_root: PathLike | None = None) -> None:
        self.directory: Path = find_run(run, run_root)
        self._files = RunDirectory(self.directory)
        self._last_seen = read_status(self.directory)

    def __repr__(self) -> str:
        return f"Run({str(self.directory)!r})"

    def status(self) -> Json:
        """The content of status.json, but `lost` if nobody supervises the run any more."""
        try:
            status = read_status(self.directory)
        except Refusal:
            status = None
        if not status or status["run_id"] != self._last_seen["run_id"]:
            return with_verdict(self._last_seen, storage_error("it was removed or damaged"))
        if status["state"] == "lost":
            from claude_runner.supervisor.recovery import settle_lost

            status = settle_lost(self._files, status)
        self._last_seen = status
        return status

    def wait(self, timeout: Seconds | None = None) -> Json:
        """The terminal status. Raises TimeoutError, and leaves the run alone, if there is none."""
        if isinstance(timeout, str):
            timeout = float(read_value("timeout", values.seconds, timeout))
        for _ in ending([self], timeout):
            return self.status()
        raise TimeoutError(f"{self.directory} is still running")

    def answer(self) -> str | None:
        """The text of final.md, or None while the run is live."""
        return None if is_live(self.status()) else self._files.read_answer()

    def events(self) -> Iterator[Json]:
        """Each object of Claude's stream so far."""
        from claude_runner.claude.jsonl import parse, read_lines

        for lines in read_lines(self._files.events):
            yield from filter(None, map(parse, lines))

    def request_stop(self) -> None:
        """Ask the run to stop, without waiting for it."""
        if is_live(self.status()):
            try:
                self._files.stop_request.touch(0o600)
            except OSError as error:
                raise Refusal(f"cannot stop {self.directory}: {error.strerror}") from None

    def stop(self) -> Json:
        """End the run and all of its processes. Returns the terminal status."""
        self.request_stop()
        status = self.wait()
        if status["state"] == "lost":
            from claude_runner.supervisor.recovery import sweep_lost

            status = sweep_lost(self._files, status)
            if locks.is_held(self._files.events):
                raise Refusal(f"Claude outlived {self.directory}, out of reach from here")
        return status

    def resume(self, *, fork: bool = False, **options: Unpack[Options]) -> "Run":
        """Go on with this run's session, in a new run that inherits its options."""
        request = {"mode": "resume", "continue_run": str(self.directory), "fork": fork}
        return start_detached({**request, "options": read_options(options)})

    def _patience(self) -> float:
        try:
            options = self._files.read_record()["options"]
        except Refusal:
            return _DAY
        timeout: float = options["timeout"]
        return timeout + options["term_grace"] + _SLACK_SECONDS if timeout else _DAY


def launch(**options: Unpack[Options]) -> Run:
    """Start a run that outlives this process. Raises Refusal, with the cause, on bad options."""
    return start_detached({"mode": "run", "options": read_options(options)})


def ending(runs: Sequence[Run], timeout: float | None) -> Iterator[Run]:
    """Each run as it ends. By default, waits until well past the latest of their deadlines."""
    by_files = {run._files: run for run in runs}
    if timeout is None:
        timeout = max(run._patience() for run in runs)
    return (by_files[files] for files in as_they_end(list(by_files), timeout))


def start_detached(request: Json, holding: Sequence[int] = ()) -> Run:
    """Have a launcher process start the run. It shares the locks in `holding` until it has."""
    if request["options"].get("prompt_file") == "-":
        raise Refusal("prompt_file: only the command line reads standard input")
    if not isinstance(request["options"].get("prompt", ""), str):
        raise Refusal("prompt: expected text")
    reader, writer = os.pipe()
    with open(reader, "rb") as replies:
        try:
            launcher = subprocess.Popen(
                [*own_command(), "_launch", str(writer)],
                stdin=subprocess.PIPE,
                pass_fds=(writer, *holding),
                # The caller's Ctrl-C must not hit a launch that is half done.
                start_new_session=True,
            )
        finally:
            os.close(writer)
        launcher.communicate(json.dumps(request).encode())
        reply = json.loads(replies.readline() or "{}")
    if "run_dir" not in reply:
        raise Refusal(reply.get("refusal", f"the launcher exited with {launcher.returncode}"))
    return Run(reply["run_dir"])
