"""Running the preflight probe."""

import math
import os
import subprocess

from claude_runner.claude import preflight
from claude_runner.runs.rerun import rerun_command
from claude_runner.supervisor import platform
from claude_runner.supervisor.loop import Loop
from claude_runner.supervisor.plan import Plan

_OUTPUT_LIMIT = 1024 * 1024
# How long after its exit the probe's output may still arrive, should a grandchild hold the pipe.
_LAST_WORDS_SECONDS = 0.2


class Probe:
    def __init__(self, plan: Plan, loop: Loop) -> None:
        self._plan, self._clock = plan, loop.clock
        self._seconds: float = plan.record["options"]["preflight_timeout"]
        self.deadline = loop.clock.now + self._seconds
        # In memory only, since it names the account.
        self._output = b""
        self._complete = False
        self._exited_at = math.inf
        self._failure: preflight.Preflight | None = None
        # macOS hides the keychain from a process without a terminal.
        on_terminal = platform.is_portable()
        reader, writer = os.openpty() if on_terminal else os.pipe()
        command = plan.command
        try:
            streams = (writer if on_terminal else subprocess.DEVNULL, writer, writer)
            self._child = loop.spawn(
                command.probe(), command.workspace, command.environment, streams
            )
            loop.read(reader, self._receive)
        except OSError as error:
            self._failure = preflight.cli_missing(command.executable, error)
        os.close(writer)

    def answer(self) -> preflight.Preflight | None:
        if self._failure:
            return self._failure
        now, exit_code = self._clock.now, self._child.returncode
        if exit_code is None:
            return preflight.timed_out(self._seconds) if now >= self.deadline else None
        self._exited_at = min(self._exited_at, now)
        if not self._complete and now < self._exited_at + _LAST_WORDS_SECONDS:
            return None
        rerun = rerun_command(self._plan.directory, self._plan.record, self._plan.status)
        return preflight.interpret(
            self._output, exit_code, platform.sandbox_hides_keychain(), rerun
        )

    def _receive(self, piece: bytes) -> None:
        self._complete = not piece
        if len(self._output) < _OUTPUT_LIMIT:
            self._output += piece
