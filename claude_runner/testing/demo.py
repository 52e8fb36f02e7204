"""`claude-runner demo`: launch, wait, continue and a stall, on the real CLI."""

import os
import shlex
import shutil
import subprocess
import tempfile
import textwrap
from collections.abc import Callable
from pathlib import Path

from claude_runner.runs.errors import Refusal
from claude_runner.runs.invocation import own_command
from claude_runner.runs.status import read_status
from claude_runner.testing.api import ScriptedApi, texts
from claude_runner.testing.replies import Json, Message, hang, say, use
from claude_runner.testing.sandbox import Sandbox, bundled_claude

_FIX = "Fix the typo in greeting.txt"
_RECALL = "What did I ask you before?"
_HANG = "Write the release notes"
_COMMAND_SECONDS = 60


def play(claude_bin: str | None, show: Callable[[str], None]) -> bool:
    """Returns whether each run ended as it should."""
    named = claude_bin or os.environ.get("CLAUDE_BIN")
    if not (claude := shutil.which(named or bundled_claude())):
        raise Refusal(f"--claude-bin: cannot run {named}")
    root = Path(tempfile.mkdtemp(prefix="claude-runner-demo-")).resolve()
    show(
        "The CLI is the real Claude Code. The model is scripted, on loopback: no sign-in, no spend."
    )
    with ScriptedApi() as api:
        sandbox = Sandbox(root, api.url, Path(claude).absolute())
        _script(api, sandbox.workspace / "greeting.txt")
        stage = _Stage(sandbox, show)
        states = [stage.edit_and_continue(), stage.stall()]
    show(f"\nThe run directories are in {sandbox.runs}")
    return states == ["finished finished", "stalled"]


def _script(api: ScriptedApi, greeting: Path) -> None:
    def recall(request: Json) -> Message:
        remembered = any(_FIX in texts(message) for message in request["messages"])
        return say(f"You asked: {_FIX}." if remembered else "I have no earlier turn.")

    api.script(
        _FIX,
        use("Read", file_path=str(greeting)),
        use("Edit", file_path=str(greeting), old_string="Helo", new_string="Hello"),
        say('Fixed: "Helo" is now "Hello".'),
    )
    api.script(_RECALL, recall)
    api.script(_HANG, hang("Release notes: the greeting is now spelled"))


class _Stage:
    def __init__(self, sandbox: Sandbox, show: Callable[[str], None]) -> None:
        self._sandbox, self._show = sandbox, show

    def edit_and_continue(self) -> str:
        self._show("\n1. Launch in the background, wait, and read the answer and the diff.")
        run = self._launch(
            "claude-runner", "run", "--permission-mode", "acceptEdits", "--prompt", _FIX
        )
        first = self._finish(run, "final.md", "workspace.diff")
        self._show("\n2. Continue the same session.")
        follow_up = self._launch(str(run / "continue.sh"), "--prompt", _RECALL)
        return f"{first} {self._finish(follow_up, 'final.md')}"

    def stall(self) -> str:
        self._show("\n3. The model hangs in mid-sentence. The run is stopped and its text is kept.")
        run = self._launch("claude-runner", "run", "--stall-timeout", "2", "--prompt", _HANG)
        return self._finish(run, "final.md")

    def _launch(self, program: str, *arguments: str) -> Path:
        shown = program if program == "claude-runner" else f"$RUN/{Path(program).name}"
        self._show(f"$ RUN=$({shown} {shlex.join(arguments)} --detach)")
        command = own_command() if program == "claude-runner" else [program]
        done = self._call([*command, *arguments, "--detach"])
        if done.returncode:
            raise Refusal(f"the demo's run did not start: {done.stderr.strip()}")
        return Path(done.stdout.rstrip("\n"))

    def _finish(self, run: Path, *files: str) -> str:
        self._show("$ $RUN/monitor.sh")
        self._print(self._call([str(run / "monitor.sh")]).stdout.replace(str(run), "$RUN"))
        for name in files:
            self._show(f"$ cat $RUN/{name}")
            self._print((run / name).read_text("utf-8") if (run / name).exists() else "(absent)")
        return str(read_status(run)["state"])

    def _call(self, command: list[str]) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            command,
            cwd=self._sandbox.workspace,
            env=self._sandbox.environment,
            capture_output=True,
            text=True,
            timeout=_COMMAND_SECONDS,
            check=False,
        )

    def _print(self, text: str) -> None:
        self._show(textwrap.indent(text.rstrip("\n"), "  "))
