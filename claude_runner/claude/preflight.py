"""What the answer of `claude auth status` means. Only a clear yes launches."""

import json
import re
import shlex
from typing import NamedTuple

from claude_runner.claude.jsonl import mapping, text
from claude_runner.runs.files import Json, duration
from claude_runner.runs.verdicts import Verdict, ended

_ESCAPE_SEQUENCE = r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(?:\x07|\x1b\\)|[ -/]*[0-~])"
_STORE_TROUBLE = r"(?i)key ?chain|credential[ _-]?stor"


class Preflight(NamedTuple):
    # None if the run may launch.
    failure: Verdict | None
    auth_method: str | None = None

    @property
    def status(self) -> str | None:
        return self.failure.reason if self.failure else "authenticated"


def cli_missing(executable: str, error: OSError) -> Preflight:
    advice = "install Claude Code, or name it with --claude-bin"
    return Preflight(ended("cli_missing", f"Cannot run {executable} ({error.strerror}); {advice}."))


def timed_out(seconds: float) -> Preflight:
    advice = "try it in a terminal, or raise --preflight-timeout"
    message = f"`claude auth status` gave no answer in {duration(seconds)}; {advice}."
    return Preflight(ended("timed_out", message))


def interpret(
    output: bytes, exit_code: int, store_may_be_hidden: bool, rerun: list[str]
) -> Preflight:
    """The output names the account, so none of it goes into a message."""
    answer, remarks = _split_answer(re.sub(_ESCAPE_SEQUENCE, "", output.decode(errors="replace")))
    method = text(answer.get("authMethod")) or None
    if answer.get("loggedIn") is True and exit_code == 0:
        return Preflight(None, method)
    logged_out = answer.get("loggedIn") is False or "not logged in" in remarks.lower()
    # A directory's name is no evidence.
    said = [value for key, value in answer.items() if not key.endswith("Directory")]
    if re.search(_STORE_TROUBLE, f"{remarks} {said}") or (logged_out and store_may_be_hidden):
        reason = "credential_store_unavailable"
        message = (
            "The credential store cannot be reached from here, which is not the same as logged "
            f"out; rerun in a terminal, outside the sandbox: {shlex.join(rerun)}"
        )
    elif logged_out:
        reason = "not_logged_in"
        message = "Claude Code is not logged in; run `claude auth login` in a terminal."
    else:
        reason = "indeterminate"
        message = (
            f"`claude auth status` exited with {exit_code} and no clear answer; run it in the "
            "workspace to see why, and check any flags after --."
        )
    return Preflight(ended(reason, message), method)


def _split_answer(output: str) -> tuple[Json, str]:
    """The JSON answer, and whatever was printed around it."""
    for brace in re.finditer(r'\{\s*"', output):
        try:
            answer, end = json.JSONDecoder().raw_decode(output, brace.start())
        except (ValueError, RecursionError):
            continue
        if "loggedIn" in mapping(answer):
            return answer, output[: brace.start()] + output[end:]
    return {}, output
