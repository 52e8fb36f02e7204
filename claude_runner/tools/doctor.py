"""Checking that runs can work here."""

import os
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from claude_runner.api import launch
from claude_runner.runs.errors import Refusal
from claude_runner.runs.files import Json, duration, one_line
from claude_runner.runs.listing import run_root
from claude_runner.runs.options import default_of

_VERSION_SECONDS = 10
_SMOKE_SECONDS = 120


class Check(NamedTuple):
    name: str
    ok: bool
    detail: str


def examine(options: Json, *, smoke: bool) -> Iterator[Check]:
    yield _version("cli", options.get("claude_bin") or default_of("claude_bin"), "no run can start")
    signed_in = _sign_in(options)
    yield signed_in
    yield _run_root(run_root(options.get("run_root")))
    yield _version("git", "git", "runs will have no workspace.diff")
    if smoke:
        yield _smoke(options) if signed_in.ok else Check("smoke", False, "not tried: no sign-in")


def _version(name: str, program: str, consequence: str) -> Check:
    try:
        command = [program, "--version"]
        output = subprocess.check_output(
            command, stdin=subprocess.DEVNULL, timeout=_VERSION_SECONDS
        )
    except (OSError, subprocess.SubprocessError) as error:
        return Check(name, False, f"{error}; {consequence}")
    return Check(name, True, one_line(output.decode(errors="replace")))


def _sign_in(options: Json) -> Check:
    """A dry run, so that the answer is the one that a real run would get."""
    with tempfile.TemporaryDirectory() as scratch:
        status = launch(**options, prompt="unsent", dry_run=True, run_dir=scratch).wait()
    if status["preflight"]["status"] == "authenticated":
        return Check("sign-in", True, f"{status['preflight']['auth_method']} (present, not tried)")
    problems = [it["message"] for it in status["warnings"]] or [status["message"]]
    return Check("sign-in", False, " ".join(problems))


def _run_root(root: Path) -> Check:
    nearest = next(path for path in (root, *root.parents) if os.path.exists(path))
    try:
        with tempfile.TemporaryFile(dir=nearest):
            return Check("run root", True, str(root))
    except OSError as error:
        return Check("run root", False, f"{root}: {error.strerror}; use another --run-root")


def _smoke(options: Json) -> Check:
    try:
        status = launch(
            **options,
            prompt="Reply with the single word OK.",
            name="doctor --smoke",
            read_only=True,
            no_tools=True,
            no_session_persistence=True,
            timeout=_SMOKE_SECONDS,
        ).wait()
    except Refusal as refusal:
        return Check("smoke", False, str(refusal))
    if status["state"] != "finished":
        return Check("smoke", False, f"{status['message']} ({status['run_dir']})")
    model, took = status["routing"]["resolved_model"], duration(status["elapsed_seconds"])
    return Check("smoke", True, f"{model} answered in {took}")
